"""Stage 3: runs the profile's Physics Gates on a block, and gives its cloud and its candidates."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

from flightsw.bands import REFLECTANCE
from flightsw.base.runs import NOWHERE, Runs, union
from flightsw.gate.engine import Gate, GateResult, Tally
from flightsw.gate.planes import Planes
from flightsw.gate.program import Work
from flightsw.pipeline.conditioning.stage import Conditioned
from flightsw.pipeline.conditioning.trust import Trust
from flightsw.protocol.packets import Level


class Rules(NamedTuple):
    """What was in force when a block was gated."""

    level: Level
    gates: Mapping[str, Gate]
    thresholds: Mapping[str, float]


class Screened(NamedTuple):
    """A block as the gates leave it. Each mapping has an entry for each label that was looked for."""

    conditioned: Conditioned
    rules: Rules
    cloud: Runs = NOWHERE
    cloud_untested: Runs = NOWHERE  # the valid pixels at which no test for cloud could run
    candidates: Mapping[str, Runs] = {}
    untested: Mapping[str, Runs] = {}  # where the label's gate lacked a band
    tallies: Mapping[str, Tally] = {}
    work: Work = Work()


def screen(
    conditioned: Conditioned, planes: Planes, rules: Rules, labels: Sequence[str], required: tuple[str, ...]
) -> Screened:
    """Runs the cloud gate, and then each label's. Every valid pixel has a reading in the `required` bands."""
    if rules.level >= Level.SKIP:
        return Screened(conditioned, rules)
    valid, gates = conditioned.valid, rules.gates
    (cloud, _, work), cloud_untested = _screen_cloud(valid, cloud_planes(planes), gates.get("cloud"), required)
    candidates, untested, tallies = {}, {}, {}
    for label in labels:
        usable = valid if label == "fire" else valid - cloud  # cloud never vetoes fire
        changes: Tally = {}
        passed, untested[label] = usable, NOWHERE
        if label in gates:
            unsure = _unsure(conditioned.trust, planes.lines) if gates[label].spec.cell else NOWHERE
            passed, changes, tried = gates[label].screen(planes, usable, unsure)
            untested[label] = usable - gates[label].can_tell(planes, usable, required)
            work = work.plus(tried)
        candidates[label] = passed | conditioned.folded if label == "fire" else passed
        tallies[label] = {"usable": usable.pixels, **changes, "candidates": candidates[label].pixels}
    return Screened(conditioned, rules, cloud, cloud_untested, candidates, untested, tallies, work)


def cloud_planes(planes: Planes) -> Planes:
    """At night a flame still shows in a reflectance band, but cloud does not."""
    if not planes.night:
        return planes
    return planes._replace(bands={role: band for role, band in planes.bands.items() if band.unit != REFLECTANCE})


def _unsure(trust: Trust, lines: int) -> Runs:
    return union((trust.estimated_pixels, *trust.missing.values())).on_lines(0, lines)


def _screen_cloud(valid: Runs, planes: Planes, gate: Gate | None, required: tuple[str, ...]) -> tuple[GateResult, Runs]:
    """Returns the cloud, and the valid pixels at which no test for it could run."""
    testable = gate.can_tell(planes, valid, required) if gate and gate.requires_anything(planes.night) else NOWHERE
    return gate.screen(planes, valid) if gate and testable else GateResult(NOWHERE, {}, Work()), valid - testable
