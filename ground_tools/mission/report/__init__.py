"""A mission as one HTML page that needs no network.

land.json is a sketch of the coasts, as longitude,latitude pairs, good to a few degrees. It is only a backdrop.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from flightsw.geolocation import latitude_longitude_deg
from ground_tools.mission.wording import duration, size
from ground_tools.orbits.motion import vertical_below

_HERE = Path(__file__).parent
_TICK_HOURS = (0.05, 0.25, 0.5, 1, 2, 3, 6, 12, 24, 48)
_MAX_TICKS = 10


def page(result: dict[str, Any], track: np.ndarray) -> str:
    loader = jinja2.FileSystemLoader(_HERE)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    start, end_s = datetime.fromisoformat(result["start"]), 3600 * result["simulated_hours"]
    timeline = result["timeline"]
    environment.filters.update(
        duration=duration,
        size=size,
        clock=lambda time_s: f"{start + timedelta(seconds=time_s):%d %b %H:%M}",
        percent=lambda time_s: f"{100 * time_s / end_s:.3f}%",
    )
    power, spool = result["scenario"]["power"], [*timeline["spool_bytes"], [end_s, timeline["spool_bytes"][-1][1]]]
    step_s = 3600 * next(hours for hours in _TICK_HOURS if end_s / 3600 / hours <= _MAX_TICKS)
    return environment.get_template("report.html").render(
        **result,
        land=json.loads((_HERE / "land.json").read_text()).values(),
        track_path=_track_path(track),
        ticks_s=np.arange(0, end_s - step_s / 2, step_s).tolist(),
        battery_path=power and _area_path(timeline["battery_wh"], end_s, power["battery_wh"]),
        spool_path=_area_path(spool, end_s, max(held for _, held in spool)),
    )


def _track_path(track: np.ndarray) -> str:
    """Returns the ground track as an SVG path in degrees, lifted where it crosses the antimeridian."""
    latitude, longitude = latitude_longitude_deg(vertical_below(track[:, 1:4]))
    lifted = np.abs(np.diff(longitude, prepend=np.inf)) > 180
    return "".join(f"{'LM'[int(lift)]}{x:.1f},{y:.1f}" for lift, x, y in zip(lifted, longitude, latitude, strict=True))


def _area_path(points: Sequence[Sequence[float]], end_s: float, top: float) -> str:
    """Returns the area under a series, as an SVG path in a box 1000 wide and 100 high."""
    line = "".join(f"L{1000 * time_s / end_s:.2f},{100 - 100 * value / (top or 1):.1f}" for time_s, value in points)
    return f"M-5,105{line}L1005,105"
