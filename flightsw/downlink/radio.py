"""The radio: queued packets leave by priority, only during contacts, at the link's rate."""

from __future__ import annotations

from typing import BinaryIO, Iterator

from flightsw.downlink.schedule import Schedule
from flightsw.downlink.spool import Spool
from flightsw.downlink.telemetry import Telemetry
from flightsw.environment.faults import Faults
from flightsw.protocol import ccsds, packets
from flightsw.state.run_state import Ledger

FOREVER_US = 1 << 62
_BURST_BYTES = ccsds.OVERHEAD_BYTES + packets.BURST.dtype.itemsize


class Downlink:
    def __init__(
        self,
        sink: BinaryIO,
        schedule: Schedule,
        rate_bps: int,
        spool: Spool,
        telemetry: Telemetry,
        ledger: Ledger,
        faults: Faults,
    ) -> None:
        self.schedule = schedule
        self._sink, self._rate_bps, self._faults = sink, rate_bps, faults
        self._spool, self._telemetry, self._ledger = spool, telemetry, ledger

    def advance(self, until_us: int) -> None:
        """Sends what can start by then. Call it before queueing anything newer, so that no packet leaves early."""
        before = self._ledger.counted("packets", "sent")
        self._sink.writelines(self._faults.packets(enumerate(self._transmit(until_us), before + 1)))
        if self._ledger.counted("packets", "sent") > before:
            self._sink.flush()

    def _transmit(self, until_us: int) -> Iterator[bytes]:
        ledger = self._ledger
        for start_us, end_us in self.schedule.ending_after(ledger.link_free_us):
            if start_us > until_us or not self._spool.packets:
                break
            if start_us > ledger.link_free_us:
                ledger.link_free_us, ledger.link_busy = start_us, False
            yield from self._transmit_in_contact(start_us, end_us, until_us)
            if ledger.link_free_us > until_us:
                return
        if ledger.link_free_us < until_us < FOREVER_US:
            ledger.link_free_us, ledger.link_busy = until_us, False

    def _transmit_in_contact(self, start_us: int, end_us: int, until_us: int) -> Iterator[bytes]:
        ledger = self._ledger
        for queue in self._spool.queues:
            while queue.packets:
                packet = queue.peek()
                lead_us = 0 if ledger.link_busy else self._duration_us(_BURST_BYTES)
                finish_us = ledger.link_free_us + lead_us + self._duration_us(len(packet))
                if ledger.link_free_us > until_us or finish_us > end_us:
                    return
                if lead_us:
                    open_s = (ledger.link_free_us - start_us) / 1e6
                    yield self._telemetry.make(
                        packets.BURST, ledger.link_free_us, rate_bps=self._rate_bps, contact_open_s=open_s
                    )
                queue.pop(len(packet))
                ledger.count("packets", "sent", 1 + bool(lead_us))
                ledger.link_free_us, ledger.link_busy = finish_us, True
                yield packet

    def _duration_us(self, size_bytes: int) -> int:
        return -(-size_bytes * 8_000_000 // self._rate_bps)
