"""Whether a scar or a fire is found does not depend on how green, bright or busy its surroundings are.

The scenes are made without the painters that training uses.
"""

import numpy as np
import pytest
from scipy import ndimage

from flightsw.api import RunOptions
from flightsw.bands import OPTICAL_ROLES, Band, brightness_temperature_k, planck_radiance
from ground_tools.evaluate.flown_scene import fly
from ground_tools.evaluate.metrics import FIRE, NOT_EXAMINED, SCAR
from ground_tools.science.optical_rules import grow
from ground_tools.science.scene import Scene

SIDE = 112
DRY, GREEN = np.array([0.07, 0.1, 0.13, 0.25, 0.32, 0.21]), np.array([0.025, 0.055, 0.03, 0.36, 0.16, 0.06])
ASH, BURNT_SOIL = np.array([0.04, 0.045, 0.05, 0.07, 0.11, 0.115]), np.array([0.05, 0.065, 0.085, 0.12, 0.2, 0.23])
HAZE = np.array([0.065, 0.036, 0.02, 0.007, 0, 0])
#: Greenness, brightness and busyness: each corner, and in the slow tests random points between them.
SURROUNDINGS = [
    *((green, bright, busy) for green in (0, 1) for bright in (0.7, 1.35) for busy in (0.02, 0.25)),
    *(
        pytest.param(*point, marks=pytest.mark.slow)
        for point in np.random.default_rng(0).uniform((0, 0.7, 0.02), (1, 1.35, 0.25), (16, 3)).round(2).tolist()
    ),
]
everywhere = pytest.mark.parametrize(("green", "bright", "busy"), SURROUNDINGS)


def texture(rng, size):
    field = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), size, mode="wrap")
    return (field / field.std())[..., None]


def surroundings(green, bright, busy):
    rng = np.random.default_rng([round(100 * each) for each in (green, bright, busy)])
    cover = np.clip(green + busy * texture(rng, 3), 0, 1)
    return bright * (DRY + cover * (GREEN - DRY)) * np.exp(0.6 * busy * texture(rng, 1.5)), rng


def patch(rng):
    """Returns a rectangle or an ellipse, 20 to 70 pixels across."""
    y, x = np.abs(np.indices((SIDE, SIDE)) - rng.uniform(45, 65, (2, 1, 1))) / rng.uniform(10, 35, (2, 1, 1))
    return (np.maximum(y, x) if rng.random() < 0.5 else np.hypot(y, x)) < 1


def flown(surface, rng, without=(), tir=None, bands=None):
    seen = surface + HAZE * rng.integers(2) + rng.normal(0, 0.001, surface.shape)
    values = {role: seen[..., index] for index, role in enumerate(OPTICAL_ROLES) if role not in without}
    values |= {} if tir is None else {"tir": tir}
    values = {role: plane.astype(np.float32) for role, plane in values.items()}
    return fly(Scene("surroundings", values, bands or {}), RunOptions("pi3-landsat", threads=1)).detections


def burning(surface, rng, kelvin, swir2_rise):
    """Paints a scar with a front two pixels deep along one side, and returns that front and the 11 um band."""
    scar = patch(rng)
    front = scar & ~np.roll(scar, rng.choice([-2, 2]), rng.integers(2))
    surface[scar] = ASH
    glow = np.array([planck_radiance(kelvin, 1.61) / 62, planck_radiance(kelvin, 2.2) / 21])
    share = min(swir2_rise / glow[1], 0.6)
    surface[front, 4:] += share * glow
    ground, flames = planck_radiance(np.array([rng.uniform(290, 312), kelvin]), 10.9)
    return front, brightness_temperature_k(
        ground + ndimage.gaussian_filter(share * front, 1.4) * (flames - ground), 10.9
    )


@everywhere
def test_a_scar_is_mapped(green, bright, busy):
    for without in ((), ("swir1",)):
        surface, rng = surroundings(green, bright, busy)
        scar = patch(rng)
        surface[scar] = ((ASH + rng.random() * (BURNT_SOIL - ASH)) * np.exp(0.06 * texture(rng, 2)))[scar]
        mapped = flown(surface, rng, without) == SCAR
        assert mapped[scar].mean() > 0.9 and mapped[~grow(scar, 4)].mean() < 0.01


@everywhere
def test_a_solar_farm_is_no_scar(green, bright, busy):
    surface, rng = surroundings(green, bright, busy)
    surface[patch(rng)] = rng.uniform(0.8, 1.2) * np.array([0.075, 0.07, 0.07, 0.105, 0.21, 0.165])
    assert not (flown(surface, rng) == SCAR).any()


@everywhere
def test_small_fires_are_found(green, bright, busy):
    surface, rng = surroundings(green, bright, busy)
    points = np.zeros((SIDE, SIDE), bool)
    points[9::19, 9::19] = True
    surface[..., 4:] += ndimage.gaussian_filter(1.0 * points, 0.5)[..., None] * (0.06, 0.4)
    found = flown(surface, rng) == FIRE
    assert found[points].mean() > 0.9 and not (found & ~grow(points)).any()


@everywhere
def test_a_smouldering_front_is_found(green, bright, busy):
    surface, rng = surroundings(green, bright, busy)
    front, tir = burning(surface, rng, rng.uniform(430, 520), 0.05)
    found = flown(surface, rng, tir=tir) == FIRE
    assert found[front].mean() > 0.6 and not (found & ~grow(front, 3)).any()


@everywhere
def test_a_weak_front_is_found_under_smoke(green, bright, busy):
    surface, rng = surroundings(green, bright, busy)
    front, _ = burning(surface, rng, rng.uniform(600, 1000), 0.16)
    depth = rng.uniform(0.5, 3) * (np.array([0.48, 0.56, 0.66, 0.87, 1.61, 2.2]) / 0.55) ** -2
    found = flown(surface - np.expm1(-depth) * (0.33 - surface), rng) == FIRE
    assert found[front].mean() > 0.6 and not (found & ~grow(front, 2)).any()


@pytest.mark.parametrize(("red", "kelvin"), [(0.3, 295), (0.7, 262), (0.02, 290)], ids=["crops", "cloud", "water"])
def test_a_strip_of_hot_sand_is_no_fire(red, kelvin):
    surface, rng = surroundings(0, 1.3, 0.02)
    beside = np.abs(np.arange(SIDE) - 50) > 3
    surface[:, beside] = GREEN if red == 0.3 else red
    tir = ndimage.gaussian_filter(np.where(beside, kelvin, 338.0) * np.ones((SIDE, 1)), 1.4)
    assert not (flown(surface, rng, tir=tir) == FIRE).any()


def test_saturated_cloud_is_cloud_and_saturated_ground_is_fire():
    surface, rng = surroundings(1, 1, 0.02)
    cloud = patch(rng)
    surface[cloud] = (0.7, 0.7, 0.7, 0.72, 0.55, 0.45)
    surface[5, 5, 4:] += (0.1, 0.6)
    detections = flown(surface, rng, bands={"swir2": Band("swir2", 1e-4, saturation=3500)})
    assert (detections[cloud] == NOT_EXAMINED).all() and detections[5, 5] == FIRE
