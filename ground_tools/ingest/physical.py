"""Makes layers of images that hold reflectance, kelvin or radiance, and refuses those that cannot."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from flightsw.bands import KELVIN, MAX_COUNT, OPTICAL_ROLES, RADIANCE, REFLECTANCE, Band
from flightsw.base.errors import require
from ground_tools.ingest.encoding import CONVERTED_FILL_REFLECTANCE, Image, check_plausible, counts_layer, values_layer
from ground_tools.ingest.plausibility import (
    Pixels,
    check_negatives,
    check_reflectance,
    check_thermal_level,
    check_thermal_order,
)
from ground_tools.ingest.product import IngestOptions, Layer
from ground_tools.science.scene import STANDARD_BANDS

#: Brighter than this in NIR, a pixel is not water, so an exact 0 in SWIR is a fold that was clipped to zero.
LAND_NIR_REFLECTANCE = 0.05
#: No fire reads this high, so a number that does stands for no data.
_IMPOSSIBLE = {REFLECTANCE: 1000.0, KELVIN: 3000.0, RADIANCE: 9998.0}
_MAX_SAMPLE_PIXELS = 1 << 17
_KELVIN_ADVICE = "Check the order of the bands. Temperatures must be in kelvin, so add 273.15 to Celsius."
SCALE_ADVICE = "For scaled reflectance give --scale (0.0001 for reflectance x 10000) and any --offset."


def physical_layers(images: Mapping[str, Image], name: str, options: IngestOptions) -> list[Layer]:
    """Returns layers for images that hold physical values once their scale and offset are applied."""
    check_images(images, name, options)
    return [physical_layer(role, images, options.night) for role in images]


def check_images(images: Mapping[str, Image], name: str, options: IngestOptions) -> None:
    """Refuses images that cannot be in their units, alone or together. The likeliest cause is named first."""
    optical = {role: image for role, image in images.items() if role in OPTICAL_ROLES}
    checked = bool(optical) and not (options.unchecked or options.night)
    pixels = sample_pixels(optical) if checked else {}
    offset = (
        next((image.offset or None for image in optical.values()), None) if options.offset is None else options.offset
    )
    check_negatives(name, pixels, offset)
    for role, image in images.items():
        advice = (
            _KELVIN_ADVICE if STANDARD_BANDS[role].unit == KELVIN else f"Check the order of the bands. {SCALE_ADVICE}"
        )
        check_plausible(image, STANDARD_BANDS[role], image.sample * image.scale + image.offset, advice)
        if STANDARD_BANDS[role].unit == KELVIN:
            cause = f"{image.name} is an 8-bit picture, not {role} in kelvin"
            require(not is_picture(image), f"{cause}.\nExport it as floats with no enhancement.")
    check_reflectance(name, pixels, scale=options.scale, offset=offset)
    if not options.unchecked:
        _check_thermal(images, name)


def _check_thermal(images: Mapping[str, Image], name: str) -> None:
    """Refuses images in kelvin that are far too hot at 11 um, or whose 4 and 11 um bands are swapped."""
    for image in (images[role] for role in ("t11", "tir") if role in images):
        kelvin = image.sample * image.scale + image.offset
        check_thermal_level(name, kelvin[kelvin < _IMPOSSIBLE[KELVIN]])
    if "t4" in images and "t11" in images:
        t4, t11 = images["t4"], images["t11"]
        blocks = ((possible_values(KELVIN, t4, rows), possible_values(KELVIN, t11, rows)) for rows in t4.ranges())
        check_thermal_order(name, blocks)


def is_picture(image: Image) -> bool:
    """Returns whether an image holds the 256 grey levels of a picture, in any type."""
    sample = image.sample
    return (
        not image.scaled and sample.size > 0 and sample.max() <= 255 and np.ptp(sample) > 0 and not (sample % 1).any()
    )


def sample_pixels(images: Mapping[str, Image]) -> Pixels:
    """Returns the reflectance of some pixels that have a reading in every band that has any."""
    live = {role: image for role, image in images.items() if (np.abs(image.sample_lines) > 0).any()}
    if not live:
        return {}
    stored = np.stack([image.sample_lines.ravel() for image in live.values()])
    stored = stored[:, :: stored.shape[1] // _MAX_SAMPLE_PIXELS + 1]
    values = np.stack([row * image.scale + image.offset for row, image in zip(stored, live.values(), strict=True)])
    read = np.isfinite(stored).all(0) & stored.any(0) & (values < _IMPOSSIBLE[REFLECTANCE]).all(0)
    read &= (values > CONVERTED_FILL_REFLECTANCE).all(0)
    return dict(zip(live, values[:, read], strict=True))


def possible_values(unit: str, image: Image, rows: slice) -> np.ndarray:
    """Returns an image's values, with NaN for those that no reading in this unit can have."""
    values = image.values(rows)
    lowest = {REFLECTANCE: CONVERTED_FILL_REFLECTANCE, KELVIN: 0.0}.get(unit, -np.inf)
    values[(values <= lowest) | (values > _IMPOSSIBLE[unit])] = np.nan
    return values


def physical_layer(role: str, images: Mapping[str, Image], night: bool = False) -> Layer:
    """Returns the layer of one of a scene's images, unchecked."""
    band, image = STANDARD_BANDS[role], images[role]
    possible = MAX_COUNT * image.scale + image.offset <= _IMPOSSIBLE[band.unit]
    if image.dtype == np.uint16 and band.unit != RADIANCE and possible:
        return counts_layer(image, dataclasses.replace(band, scale=image.scale, offset=image.offset))
    if role in OPTICAL_ROLES and not night:
        return _reflectance_layer(band, images)
    return values_layer(band, lambda rows: possible_values(band.unit, image, rows))


def _reflectance_layer(band: Band, images: Mapping[str, Image]) -> Layer:
    """Gives count 0 back to the fill and the folds that a conversion to reflectance has turned into numbers."""

    def counts(rows: slice) -> np.ndarray:
        values = possible_values(REFLECTANCE, images[band.role], rows)
        zero = values == 0
        if zero.any() and "nir" in images and "green" in images:
            nir = images["nir"].values(rows)
            blank = (nir == 0) & (images["green"].values(rows) == 0)
            folded = band.role in ("swir1", "swir2") and nir > LAND_NIR_REFLECTANCE
            values[zero & (blank | folded)] = np.nan
        return band.counts(values)

    return Layer(band, counts)
