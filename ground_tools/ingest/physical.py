"""Makes layers of images that hold reflectance, kelvin or radiance, and refuses those that cannot."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from flightsw.bands import FILL, KELVIN, MAX_COUNT, OPTICAL_ROLES, RADIANCE, REFLECTANCE, Band
from flightsw.base.errors import require
from ground_tools.ingest import plausibility
from ground_tools.ingest.encoding import (
    CONVERTED_FILL_REFLECTANCE,
    Image,
    check_plausible,
    clipping_band,
    counts_layer,
    values_layer,
)
from ground_tools.ingest.evidence import gather
from ground_tools.ingest.product import IngestOptions, Layer
from ground_tools.science.scene import STANDARD_BANDS

#: Brighter than this in NIR, a pixel is not water, so an exact 0 in SWIR is a fold that was clipped to zero.
LAND_NIR_REFLECTANCE = 0.05
#: No fire reads this high, so a number that does stands for no data.
_IMPOSSIBLE = {REFLECTANCE: 1000.0, KELVIN: 3000.0, RADIANCE: 9998.0}
_KELVIN_ADVICE = "Temperatures must be in kelvin, so add 273.15 to Celsius."
SCALE_ADVICE = "For scaled reflectance give --scale (0.0001 for reflectance x 10000) and any --offset."


def physical_layers(images: Mapping[str, Image], name: str, options: IngestOptions) -> list[Layer]:
    """Returns layers for images that hold physical values once their scale and offset are applied."""
    check_images(images, name, options)
    return [physical_layer(role, images, options.night) for role in images]


def check_images(images: Mapping[str, Image], name: str, options: IngestOptions) -> None:
    """Refuses images that cannot be in their units, alone or together. The likeliest cause is named first.

    If neither the options nor the images' own tags state an offset, it may ask for one.
    """
    evidence = gather(images)
    optical = next((image for role, image in images.items() if role in OPTICAL_ROLES), None)
    sunlit = evidence.of(() if options.night or options.unchecked else OPTICAL_ROLES)
    plausibility.check_negatives(name, sunlit.ground, optical.offset if optical else 0.0)
    for role, image in images.items():
        _check_unit(role, image, evidence.ground.get(role), options)
    plausibility.check_brightness(name, sunlit)
    if optical and options.offset is None and not (optical.scaled and options.scale is None):
        plausibility.ask_for_offset(name, sunlit.ground, counts=options.scale not in (None, 1))
    plausibility.check_colours(name, sunlit)
    if not options.unchecked:
        plausibility.check_temperatures(name, evidence.ground, options.night)
        if {"t4", "t11"} <= evidence.ground.keys():
            t4, t11 = images["t4"], images["t11"]
            blocks = ((possible_values(KELVIN, t4, rows), possible_values(KELVIN, t11, rows)) for rows in t4.ranges())
            plausibility.check_hot_spots(name, blocks)


def _check_unit(role: str, image: Image, ground: np.ndarray | None, options: IngestOptions) -> None:
    """Checks one band, unless its sampled lines show that it is faulty."""
    if ground is None and (np.abs(image.sample_lines) > 0).any():
        return
    band = STANDARD_BANDS[role]
    advice = {KELVIN: _KELVIN_ADVICE, REFLECTANCE: SCALE_ADVICE * (options.offset is None)}.get(band.unit, "")
    values = image.sample * image.scale + image.offset if ground is None else ground
    check_plausible(image, band, values, f"Check its role, scale and offset. {advice}".strip())
    cause = f"{image.name} is an 8-bit picture, not {role} in kelvin"
    require(band.unit != KELVIN or not is_picture(image), f"{cause}.\nExport it as floats with no enhancement.")


def is_picture(image: Image) -> bool:
    """Returns whether an image holds the 256 grey levels of a picture, in any type."""
    sample = image.sample
    return (
        not image.scaled and sample.size > 0 and sample.max() <= 255 and np.ptp(sample) > 0 and not (sample % 1).any()
    )


def possible_values(unit: str, image: Image, rows: slice) -> np.ndarray:
    """Returns an image's values, with NaN for those that no reading in this unit can have."""
    values = image.values(rows)
    lowest = {REFLECTANCE: CONVERTED_FILL_REFLECTANCE, KELVIN: 0.0}.get(unit, -np.inf)
    values[(values <= lowest) | (values > _IMPOSSIBLE[unit])] = np.nan
    return values


def physical_layer(role: str, images: Mapping[str, Image], night: bool = False, clips_at: float = np.inf) -> Layer:
    """Returns the layer of one of a scene's images, unchecked. It saturates at the top of its type, or `clips_at`."""
    image, unit = images[role], STANDARD_BANDS[role].unit
    if image.dtype.kind != "f":
        clips_at = min(clips_at, np.iinfo(image.dtype).max * image.scale + image.offset)
    possible = MAX_COUNT * image.scale + image.offset <= _IMPOSSIBLE[unit]
    if image.dtype == np.uint16 and unit != RADIANCE and possible:
        top = round((clips_at - image.offset) / image.scale)
        return counts_layer(image, Band(role, image.scale, image.offset, saturation=max(top, FILL + 1)))
    band = clipping_band(role, clips_at)
    if role in OPTICAL_ROLES and not night:
        return _reflectance_layer(band, images)
    return values_layer(band, lambda rows: possible_values(unit, image, rows))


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
