"""VIIRS GeoTIFFs of brightness temperature: I4 as `mwir`, or I4 and I5 as `t4` and `t11`."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from flightsw.base.errors import require
from ground_tools.ingest.encoding import check_plausible, clipping_band, hot_band_layer, values_layer
from ground_tools.ingest.product import Found, IngestOptions, Product, layered_product
from ground_tools.ingest.rasters import band_image, check_same_grid, open_raster, place_raster
from ground_tools.ingest.ties import sun_at, sun_elevation_deg

I4_WAVELENGTH_UM = 3.74
I4_SATURATION_K = 367.0
#: Over an intense fire I4 folds to the bottom of its range, 208 K. Cloud that cold is never this warm in I5.
I4_FOLDED_BELOW_K, I5_FOLDED_ABOVE_K = 209.0, 300.0
_NAME = re.compile(r"(?P<before>|.*[^a-z0-9])(sv)?i0?(?P<band>[45])(?P<after>|[^a-z0-9].*)\.tiff?", re.IGNORECASE)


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
    images = {band: band_image(dataset) for band, dataset in datasets.items()}
    for band, image in images.items():
        advice = "For a band in any linear unit, rename the file and give --bands mwir."
        kelvin = image.sample * image.scale + image.offset
        check_plausible(image, clipping_band("t4" if band == "4" else "t11", None), kelvin, advice)

    def i4_k(rows: slice) -> np.ndarray:
        kelvin = images["4"].values(rows)
        cold = kelvin < I4_FOLDED_BELOW_K
        if "5" in images and cold.any():
            kelvin[cold & (images["5"].values(rows) > I5_FOLDED_ABOVE_K)] = I4_SATURATION_K
        return kelvin

    roles = [role for role in ("mwir", "t4") if role in options.wanted] or ["mwir"]
    layers = [hot_band_layer(role, i4_k, I4_WAVELENGTH_UM, I4_SATURATION_K) for role in roles]
    if "t11" in options.wanted and "5" in images:
        layers.append(values_layer(clipping_band("t11", None), images["5"].values))
    start_s = _start_time_s(datasets["4"].tags())
    placed = place_raster(datasets["4"], None if start_s is None else sun_at(start_s))
    return layered_product(
        f"{paths['4'].absolute().parent.name}-{paths['4'].stem}",
        datasets["4"].shape,
        layers,
        placed.ties,
        notes=placed.notes,
        start_time_s=start_s,
        sun_elevation_deg=sun_elevation_deg(placed.ties),
        labels={"instrument": "VIIRS"},
        **placed.facts,
    )


def _start_time_s(tags: Mapping[str, str]) -> float | None:
    """Returns the granule's start. The tools that grid VIIRS put it where a TIFF usually has the time of writing."""
    try:
        return datetime.strptime(tags["TIFFTAG_DATETIME"], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except (KeyError, ValueError):
        return None
