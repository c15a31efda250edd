"""mission.json: a mission's figures, its ledgers, and what limits the design."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from typing import Any

import numpy as np

from flightsw import __version__
from flightsw.base.errors import EXIT_BUDGET, EXIT_OK
from flightsw.base.memory import MIB
from flightsw.config.payload import Payload
from ground_tools.mission.battery import Battery
from ground_tools.mission.ground import LATENCY_PARTS, Ground
from ground_tools.mission.plan import Plan
from ground_tools.mission.scenario import Scenario
from ground_tools.mission.sky import Sky
from ground_tools.mission.spacecraft import GIB, PassRecord, Spacecraft
from ground_tools.mission.wording import duration
from ground_tools.text import counted, iso_time

FORMAT_VERSION = 1
PERCENTILES = {"p50": 50, "p90": 90, "max": 100}
#: Enough orbits that the energy of an unfinished one does not decide the balance.
_HOURS_FOR_A_TREND = 12
_SKIPPED = {
    "battery": "the battery would have fallen below its reserve",
    "storage": "storage was full",
    "processing": "the unit was still busy with earlier passes",
}
#: For each part of the latency, what limits a design in which it is the largest, and the part in words.
_SLOWEST = {
    "queue": ("processing", "waiting behind earlier passes"),
    "processing": ("processing", "being processed"),
    "contact_wait": ("contacts", "waiting for a station"),
    "link": ("downlink", "waiting for the link to carry earlier packets"),
}


def results(
    scenario: Scenario, payload: Payload, sky: Sky, plan: Plan, spacecraft: Spacecraft, ground: Ground
) -> dict[str, Any]:
    records, unit, profile, costs = spacecraft.records, spacecraft.unit, payload.profile, payload.costs
    flown = [record.flown for record in records if record.flown]
    skipped = Counter(record.skipped for record in records if record.skipped)
    broken = Counter(budget for one in flown for budget in one.budgets_broken)
    undelivered = sum(one.fire_pieces for one in flown) - ground.fire_pieces
    latency_s, parts_s = _latency(ground.latencies_s, undelivered)
    battery = spacecraft.battery if scenario.power else None
    scars_sought = any("scar" in payload.labels(record.footage.header) for record in records if record.flown)
    scars = ground.scars if scars_sought else None
    figures = {
        "passes": len(flown),
        "passes_skipped": skipped.total(),
        "alert_latency_s": latency_s,
        "spool_peak_mib": round(unit.spool_peak_bytes / MIB, 4),
        "battery_min_wh": battery and round(min(charge_wh for _, charge_wh in battery.history), 4),
        "skipped_for": dict(skipped),
        "targets_passed_over": plan.passed_over,
        "alert_latency_parts_s": parts_s,
        "alerts": {"fire": len(ground.latencies_s), "scar": scars, "undelivered_fire_pieces": undelivered},
        "passes_unexamined": sum(not one.examined_fraction for one in flown),
        "budgets_broken": dict(broken),
        "contacts_missed": len(spacecraft.missed_contacts),
        "storage_peak_gib": round(max(spacecraft.storage_peak_bytes, unit.spool_peak_bytes) / GIB, 6),
        "spool_at_end_mib": round(spacecraft.spool_bytes_at_end / MIB, 4),
        "downlink_mib": round(ground.downlink_bytes / MIB, 4),
        "packets": {**unit.packets, "queued": unit.queued_packets, "received": ground.packets},
        "energy_wh": battery and _energy(battery),
    }
    limited_by, reason = _limit(figures, scenario.hours)
    assert costs
    return {
        "format_version": FORMAT_VERSION,
        "flightsw_version": __version__,
        "name": scenario.name,
        "start": iso_time(sky.start_s),
        "hours": scenario.hours,
        "simulated_hours": round(spacecraft.ended_s / 3600, 4),
        "exit_status": EXIT_BUDGET if broken else EXIT_OK,
        "limited_by": limited_by,
        "reason": reason,
        **figures,
        "notes": _notes(scenario, payload, figures, records),
        "profile": {"name": profile.name, "board": profile.board.name, "model": payload.bundle.manifest.name},
        "timing": {"source": costs.source, "error_percent": costs.error_percent},
        "scenario": dataclasses.asdict(scenario),
        "timeline": _timeline(sky, spacecraft, ground, battery),
    }


def _latency(parts_s: np.ndarray, undelivered: int) -> tuple[dict[str, float | None], dict[str, Any]]:
    """Returns each percentile of the fire alerts' latency, and the parts of the alert that stands at it.

    An alert that never came down is later than all others, so a percentile that falls among those is None.
    """
    ranked = parts_s[np.argsort(parts_s.sum(1), kind="stable")]
    totals: dict[str, float | None] = dict.fromkeys(PERCENTILES)
    parts: dict[str, Any] = dict.fromkeys(PERCENTILES)
    for name, percent in PERCENTILES.items():
        rank = math.ceil(percent * (len(ranked) + undelivered) / 100)
        if 0 < rank <= len(ranked):
            totals[name] = round(float(ranked[rank - 1].sum()), 3)
            parts[name] = dict(zip(LATENCY_PARTS, ranked[rank - 1].round(3).tolist(), strict=True))
    return totals, parts


def _energy(battery: Battery) -> dict[str, Any]:
    """Returns the ledger, in which initial + solar + unmet = used + unused + final."""
    entries = {"initial": battery.initial_wh, "solar": battery.solar_wh, "unmet": battery.unmet_wh}
    entries |= {"used": sum(battery.used_wh.values()), "unused": battery.unused_wh, "final": battery.charge_wh}
    used_by = {use: round(wh, 6) for use, wh in battery.used_wh.items()}
    return {**{name: round(wh, 6) for name, wh in entries.items()}, "used_by": used_by}


def _limit(figures: dict[str, Any], hours: float) -> tuple[str | None, str]:
    """Returns what limits the design, and why: first whatever loses ground or alerts, then whatever delays them."""
    flown, packets, broken = figures["passes"], figures["packets"], figures["budgets_broken"]
    if figures["skipped_for"]:
        cause, count = max(figures["skipped_for"].items(), key=lambda item: item[1])
        return cause, f"Skipped {count:,} of {counted(flown + figures['passes_skipped'], 'pass')}: {_SKIPPED[cause]}."
    energy = figures["energy_wh"]
    if energy and (energy["unmet"] or figures["contacts_missed"]):
        return "battery", "The battery ran too low for the spacecraft's own loads or its radio."
    if energy and hours >= _HOURS_FOR_A_TREND and energy["used"] > energy["solar"]:
        ledger = f"The loads took {energy['used']:,.0f} Wh and the array made {energy['solar']:,.0f}"
        return "battery", f"{ledger}, so the battery will run flat."
    if not flown:
        return None, "The plan has no pass in this time."
    if shed := {budget: count for budget, count in broken.items() if budget != "spool"}:
        budget, count = max(shed.items(), key=lambda item: item[1])
        return "processing", f"{count:,} of {flown:,} passes broke the budget of {budget.replace('_', ' ')}."
    if not packets["sent"]:
        return "contacts", "No packet came down: no station was in view for long enough."
    if packets["dropped"] or packets["queued"]:
        lost = f"{packets['dropped']:,} packets were dropped from a full spool, and {packets['queued']:,} never left it"
        return "downlink", f"{lost}."
    parts = figures["alert_latency_parts_s"]["p90"]
    if parts is None and figures["passes_unexamined"] == flown:
        return None, "No pass examined any ground, so neither fire nor latency was assessed."
    if parts is None:
        return None, "Every pass was flown and sent whole, but no fire was seen, so latency was not assessed."
    slowest = max(parts, key=parts.get)
    cause, words = _SLOWEST[slowest]
    share = f"{math.floor(100 * parts[slowest] / (sum(parts.values()) or 1))}% of its {duration(sum(parts.values()))}"
    return cause, f"Nothing was lost. At the 90th percentile, an alert spends {share} {words}."


def _notes(scenario: Scenario, payload: Payload, figures: dict[str, Any], records: list[PassRecord]) -> list[str]:
    unmet_wh = figures["energy_wh"]["unmet"] if scenario.power else 0
    undelivered = figures["alerts"]["undelivered_fire_pieces"]
    missed, unexamined = figures["contacts_missed"], figures["passes_unexamined"]
    flown = [record.flown for record in records if record.flown]
    degraded = sum(one.status == "degraded" and not one.budgets_broken for one in flown)
    wrongly_lit = sum(record.footage.header.night == record.opportunity.daylight for record in records if record.flown)
    notes = ["The passes come from a pool, so the alerts' places and times are simulated."]
    if len(figures["skipped_for"]) > 1:  # a single cause is the mission's `reason`
        notes += [f"Skipped {counted(n, 'pass')}: {_SKIPPED[cause]}." for cause, n in figures["skipped_for"].items()]
    notes += [f"{counted(n, 'pass')} broke the {name} budget." for name, n in figures["budgets_broken"].items()]
    conditions = {
        "The scenario has no power section, so the battery was not assessed.": not scenario.power,
        f"The battery went flat, and the loads lacked {unmet_wh:.3g} Wh.": unmet_wh,
        f"A flat battery cost {counted(missed, 'contact')}.": missed,
        f"{counted(unexamined, 'pass')} examined no ground, as happens under cloud or with no readings.": unexamined,
        f"{counted(degraded, 'pass')} ended degraded by a fault in the sensor's data.": degraded,
        f"{counted(undelivered, 'fire packet')} never came down; each counts as later than any that did.": undelivered,
        f"The pool lacks a pass by day or by night, so the other stood in {counted(wrongly_lit, 'time')}.": wrongly_lit,
    }
    headers = {record.footage.path: record.footage.header for record in records if record.flown}.values()
    caveats = (note for header in headers for note in payload.caveats(header) if "weakens" in note)
    return [*notes, *(note for note, holds in conditions.items() if holds), *dict.fromkeys(caveats)]


def _timeline(sky: Sky, spacecraft: Spacecraft, ground: Ground, battery: Battery | None) -> dict[str, Any]:
    """Returns what happened when, in seconds after the start."""
    end_s, missed = spacecraft.ended_s, set(spacecraft.missed_contacts)
    contacts = [{**one._asdict(), "missed": one in missed} for one in sky.contacts if one.start_s < end_s]
    return {
        "passes": [_pass_row(record, ground) for record in spacecraft.records],
        "contacts": contacts,
        "eclipses_s": np.minimum(sky.eclipses[sky.eclipses[:, 0] < end_s], end_s).round(1).tolist(),
        "battery_wh": battery and [[round(time_s, 1), round(wh, 4)] for time_s, wh in battery.history],
        "spool_bytes": [[round(time_s, 1), size] for time_s, size in spacecraft.unit.spool_history],
    }


def _pass_row(record: PassRecord, ground: Ground) -> dict[str, Any]:
    seen = {key: value for key, value in record.opportunity._asdict().items() if key != "scene"}
    row = {"name": record.name, **seen, "duration_s": round(record.footage.duration_s, 6), "skipped": record.skipped}
    if record.flown:
        row |= {**vars(record.flown), "fire_alerts": ground.fires.get(record.flown.number, 0)}
    return row
