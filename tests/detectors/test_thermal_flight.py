"""The committed thermal bundles, flown through the real loop."""

import dataclasses
import json

import numpy as np
import pytest

from flightsw.bands import planck_radiance
from flightsw.config.options import RunOptions
from ground_tools.evaluate import Request, run_suite
from ground_tools.evaluate.flown_scene import fly
from ground_tools.evaluate.metrics import FIRE, NOT_EXAMINED, event_counts, label_events
from ground_tools.replay import replay
from ground_tools.science.scene import Scene
from ground_tools.science.thermal_rules import threshold_rule, viirs_contextual
from ground_tools.simulate.optical.landscape import Window
from ground_tools.simulate.thermal import mwir
from ground_tools.simulate.thermal.microbolometer import Microbolometer
from tests.support.master_files import track, write_master_line
from tests.support.thermal_scenes import airborne_line


def ground(lines=400, width=256):
    return planck_radiance(mwir.procedural_ground(Window(1, lines, width), night=False)[0], mwir.WAVELENGTH_UM)


def flown(radiance, sensor, profile="xavier-mwir", backend=None):
    counts = sensor.counts(radiance, np.random.default_rng(0))
    scene = Scene("test", {"mwir": sensor.band.values(counts)}, {"mwir": sensor.band})
    return fly(scene, RunOptions(profile, backend)).detections


def alerts(folder):
    return json.loads((folder / "alerts.geojson").read_bytes())["features"]


@pytest.mark.parametrize(
    ("profile", "backend"), [("xavier-mwir", None), ("xavier-mwir", "tflite"), ("xavier-densemae", None)]
)
def test_fires_on_tile_corners_and_the_image_edge_are_each_one_event(profile, backend):
    radiance, truth = ground(), np.zeros((400, 256), bool)
    truth[191:193, 191:193] = truth[0, 0] = truth[399, 100] = truth[64, 255] = True
    found = flown(radiance + 6 * truth, Microbolometer(failed_share=0), profile, backend) == FIRE
    unburnt = flown(radiance, Microbolometer(failed_share=0), profile, backend) == FIRE
    assert label_events(unburnt)[1] <= (profile == "xavier-densemae")  # which takes one sunlit cloud for fire
    assert dataclasses.astuple(event_counts(found, truth, unburnt)) == (4, 4, 4, 4)


@pytest.mark.parametrize("lines", [200, 392, 400, 420])  # the last block has 8 to 36
def test_failed_elements_raise_no_alert_and_are_not_called_clear(lines):
    detections = flown(ground(lines), Microbolometer(failed_share=0.04))
    assert not (detections == FIRE).any()
    assert 3 <= (detections == NOT_EXAMINED).all(0).sum() <= 80  # with the ground beside them


def test_gain_and_offset_change_no_event():
    radiance = ground()
    radiance += mwir.fires_at_prevalence(radiance > 0, 1e-3, mwir.FireMix((1, 30)), np.random.default_rng(0))
    dim, bright = (flown(radiance, Microbolometer(*setting)) == FIRE for setting in ((300, 30000), (1200, 2000)))
    counts = event_counts(dim, bright, reach=0)
    assert counts.true > 15
    assert counts.f1 == 1


def test_injected_fire_has_the_prevalence_asked_for_and_stays_on_usable_ground():
    usable = np.zeros((600, 600), bool)
    usable[:, :300] = True
    fire, fringe = mwir.fire_truth(mwir.fires_at_prevalence(usable, 1e-3, mwir.FireMix(), np.random.default_rng(0)))
    assert fire.sum() == pytest.approx(180, abs=20)
    assert not (fire | fringe)[~usable].any()


@pytest.mark.parametrize(
    ("night", "t4", "by_threshold", "by_context"), [(True, 303, False, True), (False, 345, True, True)]
)
def test_the_two_band_peers(night, t4, by_threshold, by_context):
    image, t11 = np.full((40, 40), 286.0), np.full((40, 40), 285.0)
    image[20, 20] = t4
    assert threshold_rule(image, t11, night).sum() == by_threshold
    assert viirs_contextual(image, t11, night).sum() == by_context
    assert not viirs_contextual(np.full((40, 40), 330.0), t11, False).any()  # hot everywhere is not a fire


@pytest.mark.parametrize("night", [False, True], ids=["day", "night"])
def test_a_master_flight_gives_placed_alerts_with_radiative_power(tmp_path, night):
    fires = 0
    for line in (1, 2):
        values, truth = airborne_line(line, 96, night)
        position = track(truth.shape, latitude=36 + 0.02 * line)
        write_master_line(tmp_path / "flight", **values, line=line, position=position, night=night, start_hours=line)
        fires += label_events(truth)[1]
    summary = replay(tmp_path / "flight", tmp_path / "out", report=False)
    found = alerts(tmp_path / "out")
    assert summary["status"] == "nominal"
    assert len(found) == pytest.approx(fires, abs=2)
    for alert in found:
        assert alert["geometry"]["coordinates"] == pytest.approx([-112.1, 36.035], abs=0.05)
        assert alert["properties"]["frp_mw"] > 0


def test_the_real_slstr_fires_are_placed_and_the_stand_in_is_named(data, tmp_path):
    summary = replay(data / "mwir/slstr-africa", tmp_path, RunOptions("xavier-thermal"), report=False)
    longitudes, latitudes = np.transpose([alert["geometry"]["coordinates"] for alert in alerts(tmp_path)])
    assert 250 < len(latitudes) < 1200
    assert -16 < latitudes.min() < latitudes.max() < 1
    assert 22 < longitudes.min() < longitudes.max() < 41
    assert "stand-in" in json.dumps(summary)


@pytest.mark.parametrize("profile", ["xavier-mwir", "pi3-thermal", "pi3-master"])
def test_the_cloudy_goes_night_gives_no_alert(data, tmp_path, profile):
    summary = replay(data / "mwir/goes17-meso-night", tmp_path, RunOptions(profile), report=False)
    assert summary["cloud_fraction"] > 0.3
    assert not alerts(tmp_path)


@pytest.mark.slow
def test_the_default_has_half_the_event_error_of_the_median_peer(data):
    injected, invariance, _ = run_suite("mwir", Request(("xavier-mwir",), scenes=("viirs-30-*",))).tables
    ours, *peers = (1 - row["event F1"] for row in injected.rows)
    assert ours <= min(peers) / 2
    assert min(row["share the same"] for row in invariance.rows) >= 0.99


@pytest.mark.slow
def test_the_int8_mlp_has_half_the_misses_of_the_threshold_rule(data):
    rows = run_suite("master", Request(scenes=("viirs-30-*",))).tables[0].rows
    for int8, exact, rule, _ in (rows[:4], rows[4:]):
        assert int8["missed"] <= rule["missed"] / 2
        assert int8["false"] <= rule["false"]
        assert int8["F1"] == pytest.approx(exact["F1"], abs=0.01)
