import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from flightsw.geolocation import EARTH_RADIUS_M
from ground_tools.mission.battery import Battery
from ground_tools.mission.loading import load_scenario
from ground_tools.mission.overpasses import field_of_view_deg
from ground_tools.mission.plan import plan_imaging
from ground_tools.mission.scenario import Imaging, Power
from ground_tools.mission.sky import Sky
from tests.support.orbits import OMM, TLE, omm_csv


def sky_of(*sets):
    return Sky.of(load_scenario(None, ["hours=6", *sets]), 1000)


def test_a_noon_orbit_is_shaded_as_geometry_says_and_a_dawn_one_never():
    sky = sky_of("start=2026-03-20T12:00Z", "orbit.local_time_h=12")
    starts_s, ends_s = sky.eclipses[1:-1].T
    share = np.arcsin(EARTH_RADIUS_M / (EARTH_RADIUS_M + sky.altitude_m)) / np.pi
    assert (ends_s - starts_s) / np.diff(starts_s).mean() == pytest.approx(share, abs=0.003)
    assert not len(sky_of("start=2026-03-20T12:00Z", "orbit.local_time_h=6").eclipses)


def test_a_sun_synchronous_orbit_keeps_its_local_time():
    sky = sky_of("hours=240", "orbit.local_time_h=14")
    time_s, x, y, z = sky.track[:, :4].T
    south = np.flatnonzero((z[:-1] > 0) & (z[1:] <= 0))
    local_h = (np.degrees(np.arctan2(y, x)) / 15 + (sky.start_s + time_s) / 3600)[south] % 24
    assert local_h == pytest.approx(14, abs=0.03)


def test_plans_keep_their_duty_cycle_their_light_and_their_slews():
    sky = sky_of()
    assert len(plan_imaging(Imaging(duty_cycle=0.1), sky, 60, 5).passes) == 36
    assert len(plan_imaging(Imaging(duty_cycle=1), sky, 10.8, 5).passes) == 2000
    by_day = plan_imaging(Imaging(duty_cycle=0.1, daylight_only=True), sky, 60, 5).passes
    assert 12 < len(by_day) < 20 and all(one.daylight for one in by_day)
    plan = plan_imaging(Imaging(load_scenario().imaging.targets, max_off_nadir_deg=50, slew_s=600), sky, 10, 5)
    assert plan.passed_over and np.diff([one.start_s for one in plan.passes]).min() >= 610
    assert max(abs(one.roll_deg) for one in plan.passes) <= 50


@pytest.mark.parametrize(("roll_deg", "looks"), [(0, [39, 23, 15]), (30, [149, 86, 64])])
@pytest.mark.slow
def test_against_tatc(tmp_path, roll_deg, looks):
    """The counts are those of TAT-C 3.6.0, which benchmarks/against_tatc.py runs."""
    places = {"Yukon": (62.5, -136), "Greece": (39.5, 21.8), "Sumatra": (-2.5, 103.5)}
    targets = {name: {"latitude": y, "longitude": x} for name, (y, x) in places.items()}
    document = {
        "hours": 168,
        "orbit": {"file": "orbit.tle"},
        "constellation": {"satellites": 8, "planes": 4, "phasing": 1},
        "stations": {"Svalbard": {"latitude": 78.23, "longitude": 15.41}},
        "imaging": {"targets": targets, "max_off_nadir_deg": roll_deg},
    }
    (tmp_path / "orbit.tle").write_text(TLE)
    (tmp_path / "walker.yaml").write_text(yaml.safe_dump(document))
    scenario = load_scenario(tmp_path / "walker.yaml")
    skies = [Sky.of(scenario, 1000, index) for index in range(8)]
    plans = [plan_imaging(scenario.imaging, sky, 10, field_of_view_deg(sky, 400e3)) for sky in skies]
    seen = [one.target for plan in plans for one in plan.passes]
    assert [seen.count(name) for name in places] == pytest.approx(looks, abs=1)
    assert sum(contact.end_s < sky.imaging_s for sky in skies for contact in sky.contacts) == 816


def test_of_a_history_of_elements_a_mission_takes_the_nearest(tmp_path):
    (tmp_path / "history").write_text(omm_csv(*({**OMM, "EPOCH": f"2020-{n:02}-13T12:00:00"} for n in (12, 3, 9))))
    sky = sky_of(
        f"orbit={{file: {tmp_path}/history, altitude_km: null, local_time_h: null}}", "start=2020-09-12T00:00Z"
    )
    assert sky.satellite.epoch.utc.month == 9


LOADS = st.lists(st.tuples(st.floats(0, 3000), st.floats(0, 3000), st.floats(0, 50)), max_size=8)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(loads=LOADS, solar_w=st.floats(0, 40), battery_wh=st.floats(0, 10))
def test_energy_is_conserved_however_time_is_cut(loads, solar_w, battery_wh):
    eclipses, power = np.array([[0, 2000.0], [6000, 8000]]), Power(solar_w, battery_wh, bus_w=3)
    battery, at_once, now_s = Battery(power, 1, eclipses), Battery(power, 1, eclipses), 0
    for gap_s, length_s, watts in loads:
        battery.advance(now_s := now_s + gap_s)
        for one in (battery, at_once):
            one.add_load("radio", now_s, now_s + length_s, watts)
    for one in (battery, at_once):
        one.advance(36000)
    used_wh = sum(battery.used_wh.values())
    assert used_wh == pytest.approx(40 + sum(length_s * watts for _, length_s, watts in loads) / 3600)
    assert battery.solar_wh == pytest.approx(solar_w * 32000 / 3600)
    assert battery_wh + battery.solar_wh + battery.unmet_wh == pytest.approx(
        used_wh + battery.unused_wh + battery.charge_wh
    )
    assert (battery.charge_wh, battery.unmet_wh) == pytest.approx((at_once.charge_wh, at_once.unmet_wh), abs=1e-9)
    assert all(0 <= charge_wh <= battery_wh for _, charge_wh in battery.history)
