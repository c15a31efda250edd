"""Conditions uncalibrated MWIR from the scene itself, one fixed block of lines at a time.

Every statistic comes from ranked counts, so the result does not depend on the sensor's offset or gain. A
correction applies only to what holds from one end of the block to the other, which a fire does not.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flightsw.bands import FILL, Band

#: The fewest readings that show an element to be stuck, and to be offset or noisy. A point fire spans at most 4.
MIN_STUCK_READINGS = 6
MIN_STRIPE_READINGS = 8

_SEGMENTS = 4
_SEGMENT_READINGS = 24
_NEIGHBOURS = 15
_ERRATIC_RATIO = 4
_SCALE_SAMPLES = 32768
_CLUTTER_RANK, _CLUTTER_SIGMAS = 0.85, 1.44  # 85% of a normal variable lies within 1.44 sigma
_RANK_REACH = 0.03
_SPAN_DEVIATIONS = 50  # the most that may lie between the 5th and 95th percentiles


def condition_block(counts: np.ndarray, band: Band) -> Band:
    """Mends uint16 `counts` (lines, width) in place. Returns the band that reads them as robust deviations.

    Dead, stuck and erratic elements become fill: they saw nothing, so their ground is not examined.
    """
    counts[:, _stuck_columns(counts, band.saturation)] = FILL
    _destripe(counts, band.saturation)
    _destripe(counts.T, band.saturation)  # a scanning sensor's stripes run along its lines
    centre, deviation = _robust_scale(counts, band.saturation)
    return Band(band.role, 1 / deviation, -centre / deviation, saturation=band.saturation)


def _stuck_columns(counts: np.ndarray, saturation: int) -> np.ndarray:
    """The columns that hold one count throughout, or stay saturated, while most of their neighbours do not."""
    highest = counts.max(0).astype(np.int32)
    lowest = (counts - np.uint16(1)).min(0).astype(np.int32) + 1  # fill wraps round to the top
    swing, saturated = np.maximum(highest - lowest, 0), (lowest >= saturation) & (highest != FILL)
    stuck = ((highest == lowest) & (_running_rank(swing) > 4)) | (saturated & ~_running_rank(saturated))
    columns = np.flatnonzero(stuck)
    return columns[np.count_nonzero(counts[:, columns], 0) >= MIN_STUCK_READINGS]


def _destripe(counts: np.ndarray, saturation: int) -> None:
    """Removes each column's offset from its neighbours, and fills the columns that do not follow the scene."""
    lines, width = counts.shape
    if lines < MIN_STRIPE_READINGS or width < _NEIGHBOURS:
        return
    readings = _SEGMENTS * min(_SEGMENT_READINGS, lines // _SEGMENTS)
    sample = _readings(counts[np.arange(readings) * lines // readings], saturation)
    steps = np.ascontiguousarray(np.diff(sample).T).reshape(width - 1, _SEGMENTS, -1)
    enough = np.count_nonzero(~np.isnan(steps), (1, 2)) >= min(readings, _SEGMENTS * MIN_STRIPE_READINGS)
    steps[~enough] = np.nan
    step = _midmean(steps)
    offsets = _offsets(step)
    erratic = _erratic(_median(np.abs(steps - step[..., None])))
    if offsets.any():
        mended = np.clip(counts - offsets, FILL + 1, max(saturation - 1, FILL + 1))
        np.copyto(counts, mended, casting="unsafe", where=(counts != FILL) & (counts < saturation))
    counts[:, erratic] = FILL


def _offsets(step: np.ndarray) -> np.ndarray:
    """Each column's offset, from the typical steps (columns - 1, segments) between neighbouring columns."""
    profile = np.zeros((len(step) + 1, _SEGMENTS), np.float32)
    np.cumsum(np.nan_to_num(np.where(np.isnan(step), _median(step)[:, None], step)), 0, out=profile[1:])
    offsets = np.sort(profile - _running_rank(profile), 1)
    agreed = np.maximum(offsets[:, 0], 0) + np.minimum(offsets[:, -1], 0)  # zero unless all have the same sign
    limit = 3 * np.abs(agreed)
    return np.rint(np.clip(offsets[:, 1:-1].mean(1), -limit, limit)).astype(np.int32)


def _erratic(scatter: np.ndarray) -> np.ndarray:
    """The columns, single or paired, whose steps to both sides scatter far more than their neighbours' do."""
    typical = np.nan_to_num(_median(scatter))
    usual = np.maximum(_running_rank(typical, _NEIGHBOURS - 4), _around_rank(np.sort(typical), 0.9))
    wild = np.fmin.reduce(scatter, 1) > _ERRATIC_RATIO * np.maximum(usual, 1)
    wild = np.concatenate([[True], wild, [True]])
    erratic, pairs = wild[:-1] & wild[1:], wild[:-2] & wild[2:]
    pairs &= ~(erratic[:-1] | erratic[1:])
    erratic[:-1] |= pairs
    erratic[1:] |= pairs
    return erratic


def _robust_scale(counts: np.ndarray, saturation: int) -> tuple[float, float]:
    """The median, and a deviation: the pixel-to-pixel clutter, with a floor from the scene's span and of one count."""
    every = max(1, counts.size // _SCALE_SAMPLES)
    sample = _readings(counts[::every], saturation)
    if every > 1 and np.count_nonzero(~np.isnan(sample)) < _SCALE_SAMPLES // 16:
        sample = _readings(counts, saturation)
    levels = np.sort(sample[~np.isnan(sample)])
    if not levels.size:  # only fill and saturation
        return FILL, 1.0
    low, centre, high = (_around_rank(levels, rank) for rank in (0.05, 0.5, 0.95))
    bends = np.abs(sample[:, 2:-2] - (sample[:, :-4] + sample[:, 4:]) / 2)
    clutter = _around_rank(np.sort(bends[~np.isnan(bends)]), _CLUTTER_RANK) / _CLUTTER_SIGMAS
    return centre, max(clutter, (high - low) / _SPAN_DEVIATIONS, 1.0)


def _readings(counts: np.ndarray, saturation: int) -> np.ndarray:
    """Counts as floats, NaN where they are fill or saturated."""
    readings = counts.astype(np.float32)
    np.copyto(readings, np.nan, where=(counts == FILL) | (counts >= saturation))
    return readings


def _around_rank(ordered: np.ndarray, rank: float) -> float:
    """A quantile as the mean of the ranks beside it. A single rank moves in whole counts, and so with the gain."""
    first, last = (int((rank + side * _RANK_REACH) * (ordered.size - 1)) for side in (-1, 1))
    return float(ordered[first : last + 1].mean(dtype=np.float64)) if ordered.size else 0.0


def _midmean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half along the last axis, without NaN."""
    ordered = np.sort(values, -1)
    known = np.count_nonzero(~np.isnan(ordered), -1)[..., None]
    ranks = np.arange(values.shape[-1])
    middle = (ranks >= known // 4) & (ranks < known - known // 4)
    count = (known - 2 * (known // 4))[..., 0]
    return (np.where(middle, ordered, 0).sum(-1) / np.where(count, count, np.nan)).astype(np.float32)


def _median(values: np.ndarray) -> np.ndarray:
    """Over the last axis, without NaN. Many times quicker than np.nanmedian."""
    ordered = np.sort(values, -1)
    known = np.count_nonzero(~np.isnan(ordered), -1)[..., None]
    middle = np.take_along_axis(ordered, np.concatenate([np.maximum(known - 1, 0) // 2, known // 2], -1), -1)
    return (middle[..., 0] + middle[..., 1]) / 2


def _running_rank(values: np.ndarray, rank: int = _NEIGHBOURS // 2) -> np.ndarray:
    """The `rank`-th smallest of each entry's neighbours along the first axis: by default their median."""
    mirrored = values[np.pad(np.arange(len(values)), _NEIGHBOURS // 2, "reflect")]
    return np.sort(sliding_window_view(mirrored, _NEIGHBOURS, 0), -1)[..., rank]
