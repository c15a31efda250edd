"""Finds the VIIRS I4 pixels that have folded: over an intense fire the count wraps round, and reads cold."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ground_tools.ingest.thermal import Channel

I4_WAVELENGTH_UM, I5_WAVELENGTH_UM = 3.74, 11.45
I4_SATURATION_K, I5_SATURATION_K = 367.0, 380.0
#: A whole fold reads 208 K, the bottom of I4's range.
_FLOOR_K = 210.0
#: Where I5 is hotter than the first number, no ground or cloud puts I4 more than the second below it.
_BELOW_I5_K = ((300.0, 30.0), (310.0, 10.0))
_SATURATED_RIM_K, _HOT_RIM_K = 360.0, 330.0
_GROUND_K = 260.0  # no cloud as cold as the floor has an edge this warm
_COLDER_THAN_GROUND_K = 5.0
_SMALL_CORE_PIXELS = 25
_CONTEXT_LINES = 128
EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
Window = tuple[slice, ...]


def unfolded_i4(i4: Callable[[slice], np.ndarray], i5: Callable[[slice], np.ndarray] | None, lines: int) -> Channel:
    """Returns I4 with its folds saturated. Both functions read a range of lines in kelvin."""

    def kelvin(rows: slice) -> np.ndarray:
        wider = slice(max(rows.start - _CONTEXT_LINES, 0), min(rows.stop + _CONTEXT_LINES, lines))
        mended = unfold(i4(wider), i5(wider) if i5 else None)
        return mended[rows.start - wider.start : rows.stop - wider.start]

    return Channel(kelvin, I4_WAVELENGTH_UM, I4_SATURATION_K)


def unfold(i4_k: np.ndarray, i5_k: np.ndarray | None) -> np.ndarray:
    """Returns a copy of I4 in which folds are saturated, and readings that may be folds or faults are NaN."""
    i4_k = i4_k.copy()
    if i5_k is None:
        i5_k = np.broadcast_to(np.nan, i4_k.shape)
    for hot_k, below_k in _BELOW_I5_K:
        i4_k[(i5_k > hot_k) & (i4_k < i5_k - below_k)] = I4_SATURATION_K
    _mend_floors(i4_k, i5_k)
    _mend_cores(i4_k, i5_k)
    return i4_k


def _mend_floors(i4_k: np.ndarray, i5_k: np.ndarray) -> None:
    """Mends patches at the bottom of the range, by what lies round them."""
    from scipy import ndimage

    floor = (i4_k < _FLOOR_K) & (i4_k > 0) & ~(i5_k < _GROUND_K)
    if not floor.any():
        return
    beside_ground = floor & ndimage.binary_dilation(i4_k > _GROUND_K, EIGHT_NEIGHBOURS)
    for window, patch in patches(floor, beside_ground):
        rim_k = i4_k[window][ndimage.binary_dilation(patch, EIGHT_NEIGHBOURS) & ~patch]
        hot, small = rim_k >= _HOT_RIM_K, patch.sum() <= _SMALL_CORE_PIXELS
        if hot.mean() >= 1 / 3 or (small and hot.any()):
            i4_k[window][patch] = I4_SATURATION_K
        elif small and not (rim_k < _GROUND_K).any():
            i4_k[window][patch] = np.nan


def _mend_cores(i4_k: np.ndarray, i5_k: np.ndarray) -> None:
    """Mends what a saturated rim encloses, unless it is only the ground inside a ring of fire."""
    from scipy import ndimage

    saturated = i4_k >= _SATURATED_RIM_K
    if np.count_nonzero(saturated) < 4:
        return
    for window, rim in patches(saturated, saturated, least_side=3):
        whole = ndimage.binary_fill_holes(rim)
        core = whole & ~saturated[window]
        if not core.any():
            continue
        i4, i5 = i4_k[window], i5_k[window]
        ground = i4[~whole & np.isfinite(i4)]
        folded = i4 < np.median(ground) - _COLDER_THAN_GROUND_K if ground.size else core
        folded = folded | (core.sum() <= _SMALL_CORE_PIXELS)
        seen_by_i5 = (i5 > _BELOW_I5_K[1][0]) | (i4 < i5 - _BELOW_I5_K[1][1])
        i4[core & np.where(np.isnan(i5), folded, seen_by_i5)] = I4_SATURATION_K


def patches(
    mask: np.ndarray, seeds: np.ndarray, least_side: int = 1, most_side: float = np.inf, margin: int = 2
) -> Iterator[tuple[Window, np.ndarray]]:
    """Yields each connected patch that holds a seed: a window a little larger than it, and its mask in that window."""
    from scipy import ndimage

    labels, _ = ndimage.label(mask, EIGHT_NEIGHBOURS)
    boxes = ndimage.find_objects(labels)
    for label in np.unique(labels[seeds]):
        if all(least_side <= side.stop - side.start <= most_side for side in boxes[label - 1]):
            window = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in boxes[label - 1])
            yield window, labels[window] == label
