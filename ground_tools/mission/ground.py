"""The mission's ground segment: it decodes each pass once it is down, writes its alerts, and keeps their latencies."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from flightsw.executive.run_folder import DOWNLINK
from ground_tools.decode import DecodedPass, receive
from ground_tools.decode.passes import decode_pass
from ground_tools.decode.records import Packet
from ground_tools.products.series import SeriesWriter

#: From an alert's acquisition to its receipt: behind other passes, on the unit, until a contact, and within it.
LATENCY_PARTS = ("queue", "processing", "contact_wait", "link")


@dataclass
class _Awaited:
    packets: int
    began_s: float  # when the unit started on it, in POSIX seconds
    received: dict[int, Packet] = field(default_factory=dict)


class Ground:
    def __init__(self, downlink: BinaryIO, series: SeriesWriter, spacecraft_id: int) -> None:
        self._downlink, self._series, self._spacecraft_id = downlink, series, spacecraft_id
        self._awaited: dict[int, _Awaited] = {}  # in the order flown
        self._latencies_s = array("d")
        self.packets = self.downlink_bytes = self.fire_pieces = self.scars = 0
        self.fires: dict[int, int] = {}  # by pass number

    @property
    def latencies_s(self) -> np.ndarray:
        """A row for each fire alert, with a column for each of LATENCY_PARTS."""
        return np.array(self._latencies_s).reshape(-1, len(LATENCY_PARTS))

    def expect(self, pass_number: int, packets: int, began_s: float) -> None:
        self._awaited[pass_number] = _Awaited(packets, began_s)

    def take(self, data: bytes, spool_is_empty: bool) -> None:
        """Receives whole bursts, and decodes the oldest passes of which no more can come."""
        self._downlink.write(data)
        reception = receive(data, DOWNLINK)
        self.packets += reception.intact_packets
        self.downlink_bytes += len(data)
        for (_, number), products in reception.passes.items():
            if number in self._awaited:
                self._awaited[number].received.update(products)
        for number, awaited in list(self._awaited.items()):
            if not spool_is_empty and len(awaited.received) < awaited.packets:
                break
            self._decode(number)

    def finish(self) -> None:
        """Decodes whatever has come of the passes that are still partly on board."""
        for number in list(self._awaited):
            self._decode(number)

    def _decode(self, number: int) -> None:
        awaited = self._awaited.pop(number)
        if awaited.received:
            decoded = decode_pass((self._spacecraft_id, number), awaited.received, DOWNLINK)
            self._series.add(decoded)
            self._count(decoded, awaited.began_s)

    def _count(self, decoded: DecodedPass, began_s: float) -> None:
        fires = [alert for alert in decoded.alerts if alert.label == "fire"]
        self.fires[decoded.pass_number] = len(fires)
        self.scars += len(decoded.alerts) - len(fires)
        for alert in fires:
            assert alert.acquired_s is not None and alert.unit_delay_s is not None
            # On a very fast link, rounding can date a receipt before its packet was made, which leaves these unknown.
            waits_s = (alert.contact_wait_s or 0.0, alert.link_s or 0.0)
            queue_s = min(max(began_s - alert.acquired_s, 0), alert.unit_delay_s)
            self._latencies_s.extend((queue_s, alert.unit_delay_s - queue_s, *waits_s))
            self.fire_pieces += alert.pieces
