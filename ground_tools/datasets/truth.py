"""Reads a user's truth raster, which has the values of detections.tif."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.warp import reproject

from flightsw.base.errors import InputError, require
from flightsw.passfile import PassHeader

CLEAR, FIRE, SCAR, NO_FIRE_SEEN, UNKNOWN = 0, 1, 2, 3, 255
MAX_PIXELS = 100_000_000


def read_truth(path: Path, header: PassHeader, ones: str = "fire") -> np.ndarray:
    """Returns the truth on the input's grid.

    A georeferenced raster is placed by its position, and what it does not cover is unknown.
    """
    require(path.is_file(), f"there is no truth raster {path}")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(path.absolute(), driver="GTiff") as file,
        ):
            require(file.count == 1, f"{path} has {file.count} bands; a truth raster has one")
            require(file.width * file.height <= MAX_PIXELS, f"{path} is over the limit of {MAX_PIXELS:,} pixels")
            stored, crs, transform = file.read(1), file.crs, file.transform
            unknown = np.isnan(stored) | ((stored == file.nodata) & (file.nodata != 0))  # GIS masks often hide 0
    except RasterioError as error:
        raise InputError(f"{path} is not a readable GeoTIFF: {error}") from None
    stray = ~unknown & ~np.isin(stored, (CLEAR, FIRE, SCAR, NO_FIRE_SEEN, UNKNOWN))
    if stray.any():
        raise InputError(f"{path} holds {stored[stray][0]}; use 0 clear, 1 fire, 2 scar and 255 unknown")
    labels = np.where(unknown, np.uint8(UNKNOWN), stored).astype(np.uint8)
    labels[labels == NO_FIRE_SEEN] = CLEAR
    labels[labels == 1] = SCAR if ones == "scar" else FIRE
    if crs and header.transform:
        placed = np.full((header.lines, header.width), UNKNOWN, np.uint8)
        grid = {"dst_transform": rasterio.Affine(*header.transform), "dst_crs": header.crs}
        labels = reproject(labels, placed, src_transform=transform, src_crs=crs, src_nodata=UNKNOWN, **grid)[0]
    sizes = f"{labels.shape[1]} x {labels.shape[0]} pixels, and the input {header.width} x {header.lines}"
    require(labels.shape == (header.lines, header.width), f"{path} is {sizes}")
    require((labels != UNKNOWN).any(), f"{path} labels no pixel of the input")
    return labels
