"""The Physics Gate: a profile's steps of cheap tests, compiled for one calibration and run on counts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Callable, Collection, Dict, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from flightsw.bands import Band
from flightsw.gate import gate_kernel
from flightsw.gate.language import GateSpec, Test, parse_test
from flightsw.gate.planes import Planes, image_planes
from flightsw.gate.program import Check, Program, Rule

Tally = Dict[str, int]


@dataclass(frozen=True)
class Finding:
    """One test at one pixel. The margin is positive where the test holds, and NaN without a reading."""

    step: str
    action: str
    clause: int
    test: str
    margin: float
    holds: bool


class Screening(NamedTuple):
    """What a gate made of some usable pixels."""

    passed: np.ndarray
    pixels: int
    changes: Tally  # the pixels that each step removed (-) or brought back (+)


class Gate:
    """Starts from every usable pixel. `require` and `veto` steps remove pixels, and `admit` steps bring them back.

    A step holds where any of its clauses does, and a clause where all of its tests do. A test with no reading is
    waived, unless it leads its clause or belongs to a veto: a missing band alone neither makes nor vetoes a candidate.
    """

    def __init__(self, spec: GateSpec, thresholds: Mapping[str, float]) -> None:
        self.spec = spec
        self._rules = [
            Rule(
                step.name,
                step.action,
                [
                    [
                        Check(parse_test(text, thresholds), n > 0 and step.action != "veto")
                        for n, text in enumerate(tests)
                    ]
                    for tests in step.any
                ],
            )
            for step in spec.steps
        ]
        tests = [check.test for rule in self._rules for clause in rule.clauses for check in clause]
        self.margin = spec.reach if any(test.contextual for test in tests) else 0
        self._read_roles = {role for test in tests for role, _ in test.weights}
        self._programs: dict[str, tuple[object, Program]] = {}
        self._needs: dict[object, list[Rule] | bool] = {}

    def apply(self, planes: Planes, usable: np.ndarray) -> np.ndarray:
        """Returns the candidates among `usable`."""
        return self.screen(planes, usable).passed

    def screen(self, planes: Planes, usable: np.ndarray) -> Screening:
        cell, sample = self.spec.cell, self.spec.sample
        if cell:
            planes = self._sampled(planes, len(usable))
        program = self._program("steps", planes, lambda: self._in_force(planes.night))
        passed, count, changes = program.run(planes, np.ascontiguousarray(usable[::sample, ::sample]))
        if cell:
            hits, passed = passed, np.zeros(usable.shape, bool)
            least = math.ceil(self.spec.min_pixels / sample**2)
            count = count and gate_kernel.pass_cells(hits, sample, cell, least, np.ascontiguousarray(usable), passed)
        tally = dict.fromkeys(program.names, 0)
        for name, change in zip(program.names, changes):
            tally[name] += change * sample**2
        return Screening(passed, count, tally)

    def can_tell(self, planes: Planes, usable: np.ndarray, present: tuple[str, ...]) -> np.ndarray | bool:
        """Returns where among `usable` the gate had the readings to pass a pixel, or True or False if that is all.

        That is where some clause's first test has its readings, in each `require` step or in an `admit` step. Every
        usable pixel has a reading in the `present` roles.
        """
        key = planes.night, tuple(planes.bands), present
        if key not in self._needs:
            rules = [rule for rule in self._in_force(planes.night) if rule.action != "veto"]
            self._needs[key] = _settled([_needs(rule, planes.bands, present) for rule in rules])
        needs = self._needs[key]
        if isinstance(needs, bool):
            return needs
        return self._program(f"needs {present}", planes, lambda: needs).run(planes, usable)[0]

    def requires_anything(self, night: bool) -> bool:
        return any(rule.action == "require" for rule in self._in_force(night))

    def explain(self, planes: Planes, row: int, column: int) -> list[Finding]:
        only = np.zeros((row + 1, planes.counts.shape[2]), bool)
        only[row, column] = True
        return [
            Finding(rule.name, rule.action, number, check.test.text, *self._try(check, planes, only, row, column))
            for rule in self._in_force(planes.night)
            for number, clause in enumerate(rule.clauses)
            for check in clause
        ]

    def _try(self, check: Check, planes: Planes, only: np.ndarray, row: int, column: int) -> tuple[float, bool]:
        """Returns one test's margin at a pixel, and whether it holds."""
        program = Program([Rule("", "require", [[check]])], planes.roles, planes.bands, self.spec.reach)
        holds = bool(program.run(planes, only)[1])
        if check.test.kind in ("missing", "saturated"):
            return math.nan, holds
        (role, weight), *others = check.test.weights
        if role in planes.bands and not others and not check.test.contextual:  # it runs as a range of counts
            count = planes.counts[planes.roles.index(role), planes.first_line + row, column]
            return weight * float(planes.bands[role].values(count)) - check.test.limit, holds
        return program.margin(planes, row, column), holds

    def _in_force(self, night: bool) -> list[Rule]:
        times = ("always", "night" if night else "day")
        return [rule for rule, step in zip(self._rules, self.spec.steps) if step.when in times]

    def _program(self, purpose: str, planes: Planes, rules: Callable[[], Sequence[Rule]]) -> Program:
        """Compiles the rules again only when the calibration changes."""
        key = planes.roles, planes.bands, planes.night
        if purpose not in self._programs or self._programs[purpose][0] != key:
            self._programs[purpose] = key, Program(rules(), planes.roles, planes.bands, self.spec.reach)
        return self._programs[purpose][1]

    def _sampled(self, planes: Planes, lines: int) -> Planes:
        step, first = self.spec.sample, planes.first_line
        roles = tuple(role for role in planes.roles if role in self._read_roles)
        counts = planes.counts[[planes.roles.index(role) for role in roles], first : first + lines : step, ::step]
        return Planes(np.ascontiguousarray(counts), roles, planes.bands, 0, planes.night)


def _needs(rule: Rule, bands: Collection[str], present: Collection[str]) -> Rule:
    """Returns a step that holds where the first test of one of this step's clauses has its readings."""

    def clauses() -> Iterator[list[Check]]:
        for clause in rule.clauses:
            first = next((check.test for check in clause if check.test.kind != "missing"), None)
            roles = [role for role, _ in first.weights] if first else []
            if all(role in bands for role in roles):
                yield [Check(Test("", "present", ((role, 1.0),)), False) for role in roles if role not in present]

    return rule._replace(clauses=list(clauses()))


def _settled(rules: list[Rule]) -> list[Rule] | bool:
    """Returns True or False if the steps pass every pixel or none, whatever its readings, and else the steps."""
    somewhere = everywhere = True
    for rule in rules:
        combine = min if rule.action == "require" else max
        somewhere, everywhere = combine(somewhere, bool(rule.clauses)), combine(everywhere, [] in rule.clauses)
    return rules if somewhere and not everywhere else everywhere


def cell_sums(mask: np.ndarray, cell: int) -> np.ndarray:
    """The true pixels in each `cell` x `cell` square of a mask."""
    lines, width = mask.shape
    if lines % cell or width % cell:
        mask = np.pad(mask, ((0, -lines % cell), (0, -width % cell)))
    columns = mask.view(np.uint8).reshape(-1, cell, mask.shape[1]).sum(1, dtype=np.uint8)
    return columns.reshape(len(columns), -1, cell).sum(2, dtype=np.uint16)


def gate_image(
    gate: Gate, bands: Mapping[str, Band], counts: Mapping[str, np.ndarray], usable: np.ndarray, night: bool = False
) -> np.ndarray:
    """Returns a gate's candidates in a whole image, for training and evaluation."""
    return gate.apply(image_planes(bands, counts, gate.margin, night), usable)
