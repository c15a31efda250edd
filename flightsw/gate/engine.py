"""The Physics Gate: a profile's steps of cheap tests, which turn usable pixels into candidates."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Dict, Mapping, NamedTuple, Sequence

import numpy as np

from flightsw.bands import Band
from flightsw.base.runs import NOWHERE, Runs
from flightsw.gate import mask_kernel
from flightsw.gate.language import GateSpec, Step, parse_test
from flightsw.gate.planes import Planes, image_planes, survey_lines
from flightsw.gate.program import Check, Program, Rule, Work

Tally = Dict[str, int]
_IMAGE_LINES = 1024  # of an image that are gated at once


@dataclass(frozen=True)
class Finding:
    """One test at one pixel. The margin is positive where the test holds, and NaN without a reading."""

    step: str
    action: str
    clause: int
    test: str
    margin: float
    holds: bool


class GateResult(NamedTuple):
    """What a gate made of some usable pixels."""

    passed: Runs
    changes: Tally  # the pixels that each step removed (-) or brought back (+)
    work: Work


class Gate:
    """Starts from every usable pixel. `require` and `veto` steps remove pixels, and `admit` steps bring them back.

    A step holds where any of its clauses does, and a clause where all of its tests do. A test with no reading is
    waived, unless it leads its clause or belongs to a veto: a missing band alone neither makes nor vetoes a candidate.
    """

    def __init__(self, spec: GateSpec, thresholds: Mapping[str, float]) -> None:
        self.spec = spec
        rules = [
            Rule(step.name, step.action, [_checks(step, tests, thresholds) for tests in step.any])
            for step in spec.steps
        ]
        self._rules = {  # by whether it is night
            night: [rule for rule, step in zip(rules, spec.steps) if step.when != ("day" if night else "night")]
            for night in (False, True)
        }
        tests = [check.test for rule in rules for clause in rule.clauses for check in clause]
        self.margin = spec.reach if any(test.contextual for test in tests) else 0
        self.read_roles = {role for test in tests for role, _ in test.weights}
        self._compiled_for: object = None
        self._needed: dict[bool, set[str]] = {}
        self._needs: dict[object, list[tuple[str, list[list[int]]]]] = {}

    def screen(self, planes: Planes, usable: Runs, unsure: Runs = NOWHERE) -> GateResult:
        """Runs the gate on some pixels. A cell with `unsure` readings passes on one hit in or beside it."""
        cell, sample = self.spec.cell, self.spec.sample
        if not cell:
            return self._take_steps(planes, usable)
        hits, changes, work = self._take_steps(self._sampled(planes), usable.sampled(sample))
        if not hits:
            return GateResult(hits, changes, work)
        side, width = cell // sample, planes.counts.shape[2]
        by_cell = np.zeros((-(-planes.lines // cell), -(-width // cell)), np.intc)
        mask_kernel.count_by_cell(hits.edges, side, by_cell)
        cells = Runs.from_mask(by_cell >= math.ceil(self.spec.min_pixels / sample**2))
        if unsure:
            cells |= unsure.sampled(sample).cells(side, side) & hits.cells(side, side).widened(1, 1, width)
        return GateResult(cells.enlarged(cell, cell) & usable, changes, work)

    def can_tell(self, planes: Planes, usable: Runs, present: tuple[str, ...]) -> Runs:
        """Returns where among `usable`, which has the `present` bands, the gate had the readings to pass a pixel.

        That is where some clause's first test has its readings, in each `require` step or in an `admit` step.
        """
        key = planes.night, planes.roles, tuple(planes.bands), present
        if key not in self._needs:
            steps = self._leading_roles(planes.night)
            self._needs[key] = [(action, _bands_to_check(leads, planes, present)) for action, leads in steps]
        testable = usable
        for action, leads in self._needs[key]:
            if action == "admit" and testable is usable:
                continue
            unread = NOWHERE if [] in leads else usable
            for bands in leads if unread else ():
                unread &= (planes.survey or survey_lines(planes.own_counts)[0]).fill(bands)
            testable = testable - unread if action == "require" else testable | (usable - unread)
        return testable

    def needed_roles(self, night: bool) -> set[str]:
        """Returns the bands without which the gate may pass fewer pixels."""
        if night not in self._needed:
            self._needed[night] = {role for _, leads in self._leading_roles(night) for roles in leads for role in roles}
        return self._needed[night]

    def requires_anything(self, night: bool) -> bool:
        return "require" in [rule.action for rule in self._rules[night]]

    def explain(self, planes: Planes, row: int, column: int) -> list[Finding]:
        findings, pixel = [], Runs.box(row, row + 1, column, column + 1)
        for rule in self._rules[planes.night]:
            for number, check in ((number, check) for number, checks in enumerate(rule.clauses) for check in checks):
                alone = Program([Rule("", "require", [[check]])], planes.roles, planes.bands, self.spec.reach)
                holds, margin = bool(alone.run(planes, pixel)[0]), alone.margin(check, planes, row, column)
                findings.append(Finding(rule.name, rule.action, number, check.test.text, margin, holds))
        return findings

    def _take_steps(self, planes: Planes, usable: Runs) -> GateResult:
        rules, key = self._rules[planes.night], (planes.roles, planes.bands, planes.night)
        if self._compiled_for != key:
            self._compiled_for, self._program = key, Program(rules, planes.roles, planes.bands, self.spec.reach)
        passed, by_step, work = self._program.run(planes, usable) if usable else (usable, [0] * len(rules), Work())
        changes: Tally = {}
        for rule, change in zip(rules, by_step):
            changes[rule.name] = changes.get(rule.name, 0) + change * self.spec.sample**2
        return GateResult(passed, changes, work)

    def _leading_roles(self, night: bool) -> list[tuple[str, list[set[str]]]]:
        """Returns each step but the vetoes, with the bands that the first test of each of its clauses reads."""
        rules = [rule for rule in self._rules[night] if rule.action != "veto"]
        return [(rule.action, [_roles_of_first(checks) for checks in rule.clauses]) for rule in rules]

    def _sampled(self, planes: Planes) -> Planes:
        """Returns every `sample`-th line and column of the bands that the gate reads."""
        step = self.spec.sample
        if step == 1:
            return planes
        roles = tuple(role for role in planes.roles if role in self.read_roles) or planes.roles
        return planes.sampled(roles, step).surveyed()


def _checks(step: Step, tests: Sequence[str], thresholds: Mapping[str, float]) -> list[Check]:
    return [Check(parse_test(text, thresholds), n > 0 and step.action != "veto") for n, text in enumerate(tests)]


def _bands_to_check(leads: Sequence[set[str]], planes: Planes, present: Sequence[str]) -> list[list[int]]:
    """For each clause whose first test can run in this pass, returns those of its bands that may be fill."""
    readable = (roles for roles in leads if roles <= {*planes.bands})
    return [[planes.roles.index(role) for role in roles - {*present}] for roles in readable]


def _roles_of_first(checks: Sequence[Check]) -> set[str]:
    first = next((check.test for check in checks if check.test.kind != "missing"), None)
    return {role for role, _ in first.weights} if first else set()


def gate_image(
    gate: Gate, bands: Mapping[str, Band], counts: Mapping[str, np.ndarray], usable: np.ndarray, night: bool = False
) -> np.ndarray:
    """Returns a gate's candidates in a whole image, for training and evaluation."""
    whole, passed = image_planes(bands, counts, gate.margin, night), np.zeros(usable.shape, bool)
    step = _IMAGE_LINES - _IMAGE_LINES % (gate.spec.cell or 1)
    for top in range(0, whole.lines if usable.size else 0, step):
        planes = whole._replace(first_line=top, lines=min(step, whole.lines - top)).surveyed()
        runs = gate.screen(planes, Runs.from_mask(usable[top : top + step])).passed
        passed[top : top + step] = runs.mask(planes.lines, usable.shape[1])
    return passed
