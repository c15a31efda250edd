"""Sentinel-2 Level 1C and 2A: a SAFE folder, a rearranged one, or loose bands, with or without metadata."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flightsw.bands import MAX_COUNT
from flightsw.base.errors import require
from ground_tools.ingest.encoding import Image
from ground_tools.ingest.evidence import gather
from ground_tools.ingest.nodata import without_undeclared_nodata
from ground_tools.ingest.physical import check_images, physical_layer
from ground_tools.ingest.plausibility import lacks_offset, refuse_offset, shows_offset
from ground_tools.ingest.product import (
    Found,
    IngestOptions,
    Product,
    Rank,
    layered_product,
    missing_roles,
    posix_time_s,
)
from ground_tools.ingest.rasters import is_tiff, open_raster, place_raster
from ground_tools.ingest.readers.sentinel2.files import (
    BANDS,
    BY_PRODUCT,
    Sentinel2Files,
    files_below,
    group_products,
    root_of,
)
from ground_tools.ingest.readers.sentinel2.grids import CEILING_REFLECTANCE, image_on_grid, preview
from ground_tools.ingest.readers.sentinel2.metadata import Metadata, offset_of_baseline
from ground_tools.ingest.readers.stac import StacItem
from ground_tools.ingest.ties import sun_at, sun_elevation_deg

GROUND_SPEED_M_S = 6640.0  # of an orbit of 100.6 minutes
NOMINAL_SCALE = 1e-4
#: Sentinel Hub's "(Raw)" exports spread reflectance from 0 to 1 over 16 bits, with any offset already taken off.
_HUB_MARK, _HUB_SCALE = "(Raw)", 1 / MAX_COUNT
_TIME_IN_NAME = re.compile(r"(?<!\d)20\d\d[01]\d[0-3]\dT[0-2]\d[0-5]\d[0-5]\d")
Scaling = dict[str, tuple[float, float]]  # the scale and offset of each role


def find_sentinel2(files: Sequence[Path]) -> list[Found]:
    by_products = tuple(path for path in files if BY_PRODUCT.fullmatch(path.name))
    return [_found(product, by_products) for product in group_products(files)]


def claim_sentinel2(path: Path, _: Sequence[Path]) -> Found | None:
    """Returns the product to which a file belongs: any of its bands or, where it is alone, any file that is no TIFF."""
    root, path = root_of(path.parent), path.absolute()
    products = group_products([*sorted(file for file in root.iterdir() if file.is_file()), *files_below(root)])
    for product in products:
        if path in (*product.files, *product.unused):
            return _found(product)
    return _found(products[0]) if len(products) == 1 and path.suffix.lower() in (".jp2", ".safe", ".xml") else None


def _found(product: Sentinel2Files, by_products: tuple[Path, ...] = ()) -> Found:
    rank = Rank.PRODUCT if product.bands or not product.product_xml else Rank.INCOMPLETE
    return Found(product.files or product.unused, functools.partial(_open, product), rank, product.unused + by_products)


def _open(files: Sentinel2Files, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    product, tile = (Metadata.read(path) if path else None for path in (files.product_xml, files.tile_xml))
    name = (product and product.text("PRODUCT_URI")) or (files.stem if _TIME_IN_NAME.search(files.stem) else "")
    name = (name or files.root.name).removesuffix(".SAFE")
    _check_bands(files, name, options)
    datasets = {role: open_raster(path, stack) for role, path in files.bands.items()}
    grid = datasets.get("swir2") or min(datasets.values(), key=lambda dataset: dataset.width)
    images = {role: image_on_grid(dataset, grid, stack) for role, dataset in datasets.items()}
    if all(map(is_tiff, files.bands.values())) and _HUB_MARK not in files.stem:
        images = without_undeclared_nodata(images)

    as_downloaded = not any(map(is_tiff, files.bands.values()))
    item = StacItem.beside(next(iter(files.bands.values())))
    notes: list[str] = []
    if product and as_downloaded and (options.scale, options.offset) == (None, None):
        scaling = {role: product.scaling(role) for role in images}
    else:
        previews = {role: preview(dataset, grid) for role, dataset in datasets.items()}
        stated = _stated_scaling(files, grid.tags() | grid.tags(1), item, product, tile)
        scaling, notes = _checked_scaling(previews, stated, name, options)
    images = _scaled(images, scaling)

    time_s = _time_s(files, tile, item, product)
    placed = place_raster(grid, (tile and tile.angles()) or (None if time_s is None else sun_at(time_s)))
    sun_deg = sun_elevation_deg(placed.ties)
    satellite = product and product.text("SPACECRAFT_NAME")
    return layered_product(
        name,
        grid.shape,
        [physical_layer(role, images, clips_at=CEILING_REFLECTANCE) for role in images],
        placed.ties,
        notes=(*notes, *placed.notes),
        sources={role: path.name for role, path in files.bands.items()},
        ragged=True,
        start_time_s=time_s,
        line_period_s=placed.facts.get("pixel_size_m", 20) / GROUND_SPEED_M_S,
        sun_elevation_deg=options.sun_elevation_deg if sun_deg is None else sun_deg,
        labels={"satellite": satellite or "Sentinel-2", "instrument": "MSI"},
        **placed.facts,
    )


def _check_bands(files: Sentinel2Files, name: str, options: IngestOptions) -> None:
    required = "B02, B03, B04, B8A or B08, and B12 are required"
    require(files.bands, f"{name} is a Sentinel-2 product with none of the band files that are read; {required}")
    missing = missing_roles(files.bands, options)
    names = [f"B{BANDS[role][0].zfill(2)} ({role})" if role in BANDS else role for role in missing]
    require(
        not missing, f"{name}, from Sentinel-2, is missing the required band{'s' * (len(names) > 1)} {', '.join(names)}"
    )


def _scaled(images: Mapping[str, Image], scaling: Scaling) -> dict[str, Image]:
    return {
        role: dataclasses.replace(images[role], scale=scale, offset=offset) for role, (scale, offset) in scaling.items()
    }


class _Stated(NamedTuple):
    scale: float
    offset: float | None
    of_these_files: bool = True  # or only of the product that they were made from


def _stated_scaling(
    files: Sentinel2Files,
    tags: Mapping[str, str],
    item: StacItem | None,
    product: Metadata | None,
    tile: Metadata | None,
) -> _Stated:
    """Returns the scaling of counts, from a STAC item, the files' tags, the metadata, or the processing baseline."""
    if _HUB_MARK in f"{files.stem} {files.root.name}":
        return _Stated(_HUB_SCALE, 0.0)
    role = "swir2" if "swir2" in files.bands else next(iter(files.bands))
    scale, offset = item.scaling(role, files.bands[role]) if item else (None, None)
    if offset is not None:
        return _Stated(scale or NOMINAL_SCALE, offset)
    if added := re.fullmatch(r"-?\d{1,4}", tags.get("BOA_ADD_OFFSET") or tags.get("RADIO_ADD_OFFSET") or ""):
        return _Stated(NOMINAL_SCALE, int(added[0]) * NOMINAL_SCALE)
    if item and (baseline := item.properties.get("s2:processing_baseline")):
        return _Stated(NOMINAL_SCALE, offset_of_baseline(f"_N{baseline}"))
    names = f"{files.stem} {files.root.name} {(tile and tile.text('TILE_ID')) or ''}"
    scale, offset = product.scaling("swir2") if product else (NOMINAL_SCALE, offset_of_baseline(names))
    return _Stated(scale, offset, files.as_esa_named or not offset)


def _checked_scaling(
    previews: Mapping[str, Image], stated: _Stated, name: str, options: IngestOptions
) -> tuple[Scaling, list[str]]:
    """Returns the scaling of bands that have no metadata or may have been converted, with notes on it.

    The user's word comes first, then the files' own scale tags, then what is `stated`. Archives that take the offset
    off keep metadata that lists it, so dark pixels overrule a stated offset.
    """
    first, notes = next(iter(previews.values())), []
    require(
        first.dtype.itemsize > 1 or first.scaled or options.scale,
        f"{first.name} is an 8-bit picture, not Sentinel-2 counts",
    )
    converted = first.scaled or (first.dtype.kind == "f" and not (first.sample.size and np.median(first.sample) > 10))
    scale, offset = options.scale or (first.scale if converted else stated.scale), options.offset
    if offset is None and not converted:
        offset = stated.offset
        pixels = gather(_scaled(previews, dict.fromkeys(previews, (scale, 0.0)))).ground if offset else {}
        if pixels and lacks_offset(pixels):
            offset = 0.0
            notes.append("the product's offset has already been taken off these bands, so it is not taken off again")
        elif pixels and not (stated.of_these_files or shows_offset(pixels)):
            refuse_offset(f"{name} has metadata that lists an offset, but an archive may have taken it off these TIFFs")
    if converted and options.scale is None:
        scaling = {role: (image.scale, image.offset if offset is None else offset) for role, image in previews.items()}
    else:
        scaling = dict.fromkeys(previews, (scale, offset or 0.0))
    chosen = dataclasses.replace(options, scale=None if converted and not options.scale else scale, offset=offset)
    check_images(_scaled(previews, scaling), name, chosen)
    return scaling, notes


def _time_s(files: Sentinel2Files, *documents: Metadata | StacItem | None) -> float | None:
    """Returns when the tile was sensed or, failing that, when its strip of tiles began."""
    if stated := next((time_s for document in documents if document and (time_s := document.time_s)), None):
        return stated
    named = _TIME_IN_NAME.search(files.stem) or _TIME_IN_NAME.search(files.root.name)
    return posix_time_s(named[0], f"the time in the name {named.string}") if named else None
