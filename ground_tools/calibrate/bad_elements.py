"""Finds the elements that no gain and dark level would mend. Readings are (time, rows, width), with NaN for none."""

from __future__ import annotations

import warnings

import numpy as np
from scipy import ndimage

#: The kinds, in the order in which they are looked for. In a map of them, 0 is a good element.
KINDS = ("good", "dead or saturated", "stuck", "noisy or flickering", "far too bright or dark")
_AROUND = 15  # the elements that say what is usual; a square of about as many in a frame
#: Multiples of what is usual round an element: its change from line to line, its jumps, its swings and its spikes.
_STILL, _JUMPY, _ERRATIC, _SPIKY = 0.15, 4.5, 9, 6
_FAR_SIGMAS, _FAR_SHARE = 6, 0.1
_LEAST_READINGS = 64
#: Flicker shows in this top share of an element's readings.
_FLICKER_SHARE = 0.04


def usual(figures: np.ndarray) -> np.ndarray:
    """Returns the median of each element's surroundings."""
    size = (1, _AROUND) if len(figures) == 1 else (5, 5)
    return ndimage.median_filter(np.nan_to_num(figures), size, mode="mirror")


def time_quantile(readings: np.ndarray, share: float) -> np.ndarray:
    """As `numpy.nanquantile` over time, which is far slower."""
    ranks = np.rint(share * np.maximum(np.isfinite(readings).sum(0) - 1, 0)).astype(int)
    return np.take_along_axis(np.sort(readings, 0), ranks[None], 0)[0]


def spread(values: np.ndarray) -> float:
    """Returns a standard deviation that outliers do not move."""
    values = values[np.isfinite(values)]
    values = values[:: values.size // 200_000 + 1]
    return 1.4826 * float(np.median(np.abs(values - np.median(values)))) if values.size else 0.0


def excess(readings: np.ndarray) -> np.ndarray:
    """Returns how far each reading lies above the median of its four nearest neighbours."""
    rows, width = readings.shape[1:]
    padded = np.pad(readings, [(0, 0), (2, 2), (2, 2)] if rows > 1 else [(0, 0), (0, 0), (2, 2)], "reflect")
    places = [(0, 0), (0, 1), (0, 3), (0, 4)] if rows == 1 else [(2, 1), (2, 3), (1, 2), (3, 2)]
    a, b, c, d = (padded[:, top : top + rows, left : left + width] for top, left in places)
    return readings - (np.fmax(np.fmin(a, b), np.fmin(c, d)) + np.fmin(np.fmax(a, b), np.fmax(c, d))) / 2


def unresponsive(readings: np.ndarray) -> np.ndarray:
    """Returns a map of KINDS, from readings of changing ground before any correction."""
    seen = np.isfinite(readings).mean(0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of elements with no reading
        change, level = np.nanmean(np.abs(np.diff(readings, axis=0)), 0), float(np.nanmedian(readings[::4]))
    offset = time_quantile(excess(readings), 0.5)
    far = np.abs(offset) > max(_FAR_SIGMAS * spread(offset), _FAR_SHARE * level)
    wide = np.nanmedian(change) if np.isfinite(change).any() else 0
    dead = ((seen <= usual(seen) / 2) & _between_live(seen > 0.5)) | (seen < usual(seen) - 0.9)
    stuck = (change < _STILL * usual(change)) | ((change == 0) & (wide > 1))
    return (np.select([dead, stuck, far], [1, 2, 4]) * _judged(seen, len(readings))).astype(np.uint8)


def unsteady(corrected: np.ndarray) -> np.ndarray:
    """Returns the elements that jump against their neighbours. Ground that runs along a column does not jump."""
    above, top = excess(corrected), 1 - _FLICKER_SHARE
    steps = np.abs(np.diff(above, axis=0))
    if len(corrected) * _FLICKER_SHARE < 4:  # the top share is then a reading or two, which a small fire could be
        wild = _unusual(time_quantile(steps, 0.8) / 1.5, _JUMPY)
    else:
        swings = time_quantile(np.abs(above - time_quantile(above, 0.5)), top)
        wild = _unusual(time_quantile(steps, top), _JUMPY) | _unusual(swings, _ERRATIC)
        if corrected.shape[1] == 1:
            wild |= _unusual(time_quantile(_spikes(corrected), top), _SPIKY, usual(time_quantile(steps, 0.5)) / 2)
    return wild & _judged(np.isfinite(corrected).mean(0), len(corrected))


def _spikes(lines: np.ndarray) -> np.ndarray:
    """Returns how far each reading lies above all four beside it. Optics keep ground from doing so by much."""
    padded = np.pad(lines, [(1, 1), (0, 0), (1, 1)], "reflect")
    along, across = padded[..., 1:-1], padded[1:-1]
    return lines - np.maximum(np.maximum(along[:-2], along[2:]), np.fmax(across[..., :-2], across[..., 2:]))


def _unusual(figures: np.ndarray, times: float, least: np.ndarray | float = 1) -> np.ndarray:
    return figures > times * np.maximum(usual(figures), np.maximum(least, 1))


def _judged(seen: np.ndarray, length: int) -> np.ndarray:
    """Elements at a product's ragged edge have too few readings, unless they are a fault that lies among live ones."""
    return (usual(seen) > min(_LEAST_READINGS / length, 0.5)) | ((seen == 0) & _between_live(seen > 0.5))


def _between_live(live: np.ndarray) -> np.ndarray:
    """Elements with no reading at the array's sides may only have seen a product's fill."""
    return np.logical_or.accumulate(live, 1) & np.logical_or.accumulate(live[:, ::-1], 1)[:, ::-1]
