"""Fire, glint and procedural ground at 3.8 um, with known truth. Radiances are in W/m2/sr/um."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from flightsw.bands import brightness_temperature_k, planck_radiance
from ground_tools.simulate.optical.landscape import Window, ramp

WAVELENGTH_UM = 3.8
#: The excess radiance of a fire's brightest pixel. In a 200 m pixel these are 0.2 and 20 MW; on 300 K, +11 and +144 K.
PEAK_RADIANCE = (0.3, 30.0)
_PAD = 3


@dataclass(frozen=True)
class FireMix:
    """What burns, and how the optics spread it. Fires that are not fronts, large or clusters are sub-pixel points."""

    peak_radiance: tuple[float, float] = PEAK_RADIANCE
    blur_pixels: float = 0.4
    front_share: float = 0.25
    large_share: float = 0.0
    cluster_share: float = 0.0


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def add_fire(excess: np.ndarray, mix: FireMix, rng: np.random.Generator) -> None:
    """Adds one fire to an image of excess radiance, anywhere in it."""
    kind, peak = rng.random(), log_uniform(rng, *mix.peak_radiance)
    if kind < mix.large_share:
        (places, powers), peak = _large_fire(rng), log_uniform(rng, 4, 300)
    elif kind < mix.large_share + mix.front_share:
        places = _front(rng, int(log_uniform(rng, 3, 16)))
        powers = rng.lognormal(0, 0.8, len(places))
    elif kind < mix.large_share + mix.front_share + mix.cluster_share:  # many fields or spot fires, burning together
        count = int(log_uniform(rng, 3, 60))
        places = rng.uniform(-1, 1, (count, 2)) * math.sqrt(count) * rng.uniform(0.5, 1.5, 2)
        powers = rng.lognormal(0, rng.uniform(0.1, 0.6), count)
    else:
        places, powers = np.zeros((1, 2)), np.ones(1)
    places += rng.random(2) * excess.shape - places.mean(0)
    low = np.maximum(np.floor(places.min(0)).astype(int) - _PAD, 0)
    high = np.minimum(np.ceil(places.max(0)).astype(int) + _PAD, excess.shape)
    down, across = (
        np.diff(special.ndtr((np.arange(low[axis], high[axis] + 1) - places[:, axis, None]) / mix.blur_pixels))
        for axis in (0, 1)
    )
    patch = (down.T * powers) @ across
    excess[low[0] : high[0], low[1] : high[1]] += patch * (peak / max(patch.max(), 1e-3))


def _front(rng: np.random.Generator, steps: int) -> np.ndarray:
    heading = rng.uniform(0, 2 * math.pi) + np.cumsum(rng.normal(0, rng.uniform(0, 0.6), steps))
    return np.cumsum(0.6 * np.stack([np.sin(heading), np.cos(heading)], 1), 0)


def _large_fire(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns a long front, or a burning area up to 50 pixels across, from even to very patchy."""
    if rng.random() < 0.3:
        places = _front(rng, int(log_uniform(rng, 16, 120)))
        return places, rng.lognormal(0, rng.uniform(0, 0.8), len(places))
    radii = log_uniform(rng, 1.5, 25) * rng.uniform(0.4, 1, 2)
    grid = np.mgrid[-25:26, -25:26]
    edge = 1 + rng.uniform(0, 3) * ndimage.gaussian_filter(rng.normal(size=grid.shape[1:]), 2)
    inside = np.linalg.norm(grid / radii[:, None, None], rng.choice([2, 8]), 0) <= np.maximum(edge, 0.1)
    places = np.argwhere(inside).astype(float)
    return places, rng.lognormal(0, rng.uniform(0, 1.3), len(places))


def fire_truth(excess: np.ndarray, least_radiance: float = PEAK_RADIANCE[0]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the fire pixels, and their fringe: blurred light that is too faint, or too near a brighter pixel, to
    judge.
    """
    fire = excess >= np.maximum(least_radiance, 0.1 * ndimage.maximum_filter(excess, 3))
    return fire, ~fire & (excess > least_radiance / 5)


def fires_at_prevalence(usable: np.ndarray, prevalence: float, mix: FireMix, rng: np.random.Generator) -> np.ndarray:
    """Excess radiance of as many fires as make `prevalence` of the usable pixels fire, and at least one."""
    excess, wanted = np.zeros(usable.shape, np.float32), max(1, prevalence * usable.sum()) if usable.any() else 0
    while (short := wanted - np.count_nonzero(fire_truth(excess)[0])) > 0:
        for _ in range(math.ceil(short / 6)):
            add_fire(excess, mix, rng)
        excess[~usable] = 0
    return excess


def glint(shape: tuple[int, ...], lakes: int, rng: np.random.Generator) -> np.ndarray:
    """Returns sunlight off lakes and rivers: patches 6 to 40 pixels long, of an even 0.2 to 1.5 W/m2/sr/um."""
    shine = np.zeros(shape, np.float32)
    for _ in range(lakes):
        water = np.zeros((64, 64), np.float32)
        places = _front(rng, int(log_uniform(rng, 10, 66)))
        water[tuple(np.clip(places - places.mean(0) + 32, 0, 63).astype(int).T)] = 1
        water = ndimage.gaussian_filter(water, rng.uniform(1.2, 3.5))
        water = ndimage.gaussian_filter(ramp(water / water.max(), 0.4, 0.6), 0.5)
        top, left = (rng.integers(max(side - 64, 0) + 1) for side in shape)
        view = shine[top : top + 64, left : left + 64]
        np.maximum(view, log_uniform(rng, 0.2, 1.5) * water[: len(view), : view.shape[1]], out=view)
    return shine


def procedural_ground(window: Window, night: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns the 3.8 and 11 um brightness temperatures of land, lakes and broken cloud.

    The seed also sets the weather.
    """
    rng = np.random.default_rng([window.seed, night])
    texture = window.noise("heat", 60, 6, rng.uniform(0.55, 0.9))
    land_k = rng.uniform(275, 293) + 1.2 * texture if night else rng.uniform(290, 312) + 2.5 * texture
    shore = rng.uniform(-0.5, 2)
    water = ramp(window.noise("water", 120, 6, 0.6), shore, shore + 0.12)
    surface_k = land_k + water * (land_k.mean() + (rng.uniform(-2, 6) if night else -rng.uniform(4, 16)) - land_k)
    sky, cover = window.noise("cloud", log_uniform(rng, 20, 120), 5, rng.uniform(0.5, 0.8)), rng.uniform(-0.8, 2)
    cloud = ramp(sky, cover, cover + log_uniform(rng, 0.25, 1.5))
    cloud_k = rng.uniform(225, 280) - 3 * sky

    def emitted(wavelength_um: float) -> np.ndarray:
        below, above = (planck_radiance(kelvin, wavelength_um) for kelvin in (surface_k, cloud_k))
        return below + cloud * (above - below)

    reflected = (1 - cloud) * (1 - water) * 0.1 * np.exp(0.3 * texture) + cloud * rng.uniform(0.05, 0.55)
    t4 = brightness_temperature_k(emitted(WAVELENGTH_UM) + (0 if night else reflected), WAVELENGTH_UM)
    return t4.astype(np.float32), brightness_temperature_k(emitted(11.3), 11.3).astype(np.float32)
