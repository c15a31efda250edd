"""A unit that flies each of the pool's passes once, and from then on reuses its times, energy and packets.

Its spool and radio follow the flight software's rules, but count packets and hold none.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from flightsw.base.memory import MIB
from flightsw.config.payload import Payload
from flightsw.protocol.packets import FIRES, AlertFlag, Priority
from ground_tools.mission.links import Link, links
from ground_tools.mission.pool import PassPool
from ground_tools.mission.records import Flown, PassRecord, Received
from ground_tools.mission.scenario import Relay
from ground_tools.mission.sky import Contact, Sky
from ground_tools.mission.unit import Unit, fly_pass
from ground_tools.sizing.sample import out_of_contact, spooled_packets, spooled_pass

#: The relay carries this priority and those above it.
_LAST_RELAYED = Priority.MARKED
#: Packets other than fire alerts are batched by priority into this many parts of a pass.
_PARTS = 4


class _Batch(NamedTuple):
    """Packets of one priority that are queued together: the pieces of one fire alert, or a part of a pass's others."""

    made_s: float  # after the pass's start, as is acquired_s
    priority: int
    packets: int
    each_bytes: float
    acquired_s: float | None = None  # only an alert has one
    scars_each: float = 0.0


@dataclass(frozen=True)
class _Costs:
    flown: Flown  # of a pass that began at 0
    batches: list[_Batch]


@dataclass(slots=True)
class _Queued:
    made_s: float
    batch: _Batch
    left: int
    record: PassRecord


class CostBook:
    """The costs of each of the pool's passes, which all satellites share."""

    def __init__(self, payload: Payload, pool: PassPool, folder: Path) -> None:
        alerts = replace(payload.profile.alerts, glint_angle_deg=0)  # or one pass's glint would stand for all
        self._payload = replace(payload, profile=replace(out_of_contact(payload.profile), alerts=alerts), contacts=None)
        self._pool, self._folder = pool, folder
        self._costs: dict[Path, _Costs] = {}
        self.spool_limit_bytes = payload.profile.budgets.spool_mib * MIB

    def of(self, record: PassRecord, sky: Sky) -> _Costs:
        path = record.footage.path
        if path not in self._costs:
            out = self._folder / f"costs-{len(self._costs)}"
            summary = fly_pass(record, self._pool, sky, self._payload, out, None, 0)
            flown = replace(Flown.of(summary, 0, summary["timing"]["ended_s"]), number=None)
            self._costs[path] = _Costs(flown, self._batches(out, sky.start_s + record.opportunity.start_s, flown))
        return self._costs[path]

    def _batches(self, run_folder: Path, start_s: float, flown: Flown) -> list[_Batch]:
        epoch_s, fire_bytes = self._payload.profile.link.epoch_posix_s, 0
        parts = defaultdict(list)
        for kind, size_bytes, time_us in spooled_packets(run_folder):
            made_s = min(max(epoch_s + time_us / 1e6 - start_s, 0), flown.ended_s)
            if kind in FIRES:
                fire_bytes += size_bytes
            else:
                parts[int(kind.priority), math.ceil(_PARTS * made_s / flown.ended_s)].append((made_s, size_bytes))
        alerts = spooled_pass(run_folder).alerts
        fires = [alert for alert in alerts if alert.label == "fire"]
        scar_packets = sum(len(part) for (priority, _), part in parts.items() if priority == Priority.SCAR)
        batches = []
        for (priority, _), part in parts.items():
            times_s, sizes = zip(*part, strict=True)
            scars_each = (len(alerts) - len(fires)) / scar_packets if priority == Priority.SCAR else 0
            batches.append(_Batch(max(times_s), priority, len(part), sum(sizes) / len(part), None, scars_each))
        for alert in fires:
            assert alert.acquired_s is not None and alert.unit_delay_s is not None
            priority = Priority.FIRE if alert.tier == "likely" else Priority.POSSIBLE
            if alert.flags & (AlertFlag.GLINT | AlertFlag.STANDING_SOURCE):
                priority = Priority.MARKED
            acquired_s, each_bytes = alert.acquired_s - start_s, fire_bytes / flown.fire_pieces
            made_s = min(acquired_s + alert.unit_delay_s, flown.ended_s)
            batches.append(_Batch(made_s, int(priority), alert.pieces, each_bytes, acquired_s))
        return sorted(batches, key=lambda batch: batch.made_s)


class ReusingUnit(Unit):
    def __init__(self, book: CostBook, sky: Sky, relay: Relay | None) -> None:
        super().__init__(Received())
        self._book, self._sky, self._relay = book, sky, relay
        self._unmade: deque[_Queued] = deque()  # what the passes in hand have yet to put in the spool
        self._queues: list[deque[_Queued]] = [deque() for _ in Priority]
        self._radio_s = 0.0  # the radio is busy, or has had its chance, until then

    def fly(self, record: PassRecord, contacts: Sequence[Contact]) -> None:
        """A pass that has waited has its lines at hand, so it catches up as fast as the unit can work."""
        costs, imaged_s = self._book.of(record, self._sky), record.opportunity.start_s
        began_s, pace = max(imaged_s, self.free_s), costs.flown.processing_s / costs.flown.ended_s
        for batch in costs.batches:
            made_s = max(imaged_s + batch.made_s, began_s + pace * batch.made_s)
            self._unmade.append(_Queued(made_s, batch, batch.packets, record))
        produced = sum(batch.packets for batch in costs.batches)
        self.packets["produced"] += produced
        self.queued_packets += produced
        self.free_s = round(max(imaged_s + costs.flown.ended_s, began_s + costs.flown.processing_s), 6)
        record.flown = replace(costs.flown, began_s=began_s, ended_s=self.free_s)

    def send_until(self, until_s: float, contacts: Sequence[Contact]) -> None:
        for link in links(contacts, self._relay) if self.queued_packets else ():
            if link.start_s >= until_s:
                break
            if link.end_s > self._radio_s:
                self._send_on(link, min(until_s, link.end_s))
        self._admit(until_s)
        self._radio_s = max(self._radio_s, until_s)

    def _send_on(self, link: Link, until_s: float) -> None:
        """Sends by priority what can start by then, and can finish before the link ends."""
        queues = self._queues[: _LAST_RELAYED + 1] if link.relayed else self._queues
        now_s = max(link.start_s, self._radio_s)
        while now_s < until_s:
            self._admit(now_s)
            next_s = min(self._unmade[0].made_s, until_s) if self._unmade else until_s
            sent_s = self._send_burst(queues, link, now_s, next_s)
            if sent_s > now_s:
                self._radio_s = sent_s
                if link.relayed:
                    self.relay_spells_s.append((now_s, sent_s))
            now_s = max(sent_s, next_s)

    def _send_burst(self, queues: list[deque[_Queued]], link: Link, now_s: float, next_s: float) -> float:
        """Starts no packet after `next_s`, when one of higher priority may be made. Returns when the last has left."""
        self._note_spool(now_s)
        while now_s < next_s and (queue := next(filter(None, queues), None)):
            each_s = 8 * queue[0].batch.each_bytes / link.rate_bps
            count = int(min(queue[0].left, math.ceil((next_s - now_s) / each_s), (link.end_s - now_s) / each_s))
            if not count:
                break
            now_s += count * each_s
            self._deliver(queue, count, link, now_s)
        self._note_spool(now_s)
        return now_s

    def _deliver(self, queue: deque[_Queued], count: int, link: Link, sent_s: float) -> None:
        queued, received = self._take(queue, count, "sent"), self.received
        batch, record = queued.batch, queued.record
        received.packets += count
        received.size_bytes += count * batch.each_bytes
        received.scars += count * batch.scars_each
        if batch.acquired_s is not None:
            record.fire_pieces += count
            if not queued.left:
                acquired_s = record.opportunity.start_s + batch.acquired_s
                received.add_alert(record, acquired_s, queued.made_s, link.opened_s, sent_s, link.delay_s)

    def _admit(self, until_s: float) -> None:
        """Queues what has been made by then."""
        if not self._unmade or self._unmade[0].made_s > until_s:
            return
        self._note_spool(self._unmade[0].made_s)
        while self._unmade and self._unmade[0].made_s <= until_s:
            queued = self._unmade.popleft()
            self._queues[queued.batch.priority].append(queued)
            self.spool_bytes += queued.left * queued.batch.each_bytes
            if self.spool_bytes > self._book.spool_limit_bytes:
                self._make_room(queued)
        self.spool_peak_bytes = max(self.spool_peak_bytes, self.spool_bytes)
        self._note_spool(queued.made_s)

    def _make_room(self, newest: _Queued) -> None:
        """Drops the oldest packets of lower priority, and then the newest itself. Status drops its own oldest."""
        own = self._queues[newest.batch.priority]
        while (excess_bytes := self.spool_bytes - self._book.spool_limit_bytes) > 1e-3:
            lowest = next(filter(None, reversed(self._queues)))
            at = -1 if lowest is own and newest.batch.priority != Priority.STATUS else 0
            count = min(lowest[at].left, math.ceil(excess_bytes / lowest[at].batch.each_bytes))
            self._take(lowest, count, "dropped", at)
        flown = newest.record.flown
        if flown and "spool" not in flown.budgets_broken:
            newest.record.flown = replace(flown, status="degraded", budgets_broken=[*flown.budgets_broken, "spool"])

    def _take(self, queue: deque[_Queued], count: int, fate: str, at: int = 0) -> _Queued:
        queued = queue[at]
        queued.left -= count
        if not queued.left:
            del queue[at]
        self.packets[fate] += count
        self.queued_packets -= count
        self.spool_bytes = self.spool_bytes - count * queued.batch.each_bytes if any(self._queues) else 0
        return queued

    def _note_spool(self, time_s: float) -> None:
        """Adds to the history. Points that come within a minute of the last but one take the last one's place."""
        history = self.spool_history
        if len(history) > 1 and time_s - history[-2][0] < 60:
            history.pop()
        history.append((max(time_s, history[-1][0]), self.spool_bytes))
