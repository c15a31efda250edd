"""Fits each element's gain and dark level.

Neighbouring elements see much the same ground over time, so what they steadily disagree by is their own error. An
element's error is a straight line in its count. All the lines are fitted at once, by least squares that is reweighted
to ignore edges on the ground. Errors are taken to be independent, which keeps the ground's own slow changes across the
swath out of them. A dark or flat recording gives each element's error at one level outright.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from ground_tools.calibrate.bad_elements import excess, spread, time_quantile

_ROUNDS = 4
#: Assumed before the data says otherwise: the spread of gains, and the share of an error's variance that is theirs.
_GAIN_SPREAD, _GAIN_SHARE = 0.03, 0.8
_READINGS_ALIKE = 4  # so many readings of real ground tell about as much as one independent one


class Pairing(NamedTuple):
    """Pairs each element with the one that is so many rows and columns on, so many lines or frames earlier."""

    earlier: int
    rows: int
    columns: int

    def slices(self, shape: Sequence[int]) -> list[tuple[slice, ...]]:
        shifts = (-self.earlier, self.rows, self.columns)
        return [
            tuple(
                slice(max(side * by, 0), max(size + min(side * by, 0), 0))
                for size, by in zip(shape, shifts, strict=True)
            )
            for side in (-1, 1)
        ]


class Errors(NamedTuple):
    """An element reads `at_level + slope * (count - level)` too high."""

    level: float
    at_level: np.ndarray
    slope: np.ndarray

    def corrected(self, readings: np.ndarray) -> np.ndarray:
        return readings - self.at_level - self.slope * (readings - np.float32(self.level))


def fit_errors(bursts: Sequence[np.ndarray], pairings: Sequence[Pairing], targets: Sequence[np.ndarray]) -> Errors:
    """All readings are (time, rows, width), with NaN for none. Each of `targets` is of something uniform."""
    readings = np.concatenate(bursts)
    shape, size = readings.shape[1:], readings[0].size
    level = float(np.nanmedian(readings.ravel()[:: readings.size // 200_003 + 1]))
    unevenness = max(spread(time_quantile(excess(readings), 0.5)), 0.3)
    together = _GAIN_SHARE * min(unevenness**2, (_GAIN_SPREAD * level) ** 2)
    covariance = np.array([[unevenness**2, together], [together, (_GAIN_SPREAD * level) ** 2]])
    known, sums = sparse.kron(np.linalg.inv(covariance), sparse.identity(size), "csr"), np.zeros(2 * size)
    for target in targets:
        means = np.nansum(target, 0, float) / np.maximum(np.isfinite(target).sum(0), 1)
        seen, noise = means.ravel() > 0, max(spread(target - means), 0.3)
        errors = sparse.hstack([sparse.identity(size), sparse.diags(means.ravel() / level - 1)], "csr")
        weights = seen * len(target) / noise**2
        known += errors.T @ sparse.diags(weights) @ errors
        sums += errors.T @ (weights * (means.ravel() - np.median(means.ravel()[seen])))

    solution = np.zeros(2 * size)
    fitted = Errors(level, *np.zeros((2, *shape), np.float32))
    for _ in range(_ROUNDS):
        matrix, vector = known, sums
        for pairing in pairings:
            its_matrix, its_vector = _normal_equations(bursts, pairing, fitted)
            matrix, vector = matrix + its_matrix, vector + its_vector
        solution, _ = cg(matrix, vector, solution, rtol=1e-4, maxiter=400, M=_block_inverse(matrix))
        at_level, slope = solution.reshape(2, *shape).astype(np.float32)
        fitted = Errors(level, at_level, slope / np.float32(level))
    return fitted


def _normal_equations(
    bursts: Sequence[np.ndarray], pairing: Pairing, fitted: Errors
) -> tuple[sparse.spmatrix, np.ndarray]:
    """The unknowns are each element's error at the usual level, and then its change over as many counts again."""
    numbers = np.arange(fitted.slope.size).reshape(fitted.slope.shape)
    ones, others = (numbers[part[1:]].ravel() for part in pairing.slices(bursts[0].shape))
    moments, misses = np.zeros((5, len(ones)), np.float32), []
    for burst in bursts:
        (one, other), corrected = pairing.slices(burst.shape), fitted.corrected(burst)
        misses.append(corrected[one] - corrected[other])
    scale = max(spread(np.concatenate([miss.ravel()[::7] for miss in misses])) / 2, 0.5)
    for burst, miss in zip(bursts, misses, strict=True):
        first, second = (burst[part] for part in pairing.slices(burst.shape))
        weight = np.nan_to_num(1 / (np.float32(scale**2) + miss**2) / _READINGS_ALIKE)
        rise, difference = np.nan_to_num((first + second) / (2 * fitted.level) - 1), np.nan_to_num(first - second)
        for moment, term in zip(moments, (1, rise, rise**2, difference, rise * difference), strict=True):
            moment += (weight * term).sum(0).ravel()
    identity = sparse.identity(numbers.size, format="csr")
    less = identity[ones] - identity[others]
    level, mixed, square = (less.T @ sparse.diags(moment.astype(float)) @ less for moment in moments[:3])
    return sparse.bmat([[level, mixed], [mixed, square]], "csr"), np.concatenate(
        [less.T @ moments[3], less.T @ moments[4]]
    )


def _block_inverse(matrix: sparse.spmatrix) -> sparse.spmatrix:
    """Returns the inverse of the matrix as it would be with each element alone."""
    (a, d), b = np.split(matrix.diagonal(), 2), matrix.diagonal(matrix.shape[0] // 2)
    determinant, size = a * d - b * b, len(a)
    return sparse.diags(
        [np.append(d, a) / np.tile(determinant, 2), -b / determinant, -b / determinant], [0, size, -size], format="csr"
    )
