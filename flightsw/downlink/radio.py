"""The radio: queued packets leave by priority, only during contacts, at the link's rate."""

from __future__ import annotations

from typing import BinaryIO, Iterator

from flightsw.downlink.schedule import Schedule
from flightsw.downlink.spool import Spool
from flightsw.downlink.telemetry import Telemetry
from flightsw.environment.faults import Faults
from flightsw.protocol import ccsds, packets
from flightsw.state.run_state import RadioState

FOREVER_US = 1 << 62
_BURST_BYTES = ccsds.OVERHEAD_BYTES + packets.BURST.dtype.itemsize


class Radio:
    def __init__(
        self,
        sink: BinaryIO,
        schedule: Schedule,
        rate_bps: int,
        spool: Spool,
        telemetry: Telemetry,
        state: RadioState,
        faults: Faults,
    ) -> None:
        self.schedule = schedule
        self._sink, self._rate_bps, self._faults = sink, rate_bps, faults
        self._spool, self._telemetry, self._own = spool, telemetry, state

    def advance(self, until_us: int) -> None:
        """Sends what can start by then. Call it before queueing anything newer, so that no packet leaves early."""
        before = self._own.sent
        self._sink.writelines(self._faults.packets(enumerate(self._transmit(until_us), before + 1)))
        if self._own.sent > before:
            self._sink.flush()

    def _transmit(self, until_us: int) -> Iterator[bytes]:
        own = self._own
        for start_us, end_us in self.schedule.ending_after(own.free_us):
            if start_us > until_us or not self._spool.packets:
                break
            if start_us > own.free_us:
                own.free_us, own.busy = start_us, False
            yield from self._transmit_in_contact(start_us, end_us, until_us)
            if own.free_us > until_us:
                return
        if own.free_us < until_us < FOREVER_US:
            own.free_us, own.busy = until_us, False

    def _transmit_in_contact(self, start_us: int, end_us: int, until_us: int) -> Iterator[bytes]:
        own = self._own
        for queue in self._spool.queues:
            while queue.packets:
                packet = queue.peek()
                lead_us = 0 if own.busy else self._duration_us(_BURST_BYTES)
                finish_us = own.free_us + lead_us + self._duration_us(len(packet))
                if own.free_us > until_us or finish_us > end_us:
                    return
                if lead_us:
                    open_s = (own.free_us - start_us) / 1e6
                    yield self._telemetry.make(
                        packets.BURST, own.free_us, rate_bps=self._rate_bps, contact_open_s=open_s
                    )
                queue.pop(len(packet))
                own.sent += 1 + bool(lead_us)
                own.free_us, own.busy = finish_us, True
                yield packet

    def _duration_us(self, size_bytes: int) -> int:
        return -(-size_bytes * 8_000_000 // self._rate_bps)
