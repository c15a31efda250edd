"""Conditions MWIR from the scene itself, one fixed block of lines at a time.

Every statistic comes from ranked counts, so the result does not depend on the sensor's offset or gain. Fire takes no
part: a large one is set aside before the block is scaled, and a straight front is told from a stripe.
"""

from __future__ import annotations

import functools

import numpy as np

from flightsw.bands import FILL, Band
from flightsw.config.sensor import Sensor
from flightsw.pipeline.conditioning.self_calibration import rank_kernel as kernel
from flightsw.pipeline.conditioning.self_calibration.fronts import in_wide_front, is_ground_beside_fire, tell_fronts
from flightsw.pipeline.conditioning.self_calibration.ground import (
    MEDIAN_SIGMAS,
    FireLimits,
    Scale,
    around_rank,
    fire_limits,
    ground_scale,
)

#: The fewest readings that show an element to be stuck, and to be offset or noisy. A point fire spans at most 4.
MIN_STUCK_READINGS = 6
MIN_STRIPE_READINGS = 8

_SEGMENTS = 4
_SEGMENT_READINGS = 24
_NEIGHBOURS = 15
_ERRATIC_RATIO = 4
_ERRATIC_NEARBY = 3  # this many noisy elements among the neighbours do not hide each other
_STRIPE_SIGMAS = 5  # no stripe stands this far out of the others
_RECURRING_LINES = 3  # this many hot lines in a block come from a scanner's element


def condition_block(
    counts: np.ndarray, band: Band, fire_deviations: float = Sensor.fire_deviations, above: Band | None = None
) -> Band:
    """Mends uint16 `counts` (lines, width) in place, and returns the band that reads them.

    `mwir` is then read in robust deviations, and its failed elements become fill. `above` is what was returned for the
    block before. The gates read every other band in its own unit, so that one only loses its stripes.
    """
    relative = band.role == "mwir"
    earlier = Scale(-above.offset / above.scale, 1 / above.scale) if above and relative else None
    limits = fire_limits(counts, band, fire_deviations, earlier)
    if relative:
        counts[:, _stuck_columns(counts, band.saturation, limits)] = FILL
    for view, remove in ((counts, kernel.remove_column_offsets), (counts.T, kernel.remove_line_offsets)):
        offsets, failed = _stripes(view, band.saturation, limits, are_elements=view is counts)  # a scanner's are lines
        remove(counts, offsets, band.saturation)
        if relative:
            view[:, failed] = FILL
    if not relative:
        return band
    centre, deviation = limits.scale or ground_scale(counts, limits.ceiling)
    return Band(band.role, 1 / deviation, -centre / deviation, saturation=band.saturation)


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
        widest = max(limits.hot_offset, _STRIPE_SIGMAS * float(np.sort(sizes)[width // 2]) / MEDIAN_SIGMAS)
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
    usual = np.maximum(nearby, around_rank(np.sort(typical), 0.9))
    wild = np.fmin.reduce(scatter, 0) > _ERRATIC_RATIO * np.maximum(usual, 1)
    wild = np.concatenate([[True], wild, [True]])
    erratic, pairs = wild[:-1] & wild[1:], wild[:-2] & wild[2:]
    pairs &= ~(erratic[:-1] | erratic[1:])
    erratic[:-1] |= pairs
    erratic[1:] |= pairs
    return erratic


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
