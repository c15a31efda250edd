"""The five stages, wired. Each step reads one block, gates the one before, and packetises the one `lag` steps back."""

from __future__ import annotations

from collections import deque
from typing import Iterator, NamedTuple, Sequence

from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.environment.faults import Faults
from flightsw.environment.interface import Environment, Outcome
from flightsw.gate.engine import Gate
from flightsw.inference.workers import Workers
from flightsw.passfile import PassHeader, PassReader, Strip
from flightsw.pipeline.acquisition import Acquisition
from flightsw.pipeline.conditioning import Conditioning
from flightsw.pipeline.gating import screen
from flightsw.pipeline.packetiser import Packetiser
from flightsw.pipeline.tile_loop import TileLoop
from flightsw.protocol.packets import Level
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.run_state import Orders


class StepResult(NamedTuple):
    outcomes: list[Outcome]
    judged: Block | None
    stage_work: list[tuple[str, int, int]]  # stage, units, microseconds


class Pipeline:
    def __init__(
        self,
        payload: Payload,
        header: PassHeader,
        strips: Iterator[Strip],
        ring: Ring,
        workers: Workers,
        faults: Faults,
    ) -> None:
        self._profile, self._night, self._labels = payload.profile, header.night, payload.labels(header)
        self._ring, self._workers = ring, workers
        self._acquisition = Acquisition(header, strips, ring)
        self._conditioning = Conditioning(payload.profile.sensor, ring)
        self.tiles = TileLoop(payload.bundle, ring, workers, faults)
        self._blocks: deque[Block] = deque(maxlen=ring.geometry.lag + 2)
        self._rules: tuple[dict[str, float], dict[str, float], dict[str, Gate]] | None = None

    def step(self, index: int, orders: Orders, environment: Environment, packetiser: Packetiser | None) -> StepResult:
        geometry, blocks = self._ring.geometry, self._blocks
        work: list[tuple[str, int, int]] = []

        def done(stage: str, units: int) -> None:
            work.append((stage, units, environment.spent(stage, units)))

        arrived = self._acquisition.read(index * geometry.block_lines, orders.end_line, orders.discard)
        blocks.append(arrived)
        done("acquisition", 0 if orders.discard else arrived.lines * geometry.width)

        self._conditioning.calibrate(arrived)
        block = blocks[-2] if len(blocks) > 1 and blocks[-2].lines else None
        if block:
            self._apply(orders, block)
            valid = self._conditioning.validate(block, above=blocks[-3] if len(blocks) > 2 else None)
            pixels = (geometry.block_lines - int(block.lost.sum())) * geometry.width
            done("conditioning", pixels)

            screen(block, valid, self._ring, self._labels, self._night)
            done("gate", pixels if block.level < Level.SKIP else 0)

        calls = self.tiles.plan(block, index * geometry.block_lines, orders)
        done("tile_loop", len(calls))
        environment.launch(calls, self._workers.submit)
        outcomes = self.tiles.commit(environment)

        oldest = blocks[-geometry.lag - 1] if len(blocks) > geometry.lag else None
        if oldest and not oldest.lines:
            oldest = None
        if oldest:
            pixels = len(oldest.candidates) * oldest.lines * geometry.width
            self.tiles.judge(oldest)
            done("combine", pixels)
            if packetiser:
                above = blocks[0] if blocks[0] is not oldest else None
                done("packetiser", packetiser.add(oldest, above, below=blocks[-geometry.lag]))
        return StepResult(outcomes, oldest, work)

    def _apply(self, orders: Orders, block: Block) -> None:
        if self._rules is None or self._rules[0] != orders.thresholds:
            values = {**self._profile.threshold_values(), **orders.thresholds}
            self._rules = orders.thresholds, values, self._profile.compile_gates(orders.thresholds)
        block.level, (_, block.thresholds, block.gates) = orders.level, self._rules


def screened_blocks(
    reader: PassReader, profile: Profile, ring: Ring, labels: Sequence[str], first_line: int = 0
) -> Iterator[Block]:
    """Stages 1 to 3 alone, for the ground: blocks from `first_line` on, with their ground and candidates.

    The ring holds each block and the next. They go on past the end of the pass, empty, as they do in flight.
    """
    header, step = reader.header, ring.geometry.block_lines
    acquisition = Acquisition(header, reader.strips(first_line), ring)
    conditioning, gates = Conditioning(profile.sensor, ring), profile.compile_gates()
    above, block = None, None
    while True:
        arrived = acquisition.read(first_line, header.lines)
        conditioning.calibrate(arrived)
        if block:
            if block.lines:
                block.gates, block.thresholds = gates, profile.threshold_values()
                valid = conditioning.validate(block, above)
                if labels:
                    screen(block, valid, ring, labels, header.night)
            yield block
        above, block, first_line = block, arrived, first_line + step
