"""What limits a design, and what qualifies its figures, in sentences."""

from __future__ import annotations

import math
from typing import Any

from ground_tools.mission.battery import USES
from ground_tools.mission.flight import Flight
from ground_tools.mission.wording import FATES, LATENCY_PARTS, PARTS, duration, percent
from ground_tools.text import counted

#: Enough orbits that the loads of an unfinished one do not decide the balance of energy.
_HOURS_FOR_A_TREND = 12
_SKIPPED = {
    "battery": "the battery would have fallen below its reserve",
    "storage": "storage was full",
    "processing": "the unit was still busy with earlier passes",
}
#: What limits a design in which this is the commonest fate of a missed fire, or the largest part of an alert's time.
_LIMITS = {
    **dict.fromkeys(("not_imaged", "overpass"), "coverage"),
    **dict.fromkeys(("too_small", "growth"), "sensitivity"),
    **dict.fromkeys(("shed", "queue", "processing"), "processing"),
    **dict.fromkeys(("not_delivered", "link"), "downlink"),
    "cloud": "cloud",
    "contact_wait": "contacts",
}

Verdict = tuple[str | None, str]


def limit(flight: Flight, figures: dict[str, Any]) -> Verdict:
    """Returns what limits the design, and why: first whatever loses ground or alerts, then whatever delays them."""
    if verdict := _lack_of_energy(flight, figures) or _loss_on_board(figures):
        return verdict
    return _fire_limit(figures) if figures["fires"] else _latency_limit(figures)


def _skipped(figures: dict[str, Any], cause: str) -> str:
    planned = counted(figures["passes"] + figures["passes_skipped"], "pass")
    return f"Skipped {figures['skipped_for'][cause]:,} of {planned}: {_SKIPPED[cause]}."


def _lack_of_energy(flight: Flight, figures: dict[str, Any]) -> Verdict | None:
    """A larger battery helps only if the array makes, over an orbit, as much as the loads take."""
    scenario, skipped = flight.scenario, figures["skipped_for"]
    commonest = max(skipped, key=skipped.get, default=None)
    if not scenario.power or commonest not in (None, "battery"):
        return None
    sunlit_hours = [scenario.hours * max(craft.sky.sunlit_share, 1e-3) for craft in flight.fleet]
    used_wh = [sum(craft.ledger_wh[use] for use in USES) for craft in flight.fleet]
    needs_w = max(wh / hours for wh, hours in zip(used_wh, sunlit_hours, strict=True))
    ran_low = skipped or figures["energy_wh"]["unmet"] or figures["contacts_missed"]
    if needs_w > scenario.power.solar_w and (ran_low or scenario.hours >= _HOURS_FOR_A_TREND):
        lack = f"The array makes {scenario.power.solar_w:g} W in sunlight, and the loads need at least {needs_w:.3g} W"
        cost = f" {_skipped(figures, 'battery')}" if skipped else ""
        return "solar_array", f"{lack}, so a battery of any size runs flat.{cost}"
    if skipped:
        return "battery", _skipped(figures, "battery")
    return ("battery", "The battery ran too low for the spacecraft's own loads or its radio.") if ran_low else None


def _loss_on_board(figures: dict[str, Any]) -> Verdict | None:
    flown, packets, skipped = figures["passes"], figures["packets"], figures["skipped_for"]
    if skipped:
        cause = max(skipped, key=skipped.get)
        return cause, _skipped(figures, cause)
    if not flown:
        return "coverage" if figures["fires"] else None, "The plan has no pass in this time."
    if shed := {budget: count for budget, count in figures["budgets_broken"].items() if budget != "spool"}:
        budget, count = max(shed.items(), key=lambda item: item[1])
        return "processing", f"{count:,} of {flown:,} passes broke the budget of {budget.replace('_', ' ')}."
    if not packets["sent"]:
        return "contacts", "No packet came down: no station was in view for long enough."
    if packets["dropped"] or packets["queued"]:
        lost = f"{packets['dropped']:,} packets were dropped from a full spool, and {packets['queued']:,} never left it"
        return "downlink", f"{lost}."
    return None


def _fire_limit(figures: dict[str, Any]) -> Verdict:
    fires = figures["fires"]
    if figures["ignition_to_alert_s"]["p90"] is None:
        missed = {fate: count for fate, count in fires["fates"].items() if fate != "alerted"}
        fate, lost = max(missed, key=missed.__getitem__), sum(missed.values())
        never = f"{percent(lost / fires['count'])} of the fires were never alerted"
        return _LIMITS[fate], f"{never}, and {percent(missed[fate] / lost)} of those {FATES[fate]}."
    parts_s = fires["mean_parts_s"]
    part = max(parts_s, key=parts_s.get)
    cause, within = _LIMITS[part], figures["alert_latency_parts_s"]["p90"]
    if part == "link" and (not within or within["contact_wait"] > within["link"]):
        cause = "contacts"
    return cause, f"On average, an alerted fire spends {_share_of(parts_s, part)} {PARTS[part]}."


def _latency_limit(figures: dict[str, Any]) -> Verdict:
    parts_s = figures["alert_latency_parts_s"]["p90"]
    if parts_s is None and figures["passes_unexamined"] == figures["passes"]:
        return None, "No pass examined any ground, so neither fire nor latency was assessed."
    if parts_s is None:
        return None, "Every pass was flown and sent whole, but no fire was seen, so latency was not assessed."
    part = max(parts_s, key=parts_s.get)
    spends = f"At the 90th percentile, an alert spends {_share_of(parts_s, part)} {LATENCY_PARTS[part]}."
    return _LIMITS[part], f"Every planned pass was flown and sent. {spends}"


def _share_of(parts_s: dict[str, float], part: str) -> str:
    total_s = sum(parts_s.values())
    return f"{math.floor(100 * parts_s[part] / (total_s or 1))}% of its {duration(total_s)}"


def notes(flight: Flight, figures: dict[str, Any]) -> list[str]:
    scenario, payload = flight.scenario, flight.payload
    records = [record for craft in flight.fleet for record in craft.records if record.flown]
    unmet_wh = figures["energy_wh"]["unmet"] if scenario.power else 0
    undelivered = figures["alerts"]["undelivered_fire_pieces"]
    missed, unexamined = figures["contacts_missed"], figures["passes_unexamined"]
    degraded = sum(one.status == "degraded" and not one.budgets_broken for r in records if (one := r.flown))
    known = "" if scenario.pool.recorded else ", as the simulated sensor has some failed elements"
    wrongly_lit = sum(record.footage.header.night == record.opportunity.daylight for record in records)
    unseen = [name for name, place in figures["places"].items() if not place["imaged_share"]]
    some = ", ".join(unseen[:5]) + (f" and {len(unseen) - 5:,} more" if len(unseen) > 5 else "")
    found = [f"Skipped {counted(n, 'pass')}: {_SKIPPED[cause]}." for cause, n in figures["skipped_for"].items()]
    found = found if len(found) > 1 else []  # a single cause is the mission's `reason`
    found += [f"{counted(n, 'pass')} broke the {name} budget." for name, n in figures["budgets_broken"].items()]
    conditions = {
        f"Never imaged: {len(unseen):,} of {counted(len(figures['places']), 'place')} ({some}).": unseen,
        "With no target or region, no fire is seeded, so the time from ignition was not assessed.": not figures[
            "fires"
        ],
        "The scenario has no power section, so the battery was not assessed.": not scenario.power,
        f"The battery went flat, and the loads lacked {unmet_wh:.3g} Wh.": unmet_wh,
        f"A flat battery cost {counted(missed, 'contact')}.": missed,
        f"{counted(unexamined, 'pass')} examined no ground, as happens under cloud or with no readings.": unexamined,
        f"{counted(degraded, 'pass')} ended degraded by a fault in the sensor's data{known}.": degraded,
        f"{counted(undelivered, 'fire packet')} never came down; each counts as later than any that did.": undelivered,
        f"The pool lacks a pass by day or by night, so the other stood in {counted(wrongly_lit, 'time')}.": wrongly_lit,
        "The passes come from a pool, so the alerts' places and times are simulated.": not scenario.reuses_passes,
        "Each pass of the pool was flown once and its costs reused, so there is no downlink.": scenario.reuses_passes,
    }
    headers = {record.footage.path: record.footage.header for record in records}.values()
    caveats = (note for header in headers for note in payload.caveats(header) if "weakens" in note)
    return [*found, *(note for note, holds in conditions.items() if holds), *dict.fromkeys(caveats)]
