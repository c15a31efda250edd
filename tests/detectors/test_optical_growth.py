"""More fire never gives fewer detections: a fire that is found is still found when hotter, larger or longer."""

import math

import numpy as np
import pytest

from flightsw.api import RunOptions
from flightsw.bands import planck_radiance
from ground_tools.evaluate.flown_scene import fly
from ground_tools.science.scene import Scene
from ground_tools.simulate.optical import physics
from ground_tools.simulate.optical.landscape import Window, landscape

LINES, WIDTH, BLOCK_LINES = 128, 192, 64
#: What flames add to swir2. Under this, burning ground looks like soil or a scar, and only a point stands out.
LEAST_GLOW = 0.3


def share_found(land, burning, temperature_k, area_m2, blur_pixels, rng):
    canvas = physics.Canvas.over(land, 90.0)
    lines, columns = np.nonzero(burning)
    flames = physics.Flames(lines, columns, np.full(len(lines), area_m2), np.full(len(lines), temperature_k))
    physics.add_fire(canvas, flames, blur_pixels)
    physics.sense(canvas, rng, saturation=1.4)
    scene = Scene("growing fire", canvas.values)
    return (fly(scene, RunOptions("pi3-landsat", threads=1)).detections[burning] == 1).mean()


def rectangle(centre, length, depth, angle):
    y, x = np.indices((LINES, WIDTH)) - np.reshape(centre, (2, 1, 1))
    along, across = y * math.sin(angle) + x * math.cos(angle), y * math.cos(angle) - x * math.sin(angle)
    return (np.abs(along) <= length / 2) & (np.abs(across) <= depth / 2)


def growing_shares(seed, glow=LEAST_GLOW):
    """Returns the share found of one burning pixel, and of the same fire grown in each way."""
    rng = np.random.default_rng(seed)
    land = landscape(Window(seed, LINES, WIDTH))
    centre = rng.choice(np.argwhere(land["nir"][40:-40, 40:-40] > 0.1)) + 40
    temperature_k, blur_pixels = rng.uniform(600, 1200), rng.choice((0, 0.5))
    glow_per_m2 = planck_radiance(temperature_k, 2.201) / physics.WHITE_RADIANCE["swir2"] / physics.PIXEL_AREA_M2
    area_m2 = glow / glow_per_m2 * (1.3 if blur_pixels else 1)  # blur spreads some of a line's glow beside it
    angle = math.pi / 4 * rng.integers(4) if seed % 2 else rng.uniform(0, math.pi)
    sizes = [(1, 1), (3, 1), (3, 3), (12, 5), (60, 1), (WIDTH, 2), (WIDTH, BLOCK_LINES / 3), (BLOCK_LINES, WIDTH / 3)]
    shares = {}
    for length, depth in sizes:
        burning = rectangle(centre, length, depth, angle) & (land["nir"] > 0.1)
        hotter = (temperature_k + rng.uniform(0, 400), min(area_m2 * 10 ** rng.uniform(0, 3), physics.PIXEL_AREA_M2))
        for kelvin, m2 in ((temperature_k, area_m2), hotter):
            shares[length, round(depth), round(kelvin), round(m2, 1)] = share_found(
                land, burning, kelvin, m2, blur_pixels, rng
            )
    return shares


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))])
def test_a_fire_is_still_found_when_hotter_larger_or_longer(seed):
    assert {fire: share for fire, share in growing_shares(seed).items() if share < 0.95} == {}
