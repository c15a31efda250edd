"""One pass from first line to last packet: the pipeline under the supervisor, with the radio and the journal."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from flightsw.downlink.housekeeping import RunDescription, StatusReporter
from flightsw.downlink.radio import Radio
from flightsw.downlink.telemetry import Telemetry
from flightsw.environment.interface import Environment, Reading
from flightsw.executive.commands import CommandHandlers, schedule_in_force
from flightsw.executive.context import RunContext
from flightsw.executive.run_folder import RunFolder
from flightsw.executive.summary import Ending
from flightsw.inference.workers import Workers
from flightsw.pipeline.acquisition.stage import Source
from flightsw.pipeline.meter import StageWork
from flightsw.pipeline.packetiser.stage import Packetiser
from flightsw.pipeline.wiring import Pipeline, StepResult
from flightsw.protocol.packets import Cause
from flightsw.state.ring import Ring
from flightsw.state.run_state import RunState
from flightsw.supervisor.degradation import Ladder
from flightsw.supervisor.limits import Supervisor
from flightsw.supervisor.sensor_health import SensorHealth
from flightsw.telecommands import Abort

if TYPE_CHECKING:
    from flightsw.environment.feed import Feed

HOUSEKEEPING_PERIOD_US = 1_000_000
DESCRIPTION_PERIOD_LINES = 4096


class Executive:
    def __init__(
        self,
        context: RunContext,
        source: Source,
        ring: Ring,
        workers: Workers,
        folder: RunFolder,
        state: RunState,
        feed: Feed | None,
    ) -> None:
        payload, header, profile = context.payload, context.header, context.payload.profile
        self._context, self._geometry, self._folder = context, ring.geometry, folder
        self._own, self._state, self._feed = state.loop, state, feed
        self._telemetry = telemetry = Telemetry(profile, header, context.pass_number, folder.spool, state)
        self._packetiser = Packetiser(payload, header, context.ties, ring, telemetry, state)
        self._pipeline = Pipeline(payload, header, source, ring, workers, context.faults, self._packetiser, state)
        self._ladder = Ladder(ring.geometry, profile.responses.recovery_blocks, telemetry, state)
        self._supervisor = Supervisor(
            payload, header, ring.geometry, self._ladder, telemetry, state, context.real_clock, context.opening.live
        )
        self._health = SensorHealth(header, telemetry, state.sensor)
        run = RunDescription(
            context.real_clock, context.profile_sha256, context.opening, context.paced, context.growing
        )
        self._status = StatusReporter(payload, header, context.ties, run, telemetry, state)
        schedule, rate_bps = schedule_in_force(context, state.uploads), profile.link.rate_bps
        self._radio = folder.radio or Radio(
            folder.downlink, schedule, rate_bps, folder.spool, telemetry, state.radio, context.faults
        )
        self._commands = CommandHandlers(
            context, self._ladder, self._supervisor, self._packetiser, self._radio, telemetry, state.uploads
        )
        self._waited_us = context.turn.waited_us if context.turn else 0  # the environment's clock starts after it
        self._supervisor.set_window(schedule, self._waited_us)

    def warm_up(self, environment: Environment) -> None:
        """Refills the pipeline after a restart: repeats the last steps under their orders, and sends nothing."""
        past = self._state.ladder.orders[:-1]
        for index, orders in enumerate(past, self._own.step - len(past)):
            self._pipeline.step(index, orders, environment, repeating=True)
        self._pipeline.tiles.abandoned |= bool(self._state.budgets.breaches[Cause.WATCHDOG])

    def fly(self, environment: Environment, resumed: bool) -> Ending:
        state, geometry = self._state, self._geometry
        if not resumed:
            self._own.time_us = state.radio.free_us = self._waited_us
            self._telemetry.count_inherited()
            self._describe()
            self._checkpoint(environment)
        saved_line = state.packetiser.lines_mapped
        while True:
            reading = self._step(environment)
            if (self._own.step - geometry.lag) * geometry.block_lines >= state.orders.end_line:
                return self._finish(reading)
            due = state.packetiser.lines_mapped - saved_line >= self._context.payload.profile.journal_lines
            if due and self._pipeline.at_boundary and self._telemetry.disk_free_bytes:
                self._checkpoint(environment)
                saved_line = state.packetiser.lines_mapped

    def _step(self, environment: Environment) -> Reading:
        """Waits for a block, runs the pipeline once, then supervises and reports."""
        began_us = self._await_block(environment)
        self._packetiser.oldest_alert_line = None
        result = self._pipeline.step(self._own.step, self._state.orders, environment)
        ended = self._pipeline.end_line < self._state.orders.end_line
        if ended:
            self._ladder.order(end_line=self._pipeline.end_line)
        self._own.step += 1
        self._ladder.carry_forward()

        reading = environment.read(self._ladder.line)
        self._advance(self._waited_us + self._supervisor.head_start_us + reading.time_us)
        self._telemetry.disk_free_bytes = reading.disk_free_bytes
        self._account(result)
        if ended and self._feed and self._feed.failure:
            self._ladder.cut_short(Cause.OPERATOR if Abort() in reading.commands else Cause.SENSOR)
        for command in reading.commands:
            self._commands.obey(command)
        self._supervisor.check_calls(result.outcomes)
        self._supervisor.check_alerts(self._packetiser.oldest_alert_line)
        self._supervisor.review(reading, reading.time_us - began_us)
        self._report(reading)
        self._supervisor.check_spool()
        self._count_stage(StageWork("supervisor", 1, {}, environment.spent("supervisor", 1, {})))
        return reading

    def _describe(self) -> None:
        self._status.describe(self._supervisor.window_us, self._ladder.line)

    def _checkpoint(self, environment: Environment) -> None:
        readings = environment.save()
        self._telemetry.count_drops()
        self._folder.checkpoint(self._state, readings, self._context.resumable)

    def _await_block(self, environment: Environment) -> int:
        """Returns the time at which the step begins. A paced source is waited for; a camera, only by reading it."""
        paced, live = self._context.paced, self._context.opening.live
        arrival_us = self._supervisor.due_us(self._ladder.line + self._geometry.block_lines * (not live))
        began_us = environment.wait_until(arrival_us if paced and not live else 0)
        self._advance(self._supervisor.head_start_us + max(self._waited_us + began_us, arrival_us))
        if paced:
            self._supervisor.check_backlog(began_us)
        return began_us

    def _advance(self, time_us: int) -> None:
        """Moves the run's clock, and the radio with it."""
        self._own.time_us = max(self._own.time_us, time_us)
        self._radio.advance(min(self._own.time_us, self._context.until_us))

    def _account(self, result: StepResult) -> None:
        for work in result.work:
            self._count_stage(work)
        self._health.check(result.arrived, result.report)
        for label, tally in result.judged.tallies.items() if result.judged else ():
            self._own.gates.setdefault(label, Counter()).update(tally)

    def _count_stage(self, work: StageWork) -> None:
        self._own.stage_units[work.stage] += work.units
        self._own.stage_us[work.stage] += work.spent_us
        for kind, amount in work.details.items():
            self._own.details[kind] += amount

    def _report(self, reading: Reading) -> None:
        own, line, orders, spool = self._own, self._ladder.line, self._state.orders, self._folder.spool
        if own.time_us >= own.next_housekeeping_us:
            own.next_housekeeping_us = own.time_us + HOUSEKEEPING_PERIOD_US
            self._status.housekeeping(reading, line, spool.size_bytes)
        if line % DESCRIPTION_PERIOD_LINES < self._geometry.block_lines and line < orders.end_line:
            self._describe()
        self._status.follow_map()
        if orders.shrunk and reading.disk_free_bytes:
            spool.spill()

    def _finish(self, reading: Reading) -> Ending:
        """Queues the last status packets, and sends all that the contacts allow."""
        self._status.housekeeping(reading, self._ladder.line, self._folder.spool.size_bytes)
        self._describe()
        self._status.follow_map(last=True)
        self._supervisor.check_spool()
        self._status.summary(reading.time_us)
        self._radio.drain(self._own.time_us if self._context.turn else self._context.until_us)
        self._telemetry.close()
        self._supervisor.check_spool()
        return Ending(self._supervisor.window_us, self._telemetry.totals(), self._pipeline.tiles.last_error)
