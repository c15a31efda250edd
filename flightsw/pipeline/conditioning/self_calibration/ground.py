"""Tells a block's ground from its fire, however much of it burns, and measures the ground's level and deviation."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from flightsw.bands import FILL, KELVIN, RADIANCE, Band, planck_radiance
from flightsw.pipeline.conditioning.self_calibration import rank_kernel as kernel

MEDIAN_SIGMAS = 0.6745  # half of a normal variable lies within this
_CLUTTER_RANK, _CLUTTER_SIGMAS = 0.85, 1.44  # and 85% of it within 1.44 sigma
_SAMPLES = 32768
_RANK_REACH = 0.03
_SPAN_DEVIATIONS = 50  # the most that may lie between the 5th and 95th percentiles

_USUAL_GROUND_K, _HOTTEST_GROUND_K = 300.0, 340.0
#: In uncalibrated counts a large fire lies beyond a gap in the ranked readings, or else very far above their cooler
#: half. These distances, and those below, are multiples of `fire_deviations`.
_FIRE_GAP, _FIRE_FAR = 8, 24
_GROUND_RANKS = np.linspace(0.5, 0.98, 25)
#: If most of a block burns, its ground is one of these coolest shares, or that of the block above. Real sunlit cloud
#: has been seen at 80 over the first, and at 38 over the second.
_COOL_SHARES, _OVER_COOL_SHARE, _OVER_BLOCK_ABOVE = (0.25, 0.12, 0.06), 100, 50
#: Land beside a calm sea may lie as far out, but is even. A fire's top lies this much further out than its median.
_FIRE_TAIL = 1.75
_LEAST_FIRE_SHARE = 0.1


class Scale(NamedTuple):
    """In counts."""

    centre: float
    deviation: float


class FireLimits(NamedTuple):
    """What is too hot to be ground in one block, in counts."""

    median: float
    hot_offset: float  # a column this far from its neighbours is no mere stripe
    far_level: float  # a noisy column that stays above this may be a front
    ceiling: int  # readings from here up take no part in the scale
    calibrated: bool  # so the product's makers have already mended its hot elements
    scale: Scale | None = None  # of a block that has too little ground to give its own


class _Sample(NamedTuple):
    """Some of a block's lines: their sorted readings, and their sorted absolute second differences."""

    levels: np.ndarray
    second_differences: np.ndarray

    @classmethod
    def under(cls, counts: np.ndarray, ceiling: int) -> _Sample:
        bins = np.zeros(kernel.BINS, np.int32)
        for every in (max(1, counts.size // _SAMPLES), 1):
            levels, differences = np.empty((2, counts[::every].size), np.int32)
            found = kernel.sorted_levels(counts, every, ceiling, bins, levels)
            if every == 1 or found >= _SAMPLES // 16:
                break
        return cls(levels[:found], differences[: kernel.sorted_bends(counts, every, ceiling, bins, differences)])

    @property
    def raw_deviations(self) -> tuple[np.ndarray, np.ndarray]:
        """Taking each upper rank in turn for the warmest ground, its level and the ground's deviation."""
        tops = self.levels[(_GROUND_RANKS * (self.levels.size - 1)).astype(int)]
        clutter = around_rank(self.second_differences, 0.5) / 2 / MEDIAN_SIGMAS
        return tops, np.maximum((tops - around_rank(self.levels, 0.05)) / _SPAN_DEVIATIONS, max(clutter, 1.0))


def ground_scale(counts: np.ndarray, ceiling: int) -> Scale:
    """Returns the median and a deviation: the clutter between pixels, but at least 1 and a 50th of the span."""
    levels, second_differences = _Sample.under(counts, ceiling)
    low, centre, high = (around_rank(levels, rank) for rank in (0.05, 0.5, 0.95))
    clutter = around_rank(second_differences, _CLUTTER_RANK) / 2 / _CLUTTER_SIGMAS
    return Scale(centre, max(clutter, (high - low) / _SPAN_DEVIATIONS, 1.0))


def fire_limits(counts: np.ndarray, band: Band, fire_deviations: float, above: Scale | None) -> FireLimits:
    """Surveys a raw block. `above` is the scale of the block before it."""
    calibrated = band.role != "mwir" or (band.unit == RADIANCE and band.wavelength_um is not None)
    hottest = _count_at_kelvin(band, _HOTTEST_GROUND_K)
    ceiling = band.saturation if hottest is None else math.ceil(min(hottest, band.saturation))
    sample, kept = _Sample.under(counts, ceiling), None
    if hottest is None:
        while sample.levels.size and (lower := _lower_ceiling(counts, sample, fire_deviations)) <= sample.levels[-1]:
            ceiling = math.floor(lower)
            sample = _Sample.under(counts, ceiling)
        kept = above if above and _burns_over(above, sample.levels, band, fire_deviations) else None
    elif sample.levels.size < _COOL_SHARES[-1] * min(counts.size, _SAMPLES) and (counts >= ceiling).any():
        usual = _count_at_kelvin(band, _USUAL_GROUND_K) or FILL
        kept = above or Scale(usual, (hottest - usual) / _SPAN_DEVIATIONS)
    if kept:
        median, deviation = kept
    elif sample.levels.size:
        median, deviation = (float(each[0]) for each in sample.raw_deviations)
    else:  # only fill and saturation
        return FireLimits(FILL, math.inf, math.inf, ceiling, calibrated)
    hot_offset = fire_deviations * deviation
    far_level = median + _FIRE_GAP * hot_offset
    return FireLimits(
        median, hot_offset, far_level, min(ceiling, int(far_level)) if kept else ceiling, calibrated, kept
    )


def _count_at_kelvin(band: Band, kelvin: float) -> float | None:
    if band.unit == KELVIN:
        return band.count_at(kelvin)
    if band.role == "mwir" and band.unit == RADIANCE and band.wavelength_um:
        return band.count_at(float(planck_radiance(kelvin, band.wavelength_um)))
    return None


def _lower_ceiling(counts: np.ndarray, sample: _Sample, fire_deviations: float) -> float:
    """Returns the count at which the hottest fire in a sample begins, or infinity. Cooler fire may be left under it."""
    (tops, deviations), levels, ceiling = sample.raw_deviations, sample.levels, math.inf
    gaps, hot = _FIRE_GAP * fire_deviations * deviations, around_rank(levels, 0.95)
    beyond = np.flatnonzero(np.diff(tops) > gaps[:-1])
    if beyond.size:
        ceiling = float(tops[beyond[0]] + gaps[beyond[0]] / 2)
    if hot > tops[0] + _FIRE_FAR * fire_deviations * deviations[0]:
        ceiling = min(ceiling, float(tops[0] + gaps[0]))
    for share in _COOL_SHARES if ceiling == math.inf else ():
        cool = levels[: int(share * levels.size) + 1]
        least_deviation = (around_rank(cool, 0.95) - around_rank(cool, 0.05)) / _SPAN_DEVIATIONS
        if hot - cool[0] > _OVER_COOL_SHARE * fire_deviations * least_deviation:  # else spare the second sample
            scale = ground_scale(counts, int(cool[-1]) + 1)
            lower = scale.centre + _FIRE_GAP * fire_deviations * scale.deviation
            if _is_fire(levels, scale, fire_deviations, _OVER_COOL_SHARE) and _clears(counts, lower, fire_deviations):
                return lower
    return ceiling


def _clears(counts: np.ndarray, ceiling: float, fire_deviations: float) -> bool:
    """Whether a ceiling stands clear of the ground under it. The coolest readings of noise give one that does not."""
    levels, deviations = _Sample.under(counts, math.floor(ceiling)).raw_deviations
    return ceiling - levels[0] > fire_deviations * deviations[0]


def _burns_over(above: Scale, levels: np.ndarray, band: Band, fire_deviations: float) -> bool:
    """Whether what is left of a block is fire on the scale of the block above. Nothing is, if it all saturates."""
    if not levels.size:
        return band.saturation - above.centre > _OVER_BLOCK_ABOVE * fire_deviations * above.deviation
    return _is_fire(levels, above, fire_deviations, _OVER_BLOCK_ABOVE)


def _is_fire(levels: np.ndarray, ground: Scale, fire_deviations: float, far: float) -> bool:
    """Whether many of the sorted readings lie far above that ground, with a fire's long tail.

    Ground with no noise is padding or a closed shutter, and shows nothing of the sensor's scale.
    """
    unit = fire_deviations * ground.deviation
    hot = levels[np.searchsorted(levels, int(ground.centre + _FIRE_GAP * unit)) :]
    middle, top = (around_rank(hot, rank) - ground.centre for rank in (0.5, 0.95))
    shaped = ground.deviation > 1 and top > _FIRE_TAIL * middle
    return hot.size >= _LEAST_FIRE_SHARE * levels.size and top > far * unit and shaped


def around_rank(ordered: np.ndarray, rank: float) -> float:
    """Returns a quantile as the mean of the ranks beside it. One rank moves in whole counts, and so with the gain."""
    first, last = (int((rank + side * _RANK_REACH) * (ordered.size - 1)) for side in (-1, 1))
    return float(ordered[first : last + 1].sum(dtype=np.float64)) / (last + 1 - first) if ordered.size else 0.0
