"""The Physics Gate: a profile's steps of cheap tests, compiled for one calibration and run on counts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Callable, Dict, Mapping

import numpy as np

from flightsw.bands import FILL, MAX_COUNT, Band
from flightsw.gate_language import GateSpec, Test, parse_test

Tally = Dict[str, int]
_SPARSE = 8  # gathering beats a whole plane when under one pixel in this many is left


class Planes:
    """The counts of a run of lines, with `margin` further lines above and below for the contextual tests.

    The last `margin` columns must be fill. Float copies are made once, and only on demand.
    """

    def __init__(self, bands: Mapping[str, Band], read: Callable[[str], np.ndarray], margin: int = 0) -> None:
        self.bands = bands
        self.margin = margin
        self._read = read
        self._counts: dict[str, np.ndarray] = {}
        self._floats: dict[str, np.ndarray] = {}

    def counts(self, role: str) -> np.ndarray:
        if role not in self._counts:
            self._counts[role] = self._read(role)
        return self._counts[role]

    def floats(self, role: str) -> np.ndarray:
        """Counts for a linear band and values for any other, NaN at fill."""
        if role not in self._floats:
            counts, band = self.counts(role), self.bands[role]
            floats = self._floats[role] = counts.astype(np.float32) if band.linear else band.values(counts)
            np.copyto(floats, np.nan, where=counts == FILL)
        return self._floats[role]

    def core(self, plane: np.ndarray) -> np.ndarray:
        return plane[self.margin : len(plane) - self.margin]

    def gathered(self, pixels: np.ndarray) -> Planes:
        return Planes(self.bands, lambda role: self.core(self.counts(role)).take(pixels))

    def sampled(self, step: int) -> Planes:
        return Planes(self.bands, lambda role: np.ascontiguousarray(self.core(self.counts(role))[::step, ::step]))


@dataclass(frozen=True)
class Finding:
    """One test at one pixel. The margin is positive where the test holds, and NaN without a reading."""

    step: str
    action: str
    clause: int
    test: str
    margin: float
    holds: bool


class Gate:
    """Starts from every usable pixel. `require` and `veto` steps remove pixels, and `admit` steps bring them back.

    A step holds where any of its clauses does, and a clause where all of its tests do. A test with no reading is
    waived, unless it leads its clause or belongs to a veto: a missing band alone neither makes nor vetoes a candidate.
    """

    def __init__(self, spec: GateSpec, thresholds: Mapping[str, float]) -> None:
        self.spec = spec
        self._steps = []
        self.roles: set[str] = set()
        for step in spec.steps:
            clauses = [[parse_test(text, thresholds) for text in clause] for clause in step.any]
            tests = [test for clause in clauses for test in clause]
            self._steps.append((step, clauses, any(test.contextual for test in tests)))
            self.roles.update(role for test in tests for role, _ in test.weights)
        self.margin = spec.reach if any(contextual for _, _, contextual in self._steps) else 0

    def apply(self, planes: Planes, usable: np.ndarray, tally: Tally | None = None) -> np.ndarray:
        """The candidates among `usable`. `tally` gains the pixels that each step removed (-) or brought back (+)."""
        spec = self.spec
        if not spec.cell:
            return self._run_steps(planes, usable, tally)
        sampled = np.ascontiguousarray(usable[:: spec.sample, :: spec.sample])
        hits = self._run_steps(planes.sampled(spec.sample), sampled, tally)
        cells = cell_sums(hits, spec.cell // spec.sample) >= spec.min_pixels / spec.sample**2
        if not cells.any():
            return np.zeros_like(usable)
        lines, width = usable.shape
        return cells.repeat(spec.cell, 1)[:, :width].repeat(spec.cell, 0)[:lines] & usable

    def explain(self, planes: Planes, line: int, column: int) -> list[Finding]:
        findings = []
        for step, clauses, _ in self._steps:
            for number, clause in enumerate(clauses):
                for position, test in enumerate(clause):
                    margin = math.nan
                    if test.kind not in ("missing", "saturated") and _readable(test, planes):
                        form, limit, unit = self._form(test, planes)
                        margin = float(form[line, column] - limit) * unit
                    holds = self._holds(test, planes, waive=position > 0 and step.action != "veto")
                    held = holds if isinstance(holds, bool) else bool(holds[line, column])
                    findings.append(Finding(step.name, step.action, number, test.text, margin, held))
        return findings

    def _run_steps(self, planes: Planes, usable: np.ndarray, tally: Tally | None) -> np.ndarray:
        mask, count = usable, int(np.count_nonzero(usable))
        pixels, few = None, planes  # once few are left, `mask` is about those pixels only
        for step, clauses, contextual in self._steps:
            before = count
            if pixels is not None and (contextual or step.action == "admit"):
                mask, pixels, few = _scatter(mask, pixels, usable.shape), None, planes
            if step.action == "admit":
                mask = mask | self._any(clauses, planes, usable, waive=True)
            elif count:
                if pixels is None and not contextual and count * _SPARSE < mask.size:
                    pixels = np.flatnonzero(mask)
                    mask, few = np.ones(count, bool), planes.gathered(pixels)
                holds = self._any(clauses, few, mask, waive=step.action == "require")
                mask = holds if step.action == "require" else mask ^ holds
            count = int(np.count_nonzero(mask))
            if tally is not None:
                tally[step.name] = tally.get(step.name, 0) + (count - before) * self.spec.sample**2
        return mask if pixels is None else _scatter(mask, pixels, usable.shape)

    def _any(self, clauses: list[list[Test]], planes: Planes, among: np.ndarray, waive: bool) -> np.ndarray:
        found = None
        for clause in clauses:
            mask = self._all(clause, planes, among, waive, leading=True)
            if mask is not None:
                found = mask if found is None else found | mask
        return np.zeros(among.shape, bool) if found is None else found

    def _all(
        self, tests: list[Test], planes: Planes, mask: np.ndarray, waive: bool, leading: bool
    ) -> np.ndarray | None:
        """Where in `mask` every test holds, or None if nowhere. Once few pixels are left, they are gathered."""
        for position, test in enumerate(tests):
            left = np.count_nonzero(mask)
            if not left:
                return None
            first, rest = leading and not position, tests[position:]
            if left * _SPARSE < mask.size and mask.ndim > 1 and not any(test.contextual for test in rest):
                pixels = np.flatnonzero(mask)
                held = self._all(rest, planes.gathered(pixels), np.ones(left, bool), waive, first)
                return None if held is None else _scatter(held, pixels, mask.shape)
            holds = self._holds(test, planes, waive and not first)
            if holds is False:
                return None
            if holds is not True:
                mask = mask & holds
        return mask

    def _holds(self, test: Test, planes: Planes, waive: bool) -> np.ndarray | bool:
        if not _readable(test, planes):
            return test.kind == "missing" or (waive and test.kind != "saturated")
        role, weight = test.weights[0]
        if test.kind == "missing":
            return planes.core(planes.counts(role)) == FILL
        if test.kind == "saturated":
            return planes.core(planes.counts(role)) >= planes.bands[role].saturation
        if len(test.weights) == 1 and not test.contextual:
            count = planes.bands[role].count_at(test.limit / weight)
            return _compare_counts(planes.core(planes.counts(role)), count, weight > 0, waive)
        form, limit, unit = self._form(test, planes)
        if waive:
            return ~(form <= limit if unit > 0 else form >= limit)
        return form > limit if unit > 0 else form < limit

    def _form(self, test: Test, planes: Planes) -> tuple[np.ndarray, np.float32, float]:
        """A plane, a limit and a unit such that the test's margin is (plane - limit) * unit."""
        limit, terms = test.limit, []
        for role, weight in test.weights:
            band, floats = planes.bands[role], planes.floats(role)
            if band.linear:
                limit -= 0 if test.contextual else weight * band.offset
                weight *= band.scale
            terms.append((floats if test.contextual else planes.core(floats), weight))
        form, unit = terms[0]
        for floats, weight in terms[1:]:
            term = floats * np.float32(weight / unit)
            form = np.add(term, form, out=term)
        if test.contextual:
            larger = (test.kind == "peak") == (unit > 0)
            form, unit = _twice_excess(form, planes.margin, self.spec.reach, larger), unit / 2
        return form, np.float32(min(max(limit / unit, -1e30), 1e30)), unit


def _scatter(held: np.ndarray, pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask.reshape(-1)[pixels] = held
    return mask


def _readable(test: Test, planes: Planes) -> bool:
    return all(role in planes.bands for role, _ in test.weights)


def _compare_counts(counts: np.ndarray, limit: float, above: bool, waive: bool) -> np.ndarray:
    if above:
        holds = counts > np.uint16(min(max(limit, FILL), MAX_COUNT))
        return holds | (counts == FILL) if waive else holds
    holds = counts <= np.uint16(math.ceil(min(max(limit - 1, FILL), MAX_COUNT)))
    return holds if waive else holds & (counts != FILL)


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


def cell_sums(mask: np.ndarray, cell: int) -> np.ndarray:
    """The true pixels in each `cell` x `cell` square of a mask."""
    lines, width = mask.shape
    if lines % cell or width % cell:
        mask = np.pad(mask, ((0, -lines % cell), (0, -width % cell)))
    columns = mask.view(np.uint8).reshape(-1, cell, mask.shape[1]).sum(1, dtype=np.uint8)
    return columns.reshape(len(columns), -1, cell).sum(2, dtype=np.uint16)


def image_planes(bands: Mapping[str, Band], counts: Mapping[str, np.ndarray], margin: int) -> Planes:
    """Planes for a whole image, as the ground holds one. Results have `margin` further columns on the right."""
    return Planes(bands, lambda role: np.pad(counts[role], ((margin, margin), (0, margin))), margin)


def gate_image(
    gate: Gate, bands: Mapping[str, Band], counts: Mapping[str, np.ndarray], usable: np.ndarray
) -> np.ndarray:
    """A gate's candidates in a whole image, for training and evaluation."""
    planes = image_planes(bands, counts, gate.margin)
    return gate.apply(planes, np.pad(usable, ((0, 0), (0, gate.margin))))[:, : usable.shape[1]]
