"""Brings Sentinel-2's bands, of 10, 20 or 60 m, onto one grid."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from pathlib import Path

import numpy as np
from rasterio.coords import disjoint_bounds
from rasterio.enums import Resampling
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from flightsw.bands import FILL, MAX_COUNT
from flightsw.base.errors import require
from ground_tools.ingest.encoding import Image
from ground_tools.ingest.rasters import band_image, georeferenced, read_reduced

#: Level 2A's counts stop at 32767, which is this once the offset is off. Level 1C marks saturation with 65535.
CEILING_REFLECTANCE = 3.1767
_CEILING_COUNTS = (31767, 32767, MAX_COUNT)
_PREVIEW_SIDE = 700


def image_on_grid(dataset: DatasetReader, grid: DatasetReader, stack: contextlib.ExitStack) -> Image:
    """Returns a band averaged onto another's grid."""
    image = _with_validity(dataset)
    names = f"{image.name} and {Path(grid.name).name}"
    placed = georeferenced(dataset) and georeferenced(grid)
    if placed:
        require(
            dataset.crs == grid.crs and not disjoint_bounds(dataset.bounds, grid.bounds),
            f"{names} cover different ground",
        )
    factor = dataset.width // grid.width
    aligned = not placed or np.allclose(dataset.bounds, grid.bounds, 0, min(dataset.res) / 4)
    if aligned and dataset.shape == (factor * grid.height, factor * grid.width):
        return image if factor == 1 else _binned(image, factor)
    require(placed, f"{names} differ in size, and are not georeferenced")
    onto = {"crs": grid.crs, "transform": grid.transform, "width": grid.width, "height": grid.height}
    warped = stack.enter_context(WarpedVRT(dataset, resampling=Resampling.average, src_nodata=image.nodata, **onto))
    return dataclasses.replace(image, shape=grid.shape, read=band_image(warped).read)


def preview(dataset: DatasetReader, grid: DatasetReader) -> Image:
    """Returns a small copy of a band, which costs little to decode from JPEG 2000. Edges of nodata are left out."""
    from scipy import ndimage

    step = -(-max(grid.shape) // _PREVIEW_SIDE)
    stored = read_reduced(dataset, (max(grid.height // step, 1), max(grid.width // step, 1)))
    image = band_image(dataset)
    blurred = ndimage.maximum_filter((stored == FILL) | (stored == image.nodata) | (stored <= -9999), 7)
    small = np.ma.masked_array(stored, blurred)
    return dataclasses.replace(image, shape=stored.shape, read=small.__getitem__)


def _with_validity(dataset: DatasetReader) -> Image:
    """Returns a file's first band, in which 0 is no data. A second is its validity, as Sentinel Hub exports it."""
    image = band_image(dataset)
    if image.nodata is None:
        image = dataclasses.replace(image, nodata=FILL)
    require(dataset.count <= 2, f"{image.name} has {dataset.count} bands, not one; name them with --bands")
    if dataset.count == 1:
        return image
    validity = band_image(dataset, 2)
    return dataclasses.replace(image, read=lambda rows: np.ma.masked_where(validity.read(rows) == 0, image.read(rows)))


def _binned(image: Image, factor: int) -> Image:
    """Returns the mean of the readings in each square of pixels. It is saturated if any of them is."""

    def read(rows: slice) -> np.ndarray:
        masked = image.read(slice(factor * rows.start, factor * rows.stop))
        raw = np.asarray(masked)
        missing = (
            np.ma.getmaskarray(masked) | (raw == image.nodata) | (np.isnan(raw) if raw.dtype.kind == "f" else False)
        )
        readings = np.array(factor**2)
        if missing.any():
            raw, readings = np.where(missing, 0, raw), _reduce(np.add, (~missing).astype(np.float32), factor)
        mean = _reduce(np.add, raw.astype(np.float32), factor) / np.maximum(readings, 1, dtype=np.float32)
        stored = (mean if raw.dtype.kind == "f" else np.rint(mean)).astype(raw.dtype)
        if (top := raw.max()) in _CEILING_COUNTS:
            stored[_reduce(np.logical_or, raw == top, factor)] = top
        return np.ma.masked_array(stored, readings == 0) if missing.any() else stored

    return dataclasses.replace(image, shape=tuple(size // factor for size in image.shape), read=read)


def _reduce(combine: np.ufunc, values: np.ndarray, factor: int) -> np.ndarray:
    lines = functools.reduce(combine, (values[start::factor] for start in range(factor)))
    return functools.reduce(combine, (lines[:, start::factor] for start in range(factor)))
