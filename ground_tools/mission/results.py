"""mission.json: a mission's figures and ledgers, for the whole fleet and for each satellite."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from flightsw import __version__
from flightsw.base.errors import EXIT_BUDGET, EXIT_OK
from flightsw.base.memory import MIB
from ground_tools.mission.battery import USES
from ground_tools.mission.fire_results import finite, fire_figures, route
from ground_tools.mission.flight import Flight
from ground_tools.mission.records import LATENCY_PARTS, PassRecord
from ground_tools.mission.spacecraft import GIB, Spacecraft
from ground_tools.mission.verdict import limit, notes
from ground_tools.science.intervals import rank_at
from ground_tools.text import iso_time

FORMAT_VERSION = 1
PERCENTILES = {"p50": 50, "p90": 90, "max": 100}
_PACKETS = ("produced", "sent", "dropped")


def results(flight: Flight) -> dict[str, Any]:
    scenario, payload, fleet, pool = flight.scenario, flight.payload, flight.fleet, flight.pool
    powered, profile, costs = bool(scenario.power), payload.profile, payload.costs
    figures = {**fire_figures(flight), **_alerts(flight), **_totals(fleet, powered)}
    limited_by, reason = limit(flight, figures)
    satellites = [{**_totals([craft], powered), **_series(craft, powered)} for craft in fleet]
    assert costs
    return {
        "format_version": FORMAT_VERSION,
        "flightsw_version": __version__,
        "name": scenario.name,
        "start": iso_time(fleet[0].sky.start_s),
        "hours": scenario.hours,
        "simulated_hours": round(max(craft.ended_s for craft in fleet) / 3600, 4),
        "exit_status": EXIT_BUDGET if figures["budgets_broken"] else EXIT_OK,
        "limited_by": limited_by,
        "reason": reason,
        **figures,
        "notes": notes(flight, figures),
        "profile": {
            "name": profile.name,
            "board": profile.board.name,
            "model": payload.bundle.manifest.name,
            "rate_bps": profile.link.rate_bps,
        },
        "sensor": {
            "pixel_size_m": finite(pool.pixel_size_m(pool.longest)),
            "swath_km": finite(pool.swath_m(pool.longest) / 1000),
            "bands": payload.roles(pool.longest.header),
            "pass_s": finite(pool.longest.duration_s),
        },
        "timing": {"source": costs.source, "error_percent": costs.error_percent, "reused": scenario.reuses_passes},
        "scenario": dataclasses.asdict(scenario),
        "satellites": satellites,
        "timeline": {
            "passes": [_pass_row(n, record) for n, craft in enumerate(fleet, 1) for record in craft.records],
            "contacts": [row for n, craft in enumerate(fleet, 1) for row in _contact_rows(n, craft, flight)],
            **{name: satellites[0][name] for name in ("eclipses_s", "battery_wh", "spool_bytes")},
        },
    }


def _totals(fleet: Sequence[Spacecraft], powered: bool) -> dict[str, Any]:
    """Counts and ledgers are summed, and an extreme is that of the worst satellite."""
    records, units = [record for craft in fleet for record in craft.records], [craft.unit for craft in fleet]
    flown = [record.flown for record in records if record.flown]
    skipped = Counter(record.skipped for record in records if record.skipped)
    charges_wh = (wh for craft in fleet for time_s, wh in craft.battery.history if time_s <= craft.sky.imaging_s)
    spool_peak_bytes = max(unit.spool_peak_bytes for unit in units)
    return {
        "passes": len(flown),
        "passes_skipped": skipped.total(),
        "skipped_for": dict(skipped),
        "targets_passed_over": sum(craft.plan.passed_over for craft in fleet),
        "passes_unexamined": sum(not one.examined_fraction for one in flown),
        "budgets_broken": dict(Counter(budget for one in flown for budget in one.budgets_broken)),
        "contacts_missed": sum(len(craft.missed_contacts) for craft in fleet),
        "battery_min_wh": round(min(charges_wh), 4) if powered else None,
        "storage_peak_gib": round(max(spool_peak_bytes, *(craft.storage_peak_bytes for craft in fleet)) / GIB, 6),
        "spool_peak_mib": round(spool_peak_bytes / MIB, 4),
        "spool_at_end_mib": round(max(craft.spool_bytes_at_end for craft in fleet) / MIB, 4),
        "downlink_mib": round(sum(unit.received.size_bytes for unit in units) / MIB, 4),
        "packets": {
            **{name: sum(unit.packets[name] for unit in units) for name in _PACKETS},
            "queued": sum(unit.queued_packets for unit in units),
            "received": sum(unit.received.packets for unit in units),
        },
        "energy_wh": _energy(fleet) if powered else None,
    }


def _energy(fleet: Sequence[Spacecraft]) -> dict[str, Any]:
    """Returns the ledger of the scenario's hours, in which initial + solar + unmet = used + unused + final."""
    ledger = {name: sum(craft.ledger_wh[name] for craft in fleet) for name in fleet[0].ledger_wh}
    entries = {name: wh for name, wh in ledger.items() if name not in USES} | {
        "used": sum(map(ledger.__getitem__, USES))
    }
    return {name: round(wh, 6) for name, wh in entries.items()} | {
        "used_by": {use: round(ledger[use], 6) for use in USES}
    }


def _alerts(flight: Flight) -> dict[str, Any]:
    """Returns the figures of the pool's own fire alerts, from acquisition to receipt.

    An alert that never came down is later than all others, so a percentile that falls among those is None.
    """
    each = [craft.unit.received.alerts for craft in flight.fleet]
    alerts, ends = np.concatenate(each), np.cumsum([len(own) for own in each])
    records = [record for craft in flight.fleet for record in craft.records if record.flown]
    undelivered = sum(record.undelivered_fire_pieces for record in records)
    totals_s, count = np.sum([alerts[part] for part in LATENCY_PARTS], 0), len(alerts) + undelivered
    order = np.argsort(totals_s, kind="stable")
    ranks = {name: rank_at(percent, count) for name, percent in PERCENTILES.items()}
    at = {name: order[rank] if 0 <= rank < len(order) else None for name, rank in ranks.items()}

    def parts_s(index: int) -> dict[str, float | None]:
        return {part: finite(alerts[index][part]) for part in LATENCY_PARTS}

    slowest = None
    if len(alerts):
        alert, satellite = alerts[order[-1]], int(np.searchsorted(ends, order[-1], "right"))
        slowest = {"total_s": finite(totals_s[order[-1]]), "parts_s": parts_s(order[-1])}
        slowest |= route(flight, satellite, int(alert["record"]), alert["acquired"], alert["sent"])
    headers = {record.footage.path: record.footage.header for record in records}.values()
    scars_sought = any("scar" in flight.payload.labels(header) for header in headers)
    scars = round(sum(craft.unit.received.scars for craft in flight.fleet)) if scars_sought else None
    budget_s = flight.payload.profile.budgets.alert_latency_s
    within = round(float((totals_s <= budget_s).sum() / count), 4) if count else None
    return {
        "alert_latency_s": {name: None if index is None else finite(totals_s[index]) for name, index in at.items()},
        "alert_latency_parts_s": {name: None if index is None else parts_s(index) for name, index in at.items()},
        "slowest_alert": slowest,
        "alert_budget_s": budget_s,
        "alerts_within_budget_share": within,
        "alerts": {"fire": len(alerts), "scar": scars, "undelivered_fire_pieces": undelivered},
    }


def _series(craft: Spacecraft, powered: bool) -> dict[str, Any]:
    """Returns what happened when, in seconds after the start."""
    end_s, eclipses = craft.ended_s, craft.sky.eclipses
    return {
        "eclipses_s": np.minimum(eclipses[eclipses[:, 0] < end_s], end_s).round(1).tolist(),
        "battery_wh": [[round(time_s, 1), round(wh, 4)] for time_s, wh in craft.battery.history] if powered else None,
        "flat_spells_s": np.round(craft.battery.flat_spells_s(), 1).tolist() if powered else None,
        "spool_bytes": [[round(time_s, 1), round(size)] for time_s, size in craft.unit.spool_history],
    }


def _contact_rows(satellite: int, craft: Spacecraft, flight: Flight) -> list[dict[str, Any]]:
    """A seeded fire's alert may take a contact that comes after the unit has sent all of its own."""
    sent_s = (
        flight.outcomes.look["sent_s"][flight.outcomes.look["satellite"] == satellite - 1] if flight.outcomes else []
    )
    end_s, missed = max([craft.ended_s, *sent_s]), set(craft.missed_contacts)
    contacts = (contact for contact in craft.sky.contacts if contact.start_s < end_s)
    return [{"satellite": satellite, **contact._asdict(), "missed": contact in missed} for contact in contacts]


def _pass_row(satellite: int, record: PassRecord) -> dict[str, Any]:
    seen = {key: value for key, value in record.opportunity._asdict().items() if key not in ("scene", "continues")}
    row = {"satellite": satellite, "name": record.name, **seen, "duration_s": round(record.footage.duration_s, 6)}
    row["skipped"] = record.skipped
    if record.flown:
        row |= vars(record.flown)
        row |= {"fire_alerts": record.fire_alerts, "undelivered_fire_pieces": record.undelivered_fire_pieces}
    return row
