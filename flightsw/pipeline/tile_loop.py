"""Stage 4: runs each head's network on the tiles that touch a candidate, and puts its verdicts on the map."""

from __future__ import annotations

from collections import deque
from typing import Sequence

from flightsw.bundle import Bundle, Target
from flightsw.environment.faults import Faults
from flightsw.environment.interface import Environment, Outcome
from flightsw.inference.workers import Call, Workers
from flightsw.pipeline.lattice import Lattice
from flightsw.pipeline.verdicts import SHED_AT, judge
from flightsw.protocol.packets import Level
from flightsw.state.block import Block, Flaw
from flightsw.state.ring import CALL_DEPTH, Ring
from flightsw.state.run_state import Orders


class TileLoop:
    def __init__(self, bundle: Bundle, ring: Ring, workers: Workers, faults: Faults) -> None:
        self.abandoned = False
        self.last_error: Exception | None = None
        self._ring, self._workers, self._faults = ring, workers, faults
        self._lattices = [Lattice(head, ring.geometry) for head in bundle.heads]
        self._targets: dict[str, tuple[Lattice, int, Target]] = {
            target.label: (lattice, index, target)
            for lattice in self._lattices
            for index, target in enumerate(lattice.head.targets)
        }
        self._in_flight: deque[list[tuple[Lattice, Call]]] = deque([] for _ in range(CALL_DEPTH))

    def plan(self, block: Block | None, end_line: int, orders: Orders) -> list[Call]:
        """The calls for every wanted tile that ends by `end_line`, once `block` has been gated up to there."""
        if block:
            for label, candidates in block.candidates.items():
                if orders.level < SHED_AT[label]:
                    self._targets[label][0].want(block, label, candidates)
            block.pack()
        if orders.shrunk:
            self._workers.keep_one()
        launched = []
        for lattice in self._lattices:
            batch = -(-lattice.head.batch // 4) if orders.shrunk else lattice.head.batch
            for rows, columns, bands in lattice.take_ready(end_line, thin=orders.level >= Level.THIN_WINDOWS):
                for start in range(0, 0 if self.abandoned else len(rows), batch):
                    call = Call(lattice.head, batch, rows[start : start + batch], columns[start : start + batch], bands)
                    self._faults.inject(call)
                    launched.append((lattice, call))
        self._in_flight.append(launched)
        return [call for _, call in launched]

    def commit(self, environment: Environment) -> list[Outcome]:
        """Takes the results of the calls launched CALL_DEPTH steps ago, in their order, whichever ended first."""
        due = self._in_flight.popleft()
        outcomes = environment.collect([] if self.abandoned else [call for _, call in due])
        for (lattice, call), outcome in zip(due, outcomes):
            self.abandoned |= outcome.hung
            self.last_error = call.error or self.last_error
            if call.scores is not None and not (outcome.hung or outcome.failed):
                lattice.store(call.rows, call.columns, call.scores)
        return outcomes

    def judge(self, block: Block, flaws: Sequence[Flaw]) -> None:
        """Completes the map of a block whose tiles have all been committed. `flaws` are all those near it."""
        planes = self._ring.planes(block)
        block.unpack()
        for label, shed_at in SHED_AT.items():
            if label in block.tallies:  # it was looked for
                lattice, index, target = self._targets[label]
                scored = label in block.candidates and block.level < shed_at
                scores = lattice.combine(block, index, block.candidates[label]) if scored else None
                judge(block, planes, lattice, target, scores, flaws)
        for lattice in self._lattices:
            lattice.forget(block)
