"""A mission, or a trade of several, as one HTML page that needs no network."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import jinja2

from ground_tools.mission import wording
from ground_tools.mission.flight import Flight
from ground_tools.mission.report.timeline import timelines
from ground_tools.mission.report.world import world
from ground_tools.products.plot import COLOURS, Axis, Limit, Plot, Series, templates
from ground_tools.text import counted

_TIME_TICKS = {60.0: "1 min", 600.0: "10 min", 3600.0: "1 h", 21600.0: "6 h", 86400.0: "1 day", 604800.0: "7 days"}
_SHARES = Axis("", 0, 1, {share: f"{share:.0%}" for share in (0, 0.25, 0.5, 0.75, 1)})


def mission_page(result: dict[str, Any], flight: Flight) -> str:
    environment, start = _templates(), datetime.fromisoformat(result["start"])
    environment.filters["clock"] = lambda time_s: f"{start + timedelta(seconds=time_s):%d %b %H:%M}"
    curve = _alerted_by_time([("fires alerted", result)]) if result["fires"] else None
    drawn = {"curve": curve, "world": world(result, flight), "timelines": timelines(result, start)}
    return environment.get_template("mission.html").render(**result, **drawn)


def trade_page(keys: Sequence[str], designs: Sequence[dict[str, Any]]) -> str:
    """Each design has its `number`, `values`, `label`, `note` and `result`, which is None if it was not flown."""
    flown = [design for design in designs if design["result"]]
    with_fires = [(design["label"], design["result"]) for design in flown if design["result"]["fires"]]
    curves = [_alerted_by_time(with_fires[first : first + COLOURS]) for first in range(0, len(with_fires), COLOURS)]
    return _templates().get_template("trade.html").render(keys=keys, designs=designs, flown=flown, curves=curves)


def _templates() -> jinja2.Environment:
    environment = templates(Path(__file__).parent)
    environment.filters.update(duration=wording.duration, size=wording.size, percent=wording.percent, counted=counted)
    environment.filters["g"] = "{:,.10g}".format
    environment.globals.update(PARTS=wording.PARTS, LATENCY_PARTS=wording.LATENCY_PARTS, FATES=wording.FATES)
    return environment


def _alerted_by_time(results: Sequence[tuple[str, dict[str, Any]]]) -> Plot:
    series = []
    for colour, (label, result) in enumerate(results):
        times_s, shares = zip(*result["fires"]["alerted_share_by_s"], strict=True)
        series.append(Series(label, times_s, shares, colour))
    last_s = max(3600, *(result["fires"]["alerted_share_by_s"][-1][0] for _, result in results))
    ticks = {time_s: label for time_s, label in _TIME_TICKS.items() if time_s <= last_s}
    budget_s = results[0][1]["alert_budget_s"]
    budget = (
        Limit(f"the alert budget, {wording.duration(budget_s)}", "x", budget_s) if 60 <= budget_s <= last_s else None
    )
    x = Axis("time since ignition", 60, last_s, ticks, log=True)
    return Plot("Share of fires alerted", x, _SHARES, series, budget)
