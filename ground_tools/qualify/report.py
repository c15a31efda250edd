"""A qualification as JUnit XML, and as one HTML page that needs no network."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ground_tools.products.plot import Axis, Limit, Plot, Series, templates
from ground_tools.qualify.measures import over_time
from ground_tools.qualify.samples import TIME, VALUE, Flight, names

#: A CI job must not turn green without a PASS, so no verdict becomes a skip.
_JUNIT_ELEMENTS = {"FAIL": "failure", "INCONCLUSIVE": "error", "INVALID": "error"}
#: The title and unit of each, and the check that has its budget.
_READINGS = {
    "memory_mib": ("Resident memory", "MiB", "memory"),
    "late_s": ("Behind the sensor", "s", None),
    "temperature_c": ("Temperature", "°C", None),
    "power_w": ("Power", "W", "power"),
    "cpu_mhz": ("CPU clock", "MHz", None),
}
_NOT_BUDGETS = ("feed", "memory_growth")
_CHART_BINS = 600


def junit(result: dict[str, Any]) -> bytes:
    root = ElementTree.Element("testsuites", name=f"flightsw qualification: {result['subject']}")
    for section, checks in result["checks"].items():
        suite = ElementTree.SubElement(root, "testsuite", name=section, tests=str(len(checks)))
        for check in checks:
            case = ElementTree.SubElement(suite, "testcase", classname=f"qualification.{section}", name=check["name"])
            figures = f"measured {figure(check['measured'])}, allowed {figure(check['allowed'])} {check['unit']}; "
            text = re.sub(r"[\0-\x1f]", " ", figures * (check["allowed"] is not None) + check["detail"])
            if check["verdict"] in _JUNIT_ELEMENTS:
                ElementTree.SubElement(case, _JUNIT_ELEMENTS[check["verdict"]], type=check["verdict"], message=text)
            ElementTree.SubElement(case, "system-out").text = text
        for tag in ("failure", "error"):
            suite.set(f"{tag}s", str(len(suite.findall(f"*/{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def page(result: dict[str, Any], flights: Sequence[Flight]) -> str:
    environment = templates(Path(__file__).parent)
    environment.filters["figure"] = figure
    checks = {check["name"]: check for section in result["checks"].values() for check in section}
    allowed = {name: check["allowed"] for name, check in checks.items()}
    latencies = {
        name: _latency_plot(
            flights, name, f"Inference, {name.partition('.')[2]}", "ms", allowed.get("inference_latency")
        )
        for name in names(flights, "inference_ms.")
    }
    for name in names(flights, "pixel_to_packet_s"):
        latencies[name] = _latency_plot(flights, name, "Pixel to packet", "s", allowed.get("pixel_to_packet"))
    readings = {
        name: _reading_plot(flights, name, title, unit, allowed.get(check))
        for name, (title, unit, check) in _READINGS.items()
        if names(flights, name)
    }
    budgets = [c for name, c in checks.items() if c["margin_percent"] is not None and name not in _NOT_BUDGETS]
    return environment.get_template("report.html").render(
        **result,
        latencies=latencies,
        readings=readings,
        absent=[title for name, (title, *_) in _READINGS.items() if name not in readings],
        rates=_rates_plot(result),
        tightest=min(budgets, key=lambda check: check["margin_percent"], default=None),
    )


def figure(value: float | None) -> str:
    return "\N{EN DASH}" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _series(flights: Sequence[Flight], name: str) -> tuple[Axis, list[Series], np.ndarray]:
    """Returns the axis of time, the series and all values. A bin keeps its extremes, so no spike is lost."""
    series = []
    for overload, label in enumerate(("design load and soak", "overload")):
        rows = over_time([flight for flight in flights if (flight.phase == "overload") == overload], name)
        if len(rows):
            bins = np.array_split(rows, min(len(rows), _CHART_BINS))
            values = np.ravel([np.sort(part[:, VALUE])[[0, -1]] for part in bins])
            series.append(Series(label, np.repeat([part[0, TIME] for part in bins], 2), values, overload))
    every = over_time(flights, name)
    return Axis.from_zero("seconds", every[:, TIME].max()), series, every[:, VALUE]


def _budget(allowed: float | None, unit: str) -> Limit | None:
    return Limit(f"the budget, {figure(allowed)} {unit}", "y", allowed) if allowed else None


def _latency_plot(flights: Sequence[Flight], name: str, title: str, unit: str, allowed: float | None) -> Plot:
    """Its scale is logarithmic, since a budget may be a thousand times the latency."""
    x, series, values = _series(flights, name)
    y = Axis.logarithmic(unit, np.append(values, allowed or []))
    return Plot(title, x, y, series, _budget(allowed, unit))


def _reading_plot(flights: Sequence[Flight], name: str, title: str, unit: str, allowed: float | None) -> Plot:
    x, series, values = _series(flights, name)
    near = allowed if allowed and allowed < 4 * values.max() else None
    return Plot(title, x, Axis.from_zero(unit, max(values.max(), near or 0)), series, _budget(near, unit))


def _rates_plot(result: dict[str, Any]) -> Plot:
    passes, design_hz, series = result["passes"], result["load"]["line_rate_hz"], []
    for held in (True, False):
        if points := [(one["began_s"], one["line_rate_hz"]) for one in passes if one["kept_up"] == held]:
            times_s, rates_hz = zip(*points, strict=True)
            series.append(
                Series("held", times_s, rates_hz, 2, "dot")
                if held
                else Series("not held", times_s, rates_hz, 1, "square")
            )
    x = Axis.from_zero("seconds", max((one["began_s"] for one in passes), default=0))
    y = Axis.from_zero("lines a second", max([design_hz, *(one["line_rate_hz"] for one in passes)]))
    return Plot("The rates that were tried", x, y, series, Limit(f"the design's, {figure(design_hz)}", "y", design_hz))
