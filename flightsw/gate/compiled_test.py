"""One test of the gate, compiled for one calibration so that it runs on counts."""

from __future__ import annotations

import math
from typing import Mapping

import numpy as np

from flightsw.bands import FILL, MAX_COUNT, Band
from flightsw.gate.language import Test
from flightsw.gate.planes import Planes


class Check:
    """With `waive`, the test holds wherever it has no reading. `fixed` is its result if the pass lacks a band."""

    def __init__(self, test: Test, bands: Mapping[str, Band], reach: int, waive: bool) -> None:
        self.test, self.contextual, self.fixed = test, test.contextual, None
        self._reach, self._waive = reach, waive
        if not all(role in bands for role, _ in test.weights):
            self.fixed = test.kind == "missing" or (waive and test.kind != "saturated")
            return
        limit, weights = test.limit, []
        for role, weight in test.weights:
            if bands[role].linear:
                limit -= 0 if test.contextual else weight * bands[role].offset
                weight *= bands[role].scale
            weights.append((role, weight))
        # The margin is (form - limit) * unit, where the form is the first band plus multiples of the others.
        self._role, unit = weights[0]
        self._others = [(role, np.float32(weight / unit)) for role, weight in weights[1:]]
        self._unit = unit / 2 if test.contextual else unit
        self._limit = np.float32(min(max(limit / self._unit, -1e30), 1e30))
        self._counts = None if self._others or test.contextual else _count_range(test, bands[self._role])

    def narrow(self, planes: Planes, mask: np.ndarray) -> np.ndarray:
        """Where in `mask` the test holds, as a new array."""
        if self.fixed is not None:
            return mask & self.fixed
        if self._counts is not None:
            holds = self._compare_counts(planes.core(planes.counts(self._role)), *self._counts)
        elif self._waive:
            form = self._form(planes)
            fails = form <= self._limit if self._unit > 0 else form >= self._limit
            return mask & ~fails
        else:
            holds = self._form(planes) > self._limit if self._unit > 0 else self._form(planes) < self._limit
        holds &= mask
        return holds

    def margin(self, planes: Planes, line: int, column: int) -> float:
        """Positive where the test holds, and NaN without a reading."""
        if self.fixed is not None or self.test.kind in ("missing", "saturated"):
            return math.nan
        return float(self._form(planes)[line, column] - self._limit) * self._unit

    def _compare_counts(self, counts: np.ndarray, limit: np.uint16, above: bool) -> np.ndarray:
        holds = counts > limit if above else counts <= limit
        if self.test.kind == "level" and above == self._waive:  # fill, the lowest count, is on the wrong side
            holds ^= counts == FILL
        return holds

    def _form(self, planes: Planes) -> np.ndarray:
        form = planes.floats(self._role)
        for role, weight in self._others:
            term = planes.floats(role) * weight
            form = np.add(term, form, out=term)
        if not self.contextual:
            return planes.core(form)
        return _twice_excess(form, planes.margin, self._reach, larger=(self.test.kind == "peak") == (self._unit > 0))


def _count_range(test: Test, band: Band) -> tuple[np.uint16, bool]:
    """A count, and whether a test of one band holds above it, or else up to it."""
    if test.kind == "missing":
        return np.uint16(FILL), False
    if test.kind == "saturated":
        return np.uint16(band.saturation - 1), True
    ((_, weight),) = test.weights
    count = band.count_at(test.limit / weight)
    if weight > 0:
        return np.uint16(min(max(count, FILL), MAX_COUNT)), True
    return np.uint16(math.ceil(min(max(count - 1, FILL), MAX_COUNT))), False


def _twice_excess(plane: np.ndarray, margin: int, reach: int, larger: bool) -> np.ndarray:
    """Twice each core pixel, less the larger or smaller of its two pairs of opposite neighbours."""
    width = plane.shape[1]
    flat = plane.reshape(-1)
    start, stop = margin * width, flat.size - margin * width
    across = flat[start - reach : stop - reach] + flat[start + reach : stop + reach]
    along = flat[start - reach * width : stop - reach * width] + flat[start + reach * width : stop + reach * width]
    (np.fmax if larger else np.fmin)(across, along, out=across)
    np.add(flat[start:stop], flat[start:stop], out=along)
    return np.subtract(along, across, out=along).reshape(-1, width)
