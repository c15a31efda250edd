"""Carries out the telecommands that reach a running pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from flightsw.config.hot_spots import HotSpots
from flightsw.downlink.radio import Radio
from flightsw.downlink.schedule import Schedule
from flightsw.downlink.telemetry import Telemetry
from flightsw.executive.context import RunContext
from flightsw.pipeline.packetiser.stage import Packetiser
from flightsw.protocol.packets import Cause, Event
from flightsw.state.run_state import UploadState
from flightsw.supervisor.degradation import Ladder
from flightsw.supervisor.limits import Supervisor
from flightsw.telecommands import Abort, Command, LoadContacts, LoadHotSpots, SetThreshold, parameter_id

if TYPE_CHECKING:
    from flightsw.downlink.transmitter import PassRadio


def schedule_in_force(context: RunContext, uploads: UploadState) -> Schedule:
    """The contacts of an uploaded table, or else the profile's."""
    payload = context.payload
    table = payload.contacts if uploads.contacts is None else uploads.contacts
    return Schedule(payload.profile.link.nominal_contacts, table, context.header.start_time_s or 0)


class CommandHandlers:
    def __init__(
        self,
        context: RunContext,
        ladder: Ladder,
        supervisor: Supervisor,
        packetiser: Packetiser,
        radio: Radio | PassRadio,
        telemetry: Telemetry,
        state: UploadState,
    ) -> None:
        self._context, self._ladder, self._supervisor = context, ladder, supervisor
        self._packetiser, self._radio, self._telemetry, self._own = packetiser, radio, telemetry, state

    def obey(self, command: Command) -> None:
        _HANDLERS[type(command)](self, command)

    def _abort(self, _: Abort) -> None:
        self._ladder.stop(Cause.OPERATOR)

    def _set_threshold(self, command: SetThreshold) -> None:
        threshold = self._context.payload.thresholds.get(command.threshold)
        if threshold and threshold.allows(command.value):
            self._ladder.order(thresholds={**self._ladder.orders.thresholds, command.threshold: command.value})
            self._report(command.value, parameter_id(command.threshold))

    def _load_contacts(self, command: LoadContacts) -> None:
        self._own.contacts = command.contacts
        schedule = schedule_in_force(self._context, self._own)
        self._radio.use(schedule)
        self._supervisor.set_window(schedule)
        self._report()

    def _load_hot_spots(self, command: LoadHotSpots) -> None:
        self._own.hot_spots = command.hot_spots
        self._packetiser.hot_spots = HotSpots(command.hot_spots)
        self._report()

    def _report(self, value: float = 0.0, parameter: int = 0) -> None:
        self._telemetry.event(Event.COMMAND_APPLIED, Cause.OPERATOR, self._ladder.line, value, parameter_id=parameter)


_HANDLERS: dict[type, Callable[[CommandHandlers, Any], None]] = {
    Abort: CommandHandlers._abort,
    SetThreshold: CommandHandlers._set_threshold,
    LoadContacts: CommandHandlers._load_contacts,
    LoadHotSpots: CommandHandlers._load_hot_spots,
}
