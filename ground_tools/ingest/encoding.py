"""Turns the numbers in a file into a pass's 16-bit counts, and refuses those that cannot be what they claim."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flightsw.bands import (
    FILL,
    KELVIN,
    MAX_COUNT,
    RADIANCE,
    REFLECTANCE,
    UNCALIBRATED,
    Band,
)
from flightsw.base.errors import require
from ground_tools.ingest.product import Layer, block_lines, line_ranges
from ground_tools.science.scene import STANDARD_BANDS

#: Where the median of a real image lies, by unit.
PLAUSIBLE = {REFLECTANCE: (-0.05, 2.5), KELVIN: (140.0, 1300.0), RADIANCE: (-5.0, 320.0)}
#: A crop may be all fire, and correction for the atmosphere can take blue far below zero.
_PLAUSIBLE_BY_ROLE = {"blue": (-0.2, 2.5), "swir1": (-0.05, 6.6), "swir2": (-0.05, 6.6)}
#: A Landsat count of 0 converts to -0.1 / sin(sun) at Level 1 and to -0.2 at Level 2. No reading is as low.
CONVERTED_FILL_REFLECTANCE = -0.0999
_SAMPLES, _SAMPLE_LINES = 6, 16
_SAMPLED_WHOLE_PIXELS = 1 << 19


@dataclass(frozen=True)
class Image:
    """One band as a file stores it. `read` gives a range of lines, masked where the file has a mask."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[slice], np.ndarray]
    scale: float = 1.0
    offset: float = 0.0
    nodata: float | None = None

    @property
    def scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def stored(self, rows: slice) -> np.ndarray:
        """Returns the stored numbers as float64, with NaN where there is no reading."""
        raw = self.read(rows)
        stored = np.ma.filled(raw.astype(np.float64), np.nan)
        if self.nodata is not None and abs(self.nodata) < 1e30:
            stored[np.asarray(raw) == self.nodata] = np.nan
        stored[~(np.abs(stored) < 1e30)] = np.nan  # infinities, and the extremes of float32 that stand for nodata
        return stored

    def values(self, rows: slice) -> np.ndarray:
        return self.stored(rows) * self.scale + self.offset if self.scaled else self.stored(rows)

    def in_unit_of(self, band: Band) -> Image:
        """Returns the image as values, taking its stored numbers for the counts of a band."""
        if band.linear:
            return dataclasses.replace(self, scale=band.scale, offset=band.offset)
        return Image(self.name, self.shape, np.dtype(np.float32), lambda rows: band.values(self.stored(rows)))

    def ranges(self) -> list[slice]:
        return list(line_ranges(self.shape[0], block_lines(32 * self.shape[1])))

    @cached_property
    def sample_lines(self) -> np.ndarray:
        """Returns the stored numbers of a few bands of lines, or of the whole of a small image."""
        lines, width = self.shape
        if lines * width <= _SAMPLED_WHOLE_PIXELS or lines <= _SAMPLES * _SAMPLE_LINES:
            return self.stored(slice(0, lines))
        starts = [lines * (2 * index + 1) // (2 * _SAMPLES) for index in range(_SAMPLES)]
        return np.concatenate([self.stored(slice(start, min(start + _SAMPLE_LINES, lines))) for start in starts])

    @cached_property
    def sample(self) -> np.ndarray:
        """Returns the stored readings other than 0 in `sample_lines`, or from every block if those lines hold none."""
        sample = self.sample_lines[np.abs(self.sample_lines) > 0]
        if sample.size:
            return sample
        return np.concatenate([piece[np.abs(piece) > 0][: 1 << 16] for piece in map(self.stored, self.ranges())])

    @property
    def holds_counts(self) -> bool:
        """Returns whether the image holds whole numbers, of any type, too large to be reflectance or kelvin."""
        if self.dtype.kind != "f":
            return True
        return bool(self.sample.size and np.median(self.sample) > 1300 and (self.sample % 1 == 0).all())


def counts_layer(image: Image, band: Band) -> Layer:
    """Returns a layer of the file's counts, unchanged."""

    def counts(rows: slice) -> np.ndarray:
        if image.dtype == np.uint16:
            raw = np.ma.filled(image.read(rows), FILL)
            return raw if image.nodata in (None, FILL) else raw * (raw != image.nodata)
        stored = np.nan_to_num(image.stored(rows), nan=FILL)
        require(stored.max() <= MAX_COUNT, f"{image.name} holds {stored.max():g}, which is not a 16-bit count")
        return np.rint(np.maximum(stored, FILL)).astype(np.uint16)

    return Layer(band, counts)


def clipping_band(role: str, clips_at: float | None, wavelength_um: float | None = None) -> Band:
    """Returns the standard band of a role, for a sensor that saturates at the physical value `clips_at`."""
    band = STANDARD_BANDS[role]
    saturation = MAX_COUNT if clips_at is None else int(np.clip(band.count_at(clips_at), FILL + 1, MAX_COUNT))
    return dataclasses.replace(band, saturation=saturation, wavelength_um=wavelength_um)


def values_layer(band: Band, values: Callable[[slice], np.ndarray]) -> Layer:
    def counts(rows: slice) -> np.ndarray:
        block = values(rows)
        return band.counts(np.where(block > 0, block, np.nan) if band.unit == KELVIN else block)

    return Layer(band, counts)


def check_plausible(image: Image, band: Band, values: np.ndarray, advice: str) -> None:
    """Refuses an image if the median of some of its values cannot be in the band's unit."""
    values = values[np.isfinite(values)]
    if values.size:
        median, (low, high) = float(np.median(values)), _PLAUSIBLE_BY_ROLE.get(band.role, PLAUSIBLE[band.unit])
        unit = "kelvin" if band.unit == KELVIN else band.unit
        only_fill = band.unit == REFLECTANCE and -0.6 < median <= CONVERTED_FILL_REFLECTANCE and image.dtype.kind == "f"
        message = f"{image.name} cannot be {band.role} in {unit}: its median reads {median:.4g}.\n{advice}"
        require(only_fill or low <= median <= high, message)


def mwir_layer(
    image: Image, unit: str = UNCALIBRATED, wavelength_um: float | None = None, clips_at: float | None = None
) -> Layer:
    """Returns an `mwir` layer for an image in any linear unit.

    `clips_at` is the stored number at which the sensor saturates, if that is known.

    Whole numbers that fit are only shifted off 0. Others are spread over the 16 bits by their own range, so the counts
    do not depend on gain or offset; outliers clip before the background loses its noise.
    """
    low, high, whole = np.inf, -np.inf, True
    for rows in image.ranges():
        stored = image.stored(rows)
        stored = stored[~np.isnan(stored)]
        low, high = stored.min(initial=low), stored.max(initial=high)
        whole = whole and bool((stored % 1 == 0).all())
    if low > high:
        low = high = 1.0
    if whole and high - low <= MAX_COUNT:
        step, zero = 1.0, 0.0 if (low >= 0 and high == MAX_COUNT) or (low > 0 and high <= MAX_COUNT) else low - 1
    else:
        step, zero = _spread(image.sample, low, high)
    saturation = MAX_COUNT if clips_at is None else int(np.clip(round((clips_at - zero) / step), 1, MAX_COUNT))
    scale, offset = step * image.scale, zero * image.scale + image.offset
    if unit == UNCALIBRATED and not (1e-12 <= scale <= 1e12 and abs(offset) <= 1e15):
        scale, offset = 1.0, 0.0
    stored_band = Band("mwir", saturation=saturation)
    band = Band("mwir", scale, offset, unit, saturation, wavelength_um=wavelength_um)
    return Layer(band, lambda rows: stored_band.counts((image.stored(rows) - zero) / step))


def _spread(sample: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Returns the stored size of one count, and the stored number at count 0."""
    step = (high - low) / (MAX_COUNT - 2) or 1.0
    differences = np.abs(np.diff(sample))
    if differences.any():
        floor, ceiling = np.percentile(sample, (1, 99))
        step = min(step, max(np.median(differences[differences > 0]) / 2, (ceiling - floor) / (MAX_COUNT / 4)))
        if high - low > step * MAX_COUNT:
            low = max(low, floor - step * MAX_COUNT / 8)
    return float(step), float(low - step)
