"""More fire never gives fewer detections."""

import numpy as np
import pytest
from scipy import ndimage

from flightsw.bands import Band
from ground_tools.evaluate.metrics import FIRE, NOT_EXAMINED
from ground_tools.science.scene import Scene
from tests.support.thermal_scenes import SHAPE, flown, ground, plain, scene, share_for, with_fire

#: Each default profile and the bands that it is given, with the coolest fire that must be found at any size, by day
#: and at night, as it would read on 290 K. A cooler large fire cannot be told from hot ground, glint or cirrus.
DETECTORS = {
    ("xavier-mwir", "counts"): (385, 375),
    ("xavier-mwir", "mwir t4"): (365, 330),
    ("pi3-master", "t4 t11"): (348, 318),
    ("pi3-thermal", "t4 t11"): (348, 318),
    ("xavier-thermal", "t4 t11"): (348, 318),
}
THIRD_OF_A_BLOCK = 192 * SHAPE[1] // 3


def rectangle(centre, length, width, angle):
    down, across = np.indices(SHAPE) - np.reshape(centre, (2, 1, 1))
    along, beside = down * np.cos(angle) + across * np.sin(angle), across * np.cos(angle) - down * np.sin(angle)
    return (np.abs(along - 0.01) < length / 2) & (np.abs(beside - 0.01) < width / 2)


def growing_fire(rng, coolest_k):
    """Yields each pixel's burning share as one fire grows: longer, wider, hotter and at last to a third of a block."""
    centre = rng.integers((60, 60), np.subtract(SHAPE, 60))
    angle = rng.choice([0, np.pi / 2, np.pi / 4, rng.uniform(0, np.pi)])
    patchiness = 1 + rng.choice([0, 0.3, 3]) * rng.exponential(size=SHAPE)
    kelvin = coolest_k + rng.choice([0, 10, 50])
    length = rng.integers(20, 180)
    steps = [(1, 1, 0), (length, 1, 0), (length, rng.integers(2, 20), 0), (900, rng.integers(3, 8), 20)]
    for length, width, hotter_k in [*steps, (900, 64, 20), (135, 135, 20), (135, 135, rng.uniform(30, 300))]:
        share = rectangle(centre, length, width, angle) * share_for(kelvin + hotter_k) * patchiness
        yield np.minimum(share, 1)


@pytest.mark.parametrize(
    ("profile", "roles", "seed"),
    [
        pytest.param(*detector, seed, marks=() if seed == number % 2 else pytest.mark.slow)
        for number, detector in enumerate(DETECTORS)
        for seed in range(6)
    ],
)
def test_a_fire_stays_found_as_it_grows(profile, roles, seed):
    night, rng = bool(seed % 2), np.random.default_rng([seed, *profile.encode(), *roles.encode()])
    unburnt = flown(profile, scene(roles, *ground(seed, night), night)).detections == FIRE
    for step, share in enumerate(growing_fire(rng, DETECTORS[profile, roles][night])):
        burning = with_fire(*ground(seed, night), share)
        detections = flown(profile, scene(roles, *burning, night)).detections
        found, (lines, columns) = detections == FIRE, np.ptp(np.nonzero(share), 1) + 1
        if lines >= 32 and columns <= 8:  # it may pass for warm elements: then it alerts once, and is not examined
            assert found[share > 0].any() and np.isin(detections[share > 0], (FIRE, NOT_EXAMINED)).mean() >= 0.95, step
        else:
            assert found[share > 0].mean() >= 0.95, step
        assert (found & ~unburnt)[share == 0].sum() <= 2 + 0.02 * found.sum(), step


@pytest.mark.parametrize("kelvin", [420, 700], ids=["hot", "saturated"])
@pytest.mark.parametrize("roles", ["counts", "mwir t4"])
@pytest.mark.parametrize("front", [np.s_[:, 100:104], np.s_[100:104], np.s_[100], np.s_[20:180, 100]], ids=str)
def test_a_straight_even_front_is_no_stripe(roles, front, kelvin):
    t4, _ = ground()
    t4[front] = kelvin
    assert (flown("xavier-mwir", scene(roles, t4)).detections[front] == FIRE).mean() >= 0.95


def test_a_front_that_fits_one_column_exactly_is_fire_if_calibrated_and_never_clear():
    t4, _ = ground(shape=(384, 64))
    t4[:, 30] = 400
    assert (flown("xavier-mwir", scene("mwir t4", t4)).detections[:, 30] == FIRE).all()
    assert (flown("xavier-mwir", scene("counts", t4)).detections[:, 30] == NOT_EXAMINED).all()


@pytest.mark.parametrize(("roles", "share"), [("counts", 0.75), ("mwir t4", 1)])
def test_a_dense_cluster_of_moderate_fires_is_found(roles, share):
    """In counts these pixels are too faint for the `certain` gate, so the network alone finds them."""
    t4, rng = plain(312, (192, 128)) + np.random.default_rng(0).normal(0, 2, (192, 128)), np.random.default_rng(1)
    fire = np.zeros(t4.shape, bool)
    fire[90:98, 60:70] = rng.random((8, 10)) < 0.3
    t4[fire] = rng.uniform(341, 360, fire.sum())
    assert (flown("xavier-mwir", scene(roles, t4)).detections[fire] == FIRE).mean() >= share


@pytest.mark.parametrize("roles", ["counts", "mwir t4"])
def test_a_hot_coast_beside_a_calm_sea_is_no_fire(roles):
    t4 = plain(292, (192, 256))
    t4[:, :70] = plain(318, (192, 70))
    assert not (flown("xavier-mwir", scene(roles, t4)).detections == FIRE).any()


@pytest.mark.parametrize("burnt", [np.s_[100:], np.s_[:, 15:]], ids=["whole blocks", "from the first line"])
def test_dense_ragged_fire_in_uncalibrated_counts_does_not_hide_itself(burnt):
    rng, excess = np.random.default_rng(0), np.zeros((600, 128), np.float32)
    texture = ndimage.gaussian_filter(rng.normal(size=excess.shape), 2)
    excess[burnt] = 40 * np.exp(texture / texture.std())[burnt]
    values = np.minimum(plain(20, excess.shape) + excess, 600)
    found = flown("xavier-mwir", Scene("burn", {"mwir": values}, {"mwir": Band("mwir", 0.01)})).detections
    assert np.isin(found[excess > 50], (FIRE, NOT_EXAMINED)).all()
    assert (found[excess > 50] == FIRE).mean() > 0.98 and (found[excess == 0] == FIRE).mean() < 0.01


@pytest.mark.parametrize("roles", ["t4", "t4,t11"])
def test_self_calibrating_a_band_in_kelvin_loses_no_fire(roles):
    share = np.zeros(SHAPE)
    share[50, 50] = share[100:104, 20:200] = share[200:300, 100:200] = share_for(380)
    burning = scene("t4 t11", *with_fire(*ground(), share))
    assert (flown("pi3-thermal", burning, f"sensor.self_calibrate=[{roles}]").detections[share > 0] == FIRE).all()
