"""Scenes with a TIFF for each band: NASA's Harmonized Landsat and Sentinel-2 (HLS), or files under STAC's names."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import InputError
from ground_tools.ingest.encoding import Image
from ground_tools.ingest.nodata import without_undeclared_nodata
from ground_tools.ingest.product import BAND_NAMES, Found, IngestOptions, Product, layered_product
from ground_tools.ingest.rasters import band_image, open_raster, place_raster
from ground_tools.ingest.readers.landsat.reader import unlabelled_layers
from ground_tools.ingest.readers.sentinel2.grids import image_on_grid
from ground_tools.ingest.readers.stac import StacItem
from ground_tools.ingest.ties import sun_at, sun_elevation_deg

_HLS_NAME = re.compile(
    r"(?P<stem>.*HLS\.(?P<kind>[LS]30)\.T\w{5}\.(?P<time>\d{7}(T\d{6})?)\.v\d\.\d)[._](?P<band>[a-z0-9]+)(?P<after>.*)\.tiff?",
    re.IGNORECASE,
)
_VISIBLE = {"blue": ("b02",), "green": ("b03",), "red": ("b04",)}
_HLS_BANDS: dict[str, dict[str, tuple[str, ...]]] = {
    "L30": {**_VISIBLE, "nir": ("b05",), "swir1": ("b06",), "swir2": ("b07",), "tir": ("b10",)},
    "S30": {**_VISIBLE, "nir": ("b8a", "b08"), "swir1": ("b11",), "swir2": ("b12",)},
}
_HLS_REFLECTANCE, _HLS_CELSIUS = (1e-4, 0.0), (0.01, 273.15)  # scale and offset
_NAMED_BANDS = {role: BAND_NAMES[role] for role in (*OPTICAL_ROLES, "tir")}
_ANY_NAME = "|".join(name for names in _NAMED_BANDS.values() for name in names)
_COMMON_NAME = re.compile(
    rf"(?P<stem>(.*[^a-z0-9])?)(?P<band>{_ANY_NAME})(?P<after>([^a-z0-9].*)?)\.tiff?", re.IGNORECASE
)
_FEWEST_BANDS = 3  # so that a stray red.tif is no product


def find_band_files(files: Sequence[Path]) -> list[Found]:
    scenes: dict[tuple[str, str], dict[str, tuple[re.Match[str], Path]]] = {}
    for path in files:
        if match := _HLS_NAME.fullmatch(path.name) or _COMMON_NAME.fullmatch(path.name):
            scenes.setdefault((match["stem"], match["after"]), {})[match["band"].lower()] = match, path
    found = []
    for named in scenes.values():
        match = next(iter(named.values()))[0]
        table = _HLS_BANDS[match["kind"].upper()] if match.re is _HLS_NAME else _NAMED_BANDS
        paths = {role: named[band][1] for role, bands in table.items() for band in reversed(bands) if band in named}
        if len(paths) >= _FEWEST_BANDS:
            others = [path for _, path in named.values() if path not in paths.values()]
            found.append(Found((*paths.values(), *others), functools.partial(_open, paths, match)))
    return found


def _open(
    paths: Mapping[str, Path], match: re.Match[str], options: IngestOptions, stack: contextlib.ExitStack
) -> Product:
    first, hls = next(iter(paths.values())), match.re is _HLS_NAME
    item = None if hls else StacItem.beside(first)
    name = match["stem"].strip("-_ .") or (item.identifier if item else first.absolute().parent.name)
    datasets = {role: open_raster(path, stack) for role, path in paths.items()}
    grid = datasets.get("swir2") or min(datasets.values(), key=lambda dataset: dataset.width)
    images = {
        role: band_image(dataset) if hls and dataset.shape == grid.shape else image_on_grid(dataset, grid, stack)
        for role, dataset in datasets.items()
    }
    images = without_undeclared_nodata(images)
    if hls:
        images = {role: _as_hls(role, image) for role, image in images.items()}
        options = dataclasses.replace(options, offset=options.offset or 0.0)
    elif item:
        images = {role: _as_listed(image, *item.scaling(role, paths[role])) for role, image in images.items()}
    time_s = _hls_time_s(match) if hls else item.time_s if item else None
    placed = place_raster(grid, None if time_s is None else sun_at(time_s))
    sun_deg = sun_elevation_deg(placed.ties)
    return layered_product(
        name,
        grid.shape,
        unlabelled_layers(images, name, options),
        placed.ties,
        notes=placed.notes,
        sources={role: path.name for role, path in paths.items()},
        ragged=len({dataset.shape for dataset in datasets.values()}) > 1,
        start_time_s=time_s,
        sun_elevation_deg=options.sun_elevation_deg if sun_deg is None else sun_deg,
        labels={"instrument": f"HLS {match['kind'].upper()}"} if hls else {},
        **placed.facts,
    )


def _as_hls(role: str, image: Image) -> Image:
    """Returns a band with HLS's scaling, which a cropping tool may have dropped, or applied."""
    scale, offset = _HLS_CELSIUS if role == "tir" else _HLS_REFLECTANCE
    applied = image.dtype.kind == "f" and not image.scaled and (image.sample % 1).any()
    return dataclasses.replace(image, scale=1.0 if applied else scale, offset=offset)


def _as_listed(image: Image, scale: float | None, offset: float | None) -> Image:
    if image.scaled or scale is None or not image.holds_counts:
        return image
    return dataclasses.replace(image, scale=scale, offset=offset or 0.0)


def _hls_time_s(match: re.Match[str]) -> float | None:
    """Returns the time in the name. Version 1 gives only the day."""
    if "T" not in match["time"].upper():
        return None
    try:
        return datetime.strptime(match["time"].upper(), "%Y%jT%H%M%S").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise InputError(f"the time in the name {match.string} is not a year, its day and a time") from None
