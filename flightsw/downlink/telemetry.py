"""Makes packets from the packet table and queues them. Whatever has no room is dropped and counted."""

from __future__ import annotations

from typing import Any

import numpy as np

from flightsw.base.errors import require
from flightsw.base.memory import MIB
from flightsw.config.profile import Profile
from flightsw.downlink.spool import SPILL_BYTES, Spool
from flightsw.passfile import PassHeader
from flightsw.protocol import ccsds, packets
from flightsw.protocol.packets import Cause, Event, Kind, Priority
from flightsw.state.run_state import RunState

#: Scars and the map may fill this share of the spool; the rest is kept for alerts and status.
BULK_SHARE = 0.75
DISK_RESERVE_BYTES = 4 * MIB
#: With no room on disk, each of the alert and status queues may still hold this much in memory.
MEMORY_QUEUE_BYTES = 256 << 10


class Telemetry:
    def __init__(self, profile: Profile, header: PassHeader, pass_number: int, spool: Spool, state: RunState) -> None:
        self.disk_free_bytes = 1 << 60
        self.start_us = None if header.start_time_s is None else round(header.start_time_s * 1e6)
        link = self._link = profile.link
        self._origin_us = 0 if self.start_us is None else self.start_us - link.epoch_posix_s * 1_000_000
        require(0 <= self._origin_us < 4.2e15, "the pass must start within 133 years after link.epoch_posix_s")
        self._apids = link.every_apid()
        self._identity = {
            "format_version": packets.FORMAT_VERSION,
            "spacecraft_id": link.spacecraft_id,
            "pass_number": pass_number,
        }
        self._limit_bytes = profile.budgets.spool_mib * MIB
        self._spool, self._own, self._state = spool, state.telemetry, state

    @property
    def time_us(self) -> int:
        return self._state.loop.time_us

    def capacity(self, kind: Kind) -> int:
        return kind.capacity(self._link.max_packet_bytes)

    def totals(self) -> dict[str, int]:
        """Produced = sent + queued + dropped. What a shared spool brought from earlier runs counts as produced."""
        own = self._own
        return {
            "produced": own.produced,
            "sent": self._state.radio.sent,
            "dropped": own.dropped,
            "queued": self._spool.packets,
        }

    def count_inherited(self) -> None:
        self._own.inherited = self._spool.packets
        self._own.produced += self._own.inherited

    def send(self, kind: Kind, **values: Any) -> None:
        self.send_many(kind, _records(kind, 1, values))

    def send_items(self, kind: Kind, items: np.ndarray, **values: Any) -> None:
        """As many full packets as the items need. A value may be an array, with one element for each packet."""
        capacity = self.capacity(kind)
        records = _records(kind, -(-len(items) // capacity), values)
        records["count"] = np.minimum(len(items) - capacity * np.arange(len(records)), capacity)
        self.send_many(kind, records, items)

    def send_many(self, kind: Kind, records: np.ndarray, items: np.ndarray | None = None) -> None:
        """A packet for each record, followed by its `count` of the items."""
        queue, bulk = self._spool.queues[kind.priority], kind.priority >= Priority.SCAR
        room = self._limit_bytes * (BULK_SHARE if bulk else 1) - self._spool.size_bytes
        on_disk = self.disk_free_bytes > (DISK_RESERVE_BYTES if bulk else SPILL_BYTES)
        if not on_disk:
            room = 0 if bulk else min(room, MEMORY_QUEUE_BYTES - queue.memory_bytes)
        for packet in self._encode(kind, records, items, self.time_us):
            room -= len(packet)
            if room >= 0:
                queue.push(packet)
            else:
                self._own.dropped += 1
        if on_disk and queue.memory_bytes > SPILL_BYTES and not queue.spill():
            self.disk_free_bytes = 0

    def make(self, kind: Kind, time_us: int, **values: Any) -> bytes:
        """A packet that bypasses the queues."""
        return self._encode(kind, _records(kind, 1, values), None, time_us)[0]

    def event(self, event: Event, cause: Cause, line: int, measured: float = np.nan, allowed: float = np.nan) -> None:
        """Every step of the ladder and every command is sent. Other repeats thin out."""
        name = f"{event.name.lower()}.{cause.name.lower()}"
        self._own.events[name] += 1
        occurrences = self._own.events[name]
        routine = event in (Event.RECOVERED, Event.COMMAND_APPLIED)
        if routine or event == Event.DEGRADED or not occurrences & (occurrences - 1):
            values = {"line": line, "measured": measured, "allowed": allowed, "occurrences": occurrences}
            kind = packets.EVENT if routine else packets.ANOMALY
            self.send(kind, event=event, cause=cause, level=self._state.orders.level, **values)

    def _encode(self, kind: Kind, records: np.ndarray, items: np.ndarray | None, time_us: int) -> list[bytes]:
        own, sequences, count = self._own, self._spool.sequences, len(records)
        if not count:
            return []
        for name, value in self._identity.items():
            records[name] = value
        records["product_number"] = np.arange(own.next_product, own.next_product + count)
        own.next_product += count
        own.produced += count
        first_sequence = sequences[kind.priority]
        sequences[kind.priority] += count
        first_message = own.messages[kind.name]
        own.messages[kind.name] += count
        fixed, size, tail = records.tobytes(), records.itemsize, b"" if items is None else items.tobytes()
        ends = [0] * count if items is None else (np.cumsum(records["count"], dtype=int) * items.itemsize).tolist()
        apid, stamp_us = self._apids[kind.priority], self._origin_us + time_us
        return [
            ccsds.encode(
                apid,
                first_sequence + n,
                kind.service,
                kind.subtype,
                stamp_us,
                fixed[n * size : (n + 1) * size] + tail[start:end],
                first_message + n,
            )
            for n, (start, end) in enumerate(zip([0, *ends], ends))
        ]


def _records(kind: Kind, count: int, values: dict[str, Any]) -> np.ndarray:
    """None is NaN. A whole number too large for its field saturates; it never wraps."""
    records = np.zeros(count, kind.dtype)
    for name, value in values.items():
        if isinstance(value, int) and kind.dtype[name].kind == "u":
            value = min(value, (1 << 8 * kind.dtype[name].itemsize) - 1)
        records[name] = np.nan if value is None else value
    return records
