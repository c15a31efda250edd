"""Counts and reports the sensor's faults: lost lines, faulty bands and faulty elements."""

from __future__ import annotations

from collections import Counter

from flightsw.downlink.telemetry import Telemetry
from flightsw.passfile import PassHeader
from flightsw.pipeline.conditioning.health.distrust import Report
from flightsw.protocol.packets import Cause, Event, Fault
from flightsw.state.block import Block
from flightsw.state.run_state import RunState
from flightsw.state.sensor import SensorState
from flightsw.suspects import STILL_FAULTS, BandOffsets, listed


class SensorHealth:
    def __init__(self, header: PassHeader, telemetry: Telemetry, state: SensorState) -> None:
        self._header, self._telemetry, self._own = header, telemetry, state

    def check(self, block: Block, report: Report) -> None:
        own, event = self._own, self._telemetry.event
        if block.lost and (lost := len(block.lost.on_lines(0, block.lines))):
            own.lost_lines += lost
            event(Event.LINES_LOST, Cause.SENSOR, block.first_line, lost)
        for outage in report.outages:
            own.faulty_lines.setdefault(outage.band, Counter())[outage.kind] += outage.end_line - outage.first_line
            kind = Event.DEAD_BAND if outage.kind in (Fault.DEAD, Fault.BLANK) else Event.FAULTY_BAND
            event(kind, Cause.SENSOR, outage.first_line, self._header.roles.index(outage.band))
        for still, kind in ((True, Event.STUCK_DETECTOR), (False, Event.FAULTY_ELEMENT)) if report.suspects else ():
            if elements := sum(each.columns for each in report.suspects if (each.kind in STILL_FAULTS) == still):
                event(kind, Cause.SENSOR, block.first_line, elements)


def health_notes(state: RunState, offsets: BandOffsets) -> list[str]:
    """Returns a sentence for each kind of fault that the sensor had."""
    bands: dict[tuple[Fault, int], list[str]] = {}
    for role, kinds in state.sensor.faulty_lines.items():
        for kind, lines in kinds.items():
            bands.setdefault((kind, lines), []).append(role)
    notes = []
    for (kind, lines), roles in bands.items():
        subject = f"{roles[0]} band was" if len(roles) == 1 else f"{', '.join(roles[:-1])} and {roles[-1]} bands were"
        notes.append(f"The {subject} {kind.name.lower().replace('_', ' ')} on {lines:,} line{'s' * (lines > 1)}.")
    if any(kind == Fault.OUT_OF_REGISTER for kind, _ in bands):
        notes.append("`flightsw-ground calibrate` finds the offsets that bring bands into register.")
    if kinds := Counter(element["kind"] for element in listed(state.health.suspects, offsets)):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        notes.append(f"Some of the sensor's elements are faulty, and their readings were not trusted: {counts}.")
    return notes
