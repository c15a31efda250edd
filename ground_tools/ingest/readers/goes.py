"""GOES-R ABI Level 1b: band 7 as `mwir` and `t4`, band 14 as `t11`, and band 6 as `swir`."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.bands import FILL, RADIANCE, Band
from flightsw.base.errors import InputError, require
from ground_tools.ingest.encoding import clipping_band, values_layer
from ground_tools.ingest.netcdf import open_netcdf, read_values, reading
from ground_tools.ingest.product import Found, IngestOptions, Layer, Product, layered_product, posix_time_s
from ground_tools.ingest.thermal import thermal_roles
from ground_tools.ingest.ties import Angles, Placement, place_grid, seen_from_geostationary, sun_at, sun_elevation_deg

CHANNELS = {"mwir": 7, "t4": 7, "t11": 14, "swir": 6}
_NAME = re.compile(r".*ABI-L1b-Rad(?P<sector>\w+)-M\dC(?P<channel>\d\d)_(?P<scan>G\d\d_s\d{13}).*\.nc4?")
#: Data quality flags. A focal plane that is too warm biases or saturates a band, so its readings are not used.
_OUT_OF_RANGE, _NO_VALUE, _FOCAL_PLANE_TOO_WARM = 2, 3, 4


def find_goes(files: Sequence[Path]) -> list[Found]:
    """Returns one product for each scan. A file that has lost its name is known by its contents."""
    scans: dict[tuple[str, ...], dict[int, Path]] = {}
    for path in files:
        if match := _NAME.fullmatch(path.name):
            scans.setdefault((match["sector"], match["scan"]), {})[int(match["channel"])] = path
        elif path.suffix == ".nc":
            with contextlib.suppress(InputError), contextlib.ExitStack() as stack, reading(path):
                file = open_netcdf(path, stack)
                scan = (file.platform_ID, file.time_coverage_start[:19], str(file["Rad"].shape))
                scans.setdefault(scan, {})[int(file["band_id"][:].item())] = path
    return [Found(tuple(paths.values()), functools.partial(_open, paths)) for paths in scans.values()]


def _open(paths: Mapping[int, Path], options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    available = [role for role, channel in CHANNELS.items() if channel in (7, *paths) or role in options.roles]
    roles = thermal_roles(options, available)
    missing = [f"{CHANNELS[role]} ({role})" for role in roles if CHANNELS[role] not in paths]
    require(not missing, f"the scan of {next(iter(paths.values()))} is missing ABI band {' and '.join(missing)}")
    files = {role: open_netcdf(paths[CHANNELS[role]], stack) for role in roles}
    first, path = files[roles[0]], paths[CHANNELS[roles[0]]]
    layers = []
    for role, file in files.items():
        with reading(file.filepath()):
            same = all(np.array_equal(file[axis][:], first[axis][:]) for axis in "xy")
            require(same, f"{file.filepath()} and {path.name} are on different grids")
            layers.append(_layer(role, file))
    with reading(path):
        shape = first["Rad"].shape
        require(len(shape) == 2 and min(shape) >= 2, f"{path} holds no image")
        start_s = posix_time_s(first.time_coverage_start, f"{path}: time_coverage_start")
        period_s = (posix_time_s(first.time_coverage_end, f"{path}: time_coverage_end") - start_s) / shape[0]
        placed = _place(first, sun_at(start_s, period_s))
        labels = {"satellite": f"GOES-{first.platform_ID.lstrip('G')}", "instrument": "ABI"}
    return layered_product(
        re.sub(r"^OR_|-M\dC\d\d|_e\d+_c\d+", "", path.stem),
        shape,
        layers,
        placed.ties,
        notes=placed.notes,
        start_time_s=start_s,
        line_period_s=period_s,
        sun_elevation_deg=sun_elevation_deg(placed.ties),
        labels=labels,
        **placed.facts,
    )


def _layer(role: str, file: Any) -> Layer:
    variable, quality = file["Rad"], file.variables.get("DQF")
    variable.set_auto_maskandscale(False)
    if quality is not None:  # its stated range may end at 3, from before there was a flag 4
        quality.set_auto_maskandscale(False)
    scale, offset, top = float(variable.scale_factor), float(variable.add_offset), int(variable.valid_range[1])
    wavelength_um = round(float(file["band_wavelength"][:].item()), 3)

    def stored(rows: slice) -> np.ndarray:
        counts = read_values(variable, rows)
        counts[(counts < 0) | (counts > top)] = np.nan
        if quality is not None:
            flags = read_values(quality, rows)
            counts[(flags == _OUT_OF_RANGE) & (counts > top / 2)] = top
            counts[(flags == _NO_VALUE) | (flags == _FOCAL_PLANE_TOO_WARM)] = np.nan
        return counts

    if role == "mwir":  # the counts pass through, one higher since 0 is a reading
        per_um = 10 / wavelength_um**2  # from mW/m2/sr per wavenumber
        band = Band(role, scale * per_um, (offset - scale) * per_um, RADIANCE, top + 1, wavelength_um=wavelength_um)
        return Layer(band, lambda rows: np.nan_to_num(stored(rows) + 1, nan=FILL).astype(np.uint16))
    planck = [] if role == "swir" else [float(file[f"planck_{name}"][...]) for name in ("fk1", "fk2", "bc1", "bc2")]

    def physical(counts: np.ndarray) -> np.ndarray:
        radiance = scale * counts + offset
        if not planck:
            return radiance
        fk1, fk2, bc1, bc2 = planck
        return (fk2 / np.log1p(fk1 / np.maximum(radiance, scale / 2)) - bc1) / bc2  # noise takes cold cloud below zero

    band = clipping_band(role, float(physical(np.array(top))), wavelength_um)
    return values_layer(band, lambda rows: physical(stored(rows)))


def _place(file: Any, sun: Angles) -> Placement:
    """Returns the image's place on Earth.

    The fixed grid's scan angles, times the satellite's height, are the geostationary projection's metres.
    """
    projection = file["goes_imager_projection"]
    height_m, longitude = float(projection.perspective_point_height), float(projection.longitude_of_projection_origin)
    crs = f"+proj=geos +h={height_m} +lon_0={longitude} +sweep=x +ellps=GRS80 +units=m"
    x, y = (height_m * read_values(file[axis]) for axis in "xy")
    dx, dy = ((axis[-1] - axis[0]) / (len(axis) - 1) for axis in (x, y))
    angles = seen_from_geostationary(longitude, height_m, sun)
    return place_grid((len(y), len(x)), crs, (dx, 0, x[0] - dx / 2, 0, dy, y[0] - dy / 2), angles)
