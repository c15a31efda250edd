"""The figures of the seeded fires and of revisit, and fires.csv."""

from __future__ import annotations

import csv
import math
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.geolocation import latitude_longitude_deg
from ground_tools.mission.fires import FATES, PARTS, Outcomes, revisit_gaps_s
from ground_tools.mission.flight import Flight
from ground_tools.mission.links import contact_at
from ground_tools.science.intervals import percentile_interval, rank_at, share_interval
from ground_tools.spreadsheet import spreadsheet_text

_PERCENTILES = {"p50": 50, "p90": 90}
#: The times after ignition at which the share alerted is given: a minute, doubling in four steps up to 22 days.
_CURVE_S = 60 * 2 ** (np.arange(61) / 4)


def fire_figures(flight: Flight) -> dict[str, Any]:
    """Returns the headline. All of it is None if the scenario has no target or region."""
    sites, outcomes, sensitivity = flight.sites, flight.outcomes, flight.sensitivity
    if not outcomes or not sensitivity:
        unknown = {"ignition_to_alert_s": dict.fromkeys(_PERCENTILES), "revisit_s": dict.fromkeys(("mean", "max"))}
        return {**unknown, "fires_alerted_share": None, "fires": None, "places": {}}
    mean_s, longest_s, visits = revisit_gaps_s(sites, flight.looks, 3600 * flight.scenario.hours)
    places = {}
    for number, name in enumerate(sites.places):
        own, points = outcomes.total_s[sites.place[: sites.fires] == number], sites.place[sites.fires :] == number
        places[name] = {
            "fires": len(own),
            **_headline(own),
            "revisit_s": {"mean": finite(mean_s[points].mean()), "max": finite(longest_s[points].max())},
            "imaged_share": round(float((visits[points] > 0).mean()), 4),
        }
    revisit_s = {"mean": finite(np.mean([one["revisit_s"]["mean"] for one in places.values()]))}
    order, alerted = np.argsort(outcomes.total_s, kind="stable"), int(np.isfinite(outcomes.total_s).sum())
    ranked_s, budget_s = outcomes.total_s[order], flight.payload.profile.budgets.alert_latency_s
    ranks = {name: rank_at(percent, sites.fires) for name, percent in _PERCENTILES.items()} | {"slowest": alerted - 1}
    traced = {
        name: _trace(flight, outcomes, order[rank]) if 0 <= rank < alerted else None for name, rank in ranks.items()
    }
    curve_s = _CURVE_S[
        : np.searchsorted(_CURVE_S, max(3600 * flight.scenario.hours, ranked_s[:alerted].max(initial=0))) + 1
    ]
    mean_parts_s = outcomes.parts_s.sum(0) / max(alerted, 1)
    lights = {"day": sensitivity.day_m2, "night": sensitivity.night_m2}
    fires = {
        "count": sites.fires,
        "ignition_hours": flight.scenario.ignition_hours,
        "fates": dict(zip(FATES, np.bincount(outcomes.fate, minlength=len(FATES)).tolist(), strict=True)),
        "alerted_share_interval": np.round(share_interval(alerted, sites.fires), 4).tolist(),
        "intervals_s": {name: list(map(finite, percentile_interval(ranked_s, p))) for name, p in _PERCENTILES.items()},
        "mean_parts_s": dict(zip(PARTS, map(finite, mean_parts_s), strict=True)) if alerted else None,
        "traced": traced,
        "within_budget_share": round(float((ranked_s <= budget_s).mean()), 4),
        "alerted_share_by_s": [[round(time_s), round(float((ranked_s <= time_s).mean()), 4)] for time_s in curve_s],
        "smallest_m2": {light: finite(ranked[rank_at(50, len(ranked))]) for light, ranked in lights.items()},
    }
    return {
        **_headline(ranked_s),
        "revisit_s": revisit_s | {"max": finite(longest_s.max())},
        "fires": fires,
        "places": places,
    }


def finite(value: float) -> float | None:
    return round(float(value), 3) if math.isfinite(value) else None


def route(flight: Flight, satellite: int, record: int, acquired_s: float, sent_s: float) -> dict[str, Any]:
    """Returns the satellite, pass and contact of an alert. Its contact is None if it took the relay."""
    craft = flight.fleet[satellite]
    contact = contact_at(craft.held_contacts, sent_s)
    return {
        "satellite": satellite + 1,
        "pass": craft.records[record].name,
        "acquired_s": finite(acquired_s),
        "sent_s": finite(sent_s),
        "contact": contact and contact._asdict(),
    }


def _headline(totals_s: np.ndarray) -> dict[str, Any]:
    """A fire that was never alerted is later than all others, so a percentile that falls among those is None."""
    ranked_s, count = np.sort(totals_s), len(totals_s)
    percentiles = {name: finite(ranked_s[rank_at(p, count)]) if count else None for name, p in _PERCENTILES.items()}
    share = round(float(np.isfinite(ranked_s).mean()), 5) if count else None
    return {"ignition_to_alert_s": percentiles, "fires_alerted_share": share}


def _trace(flight: Flight, outcomes: Outcomes, fire: int) -> dict[str, Any]:
    look = outcomes.look[fire]
    return {
        "place": flight.sites.places[flight.sites.place[fire]],
        "ignited_s": finite(flight.sites.ignited_s[fire]),
        "total_s": finite(outcomes.total_s[fire]),
        "parts_s": dict(zip(PARTS, map(finite, outcomes.parts_s[fire]), strict=True)),
        **route(flight, int(look["satellite"]), int(look["record"]), look["time_s"], look["sent_s"]),
    }


def write_fires(path: Path, flight: Flight, outcomes: Outcomes) -> None:
    sites = flight.sites
    positions = np.round(latitude_longitude_deg(sites.ups), 4).T
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        parts = (f"{part}_s" for part in PARTS)
        of_alert = ("ignition_to_alert_s", *parts, "satellite", "pass", "off_nadir_deg", "daylight", "flaming_m2")
        writer.writerow(["place", "latitude", "longitude", "ignited_s", "fate", *of_alert])
        for fire, (fate, look) in enumerate(zip(outcomes.fate, outcomes.look, strict=True)):
            row = [spreadsheet_text(sites.places[sites.place[fire]]), *positions[fire], finite(sites.ignited_s[fire])]
            alert: list[object] = [""] * len(of_alert)
            if FATES[fate] == "alerted":
                alert = [*map(finite, (outcomes.total_s[fire], *outcomes.parts_s[fire]))]
                alert += [look["satellite"] + 1, look["record"] + 1, finite(abs(look["roll_deg"])), look["daylight"]]
                alert.append(finite(outcomes.flaming_m2[fire]))
            writer.writerow([*row, FATES[fate], *alert])
