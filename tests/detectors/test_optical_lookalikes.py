"""What is not fire or scar, made without the painters that training uses, and flown with the default profile."""

import numpy as np
import pytest
from scipy import ndimage

from flightsw.api import RunOptions
from flightsw.bands import OPTICAL_ROLES
from ground_tools.evaluate.flown_scene import fly
from ground_tools.science.scene import Scene

SIDE = 128
GRASS = (0.08, 0.08, 0.08, 0.28, 0.22, 0.12)


def texture(rng, size):
    field = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), size, mode="wrap")
    return field / field.std()


def ground(rng):
    """Returns six bands of gently varying grass."""
    return np.reshape(GRASS, (6, 1, 1)) * (1 + 0.1 * texture(rng, 8)) + rng.normal(0, 0.001, (6, SIDE, SIDE))


def flown(bands):
    scene = Scene("look-alike", dict(zip(OPTICAL_ROLES, bands.astype(np.float32), strict=True)))
    return fly(scene, RunOptions("pi3-landsat", threads=1))


def parallax_scene(seed, pixels):
    rng = np.random.default_rng(seed)
    bands, angle = ground(rng), rng.uniform(0, 2 * np.pi)
    opacity = np.clip((texture(rng, rng.uniform(2, 5)) - 1.1) * rng.uniform(1.5, 5), 0, 1)
    cloud = rng.uniform(0.8, 1.2) * np.array([0.6, 0.6, 0.6, 0.65, 0.5, 0.38])
    for band, delay, brightness in zip(bands, np.linspace(0, 1, 6) ** rng.uniform(0.7, 2), cloud, strict=True):
        seen = ndimage.shift(
            opacity, pixels * delay * np.array([np.sin(angle), np.cos(angle)]), order=1, mode="grid-wrap"
        )
        band += seen * (brightness - band)
    return bands


@pytest.mark.parametrize("pixels", [1, 2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_cloud_that_each_band_sees_elsewhere_raises_no_alert(seed, pixels):
    inside = np.s_[3:-3, 3:-3]  # at the edge lie fringes of cloud that no other band sees
    assert not (flown(parallax_scene(seed, pixels)).detections[inside] == 1).any()


@pytest.mark.slow
def test_no_such_cloud_raises_a_likely_alert():
    assert not any(flown(parallax_scene(seed, 3)).likely.any() for seed in range(4, 24))


@pytest.mark.parametrize("brightness", [0.15, 0.3, 0.6])
@pytest.mark.parametrize("step", [(0, 1), (1, 1), (-1, 0), (0, 2)])
def test_an_aircraft_raises_no_likely_alert(step, brightness):
    bands = ground(np.random.default_rng(0))
    for band, moment in zip(bands, (0, 4, 8, 2, 12, 17), strict=True):
        band[60 + moment * step[0], 40 + moment * step[1]] += brightness
    assert not flown(bands).likely.any()


@pytest.mark.parametrize("level", [0.7, 1.2, 2.0])
@pytest.mark.parametrize("size", [(1, 1), (3, 10), (12, 30)])
def test_white_glint_on_a_solar_farm_raises_no_likely_alert(size, level):
    bands = ground(np.random.default_rng(0))
    bands[:, 45:85, 45:95] = np.reshape((0.07, 0.07, 0.07, 0.1, 0.2, 0.15), (6, 1, 1))
    bands[:, 54 : 54 + size[0], 55 : 55 + size[1]] = level * np.reshape((1, 1, 1, 1, 1.08, 1.17), (6, 1, 1))
    assert not flown(bands).likely.any()


def test_a_fire_beside_such_cloud_is_still_found():
    bands = parallax_scene(0, 3)
    line, column = np.argwhere(ndimage.distance_transform_edt(bands.max(0) < 0.4)[8:-8, 8:-8] == 3)[0] + 8
    bands[4:, line, column] += (0.08, 0.6)
    assert [alert.pixels for alert in flown(bands).alerts] == [([line], [column])]


@pytest.mark.parametrize(("swir1", "swir2"), [(0.6, 1.1), (0.4, 0.8), (0.3, 0.6), (0.5, 0.9), (1.3, 1.3)])
def test_a_sharp_line_of_fire_is_not_taken_for_a_roof(swir1, swir2):
    bands = ground(np.random.default_rng(0))
    bands[4:, 20, 20:24] = [[swir1], [swir2]]
    assert (flown(bands).detections[20, 20:24] == 1).all()


def test_a_square_scar_is_mapped_to_its_corners_and_its_shadowed_twin_is_not():
    bands = ground(np.random.default_rng(0))
    shadowed = bands.copy()
    shadowed[:, 40:88, 40:88] *= np.reshape((0.75, 0.6, 0.5, 0.3, 0.25, 0.25), (6, 1, 1))
    bands[:, 40:88, 40:88] = np.reshape((0.068, 0.064, 0.068, 0.105, 0.16, 0.155), (6, 1, 1))
    scar = flown(bands).detections == 2
    assert scar[40:88, 40:88].all() and scar.sum() == 48 * 48
    assert not (flown(shadowed).detections == 2).any()
