"""The geometry of a push-broom's view: when places come abeam, and when the swath lies on a region."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from scipy.interpolate import CubicHermiteSpline, make_interp_spline
from shapely.affinity import translate

from flightsw.geolocation import EARTH_RADIUS_M, latitude_longitude_deg, surface_point
from flightsw.navigation import sun_direction
from flightsw.passfile import NIGHT_SUN_ELEVATION_DEG
from ground_tools.mission.sky import Sky

#: The swath is cut into cells of this length to be laid on regions.
CELL_S = 5.0
_POINTS_ACROSS = 5
#: A cell is drawn this much too wide, so that the sensor is on for every point that is truly in its swath.
_WIDENING, _WIDENING_M = 1.01, 1000.0
_PAIRS_AT_ONCE = 2_000_000


class Abeam(NamedTuple):
    """Arrays, with an entry for each time that a place above the horizon crosses the sensor's line."""

    place: np.ndarray
    time_s: np.ndarray
    roll_deg: np.ndarray  # that would centre it
    stretch: np.ndarray  # a pixel's area on the ground there, over its area at nadir
    daylight: np.ndarray


def field_of_view_deg(sky: Sky, swath_m: float) -> float:
    """Returns the angle that a swath fills at nadir, on a round Earth."""
    radius_m = EARTH_RADIUS_M + sky.altitude_m
    half = min(swath_m / 2 / EARTH_RADIUS_M, math.acos(EARTH_RADIUS_M / radius_m))
    return 2 * math.degrees(math.atan2(EARTH_RADIUS_M * math.sin(half), radius_m - EARTH_RADIUS_M * math.cos(half)))


def in_daylight(sky: Sky, times_s: np.ndarray, ups: np.ndarray) -> np.ndarray:
    return (sun_direction(sky.start_s + times_s) * ups).sum(-1) >= math.sin(math.radians(NIGHT_SUN_ELEVATION_DEG))


def abeam(sky: Sky, ups: np.ndarray, steps: np.ndarray | None = None) -> Abeam:
    """Finds the crossings of places, which are given by their verticals, in all of the track's steps or in some."""
    times_s, positions, forward = sky.track[:, 0], sky.track[:, 1:4], sky.axes[:, 0]
    grounds, own_m = surface_point(ups), (positions * forward).sum(1)
    steps = np.arange(len(times_s) - 1) if steps is None else steps
    found = []
    for some in np.array_split(steps, len(steps) * len(ups) // _PAIRS_AT_ONCE + 1):
        ahead_m, next_m = (forward[at] @ grounds.T - own_m[at, None] for at in (some, some + 1))
        row, place = np.nonzero((ahead_m > 0) & (next_m <= 0))
        share, step = ahead_m[row, place] / (ahead_m[row, place] - next_m[row, place]), some[row]
        risen = ((positions[step] - grounds[place]) * ups[place]).sum(1) > 0
        found.append((place[risen], (times_s[step] + share * (times_s[step + 1] - times_s[step]))[risen]))
    place, time_s = map(np.concatenate, zip(*found, strict=True))
    sight = grounds[place] - CubicHermiteSpline(times_s, positions, sky.track[:, 4:])(time_s)
    _, right, down = np.einsum("pax,px->ap", _axes_at(sky, time_s), sight)
    range_m = np.linalg.norm(sight, axis=1)
    cos_zenith = np.maximum(-(sight * ups[place]).sum(1) / range_m, 1e-6)
    stretch = (range_m / sky.altitude_m) ** 2 / cos_zenith
    return Abeam(place, time_s, -np.degrees(np.arctan2(right, down)), stretch, in_daylight(sky, time_s, ups[place]))


def cells_over(sky: Sky, shapes: Sequence[shapely.Geometry], view_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the index of a shape and the start of a cell, for each cell of the swath at nadir that meets a shape."""
    edges_s = np.arange(0, sky.imaging_s + CELL_S, CELL_S)
    _, right, down = _axes_at(sky, edges_s).transpose(1, 0, 2)
    heights_m = np.linalg.norm(sky.track[:, 1:4] - surface_point(-sky.axes[:, 2]), axis=1)
    half, lift = math.radians(view_deg / 2), 1 + np.interp(edges_s, sky.track[:, 0], heights_m) / EARTH_RADIUS_M
    reach = _WIDENING * (np.arcsin(np.minimum(lift * math.sin(half), 1)) - half) + _WIDENING_M / EARTH_RADIUS_M
    across = (reach[:, None] * np.linspace(-1, 1, _POINTS_ACROSS))[..., None]
    latitude, longitude = latitude_longitude_deg(right[:, None] * np.sin(across) - down[:, None] * np.cos(across))
    latitude, longitude = (np.hstack([line[:-1], line[1:, ::-1]]) for line in (latitude, longitude))
    cells = shapely.STRtree(shapely.polygons(np.stack([np.unwrap(longitude, period=360), latitude], -1)))
    turns_deg = (-720, -360, 0, 360)
    copy, cell = cells.query([translate(shape, turn) for shape in shapes for turn in turns_deg], "intersects")
    return copy // len(turns_deg), edges_s[cell]


def _axes_at(sky: Sky, times_s: np.ndarray) -> np.ndarray:
    axes = make_interp_spline(sky.track[:, 0], sky.axes, k=1)(times_s)
    return axes / np.linalg.norm(axes, axis=-1, keepdims=True)
