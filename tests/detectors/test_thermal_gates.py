"""What the thermal profiles make of cloud, look-alikes and a failed backend."""

import netCDF4
import numpy as np
import pytest

from flightsw.config.loading import load_profile
from ground_tools.datasets.mwir import as_background, load, select
from ground_tools.evaluate.metrics import CLEAR, FIRE, NOT_EXAMINED, event_counts
from tests.support.thermal_scenes import flown, plain, scene, share_for, with_fire

NO_FIRE_SEEN = 3
BANDS = {
    "xavier-mwir": "mwir t4 t11",
    "xavier-densemae": "mwir t4 t11",
    "pi3-master": "t4 t11",
    "pi3-thermal": "t4 t11",
    "xavier-thermal": "t4 t11",
}
DEFAULTS = [("xavier-mwir", "mwir t4"), ("pi3-thermal", "t4 t11")]
times = pytest.mark.parametrize("night", [False, True], ids=["day", "night"])


def points(shape=(96, 96)):
    mask = np.zeros(shape, bool)
    mask[[12, 30, 48, 66, 84], [70, 15, 48, 80, 30]] = True
    return mask


def alerted(decoded):
    mask = np.zeros(decoded.detections.shape, bool)
    for alert in decoded.alerts:
        for line, column, length in alert.runs.tolist():
            mask[line, column : column + length] = True
    return mask


@times
@pytest.mark.parametrize("profile", BANDS)
def test_cold_cloud_is_not_examined_but_the_ground_beside_it_is_and_fire_shows_through(profile, night):
    t4, t11 = plain(288 if night else 303), plain(287 if night else 298)
    t4[:, :40], t11[:, :40] = t4[:, :40] - 30, t11[:, :40] - 50
    t4[50, 20] = 400
    detections = flown(profile, scene(BANDS[profile], t4, t11, night)).detections
    assert detections[50, 20] == FIRE
    assert np.isin(detections[:, :40], (FIRE, NOT_EXAMINED)).all()
    assert (detections[:, 40:] == CLEAR).mean() > 0.99


@pytest.mark.parametrize(("night", "t4", "t11"), [(False, 308, 283), (True, 288, 276), (True, 273, 279)])
def test_warm_cloud_cirrus_and_fog_are_not_examined(night, t4, t11):
    assert (flown("pi3-thermal", scene("t4 t11", plain(t4), plain(t11), night)).detections == NOT_EXAMINED).all()


@pytest.mark.parametrize("roles", ["counts", "mwir t4"])
def test_one_band_calls_nothing_clear(roles):
    assert (flown("xavier-mwir", scene(roles, plain(300))).detections == NO_FIRE_SEEN).all()


@pytest.mark.parametrize("rise_k", [15, 30])
@pytest.mark.parametrize(("profile", "roles"), DEFAULTS)
def test_a_lone_pixel_that_may_be_a_particle_hit_is_only_possible(profile, roles, rise_k):
    decoded = flown(profile, scene(roles, plain(288) + rise_k * points(), plain(287), night=True))
    assert [alert.tier for alert in decoded.alerts] == ["possible"] * 5


@times
@pytest.mark.parametrize(("profile", "roles"), DEFAULTS)
def test_a_strong_lone_pixel_on_snow_is_likely(profile, roles, night):
    decoded = flown(profile, scene(roles, *with_fire(plain(270), plain(266), points() * share_for(338)), night))
    assert [alert.tier for alert in decoded.alerts] == ["likely"] * 5


@times
def test_two_bands_find_a_moderate_hot_spot_on_snow(night):
    t4 = np.where(points(), 323, plain(268 if night else 276))
    assert np.array_equal(flown("pi3-thermal", scene("t4 t11", t4, plain(265), night)).detections == FIRE, points())


def test_two_bands_pass_over_small_warm_lakes():
    assert not flown(
        "pi3-thermal", scene("t4 t11", plain(278) + 15 * points(), plain(277) + 12 * points(), True)
    ).alerts


@times
@pytest.mark.parametrize(("profile", "roles"), [*DEFAULTS, ("xavier-mwir", "counts"), ("pi3-master", "t4 t11")])
def test_moderate_fires_get_an_alert_when_the_backend_fails(profile, roles, night):
    t4, t11 = plain(285 if night else 303), plain(284 if night else 298)
    burning = scene(roles, *with_fire(t4, t11, points() * share_for(305 if night else 317)), night)
    assert np.array_equal(alerted(flown(profile, burning, faults=("backend-error",))), points())


@pytest.mark.parametrize("profile", BANDS)
def test_a_telecommand_can_set_every_threshold(profile):
    assert all(threshold.range for threshold in load_profile(profile).thresholds.values())


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["xavier-mwir", "pi3-thermal"])
def test_the_real_slstr_scene(data, profile):
    """It is a training scene, so this guards against faults and is no score."""
    (source,) = select(["slstr-day"])
    real = load(data, source)
    detections, t4, t11 = flown(profile, real).detections, real.values["t4"], real.values["t11"]
    cluster = np.s_[46:54, 1127:1137]
    assert (detections[cluster] == FIRE)[t4[cluster] > 340].all()
    assert event_counts(detections == FIRE, as_background(source, real).fire).recall > 0.9

    assert (detections[t11 < 255] != NOT_EXAMINED).mean() <= 0.01
    with netCDF4.Dataset(next((data / "mwir" / source.folder).glob("*/flags_in.nc"))) as flags:
        cloud_free = (flags["confidence_in"][:].data & 1 << 14 == 0) & np.isfinite(t4 + t11)
    assert (detections[cloud_free] != NOT_EXAMINED).mean() >= 0.9

    assert alerted(flown(profile, real, faults=("backend-error",)))[detections == FIRE].mean() >= 0.85
