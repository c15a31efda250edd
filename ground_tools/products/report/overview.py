"""What the top of the report says: its facts, cards and notes, and its list of passes."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from flightsw.protocol.coverage import fractions
from flightsw.protocol.packets import Subject
from ground_tools.decode import DecodedPass, Reception
from ground_tools.incidents import Incident
from ground_tools.products.chart import Chart
from ground_tools.products.report.timeline import duration
from ground_tools.text import iso_time

NOT_ASSESSED = "not assessed"
_LATENCY_PARTS = {"unit_delay_s": "on board", "contact_wait_s": "for a contact", "link_s": "on the link"}


class Card(NamedTuple):
    label: str
    figure: str
    detail: str


def status_of(decoded: DecodedPass) -> str:
    return decoded.summary["status"] if decoded.summary else "unknown"


def start_of(decoded: DecodedPass) -> str:
    start = iso_time(decoded.acquired_s)
    return start[:19].replace("T", " ") + " UTC" if start else "time unknown"


def facts(chart: Chart) -> list[str]:
    first = chart.passes[0]
    size_m = first.described("pixel_size_m")
    found = [
        start_of(first),
        f"{chart.map.width:,} by {chart.map.lines:,} {'cells' if len(chart.passes) > 1 else 'pixels'}",
        size_m and f"{size_m:,.4g} m a pixel",
        chart.crs[:40] if chart.crs else "swath" if chart.ties is not None else "position unknown",
        first.texts.get(Subject.PROFILE),
    ]
    return [fact for fact in found if fact]


def cards(charts: Sequence[Chart], incidents: Sequence[Incident], summary: dict[str, Any] | None) -> list[Card]:
    passes = [decoded for chart in charts for decoded in chart.passes]
    alerts = [alert for chart in charts for alert in chart.alerts]
    pixels: Counter[str] = Counter()
    for chart in charts:
        pixels.update(chart.map.pixel_counts())
    examined, cloud = fractions(pixels)
    fires = [alert for alert in alerts if alert["class"] == "fire"]
    found = [Card("Fire incidents", NOT_ASSESSED, "no ground was examined and received")]
    if fires or examined:
        found = [_incident_card(incidents), _alert_card(fires, passes)]
    found.append(_scar_card([alert for alert in alerts if alert["class"] == "scar"], passes, examined))
    clouds = f"of valid ground; cloud {NOT_ASSESSED}" if cloud is None else f"of cloud-free ground; {cloud:.1%} cloud"
    found.append(Card("Examined and received", f"{int(examined * 1000) / 10:g}%", clouds))
    if timed := [alert for alert in alerts if alert["latency_s"] is not None]:
        parts = (f"{duration(max(alert[name] for alert in timed))} {words}" for name, words in _LATENCY_PARTS.items())
        median = statistics.median(alert["latency_s"] for alert in timed)
        found.append(Card("Acquisition to ground, median", duration(median), f"at most {', '.join(parts)}"))
    if summary:
        planned = ""
        if "budgets" in summary and summary["timing"]["clock"] == "simulated" and summary["budgets"]["memory"]["peak"]:
            planned = f"; the budget judged the planned peak, {summary['budgets']['memory']['peak']:.1f} MiB"
        figure = f"{summary['peak_memory_mib']:.1f} MiB"
        found.append(Card("Peak memory, measured", figure, f"where the loop ran{planned}"))
    return found


def _tiers(tiers: dict[str, int], among: dict[str, int]) -> str:
    """Returns the count of each tier, and then how many of them all are of some other kinds."""
    first, second = (", ".join(f"{count:,} {name}" for name, count in each.items() if count) for each in (tiers, among))
    return f"{first} (of which {second})" if first and second else first or second


def _incident_card(incidents: Sequence[Incident]) -> Card:
    fires = [incident for incident in incidents if incident.label == "fire" and not incident.merged_into]
    counts = {tier: sum(fire.tier == tier for fire in fires) for tier in ("likely", "possible")}
    among = {"unconfirmed": sum(not fire.confirmed for fire in fires), "standing": sum(fire.standing for fire in fires)}
    return Card("Fire incidents", f"{len(fires):,}", _tiers(counts, among))


def _alert_card(fires: Sequence[dict[str, Any]], passes: Sequence[DecodedPass]) -> Card:
    counts = {tier: sum(fire["tier"] == tier for fire in fires) for tier in ("likely", "possible")}
    among = {"unconfirmed": sum(not fire["confirmed"] for fire in fires)}
    glinting, assessed = sum(bool(fire["glint"]) for fire in fires), [each.glint_assessed for each in passes]
    glint = f"{glinting:,} may be glint" if glinting else "none is glint" if any(assessed) else f"glint {NOT_ASSESSED}"
    glint += f" ({NOT_ASSESSED} in some passes)" * (any(assessed) and not all(assessed))
    parts = [_tiers(counts, among), f"{sum(fire['pixels'] for fire in fires):,} pixels", glint]
    return Card("Fire alerts", f"{len(fires):,}", "; ".join(filter(None, parts)) if fires else "")


def _scar_card(scars: Sequence[dict[str, Any]], passes: Sequence[DecodedPass], examined: float) -> Card:
    assessed = [decoded.scars_assessed for decoded in passes]
    if not scars and not (any(assessed) and examined):
        return Card("Burn scars", NOT_ASSESSED, "")
    areas_ha = [scar["area_ha"] for scar in scars]
    parts = [f"{sum(scar['pixels'] for scar in scars):,} pixels"]
    parts += [f"{sum(areas_ha):,.0f} ha"] if scars and None not in areas_ha else []
    parts += [f"{NOT_ASSESSED} in some passes"] * (not all(assessed))
    return Card("Burn scars", f"{len(scars):,}", "; ".join(parts))


def notes(
    mapped: Chart, charts: Sequence[Chart], reception: Reception | None, summary: dict[str, Any] | None
) -> list[str]:
    passes = [decoded for chart in charts for decoded in chart.passes]
    broken = summary["budgets_broken"] if summary else [name for decoded in passes for name in decoded.budgets_broken]
    missing, damaged = sum(decoded.missing_packets for decoded in passes), reception.damaged_bytes if reception else 0
    pixels = mapped.map.pixel_counts()
    conditions = {
        f"This downlink holds {len(passes):,} passes. The cards, incidents and alerts are those of all. The map and "
        f"the sections below it are those of {mapped.name}; the others have reports of their own.": len(charts) > 1,
        f"The map joins {len(passes):,} lines. A cell that two of them saw needs a detection from both.": (
            len(mapped.passes) > 1
        ),
        f"Budgets broken: {', '.join(dict.fromkeys(broken)).replace('_', ' ')}.": broken,
        f"{missing:,} packets did not come down.": missing,
        f"{damaged:,} damaged bytes were skipped.": damaged,
        f"No map came for {pixels['not_received']:,} pixels; they count as not examined.": pixels["not_received"],
        f"The run stopped with {pixels['unread']:,} pixels unread; they count as not examined.": pixels["unread"],
        "The description of a pass did not come down.": not all(decoded.description for decoded in passes),
    }
    own = summary["notes"] if summary else [note for decoded in passes for note in decoded.notes]
    return [note for note, holds in conditions.items() if holds] + list(dict.fromkeys(own))


def pass_row(decoded: DecodedPass) -> list[str]:
    """Returns a pass's start, status, fire alerts and the share of it that was examined and received."""
    fires, examined = sum(alert.label == "fire" for alert in decoded.alerts), fractions(decoded.map.pixel_counts())[0]
    return [start_of(decoded), status_of(decoded).replace("_", " "), f"{fires:,}", f"{int(examined * 1000) / 10:g}%"]
