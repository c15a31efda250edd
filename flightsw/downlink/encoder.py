"""Turns records of the packet table into numbered, stamped packets."""

from __future__ import annotations

from typing import Any

import numpy as np

from flightsw.base.errors import require
from flightsw.config.link import Link
from flightsw.protocol import ccsds, packets
from flightsw.protocol.packets import Kind
from flightsw.state.run_state import TelemetryState

#: The pass number of packets that belong to no pass.
NO_PASS = 0


class Encoder:
    """Times are microseconds after `start_us`, a POSIX time. `sequences` has the next count of each priority."""

    def __init__(
        self, link: Link, start_us: int | None, pass_number: int, sequences: list[int], state: TelemetryState
    ) -> None:
        self._origin_us = 0 if start_us is None else start_us - link.epoch_posix_s * 1_000_000
        require(0 <= self._origin_us < 4.2e15, "the pass must start within 133 years after link.epoch_posix_s")
        self._apids, self._sequences, self._own = link.every_apid(), sequences, state
        self._identity = {
            "format_version": packets.FORMAT_VERSION,
            "spacecraft_id": link.spacecraft_id,
            "pass_number": pass_number,
        }

    def make(self, kind: Kind, time_us: int, **values: Any) -> bytes:
        """Returns one packet that has no items."""
        return self.encode(kind, records_of(kind, 1, values), None, time_us)[0]

    def encode(self, kind: Kind, records: np.ndarray, items: np.ndarray | None, time_us: int) -> list[bytes]:
        """Returns a packet for each record, followed by its `count` of the items."""
        own, count = self._own, len(records)
        for name, value in self._identity.items():
            records[name] = value
        records["product_number"] = np.arange(own.next_product, own.next_product + count)
        own.next_product += count
        own.produced += count
        first_sequence = self._sequences[kind.priority]
        self._sequences[kind.priority] += count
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


def records_of(kind: Kind, count: int, values: dict[str, Any]) -> np.ndarray:
    """None is NaN. A whole number too large for its field saturates; it never wraps."""
    records = np.zeros(count, kind.dtype)
    for name, value in values.items():
        if isinstance(value, int) and kind.dtype[name].kind == "u":
            value = min(value, (1 << 8 * kind.dtype[name].itemsize) - 1)
        records[name] = np.nan if value is None else value
    return records
