"""A qualification as JUnit XML, and as one HTML page that needs no network."""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jinja2
import numpy as np

from ground_tools.qualify.measures import over_time
from ground_tools.qualify.samples import TIME, VALUE, Flight, names

#: A CI job must not turn green without a PASS, so no verdict becomes a skip.
_JUNIT_ELEMENTS = {"FAIL": "failure", "INCONCLUSIVE": "error", "INVALID": "error"}
_READINGS = {
    "memory_mib": "Resident memory (MiB)",
    "late_s": "Behind the sensor (s)",
    "temperature_c": "Temperature (°C)",
    "power_w": "Power (W)",
    "cpu_mhz": "CPU clock (MHz)",
}
_CHART_BINS = 600


def junit(result: dict[str, Any]) -> bytes:
    root = ElementTree.Element("testsuites", name="flightsw qualification")
    for section, checks in result["checks"].items():
        suite = ElementTree.SubElement(root, "testsuite", name=section, tests=str(len(checks)))
        for check in checks:
            case = ElementTree.SubElement(suite, "testcase", classname=f"qualification.{section}", name=check["name"])
            figures = f"measured {_figure(check['measured'])}, allowed {_figure(check['allowed'])} {check['unit']}; "
            text = re.sub(r"[\0-\x1f]", " ", figures * (check["allowed"] is not None) + check["detail"])
            if check["verdict"] in _JUNIT_ELEMENTS:
                ElementTree.SubElement(case, _JUNIT_ELEMENTS[check["verdict"]], type=check["verdict"], message=text)
            ElementTree.SubElement(case, "system-out").text = text
        for tag in ("failure", "error"):
            suite.set(f"{tag}s", str(len(suite.findall(f"*/{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def page(result: dict[str, Any], flights: Sequence[Flight]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["figure"] = _figure
    series = {name: title for name, title in _READINGS.items() if name in names(flights, name)}
    absent = [title for name, title in _READINGS.items() if name not in series]
    series |= {name: f"Inference, {name.partition('.')[2]} (ms)" for name in names(flights, "inference_ms.")}
    charts = {title: _chart(flights, name, title, result) for name, title in series.items()}
    return environment.get_template("report.html").render(**result, charts=charts, absent=absent)


def _figure(value: float | None) -> str:
    return "\N{EN DASH}" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _chart(flights: Sequence[Flight], name: str, title: str, result: dict[str, Any]) -> str:
    """Returns a chart as a data URL. Each bin of time shows its least and greatest sample, so no spike is lost."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.9))
    figure.subplots_adjust(0.07, 0.24, 0.99, 0.86)
    axes = figure.subplots()
    for overload, colour in ((False, "#1f5fa8"), (True, "#b5651d")):
        rows = over_time([flight for flight in flights if (flight.phase == "overload") == overload], name)
        bins = np.array_split(rows, min(len(rows), _CHART_BINS)) if len(rows) else []
        times, values = (
            np.repeat([part[0, TIME] for part in bins], 2),
            [np.sort(part[:, VALUE])[[0, -1]] for part in bins],
        )
        axes.plot(times, np.ravel(values), color=colour, linewidth=0.8)
    budget = next((check["allowed"] for check in result["checks"]["compute"] if check["name"] == "memory"), None)
    if name == "memory_mib" and budget and budget < 4 * axes.get_ylim()[1]:
        axes.axhline(budget, color="#b3261e", linestyle="--", linewidth=1)
    axes.set(xlim=(0, None), ylim=(0, axes.get_ylim()[1] * 1.08), xlabel="seconds")
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
