"""What the top of the report says: its facts, cards and notes, and its list of passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from flightsw.protocol.coverage import fractions
from flightsw.protocol.packets import Subject
from ground_tools.decode import DecodedPass, Reception
from ground_tools.incidents import Incident
from ground_tools.products.chart import Chart
from ground_tools.products.report.shortfalls import Shortfalls
from ground_tools.products.report.terms import LATENCY_PARTS, NOT_ASSESSED
from ground_tools.products.report.timeline import duration
from ground_tools.text import iso_time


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


def ground_counts(charts: Sequence[Chart]) -> Counter[str]:
    return sum((Counter(chart.map.pixel_counts()) for chart in charts), Counter())


def cards(
    charts: Sequence[Chart], incidents: Sequence[Incident], summary: dict[str, Any] | None, missing: Shortfalls
) -> list[Card]:
    passes = [decoded for chart in charts for decoded in chart.passes]
    alerts = [alert for chart in charts for alert in chart.alerts]
    examined, cloud = fractions(ground_counts(charts))
    fires = [alert for alert in alerts if alert["class"] == "fire"]
    if fires or (examined and not missing.fires):
        found = [_at_least(card, missing.fires) for card in (_incident_card(incidents), _alert_card(fires, passes))]
    else:
        why = "no fire alert came down" if missing.fires else "no ground was examined and received"
        found = [Card("Fire incidents", NOT_ASSESSED, why)]
    scars = [alert for alert in alerts if alert["class"] == "scar"]
    if scars or (examined and not missing.scars and any(decoded.scars_assessed for decoded in passes)):
        found.append(_at_least(_scar_card(scars, passes), missing.scars))
    else:
        found.append(Card("Burn scars", NOT_ASSESSED, ""))
    if missing.sentences:
        found = [card._replace(detail="in what was examined") if card.figure == "0" else card for card in found]
    clouds = f"of valid ground; cloud {NOT_ASSESSED}" if cloud is None else f"of cloud-free ground; {cloud:.1%} cloud"
    found.append(Card("Examined and received", f"{int(examined * 1000) / 10:g}%", clouds))
    if timed := [alert for alert in alerts if alert["latency_s"] is not None]:
        middle = sorted(timed, key=lambda alert: alert["latency_s"])[len(timed) // 2]
        parts = " + ".join(f"{middle[name]:,.3f} {words}" for name, words in LATENCY_PARTS.items())
        detail = f"{middle['latency_s']:,.3f} s = {parts}"
        found.append(Card("To the ground, median alert", duration(middle["latency_s"]), detail))
    if summary:
        planned = ""
        if "budgets" in summary and summary["timing"]["clock"] == "simulated" and summary["budgets"]["memory"]["peak"]:
            planned = f"; the budget judged the planned peak, {summary['budgets']['memory']['peak']:.1f} MiB"
        figure = f"{summary['peak_memory_mib']:.1f} MiB"
        found.append(Card("Peak memory, measured", figure, f"where the loop ran{planned}"))
    return found


def _at_least(card: Card, some_are_missing: bool) -> Card:
    return card._replace(figure=f"at least {card.figure}") if some_are_missing else card


def _tiers(tiers: dict[str, int], among: dict[str, int]) -> str:
    """Returns the count of each tier, and then how many of them all are of some other kinds."""
    first, second = (", ".join(f"{count:,} {name}" for name, count in each.items() if count) for each in (tiers, among))
    return f"{first} (of which {second})" if first and second else first or second


def _incident_card(incidents: Sequence[Incident]) -> Card:
    fires = [incident for incident in incidents if incident.label == "fire" and not incident.merged_into]
    counts = {tier: sum(fire.tier == tier for fire in fires) for tier in ("likely", "possible")}
    among = {"unconfirmed": sum(not fire.confirmed for fire in fires), "standing": sum(fire.standing for fire in fires)}
    among["may be glint"] = sum(bool(fire.glint) for fire in fires)
    return Card("Fire incidents", f"{len(fires):,}", _tiers(counts, among))


def _alert_card(fires: Sequence[dict[str, Any]], passes: Sequence[DecodedPass]) -> Card:
    counts = {tier: sum(fire["tier"] == tier for fire in fires) for tier in ("likely", "possible")}
    among = {"unconfirmed": sum(not fire["confirmed"] for fire in fires)}
    among["may be a sensor fault"] = sum(bool(fire["may_be_fault"]) for fire in fires)
    glinting, assessed = sum(bool(fire["glint"]) for fire in fires), [each.glint_assessed for each in passes]
    glint = f"{glinting:,} may be glint" if glinting else "none is glint" if any(assessed) else f"glint {NOT_ASSESSED}"
    glint += f" ({NOT_ASSESSED} in some passes)" * (any(assessed) and not all(assessed))
    parts = [_tiers(counts, among), f"{sum(fire['pixels'] for fire in fires):,} pixels", glint]
    return Card("Fire alerts", f"{len(fires):,}", "; ".join(filter(None, parts)) if fires else "")


def _scar_card(scars: Sequence[dict[str, Any]], passes: Sequence[DecodedPass]) -> Card:
    areas_ha = [scar["area_ha"] for scar in scars]
    parts = [f"{sum(scar['pixels'] for scar in scars):,} pixels"]
    parts += [f"{sum(areas_ha):,.0f} ha"] if scars and None not in areas_ha else []
    parts += [f"{NOT_ASSESSED} in some passes"] * (not all(decoded.scars_assessed for decoded in passes))
    return Card("Burn scars", f"{len(scars):,}", "; ".join(parts))


def notes(
    mapped: Chart, charts: Sequence[Chart], reception: Reception | None, summary: dict[str, Any] | None
) -> list[str]:
    passes = [decoded for chart in charts for decoded in chart.passes]
    damaged = reception.damaged_bytes if reception else 0
    conditions = {
        f"This downlink holds {len(passes):,} passes. The cards, incidents and alerts are those of all. The map and "
        f"the sections below it are those of {mapped.name}; the others have reports of their own.": len(charts) > 1,
        f"The map joins {len(passes):,} lines. A cell that two of them saw needs a detection from both.": (
            len(mapped.passes) > 1
        ),
        f"{damaged:,} damaged bytes were skipped.": damaged,
        "The description of a pass did not come down.": not all(decoded.description for decoded in passes),
    }
    own = summary["notes"] if summary else [note for decoded in passes for note in decoded.notes]
    return [note for note, holds in conditions.items() if holds] + list(dict.fromkeys(own))


def pass_row(decoded: DecodedPass) -> list[str]:
    """Returns a pass's start, status, fire alerts and the share of it that was examined and received."""
    fires, examined = sum(alert.label == "fire" for alert in decoded.alerts), fractions(decoded.map.pixel_counts())[0]
    incomplete = decoded.missing_packets or decoded.map.pixel_counts()["not_received"]
    status = "incomplete" if status_of(decoded) == "nominal" and incomplete else status_of(decoded)
    return [start_of(decoded), status.replace("_", " "), f"{fires:,}", f"{int(examined * 1000) / 10:g}%"]
