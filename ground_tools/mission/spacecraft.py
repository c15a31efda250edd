"""Steps through one satellite's events in order: it admits or skips each pass and contact, and flies the unit."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from flightsw.config.payload import Payload
from ground_tools.mission.battery import Battery
from ground_tools.mission.plan import Opportunity, Plan
from ground_tools.mission.pool import Footage, PassPool
from ground_tools.mission.records import PassRecord
from ground_tools.mission.scenario import Power, Scenario
from ground_tools.mission.sky import Contact, Sky
from ground_tools.mission.unit import Unit

GIB = 1 << 30
#: A pass is told of the contacts that open within this time.
_CONTACT_HORIZON_S = 86400
#: Stands in where a scenario has no power section, so that nothing is ever skipped for the battery.
_ENDLESS_POWER = Power(solar_w=1e6, battery_wh=1e6, reserve_share=0)


class Spacecraft:
    def __init__(self, scenario: Scenario, payload: Payload, sky: Sky, plan: Plan, pool: PassPool, unit: Unit) -> None:
        self.sky, self.plan, self.unit, self._pool = sky, plan, unit, pool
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
        self.storage_peak_bytes = self.spool_bytes_at_end = self.ended_s = 0.0
        self.ledger_wh: dict[str, float] = {}  # the battery's, when imaging ends

    @property
    def held_contacts(self) -> list[Contact]:
        missed = set(self.missed_contacts)
        return [contact for contact in self.sky.contacts if contact not in missed]

    def fly(self, progress: Callable[[list], Iterable] = iter) -> None:
        """Flies the plan, and then goes on until the unit holds nothing more or time runs out."""
        sky = self.sky
        ticks_s = [sky.imaging_s, sky.last_s, *(contact.end_s for contact in sky.contacts)]
        events: list[tuple[float, Any]] = [(time_s, None) for time_s in ticks_s]
        events += [(contact.start_s, contact) for contact in sky.contacts]
        events += [(opportunity.start_s, opportunity) for opportunity in self.plan.passes]
        for time_s, event in progress(sorted(events, key=lambda event: event[0])):
            self._advance(time_s)
            if isinstance(event, Opportunity):
                self._image(event)
                self._advance(time_s)
            elif isinstance(event, Contact):
                self._open_contact(event)
            if time_s == sky.imaging_s:
                self.spool_bytes_at_end, self.ledger_wh = self.unit.spool_bytes, self.battery.ledger()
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
        begun = len(self._contacts_before(time_s))
        self.unit.send_until(time_s, list(itertools.islice(self._contacts, begun + 1)))  # the next ends the relay
        self._pay_for_relay()
        self.battery.advance(time_s)
        while self._contacts and self._contacts[0].end_s <= time_s:
            self._contacts.popleft()

    def _pay_for_relay(self) -> None:
        """The radio draws power while it sends on the relay. Like the bus, it goes on when the battery is flat."""
        while self.unit.relay_spells_s:
            self.battery.add_load("radio", *self.unit.relay_spells_s.pop(), self._power.radio_w)

    def _contacts_before(self, time_s: float) -> list[Contact]:
        return list(itertools.takewhile(lambda contact: contact.start_s < time_s, self._contacts))

    def _image(self, opportunity: Opportunity) -> None:
        name = f"pass {len(self.records) + 1} {opportunity.target or ''}".rstrip()
        record = PassRecord(len(self.records), name, opportunity, self._pool.choose(opportunity))
        self.records.append(record)
        start_s, footage = opportunity.start_s, record.footage
        busy = self.unit.free_s > start_s
        own_bytes = 0 if self._paced else footage.size_bytes
        stored_bytes = self.unit.spool_bytes + self._waiting_bytes + busy * self._in_hand_bytes + own_bytes
        if self._paced and busy and not (opportunity.continues and not self._waiting):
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
        self.unit.fly(record, contacts)
        self._waiting_bytes -= record.footage.size_bytes
        self._in_hand_bytes = record.footage.size_bytes
        flown = record.flown
        if flown and flown.energy_wh is not None and flown.ended_s > flown.began_s:
            over_idle_j = 3600 * flown.energy_wh - self._idle_w * flown.processing_s
            watts = over_idle_j / (flown.ended_s - flown.began_s)
            self.battery.add_load("processing", flown.began_s, flown.ended_s, watts)
            self._processing_wh = max(self._processing_wh, flown.energy_wh)
