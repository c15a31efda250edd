"""Finds Landsat products for the table of readers."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from ground_tools.ingest.product import Found, Rank
from ground_tools.ingest.rasters import is_tiff, open_raster
from ground_tools.ingest.readers.geotiff import described_roles
from ground_tools.ingest.readers.landsat.files import LandsatFiles, group_products, product_of
from ground_tools.ingest.readers.landsat.mtl import MTL_NAME
from ground_tools.ingest.readers.landsat.reader import open_landsat


def find_landsat(files: Sequence[Path]) -> list[Found]:
    products = group_products(files)
    owners = {path: product_of(path, products) for path in files if is_tiff(path)}
    return [_found(product, [path for path, owner in owners.items() if owner is product]) for product in products]


def claim_landsat(path: Path, files: Sequence[Path]) -> Found | None:
    """Returns the product to which a file belongs. An MTL that the user names takes the place of the product's own."""
    if is_tiff(path) and _stands_alone(path):
        return None
    product = product_of(path, group_products(files))
    if product is None:
        return None
    return _found(dataclasses.replace(product, mtl=path) if MTL_NAME.fullmatch(path.name) else product)


def _found(product: LandsatFiles, tiffs: Sequence[Path] = ()) -> Found:
    files = tuple(product.files)
    companions = tuple(path for path in tiffs if path not in files)
    rank = Rank.PRODUCT if product.bands else Rank.INCOMPLETE
    return Found(files, functools.partial(open_landsat, product), rank, companions)


def _stands_alone(path: Path) -> bool:
    with contextlib.ExitStack() as stack:
        dataset = open_raster(path, stack)
        return dataset.count > 2 or described_roles(dataset) == ("mwir",)
