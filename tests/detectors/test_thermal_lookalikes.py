"""What the sun makes look like fire at 4 um, made without the painters that training uses."""

import numpy as np
import pytest
from scipy import ndimage

from flightsw.bands import brightness_temperature_k, planck_radiance
from ground_tools.science.scene import Scene
from tests.support.thermal_scenes import flown, plain, scene, with_fire

SHAPE = (96, 96)
seeds = pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))])


def texture(rng, size):
    field = ndimage.gaussian_filter(rng.normal(size=SHAPE), size, mode="wrap")
    return field / field.std()


def with_sunlight(kelvin, radiance):
    return brightness_temperature_k(planck_radiance(kelvin, 3.8) + radiance, 3.8).astype(np.float32)


@seeds
@pytest.mark.parametrize("profile", ["pi3-thermal", "xavier-thermal"])
def test_the_ragged_edge_of_a_hot_desert_is_no_fire(profile, seed):
    rng = np.random.default_rng(seed)
    desert = np.arange(SHAPE[1]) + rng.uniform(3, 10) * texture(rng, rng.uniform(1.2, 3)) > rng.uniform(20, 70)
    warmth = rng.uniform(1, 2.5) * texture(rng, 3)
    t4 = np.where(desert, rng.uniform(325, 337), 307) + warmth
    t11 = t4 - np.where(desert, rng.uniform(10, 20), 6) - 0.2 * warmth
    assert not flown(profile, scene("t4 t11", t4.astype(np.float32), t11.astype(np.float32))).alerts


@seeds
def test_small_sunlit_cumulus_over_cold_ground_is_no_fire(seed):
    rng = np.random.default_rng(seed)
    cloud, ground_k = np.clip(texture(rng, rng.uniform(0.6, 1.5)) - 1, 0, 1), rng.uniform(262, 285)
    t11 = (plain(ground_k) - rng.uniform(6, 15) * cloud).astype(np.float32)
    assert not flown(
        "pi3-thermal", scene("t4 t11", with_sunlight(t11, 0.04 + rng.uniform(0.3, 0.6) * cloud), t11)
    ).alerts


@pytest.mark.parametrize("profile", ["pi3-thermal", "pi3-master"])
@pytest.mark.parametrize("side", [1, 2, 4])
@pytest.mark.parametrize("radiance", [1.5, 4, 12])
def test_glint_that_is_too_bright_at_2_um_is_no_likely_fire_but_such_a_flame_is(profile, side, radiance):
    shine = np.zeros(SHAPE, np.float32)
    shine[40 : 40 + side, 50 : 50 + side] = radiance
    tiers = []
    for swir_gain, t11_gain in ((9, 0), (1, 0.06)):  # a mirror, and a flame
        t11 = brightness_temperature_k(planck_radiance(plain(300), 11.3) + t11_gain * shine, 11.3).astype(np.float32)
        values = {"t4": with_sunlight(plain(308), shine), "t11": t11, "swir": plain(25) / 10 + swir_gain * shine}
        tiers.append(
            {alert.tier for alert in flown(profile, Scene("glint", values, header={"sun_elevation_deg": 60.0})).alerts}
        )
    assert "likely" not in tiers[0] and tiers[1] == {"likely"}


@pytest.mark.parametrize("night", [False, True], ids=["day", "night"])
@pytest.mark.parametrize("profile", ["pi3-thermal", "xavier-thermal"])
def test_an_extreme_pixel_is_likely(profile, night):
    t4, t11 = plain(288 if night else 306), plain(287 if night else 300)
    for fire_k, first in ((550, 8), (800, 40), (1200, 72)):
        share = np.zeros(SHAPE)
        share[first, 8::16] = np.geomspace(0.015, 1, 6)
        t4, t11 = with_fire(t4, t11, share, fire_k)
    assert [alert.tier for alert in flown(profile, scene("t4 t11", t4, t11, night)).alerts] == ["likely"] * 18
