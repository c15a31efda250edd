"""The ground segment of a mission that flies every pass: it decodes each once it is down, and writes its alerts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import BinaryIO

from flightsw.executive.run_folder import DOWNLINK
from ground_tools.decode import receive
from ground_tools.decode.passes import decode_pass
from ground_tools.decode.records import Packet
from ground_tools.mission.records import PassRecord, Received
from ground_tools.products.series import SeriesWriter


@dataclass
class _Awaited:
    record: PassRecord
    packets: int
    received: dict[int, Packet] = field(default_factory=dict)


class Ground:
    def __init__(self, downlink: BinaryIO, series: SeriesWriter, spacecraft_id: int, start_s: float) -> None:
        self._downlink, self._series, self._spacecraft_id, self._start_s = downlink, series, spacecraft_id, start_s
        self._awaited: dict[int, _Awaited] = {}  # in the order flown
        self.received = Received()

    def expect(self, pass_number: int, record: PassRecord, packets: int) -> None:
        self._awaited[pass_number] = _Awaited(record, packets)

    def take(self, data: bytes, spool_is_empty: bool) -> None:
        """Receives whole bursts, and decodes the oldest passes of which no more can come."""
        self._downlink.write(data)
        reception = receive(data, DOWNLINK)
        self.received.packets += reception.intact_packets
        self.received.size_bytes += len(data)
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
        if not awaited.received:
            return
        decoded = decode_pass((self._spacecraft_id, number), awaited.received, DOWNLINK)
        self._series.add(decoded)
        fires = [alert for alert in decoded.alerts if alert.label == "fire"]
        self.received.scars += len(decoded.alerts) - len(fires)
        for alert in fires:
            assert alert.acquired_s is not None and alert.unit_delay_s is not None
            acquired_s = alert.acquired_s - self._start_s
            made_s = acquired_s + alert.unit_delay_s
            # On a very fast link, rounding can date a receipt before its packet was made, which leaves these unknown.
            opened_s = made_s + (alert.contact_wait_s or 0)
            self.received.add_alert(awaited.record, acquired_s, made_s, opened_s, opened_s + (alert.link_s or 0))
            awaited.record.fire_pieces += alert.pieces
