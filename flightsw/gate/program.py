"""A gate's steps, compiled for one calibration so that its tests run on counts."""

from __future__ import annotations

import functools
import math
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from flightsw.bands import FILL, MAX_COUNT, Band
from flightsw.base.runs import NOWHERE, Runs
from flightsw.gate import exact_kernel, first_look_kernel, mask_kernel
from flightsw.gate.language import Test
from flightsw.gate.planes import Planes

_COUNTS = MAX_COUNT + 1
_KINDS = {"range": 0, "level": 1, "contrast": 2, "peak": 3}  # as both kernels number them
_SIGNS = {"veto": -1, "admit": 1}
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


class Work(NamedTuple):
    """Each counts one test of one pixel."""

    rough_sums: int = 0
    exact_tests: int = 0

    def plus(self, other: Work) -> Work:
        return Work(self.rough_sums + other.rough_sums, self.exact_tests + other.exact_tests)


class _Range(NamedTuple):
    """The counts at which a test of one band holds. There are none if `low` is over `high`."""

    band: int
    low: int
    high: int
    holds_at_fill: bool


class _Sum(NamedTuple):
    """A test in counts. Its first weight is 1 or -1, and `unit` turns its sum back into the profile's terms."""

    weights: list[tuple[Band, float]]
    limit: float
    unit: float


class Program:
    """`roles` names the bands of the counts that it will run on, and `bands` calibrates those that it may read.

    The first look is a rough test of whole columns, which spares most pixels the exact one. A clause gets it unless
    an earlier `require` step will have left few pixels.
    """

    def __init__(self, rules: Sequence[Rule], roles: Sequence[str], bands: Mapping[str, Band], reach: int) -> None:
        self._roles, self._bands, self._reach = roles, bands, reach
        self._non_linear = tuple(band for band in bands.values() if not band.linear and _is_summed(band.role, rules))
        tests: list[dict[str, Any]] = []
        clauses, looks, narrowed, self._step_ends = [], [], False, []
        for rule in rules:
            action = {"action": exact_kernel.ACTIONS.index(rule.action), "ends_step": False}
            for checks in filter(self._can_hold, rule.clauses):
                checks = sorted(filter(self._is_readable, checks), key=lambda check: check.test.contextual)
                look = [test for test in map(self._rough_test, checks) if test]
                looked_at = bool(look) and (rule.action == "admit" or not narrowed)
                looks += [look] * looked_at
                clauses.append(
                    {**action, "first": len(tests), "end": len(tests) + len(checks), "mask": len(looks) * looked_at}
                )
                tests += map(self._exact_test, checks)
            self._step_ends.append((len(clauses), rule.action))
            clauses.append({**action, "first": 0, "end": 0, "mask": -1, "ends_step": True})
            narrowed |= rule.action == "require"
        self._steps = exact_kernel.Steps(clauses, tests, _value_tables(self._non_linear), len(roles))
        self._clauses = len(clauses)
        self._first_look, self._looks = first_look_kernel.FirstLook(looks, reach, len(roles)), len(looks)

    def run(self, planes: Planes, usable: Runs) -> tuple[Runs, list[int], Work]:
        """Returns the usable pixels that pass, each step's change to their number, and the work that it took."""
        counts, survey, first_line = planes.counts, planes.survey, planes.first_line
        shape = 1 + (self._looks if survey else 0), -(-planes.lines // mask_kernel.SLAB_LINES), counts.shape[2]
        masks, held = np.empty(shape, np.uint16), np.zeros(self._clauses + 1, np.longlong)
        mask_kernel.mark(usable.edges, masks, planes.lines)
        rough_sums = self._first_look.look(counts, first_line, survey.table, masks) if survey else 0
        work = Work(rough_sums, self._steps.take(counts, first_line, masks, held))
        pixels, changes, by_clause = usable.pixels, [], held.tolist()
        for index, action in self._step_ends:
            changes.append(by_clause[index] - pixels if action == "require" else _SIGNS[action] * by_clause[index])
            pixels += changes[-1]
        return Runs.from_edges(mask_kernel.edges_of(masks, (0,))) if pixels else NOWHERE, changes, work

    def margin(self, check: Check, planes: Planes, row: int, column: int) -> float:
        """Returns by how much its only test holds at a pixel, in its own units, or NaN if it has no reading."""
        test, line = check.test, planes.first_line + row
        if not self._is_readable(check) or test.kind in ("missing", "saturated"):
            return math.nan
        if _is_range(test):
            ((role, weight),) = test.weights
            count = planes.counts[line, self._roles.index(role), column]
            return weight * float(self._bands[role].values(count)) - test.limit
        return self._steps.excess(planes.counts, line, column) * self._in_counts(test).unit

    def _is_readable(self, check: Check) -> bool:
        return all(role in self._bands for role, _ in check.test.weights)

    def _can_hold(self, checks: Sequence[Check]) -> bool:
        """A test of a band that the pass lacks has the same result everywhere."""
        return all(self._is_readable(check) or _holds_without_its_band(check) for check in checks)

    def _exact_test(self, check: Check) -> dict[str, Any]:
        test: dict[str, Any] = {"kind": 0, "reach": 0, "low": 0, "span": 0, "limit": math.inf, "waived": False}
        if _is_range(check.test):
            band, low, high, at_fill = self._range(check)
            test["terms"] = [{"band": band, "table": -1, "weight": 1}]
            if at_fill:  # widen the range to take in fill, which is 0, and so also MAX_COUNT + 1 in 16 bits
                low, high = (FILL, FILL) if low > high else (FILL, high) if low == FILL + 1 else (low, _COUNTS)
            return {**test, "low": low, "span": high - low} if low <= high else {**test, "kind": _KINDS["level"]}
        weights, limit, _ = self._in_counts(check.test)
        tables = [-1 if band.linear else self._non_linear.index(band) for band, _ in weights]
        terms = [
            {"band": self._roles.index(band.role), "table": table, "weight": weight}
            for (band, weight), table in zip(weights, tables)
        ]
        kind, reach = _KINDS[check.test.kind], self._reach * check.test.contextual
        return {**test, "kind": kind, "terms": terms, "reach": reach, "limit": limit, "waived": check.waived}

    def _range(self, check: Check) -> _Range:
        test = check.test
        ((role, weight),) = test.weights
        band, low, high = self._bands[role], FILL + 1, MAX_COUNT
        if test.kind == "missing":
            high = FILL
        elif test.kind == "saturated":
            low = band.saturation
        elif weight > 0:
            low = int(min(max(band.count_at(test.limit / weight), FILL), MAX_COUNT)) + 1
        else:
            high = math.ceil(min(max(band.count_at(test.limit / weight) - 1, FILL), MAX_COUNT))
        low, high = (low, high) if low <= high else (MAX_COUNT, FILL)
        return _Range(self._roles.index(role), low, high, _holds_without_its_band(check))

    def _in_counts(self, test: Test) -> _Sum:
        limit, weights = test.limit, []
        for role, weight in test.weights:
            band = self._bands[role]
            if band.linear:
                limit -= 0 if test.contextual else weight * band.offset
                weight *= band.scale
            weights.append((band, weight))
        scale = abs(weights[0][1])
        unit = scale / 2 if test.contextual else scale
        limit = float(np.float32(min(max(limit / unit, -1e30), 1e30)))
        return _Sum([(band, weight / scale) for band, weight in weights], limit, unit)

    def _rough_test(self, check: Check) -> dict[str, Any] | None:
        """Returns a test for the first look, which holds wherever this one does, or None if that would be no use."""
        test = {
            **dict.fromkeys(("plus_weight", "minus_weight", "low", "high", "limit"), 0),
            "holds_at_fill": check.waived,
        }
        if _is_range(check.test):
            band, low, high, at_fill = self._range(check)
            return {**test, "kind": 0, "plus": band, "minus": band, "low": low, "high": high, "holds_at_fill": at_fill}
        (weights, limit, _), contextual = self._in_counts(check.test), check.test.contextual
        sides = {"plus" if weight > 0 else "minus": (band, abs(weight)) for band, weight in weights if band.linear}
        gain = first_look_kernel.ROUGH_RANGE / sum(abs(weight) for _, weight in weights)
        rough_limit, error = limit * gain / _COUNTS, _ROUGH_ERROR * (4 if contextual else 1)
        if len(sides) < len(weights) or (contextual and (check.waived or rough_limit < 2 * error)):
            return None
        test.update(dict.fromkeys(("plus", "minus"), self._roles.index(weights[0][0].role)))
        for side, (read, weight) in sides.items():
            test.update({side: self._roles.index(read.role), f"{side}_weight": round(weight * gain)})
        limit = min(max(math.floor(rough_limit - error), -32768), 32767)
        return {**test, "kind": _KINDS[check.test.kind], "limit": limit}


def _is_summed(role: str, rules: Sequence[Rule]) -> bool:
    tests = (check.test for rule in rules for clause in rule.clauses for check in clause)
    return any(role in dict(test.weights) and not _is_range(test) for test in tests)


def _is_range(test: Test) -> bool:
    return len(test.weights) == 1 and not test.contextual


def _holds_without_its_band(check: Check) -> bool:
    return check.test.kind == "missing" or (check.waived and check.test.kind != "saturated")


@functools.lru_cache(maxsize=4)
def _value_tables(bands: tuple[Band, ...]) -> np.ndarray:
    return np.array([band.values(np.arange(_COUNTS)) for band in bands], np.float32).reshape(len(bands), _COUNTS)
