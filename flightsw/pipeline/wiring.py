"""The stages, wired in their order. Flight runs all six, and the ground's tools run the first three."""

from __future__ import annotations

import itertools
from collections import deque
from typing import Iterator, Mapping, NamedTuple, Sequence

from flightsw.base.memory import empty_free_lists
from flightsw.base.runs import NOWHERE
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.environment.faults import Faults
from flightsw.environment.interface import Environment, Outcome
from flightsw.inference.workers import Workers
from flightsw.passfile import PassHeader, PassReader
from flightsw.pipeline.acquisition.stage import Acquisition, Source
from flightsw.pipeline.classify.ground_map import write_map
from flightsw.pipeline.classify.stage import Classifier, Cover
from flightsw.pipeline.conditioning.health.distrust import Report
from flightsw.pipeline.conditioning.health.monitor import Monitor
from flightsw.pipeline.conditioning.stage import Conditioning
from flightsw.pipeline.gating import Rules, Screened, screen
from flightsw.pipeline.meter import Meter, StageWork
from flightsw.pipeline.packetiser.stage import Packetiser
from flightsw.pipeline.tiles.stage import TileLoop
from flightsw.pipeline.waiting import Waiting
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.run_state import Orders, RunState
from flightsw.state.sensor import HealthState

_TIDY_STEPS = 16
_MOST_HELD_RUNS = 12_000


class Screening:
    """Stages 1 to 3. Each step reads a block, and gates the one above it."""

    def __init__(
        self,
        profile: Profile,
        header: PassHeader,
        source: Source,
        ring: Ring,
        labels: Sequence[str],
        health: HealthState,
    ) -> None:
        self._profile, self._ring, self._labels = profile, ring, labels
        self._acquisition = Acquisition(header, source, ring)
        self._monitor = Monitor(profile.sensor, header, ring, health)
        self._conditioning = Conditioning(profile.sensor, ring, self._monitor)
        self._changes: Mapping[str, float] | None = None

    @property
    def end_line(self) -> int:
        return self._acquisition.end_line

    def step(self, first_line: int, orders: Orders, meter: Meter, learn: bool) -> tuple[Block, Report, Screened | None]:
        rules = self._rules(orders)
        block = self._acquisition.read(first_line, orders.end_line, orders.discard)
        meter.acquired(block, orders.discard)
        above, report = self._conditioning.step(block, rules.gates.get("evidence"), learn)
        if above is None:
            meter.monitored(report.work)
            return block, report, None
        conditioned, survey = above
        meter.conditioned(conditioned, report.work)
        planes = self._ring.planes(conditioned.block, survey)
        screened = screen(conditioned, planes, rules, self._labels, self._profile.sensor.required_bands)
        # A candidate that rests on an estimate is no evidence against an element.
        measured = screened.candidates.get("fire", NOWHERE) - conditioned.trust.estimated_pixels
        meter.gated(screened, self._monitor.review_candidates(conditioned.block, measured) if learn and measured else 0)
        return block, report, screened

    def _rules(self, orders: Orders) -> Rules:
        if self._changes != orders.thresholds:
            self._changes, self._gates = orders.thresholds, self._profile.compile_gates(orders.thresholds)
            self._thresholds = {**self._profile.threshold_values(), **orders.thresholds}
        return Rules(orders.level, self._gates, self._thresholds)


class StepResult(NamedTuple):
    arrived: Block
    report: Report
    judged: Screened | None
    outcomes: list[Outcome]
    work: list[StageWork]


class Pipeline:
    """A block is judged `lag` steps after it was read. That comes first in a step, to free a place in the ring."""

    def __init__(
        self,
        payload: Payload,
        header: PassHeader,
        source: Source,
        ring: Ring,
        workers: Workers,
        faults: Faults,
        packetiser: Packetiser,
        state: RunState,
    ) -> None:
        self._payload, self._geometry, self._workers, self._own = payload, ring.geometry, workers, state.map
        self._screening = Screening(payload.profile, header, source, ring, payload.labels(header), state.health)
        self.tiles = TileLoop(payload.bundle, ring.geometry, faults)
        self._classifier = Classifier(payload.profile.sensor, ring, self.tiles.targets)
        self._packetiser = packetiser
        self._waiting: deque[Waiting | None] = deque([None] * (ring.geometry.lag - 1))
        self._above: Screened | None = None
        self._covers: list[Cover] = []  # waiting for an event boundary

    @property
    def end_line(self) -> int:
        """Where the pass ends, as far as is known. A live pass says so only when it does."""
        return self._screening.end_line

    @property
    def at_boundary(self) -> bool:
        """Whether all that has been judged has been sent."""
        return not self._covers and self._own.lines % self._payload.event_lines == 0

    def step(self, index: int, orders: Orders, environment: Environment, repeating: bool = False) -> StepResult:
        """A step that is `repeating` an earlier one, to refill the pipeline, learns nothing and sends nothing."""
        meter, first_line = Meter(environment, self._geometry), index * self._geometry.block_lines
        outcomes, oldest = self.tiles.commit(environment), self._waiting.popleft()
        if oldest:
            self._conclude(oldest, meter, repeating)

        arrived, report, screened = self._screening.step(first_line, orders, meter, learn=not repeating)
        self._waiting.append(Waiting(screened, self._geometry.width) if screened else None)
        if screened:
            self._classifier.note(screened.conditioned)
        if orders.shrunk:
            self._workers.keep_one()
        calls = self.tiles.plan(screened, first_line, orders)
        meter.planned(calls)
        environment.launch(calls, self._workers.submit)
        if index % _TIDY_STEPS == _TIDY_STEPS - 1:
            empty_free_lists()
        return StepResult(arrived, report, oldest.screened if oldest else None, outcomes, meter.work)

    def _conclude(self, oldest: Waiting, meter: Meter, repeating: bool) -> None:
        """Stages 5 and 6. The map is written at each event boundary, or sooner if too many runs wait for it."""
        block, below = oldest.screened.conditioned.block, self._waiting[0].screened if self._waiting[0] else None
        for rows, part in () if repeating else oldest.parts():
            judged = self._classifier.judge(part, self.tiles.scores(part), rows)
            meter.judged(judged)
            work = self._packetiser.measure(judged, self._above, below)
            self._covers.append(judged.cover)
            last = below is None and rows.stop == block.lines
            boundary = (block.first_line + rows.stop) % self._payload.event_lines == 0
            if boundary or last or sum([cover.runs for cover in self._covers]) > _MOST_HELD_RUNS:
                ground = write_map(self._covers, self._geometry.width, self._own.border, self._payload.profile.alerts)
                self._covers, self._own.border, self._own.lines = [], ground.border, self._own.lines + ground.lines
                work += self._packetiser.send(ground, last)
            meter.packetised(work)
        self.tiles.forget(block.first_line + block.lines)
        self._above = oldest.screened._replace(candidates={})


def screening_steps(
    reader: PassReader, profile: Profile, ring: Ring, labels: Sequence[str]
) -> Iterator[Screened | None]:
    """Yields each block as the gate leaves it, while the ring holds it and the next. Past the end, it yields None."""
    header, meter = reader.header, Meter(None, ring.geometry)
    screening = Screening(profile, header, lambda landing: reader.strips(0, landing), ring, labels, HealthState())
    for first_line in itertools.count(0, ring.geometry.block_lines):
        screened = screening.step(first_line, Orders(header.lines), meter, learn=True)[2]
        if first_line:
            yield screened


def screened_blocks(reader: PassReader, profile: Profile, ring: Ring, labels: Sequence[str]) -> Iterator[Screened]:
    """The same, up to the end of the pass."""
    return filter(None, itertools.takewhile(bool, screening_steps(reader, profile, ring, labels)))
