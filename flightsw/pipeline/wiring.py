"""The five stages, wired. Each step packetises the block read `lag` steps back, reads one, and gates the one before."""

from __future__ import annotations

from collections import deque
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from flightsw.base.memory import empty_free_lists
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.environment.faults import Faults
from flightsw.environment.interface import Environment, Outcome
from flightsw.gate.engine import Gate
from flightsw.gate.language import MAX_REACH
from flightsw.inference.workers import Workers
from flightsw.passfile import PassHeader, PassReader, Strip
from flightsw.pipeline.acquisition import Acquisition
from flightsw.pipeline.conditioning import Conditioning
from flightsw.pipeline.flaws import merged
from flightsw.pipeline.gating import screen
from flightsw.pipeline.packetiser import Packetiser
from flightsw.pipeline.tile_loop import TileLoop
from flightsw.protocol.packets import Level
from flightsw.state.block import Block, Flaw
from flightsw.state.ring import Ring
from flightsw.state.run_state import Orders

_TIDY_STEPS = 16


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
        self._profile, self._labels = payload.profile, payload.labels(header)
        self._ring, self._workers = ring, workers
        self._acquisition = Acquisition(header, strips, ring)
        self._conditioning = Conditioning(payload.profile.sensor, ring, header.lines)
        self.tiles = TileLoop(payload.bundle, ring, workers, faults)
        self._blocks: deque[Block] = deque(maxlen=ring.geometry.lag + 1)
        self._tile_reach = max(MAX_REACH, *(head.span for head in payload.bundle.heads))
        self._flaws: list[Flaw] = []  # of the blocks that have been packetised
        self._rules: tuple[dict[str, float], dict[str, float], dict[str, Gate]] | None = None

    def step(self, index: int, orders: Orders, environment: Environment, packetiser: Packetiser | None) -> StepResult:
        geometry, blocks = self._ring.geometry, self._blocks
        work: list[tuple[str, int, int]] = []

        def done(stage: str, units: int) -> None:
            work.append((stage, units, environment.spent(stage, units)))

        # The oldest block leaves first, since the new one takes the place in the ring of the block above it.
        outcomes = self.tiles.commit(environment)
        oldest = blocks[-geometry.lag] if len(blocks) >= geometry.lag and blocks[-geometry.lag].lines else None
        if oldest:
            above = blocks[0] if blocks[0] is not oldest else None
            pixels = len(oldest.candidates) * oldest.lines * geometry.width
            self.tiles.judge(oldest, self._flaws_near(oldest, above))
            done("combine", pixels)
            if packetiser:
                done("packetiser", packetiser.add(oldest, above, below=blocks[1 - geometry.lag]))
            oldest.release()

        arrived = self._acquisition.read(index * geometry.block_lines, orders.end_line, orders.discard)
        blocks.append(arrived)
        done("acquisition", 0 if orders.discard else arrived.lines * geometry.width)

        block = blocks[-2] if len(blocks) > 1 and blocks[-2].lines else None
        self._conditioning.calibrate(arrived, above=block)
        if block:
            self._apply(orders, block)
            valid = self._conditioning.validate(block, above=blocks[-3] if len(blocks) > 2 else None)
            pixels = (geometry.block_lines - int(np.count_nonzero(block.lost))) * geometry.width
            done("conditioning", pixels)

            screen(block, self._ring.planes(block), valid, self._labels, self._profile.sensor.required_bands)
            done("gate", pixels if block.level < Level.SKIP else 0)

        calls = self.tiles.plan(block, index * geometry.block_lines, orders)
        done("tile_loop", len(calls))
        environment.launch(calls, self._workers.submit)
        if index % _TIDY_STEPS == _TIDY_STEPS - 1:
            empty_free_lists()
        return StepResult(outcomes, oldest, work)

    def _flaws_near(self, block: Block, above: Block | None) -> list[Flaw]:
        """Returns the flaws that a tile or a gate of the block may have read, each as wide as its harm."""
        reach = self._tile_reach + self._conditioning.flaw_reach
        top, end = block.first_line - reach, block.first_line + block.lines + reach
        self._flaws = [flaw for flaw in (*self._flaws, *(above.flaws if above else ())) if flaw.lines.stop > top]
        recent = [flaw for each in self._blocks if block.first_line <= each.first_line < end for flaw in each.flaws]
        return merged([*self._flaws, *recent], self._conditioning.flaw_reach) if self._flaws or recent else []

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
    conditioning, gates = Conditioning(profile.sensor, ring, header.lines), profile.compile_gates()
    above, block = None, None
    while True:
        arrived = acquisition.read(first_line, header.lines)
        conditioning.calibrate(arrived, block if block and block.lines else None)
        if block:
            if block.lines:
                block.gates, block.thresholds = gates, profile.threshold_values()
                valid = conditioning.validate(block, above)
                if labels:
                    screen(block, ring.planes(block), valid, labels, profile.sensor.required_bands)
            yield block
        above, block, first_line = block, arrived, first_line + step
