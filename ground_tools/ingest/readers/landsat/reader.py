"""Landsat 8 and 9: every collection, Levels 1 and 2, whole or cropped, with or without an MTL."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from flightsw.bands import FILL, OPTICAL_ROLES, Band
from flightsw.base.errors import InputError, require
from flightsw.passfile import NIGHT_SUN_ELEVATION_DEG
from ground_tools.ingest.encoding import Image, check_plausible, counts_layer
from ground_tools.ingest.nodata import without_undeclared_nodata
from ground_tools.ingest.physical import SCALE_ADVICE, check_images, physical_layers
from ground_tools.ingest.product import IngestOptions, Layer, Product, layered_product, missing_roles
from ground_tools.ingest.rasters import band_image, check_same_grid, georeferenced, open_raster, place_raster
from ground_tools.ingest.readers.landsat.files import IDENTIFIER, ROLES, LandsatFiles
from ground_tools.ingest.readers.landsat.mtl import Mtl
from ground_tools.ingest.thermal import remembering
from ground_tools.ingest.ties import place_grid, sun_at

LINE_PERIOD_S = 4.24e-3  # of a 30 m line
NUMBERS = {role: number for number, role in ROLES.items()}
#: For counts that come with no MTL. These are the same in every product of a mission and level.
LEVEL_1_REFLECTANCE = (2e-5, -0.1)
LEVEL_2_REFLECTANCE = (2.75e-5, -0.2)
LEVEL_1_THERMAL = {
    "8": Band("tir", 3.342e-4, 0.1, k1=774.8853, k2=1321.0789),
    "9": Band("tir", 3.8e-4, 0.1, k1=799.0284, k2=1329.2405),
}
LEVEL_2_THERMAL = Band("tir", 0.00341802, 149.0)
ESPA_SCALES = {"tir": 0.1}  # and 1e-4 for reflectance
_HIDDEN_BY_TERRAIN = 1 << 11  # in QA_RADSAT, whose bit N - 1 says that band N is saturated
_NOT_COUNTS_ADVICE = f"That is as Landsat counts, which they seem not to be. {SCALE_ADVICE}"


def open_landsat(files: LandsatFiles, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    mtl = Mtl.read(files.mtl) if files.mtl else None
    name = (mtl and (mtl.entries.get("LANDSAT_PRODUCT_ID") or mtl.entries.get("LANDSAT_SCENE_ID"))) or ""
    name = name or (files.stem if IDENTIFIER.match(files.stem) else files.files[0].absolute().parent.name)
    _check_sensor(files, mtl, name)
    _check_bands(files, name, options)
    datasets = {role: open_raster(path, stack) for role, path in files.by_role.items()}
    check_same_grid(list(datasets.values()))
    first = next(iter(datasets.values()))
    images = without_undeclared_nodata({role: band_image(dataset) for role, dataset in datasets.items()})

    sun_deg = mtl.number("SUN_ELEVATION") if mtl else options.sun_elevation_deg
    require(abs(sun_deg or 0) <= 90, f"{name}: SUN_ELEVATION must be within 90 degrees of zero")
    notes = []
    if mtl and options.sun_elevation_deg is not None:
        notes.append("the MTL gives the sun's elevation, so --sun-elevation is not used")
    if mtl and (not files.kind or (files.kind == "l2" and mtl.level_2)):
        layers = _calibrated_layers(images, mtl, sun_deg, options)
    else:
        layers = unlabelled_layers(images, name, dataclasses.replace(options, sun_elevation_deg=sun_deg), files.kind)
    if files.saturation:
        check_same_grid([first, flags := open_raster(files.saturation, stack)])
        read_flags = remembering(band_image(flags).read)
        layers = [_with_saturation(layer, read_flags) for layer in layers]

    centre_s = mtl.centre_time_s if mtl else None
    angles = None if centre_s is None else sun_at(centre_s)
    transform = mtl.transform(first.shape) if mtl and not georeferenced(first) else None
    placed = place_grid(first.shape, mtl.crs, transform, angles) if mtl and transform else place_raster(first, angles)
    if mtl and placed.ties is None:
        notes.append("the TIFFs have no georeferencing and the MTL's corners do not fit their size")
    period_s = LINE_PERIOD_S * placed.facts.get("pixel_size_m", 30) / 30
    return layered_product(
        name,
        first.shape,
        layers,
        placed.ties,
        notes=(*notes, *placed.notes),
        start_time_s=None if centre_s is None else centre_s - period_s * first.height / 2,
        line_period_s=period_s,
        sun_elevation_deg=sun_deg,
        labels=_labels(mtl) if mtl else {},
        sources={role: image.name for role, image in images.items()},
        **placed.facts,
    )


def unlabelled_layers(images: Mapping[str, Image], name: str, options: IngestOptions, kind: str = "") -> list[Layer]:
    """Returns layers for bands that no MTL describes: physical values, scaled values, or Landsat counts."""
    identifier, sun_deg = IDENTIFIER.match(name), options.sun_elevation_deg
    level_2 = kind == "l2" or (not kind and "_L2S" in name.upper())
    physical, counted, layers = {}, {}, []
    for role, image in images.items():
        if role in OPTICAL_ROLES and options.scale is not None:
            physical[role] = dataclasses.replace(image, scale=options.scale, offset=options.offset or 0.0)
        elif image.scaled or role not in NUMBERS or not image.holds_counts or _whole_kelvin(role, image):
            shifted = role in OPTICAL_ROLES and options.offset is not None
            physical[role] = dataclasses.replace(image, offset=options.offset or 0.0) if shifted else image
        elif kind == "espa":
            physical[role] = dataclasses.replace(image, scale=ESPA_SCALES.get(role, 1e-4))
        else:
            cause = f"{image.name} holds whole numbers, not {'kelvin' if role == 'tir' else 'reflectance'}"
            hint = "For Landsat Level-1 counts with no MTL give --sun-elevation DEG."
            require(level_2 or sun_deg is not None, f"{cause}.\n{hint} {SCALE_ADVICE}")
            band = _nominal_band(role, level_2, sun_deg, identifier["mission"] if identifier else "8")
            check_plausible(image, band, band.values(image.sample), _NOT_COUNTS_ADVICE)
            require(not options.offset, "--offset needs --scale, unless the input holds reflectance or is Sentinel-2")
            layers.append(counts_layer(image, band))
            counted[role] = image.in_unit_of(band)
    check_images(counted, name, options)
    return layers + physical_layers(physical, name, options)


def _with_saturation(layer: Layer, read_flags: Callable[[slice], np.ndarray]) -> Layer:
    """Applies QA_RADSAT: a saturated detector can read anything, and ground behind a ridge was not seen at all."""
    bit = 1 << (NUMBERS[layer.band.role] - 1) if layer.band.role in OPTICAL_ROLES else 0

    def counts(rows: slice) -> np.ndarray:
        counts, flags = layer.counts(rows), np.ma.filled(read_flags(rows), 0).astype(np.uint16, copy=False)
        if flags.any():
            counts = np.where(flags & bit, np.uint16(layer.band.saturation), counts)
            counts[flags & _HIDDEN_BY_TERRAIN > 0] = FILL
        return counts

    return Layer(layer.band, counts)


def _whole_kelvin(role: str, image: Image) -> bool:
    return role == "tir" and bool(image.sample.size) and np.median(image.sample) < 1300


def _night(sun_deg: float | None) -> bool:
    return sun_deg is not None and sun_deg < NIGHT_SUN_ELEVATION_DEG


def _reflective_band(role: str, scale: float, offset: float, sun_deg: float | None) -> Band:
    """Returns a reflective band's calibration.

    Without the sun's term, as at night, the value is radiance over that of a white surface under a high sun.
    """
    sine = 1.0 if sun_deg is None or _night(sun_deg) else math.sin(math.radians(sun_deg))
    return Band(role, scale / sine, offset / sine)


def _nominal_band(role: str, level_2: bool, sun_deg: float | None, mission: str) -> Band:
    if role == "tir":
        return LEVEL_2_THERMAL if level_2 else LEVEL_1_THERMAL.get(mission, LEVEL_1_THERMAL["8"])
    return Band(role, *LEVEL_2_REFLECTANCE) if level_2 else _reflective_band(role, *LEVEL_1_REFLECTANCE, sun_deg)


def _calibrated_layers(images: Mapping[str, Image], mtl: Mtl, sun_deg: Any, options: IngestOptions) -> list[Layer]:
    layers, converted = [], {}
    for role, image in images.items():
        if not image.holds_counts or (options.scale is not None and role != "tir"):
            converted[role] = image
        elif band := _mtl_band(role, mtl, sun_deg):
            if image.dtype != np.uint16:  # so it has been through another program, which may have rescaled it
                check_plausible(image, band, band.values(image.sample), _NOT_COUNTS_ADVICE)
            layers.append(counts_layer(image, band))
    return layers + unlabelled_layers(converted, mtl.name, dataclasses.replace(options, sun_elevation_deg=sun_deg))


def _mtl_band(role: str, mtl: Mtl, sun_deg: float) -> Band | None:
    """Returns a band's calibration, or None for a thermal band whose gain is 0, as when TIRS was out of service."""
    number = NUMBERS[role]
    if role != "tir":
        constants = [f"REFLECTANCE_{term}_BAND_{number}" for term in ("MULT", "ADD")]
    elif mtl.level_2:
        constants = ["TEMPERATURE_MULT_BAND_ST_B10", "TEMPERATURE_ADD_BAND_ST_B10"]
    else:
        constants = ["RADIANCE_MULT_BAND_10", "RADIANCE_ADD_BAND_10", "K1_CONSTANT_BAND_10", "K2_CONSTANT_BAND_10"]
    scale, offset, *planck = map(mtl.number, constants)
    if role == "tir" and scale == 0:
        return None
    try:
        if role == "tir":
            band = Band(role, scale, offset, k1=planck[0], k2=planck[1]) if planck else Band(role, scale, offset)
        else:
            band = _reflective_band(role, scale, offset, None if mtl.level_2 else sun_deg)
        middle = band.values(np.array([25_000]))[0]
        require(150 < middle < 400 if role == "tir" else 0 < middle < 10, f"a count of 25,000 would read {middle:g}")
    except InputError as error:
        raise InputError(f"{mtl.name}: {', '.join(constants)} cannot be right: {error}") from None
    return band


def _check_sensor(files: LandsatFiles, mtl: Mtl | None, name: str) -> None:
    only = "only Landsat 8 and 9 (OLI) products are read"
    if mtl:
        satellite, sensor = mtl.text("SPACECRAFT_ID"), mtl.entries.get("SENSOR_ID", "OLI")
        known = satellite.upper() in ("LANDSAT_8", "LANDSAT_9") and "OLI" in sensor.upper()
        require(known, f"{mtl.name} is from another sensor, {satellite} {sensor}; {only}")
    elif identifier := IDENTIFIER.match(files.stem):
        mission = identifier["mission"]
        require(mission in "89", f"{name} is from another sensor, on Landsat {mission}; {only}")


def _check_bands(files: LandsatFiles, name: str, options: IngestOptions) -> None:
    if files.mtl:
        require(files.bands, f"{files.mtl.name} has no band files beside it; B2, B3, B4, B5 and B7 are required")
    missing = missing_roles([*files.by_role, "tir"], options)
    names = [f"B{NUMBERS[role]} ({role})" if role in NUMBERS else role for role in missing]
    require(not missing, f"{name} is missing the required band{'s' * (len(names) > 1)} {', '.join(names)}")


def _labels(mtl: Mtl) -> dict[str, str]:
    keys = {"satellite": "SPACECRAFT_ID", "instrument": "SENSOR_ID", "path": "WRS_PATH", "row": "WRS_ROW"}
    return {label: mtl.entries[key].lstrip("0") for label, key in keys.items() if key in mtl.entries}
