"""Tells a straight fire front from a stripe or a failed element. Only the few columns in doubt are looked at."""

from __future__ import annotations

import numpy as np

from flightsw.bands import FILL, MAX_COUNT
from flightsw.pipeline.conditioning.self_calibration.ground import FireLimits

_REACH = 7
_WHOLE_SHARE = 0.9
_END_READINGS = 4  # a column that is no warmer than its neighbours for this long is not a hot element


def in_wide_front(counts: np.ndarray, column: int, level: float, limits: FireLimits, width: int) -> bool:
    """Whether on nearly every line a column reaches `level`, and `width` columns about it come at least half way."""
    own = counts[:, column]
    near = counts[:, max(column - width + 1, 0) : column + width] > (level + limits.median) / 2
    burning = (own >= level) & (near.sum(1) >= width)
    return bool(np.count_nonzero(burning) >= _WHOLE_SHARE * max(int(np.count_nonzero(own)), 1))


def is_ground_beside_fire(counts: np.ndarray, column: int, offset: int, limits: FireLimits) -> bool:
    """Whether a column far under its neighbours is nearer the block's median as it is than it would be if mended."""
    own = counts[:, column]
    return not own.any() or float(np.median(own[own != FILL])) - offset / 2 > limits.median


def tell_fronts(counts: np.ndarray, offsets: np.ndarray, hot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns those of the `hot` columns that are fire, and those that look like hot elements.

    A front is wider than one column, or ends within the block. A column that dips under its neighbours is neither,
    but noisy. A hot element may yet be a front that fits it exactly, so its ground must not be called clear.
    """
    fronts, hot_elements = np.zeros((2, len(hot)), bool)
    for column in np.flatnonzero(hot).tolist():
        own, around = counts[:, column].astype(np.int32), counts[:, max(column - _REACH, 0) : column + _REACH + 1]
        ground = np.sort(around, 1)[:, around.shape[1] // 4]
        if np.count_nonzero((own != FILL) & (own < ground - offsets[column])) >= _END_READINGS:
            continue
        beside = counts[:, [side for side in (column - 1, column + 1) if 0 <= side < len(hot)]]
        excess = (own - np.where(beside == FILL, MAX_COUNT, beside).min(1))[(own != FILL) & beside.any(1)]
        wide = np.count_nonzero(hot[max(column - 1, 0) : column + 2]) > 1
        ends = _longest_run(excess < offsets[column] / 4) >= _END_READINGS
        (fronts if wide or ends else hot_elements)[column] = True
    return fronts, hot_elements


def _longest_run(mask: np.ndarray) -> int:
    return int(np.bincount(np.cumsum(~mask), mask).max(initial=0))
