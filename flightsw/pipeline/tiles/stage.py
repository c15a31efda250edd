"""Plans the calls that a block's candidates need, and gathers their results."""

from __future__ import annotations

from collections import deque

from flightsw.bundle import Bundle, Target
from flightsw.environment.faults import Faults
from flightsw.environment.interface import Environment, Outcome
from flightsw.inference.workers import Call, Tiles
from flightsw.pipeline.gating import Screened
from flightsw.pipeline.tiles.lattice import Lattice, Scores
from flightsw.protocol.packets import Level
from flightsw.state.ring import Geometry
from flightsw.state.run_state import Orders

#: The level from which each label's network no longer runs.
SHED_AT = {"scar": Level.NO_SCARS, "fire": Level.GATE_ONLY}


class TileLoop:
    def __init__(self, bundle: Bundle, geometry: Geometry, faults: Faults) -> None:
        self.abandoned = False
        self.last_error: Exception | None = None
        self._faults = faults
        self._lattices = [Lattice(head, geometry.width) for head in bundle.heads]
        self.targets: dict[str, tuple[Lattice, Target]] = {
            target.label: (lattice, target) for lattice in self._lattices for target in lattice.head.targets
        }
        self._in_flight: deque[list[Call]] = deque([] for _ in range(geometry.call_depth))

    def plan(self, screened: Screened | None, end_line: int, orders: Orders) -> list[Call]:
        """Returns the calls for every wanted tile that ends by `end_line`, which is as far as the gate has come."""
        for label, candidates in screened.candidates.items() if screened else ():
            if screened and candidates and orders.level < SHED_AT[label]:
                self.targets[label][0].want(screened.conditioned.block, candidates, window_step(screened, label))
        calls: list[Call] = []
        for lattice in self._lattices:
            batch = -(-lattice.head.batch // 4) if orders.shrunk else lattice.head.batch
            for places, bands in lattice.take_ready(end_line, thin=orders.level >= Level.THIN_WINDOWS):
                calls += () if self.abandoned else Tiles(lattice.head, places, bands).calls(batch)
        self._faults.inject(calls)
        self._in_flight.append(calls)
        return calls

    def commit(self, environment: Environment) -> list[Outcome]:
        """Takes the results of the calls launched `call_depth` steps ago, in their order, whenever each ended."""
        due = self._in_flight.popleft()
        outcomes = environment.collect([] if self.abandoned else due)
        if outcomes and outcomes[-1].hung:
            due, self.abandoned = due[: len(outcomes) - 1], True
        elif self.abandoned:
            due = []
        ends: dict[Tiles, int] = {}
        for call in due:
            ends[call.tiles], self.last_error = call.stop, call.error or self.last_error
        for tiles, end in ends.items():
            self.targets[tiles.head.targets[0].label][0].store(tiles.places[:end], tiles.scores[:, :end])
        return outcomes

    def scores(self, screened: Screened) -> dict[str, Scores]:
        """Returns the scores of a block whose tiles have all been committed, for each label whose network ran."""
        block, scores = screened.conditioned.block, {}
        for label, candidates in screened.candidates.items():
            lattice, target = self.targets[label]
            if candidates and screened.rules.level < SHED_AT[label]:
                index = lattice.head.targets.index(target)
                scores[label] = lattice.scores(block, index, candidates, window_step(screened, label))
        return scores

    def forget(self, end_line: int) -> None:
        """Frees the scores of the lines before that one."""
        for lattice in self._lattices:
            lattice.forget(end_line)


def window_step(screened: Screened, label: str) -> int:
    gate = screened.rules.gates.get(label)
    return gate.spec.window_step if gate else 1
