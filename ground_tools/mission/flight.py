"""Flies every satellite of a scenario, and follows the seeded fires through what they did."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightsw.base.errors import require
from flightsw.config.payload import Payload
from flightsw.executive.run_folder import DOWNLINK
from ground_tools.mission.fires import Outcomes, Sites, follow
from ground_tools.mission.ground import Ground
from ground_tools.mission.loading import scenario_profile
from ground_tools.mission.looks import looks_of
from ground_tools.mission.overpasses import field_of_view_deg
from ground_tools.mission.plan import Plan, plan_imaging
from ground_tools.mission.pool import PassPool
from ground_tools.mission.reuse import CostBook, ReusingUnit
from ground_tools.mission.scenario import Scenario
from ground_tools.mission.sky import Sky
from ground_tools.mission.spacecraft import Spacecraft
from ground_tools.mission.unit import FlyingUnit
from ground_tools.products.series import SeriesWriter
from ground_tools.progress import track
from ground_tools.sizing.sensitivity import Sensitivity, measure_sensitivity

MAX_PASSES_IN_ALL = 500_000


@dataclass(frozen=True)
class Flight:
    scenario: Scenario
    payload: Payload
    pool: PassPool
    fleet: list[Spacecraft]
    sites: Sites
    looks: np.ndarray
    sensitivity: Sensitivity | None  # both are None where there is no place for a fire to start
    outcomes: Outcomes | None


def scenario_payload(scenario: Scenario) -> Payload:
    profile = scenario_profile(scenario)
    payload = Payload.load(profile, simulated=True)
    require(payload.costs, f"nothing says how long board {profile.board.name} takes; set board to pi3 or xavier_nx")
    require(profile.board.watts or not scenario.power, "power needs the profile's board.idle_w and board.busy_w")
    return payload


def fly(scenario: Scenario, payload: Payload, folder: Path) -> Flight:
    """Works in `folder`. A mission that flies every pass leaves its downlink and alerts there."""
    sites, pool = Sites.draw(scenario), PassPool(scenario, payload, folder)
    fleet = (_fly_reusing if scenario.reuses_passes else _fly_every_pass)(scenario, payload, pool, folder)
    looks = np.concatenate([looks_of(craft, number, sites.ups, scenario.relay) for number, craft in enumerate(fleet)])
    if not sites.fires:
        return Flight(scenario, payload, pool, fleet, sites, looks, None, None)
    sensitivity = measure_sensitivity(payload.profile, scenario.fires.temperature_k, pool.pixel_size_m(pool.longest))
    outcomes = follow(scenario.fires, sites, looks, sensitivity)
    return Flight(scenario, payload, pool, fleet, sites, looks, sensitivity, outcomes)


def _sky_and_plan(scenario: Scenario, payload: Payload, pool: PassPool, index: int) -> tuple[Sky, Plan]:
    sky = Sky.of(scenario, payload.profile.link.rate_bps, index)
    view_deg = field_of_view_deg(sky, pool.swath_m(pool.longest))
    return sky, plan_imaging(scenario.imaging, sky, pool.longest.duration_s, view_deg)


def _fly_every_pass(scenario: Scenario, payload: Payload, pool: PassPool, folder: Path) -> list[Spacecraft]:
    sky, plan = _sky_and_plan(scenario, payload, pool, 0)
    with (folder / DOWNLINK).open("wb") as downlink, SeriesWriter(folder) as series:
        ground = Ground(downlink, series, payload.profile.link.spacecraft_id, sky.start_s)
        craft = Spacecraft(scenario, payload, sky, plan, pool, FlyingUnit(payload, pool, sky, folder / "unit", ground))
        craft.fly(functools.partial(track, description="Flying"))
        ground.finish()
    return [craft]


def _fly_reusing(scenario: Scenario, payload: Payload, pool: PassPool, folder: Path) -> list[Spacecraft]:
    book, count, fleet = CostBook(payload, pool, folder), scenario.constellation.satellites, []
    for index in track(range(count), "Flying"):
        sky, plan = _sky_and_plan(scenario, payload, pool, index)
        passes = count * len(plan.passes)
        require(passes <= MAX_PASSES_IN_ALL, f"that is about {passes:,} passes; the limit is {MAX_PASSES_IN_ALL:,}")
        fleet.append(Spacecraft(scenario, payload, sky, plan, pool, ReusingUnit(book, sky, scenario.relay)))
        fleet[-1].fly()
    return fleet
