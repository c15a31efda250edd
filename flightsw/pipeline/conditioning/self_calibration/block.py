"""Conditions MWIR from the scene itself, one fixed block of lines at a time.

Every statistic comes from ranked counts, so the result does not depend on the sensor's offset or gain. Fire takes no
part: a large one is set aside before the block is scaled, and a straight front is told from a stripe.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from flightsw.bands import FILL, RADIANCE, Band, planck_radiance
from flightsw.pipeline.conditioning.self_calibration import rank_kernel as kernel
from flightsw.pipeline.conditioning.self_calibration.fronts import (
    FireLimits,
    in_wide_front,
    is_ground_beside_fire,
    tell_fronts,
)

#: The fewest readings that show an element to be stuck, and to be offset or noisy. A point fire spans at most 4.
MIN_STUCK_READINGS = 6
MIN_STRIPE_READINGS = 8
#: A column or line that stands this many deviations above its neighbours is too hot for a stripe.
FIRE_DEVIATIONS = 5.0

_SEGMENTS = 4
_SEGMENT_READINGS = 24
_NEIGHBOURS = 15
_ERRATIC_RATIO = 4
_ERRATIC_NEARBY = 3  # this many noisy elements among the neighbours do not hide each other
_SCALE_SAMPLES = 32768
_CLUTTER_RANK, _CLUTTER_SIGMAS = 0.85, 1.44  # 85% of a normal variable lies within 1.44 sigma
_MEDIAN_SIGMAS = 0.6745  # and half of it within this
_RANK_REACH = 0.03
_SPAN_DEVIATIONS = 50  # the most that may lie between the 5th and 95th percentiles

_HOTTEST_GROUND_K = 340.0
#: In uncalibrated counts a large fire lies beyond a gap in the ranked readings, or else very far above their cooler
#: half. Both distances are multiples of `fire_deviations`.
_FIRE_GAP, _FIRE_FAR = 8, 24
_GROUND_RANKS = np.linspace(0.5, 0.98, 25)
_STRIPE_SIGMAS = 5  # no stripe stands this far out of the others
_RECURRING_LINES = 3  # this many hot lines in a block come from a scanner's element


def condition_block(counts: np.ndarray, band: Band, fire_deviations: float = FIRE_DEVIATIONS) -> Band:
    """Mends uint16 `counts` (lines, width) in place. Returns the band that reads them as robust deviations.

    Failed elements become fill: they saw nothing, so their ground is not examined.
    """
    limits = _fire_limits(counts, band, fire_deviations)
    counts[:, _stuck_columns(counts, band.saturation, limits)] = FILL
    offsets, failed = _stripes(counts, band.saturation, limits, are_elements=True)
    kernel.remove_column_offsets(counts, offsets, band.saturation)
    counts[:, failed] = FILL
    offsets, failed = _stripes(counts.T, band.saturation, limits, are_elements=False)  # as a scanner's are
    kernel.remove_line_offsets(counts, offsets, band.saturation)
    counts[failed] = FILL
    centre, deviation = _robust_scale(counts, limits.ceiling)
    return Band(band.role, 1 / deviation, -centre / deviation, saturation=band.saturation)


def _fire_limits(counts: np.ndarray, band: Band, fire_deviations: float) -> FireLimits:
    """Surveys a raw block with statistics that hold even if nearly half of it burns."""
    calibrated = band.unit == RADIANCE and band.wavelength_um is not None
    levels, bends = _ranked_sample(counts, band.saturation)
    if not levels.size:
        return FireLimits(FILL, math.inf, math.inf, band.saturation, calibrated)
    # Taking each rank in turn for the warmest ground, these are its level and the ground's deviation.
    tops = levels[(_GROUND_RANKS * (levels.size - 1)).astype(int)]
    clutter = _around_rank(bends, 0.5) / 2 / _MEDIAN_SIGMAS
    deviations = np.maximum((tops - _around_rank(levels, 0.05)) / _SPAN_DEVIATIONS, max(clutter, 1.0))
    median, hot_offset = float(tops[0]), fire_deviations * float(deviations[0])
    far_level, ceiling = median + _FIRE_GAP * hot_offset, math.inf
    if band.unit == RADIANCE and band.wavelength_um:
        hottest = band.count_at(float(planck_radiance(_HOTTEST_GROUND_K, band.wavelength_um)))
        ceiling = hottest if hottest > median else math.inf
    else:
        gaps = _FIRE_GAP * fire_deviations * deviations[:-1]
        beyond = np.flatnonzero(np.diff(tops) > gaps)
        if beyond.size:
            ceiling = float(tops[beyond[0]] + gaps[beyond[0]] / 2)
        if _around_rank(levels, 0.95) > median + _FIRE_FAR * hot_offset:
            ceiling = min(ceiling, far_level)
    return FireLimits(median, hot_offset, far_level, math.ceil(min(ceiling, band.saturation)), calibrated)


def _stuck_columns(counts: np.ndarray, saturation: int, limits: FireLimits) -> list[int]:
    """Returns the columns that hold one count throughout, or stay saturated, while most of their neighbours do not.

    Hot ones are a front if they lie side by side: two of them, or three at saturation, where elements often stick.
    """
    lowest, highest = np.empty((2, counts.shape[1]), np.uint16)
    kernel.column_extremes(counts, lowest, highest)
    still, saturated = (highest == lowest) & (highest != FILL), lowest >= saturation
    if still.any():
        still &= _running_rank(highest - lowest) > 4
    if saturated.any():
        still |= saturated & (_running_rank(saturated) == 0)
    stuck = []
    for column in np.flatnonzero(still).tolist():
        level, width = float(lowest[column]), 1 if limits.calibrated else 3 if saturated[column] else 2
        front = level > limits.median + limits.hot_offset and in_wide_front(counts, column, level, limits, width)
        if not front and np.count_nonzero(counts[:, column]) >= MIN_STUCK_READINGS:
            stuck.append(column)
    return stuck


def _stripes(
    counts: np.ndarray, saturation: int, limits: FireLimits, are_elements: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's offset from its neighbours, and the columns that do not follow the scene."""
    lines, width = counts.shape
    if lines < MIN_STRIPE_READINGS or width < _NEIGHBOURS:
        return np.zeros(width, np.int32), np.zeros(0, int)
    step, scatter = _typical_steps(counts, saturation, limits.ceiling)
    offsets, failed = _offsets(step), _erratic(scatter)
    sizes = np.abs(offsets)
    if sizes.max() > limits.hot_offset:
        widest = max(limits.hot_offset, _STRIPE_SIGMAS * float(np.sort(sizes)[width // 2]) / _MEDIAN_SIGMAS)
        fronts, hot_elements = tell_fronts(counts, offsets, offsets > widest)
        if limits.calibrated or not (are_elements or np.count_nonzero(hot_elements) >= _RECURRING_LINES):
            fronts |= hot_elements
        for column in np.flatnonzero(offsets < -widest).tolist():
            if is_ground_beside_fire(counts, column, offsets[column], limits):
                offsets[column] = 0
        offsets[fronts] = 0
        failed = (failed | hot_elements) & ~fronts
    for column in np.flatnonzero(failed).tolist():
        level = float(np.sort(counts[:, column])[lines // 20])
        if level > limits.far_level and in_wide_front(counts, column, level, limits, 2):
            offsets[column], failed[column] = 0, False
    return offsets, np.flatnonzero(failed)


def _typical_steps(counts: np.ndarray, saturation: int, ceiling: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the typical step from each column to the next, and its scatter, as (segments, columns - 1)."""
    lines, width = counts.shape
    readings = _SEGMENTS * min(_SEGMENT_READINGS, lines // _SEGMENTS)
    sampled = (np.arange(readings) * lines // readings).reshape(_SEGMENTS, -1)
    steps, known = np.empty((sampled.shape[1], width - 1), np.float32), np.zeros(width - 1, np.int32)
    step, scatter = np.empty((2, _SEGMENTS, width - 1), np.float32)
    for rows, its_step, its_scatter in zip(sampled, step, scatter):
        kernel.column_steps(np.ascontiguousarray(counts[rows]), saturation, ceiling, steps, known)
        kernel.middle_means(steps, False, its_step)
        steps -= its_step
        kernel.middle_means(np.abs(steps, out=steps), True, its_scatter)
    too_few = np.flatnonzero(known < min(readings, _SEGMENTS * MIN_STRIPE_READINGS))
    step[:, too_few] = scatter[:, too_few] = np.nan
    return step, scatter


def _offsets(step: np.ndarray) -> np.ndarray:
    """Returns each column's offset from its neighbours, as far as every segment of the block agrees on it."""
    profiles = np.zeros((_SEGMENTS, step.shape[1] + 1), np.float32)
    np.cumsum(np.where(np.isnan(step), _median(step), step), 1, out=profiles[:, 1:])
    offsets = np.stack([profile - _running_rank(profile) for profile in profiles])
    agreed = np.maximum(offsets.min(0), 0) + np.minimum(offsets.max(0), 0)  # zero unless all have the same sign
    limit = 3 * np.abs(agreed)
    return np.rint(np.minimum(np.maximum(_median(offsets), -limit), limit)).astype(np.int32)


def _erratic(scatter: np.ndarray) -> np.ndarray:
    """Returns the columns, single or paired, whose steps to both sides scatter far more than their neighbours' do."""
    typical = _median(scatter)
    nearby = _running_rank(typical, _NEIGHBOURS - 1 - 2 * _ERRATIC_NEARBY)
    usual = np.maximum(nearby, _around_rank(np.sort(typical), 0.9))
    wild = np.fmin.reduce(scatter, 0) > _ERRATIC_RATIO * np.maximum(usual, 1)
    wild = np.concatenate([[True], wild, [True]])
    erratic, pairs = wild[:-1] & wild[1:], wild[:-2] & wild[2:]
    pairs &= ~(erratic[:-1] | erratic[1:])
    erratic[:-1] |= pairs
    erratic[1:] |= pairs
    return erratic


def _robust_scale(counts: np.ndarray, ceiling: int) -> tuple[float, float]:
    """Returns the median, and a deviation: the clutter between pixels, with floors of the span's share and a count."""
    levels, bends = _ranked_sample(counts, ceiling)
    if not levels.size:  # only fill and saturation
        return FILL, 1.0
    low, centre, high = (_around_rank(levels, rank) for rank in (0.05, 0.5, 0.95))
    clutter = _around_rank(bends, _CLUTTER_RANK) / 2 / _CLUTTER_SIGMAS
    return centre, max(clutter, (high - low) / _SPAN_DEVIATIONS, 1.0)


def _ranked_sample(counts: np.ndarray, ceiling: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted readings under `ceiling` of some of a block's lines, and their sorted, doubled bends."""
    bins = np.zeros(kernel.BINS, np.int32)
    for every in (max(1, counts.size // _SCALE_SAMPLES), 1):
        levels, bends = np.empty((2, counts[::every].size), np.int32)
        found = kernel.sorted_levels(counts, every, ceiling, bins, levels)
        if every == 1 or found >= _SCALE_SAMPLES // 16:
            break
    return levels[:found], bends[: kernel.sorted_bends(counts, every, ceiling, bins, bends)]


def _around_rank(ordered: np.ndarray, rank: float) -> float:
    """Returns a quantile as the mean of the ranks beside it. One rank moves in whole counts, and so with the gain."""
    first, last = (int((rank + side * _RANK_REACH) * (ordered.size - 1)) for side in (-1, 1))
    return float(ordered[first : last + 1].sum(dtype=np.float64)) / (last + 1 - first) if ordered.size else 0.0


def _median(values: np.ndarray) -> np.ndarray:
    """Returns the median of each column's numbers, or 0 where it has none."""
    medians = np.empty(values.shape[1], np.float32)
    kernel.middle_means(values, True, medians)
    medians[np.isnan(medians)] = 0
    return medians


def _running_rank(values: np.ndarray, rank: int = _NEIGHBOURS // 2) -> np.ndarray:
    """Returns the `rank`-th smallest of each entry's neighbours: by default their median."""
    ranked = np.empty(len(values), np.float32)
    kernel.running_rank(values.take(_mirrored_places(len(values))).astype(np.float32, copy=False), rank, ranked)
    return ranked


@functools.lru_cache(maxsize=8)
def _mirrored_places(length: int) -> np.ndarray:
    return np.pad(np.arange(length), _NEIGHBOURS // 2, "reflect")
