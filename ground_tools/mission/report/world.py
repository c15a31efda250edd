"""The map of a mission, in degrees.

land.json is a sketch of the coasts, as longitude,latitude pairs, good to a few degrees. It is only a backdrop.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from flightsw.geolocation import latitude_longitude_deg
from ground_tools.mission.flight import Flight
from ground_tools.mission.regions import outline
from ground_tools.mission.report.timeline import pass_state
from ground_tools.mission.sky import TRACK_STEP_S

_MOST_TRACKS = 32
#: The least widths of the map on a phone and on a larger screen, and the size of a label's letter, in pixels.
_NARROW_PX, _WIDE_PX, _LETTER_PX = 290, 600, (7, 15)
_LONGEST_LABEL = 18


class Label(NamedTuple):
    text: str
    left_percent: float
    top_percent: float
    leftward: bool
    crowded: bool = False  # it would cover another on a phone

    def box(self, map_px: int) -> shapely.Polygon:
        x, y = self.left_percent / 100 * map_px, self.top_percent / 200 * map_px
        reach = (len(self.text) + 1) * _LETTER_PX[0] * (-1 if self.leftward else 1)
        return shapely.box(x, y, x + reach, y + _LETTER_PX[1])


def world(result: dict[str, Any], flight: Flight) -> dict[str, Any]:
    scenario = flight.scenario
    shapes = {name: outline(region, name) for name, region in scenario.imaging.regions.items()}
    dots = defaultdict(dict)  # type: ignore[var-annotated]
    for row in result["timeline"]["passes"]:
        if row["target"] not in shapes or pass_state(row) != "flown":
            dots[pass_state(row)][_dot(row["longitude"], row["latitude"])] = None
    for name, place in scenario.imaging.targets.items():
        if not result["places"][name]["imaged_share"]:
            dots["unseen"][_dot(place.longitude, place.latitude)] = None
    dots["station"] = dict.fromkeys(_dot(place.longitude, place.latitude) for place in scenario.stations.values())
    named = [(name, place.longitude, place.latitude) for name, place in scenario.stations.items()]
    named += [(name, shape.centroid.x, shape.centroid.y) for name, shape in shapes.items()]
    return {
        "land": json.loads(Path(__file__).with_name("land.json").read_text()).values(),
        "track": _tracks(flight),
        "regions": {name: _outline_path(shape) for name, shape in shapes.items()},
        "dots": {state: "".join(paths) for state, paths in dots.items()},
        "labels": _labels(named),
    }


def _wrapped(longitude: float) -> float:
    return (longitude + 180) % 360 - 180


def _dot(longitude: float, latitude: float) -> str:
    return f"M{_wrapped(longitude):.1f},{latitude:.1f}h0"


def _tracks(flight: Flight) -> str:
    """Returns a lone satellite's whole track, or the first orbit of each of several."""
    steps = math.ceil(120 * math.pi / flight.fleet[0].sky.satellite.model.no_kozai / TRACK_STEP_S) + 1
    paths = []
    for craft in flight.fleet[:_MOST_TRACKS]:
        latitude, longitude = latitude_longitude_deg(-craft.sky.axes[: steps if flight.fleet[1:] else None, 2])
        lifted = np.abs(np.diff(longitude, prepend=np.inf)) > 180
        paths += [f"{'LM'[int(lift)]}{x:.1f},{y:.1f}" for lift, x, y in zip(lifted, longitude, latitude, strict=True)]
    return "".join(paths)


def _outline_path(shape: shapely.Geometry) -> str:
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shape.simplify(0.1)))]
    turns = [turn for turn in (-360, 0, 360) if shape.bounds[0] + turn < 180 and shape.bounds[2] + turn > -180]
    return "".join("M" + "L".join(f"{x + turn:.1f},{y:.1f}" for x, y in ring) + "Z" for ring in rings for turn in turns)


def _labels(named: list[tuple[str, float, float]]) -> list[Label]:
    """Leaves out each label that would cover an earlier one."""
    labels: list[Label] = []
    for name, longitude, latitude in named:
        text = name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}"
        left, top = (_wrapped(longitude) + 180) / 3.6, min(max((90 - latitude) / 1.8, 5), 95)
        label = Label(text, round(left, 2), round(top, 2), leftward=left > 55)
        if not any(label.box(_WIDE_PX).intersects(other.box(_WIDE_PX)) for other in labels):
            shown = (other for other in labels if not other.crowded)
            labels.append(
                label._replace(crowded=any(label.box(_NARROW_PX).intersects(o.box(_NARROW_PX)) for o in shown))
            )
    return labels
