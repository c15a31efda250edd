"""95% confidence intervals for shares and percentiles. They hold for independent samples of any distribution."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import bdtr, betaincinv

_TAIL = 0.025


def share_interval(found: np.ndarray | int, tried: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """Returns Clopper and Pearson's bounds on a share."""
    low, high = betaincinv(found, tried - found + 1, _TAIL), betaincinv(found + 1, tried - found, 1 - _TAIL)
    return np.where(found > 0, low, 0.0), np.where(found < tried, high, 1.0)


def rank_at(percent: float, count: int) -> int:
    """Returns the index, among sorted samples, of the one that stands at a percentile."""
    return math.ceil(percent * count / 100) - 1


def percentile_interval(ranked: np.ndarray, percent: float) -> tuple[float, float]:
    """Returns bounds on a percentile of sorted samples that are never negative. Too few give 0 or infinity."""
    below = bdtr(np.arange(len(ranked) + 1), len(ranked), percent / 100)
    low, high = np.searchsorted(below, [_TAIL, 1 - _TAIL])
    padded = np.concatenate([[0], ranked, [np.inf]])
    return float(padded[low]), float(padded[high + 1])
