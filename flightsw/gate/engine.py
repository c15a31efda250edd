"""The Physics Gate: a profile's steps of cheap tests, compiled for one calibration and run on counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Dict, List, Mapping

import numpy as np

from flightsw.bands import Band
from flightsw.gate.compiled_test import Check
from flightsw.gate.language import GateSpec, parse_test
from flightsw.gate.planes import Planes, image_planes

Tally = Dict[str, int]
_Clauses = List[List[Check]]
_SPARSE = 8  # gathering beats a whole plane when under one pixel in this many is left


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
        self._tests = [
            [[parse_test(text, thresholds) for text in clause] for clause in step.any] for step in spec.steps
        ]
        self._contextual = [any(test.contextual for clause in step for test in clause) for step in self._tests]
        self.margin = spec.reach if any(self._contextual) else 0
        self._compiled: tuple[Mapping[str, Band], list[_Clauses]] | None = None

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
        everywhere = np.ones(planes.core(planes.counts(next(iter(planes.bands)))).shape, bool)
        findings = []
        for step, clauses in zip(self.spec.steps, self._checks(planes.bands)):
            for number, clause in enumerate(clauses):
                for check in clause:
                    margin, holds = check.margin(planes, line, column), check.narrow(planes, everywhere)[line, column]
                    findings.append(Finding(step.name, step.action, number, check.test.text, margin, bool(holds)))
        return findings

    def _checks(self, bands: Mapping[str, Band]) -> list[_Clauses]:
        """Each step's clauses, compiled again only when the calibration changes."""
        if self._compiled is None or self._compiled[0] != bands:
            steps: list[_Clauses] = []
            for step, clauses in zip(self.spec.steps, self._tests):
                waive, reach = step.action != "veto", self.spec.reach
                steps.append([[Check(t, bands, reach, waive and n > 0) for n, t in enumerate(c)] for c in clauses])
            self._compiled = dict(bands), steps
        return self._compiled[1]

    def _run_steps(self, planes: Planes, usable: np.ndarray, tally: Tally | None) -> np.ndarray:
        mask, count = usable, int(np.count_nonzero(usable))
        usable_count = count
        pixels, few = None, planes  # once few are left, `mask` is about those pixels only
        for step, clauses, contextual in zip(self.spec.steps, self._checks(planes.bands), self._contextual):
            before = count
            if pixels is not None and (contextual or step.action == "admit"):
                mask, pixels, few = _scatter(mask, pixels, usable.shape), None, planes
            if step.action == "admit":
                holds = _any(clauses, planes, usable, usable_count)
            else:
                if pixels is None and not contextual and 0 < count * _SPARSE < mask.size:
                    pixels = np.flatnonzero(mask)
                    mask, few = mask.take(pixels), planes.gathered(pixels)
                holds = _any(clauses, few, mask, count)
            if step.action == "require":
                mask = np.zeros(mask.shape, bool) if holds is None else holds
            elif holds is not None:
                mask = mask | holds if step.action == "admit" else mask ^ holds
            count = int(np.count_nonzero(mask))
            if tally is not None:
                tally[step.name] = tally.get(step.name, 0) + (count - before) * self.spec.sample**2
        return mask if pixels is None else _scatter(mask, pixels, usable.shape)


def _any(clauses: _Clauses, planes: Planes, among: np.ndarray, count: int) -> np.ndarray | None:
    """Where among those `count` pixels any clause holds, or None if nowhere."""
    found = None
    for clause in clauses if count else ():
        mask = _all(clause, planes, among, count)
        if mask is not None:
            found = mask if found is None else found | mask
    return found


def _all(checks: list[Check], planes: Planes, mask: np.ndarray, left: int) -> np.ndarray | None:
    """Once few pixels are left, they are gathered."""
    for position, check in enumerate(checks):
        if check.fixed is not None:
            if check.fixed:
                continue
            return None
        if left * _SPARSE < mask.size and mask.ndim > 1 and not any(rest.contextual for rest in checks[position:]):
            pixels = np.flatnonzero(mask)
            held = _all(checks[position:], planes.gathered(pixels), mask.take(pixels), left)
            return None if held is None else _scatter(held, pixels, mask.shape)
        mask = check.narrow(planes, mask)
        left = int(np.count_nonzero(mask))
        if not left:
            return None
    return mask


def _scatter(held: np.ndarray, pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask.reshape(-1)[pixels] = held
    return mask


def cell_sums(mask: np.ndarray, cell: int) -> np.ndarray:
    """The true pixels in each `cell` x `cell` square of a mask."""
    lines, width = mask.shape
    if lines % cell or width % cell:
        mask = np.pad(mask, ((0, -lines % cell), (0, -width % cell)))
    columns = mask.view(np.uint8).reshape(-1, cell, mask.shape[1]).sum(1, dtype=np.uint8)
    return columns.reshape(len(columns), -1, cell).sum(2, dtype=np.uint16)


def gate_image(
    gate: Gate, bands: Mapping[str, Band], counts: Mapping[str, np.ndarray], usable: np.ndarray
) -> np.ndarray:
    """A gate's candidates in a whole image, for training and evaluation."""
    planes = image_planes(bands, counts, gate.margin)
    return gate.apply(planes, np.pad(usable, ((0, 0), (0, gate.margin))))[:, : usable.shape[1]]
