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
from flightsw.state.energy import JOULES_PER_WH
from flightsw.state.ring import Geometry
from flightsw.state.run_state import RunState
from flightsw.supervisor.degradation import Ladder
from flightsw.supervisor.energy import EnergyCounter

#: Shedding starts when the input buffer is this full, and is undone once it is under a quarter of that.
BACKLOG_SHARE = 0.5
#: No work is shed on a forecast until this share of the window, or of the energy, has gone.
FORECAST_GRACE = 0.05
#: Once it has had to shed, a run aims to end within this share of either, since the ladder takes some blocks to act.
FORECAST_AIM = 0.85


class Supervisor:
    def __init__(
        self,
        payload: Payload,
        header: PassHeader,
        geometry: Geometry,
        ladder: Ladder,
        telemetry: Telemetry,
        state: RunState,
        real_clock: bool,
        live: bool,
    ) -> None:
        self._live, self._paced = live, live or payload.profile.source.paced
        self._profile, self._header, self._geometry = payload.profile, header, geometry
        self._period_us = payload.line_period_us(header)
        self._ladder, self._telemetry = ladder, telemetry
        self._own, self._state = state.budgets, state
        self._under_pressure = False  # some budget was near or over its limit in this step
        self.window_us: int | None = None
        timed = real_clock or payload.costs is not None
        self._energy = EnergyCounter(payload.profile, timed, state)
        if self._paced and not timed:
            self._cannot_judge(Cause.INFERENCE_LATENCY, Cause.LINE_RATE, Cause.ALERT_LATENCY, Cause.PROCESSING_WINDOW)

    def due_us(self, line: int) -> int:
        """When the sensor has finished the lines before that one."""
        return round(min(line, self._ladder.orders.end_line) * self._period_us) + self._own.slip_us

    @property
    def head_start_us(self) -> int:
        """How long before the run's clock a live camera began, as far as that has shown."""
        return max(-self._own.slip_us, 0)

    def set_window(self, schedule: Schedule, waited_us: int = 0) -> None:
        """Processing must end within its budget, and by the close of the first contact that opens after the pass.

        If the pass has waited in storage, the window opens when that wait ends. An open-ended pass has none.
        """
        if self._header.open_ended:
            return
        self.window_us = round(self._profile.budgets.processing_window_s * 1e6)
        pass_us = max(round(self._header.lines * self._period_us), waited_us)
        for start_us, end_us in schedule.ending_after(pass_us):
            if start_us >= pass_us:
                self.window_us = min(self.window_us, end_us - waited_us)
                break

    def check_backlog(self, now_us: int) -> None:
        """Runs before a paced block is read. What the input buffer could not hold is lost."""
        ladder, capacity = self._ladder, self._profile.source.buffer_lines
        late_us = now_us - self.due_us(ladder.line + self._geometry.block_lines)
        backlog = min(max(int(late_us / self._period_us), 0), ladder.orders.end_line - ladder.line)
        draining = backlog < self._own.backlog_lines
        self._own.backlog_lines = backlog
        self._check_limit(Cause.LINE_RATE, backlog, capacity * BACKLOG_SHARE, Level.NOMINAL if draining else Level.SKIP)
        self._under_pressure |= ladder.orders.level < Level.SKIP and backlog > capacity * BACKLOG_SHARE / 4
        ladder.order(discard=backlog > capacity)
        if backlog > capacity:
            self._breach(Cause.LINE_RATE, backlog, capacity)

    def check_calls(self, outcomes: Sequence[Outcome]) -> None:
        budgets, own = self._profile.budgets, self._own
        calm_ms = min(own.peaks.get(Cause.INFERENCE_LATENCY, -1), budgets.inference_latency_ms)
        for outcome in outcomes:
            own.calls[outcome.head] += 1
            own.call_us[outcome.head] += outcome.work_us
            latency_ms = outcome.latency_us / 1000
            if outcome.hung:
                self._breach(Cause.WATCHDOG, latency_ms, budgets.watchdog_ms)
                self._telemetry.event(Event.WORKER_ABANDONED, Cause.WATCHDOG, self._ladder.line)
                self._ladder.hold_at(Level.GATE_ONLY, Cause.WATCHDOG)
            elif outcome.failed or outcome.nan:
                self._breach(Cause.BACKEND)
            elif latency_ms > calm_ms or own.streaks:  # otherwise there is nothing to note
                self._check_limit(Cause.INFERENCE_LATENCY, latency_ms, budgets.inference_latency_ms, Level.GATE_ONLY)

    def check_alerts(self, oldest_line: int | None) -> None:
        if oldest_line is not None and self._paced:
            latency_s = (self._state.loop.time_us - self.head_start_us - self.due_us(oldest_line)) / 1e6
            self._check_limit(Cause.ALERT_LATENCY, latency_s, self._profile.budgets.alert_latency_s, Level.GATE_ONLY)

    def check_spool(self) -> None:
        if self._state.telemetry.dropped > self._own.peaks.get(Cause.SPOOL, 0):
            self._breach(Cause.SPOOL, self._state.telemetry.dropped, 0)
            self._own.peaks[Cause.SPOOL] = self._state.telemetry.dropped  # the breach's own event may be dropped too

    def review(self, reading: Reading, step_us: int) -> None:
        """Ends a step: checks memory, the window and energy, then lets the ladder recover if all has been calm."""
        own, ladder, limit_mib = self._own, self._ladder, self._profile.budgets.memory_mib
        if reading.starved:
            late_us = reading.time_us - self.due_us(ladder.line)
            own.slip_us += late_us if self._live else max(late_us, 0)  # a camera that ran ahead would hide a backlog
        if reading.memory_mib > limit_mib - HEADROOM_MIB and not ladder.orders.shrunk:
            ladder.order(shrunk=True)
            self._telemetry.event(Event.MEMORY_LOW, Cause.MEMORY, ladder.line, reading.memory_mib, limit_mib)
        self._check_limit(Cause.MEMORY, reading.peak_memory_mib, limit_mib, Level.SKIP)
        samples = ladder.steps_at_level() - self._geometry.lag  # earlier steps still carried another level's work
        own.step_us = own.step_us + (step_us - own.step_us) // min(samples, 8) if samples > 0 else 0
        self._check_window(reading.time_us)
        self._energy.count(reading, samples)
        self._check_energy()
        ladder.recover(calm=not self._under_pressure)
        self._under_pressure = False

    def _check_window(self, now_us: int) -> None:
        if self.window_us is None:
            self._own.peaks[Cause.PROCESSING_WINDOW] = now_us / 1e6
            return
        self._keep_pace(Cause.PROCESSING_WINDOW, now_us, self._own.step_us, self.window_us, 1e6, Level.SKIP)
        if now_us > self.window_us:
            self._exhausted(Cause.PROCESSING_WINDOW, now_us / 1e6, self.window_us / 1e6)

    def _check_energy(self) -> None:
        """Stops the run while enough energy is left to finish the lines in hand.

        It never skips blocks to save energy, since an idle board draws power too.
        """
        energy, limit_wh = self._own.energy, self._profile.budgets.energy_wh
        if energy.used_j is None:
            self._own.peaks.pop(Cause.ENERGY, None)
            if limit_wh:
                self._cannot_judge(Cause.ENERGY)
            return
        self._own.peaks[Cause.ENERGY] = energy.used_j / JOULES_PER_WH
        if limit_wh:
            limit_j, step = limit_wh * JOULES_PER_WH, self._state.loop.step
            self._keep_pace(Cause.ENERGY, energy.used_j, energy.step_j, limit_j, JOULES_PER_WH, Level.GATE_ONLY)
            steps_in_hand = min(self._geometry.lag + 1, self._steps - step)
            committed_j = energy.used_j + steps_in_hand * max(energy.step_j, energy.used_j / step)
            reading_on = self._ladder.line < self._ladder.orders.end_line
            if (committed_j if reading_on else energy.used_j) > limit_j:
                self._exhausted(Cause.ENERGY, committed_j / JOULES_PER_WH, limit_wh)

    @property
    def _steps(self) -> int:
        """The number of steps in the whole run."""
        return -(-self._ladder.orders.end_line // self._geometry.block_lines) + self._geometry.lag

    def _keep_pace(self, cause: Cause, used: float, per_step: float, limit: float, unit: float, ceiling: Level) -> None:
        """Checks a budget that a pass uses up. The amounts are divided by `unit` to give the profile's unit.

        It sheds only when use is ahead of an even pace and forecast to overrun, so a busy start alone costs nothing.
        """
        ladder, step, steps = self._ladder, self._state.loop.step, self._steps
        aim = limit * (FORECAST_AIM if self._own.breaches[cause] else 1)
        ahead = used > aim * max(step / steps, FORECAST_GRACE) and ladder.line < ladder.orders.end_line
        ahead &= not self._header.open_ended  # there is no end to forecast
        forecast = used + (steps - step) * per_step if ahead else 0
        self._under_pressure |= ahead
        self._check_limit(cause, forecast / unit, aim / unit, ceiling)
        self._own.peaks[cause] = used / unit

    def _exhausted(self, cause: Cause, measured: float, allowed: float) -> None:
        self._breach(cause, measured, allowed)
        if self._response(cause).action != "report":
            self._ladder.stop(cause)

    def _cannot_judge(self, *causes: Cause) -> None:
        self._own.unassessed = tuple(sorted({*self._own.unassessed, *causes}))

    def _response(self, cause: Cause) -> Response:
        return getattr(self._profile.responses, cause.name.lower())

    def _check_limit(self, cause: Cause, measured: float, allowed: float, ceiling: Level) -> None:
        """Takes the budget's response once it has been over its limit often enough in a row."""
        own = self._own
        own.peaks[cause] = max(own.peaks.get(cause, 0.0), float(measured))
        if measured <= allowed:
            own.streaks.pop(cause, 0)
            return
        response = self._response(cause)
        self._under_pressure = True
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
