"""Decides what each pixel is, and why. Flight and `explain` both ask here.

A pixel stays examined only if every test that it needed had its inputs and ran: its gate, with the neighbours that
the gate reads, and if it is a candidate, every tile that has a say in it, with all that the tile reads.
"""

from __future__ import annotations

import enum
from typing import NamedTuple, Sequence

import numpy as np

from flightsw.bundle import Target
from flightsw.gate.planes import Planes
from flightsw.inference.model import NO_VERDICT
from flightsw.pipeline.flaws import within
from flightsw.pipeline.lattice import Lattice, Scores
from flightsw.pipeline.verdict_kernel import decide, paint
from flightsw.protocol.packets import Ground, Level
from flightsw.state.block import Block, Flaw

#: The level from which each label's network no longer runs. Fire is listed last, so that it shows over a scar.
SHED_AT = {"scar": Level.NO_SCARS, "fire": Level.GATE_ONLY}
_FOUND = {"scar": Ground.SCAR, "fire": Ground.FIRE}
#: The values of the map that say that a label is not there.
_DENIED = {"scar": (Ground.CLEAR, Ground.NO_FIRE_SEEN), "fire": (Ground.CLEAR, Ground.NO_FIRE_SEEN, Ground.SCAR)}
_DENIES = {label: np.isin(np.arange(256), values) for label, values in _DENIED.items()}


class Reason(enum.Enum):
    GATED_OUT = "the gate removed it"
    REJECTED = "the network scored it under the threshold"
    CONFIRMED = "it passed the gate, and the network agreed"
    CERTAIN = "the network scored it under the threshold, but may not overrule the `certain` gate, which it passed"
    UNJUDGED = "the network gave no verdict"


class Verdicts(NamedTuple):
    """One label's verdicts in one block, as masks. None is a mask with no pixel."""

    candidates: np.ndarray | None = None
    rejected: np.ndarray | None = None
    certain: np.ndarray | None = None
    unjudged: np.ndarray | None = None

    def reason(self, row: int, column: int) -> Reason:
        masks = {Reason.UNJUDGED: self.unjudged, Reason.CERTAIN: self.certain, Reason.REJECTED: self.rejected}
        for reason, mask in (*masks.items(), (Reason.CONFIRMED, self.candidates)):
            if mask is not None and mask[row, column]:
                return reason
        return Reason.GATED_OUT


def threshold_percent(block: Block, target: Target) -> float:
    return block.thresholds.get(f"{target.label}_confidence_percent", target.threshold_percent)


def judge(
    block: Block, planes: Planes, lattice: Lattice, target: Target, scores: Scores | None, flaws: Sequence[Flaw] = ()
) -> Verdicts:
    """Puts one label's verdicts on the block's map, and returns them.

    `scores` is None if its network was shed or had no candidate. `flaws` are all those near the block.
    """
    label = target.label
    candidates = block.candidates.pop(label, None)
    verdicts = Verdicts(candidates, unjudged=candidates)
    if candidates is not None and scores is not None:
        verdicts = _decide(block, planes, target, candidates, scores)
    if verdicts.unjudged is not None:
        paint(block.ground, verdicts.unjudged, Ground.FAILED if scores and not scores.thinned else Ground.SHED)
        if label == "fire":
            block.unconfirmed = _worth_an_alert(block, planes, verdicts.unjudged)
    if label in block.untested:
        _doubt(block, label, np.s_[:, :], block.untested.pop(label))
    for flaw in flaws:
        if flaw.blinding:
            _doubt(block, label, within(block, *_gated_with(block, label, flaw)))
        if verdicts.rejected is not None and (not flaw.role or flaw.role in lattice.roles):
            part = within(block, lattice.decided_with(flaw.lines), lattice.decided_with(flaw.columns))
            _doubt(block, label, part, verdicts.rejected[part])
    return verdicts


def _decide(block: Block, planes: Planes, target: Target, candidates: np.ndarray, scores: Scores) -> Verdicts:
    label, threshold = target.label, int(min(max(threshold_percent(block, target), 1), 100))
    rejected, certain, unjudged = np.zeros(candidates.shape, bool), None, None
    found, rejected_count, silent = decide(candidates, scores.percent, threshold, _FOUND[label], block.ground, rejected)
    if rejected_count and label == "fire" and "certain" in block.gates:
        screening = block.gates["certain"].screen(planes, rejected)
        if screening.pixels:
            block.certain = certain = screening.passed
            rejected ^= certain
            paint(block.ground, certain, Ground.FIRE)
    if found or certain is not None:
        block.scores[label] = scores.percent
    if silent or scores.partial is not None:  # some of its windows can find a pixel, but only all can reject it
        unjudged = candidates & (scores.percent == NO_VERDICT)
        if scores.partial is not None:
            unjudged |= rejected & scores.partial
            rejected &= ~unjudged
    return Verdicts(candidates, rejected, certain, unjudged if unjudged is not None and unjudged.any() else None)


def _worth_an_alert(block: Block, planes: Planes, unjudged: np.ndarray) -> np.ndarray:
    """Returns the fire candidates with no verdict that go down as unconfirmed alerts."""
    if "evidence" not in block.gates:
        return unjudged
    worth = block.gates["evidence"].apply(planes, unjudged)
    if "certain" in block.gates:
        worth |= block.gates["certain"].apply(planes, unjudged)
    return worth if block.folded is None else worth | (unjudged & block.folded)


def _gated_with(block: Block, label: str, flaw: Flaw) -> tuple[range, range]:
    """Returns the lines and columns whose gates read any of a flaw."""
    names = ("fire", "certain") if label == "fire" else (label,)
    gates = [block.gates[name] for name in names if name in block.gates]
    reach = max((gate.margin for gate in gates), default=0)
    cell = max((gate.spec.cell for gate in gates), default=0) or 1
    lines, columns = (
        range((span.start - reach) // cell * cell, -(-(span.stop + reach) // cell) * cell) for span in flaw[:2]
    )
    return lines, columns


def _doubt(block: Block, label: str, part: tuple[slice, slice], where: np.ndarray | bool = True) -> None:
    """Withdraws the map's word that a label is not there."""
    ground = block.ground[part]
    if ground.size:
        ground[_DENIES[label][ground] & where] = Ground.NO_CONTEXT
