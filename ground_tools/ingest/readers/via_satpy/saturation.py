"""Finds the pixels that a satpy reader masked because they were over their channel's range.

A Scene does not say why a pixel has no value, so the heat in it and round it must.
"""

from __future__ import annotations

import numpy as np

from ground_tools.ingest.folds import EIGHT_NEIGHBOURS, patches

_WIDEST_FIRE = 48  # pixels; a dead detector or a deleted line leaves a longer gap
_HOT_RIM_K = 15.0  # above the ground beyond it
_WARM_GROUND_K, _PEAK_K = 290.0, 2.0
_BURNING_K = 360.0


def saturated_gaps(t4: np.ndarray, t11: np.ndarray | None) -> np.ndarray:
    """Returns the small gaps at 4 um that hold a peak at 11 um, or that have a hot rim."""
    from scipy import ndimage

    gaps, found = np.isnan(t4), np.zeros(t4.shape, bool)
    if not gaps.any():
        return found
    for window, gap in patches(gaps, gaps, most_side=_WIDEST_FIRE, margin=4):
        rim = ndimage.binary_dilation(gap, EIGHT_NEIGHBOURS) & ~gap
        beyond = t4[window][~rim & ~gaps[window]]
        if not (rim.any() and beyond.size):
            continue
        hot = t4[window][rim].max() > max(np.median(beyond) + _HOT_RIM_K, 330)
        if t11 is not None:
            inside, outside = (np.fmax.reduce(t11[window][part]) for part in (gap, rim))
            hot |= inside > max(outside + _PEAK_K, _WARM_GROUND_K)
        found[window] |= gap & hot
    return found


def mend_11_um(t11: np.ndarray, t4: np.ndarray) -> None:
    """Gives each gap at 11 um inside a fire the scene's highest reading, which is a lower bound."""
    gaps = np.isnan(t11) & (t4 >= _BURNING_K)
    if gaps.any():
        t11[gaps] = np.fmax.reduce(t11, None)
