"""Decides what each candidate is, and why. Flight and `explain` both ask here."""

from __future__ import annotations

import enum
from dataclasses import dataclass

import numpy as np

from flightsw.bundle import Target
from flightsw.inference.model import NO_VERDICT
from flightsw.protocol.packets import Ground, Level
from flightsw.state.block import Block
from flightsw.state.ring import Ring

#: The level from which each label's network no longer runs. Fire is listed last, so that it shows over a scar.
SHED_AT = {"scar": Level.NO_SCARS, "fire": Level.GATE_ONLY}
_FOUND = {"scar": Ground.SCAR, "fire": Ground.FIRE}


class Reason(enum.Enum):
    GATED_OUT = "the gate removed it"
    REJECTED = "the network scored it under the threshold"
    CONFIRMED = "it passed the gate, and the network agreed"
    CERTAIN = "it passed the `certain` gate, which the network may not overrule"
    UNJUDGED = "the network gave no verdict"


@dataclass(frozen=True)
class Verdicts:
    """One label's verdicts in one block, as masks."""

    candidates: np.ndarray
    unjudged: np.ndarray
    found: np.ndarray | None = None
    certain: np.ndarray | None = None

    def reason(self, row: int, column: int) -> Reason:
        if not self.candidates[row, column]:
            return Reason.GATED_OUT
        if self.unjudged[row, column]:
            return Reason.UNJUDGED
        if self.certain is not None and self.certain[row, column]:
            return Reason.CERTAIN
        return Reason.CONFIRMED if self.found is not None and self.found[row, column] else Reason.REJECTED


def threshold_percent(block: Block, target: Target) -> float:
    return block.thresholds.get(f"{target.label}_confidence_percent", target.threshold_percent)


def judge(block: Block, ring: Ring, target: Target, candidates: np.ndarray, scores: np.ndarray | None) -> Verdicts:
    """Puts one label's verdicts on the block's map, and returns them. `scores` is None if its network was shed."""
    label = target.label
    verdicts = Verdicts(candidates, candidates) if scores is None else _decide(block, ring, target, candidates, scores)
    if scores is not None and verdicts.found is not None and verdicts.found.any():
        block.scores[label] = scores
        _paint(block.ground, verdicts.found, _FOUND[label])
    if verdicts.unjudged.any():
        _paint(block.ground, verdicts.unjudged, Ground.SHED if scores is None else Ground.FAILED)
        if label == "fire":
            evidence, unjudged = block.gates.get("evidence"), verdicts.unjudged
            block.unconfirmed = evidence.apply(ring.planes(block), unjudged) if evidence else unjudged
    return verdicts


def _decide(block: Block, ring: Ring, target: Target, candidates: np.ndarray, scores: np.ndarray) -> Verdicts:
    threshold = np.uint8(min(max(threshold_percent(block, target), 1), 100))
    unjudged, certain = candidates & (scores == NO_VERDICT), None
    if target.label == "fire" and "certain" in block.gates:
        certain = block.gates["certain"].apply(ring.planes(block), candidates & (scores < threshold))
        if certain.any():
            scores[certain] = threshold
    return Verdicts(candidates, unjudged, candidates & (scores >= threshold) & ~unjudged, certain)


def _paint(ground: np.ndarray, where: np.ndarray, value: Ground) -> None:
    ground ^= (ground ^ np.uint8(value)) * where.view(np.uint8)  # no branches, so as quick on ragged masks as on blank
