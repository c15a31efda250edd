"""Opens TIFF and JPEG 2000 files through GDAL: their bands as images, and their place on the Earth."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import Interleaving, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.warp import transform as reproject

from flightsw.base.errors import InputError, require
from flightsw.geolocation import latitude_longitude_deg, unit_vectors
from flightsw.passfile import MAX_LINES, MAX_WIDTH
from ground_tools.ingest.archives import gdal_path
from ground_tools.ingest.encoding import Image
from ground_tools.ingest.product import BLOCK_LINES
from ground_tools.ingest.ties import Angles, Placement, place_grid, place_swath

TIFF_SUFFIXES = (".tif", ".tiff")
_CACHE_BYTES = 16 << 20  # GDAL's default is 5% of the machine's memory
_MAX_CACHE_BYTES = 512 << 20
_THREADED_BYTES = 4 << 20  # a smaller file gains nothing from threads, which print their warnings


def is_tiff(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES


def is_jpeg_2000(path: Path) -> bool:
    return path.suffix.lower() == ".jp2"


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            yield
    except RasterioError as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(
            f"{path} is truncated, corrupt or not {'JPEG 2000' if is_jpeg_2000(path) else 'a TIFF'}: {cause}"
        ) from None


def open_raster(path: Path, resources: contextlib.ExitStack) -> DatasetReader:
    with _reading(path):
        if is_jpeg_2000(path):
            dataset = rasterio.open(gdal_path(path), driver="JP2OpenJPEG")
        else:
            threads = "ALL_CPUS" if path.stat().st_size > _THREADED_BYTES else "1"
            dataset = rasterio.open(gdal_path(path), driver="GTiff", num_threads=threads)
    resources.callback(dataset.close)
    fits = dataset.width <= MAX_WIDTH and dataset.height <= MAX_LINES
    require(fits, f"{path} is over the limit of {MAX_WIDTH:,} columns and {MAX_LINES:,} lines")
    require("complex" not in dataset.dtypes[0], f"{path} holds complex numbers")
    return dataset


def band_image(dataset: DatasetReader, index: int = 1) -> Image:
    """Returns band `index`, from 1, with its scale and offset tags, nodata and mask."""
    path, dtype = Path(dataset.name), np.dtype(dataset.dtypes[index - 1])
    flags, nodata = dataset.mask_flag_enums[index - 1], dataset.nodatavals[index - 1]
    has_mask = MaskFlags.per_dataset in flags
    cache_bytes = _CACHE_BYTES
    if dataset.interleaving == Interleaving.pixel:  # the bands share their blocks, which should be decoded only once
        cache_bytes += 2 * BLOCK_LINES * dataset.width * dataset.count * dtype.itemsize

    def read(rows: slice) -> np.ndarray:
        window = ((rows.start, rows.stop), (0, dataset.width))
        with _reading(path), rasterio.Env(GDAL_CACHEMAX=min(cache_bytes, _MAX_CACHE_BYTES)):
            stored = dataset.read(index, window=window)
            return np.ma.masked_array(stored, dataset.read_masks(index, window=window) == 0) if has_mask else stored

    name = path.name if dataset.count == 1 else f"band {index} of {path.name}"
    scale, offset = dataset.scales[index - 1], dataset.offsets[index - 1]
    require(scale > 0, f"{name} has a scale tag of {scale}, which is not positive")
    return Image(
        name, dataset.shape, dtype, _by_tiles(dataset, index) if is_jpeg_2000(path) else read, scale, offset, nodata
    )


def _by_tiles(dataset: DatasetReader, index: int) -> Callable[[slice], np.ndarray]:
    """Returns a function that reads lines of JPEG 2000, and keeps their rows of tiles so that none is decoded twice.

    It asks for one tile at a time. Given several, GDAL decodes them in threads whose failures it does not report, and
    a truncated file reads as zeros.
    """
    step, tile_width = dataset.block_shapes[index - 1]

    def row_of_tiles(start: int) -> np.ndarray:
        rows = (start, min(start + step, dataset.height))
        spans = ((left, min(left + tile_width, dataset.width)) for left in range(0, dataset.width, tile_width))
        with _reading(Path(dataset.name)), rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            return np.hstack([dataset.read(index, window=(rows, columns)) for columns in spans])

    held: dict[int, np.ndarray] = {}

    def read_rows(rows: slice) -> np.ndarray:
        starts = range(rows.start - rows.start % step, rows.stop, step)
        for start in set(held) - set(starts):
            del held[start]
        for start in starts:
            if start not in held:
                held[start] = row_of_tiles(start)
        return np.concatenate([held[start][max(rows.start - start, 0) : rows.stop - start] for start in starts])

    return read_rows


def read_reduced(dataset: DatasetReader, shape: tuple[int, int]) -> np.ndarray:
    """Returns the first band at a smaller size, from the file's own reduced copies if it has them."""
    with _reading(Path(dataset.name)), rasterio.Env(GDAL_CACHEMAX=4 * _CACHE_BYTES, GDAL_NUM_THREADS="1"):
        return dataset.read(1, out_shape=shape)


def georeferenced(dataset: DatasetReader) -> bool:
    return bool(dataset.crs) and not dataset.transform.is_identity and not dataset.transform.is_degenerate


def check_same_grid(datasets: Sequence[DatasetReader]) -> None:
    first = datasets[0]
    for other in datasets[1:]:
        names = f"{Path(other.name).name} and {Path(first.name).name}"
        sizes = f"{other.width} x {other.height} against {first.width} x {first.height}"
        require(other.shape == first.shape, f"{names} differ in size, {sizes}; resample them to one grid")
        if georeferenced(first) and georeferenced(other):
            same = np.allclose(other.bounds, first.bounds, 0, min(first.res) / 2) and other.crs == first.crs
            require(same, f"{names} cover different ground")


def place_raster(dataset: DatasetReader, angles: Angles | None = None) -> Placement:
    """Returns the raster's place on Earth, from its transform or else its control points."""
    if georeferenced(dataset):
        return place_grid(dataset.shape, dataset.crs.to_wkt(), tuple(dataset.transform), angles)
    points, crs = dataset.gcps
    if len(points) < 3 or not crs:
        return Placement()
    from scipy.interpolate import RBFInterpolator

    points = points[:: len(points) // 1000 + 1]
    longitude, latitude = reproject(crs, "EPSG:4326", [p.x for p in points], [p.y for p in points])
    try:
        spline = RBFInterpolator([(p.row - 0.5, p.col - 0.5) for p in points], unit_vectors(latitude, longitude))
    except np.linalg.LinAlgError:
        raise InputError(f"{dataset.name} has control points that repeat or lie on one line") from None

    def locate(lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return latitude_longitude_deg(spline(np.stack([lines.ravel(), columns.ravel()], 1)).reshape(*lines.shape, 3))

    return place_swath(dataset.shape, locate, angles)
