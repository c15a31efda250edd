"""Decides one label at each candidate, and says why. Flight and `explain` both ask here."""

from __future__ import annotations

import enum
from typing import NamedTuple

from flightsw.base.runs import NOWHERE, Runs
from flightsw.bundle import Target
from flightsw.gate.planes import Planes
from flightsw.inference.model import NO_VERDICT
from flightsw.pipeline.gating import Rules
from flightsw.pipeline.tiles.lattice import Scores


class Reason(enum.Enum):
    GATED_OUT = "the gate removed it"
    REJECTED = "the network scored it under the threshold"
    CONFIRMED = "it passed the gate, and the network agreed"
    CERTAIN = "the network scored it under the threshold, but may not overrule the `certain` gate, which it passed"
    UNJUDGED = "the network gave no verdict"


class Verdicts(NamedTuple):
    """One label's candidates in one block, by what became of them."""

    confirmed: Runs = NOWHERE
    certain: Runs = NOWHERE
    rejected: Runs = NOWHERE
    unjudged: Runs = NOWHERE
    shed: bool = False  # the unjudged were dropped to hold a budget; otherwise their calls failed

    @property
    def found(self) -> Runs:
        return self.confirmed | self.certain

    def reason(self, pixel: Runs) -> Reason:
        reasons = Reason.CONFIRMED, Reason.CERTAIN, Reason.REJECTED, Reason.UNJUDGED
        sets = self.confirmed, self.certain, self.rejected, self.unjudged
        return next((reason for reason, runs in zip(reasons, sets) if runs & pixel), Reason.GATED_OUT)


def threshold_percent(rules: Rules, target: Target) -> float:
    return rules.thresholds.get(f"{target.label}_confidence_percent", target.threshold_percent)


def decide(candidates: Runs, scores: Scores | None, planes: Planes, rules: Rules, target: Target) -> Verdicts:
    """`scores` is None if the network was shed. A pixel that lacks some windows can be confirmed, but not rejected."""
    if scores is None:
        return Verdicts(unjudged=candidates, shed=True)
    confirmed = scores.between(int(min(max(threshold_percent(rules, target), 1), 100)), 100)
    unjudged = scores.between(NO_VERDICT, NO_VERDICT) if scores.percent.max() == NO_VERDICT else NOWHERE
    rejected, certain = candidates - confirmed - unjudged, NOWHERE
    if rejected and target.label == "fire" and "certain" in rules.gates:
        certain = rules.gates["certain"].screen(planes, rejected).passed
        rejected -= certain
    unjudged |= rejected & scores.partial
    return Verdicts(confirmed, certain, rejected - unjudged, unjudged, scores.thinned)


def worth_an_alert(unjudged: Runs, folded: Runs, planes: Planes, rules: Rules) -> Runs:
    """Returns the fire candidates with no verdict that go down as unconfirmed alerts."""
    if not unjudged or "evidence" not in rules.gates:
        return unjudged
    worth = unjudged & folded
    for name in ("evidence", "certain"):
        if name in rules.gates:
            worth |= rules.gates[name].screen(planes, unjudged).passed
    return worth
