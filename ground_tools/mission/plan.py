"""When the sensor images, and where it looks."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from flightsw.base.errors import require
from flightsw.geolocation import latitude_longitude_deg, surface_point, unit_vectors
from flightsw.navigation import sun_direction
from flightsw.passfile import NIGHT_SUN_ELEVATION_DEG
from ground_tools.mission.scenario import Imaging
from ground_tools.mission.sky import Sky
from ground_tools.orbits import motion
from ground_tools.orbits.pointing import Pointing

MAX_PASSES = 20_000


class Opportunity(NamedTuple):
    start_s: float
    target: str | None
    scene: int  # which of the pool's passes it sees; a target always has the same
    latitude: float
    longitude: float
    roll_deg: float
    daylight: bool


class Plan(NamedTuple):
    passes: list[Opportunity]
    passed_over: int  # sights of a target that came while the sensor was on another, or turning from it


def plan_imaging(imaging: Imaging, sky: Sky, pass_s: float, field_of_view_deg: float) -> Plan:
    if imaging.duty_cycle:
        found, gap_s = _evenly_spaced(sky, pass_s, imaging.duty_cycle), -math.inf
    else:
        found, gap_s = _over_targets(imaging, sky, pass_s, field_of_view_deg), pass_s + imaging.slew_s
    wanted = [one for one in found if one.daylight or not imaging.daylight_only]
    passes: list[Opportunity] = []
    for one in wanted:
        if not passes or one.start_s >= passes[-1].start_s + gap_s:
            passes.append(one)
    require(len(passes) <= MAX_PASSES, f"imaging plans {len(passes):,} passes; the limit is {MAX_PASSES:,}")
    return Plan(passes, len(wanted) - len(passes))


def _evenly_spaced(sky: Sky, pass_s: float, duty_cycle: float) -> list[Opportunity]:
    period_s = pass_s / duty_cycle
    count = math.floor((sky.imaging_s - pass_s) / period_s + 1e-9) + 1
    require(count <= MAX_PASSES, f"imaging.duty_cycle plans {count:,} passes; the limit is {MAX_PASSES:,}")
    if count < 1:
        return []
    middles_s = period_s * np.arange(count) + pass_s / 2
    ups = motion.vertical_below(motion.states_at(sky.satellite, sky.start_s, middles_s)[:, 1:4])
    return [_opportunity(sky, middles_s[n], pass_s, None, n, ups[n], 0.0) for n in range(count)]


def _over_targets(imaging: Imaging, sky: Sky, pass_s: float, field_of_view_deg: float) -> list[Opportunity]:
    """Returns each time that a target comes abeam within the reach of a roll and the swath."""
    times_s, positions = sky.track[:, 0], sky.track[:, 1:4]
    forward = motion.orbit_axes(Pointing(), sky.track).apply([1, 0, 0])
    found = []
    for number, (name, place) in enumerate(imaging.targets.items()):
        up = unit_vectors(np.array(place.latitude), np.array(place.longitude))
        ground = surface_point(up)
        ahead_m = ((ground - positions) * forward).sum(1)
        abeam = np.flatnonzero((ahead_m[:-1] > 0) & (ahead_m[1:] <= 0) & ((positions[:-1] - ground) @ up > 0))
        middles_s = times_s[abeam] + np.diff(times_s)[abeam] * ahead_m[abeam] / (ahead_m[abeam] - ahead_m[abeam + 1])
        middles_s = middles_s[(pass_s / 2 <= middles_s) & (middles_s <= sky.imaging_s - pass_s / 2)]
        if not len(middles_s):
            continue
        states = motion.states_at(sky.satellite, sky.start_s, middles_s)
        _, right, down = motion.orbit_axes(Pointing(), states).apply(ground - states[:, 1:4], inverse=True).T
        for middle_s, roll_deg in zip(middles_s, -np.degrees(np.arctan2(right, down)), strict=True):
            if abs(roll_deg) <= imaging.max_off_nadir_deg + field_of_view_deg / 2:
                roll_deg = np.clip(roll_deg, -imaging.max_off_nadir_deg, imaging.max_off_nadir_deg)
                found.append(_opportunity(sky, middle_s, pass_s, name, number, up, roll_deg))
    return sorted(found, key=lambda one: one.start_s)


def _opportunity(
    sky: Sky, middle_s: float, pass_s: float, target: str | None, scene: int, up: np.ndarray, roll_deg: float
) -> Opportunity:
    daylight = sun_direction(np.array(sky.start_s + middle_s)) @ up >= math.sin(math.radians(NIGHT_SUN_ELEVATION_DEG))
    latitude, longitude, roll_deg = (round(float(angle), 4) for angle in (*latitude_longitude_deg(up), roll_deg))
    start_s = round(float(middle_s - pass_s / 2), 6)
    return Opportunity(start_s, target, scene, latitude, longitude, roll_deg, bool(daylight))
