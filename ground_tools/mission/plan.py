"""When one satellite's sensor images, and where it looks."""

from __future__ import annotations

import bisect
import math
from typing import NamedTuple

import numpy as np

from flightsw.base.errors import require
from flightsw.geolocation import latitude_longitude_deg, unit_vectors
from ground_tools.mission.overpasses import CELL_S, abeam, cells_over, in_daylight
from ground_tools.mission.regions import outline
from ground_tools.mission.scenario import Imaging
from ground_tools.mission.sky import Sky
from ground_tools.orbits import motion

MAX_PASSES = 20_000


class Opportunity(NamedTuple):
    start_s: float
    target: str | None  # or region
    scene: int  # which of the pool's passes it sees; a target always has the same
    latitude: float
    longitude: float
    roll_deg: float
    daylight: bool
    continues: bool = False  # the sensor stays on from the pass before, over a region


class Plan(NamedTuple):
    passes: list[Opportunity]
    passed_over: int  # sights of a target that came while the sensor was elsewhere, or turning
    pass_s: float
    view_deg: float


def plan_imaging(imaging: Imaging, sky: Sky, pass_s: float, view_deg: float) -> Plan:
    """Regions come first, and then the targets that need the least roll, so more roll never costs a pass."""

    def wanted(found: list[Opportunity]) -> list[Opportunity]:
        return [one for one in found if one.daylight or not imaging.daylight_only]

    if imaging.duty_cycle:
        return Plan(wanted(_evenly_spaced(sky, pass_s, imaging.duty_cycle)), 0, pass_s, view_deg)
    passes = wanted(_over_regions(imaging, sky, pass_s, view_deg)) if imaging.regions else []
    sights, passed_over = wanted(_over_targets(imaging, sky, pass_s, view_deg)) if imaging.targets else [], 0
    for sight in sights:
        at = bisect.bisect(passes, sight.start_s, key=lambda one: one.start_s)
        if any(abs(one.start_s - sight.start_s) < pass_s + imaging.slew_s for one in passes[max(at - 1, 0) : at + 1]):
            passed_over += 1
        else:
            passes.insert(at, sight)
    _check_count(len(passes), "imaging")
    return Plan(passes, passed_over, pass_s, view_deg)


def _check_count(count: int, key: str) -> None:
    limit = f"the limit is {MAX_PASSES:,}, so use fewer hours or a longer imaging.pass_s"
    require(count <= MAX_PASSES, f"{key} plans {count:,} passes for a satellite; {limit}")


def _evenly_spaced(sky: Sky, pass_s: float, duty_cycle: float) -> list[Opportunity]:
    period_s = pass_s / duty_cycle
    count = max(math.floor((sky.imaging_s - pass_s) / period_s + 1e-9) + 1, 0)
    _check_count(count, "imaging.duty_cycle")
    return _at_nadir(sky, period_s, pass_s, dict.fromkeys(range(count)))


def _over_regions(imaging: Imaging, sky: Sky, pass_s: float, view_deg: float) -> list[Opportunity]:
    """Cuts all time into passes, and returns those in which the swath is on a region."""
    names, count = list(imaging.regions), math.floor(sky.imaging_s / pass_s)
    regions, starts_s = cells_over(sky, [outline(imaging.regions[name], name) for name in names], view_deg)
    _check_count(math.floor(len(np.unique(starts_s)) * CELL_S / pass_s), "imaging.regions")
    over: dict[int, str | None] = {
        number: names[region]
        for region, start_s in zip(regions.tolist(), starts_s.tolist(), strict=True)
        for number in range(math.floor(start_s / pass_s), min(math.ceil((start_s + CELL_S) / pass_s), count))
    }
    passes = _at_nadir(sky, pass_s, pass_s, dict(sorted(over.items())))
    return [one._replace(continues=one.scene - 1 in over) for one in passes]


def _at_nadir(sky: Sky, period_s: float, pass_s: float, names: dict[int, str | None]) -> list[Opportunity]:
    """Returns a pass for each number of `names`, which starts that many periods into the mission."""
    if not names:
        return []
    middles_s = period_s * np.array(list(names)) + pass_s / 2
    ups = motion.vertical_below(motion.states_at(sky.satellite, sky.start_s, middles_s)[:, 1:4])
    places = np.round(latitude_longitude_deg(ups), 4).T.tolist()
    return [
        Opportunity(round(number * period_s, 6), name, number, place[0], place[1], 0.0, bool(daylight))
        for (number, name), place, daylight in zip(names.items(), places, in_daylight(sky, middles_s, ups), strict=True)
    ]


def _over_targets(imaging: Imaging, sky: Sky, pass_s: float, view_deg: float) -> list[Opportunity]:
    """Returns each time that a target comes within the reach of a roll and the swath, from the least roll up."""
    names, most_deg = list(imaging.targets), imaging.max_off_nadir_deg
    ups = unit_vectors(*np.array([(place.latitude, place.longitude) for place in imaging.targets.values()]).T)
    places, seen = np.round(latitude_longitude_deg(ups), 4).T.tolist(), abeam(sky, ups)
    in_time = (pass_s / 2 <= seen.time_s) & (seen.time_s <= sky.imaging_s - pass_s / 2)
    reached = np.flatnonzero(in_time & (np.abs(seen.roll_deg) <= most_deg + view_deg / 2))
    order = reached[np.argsort(np.abs(seen.roll_deg[reached]), kind="stable")]
    starts_s, rolls_deg = (seen.time_s - pass_s / 2).round(6), seen.roll_deg.clip(-most_deg, most_deg).round(4)
    columns = (column[order].tolist() for column in (seen.place, starts_s, rolls_deg, seen.daylight))
    return [
        Opportunity(start_s, names[target], target, places[target][0], places[target][1], roll_deg, daylight)
        for target, start_s, roll_deg, daylight in zip(*columns, strict=True)
    ]
