"""One pass from first line to last packet: the pipeline under the supervisor, with the radio and the journal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

from flightsw.config.hot_spots import HotSpots
from flightsw.config.payload import Payload
from flightsw.downlink.housekeeping import StatusReporter
from flightsw.downlink.radio import FOREVER_US, Downlink
from flightsw.downlink.schedule import Schedule
from flightsw.downlink.telemetry import Telemetry
from flightsw.environment.faults import Faults
from flightsw.environment.interface import Command, Environment, Reading
from flightsw.executive.run_folder import RunFolder
from flightsw.geolocation import TiePoints
from flightsw.inference.workers import Workers
from flightsw.passfile import PassHeader, Strip
from flightsw.pipeline.packetiser import Packetiser
from flightsw.pipeline.wiring import Pipeline, StepResult
from flightsw.protocol.packets import Cause, Event
from flightsw.state.ring import Ring
from flightsw.state.run_state import Ledger, Orders
from flightsw.supervisor.limits import Supervisor

HOUSEKEEPING_PERIOD_US = 1_000_000
DESCRIPTION_PERIOD_LINES = 4096


@dataclass(frozen=True)
class RunContext:
    """What one flight is given."""

    payload: Payload
    header: PassHeader
    ties: TiePoints | None
    pass_number: int
    faults: Faults
    real_clock: bool
    until_us: int = FOREVER_US  # the radio stops here


class Flight:
    def __init__(
        self,
        context: RunContext,
        strips: Iterator[Strip],
        ring: Ring,
        workers: Workers,
        folder: RunFolder,
        ledger: Ledger,
    ) -> None:
        payload, header = context.payload, context.header
        self._context, self._geometry, self._folder, self.ledger = context, ring.geometry, folder, ledger
        self.telemetry = telemetry = Telemetry(payload.profile, header, context.pass_number, folder.spool, ledger)
        self.pipeline = Pipeline(payload, header, strips, ring, workers, context.faults)
        self.supervisor = Supervisor(payload, header, ring.geometry, telemetry, ledger)
        self._packetiser = Packetiser(payload, header, context.ties, ring, telemetry, ledger)
        self._status = StatusReporter(payload, header, context.ties, context.real_clock, telemetry, ledger)
        rate_bps = payload.profile.link.rate_bps
        self._downlink = Downlink(
            folder.downlink, self._schedule(), rate_bps, folder.spool, telemetry, ledger, context.faults
        )
        self.supervisor.set_window(self._downlink.schedule)

    def warm_up(self, environment: Environment) -> None:
        """Refills the pipeline after a restart: repeats the last steps under their orders, and sends nothing."""
        past = self.ledger.orders[:-1]
        for index, orders in enumerate(past, self.ledger.step - len(past)):
            self.pipeline.step(index, orders, environment, None)
        self.pipeline.tiles.abandoned |= bool(self.ledger.counted("broken", "watchdog"))

    def fly(self, environment: Environment, resumed: bool) -> Reading:
        ledger, geometry, supervisor = self.ledger, self._geometry, self.supervisor
        if not resumed:
            ledger.count("packets", "produced", ledger.count("packets", "inherited", self._folder.spool.packets))
            self._status.describe(supervisor.window_us)
            self._folder.checkpoint(ledger, environment.save())
        saved_line = ledger.lines_mapped
        while True:
            reading = self._step(environment)
            if (ledger.step - geometry.lag) * geometry.block_lines >= supervisor.orders.end_line:
                break
            due = ledger.lines_mapped - saved_line >= self._context.payload.profile.journal_lines
            if due and self._packetiser.at_boundary and self.telemetry.disk_free_bytes:
                self._folder.checkpoint(ledger, environment.save())
                saved_line = ledger.lines_mapped
        self._status.housekeeping(reading, supervisor.line, self._folder.spool.size_bytes)
        self._status.describe(supervisor.window_us)
        supervisor.check_spool()
        self._status.summary(reading.time_us)
        self._downlink.advance(self._context.until_us)
        return reading

    def _step(self, environment: Environment) -> Reading:
        ledger, supervisor, block_lines = self.ledger, self.supervisor, self._geometry.block_lines
        paced, arrival_us = self._context.payload.profile.source.paced, supervisor.due_us(supervisor.line + block_lines)
        began_us = environment.wait_until(arrival_us if paced else 0)
        self._advance(max(began_us, arrival_us))
        if paced:
            supervisor.check_backlog(began_us)

        self._packetiser.oldest_alert_line = None
        orders: Orders = supervisor.orders
        result = self.pipeline.step(ledger.step, orders, environment, self._packetiser)
        ledger.step += 1
        ledger.orders = (*ledger.orders[-self._geometry.history :], orders)

        reading = environment.read(supervisor.line)
        self._advance(reading.time_us)
        self.telemetry.disk_free_bytes = reading.disk_free_bytes
        self._account(result)
        for command in reading.commands:
            self._obey(command)
        supervisor.check_calls(result.outcomes)
        supervisor.check_alerts(self._packetiser.oldest_alert_line)
        supervisor.review(reading, reading.time_us - began_us)
        self._report(reading)
        supervisor.check_spool()
        ledger.count("stage_units", "supervisor")
        ledger.count("stage_us", "supervisor", environment.spent("supervisor", 1))
        return reading

    def _advance(self, time_us: int) -> None:
        """Moves the mission's clock, and the radio with it."""
        self.ledger.time_us = max(self.ledger.time_us, time_us)
        self._downlink.advance(min(self.ledger.time_us, self._context.until_us))

    def _account(self, result: StepResult) -> None:
        ledger = self.ledger
        for stage, units, spent_us in result.stage_work:
            ledger.count("stage_units", stage, units)
            ledger.count("stage_us", stage, spent_us)
        if result.judged:
            self.supervisor.check_sensor(result.judged)
            for label, tally in result.judged.tallies.items():
                for name, pixels in tally.items():
                    ledger.count(f"gate.{label}", name, pixels)

    def _report(self, reading: Reading) -> None:
        ledger, line, spool = self.ledger, self.supervisor.line, self._folder.spool
        if ledger.time_us >= ledger.next_housekeeping_us:
            ledger.next_housekeeping_us = ledger.time_us + HOUSEKEEPING_PERIOD_US
            self._status.housekeeping(reading, line, spool.size_bytes)
        if line % DESCRIPTION_PERIOD_LINES < self._geometry.block_lines and line < self.supervisor.orders.end_line:
            self._status.describe(self.supervisor.window_us)
        if self.supervisor.orders.shrunk and reading.disk_free_bytes:
            spool.spill()

    def _obey(self, command: Command) -> None:
        ledger, supervisor, name = self.ledger, self.supervisor, command["name"]
        if name == "abort":
            supervisor.stop(Cause.OPERATOR)
            return
        if name == "set_threshold":
            threshold = self._context.payload.profile.thresholds.get(command["threshold"])
            if not (threshold and threshold.allows(command["value"])):
                return
            supervisor.order(thresholds={**supervisor.orders.thresholds, command["threshold"]: command["value"]})
        elif name == "load_contacts":
            ledger.contacts = command["contacts"]
            self._downlink.schedule = self._schedule()
            supervisor.set_window(self._downlink.schedule)
        elif name == "load_hot_spots":
            ledger.hot_spots = command["hot_spots"]
            self._packetiser.hot_spots = HotSpots(command["hot_spots"])
        self.telemetry.event(Event.COMMAND_APPLIED, Cause.OPERATOR, supervisor.line, command.get("value", float("nan")))

    def _schedule(self) -> Schedule:
        payload = self._context.payload
        table = payload.contacts if self.ledger.contacts is None else self.ledger.contacts
        return Schedule(payload.profile.link.nominal_contacts, table, self._context.header.start_time_s or 0)
