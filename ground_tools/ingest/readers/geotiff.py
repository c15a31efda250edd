"""One GeoTIFF whose bands are named by their descriptions or by the user."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from flightsw.bands import RADIANCE, UNCALIBRATED, UNITS
from flightsw.base.errors import require
from ground_tools.ingest.encoding import Image, mwir_layer
from ground_tools.ingest.nodata import without_undeclared_nodata
from ground_tools.ingest.product import (
    SKIP,
    Found,
    IngestOptions,
    Layer,
    Product,
    as_roles,
    layered_product,
    single_file,
)
from ground_tools.ingest.rasters import band_image, is_tiff, open_raster, place_raster
from ground_tools.ingest.readers.landsat.reader import unlabelled_layers
from ground_tools.ingest.readers.pass_file import is_pass
from ground_tools.ingest.readers.viirs import find_viirs
from ground_tools.ingest.thermal import Channel, channel_layer

MWIR_WAVELENGTH_UM = 3.8  # of a calibrated band that does not state its own
_KELVIN_RANGE_K = 500.0  # of the radiance that is made from a band in kelvin


def described_roles(dataset: DatasetReader) -> tuple[str, ...]:
    """Returns the role that each band's description names, or nothing if none names one."""
    names = as_roles([(description or "").strip().lower() for description in dataset.descriptions])
    return tuple(name if name in UNITS else SKIP for name in names) if set(names) & set(UNITS) else ()


def find_geotiffs(files: Sequence[Path]) -> list[Found]:
    """Returns each TIFF, apart from the truths that `simulate` writes beside its passes."""
    truths = {f"{path.stem}-truth.tif" for path in files if is_pass(path)}
    return [single_file(path, open_geotiff) for path in files if is_tiff(path) and path.name not in truths]


def claim_geotiff(path: Path, files: Sequence[Path]) -> Found | None:
    return single_file(path, open_geotiff) if is_tiff(path) else None


def geotiff_with_named_bands(path: Path, options: IngestOptions) -> Found | None:
    """Returns a TIFF whose bands the user has named, unless it is a VIIRS band that was named `mwir` or `t4`."""
    named = is_tiff(path) and options.bands and not (options.bands in (("mwir",), ("t4",)) and find_viirs([path]))
    return single_file(path, open_geotiff) if named else None


def open_geotiff(path: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    dataset = open_raster(path, stack)
    indexes = _band_indexes(dataset, path, options)
    images = without_undeclared_nodata({role: band_image(dataset, index) for role, index in indexes.items()})
    layers, notes = [], []
    if mwir := images.pop("mwir", None):
        layers.append(_mwir(dataset, indexes["mwir"], mwir))
        notes += _kelvin_notes(mwir)
    layers += unlabelled_layers(images, path.stem, options)
    if "t4" in images and not mwir and ("mwir" in options.wanted or "t11" not in images):
        layers += [_as_mwir(layer) for layer in layers if layer.band.role == "t4"]
    placed = place_raster(dataset)
    facts = {"sun_elevation_deg": options.sun_elevation_deg, **placed.facts}
    return layered_product(path.stem, dataset.shape, layers, placed.ties, notes=(*notes, *placed.notes), **facts)


def _band_indexes(dataset: DatasetReader, path: Path, options: IngestOptions) -> dict[str, int]:
    count = dataset.count - (dataset.colorinterp[-1] == ColorInterp.alpha)
    roles = options.bands or described_roles(dataset) or (options.roles if len(options.roles) == count == 1 else ())
    example = "mwir" if count == 1 else f"with {count} names, such as -,blue,green,red,nir,swir1,swir2 (- skips one)"
    require(roles, f"{path} does not say what its bands are; give --bands {example}")
    require(len(roles) in (count, dataset.count), f"--bands names {len(roles)} bands, but {path} has {dataset.count}")
    named = [role for role in roles if role != SKIP]
    require(len(set(named)) == len(named), f"{path} describes two bands alike; choose with --bands")
    indexes = {role: index for index, role in enumerate(roles, 1) if role != SKIP}
    if "mwir" in indexes and "t4" not in indexes and _unit(dataset, indexes["mwir"]) in ("k", "kelvin"):
        indexes["t4"] = indexes.pop("mwir")
    return indexes


def _unit(dataset: DatasetReader, index: int) -> str:
    return (dataset.units[index - 1] or dataset.tags(index).get("units", "")).strip().lower()


def _as_mwir(t4: Layer) -> Layer:
    """Returns a band in kelvin as the radiance that the one-band profiles read."""
    wavelength_um = t4.band.wavelength_um or MWIR_WAVELENGTH_UM
    return channel_layer("mwir", Channel(lambda rows: t4.band.values(t4.counts(rows)), wavelength_um, _KELVIN_RANGE_K))


def _kelvin_notes(image: Image) -> list[str]:
    values = image.sample * image.scale + image.offset
    if not (values % 1).any() or not 200 < np.median(values) < 330:
        return []
    return [f"{image.name} may be in kelvin; if so, name it t4 in --bands to get temperatures and power"]


def _mwir(dataset: DatasetReader, index: int, image: Image) -> Layer:
    bits = dataset.tags(index, "IMAGE_STRUCTURE").get("NBITS")
    clips_at = None if image.dtype.kind == "f" else 2 ** int(bits) - 1 if bits else np.iinfo(image.dtype).max
    if dataset.units[index - 1] == RADIANCE:
        return mwir_layer(image, RADIANCE, MWIR_WAVELENGTH_UM, clips_at)
    return mwir_layer(image, UNCALIBRATED, None, clips_at)
