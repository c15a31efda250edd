"""Counts and reports the sensor's faults: lost lines, dead bands and stuck detectors."""

from __future__ import annotations

from flightsw.config.sensor import Sensor
from flightsw.downlink.telemetry import Telemetry
from flightsw.passfile import PassHeader
from flightsw.protocol.packets import Cause, Event
from flightsw.state.block import Block
from flightsw.state.run_state import SensorState


class SensorHealth:
    def __init__(self, sensor: Sensor, header: PassHeader, telemetry: Telemetry, state: SensorState) -> None:
        self._sensor, self._header, self._telemetry, self._own = sensor, header, telemetry, state

    def check(self, block: Block) -> None:
        own, event = self._own, self._telemetry.event
        lost = int(block.lost[: block.lines].sum())
        if lost:
            own.lost_lines += lost
            event(Event.LINES_LOST, Cause.SENSOR, block.first_line, lost)
        for role in block.dead_bands:
            own.dead_blocks[role] += 1
            own.blind_blocks += role in self._sensor.required_bands
            event(Event.DEAD_BAND, Cause.SENSOR, block.first_line, self._header.roles.index(role))
        if block.stuck_columns:
            own.stuck_pixels += block.stuck_columns * block.lines
            event(Event.STUCK_DETECTOR, Cause.SENSOR, block.first_line, block.stuck_columns)
