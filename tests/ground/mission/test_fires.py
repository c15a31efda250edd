import csv
import itertools
import math

import numpy as np
import pytest

from ground_tools.mission import growth, mission
from ground_tools.mission.fires import FATES, Sites, follow
from ground_tools.mission.loading import load_scenario
from ground_tools.mission.looks import LOOK
from ground_tools.mission.scenario import Fires
from ground_tools.sizing.sensitivity import Sensitivity

#: Coarse pixels and short passes make a small pool, and need fast fires.
SMALL = ["hours=8", "sensor.pixel_size_m=2000", "imaging.pass_s=10", "power=null", "constellation={planes: 2}"]
SMALL.append("fires.spread_m_min=20")
TARGETS = "imaging.targets={" + ", ".join(f"t{n}: {{latitude: {3 * n}, longitude: {4 * n}}}" for n in range(25)) + "}"
PLANS = {"regions": [], "targets": ["imaging.regions=null", TARGETS]}
STEPS = {
    "constellation.satellites": (1, 2, 4, 8),
    "imaging.max_off_nadir_deg": (0, 10, 30, 55),
    "sensor.swath_km": (100, 400, 1500),
    "sensor.noise.mwir": (8, 2, 0.3),
    "fires.cloud_share": (1, 0.5, 0),
}


@pytest.fixture
def fly(tmp_path):
    return lambda *sets: mission("constellation", tmp_path, [*SMALL, *sets])


def later(seconds):
    return math.inf if seconds is None else seconds


def assert_never_worse(results):
    for worse, better in itertools.pairwise(results):
        assert better["fires_alerted_share"] >= worse["fires_alerted_share"]
        assert later(better["ignition_to_alert_s"]["p50"]) <= later(worse["ignition_to_alert_s"]["p50"]) + 120
        assert all(better["revisit_s"][key] <= worse["revisit_s"][key] + 0.01 for key in ("mean", "max"))
    assert results[-1]["fires_alerted_share"] > results[0]["fires_alerted_share"]


@pytest.mark.parametrize(
    ("plan", "key"),
    [
        pytest.param(plan, key, marks=[pytest.mark.slow] * ("noise" in key or (plan == "targets") != ("nadir" in key)))
        for plan in PLANS
        for key in STEPS
        if plan == "targets" or "nadir" not in key
    ],
)
def test_a_better_design_never_alerts_fewer_fires(fly, plan, key):
    assert_never_worse([fly("constellation.satellites=2", *PLANS[plan], f"{key}={step}") for step in STEPS[key]])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_nor_does_it_from_other_orbits_and_seeds(fly, seed):
    rng = np.random.default_rng(seed)
    orbit = f"orbit={{altitude_km: {rng.uniform(400, 900)}, inclination_deg: {rng.uniform(45, 100)}}}"
    for key in list(STEPS)[:3]:
        sets = ("constellation.satellites=2", *PLANS["targets"], orbit, f"fires.seed={seed}")
        assert_never_worse([fly(*sets, f"{key}={step}") for step in STEPS[key]])


def test_places_that_are_never_imaged_count_against_the_design(fly, tmp_path):
    result = fly(*PLANS["targets"], "imaging.max_off_nadir_deg=0", "fires.cloud_share=0", "fires.hours=0", "hours=20")
    unseen = [name for name, place in result["places"].items() if not place["imaged_share"]]
    assert 12 < len(unseen) < 25 and result["fires"]["fates"]["not_imaged"] == 40 * len(unseen)
    assert result["alert_latency_s"]["max"] < 600 and result["ignition_to_alert_s"] == {"p50": None, "p90": None}
    assert (
        result["limited_by"] == "coverage" and "never alerted" in result["reason"] and unseen[0] in result["notes"][0]
    )
    low, high = result["fires"]["alerted_share_interval"]
    assert low < result["fires_alerted_share"] < high and result["revisit_s"]["max"] == 20 * 3600
    with (tmp_path / "fires.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["fate"] for row in rows if row["place"] in unseen} == {"not_imaged"}
    starts_s = [row["start_s"] for row in result["timeline"]["passes"]]
    for row in (row for row in rows if row["fate"] == "alerted"):
        seen_s = sum(float(row[key]) for key in ("ignited_s", "growth_s", "overpass_s", "cloud_s"))
        assert 0 <= seen_s - starts_s[int(row["pass"]) - 1] <= 10


def test_a_paced_unit_images_a_whole_region(fly):
    free, paced = (fly("hours=24", f"source.paced={paced}") for paced in ("false", "true"))
    assert paced["passes"] == free["passes"] > 10 and not paced["passes_skipped"]


def test_growth_is_that_of_the_published_equations():
    fires = Fires(spread_m_min=10, length_to_breadth=3, flaming_s=60)
    assert growth.length_m(fires, np.array(1200)) == pytest.approx(10 * (20 + math.exp(-2.3) / 0.115 - 1 / 0.115))
    length_m = growth.length_m(fires, np.array(36000))
    assert growth.burnt_m2(fires, np.array(36000)) == pytest.approx(math.pi * length_m / 2 * length_m / 6)
    assert growth.flaming_m2(fires, np.array(36000)) == pytest.approx(math.pi * length_m / 6 * 10, rel=1e-3)
    ages_s, stretches = np.geomspace(1, 1e6, 300), np.geomspace(1, 30, 20)[:, None]
    apparent_m2 = growth.apparent_m2(fires, ages_s, 200, stretches)
    assert (np.diff(apparent_m2) > -1e-6).all() and (np.diff(apparent_m2, axis=0) < 0).all()


@pytest.mark.parametrize(("stretch", "daylight", "share"), [(1, True, 0.5), (2, True, 0.25), (1, False, 1)])
@pytest.mark.parametrize("cloud_share", [0, 0.4])
def test_a_look_finds_a_fire_with_the_sensors_probability_and_the_clouds(stretch, daylight, share, cloud_share):
    scenario = load_scenario(None, [f"fires={{count: 20000, hours: 0, cloud_share: {cloud_share}}}"])
    sites, area_m2 = Sites.draw(scenario), growth.flaming_m2(scenario.fires, np.array(900))
    least_m2 = 2 * area_m2 * (np.arange(100) + 0.5) / 100
    looks = np.zeros(sites.fires, LOOK)
    looks["place"], looks["stretch"], looks["daylight"] = np.arange(sites.fires), stretch, daylight
    for name, value in {"time_s": 900, "made_s": 905, "received_s": 935, "examined": 1, "delivered": 1}.items():
        looks[name] = value
    twice = np.concatenate([looks, looks])  # a second look at the same moment is no second chance
    outcomes = follow(scenario.fires, sites, twice, Sensitivity(1000, least_m2, least_m2 / 2))
    alerted = outcomes.fate == FATES.index("alerted")
    assert alerted.mean() == pytest.approx(share * (1 - cloud_share), abs=0.01)
    assert outcomes.total_s[alerted] == pytest.approx(935) and np.isinf(outcomes.total_s[~alerted]).all()
    growth_s, overpass_s, *rest_s = outcomes.parts_s[alerted].T
    assert (growth_s > 0).all() and (overpass_s >= 0).all() and np.allclose(np.transpose(rest_s), [0, 5, 30])
