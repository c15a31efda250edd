"""VIIRS I4 and I5 as GeoTIFFs, in brightness temperature or in radiance."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from flightsw.bands import KELVIN, RADIANCE, brightness_temperature_k
from flightsw.base.errors import require
from ground_tools.ingest.encoding import Image
from ground_tools.ingest.evidence import gather
from ground_tools.ingest.folds import I4_WAVELENGTH_UM, I5_SATURATION_K, I5_WAVELENGTH_UM, unfolded_i4
from ground_tools.ingest.nodata import without_undeclared_nodata
from ground_tools.ingest.physical import is_picture, possible_values
from ground_tools.ingest.plausibility import check_temperatures
from ground_tools.ingest.product import Found, IngestOptions, Product, layered_product
from ground_tools.ingest.rasters import band_image, check_same_grid, open_raster, place_raster
from ground_tools.ingest.thermal import Channel, thermal_layers
from ground_tools.ingest.ties import sun_at, sun_elevation_deg

_WAVELENGTHS_UM = {"4": I4_WAVELENGTH_UM, "5": I5_WAVELENGTH_UM}
_ROLES = {"4": "t4", "5": "t11"}
#: Where the median of a scene lies. Read as radiance in W/m2/sr/um, these temperatures are all under 20.
_MEDIAN_K = (170.0, 370.0)
_NAME = re.compile(r"(?P<before>|.*[^a-z0-9])(sv)?i0?(?P<band>[45])(?P<after>|[^a-z0-9].*)\.tiff?", re.IGNORECASE)
_TIME_IN_NAME = re.compile(r"(?<!\d)(20\d{6})[_T-]t?(\d{6})")
_ADVICE = "Export it as floats with no enhancement. For counts in a linear unit, rename the file and give --bands mwir."


def find_viirs(files: Sequence[Path]) -> list[Found]:
    scenes: dict[tuple[str, str], dict[str, Path]] = {}
    for path in files:
        if match := _NAME.fullmatch(path.name):
            scenes.setdefault((match["before"], match["after"]), {})[match["band"]] = path
    return [Found(tuple(paths.values()), functools.partial(_open, paths)) for paths in scenes.values()]


def _open(paths: Mapping[str, Path], options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    require("4" in paths, f"{paths.get('5')} is VIIRS I5; the required band I4 is missing")
    datasets = {band: open_raster(paths[band], stack) for band in sorted(paths)}
    check_same_grid(list(datasets.values()))
    images = without_undeclared_nodata({band: band_image(dataset) for band, dataset in datasets.items()})
    kelvin = {band: _kelvin(band, image) for band, image in images.items()}
    i4 = unfolded_i4(kelvin["4"], kelvin.get("5"), datasets["4"].height)
    i5 = Channel(kelvin["5"], I5_WAVELENGTH_UM, I5_SATURATION_K) if "5" in kelvin else None
    start_s = _start_time_s(paths["4"], datasets["4"].tags())
    placed = place_raster(datasets["4"], None if start_s is None else sun_at(start_s))
    sun_deg = sun_elevation_deg(placed.ties)
    sun_deg = options.sun_elevation_deg if sun_deg is None else sun_deg
    if "5" in kelvin and not options.unchecked:  # but not its hot spots, which fold
        pair = {role: Image(role, images[band].shape, np.dtype(float), kelvin[band]) for band, role in _ROLES.items()}
        check_temperatures(paths["4"].name, gather(pair).ground, night=sun_deg is not None and sun_deg < 0)
    return layered_product(
        f"{paths['4'].absolute().parent.name}-{paths['4'].stem}",
        datasets["4"].shape,
        thermal_layers(options, i4, i5),
        placed.ties,
        notes=placed.notes,
        start_time_s=start_s,
        sun_elevation_deg=sun_deg,
        labels={"instrument": "VIIRS"},
        sources={_ROLES[band]: path.name for band, path in paths.items()},
        **placed.facts,
    )


def _kelvin(band: str, image: Image) -> Callable[[slice], np.ndarray]:
    """Returns a function that reads a band in kelvin, whether the file holds that or radiance."""
    sample = image.sample * image.scale + image.offset
    if not sample.size:
        return image.values
    require(not is_picture(image), f"{image.name} is an 8-bit picture of VIIRS I{band}, not a measurement.\n{_ADVICE}")
    median, wavelength_um = float(np.median(sample)), _WAVELENGTHS_UM[band]
    if _MEDIAN_K[0] <= median <= _MEDIAN_K[1]:
        return functools.partial(possible_values, KELVIN, image)
    cause = f"{image.name} is VIIRS I{band} in neither kelvin nor W/m2/sr/um"
    plausible = _MEDIAN_K[0] <= brightness_temperature_k(median, wavelength_um) <= _MEDIAN_K[1]
    require(plausible, f"{cause}: its median reads {median:.4g}.\n{_ADVICE}")
    stretched = sample.max() == 1 or np.mean(sample < 0) > 0.002
    require(not stretched, f"{cause}: it seems to be in Celsius, or stretched from 0 to 1.\n{_ADVICE}")

    def kelvin(rows: slice) -> np.ndarray:
        radiance = possible_values(RADIANCE, image, rows)
        return brightness_temperature_k(np.where(radiance > 0, radiance, np.nan), wavelength_um)

    return kelvin


def _start_time_s(path: Path, tags: Mapping[str, str]) -> float | None:
    """Returns the granule's start, from the file's name or else its date tag.

    The tools that grid VIIRS put the start in that tag, but one that rewrites the file may put the time of writing.
    """
    named = _TIME_IN_NAME.search(path.name)
    for text in ("".join(named.groups()) if named else "", re.sub(r"\D", "", tags.get("TIFFTAG_DATETIME", ""))):
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
    return None
