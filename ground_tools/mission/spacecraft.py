"""Steps through a mission's events in order of time: it admits or skips each pass and contact, and flies the unit."""

from __future__ import annotations

import itertools
from collections import deque
from dataclasses import dataclass
from typing import Any

from flightsw.config.payload import Payload
from ground_tools.mission.battery import Battery
from ground_tools.mission.plan import Opportunity, Plan
from ground_tools.mission.pool import Footage, PassPool
from ground_tools.mission.scenario import Power, Scenario
from ground_tools.mission.sky import Contact, Sky
from ground_tools.mission.unit import Unit
from ground_tools.progress import track

GIB = 1 << 30
#: A pass is told of the contacts that open within this time.
_CONTACT_HORIZON_S = 86400
#: Stands in where a scenario has no power section, so that nothing is ever skipped for the battery.
_ENDLESS_POWER = Power(solar_w=1e6, battery_wh=1e6, reserve_share=0)


@dataclass
class PassRecord:
    name: str
    opportunity: Opportunity
    footage: Footage
    skipped: str | None = None  # battery, storage or processing
    flown: Flown | None = None


@dataclass(frozen=True)
class Flown:
    """What a mission keeps of a pass's summary."""

    number: int
    began_s: float
    ended_s: float
    processing_s: float
    energy_wh: float | None
    status: str
    budgets_broken: list[str]
    examined_fraction: float | None
    fire_pieces: int


class Spacecraft:
    def __init__(self, scenario: Scenario, payload: Payload, sky: Sky, pool: PassPool, unit: Unit) -> None:
        self._sky, self._pool, self.unit = sky, pool, unit
        self._power, self._paced = scenario.power or _ENDLESS_POWER, payload.profile.source.paced
        self._idle_w, self._busy_w = payload.profile.board.watts or (0.0, 0.0)
        self._storage_bytes = GIB * (1e12 if scenario.storage_gib is None else scenario.storage_gib)
        self._contacts = deque(sky.contacts)  # those that are neither over nor missed
        self._waiting: deque[PassRecord] = deque()
        self._waiting_bytes = self._in_hand_bytes = 0
        self._radio_on_s = self._processing_wh = 0.0
        self.battery = Battery(self._power, self._idle_w, sky.eclipses)
        self.records: list[PassRecord] = []
        self.missed_contacts: list[Contact] = []
        self.storage_peak_bytes = self.spool_bytes_at_end = 0
        self.ended_s = 0.0

    def fly(self, plan: Plan) -> None:
        """Flies the plan, and then goes on until the unit holds nothing more or time runs out."""
        sky = self._sky
        ticks_s = [sky.imaging_s, sky.last_s, *(contact.end_s for contact in sky.contacts)]
        events: list[tuple[float, Any]] = [(time_s, None) for time_s in ticks_s]
        events += [(contact.start_s, contact) for contact in sky.contacts]
        events += [(opportunity.start_s, opportunity) for opportunity in plan.passes]
        for time_s, event in track(sorted(events, key=lambda event: event[0]), "Flying"):
            self._advance(time_s)
            if isinstance(event, Opportunity):
                self._image(event)
                self._advance(time_s)
            elif isinstance(event, Contact):
                self._open_contact(event)
            if time_s <= sky.imaging_s:
                self.spool_bytes_at_end = self.unit.spool_bytes
            idle = not self._waiting and not self.unit.queued_packets and self.unit.free_s <= time_s
            if time_s >= sky.imaging_s and idle:
                break
        self.ended_s = max(time_s, self.unit.free_s)
        self.battery.advance(self.ended_s)
        for record in self._waiting:
            record.skipped = "processing"

    def _advance(self, time_s: float) -> None:
        while self._waiting and self.unit.free_s <= time_s:
            self._process(self._waiting.popleft(), self._contacts_before(time_s + _CONTACT_HORIZON_S))
        self.unit.send_until(time_s, self._contacts_before(time_s))
        self.battery.advance(time_s)
        while self._contacts and self._contacts[0].end_s <= time_s:
            self._contacts.popleft()

    def _contacts_before(self, time_s: float) -> list[Contact]:
        return list(itertools.takewhile(lambda contact: contact.start_s < time_s, self._contacts))

    def _image(self, opportunity: Opportunity) -> None:
        name = f"{len(self.records) + 1} {opportunity.target}" if opportunity.target else str(len(self.records) + 1)
        record = PassRecord(f"pass {name}", opportunity, self._pool.choose(opportunity))
        self.records.append(record)
        start_s, footage = opportunity.start_s, record.footage
        busy = self.unit.free_s > start_s
        own_bytes = 0 if self._paced else footage.size_bytes
        stored_bytes = self.unit.spool_bytes + self._waiting_bytes + busy * self._in_hand_bytes + own_bytes
        if self._paced and busy:
            record.skipped = "processing"
        elif stored_bytes > self._storage_bytes:
            record.skipped = "storage"
        elif not self._has_energy_for(footage):
            record.skipped = "battery"
        else:
            self.battery.add_load("sensor", start_s, start_s + footage.duration_s, self._power.sensor_w)
            self.storage_peak_bytes = max(self.storage_peak_bytes, stored_bytes)
            self._waiting.append(record)
            self._waiting_bytes += footage.size_bytes

    def _has_energy_for(self, footage: Footage) -> bool:
        """Returns whether the battery alone could image this pass, process it and those waiting, and keep its reserve.

        Processing is taken to cost what the costliest pass has so far, or full power for the pass's length.
        """
        power, hours = self._power, footage.duration_s / 3600
        processing_wh = max(self._processing_wh, self._busy_w * hours) * (1 + len(self._waiting))
        needed_wh = (power.bus_w + power.sensor_w) * hours + processing_wh
        return self.battery.charge_wh - needed_wh >= power.reserve_share * power.battery_wh

    def _open_contact(self, contact: Contact) -> None:
        """Turns the radio on for the whole contact, or misses it if the battery, reserve included, cannot pay.

        A contact is never missed during processing, since that pass has already been flown with it.
        """
        start_s = max(contact.start_s, self._radio_on_s)
        needed_wh = self._power.radio_w * max(contact.end_s - start_s, 0) / 3600
        flat = self.battery.charge_wh < needed_wh or self.battery.charge_wh == 0
        if flat and self.unit.free_s <= contact.start_s:
            self._contacts.remove(contact)
            self.missed_contacts.append(contact)
        elif contact.end_s > start_s:
            self.battery.add_load("radio", start_s, contact.end_s, self._power.radio_w)
            self._radio_on_s = contact.end_s

    def _process(self, record: PassRecord, contacts: list[Contact]) -> None:
        began_s = max(record.opportunity.start_s, self.unit.free_s)
        with self._pool.open(record.footage, record.opportunity, record.name) as reader:
            summary = self.unit.fly(reader, record.opportunity.start_s, contacts)
        self._waiting_bytes -= record.footage.size_bytes
        self._in_hand_bytes = record.footage.size_bytes
        ended_s = self.unit.free_s
        processing_s, energy_wh = summary["timing"]["processing_s"], summary["energy"]["used_wh"]
        if energy_wh is not None and ended_s > began_s:
            over_idle_j = 3600 * energy_wh - self._idle_w * processing_s
            self.battery.add_load("processing", began_s, ended_s, over_idle_j / (ended_s - began_s))
            self._processing_wh = max(self._processing_wh, energy_wh)
        record.flown = Flown(
            number=summary["pass"]["number"],
            began_s=began_s,
            ended_s=ended_s,
            processing_s=processing_s,
            energy_wh=energy_wh,
            fire_pieces=summary["alerts"]["fire_pieces"],
            **{key: summary[key] for key in ("status", "budgets_broken", "examined_fraction")},
        )
