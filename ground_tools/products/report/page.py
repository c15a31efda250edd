"""Fills the report's template. Text from outside is escaped by Jinja, and reaches the script only as JSON."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from flightsw import __version__
from flightsw.base.files import replacing
from ground_tools.decode import DecodedPass, Reception
from ground_tools.decode.status import worst_status
from ground_tools.incidents import Incident
from ground_tools.products.chart import Chart
from ground_tools.products.report import overview, tables
from ground_tools.products.report.pictures import Pictures
from ground_tools.products.report.script_data import script_data
from ground_tools.products.report.shortfalls import shortfalls
from ground_tools.products.report.terms import MARKS, SHADES
from ground_tools.products.report.timeline import duration, timeline


@dataclass(frozen=True)
class ReportInputs:
    """What the report may show beside the downlink's own content."""

    reception: Reception | None = None
    summary: dict[str, Any] | None = None  # summary.json
    pictures: Callable[[], Pictures] | None = None  # called last, so that the alerts do not wait for them
    links: Sequence[tuple[DecodedPass, str]] = ()  # passes with reports of their own, and those reports' addresses


def write_report(
    path: Path, mapped: Chart, charts: Sequence[Chart], incidents: Sequence[Incident], inputs: ReportInputs
) -> None:
    """Writes the report of `charts`, with the map of one of them."""
    summary, pixels = inputs.summary, mapped.map.pixel_counts()
    passes = [decoded for chart in charts for decoded in chart.passes]
    only = mapped.passes[0] if len(mapped.passes) == 1 else None
    data = script_data(mapped, charts, incidents, inputs.pictures() if inputs.pictures else None)
    marked = {mark for marks in data["alerts"]["marks"] for mark in marks}
    addresses = {(decoded.spacecraft_id, decoded.pass_number): address for decoded, address in inputs.links}
    missing = shortfalls(passes, overview.ground_counts(charts), summary)
    status = summary["status"] if summary else worst_status(map(overview.status_of, passes))
    page = _template().render(
        version=__version__,
        name=f"{len(passes):,} passes"
        if len(charts) > 1 and not summary
        else (summary or {}).get("pass", {}).get("name", mapped.name),
        mapped_name=mapped.name if len(charts) > 1 else None,
        status="incomplete" if status == "nominal" and missing.sentences else status,
        missing=missing.sentences,
        simulated=any(decoded.simulated for decoded in passes) or _simulated(summary),
        facts=overview.facts(mapped),
        cards=overview.cards(charts, incidents, summary, missing),
        notes=overview.notes(mapped, charts, inputs.reception, summary),
        passes=[
            (decoded.name, addresses.get((decoded.spacecraft_id, decoded.pass_number)), overview.pass_row(decoded))
            for decoded in (passes if len(passes) > 1 else ())
        ],
        pixels=pixels,
        shades=[(name, shade) for name, shade in reversed(SHADES.items()) if pixels[name]],
        marks={mark: meaning for mark, meaning in MARKS.items() if mark in marked},
        timeline=timeline(only) if only else None,
        gates={label: tables.gate_rows(tally) for label, tally in (summary or {}).get("gates", {}).items()},
        budgets=tables.budget_rows(only, summary) if only else [],
        settings=tables.setting_rows(only) if only else [],
        events=tables.event_rows(only) if only else [],
        data=data,
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    templates.filters |= {"count": "{:,}".format, "percent": "{:.3%}".format, "duration": duration}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("report.html")


def _simulated(summary: dict[str, Any] | None) -> bool:
    return bool(summary and summary.get("pass", {}).get("simulated"))
