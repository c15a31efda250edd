"""What a spacecraft asks of its unit, and the unit that flies every pass through the flight loop, spool and radio."""

from __future__ import annotations

import abc
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.downlink.between_passes import send_spool
from flightsw.executive.context import Turn
from flightsw.executive.run_folder import DOWNLINK
from flightsw.executive.startup import run_pass
from ground_tools.mission.ground import Ground
from ground_tools.mission.pool import PassPool
from ground_tools.mission.records import Flown, PassRecord, Received
from ground_tools.mission.sky import Contact, Sky


class Unit(abc.ABC):
    """Times are in seconds after the mission's start."""

    def __init__(self, received: Received) -> None:
        self.received = received
        self.free_s = 0.0
        self.packets = Counter(produced=0, sent=0, dropped=0)
        self.queued_packets = 0
        self.spool_bytes = self.spool_peak_bytes = 0.0
        self.spool_history = [(0.0, 0.0)]
        self.relay_spells_s: list[tuple[float, float]] = []  # when it sent on the relay, until that is paid for

    @abc.abstractmethod
    def fly(self, record: PassRecord, contacts: Sequence[Contact]) -> None:
        """Processes a pass as soon as the unit is free, and fills in the record's `flown`."""

    @abc.abstractmethod
    def send_until(self, until_s: float, contacts: Sequence[Contact]) -> None: ...


def fly_pass(
    record: PassRecord, pool: PassPool, sky: Sky, payload: Payload, out: Path, spool: Path | None, waited_s: float
) -> dict[str, Any]:
    never = threading.Event()  # so that an interrupt ends the whole mission, and not only this pass
    with pool.open(record.footage, sky, record.opportunity, record.name) as reader:
        return run_pass(reader, payload, out, RunOptions(spool=spool), abort=never, turn=Turn(round(1e6 * waited_s)))


class FlyingUnit(Unit):
    """Whatever its radio sends goes to `ground`."""

    def __init__(self, payload: Payload, pool: PassPool, sky: Sky, folder: Path, ground: Ground) -> None:
        super().__init__(ground.received)
        self._payload, self._pool, self._sky, self._folder, self._ground = payload, pool, sky, folder, ground
        self._radio_s = 0.0  # all that could be sent until then has been

    def fly(self, record: PassRecord, contacts: Sequence[Contact]) -> None:
        imaged_s, out, spool = record.opportunity.start_s, self._folder / "run", self._folder / "spool"
        began_s = max(imaged_s, self.free_s)
        self.send_until(began_s, contacts)
        self.spool_history.append((began_s, self.spool_bytes))
        summary = fly_pass(record, self._pool, self._sky, self._hearing(contacts), out, spool, began_s - imaged_s)
        self.free_s = self._radio_s = round(imaged_s + summary["timing"]["ended_s"], 6)
        record.flown = Flown.of(summary, began_s, self.free_s)
        packets = {**summary["packets"], "produced": summary["packets"]["produced"] - summary["packets"]["inherited"]}
        self.spool_peak_bytes = max(self.spool_peak_bytes, packets["spool_peak_bytes"])
        self._ground.expect(summary["pass"]["number"], record, packets["produced"])
        self._deliver(out / DOWNLINK, packets, self.free_s)

    def send_until(self, until_s: float, contacts: Sequence[Contact]) -> None:
        from_s, self._radio_s = self._radio_s, max(self._radio_s, until_s)
        open_now = [contact for contact in contacts if contact.start_s < until_s and contact.end_s > from_s]
        if from_s >= until_s or not open_now or not self.queued_packets:
            return
        self.spool_history.append((max(from_s, open_now[0].start_s), self.spool_bytes))
        downlink, start_s = self._folder / DOWNLINK, self._sky.start_s
        payload, spool = self._hearing(open_now), self._folder / "spool"
        self._deliver(downlink, send_spool(payload, spool, downlink, start_s + from_s, start_s + until_s), until_s)

    def _hearing(self, contacts: Sequence[Contact]) -> Payload:
        start_s = self._sky.start_s
        rows: Any = [(start_s + one.start_s, start_s + one.end_s, one.rate_bps) for one in contacts]
        return replace(self._payload, contacts=rows)

    def _deliver(self, downlink: Path, packets: dict[str, int], time_s: float) -> None:
        self.packets.update({name: packets[name] for name in self.packets})
        self.queued_packets, self.spool_bytes = packets["queued"], packets["spool_bytes"]
        self.spool_history.append((time_s, self.spool_bytes))
        self._ground.take(downlink.read_bytes(), spool_is_empty=not self.queued_packets)
        downlink.unlink()
