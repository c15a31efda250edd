"""The budget supervisor: it compares readings with the profile's limits, and takes each budget's response."""

from __future__ import annotations

from typing import Sequence

from flightsw.base.memory import HEADROOM_MIB
from flightsw.config.budgets import Response
from flightsw.config.payload import Payload
from flightsw.downlink.schedule import Schedule
from flightsw.downlink.telemetry import Telemetry
from flightsw.environment.interface import Outcome, Reading
from flightsw.passfile import PassHeader
from flightsw.protocol.packets import Cause, Event, Level
from flightsw.state.ring import Geometry
from flightsw.state.run_state import RunState
from flightsw.supervisor.degradation import Ladder

#: Shedding starts when the input buffer is this full, and is undone once it is under a quarter of that.
BACKLOG_SHARE = 0.5
#: No work is shed on a forecast until this share of the window has gone.
WINDOW_GRACE = 0.05
#: Once it has had to shed, a run aims to end by this share of its window, since the ladder takes some blocks to act.
WINDOW_AIM = 0.85


class Supervisor:
    def __init__(
        self,
        payload: Payload,
        header: PassHeader,
        geometry: Geometry,
        ladder: Ladder,
        telemetry: Telemetry,
        state: RunState,
        real_clock: bool = False,
    ) -> None:
        self._profile, self._header, self._geometry = payload.profile, header, geometry
        self._period_us = payload.line_period_us(header)
        self._ladder, self._telemetry = ladder, telemetry
        self._own, self._state = state.budgets, state
        self._pressed = False  # some budget was near or over its limit in this step
        self.window_us = 0

    def due_us(self, line: int) -> int:
        """When the sensor has finished the lines before that one."""
        return round(min(line, self._ladder.orders.end_line) * self._period_us) + self._own.slip_us

    def set_window(self, schedule: Schedule) -> None:
        """Processing must end within its budget, and by the close of the first contact that opens after the pass."""
        self.window_us = round(self._profile.budgets.processing_window_s * 1e6)
        pass_us = round(self._header.lines * self._period_us)
        for start_us, end_us in schedule.ending_after(pass_us):
            if start_us >= pass_us:
                self.window_us = min(self.window_us, end_us)
                break

    def check_backlog(self, now_us: int) -> None:
        """Runs before a paced block is read. What the input buffer could not hold is lost."""
        ladder, capacity = self._ladder, self._profile.source.buffer_lines
        late_us = now_us - self.due_us(ladder.line + self._geometry.block_lines)
        backlog = min(max(int(late_us / self._period_us), 0), ladder.orders.end_line - ladder.line)
        draining = backlog < self._own.backlog_lines
        self._own.backlog_lines = backlog
        self._hold(Cause.LINE_RATE, backlog, capacity * BACKLOG_SHARE, Level.NOMINAL if draining else Level.SKIP)
        self._pressed |= ladder.orders.level < Level.SKIP and backlog > capacity * BACKLOG_SHARE / 4
        ladder.order(discard=backlog > capacity)
        if backlog > capacity:
            self._breach(Cause.LINE_RATE, backlog, capacity)

    def check_calls(self, outcomes: Sequence[Outcome]) -> None:
        budgets = self._profile.budgets
        for outcome in outcomes:
            self._own.calls[outcome.head] += 1
            self._own.call_us[outcome.head] += outcome.work_us
            latency_ms = outcome.latency_us / 1000
            if outcome.hung:
                self._breach(Cause.WATCHDOG, latency_ms, budgets.watchdog_ms)
                self._telemetry.event(Event.WORKER_ABANDONED, Cause.WATCHDOG, self._ladder.line)
                self._ladder.hold_at(Level.GATE_ONLY, Cause.WATCHDOG)
            elif outcome.failed or outcome.nan:
                self._breach(Cause.BACKEND)
            else:
                self._hold(Cause.INFERENCE_LATENCY, latency_ms, budgets.inference_latency_ms, Level.GATE_ONLY)

    def check_alerts(self, oldest_line: int | None) -> None:
        if oldest_line is not None and self._profile.source.paced:
            latency_s = (self._state.loop.time_us - self.due_us(oldest_line)) / 1e6
            self._hold(Cause.ALERT_LATENCY, latency_s, self._profile.budgets.alert_latency_s, Level.GATE_ONLY)

    def check_spool(self) -> None:
        if self._state.telemetry.dropped > self._own.peaks.get(Cause.SPOOL, 0):
            self._breach(Cause.SPOOL, self._state.telemetry.dropped, 0)
            self._own.peaks[Cause.SPOOL] = self._state.telemetry.dropped  # the breach's own event may be dropped too

    def review(self, reading: Reading, step_us: int) -> None:
        """Ends a step: checks memory and the window, then lets the ladder recover if all has been calm."""
        own, ladder, limit_mib = self._own, self._ladder, self._profile.budgets.memory_mib
        if reading.starved:
            own.slip_us += max(reading.time_us - self.due_us(ladder.line), 0)
        if reading.memory_mib > limit_mib - HEADROOM_MIB and not ladder.orders.shrunk:
            ladder.order(shrunk=True)
            self._telemetry.event(Event.MEMORY_LOW, Cause.MEMORY, ladder.line, reading.memory_mib, limit_mib)
        self._hold(Cause.MEMORY, reading.peak_memory_mib, limit_mib, Level.SKIP)
        samples = ladder.steps_at_level() - self._geometry.lag  # earlier steps still carried another level's work
        own.step_us = own.step_us + (step_us - own.step_us) // min(samples, 8) if samples > 0 else 0
        self._check_window(reading.time_us)
        ladder.recover(calm=not self._pressed)
        self._pressed = False

    def _check_window(self, now_us: int) -> None:
        """Sheds only when behind an even pace and forecast to overrun, so a busy start alone costs nothing."""
        own, ladder, step = self._own, self._ladder, self._state.loop.step
        steps = -(-ladder.orders.end_line // self._geometry.block_lines) + self._geometry.lag
        aim_us = self.window_us * (WINDOW_AIM if own.breaches[Cause.PROCESSING_WINDOW] else 1)
        behind = now_us > aim_us * max(step / steps, WINDOW_GRACE) and ladder.line < ladder.orders.end_line
        forecast_us = now_us + (steps - step) * own.step_us if behind else 0
        self._pressed |= behind
        self._hold(Cause.PROCESSING_WINDOW, forecast_us / 1e6, aim_us / 1e6, Level.SKIP)
        own.peaks[Cause.PROCESSING_WINDOW] = now_us / 1e6
        if now_us > self.window_us:
            self._breach(Cause.PROCESSING_WINDOW, now_us / 1e6, self.window_us / 1e6)
            if self._profile.responses.processing_window.action != "report":
                ladder.stop(Cause.PROCESSING_WINDOW)

    def _hold(self, cause: Cause, measured: float, allowed: float, ceiling: Level) -> None:
        """Takes the budget's response once it has been over its limit often enough in a row."""
        own = self._own
        own.peaks[cause] = max(own.peaks.get(cause, 0.0), float(measured))
        if measured <= allowed:
            del own.streaks[cause]
            return
        response: Response = getattr(self._profile.responses, cause.name.lower())
        self._pressed = True
        own.overruns[cause] += 1
        own.streaks[cause] += 1
        if own.streaks[cause] < response.persistence:
            return
        del own.streaks[cause]
        self._breach(cause, measured, allowed)
        if response.action == "stop":
            self._ladder.stop(cause)
        elif response.action == "degrade":
            self._ladder.shed(cause, ceiling)

    def _breach(self, cause: Cause, measured: float = float("nan"), allowed: float = float("nan")) -> None:
        self._own.breaches[cause] += 1
        self._telemetry.event(Event.BUDGET_BROKEN, cause, self._ladder.line, measured, allowed)
