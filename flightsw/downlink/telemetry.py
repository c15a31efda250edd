"""Makes a pass's packets and queues them. Whatever the spool drops is counted."""

from __future__ import annotations

from typing import Any

import numpy as np

from flightsw.base.memory import MIB
from flightsw.config.profile import Profile
from flightsw.downlink.encoder import Encoder, records_of
from flightsw.downlink.spool import Spool
from flightsw.passfile import PassHeader
from flightsw.protocol import packets
from flightsw.protocol.packets import Cause, Event, Kind
from flightsw.state.run_state import RunState

_MOST_AT_ONCE = 256  # packets, so that a flood of them takes little memory


class Telemetry:
    def __init__(self, profile: Profile, header: PassHeader, pass_number: int, spool: Spool, state: RunState) -> None:
        self.start_us = None if header.start_time_s is None else round(header.start_time_s * 1e6)
        self._encoder = Encoder(profile.link, self.start_us, pass_number, spool.sequences, state.telemetry)
        self._link, self._spool, self._own, self._state = profile.link, spool, state.telemetry, state
        self._disk_free_bytes, self._closed = 1 << 60, False
        spool.set_budget(profile.budgets.spool_mib * MIB, profile.link.max_packet_bytes)

    @property
    def time_us(self) -> int:
        return self._state.loop.time_us

    @property
    def disk_free_bytes(self) -> int:
        """The latest reading of the spool's disk."""
        return self._disk_free_bytes

    @disk_free_bytes.setter
    def disk_free_bytes(self, free_bytes: int) -> None:
        self._disk_free_bytes = free_bytes
        self._spool.set_disk_free(free_bytes)
        self.count_drops()

    def capacity(self, kind: Kind) -> int:
        return kind.capacity(self._link.max_packet_bytes)

    def totals(self) -> dict[str, int]:
        """Produced = sent + queued + dropped.

        What a shared spool brought from earlier runs, and what must be sent again, counts as produced and inherited.
        """
        with self._spool.lock:
            self.count_drops()
            sent, taken_back = self._spool.take_moved()
            self._own.produced += taken_back
            self._own.inherited += taken_back
            self._own.transmitted += sent
            return {
                "produced": self._own.produced,
                "sent": self._state.radio.sent + self._own.transmitted,
                "dropped": self._own.dropped,
                "queued": self._spool.packets,
            }

    def count_inherited(self) -> None:
        with self._spool.lock:
            self._spool.begin_pass()
            self.count_drops()
            self._own.inherited = self._spool.packets + self._own.dropped
            self._own.produced += self._own.inherited

    def send(self, kind: Kind, **values: Any) -> None:
        self.send_many(kind, records_of(kind, 1, values))

    def send_items(self, kind: Kind, items: np.ndarray, **values: Any) -> None:
        """As many full packets as the items need. A value may be an array, with one element for each packet."""
        capacity = self.capacity(kind)
        records = records_of(kind, -(-len(items) // capacity), values)
        records["count"] = np.minimum(len(items) - capacity * np.arange(len(records)), capacity)
        self.send_many(kind, records, items)

    def send_parts(self, kind: Kind, data: bytes, **values: Any) -> None:
        """Sends a text or a picture in as many packets as it needs, each with its `offset` and the `total` size."""
        offsets = np.arange(0, len(data), self.capacity(kind))
        self.send_items(kind, np.frombuffer(data, np.uint8), offset=offsets, total=len(data), **values)

    def send_many(self, kind: Kind, records: np.ndarray, items: np.ndarray | None = None) -> None:
        """A packet for each record, followed by its `count` of the items."""
        for first in range(0, 0 if self._closed else len(records), _MOST_AT_ONCE):
            part = records[first : first + _MOST_AT_ONCE]
            self._spool.offer(kind.priority, self._encoder.encode(kind, part, items, self.time_us))
            if items is not None and first + _MOST_AT_ONCE < len(records):
                items = items[part["count"].sum(dtype=int) :]
            self.count_drops()

    def make(self, kind: Kind, time_us: int, **values: Any) -> bytes:
        """A packet that bypasses the queues."""
        return self._encoder.make(kind, time_us, **values)

    def event(
        self,
        event: Event,
        cause: Cause,
        line: int,
        measured: float = np.nan,
        allowed: float = np.nan,
        parameter_id: int = 0,
    ) -> None:
        """Every step of the ladder and every command is sent. Other repeats thin out."""
        name = f"{event.name.lower()}.{cause.name.lower()}"
        self._own.events[name] += 1
        occurrences = self._own.events[name]
        routine = event in (Event.RECOVERED, Event.COMMAND_APPLIED)
        if routine or event == Event.DEGRADED or not occurrences & (occurrences - 1):
            values = {"line": line, "measured": measured, "allowed": allowed, "occurrences": occurrences}
            kind = packets.EVENT if routine else packets.ANOMALY
            self.send(
                kind, event=event, cause=cause, level=self._state.orders.level, parameter_id=parameter_id, **values
            )

    def close(self) -> None:
        """Ends the pass's packets. What still waits goes to the disk or is dropped, and no more are made."""
        self._spool.settle()
        self.count_drops()
        self._closed = True

    def count_drops(self) -> None:
        self._own.dropped += self._spool.take_dropped()
