"""Each satellite's timeline, as lanes of spans in a box 1000 wide."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ground_tools.mission.wording import duration
from ground_tools.text import counted

_TICK_HOURS = (0.005, 0.02, 0.05, 0.25, 0.5, 1, 2, 3, 6, 12, 24, 48)
_MOST_TICKS = 9
#: The page draws this many satellites, and lists this many passes in all. Those of a traced alert are always there.
_MOST_SATELLITES, _MOST_ROWS = 24, 3000
_WIDTH = 1000


class Span(NamedTuple):
    start: float
    end: float
    state: str
    title: str


def pass_state(row: dict[str, Any]) -> str:
    if row["skipped"]:
        return "skipped"
    return "unsent" if row["undelivered_fire_pieces"] else "shed" if row["budgets_broken"] else "flown"


def outcome(row: dict[str, Any]) -> str:
    """Says what became of a pass. One whose alerts did not all come down is never just nominal."""
    if row["skipped"]:
        return f"skipped for {row['skipped']}"
    broken = [f"broke the {name.replace('_', ' ')} budget" for name in row["budgets_broken"]]
    if lost := row["undelivered_fire_pieces"]:
        return "; ".join([f"{lost:,} of {counted(row['fire_pieces'], 'fire packet')} never came down", *broken])
    found = counted(row["fire_alerts"], "fire alert") if row["examined_fraction"] else "no ground examined"
    return "; ".join([f"{found}, {row['status']}", *broken])


def timelines(result: dict[str, Any], start: datetime) -> list[dict[str, Any]]:
    passes, contacts = (_by_satellite(result["timeline"][name]) for name in ("passes", "contacts"))
    traces = [result["slowest_alert"], *(result["fires"]["traced"].values() if result["fires"] else ())]
    traced = {(trace["satellite"], trace["pass"]) for trace in traces if trace}
    drawn = {*range(1, min(len(result["satellites"]), _MOST_SATELLITES) + 1), *(number for number, _ in traced)}
    end_s, slowest = 3600 * result["simulated_hours"], result["slowest_alert"]
    step_s = 3600 * next(hours for hours in _TICK_HOURS if end_s / 3600 / hours <= _MOST_TICKS)
    ticks = {
        100 * n * step_s / end_s: start + timedelta(seconds=n * step_s) for n in range(math.ceil(end_s / step_s - 0.6))
    }
    power, views = result["scenario"]["power"], []
    for number in sorted(drawn):
        own, rows = result["satellites"][number - 1], passes[number]
        lanes = dict(_lanes(own, rows, contacts[number], start))
        if slowest and slowest["satellite"] == number:
            wait = Span(slowest["acquired_s"], slowest["sent_s"], "slowest", f"from {slowest['pass']}")
            lanes = {"Slowest alert": [wait], **lanes}
        spool = [*own["spool_bytes"], [end_s, own["spool_bytes"][-1][1]]]
        listed = [row for n, row in enumerate(rows) if n < _MOST_ROWS / len(drawn) or (number, row["name"]) in traced]
        views.append(
            {
                **own,
                "number": number,
                "lanes": {name: _merged(spans, end_s) for name, spans in lanes.items()},
                "battery_path": power and _area_path(own["battery_wh"], end_s, power["battery_wh"]),
                "spool_path": _area_path(spool, end_s, max(held for _, held in spool)),
                "ticks": ticks,
                "rows": [row | {"state": pass_state(row), "outcome": outcome(row)} for row in listed],
                "unlisted": len(rows) - len(listed),
            }
        )
    return views


def _by_satellite(rows: Iterable[dict[str, Any]]) -> dict[int, list[dict[str, Any]]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["satellite"]].append(row)
    return grouped


def _lanes(
    own: dict[str, Any], passes: list[dict[str, Any]], contacts: list[dict[str, Any]], start: datetime
) -> Iterator[tuple[str, list[Span]]]:
    def span(start_s: float, end_s: float, state: str, about: str) -> Span:
        when = f"{start + timedelta(seconds=start_s):%d %b %H:%M}, {duration(end_s - start_s)}"
        return Span(start_s, end_s, state, f"{when}: {about}")

    def imaging(row: dict[str, Any]) -> Span:
        return span(
            row["start_s"], row["start_s"] + row["duration_s"], pass_state(row), f"{row['name']}, {outcome(row)}"
        )

    def contact(row: dict[str, Any]) -> Span:
        about = f"{row['station']}, " + ("missed" if row["missed"] else f"{row['rate_bps']:,} bit/s")
        return span(row["start_s"], row["end_s"], "missed" if row["missed"] else "station", about)

    yield "Imaging", list(map(imaging, passes))
    yield "Processing", [span(p["began_s"], p["ended_s"], "processing", p["name"]) for p in passes if not p["skipped"]]
    yield "Contacts", list(map(contact, contacts))
    yield "Eclipse", [span(start_s, end_s, "eclipse", "eclipse") for start_s, end_s in own["eclipses_s"]]
    if own["flat_spells_s"]:
        yield "Battery flat", [span(start_s, end_s, "flat", "flat") for start_s, end_s in own["flat_spells_s"]]


def _merged(spans: Sequence[Span], end_s: float) -> list[Span]:
    """Scales the spans to the box, and joins like ones that are too close to tell apart."""
    merged: list[Span] = []
    for span in spans:
        start, end = (round(_WIDTH * min(time_s / end_s, 1), 2) for time_s in span[:2])
        if merged and merged[-1].state == span.state and start - merged[-1].end < 0.5:
            title = merged[-1].title.removesuffix(", and more") + ", and more"
            merged[-1] = merged[-1]._replace(end=max(end, merged[-1].end), title=title)
        else:
            merged.append(Span(start, end, span.state, span.title))
    return merged


def _area_path(points: Sequence[Sequence[float]], end_s: float, top: float) -> str:
    """Returns the area under a series, as an SVG path 100 high."""
    scaled = (f"L{_WIDTH * time_s / end_s:.1f},{100 - 100 * value / (top or 1):.0f}" for time_s, value in points)
    return f"M0,105{''.join(dict.fromkeys(scaled))}V105"
