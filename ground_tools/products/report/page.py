"""Fills the report's template. Text from outside is escaped by Jinja, and reaches the script only as JSON."""

from __future__ import annotations

import dataclasses
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from flightsw import __version__
from flightsw.base.files import replacing
from flightsw.protocol.packets import PassFlag, Status, Subject
from ground_tools.decode import GROUND_NAMES, Reception
from ground_tools.products.chart import Chart, iso_time
from ground_tools.products.report.layers import TILE, Layer, MaskLayer
from ground_tools.products.report.pictures import CHIP, CHIPS_ACROSS, MAX_CHIPS, Pictures
from ground_tools.products.report.timeline import duration, timeline

MAX_EVENTS = 200
Colour = tuple[int, int, int, int]
#: Of each mask, from the class that gives way first when the map is shrunk.
DETECTED: dict[str, Colour] = {"scar": (190, 120, 255, 170), "fire": (255, 45, 30, 255)}
UNEXAMINED: dict[str, Colour] = {
    "fill": (70, 76, 88, 200),
    "cloud": (200, 215, 235, 130),
    "not_received": (60, 120, 230, 130),
    "lost": (0, 190, 190, 130),
    "shed": (255, 190, 40, 110),
    "failed": (255, 90, 200, 190),
}
_COLUMNS = (
    "class",
    "pixels",
    "confidence",
    "latitude",
    "longitude",
    "frp_mw",
    "latency_s",
    "unit_delay_s",
    "contact_wait_s",
)
_MARKS = ("saturated", "folded", "glint", "standing_source", "delayed_by_unit")


def write_report(
    path: Path,
    chart: Chart,
    reception: Reception | None = None,
    summary: dict[str, Any] | None = None,
    pictures: Pictures | None = None,
    links: Sequence[tuple[str, str]] = (),
) -> None:
    """Writes the report.

    Without `summary` and `pictures`, which need the run and its input, it shows what the downlink alone says.
    """
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    templates.filters |= {"count": "{:,}".format, "percent": "{:.3%}".format, "duration": duration}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pixels, only = chart.map.pixel_counts(), chart.passes[0] if len(chart.passes) == 1 else None
    statuses = [decoded.summary["status"] if decoded.summary else "unknown" for decoded in chart.passes]
    order = [*(status.name.lower() for status in Status), "unknown"]
    page = templates.get_template("report.html").render(
        version=__version__,
        name=chart.name,
        status=summary["status"] if summary else max(statuses, key=order.index),
        simulated=any(PassFlag.SIMULATED in decoded.flags for decoded in chart.passes) or _simulated(summary),
        facts=_facts(chart),
        cards=_cards(chart, pixels, summary),
        notes=_notes(chart, pixels, reception, summary),
        legend=[(name, colour, pixels[name]) for name, colour in (DETECTED | UNEXAMINED).items() if pixels[name]],
        timeline=timeline(only) if only else None,
        events=[event | {"at": event["generated_s"] - only.start_s} for event in only.events[:MAX_EVENTS]]
        if only
        else [],
        gates={label: _funnel(tally) for label, tally in (summary or {}).get("gates", {}).items()},
        budgets=(summary or {}).get("budgets", {}),
        links=links,
        data=_data(chart, pictures),
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _simulated(summary: dict[str, Any] | None) -> bool:
    return bool(summary and summary.get("pass", {}).get("simulated"))


def _facts(chart: Chart) -> list[str]:
    first = chart.passes[0]
    start_us, size_m = first.described("start_us"), first.described("pixel_size_m")
    start = iso_time(start_us and start_us / 1e6)
    facts = [
        start[:19].replace("T", " ") + " UTC" if start else "time unknown",
        f"{chart.map.width:,} by {chart.map.lines:,} {'cells' if len(chart.passes) > 1 else 'pixels'}",
        size_m and f"{size_m:,.4g} m a pixel",
        chart.crs[:40] if chart.crs else "swath" if chart.ties is not None else "position unknown",
        first.texts.get(Subject.PROFILE),
    ]
    return [fact for fact in facts if fact]


def _cards(chart: Chart, pixels: dict[str, int], summary: dict[str, Any] | None) -> list[tuple[str, str, str]]:
    """Returns the report's cards, each a label, a figure and a line of detail."""
    kinds = Counter(alert["class"] if alert["confirmed"] else "unconfirmed" for alert in chart.alerts)
    examined, valid = pixels["clear"] + pixels["fire"] + pixels["scar"], sum(pixels.values()) - pixels["fill"]
    unconfirmed = f"; {kinds['unconfirmed']:,} more unconfirmed" if kinds["unconfirmed"] else ""
    cards = [
        ("Fires", f"{kinds['fire']:,}", f"{pixels['fire']:,} pixels{unconfirmed}"),
        ("Burn scars", f"{kinds['scar']:,}", f"{pixels['scar']:,} pixels"),
        (
            "Examined and received",
            f"{examined * 1000 // max(valid - pixels['cloud'], 1) / 10:g}%",
            f"of cloud-free ground; {pixels['cloud'] / max(valid, 1):.1%} cloud",
        ),
    ]
    timed = [alert for alert in chart.alerts if alert["latency_s"] is not None]
    if timed:
        delay, wait = (max(alert[name] for alert in timed) for name in ("unit_delay_s", "contact_wait_s"))
        median = statistics.median(alert["latency_s"] for alert in timed)
        detail = f"at most {duration(delay)} on board, {duration(wait)} for a contact"
        cards.append(("Acquisition to ground, median", duration(median), detail))
    if summary:
        cards.append(("Peak memory", f"{summary['peak_memory_mib']:.1f} MiB", "measured where the flight loop ran"))
    return cards


def _notes(
    chart: Chart, pixels: dict[str, int], reception: Reception | None, summary: dict[str, Any] | None
) -> list[str]:
    passes = chart.passes
    broken = summary["budgets_broken"] if summary else [name for decoded in passes for name in decoded.budgets_broken]
    missing, damaged = sum(decoded.missing_packets for decoded in passes), reception.damaged_bytes if reception else 0
    conditions = {
        f"Budgets broken: {', '.join(dict.fromkeys(broken)).replace('_', ' ')}.": broken,
        f"{missing:,} packets did not come down.": missing,
        f"{damaged:,} damaged bytes were skipped.": damaged,
        f"No map came for {pixels['not_received']:,} pixels; they count as not examined.": pixels["not_received"],
        "The description of a pass did not come down.": not all(decoded.description for decoded in passes),
        "A cell that two lines saw needs a detection from both.": len(passes) > 1,
    }
    notes = summary["notes"] if summary else [note for decoded in passes for note in decoded.notes]
    return [note for note, holds in conditions.items() if holds] + list(dict.fromkeys(notes))


def _funnel(tally: dict[str, int]) -> list[tuple[str, int | None, int, float]]:
    """Returns each step's name, its change, the pixels left, and the length of its bar on a log scale."""
    left = tally.get("usable", 0)
    rows: list[tuple[str, int | None, int]] = [("usable pixels", None, left)]
    for name, change in tally.items():
        if name not in ("usable", "candidates"):
            left = max(left + change, 0)
            rows.append((name, change, left))
    rows.append(("candidates", None, tally.get("candidates", 0)))
    return [(*row, min(float(np.log1p(row[2]) / np.log1p(rows[0][2] or 1)), 1)) for row in rows]


def _data(chart: Chart, pictures: Pictures | None) -> dict[str, Any]:
    alerts = {name: [alert[name] for alert in chart.alerts] for name in _COLUMNS}
    alerts |= dict(zip(("line", "column", "top", "left", "height", "width"), chart.places.T.tolist(), strict=True))
    alerts["marks"] = [_marks(alert) for alert in chart.alerts]
    return {
        "lines": chart.map.lines,
        "width": chart.map.width,
        "tile": TILE,
        "views": [[name, dataclasses.asdict(layer)] for name, layer in pictures.views.items()] if pictures else [],
        "gate": dataclasses.asdict(pictures.gate) if pictures else None,
        "detected": dataclasses.asdict(_mask(chart, DETECTED)),
        "unexamined": dataclasses.asdict(_mask(chart, UNEXAMINED)),
        "chips": {
            "size": CHIP,
            "across": CHIPS_ACROSS,
            "most": MAX_CHIPS,
            "sheets": pictures.chip_sheets if pictures else [],
        },
        "alerts": alerts,
    }


def _marks(alert: dict[str, Any]) -> str:
    marks = ["unconfirmed"] * (not alert["confirmed"]) + ["outvoted"] * (alert.get("mosaic") == "outvoted")
    return ", ".join(marks + [name.replace("_", " ") for name in _MARKS if alert[name]])


def _mask(chart: Chart, colours: dict[str, Colour]) -> Layer:
    ranks = np.array([[*colours].index(name) + 1 if name in colours else 0 for name in GROUND_NAMES], np.uint8)
    layer = MaskLayer(chart.map.lines, chart.map.width, dict(enumerate(colours.values(), 1)))
    for lines in chart.map.bands(TILE):
        layer.add(chart.map.coded(lines, ranks))
    return layer.finish()
