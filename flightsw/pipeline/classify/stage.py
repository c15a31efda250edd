"""Judges each block once its scores are in: what was found, and what could not be examined."""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from flightsw.base.runs import NOWHERE, Runs, union
from flightsw.bundle import Target
from flightsw.config.sensor import Sensor
from flightsw.pipeline.classify.doubt import Surroundings, TrustHistory
from flightsw.pipeline.classify.verdicts import Verdicts, decide, worth_an_alert
from flightsw.pipeline.conditioning.stage import Conditioned
from flightsw.pipeline.gating import Screened
from flightsw.pipeline.tiles.lattice import Lattice, Scores
from flightsw.protocol.packets import Ground, Level
from flightsw.state.ring import Ring

#: If a rejected candidate's tile read an estimate, the candidate counts as examined only under this score.
_SAFE_UNDER_PERCENT = {"fire": 0, "scar": 25}
_GATES = {"fire": ("fire", "certain"), "scar": ("scar",)}


class Fire(NamedTuple):
    """A block's fire, and what its alerts must say of it."""

    found: Runs
    certain: Runs  # found though the network scored it under its threshold
    unconfirmed: Runs  # not on the map, but worth an alert
    doubtful: Runs  # where some reading is not a good one


class Cover(NamedTuple):
    """What some lines of the map are made from. The layers come in order, and the first that has a pixel names it."""

    lines: int
    over_scars: tuple[tuple[Ground, Runs], ...]
    scars: Runs  # before the small and the faint ones are dropped
    scar_peaks: np.ndarray  # the highest score in each of their runs
    scar_doubt: Runs  # not examined for scar
    unsteady: Runs  # where a fault may have moved a scar's scores
    cloud_untested: Runs

    @property
    def runs(self) -> int:
        return len(self.scars) + len(self.scar_doubt) + sum(len(runs) for _, runs in self.over_scars)


class Judged(NamedTuple):
    screened: Screened
    scores: Mapping[str, Scores]
    fire: Fire
    cover: Cover


class Classifier:
    def __init__(self, sensor: Sensor, ring: Ring, targets: Mapping[str, tuple[Lattice, Target]]) -> None:
        self._required, self._ring, self._targets = sensor.required_bands, ring, targets
        self._width, reach = ring.geometry.width, max(lattice.head.span for lattice, _ in targets.values())
        self._history = TrustHistory(ring.geometry.block_lines, self._width, reach)

    def note(self, conditioned: Conditioned) -> None:
        """Takes the trust of a block that has just been conditioned, which bears on the blocks above it too."""
        self._history.note(conditioned)

    def judge(self, screened: Screened, scores: Mapping[str, Scores], rows: range) -> Judged:
        """Judges some rows of a block. `screened` must have no candidates on other rows."""
        conditioned, rules = screened.conditioned, screened.rules
        block, planes = conditioned.block, self._ring.planes(conditioned.block)
        verdicts = {"fire": Verdicts(), "scar": Verdicts()}
        for label, candidates in screened.candidates.items():
            verdicts[label] = decide(candidates, scores.get(label), planes, rules, self._targets[label][1])
        near = self._history.around(block)
        doubt, unsteady = dict.fromkeys(verdicts, NOWHERE), NOWHERE
        for label, untested in screened.untested.items():
            doubt[label] = untested
            if near:
                unexamined, disturbed = self._doubt(label, screened, near, verdicts[label], scores.get(label))
                doubt[label] |= unexamined
                if label == "scar":
                    unsteady = disturbed

        spurious, doubtful, lacking = self._distrusted(conditioned, near) if near else (NOWHERE,) * 3
        found, unjudged = verdicts["fire"].found - spurious, verdicts["fire"].unjudged
        unconfirmed = worth_an_alert(unjudged - spurious, conditioned.folded, planes, rules)
        whole = Runs.box(rows.start, rows.stop, 0, self._width)
        layers = (
            (Ground.FIRE, found),
            (Ground.LOST, block.lost),
            (Ground.NO_CONTEXT, lacking),
            (Ground.FILL, whole - conditioned.valid),
            (Ground.SHED, whole if rules.level >= Level.SKIP else NOWHERE),
            *((Ground.SHED if each.shed else Ground.FAILED, each.unjudged) for each in verdicts.values()),
            (Ground.CLOUD, screened.cloud),
            (
                Ground.NO_CONTEXT,
                doubt["fire"] | spurious | (conditioned.trust.estimated_in_fire_band if near else NOWHERE),
            ),
        )
        scars = verdicts["scar"].found - found
        peaks = scores["scar"].highest(scars) if scars else np.empty(0, np.uint8)

        def own(runs: Runs) -> Runs:
            return runs.on_lines(rows.start, rows.stop).moved(-rows.start)

        over_scars = tuple([(ground, own(runs)) for ground, runs in layers if runs])
        cover = Cover(
            len(rows), over_scars, own(scars), peaks, *map(own, (doubt["scar"], unsteady, screened.cloud_untested))
        )
        return Judged(screened, scores, Fire(found, verdicts["fire"].certain, unconfirmed, doubtful), cover)

    def _distrusted(self, conditioned: Conditioned, near: Surroundings) -> tuple[Runs, Runs, Runs]:
        """Returns where a fire would be spurious, where one may be a fault, and where a required band is missing."""
        trust, lines = conditioned.trust, conditioned.block.lines
        lacking = union(runs.on_lines(0, lines) for role, runs in near.missing.items() if role in self._required)
        return near.found_late | trust.estimated_in_hottest_band, near.ambiguous | trust.estimated_pixels, lacking

    def _doubt(
        self, label: str, screened: Screened, near: Surroundings, verdicts: Verdicts, scores: Scores | None
    ) -> tuple[Runs, Runs]:
        """Returns the pixels that were not examined for the label, and those whose scores a fault may have changed."""
        block, gates, (lattice, _) = screened.conditioned.block, screened.rules.gates, self._targets[label]
        its_gates = [gates[name] for name in _GATES[label] if name in gates]
        doubt = near.unseen_by(its_gates, self._required, block.night, self._width).on_lines(0, block.lines)
        if not scores:
            return doubt, NOWHERE
        misread, swayed = (
            near.misread_by(lattice, block, self._width),
            near.estimates_read_by(lattice, block, self._width),
        )
        marginal = swayed & scores.between(_SAFE_UNDER_PERCENT[label], 100) if swayed else NOWHERE
        return doubt | verdicts.rejected & (misread | marginal), misread.on_lines(0, block.lines) | swayed
