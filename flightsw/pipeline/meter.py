"""Counts the work of each stage in a step, and has the environment time it."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

from flightsw.environment.interface import Environment
from flightsw.inference.workers import Call
from flightsw.pipeline.classify.stage import Judged
from flightsw.pipeline.conditioning.stage import Conditioned
from flightsw.pipeline.gating import Screened
from flightsw.protocol.packets import Level
from flightsw.state.block import Block
from flightsw.state.ring import Geometry


class StageWork(NamedTuple):
    stage: str
    units: int  # of costs.STAGE_UNITS
    details: Mapping[str, int]  # of costs.DETAILS
    spent_us: int


class Meter:
    """Each method ends a stage. With no environment, as on the ground, nothing is timed."""

    def __init__(self, environment: Environment | None, geometry: Geometry) -> None:
        self.work: list[StageWork] = []
        self._environment, self._width = environment, geometry.width

    def acquired(self, block: Block, discarded: bool) -> None:
        self._end("acquisition", 0 if discarded else block.lines * self._width)

    def monitored(self, work: Mapping[str, int]) -> None:
        """Ends a step's conditioning that gave out no block, as at the start of a pass."""
        self._end("conditioning", 0, **work)

    def conditioned(self, conditioned: Conditioned, monitor_work: Mapping[str, int]) -> None:
        distrusted = (*conditioned.trust.estimated.values(), *conditioned.trust.missing.values())
        self._end(
            "conditioning",
            self._pixels_read(conditioned.block),
            distrusted_run=sum(map(len, distrusted)),
            valid_run=len(conditioned.valid),
            **monitor_work,
        )

    def gated(self, screened: Screened, specks: int) -> None:
        runs = len(screened.cloud) + sum(map(len, screened.candidates.values()))
        pixels = self._pixels_read(screened.conditioned.block) if screened.rules.level < Level.SKIP else 0
        rough_sums, exact_tests = screened.work
        self._end("gate", pixels, rough_sum=rough_sums, exact_test=exact_tests, gate_run=runs, speck=specks)

    def planned(self, calls: Sequence[Call]) -> None:
        self._end("tile_loop", len(calls))

    def judged(self, judged: Judged) -> None:
        scored = judged.scores.values()
        self._end(
            "combine",
            sum(map(bool, judged.screened.candidates.values())) * judged.cover.lines * self._width,
            candidate=sum(len(scores.percent) for scores in scored),
            verdict_run=sum(len(scores.candidates) for scores in scored) + judged.cover.runs,
        )

    def packetised(self, work: int) -> None:
        self._end("packetiser", work)

    def _pixels_read(self, block: Block) -> int:
        return block.lines * self._width - block.lost.on_lines(0, block.lines).pixels

    def _end(self, stage: str, units: int, **details: int) -> None:
        if self._environment:
            self.work.append(StageWork(stage, units, details, self._environment.spent(stage, units, details)))
