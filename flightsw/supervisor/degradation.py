"""The degradation ladder: it alone changes the orders that the pipeline follows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from flightsw.downlink.telemetry import Telemetry
from flightsw.protocol.packets import Cause, Event, Level
from flightsw.state.ring import Geometry
from flightsw.state.run_state import Orders, RunState


class Ladder:
    def __init__(self, geometry: Geometry, recovery_blocks: int, telemetry: Telemetry, state: RunState) -> None:
        self._geometry, self._recovery_blocks, self._telemetry = geometry, recovery_blocks, telemetry
        self._own, self._loop = state.ladder, state.loop

    @property
    def orders(self) -> Orders:
        return self._own.orders[-1]

    @property
    def line(self) -> int:
        """The first line of the block that this step reads."""
        return min(self._loop.step * self._geometry.block_lines, self.orders.end_line)

    def order(self, **changes: Any) -> None:
        """Changes the next step's orders."""
        self._own.orders = (*self._own.orders[:-1], replace(self.orders, **changes))

    def carry_forward(self) -> None:
        """Keeps the orders of the step that has just run, and starts the next step's as a copy."""
        self._own.orders = (*self._own.orders[-self._geometry.history :], self.orders)

    def stop(self, cause: Cause) -> None:
        """No further line is read. Those in hand are finished and sent."""
        if not self._own.stopped_by and self.line < self.orders.end_line:
            self._own.stopped_by = cause
            self.order(end_line=self.line)
            self._telemetry.event(Event.STOPPED, cause, self.line)

    def cut_short(self, cause: Cause) -> None:
        """Records why a live pass ended before its end mark."""
        if not self._own.stopped_by:
            self._own.stopped_by = cause
            self._telemetry.event(Event.STOPPED, cause, self.line)

    def shed(self, cause: Cause, ceiling: Level) -> None:
        """Climbs one level, once the calls in flight at the last climb have ended and its effect can be read."""
        settled = self.steps_at_level() >= min(self._geometry.call_depth + 2, self._loop.step)
        if self.orders.level < ceiling and settled:
            self._move(Level(self.orders.level + 1), cause)

    def hold_at(self, floor: Level, cause: Cause) -> None:
        """Climbs to `floor` if it is below, and stays there or above for the rest of the pass."""
        self._own.floor = floor
        self._move(max(self.orders.level, floor), cause)

    def recover(self, calm: bool) -> None:
        """Comes down one level after enough calm steps in a row."""
        self._own.calm_blocks = self._own.calm_blocks + 1 if calm else 0
        if self._own.calm_blocks >= self._recovery_blocks and self.orders.level > self._own.floor:
            self._move(Level(self.orders.level - 1), Cause.NONE)

    def steps_at_level(self) -> int:
        """How many of the latest steps ran at the level now in force, as far back as the supervisor ever asks."""
        level, most = self.orders.level, self._geometry.lag + 8
        return [*[earlier.level == level for earlier in self._own.orders[-2 : -2 - most : -1]], False].index(False)

    def _move(self, level: Level, cause: Cause) -> None:
        before = self.orders.level
        if level != before:
            self._own.calm_blocks, self._own.highest_level = 0, max(self._own.highest_level, level)
            self.order(level=level)
            self._telemetry.event(Event.DEGRADED if level > before else Event.RECOVERED, cause, self.line)
