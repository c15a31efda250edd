"""The simulated radio: queued packets leave by priority, only during contacts, at the link's rate."""

from __future__ import annotations

from typing import Iterator

from flightsw.downlink.encoder import Encoder
from flightsw.downlink.recorder import Recorder
from flightsw.downlink.schedule import Contact, Schedule
from flightsw.downlink.spool import Spool
from flightsw.downlink.spool_state import QUEUED
from flightsw.downlink.telemetry import Telemetry
from flightsw.environment.faults import Faults
from flightsw.protocol import ccsds, packets
from flightsw.protocol.packets import Priority
from flightsw.state.run_state import RadioState

FOREVER_US = 1 << 62
_BURST_BYTES = ccsds.OVERHEAD_BYTES + packets.BURST.dtype.itemsize


class Radio:
    """`rate_bps` is for the contacts that have no rate of their own."""

    def __init__(
        self,
        sink: Recorder,
        schedule: Schedule,
        rate_bps: int,
        spool: Spool,
        maker: Telemetry | Encoder,
        state: RadioState,
        faults: Faults,
    ) -> None:
        self._schedule = schedule
        self._sink, self._rate_bps, self._faults = sink, rate_bps, faults
        self._spool, self._maker, self._own = spool, maker, state
        self._priorities = QUEUED  # those for which the sink has not run out of room
        self._sending = Priority.FIRE

    def use(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def drain(self, until_us: int) -> None:
        """Sends all that the contacts allow, once the pass has made its last packet."""
        self.advance(until_us)

    def advance(self, until_us: int) -> None:
        """Sends what can start by then. Call it before queueing anything newer, so that no packet leaves early."""
        before = self._own.sent
        for packet in self._faults.packets(self._transmit(until_us), before + 1):
            if not self._sink.write(packet, self._sending):
                self._priorities = QUEUED[: self._sending]
                break
        if self._own.sent > before:
            self._spool.record()

    def _transmit(self, until_us: int) -> Iterator[bytes]:
        own, queues = self._own, self._spool.queues
        for contact in self._schedule.contacts_after(own.free_us, self._rate_bps):
            if contact.start_us > until_us or not any(queues[priority].packets for priority in self._priorities):
                break
            whole, before = contact.start_us >= own.free_us, own.sent
            if whole:
                own.free_us, own.busy = contact.start_us, False
            yield from self._transmit_in_contact(contact, until_us)
            if own.free_us > until_us:
                return
            if whole and own.sent == before and self._schedule.endless:  # the next packet will never fit
                break
        if own.free_us < until_us < FOREVER_US:
            own.free_us, own.busy = until_us, False

    def _transmit_in_contact(self, contact: Contact, until_us: int) -> Iterator[bytes]:
        """A packet leaves its queue only after the sink has taken it."""
        own, rate_bps = self._own, contact.rate_bps
        for priority in self._priorities:
            queue, self._sending = self._spool.queues[priority], priority
            while queue.packets:
                packet = queue.peek()
                lead_us = 0 if own.busy else _duration_us(_BURST_BYTES, rate_bps)
                finish_us = own.free_us + lead_us + _duration_us(len(packet), rate_bps)
                if own.free_us > until_us or finish_us > contact.end_us:
                    return
                if lead_us:
                    own.sent += 1
                    open_s = (own.free_us - contact.opened_us) / 1e6
                    yield self._maker.make(packets.BURST, own.free_us, rate_bps=rate_bps, contact_open_s=open_s)
                yield packet
                queue.pop(len(packet))
                own.sent += 1
                own.free_us, own.busy = finish_us, True


def _duration_us(size_bytes: int, rate_bps: int) -> int:
    return -(-size_bytes * 8_000_000 // rate_bps)
