"""The budget supervisor: it compares readings with the profile's limits, and answers with the next step's orders."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

from flightsw.base.memory import HEADROOM_MIB
from flightsw.config.payload import Payload
from flightsw.config.sections import Response
from flightsw.downlink.schedule import Schedule
from flightsw.downlink.telemetry import Telemetry
from flightsw.environment.interface import Outcome, Reading
from flightsw.passfile import PassHeader
from flightsw.protocol.packets import Cause, Event, Level
from flightsw.state.block import Block
from flightsw.state.ring import CALL_DEPTH, Geometry
from flightsw.state.run_state import Ledger, Orders

#: Shedding starts when the input buffer is this full, and is undone once it is under a quarter of that.
BACKLOG_SHARE = 0.5
#: No work is shed on a forecast until this share of the window has gone.
WINDOW_GRACE = 0.05
#: Once it has had to shed, a run aims to end by this share of its window, since the ladder takes some blocks to act.
WINDOW_AIM = 0.85


class Supervisor:
    def __init__(
        self, payload: Payload, header: PassHeader, geometry: Geometry, telemetry: Telemetry, ledger: Ledger
    ) -> None:
        self._profile, self._header, self._geometry = payload.profile, header, geometry
        self._period_us = payload.line_period_us(header)
        self._telemetry, self._ledger = telemetry, ledger
        self._pressed = False
        self.window_us = 0

    @property
    def orders(self) -> Orders:
        return self._ledger.orders[-1]

    @property
    def line(self) -> int:
        """The first line of the block that this step reads."""
        return min(self._ledger.step * self._geometry.block_lines, self.orders.end_line)

    def due_us(self, line: int) -> int:
        """When the sensor has finished the lines before that one."""
        return round(min(line, self.orders.end_line) * self._period_us) + self._ledger.slip_us

    def set_window(self, schedule: Schedule) -> None:
        """Processing must end within its budget, and by the close of the first contact that opens after the pass."""
        self.window_us = round(self._profile.budgets.processing_window_s * 1e6)
        pass_us = round(self._header.lines * self._period_us)
        for start_us, end_us in schedule.ending_after(pass_us):
            if start_us >= pass_us:
                self.window_us = min(self.window_us, end_us)
                break

    def order(self, **changes: Any) -> None:
        self._ledger.orders = (*self._ledger.orders[:-1], replace(self.orders, **changes))

    def stop(self, cause: Cause) -> None:
        """No further line is read. Those in hand are finished and sent."""
        if not self._ledger.stopped_by and self.line < self.orders.end_line:
            self._ledger.stopped_by = cause
            self.order(end_line=self.line)
            self._telemetry.event(Event.STOPPED, cause, self.line)

    def check_backlog(self, now_us: int) -> None:
        """Before a paced block is read. What the input buffer could not hold is lost."""
        ledger, capacity = self._ledger, self._profile.source.buffer_lines
        late_us = now_us - self.due_us(self.line + self._geometry.block_lines)
        backlog = min(max(int(late_us / self._period_us), 0), self.orders.end_line - self.line)
        draining = backlog < ledger.backlog_lines
        ledger.backlog_lines = backlog
        self._hold(Cause.LINE_RATE, backlog, capacity * BACKLOG_SHARE, Level.NOMINAL if draining else Level.SKIP)
        self._pressed |= self.orders.level < Level.SKIP and backlog > capacity * BACKLOG_SHARE / 4
        self.order(discard=backlog > capacity)
        if backlog > capacity:
            self._breach(Cause.LINE_RATE, backlog, capacity)

    def check_calls(self, outcomes: Sequence[Outcome]) -> None:
        ledger, budgets = self._ledger, self._profile.budgets
        for outcome in outcomes:
            ledger.count("calls", outcome.head)
            ledger.count("call_us", outcome.head, outcome.work_us)
            if outcome.hung:
                ledger.floor = Level.GATE_ONLY
                self._breach(Cause.WATCHDOG, outcome.latency_us / 1000, budgets.watchdog_ms)
                self._telemetry.event(Event.WORKER_ABANDONED, Cause.WATCHDOG, self.line)
                self._move(max(self.orders.level, Level.GATE_ONLY), Cause.WATCHDOG)
            elif outcome.failed or outcome.nan:
                self._breach(Cause.BACKEND)
            else:
                self._hold(
                    Cause.INFERENCE_LATENCY, outcome.latency_us / 1000, budgets.inference_latency_ms, Level.GATE_ONLY
                )

    def check_alerts(self, oldest_line: int | None) -> None:
        if oldest_line is not None and self._profile.source.paced:
            latency_s = (self._ledger.time_us - self.due_us(oldest_line)) / 1e6
            self._hold(Cause.ALERT_LATENCY, latency_s, self._profile.budgets.alert_latency_s, Level.GATE_ONLY)

    def check_sensor(self, block: Block) -> None:
        ledger, event = self._ledger, self._telemetry.event
        lost = int(block.lost[: block.lines].sum())
        if lost:
            ledger.count("sensor", "lost_lines", lost)
            event(Event.LINES_LOST, Cause.SENSOR, block.first_line, lost)
        for role in block.dead_bands:
            ledger.count("dead_blocks", role)
            ledger.count("sensor", "blind_blocks", role in self._profile.sensor.required_bands)
            event(Event.DEAD_BAND, Cause.SENSOR, block.first_line, self._header.roles.index(role))
        if block.stuck_columns:
            ledger.count("sensor", "stuck_pixels", block.stuck_columns * block.lines)
            event(Event.STUCK_DETECTOR, Cause.SENSOR, block.first_line, block.stuck_columns)

    def check_spool(self) -> None:
        dropped = self._ledger.counted("packets", "dropped")
        if dropped > self._ledger.peaks.get("spool", 0):
            self._breach(Cause.SPOOL, dropped, 0)
            self._ledger.peaks["spool"] = self._ledger.counted("packets", "dropped")

    def review(self, reading: Reading, step_us: int) -> None:
        """At the end of each step: memory and the window, then one step back down the ladder if all has been calm."""
        ledger, limit_mib = self._ledger, self._profile.budgets.memory_mib
        if reading.starved:
            ledger.slip_us += max(reading.time_us - self.due_us(self.line), 0)
        if reading.memory_mib > limit_mib - HEADROOM_MIB and not self.orders.shrunk:
            self.order(shrunk=True)
            self._telemetry.event(Event.MEMORY_LOW, Cause.MEMORY, self.line, reading.memory_mib, limit_mib)
        self._hold(Cause.MEMORY, reading.peak_memory_mib, limit_mib, Level.SKIP)
        samples = self._steps_at_level() - self._geometry.lag  # earlier steps still carried another level's work
        ledger.step_us = ledger.step_us + (step_us - ledger.step_us) // min(samples, 8) if samples > 0 else 0
        self._check_window(reading.time_us)
        ledger.calm_blocks = 0 if self._pressed else ledger.calm_blocks + 1
        if ledger.calm_blocks >= self._profile.responses.recovery_blocks and self.orders.level > ledger.floor:
            self._move(self.orders.level - 1, Cause.NONE)
        self._pressed = False

    def _check_window(self, now_us: int) -> None:
        """Sheds only when behind an even pace and forecast to overrun, so a busy start alone costs nothing."""
        ledger, geometry, window_s = self._ledger, self._geometry, self.window_us / 1e6
        steps = -(-self.orders.end_line // geometry.block_lines) + geometry.lag
        aim_us = self.window_us * (WINDOW_AIM if Cause.PROCESSING_WINDOW in ledger.broken else 1)
        behind = now_us > aim_us * max(ledger.step / steps, WINDOW_GRACE) and self.line < self.orders.end_line
        forecast_us = now_us + (steps - ledger.step) * ledger.step_us if behind else 0
        self._pressed |= behind
        self._hold(Cause.PROCESSING_WINDOW, forecast_us / 1e6, aim_us / 1e6, Level.SKIP)
        ledger.peaks["processing_window"] = now_us / 1e6
        if now_us > self.window_us:
            self._breach(Cause.PROCESSING_WINDOW, now_us / 1e6, window_s)
            if self._profile.responses.processing_window.action != "report":
                self.stop(Cause.PROCESSING_WINDOW)

    def _hold(self, cause: Cause, measured: float, allowed: float, ceiling: Level) -> None:
        ledger, name = self._ledger, cause.name.lower()
        response: Response = getattr(self._profile.responses, name)
        ledger.peaks[name] = max(ledger.peaks.get(name, 0.0), float(measured))
        if measured <= allowed:
            ledger.counts.get("streaks", {}).pop(name, None)
            return
        self._pressed = True
        ledger.count("overruns", name)
        if ledger.count("streaks", name) < response.persistence:
            return
        del ledger.counts["streaks"][name]
        self._breach(cause, measured, allowed)
        # A step up the ladder shows in the readings only once the calls in flight have ended.
        settled = self._steps_at_level() >= min(CALL_DEPTH + 2, ledger.step)
        if response.action == "stop":
            self.stop(cause)
        elif response.action == "degrade" and self.orders.level < ceiling and settled:
            self._move(self.orders.level + 1, cause)

    def _steps_at_level(self) -> int:
        """How many of the latest steps ran at the level now in force."""
        same = [earlier.level == self.orders.level for earlier in reversed(self._ledger.orders[:-1])]
        return [*same, False].index(False)

    def _breach(self, cause: Cause, measured: float = float("nan"), allowed: float = float("nan")) -> None:
        self._ledger.count("broken", cause.name.lower())
        self._telemetry.event(Event.BUDGET_BROKEN, cause, self.line, measured, allowed)

    def _move(self, level: int, cause: Cause) -> None:
        ledger, before = self._ledger, self.orders.level
        if level != before:
            ledger.calm_blocks, ledger.highest_level = 0, max(ledger.highest_level, level)
            self.order(level=level)
            self._telemetry.event(Event.DEGRADED if level > before else Event.RECOVERED, cause, self.line)
