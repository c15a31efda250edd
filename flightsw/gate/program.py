"""A gate's steps as the kernel's tables, for one calibration, so that its tests run on counts.

Steps index clauses, clauses index tests, and tests index terms. A test is one of these:

    range              one band's count is one of the `span` + 1 from `low`, wrapping round after 65535
    pair, level        a weighted sum of bands is over `limit`; a pair is two linear bands
    contrast, peak     twice that sum's excess over its neighbours is over `limit`

The first band's weight is 1 or -1, and a test's `unit` turns its sum back into the profile's terms. A sum of one or
two linear bands also has rough weights and a rough limit, for the kernel's first look at a chunk.
"""

from __future__ import annotations

import functools
import math
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from flightsw.bands import FILL, MAX_COUNT, Band
from flightsw.gate import gate_kernel
from flightsw.gate.language import Test
from flightsw.gate.planes import Planes

_STEP = np.dtype([("action", "i4"), ("first_clause", "i4"), ("end_clause", "i4")])
_CLAUSE = np.dtype([("first_test", "i4"), ("end_test", "i4")])
_TERM = np.dtype([("band", "i4"), ("table", "i4"), ("weight", "f4"), ("rough_weight", "u2"), ("turn", "u2")])
_TEST = np.dtype(
    [
        *((name, "i4") for name in ("kind", "first_term", "end_term", "waived", "low", "span", "first_row")),
        ("rough", "i4"),
        ("rough_limit", "i4"),
        ("limit", "f4"),
    ]
)
_COUNTS = MAX_COUNT + 1
#: A rough sum is within this of the true one: each of its two terms is rounded down, and its weight is rounded.
_ROUGH_ERROR = 3.1


class Check(NamedTuple):
    """A test in its clause. If it is `waived`, it holds wherever it has no reading."""

    test: Test
    waived: bool


class Rule(NamedTuple):
    """A step with its tests parsed."""

    name: str
    action: str
    clauses: Sequence[Sequence[Check]]


class Program:
    """`roles` names the bands of the counts that it will run on, and `bands` calibrates those that it may read."""

    def __init__(self, rules: Sequence[Rule], roles: Sequence[str], bands: Mapping[str, Band], reach: int) -> None:
        self.names = [rule.name for rule in rules]
        self._roles, self._bands, self._reach = roles, bands, reach
        self._tests: list[tuple[float, ...]] = []
        self._terms: list[tuple[int, int, float, int, int]] = []
        self._units: list[float] = []
        self._curved: list[Band] = []  # the bands that are read through a table of values
        self._context_rows = 0
        steps = []
        clauses: list[tuple[int, int]] = []
        for rule in rules:
            first_clause = len(clauses)
            for clause in rule.clauses:
                results = [self._fixed_result(check) for check in clause]
                if False not in results:
                    first_test = len(self._tests)
                    for check in (check for check, result in zip(clause, results) if result is None):
                        self._add(check)
                    clauses.append((first_test, len(self._tests)))
            steps.append((gate_kernel.ACTIONS.index(rule.action), first_clause, len(clauses)))
        self._tables = gate_kernel.Tables(
            np.array(steps, _STEP),
            np.array(clauses, _CLAUSE),
            np.array(self._tests, _TEST),
            np.array(self._terms, _TERM),
            _value_tables(tuple(self._curved)),
            reach,
            self._context_rows,
            len(roles),
        )

    def run(self, planes: Planes, usable: np.ndarray) -> tuple[np.ndarray, int, list[int]]:
        """Returns the usable pixels that pass, how many they are, and each step's change to that number."""
        passed, changes = np.zeros(usable.shape, bool), np.zeros(len(self.names), np.longlong)
        rows = 1 + self._context_rows * -(-usable.shape[1] // gate_kernel.CHUNK)
        shape = rows, gate_kernel.CHUNK + 2 * self._reach
        sums = np.empty(shape, np.float32), np.empty(shape, np.int16)
        count = self._tables.run(planes.counts, planes.first_line, usable, passed, changes, *sums)
        return passed, count, changes.tolist()

    def margin(self, planes: Planes, row: int, column: int) -> float:
        """Returns by how much the first test holds at a pixel, in its own units, or NaN if it has no reading."""
        if not self._tests:
            return math.nan
        sums = np.empty((3, 1 + 2 * self._reach), np.float32)
        excess = self._tables.excess(0, planes.counts, planes.first_line + row, column, sums)
        return (excess - self._tests[0][-1]) * self._units[0]

    def _fixed_result(self, check: Check) -> bool | None:
        """A test of a band that the pass lacks has the same result everywhere."""
        test = check.test
        if all(role in self._bands for role, _ in test.weights):
            return None
        return test.kind == "missing" or (check.waived and test.kind != "saturated")

    def _add(self, check: Check) -> None:
        test = check.test
        limit, weights = test.limit, []
        for role, weight in test.weights:
            band = self._bands[role]
            if band.linear:
                limit -= 0 if test.contextual else weight * band.offset
                weight *= band.scale
            weights.append((band, weight))
        scale = abs(weights[0][1])
        unit = scale / 2 if test.contextual else scale

        kind, low, span, first_row = test.kind, 0, 0, self._context_rows
        if test.contextual:
            self._context_rows += 2 * self._reach + 1
        elif len(weights) == 1:
            low, size = _count_range(check, weights[0][0])
            kind, span = ("range", size - 1) if size else ("level", 0)
            limit = limit if size else math.inf
        elif len(weights) == 2 and all(band.linear for band, _ in weights):
            kind = "pair"

        limit = float(np.float32(min(max(limit / unit, -1e30), 1e30)))
        weights = [(band, weight / scale) for band, weight in weights]
        rough_weights, rough_limit = _roughly(check, weights, limit)
        first_term = len(self._terms)
        for (band, weight), rough_weight in zip(weights, rough_weights):
            source = self._roles.index(band.role), self._table(band, kind)
            self._terms.append((*source, weight, rough_weight, MAX_COUNT * (weight < 0)))
        rough = rough_limit is not None, rough_limit or 0
        terms = first_term, len(self._terms)
        self._tests.append((gate_kernel.KINDS.index(kind), *terms, check.waived, low, span, first_row, *rough, limit))
        self._units.append(unit)

    def _table(self, band: Band, kind: str) -> int:
        """Returns the number of the band's table of values, or -1 if its counts will do."""
        if band.linear or kind == "range":
            return -1
        if band not in self._curved:
            self._curved.append(band)
        return self._curved.index(band)


def _roughly(check: Check, weights: list[tuple[Band, float]], limit: float) -> tuple[list[int], int | None]:
    """Returns a test's rough weights, and a limit that its rough sum is over wherever it holds, or None for no use."""
    contextual, none = check.test.contextual, ([0] * len(weights), None)
    if len(weights) > 2 or not all(band.linear for band, _ in weights):
        return none
    gain = gate_kernel.ROUGH_WEIGHT / sum(abs(weight) for _, weight in weights)
    rough_weights = [
        round(abs(weight) * gain * len(weights) / 2) for _, weight in weights
    ]  # a lone term is taken twice
    turned = 0 if contextual else sum(-weight * MAX_COUNT for _, weight in weights if weight < 0)
    rough_limit, error = (limit + turned) * gain / _COUNTS, _ROUGH_ERROR * (4 if contextual else 1)
    telling = not check.waived and rough_limit > 2 * error if contextual else len(weights) == 2
    if not telling:
        return none
    return rough_weights, int(min(max(math.floor(rough_limit - error), -_COUNTS), _COUNTS))


def _count_range(check: Check, band: Band) -> tuple[int, int]:
    """Returns the first of the counts at which a test of one band holds, and how many they are."""
    test = check.test
    if test.kind == "missing":
        return FILL, 1
    if test.kind == "present":
        return FILL + 1, MAX_COUNT
    if test.kind == "saturated":
        return band.saturation, _COUNTS - band.saturation
    ((_, weight),) = test.weights
    count = band.count_at(test.limit / weight)
    if weight > 0:
        low = int(min(max(count, FILL), MAX_COUNT)) + 1
        return low % _COUNTS, _COUNTS - low + check.waived
    high = math.ceil(min(max(count - 1, FILL), MAX_COUNT))
    return (FILL, high + 1) if check.waived else (FILL + 1, high)


@functools.lru_cache(maxsize=4)
def _value_tables(bands: tuple[Band, ...]) -> np.ndarray:
    return np.array([band.values(np.arange(_COUNTS)) for band in bands], np.float32).reshape(len(bands), _COUNTS)
