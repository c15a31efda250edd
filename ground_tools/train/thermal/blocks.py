"""Training blocks for the two-band network: varied ground, fires, their look-alikes, and the faults of products."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from flightsw.bands import planck_radiance
from ground_tools.datasets.mwir import Background
from ground_tools.science.scene import Scene
from ground_tools.simulate.optical.landscape import Window
from ground_tools.simulate.thermal import daylight, master
from ground_tools.simulate.thermal.mwir import FireMix, add_fire, fire_truth, log_uniform
from ground_tools.train import imperfections
from ground_tools.train.thermal.backgrounds import cut_edges, random_crop
from ground_tools.train.thermal.gated import IGNORED

SHAPE = (128, 128)
#: The faintest fire that is taught, in W/m2/sr/um at 3.9 um. On 285 K at night that is 8 K, and on 305 K by day 9 K.
FAINTEST_NIGHT, FAINTEST_DAY = 0.13, 0.3
#: By day, a fire any fainter than this is not taught on cloud, whose sunlit sides are as bright.
FAINTEST_ON_CLOUD = 1.2
SWIR_SHARE = 0.3
REAL_FIRE_SHARE = 0.3


def random_block(scenes: Sequence[Background], rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
    """Returns a block, and its labels: 1 at fire, 0 at ground, or IGNORED."""
    crop = random_crop(scenes, SHAPE, rng, REAL_FIRE_SHARE)
    assert crop.t11 is not None
    window, warmth_k = Window(int(rng.integers(1 << 31)), *SHAPE), rng.uniform(-20 if rng.random() < 0.2 else -8, 12)
    t4, t11 = crop.t4 + warmth_k, crop.t11 + warmth_k - rng.uniform(-1.5, 4)  # damp air cools 11 um more
    bands, real_fire = master.radiances(t4, t11, crop.night, window), crop.fire
    bare, with_swir = bands["t4"].copy(), rng.random() < SWIR_SHARE
    if rng.random() < 0.5:
        _add_decoys(bands, window, crop.night, rng)
    if not crop.night:
        daylight.add_any(bands, window, rng, with_swir)
    real_fire = real_fire & (bands["t4"] == bare)
    if rng.random() < 0.3:
        _add_warm_spots(bands, crop.night, rng)

    faintest = FAINTEST_NIGHT if crop.night else FAINTEST_DAY
    excess = _fires(faintest, rng)
    if not crop.night:
        cloud = ~master.cloud_free(bands) & (bands["t11"] < planck_radiance(295, master.WAVELENGTHS_UM["t11"]))
        excess[cloud & (ndimage.maximum_filter(excess, 3) < FAINTEST_ON_CLOUD)] = 0
    master.add_fires(bands, excess, window)
    fire, fringe = fire_truth(excess, faintest)
    labels = np.where(fire | real_fire, 1, np.where(fringe | crop.suspect, IGNORED, 0)).astype(np.int8)

    _misregister(bands, excess, rng)
    values = master.measured(bands, rng)
    values["t4"] += log_uniform(rng, 0.03, 0.6) * rng.standard_normal(SHAPE, np.float32)
    values["t4"] = np.minimum(values["t4"], rng.choice([335, 367, 367, 411, 500, 900]))
    if rng.random() < 0.1:
        imperfections.interpolate_columns((values["t11"], values["swir"]), rng, 0.03)
        labels[:, imperfections.interpolate_columns([values["t4"]], rng, 0.03)] = IGNORED
    if not with_swir:
        del values["swir"]
    if rng.random() < 0.25:  # regridding repeats pixels
        picks = np.ix_(*((np.arange(side) / rng.uniform(1, 2)).astype(int) for side in SHAPE))
        values, labels = {role: plane[picks] for role, plane in values.items()}, labels[picks]
    cut_edges(values["t4"], np.nan, rng)
    fill = np.isnan(values["t4"] + values["t11"])
    for role, plane in values.items():
        plane[fill] = np.nan if role != "swir" or rng.random() < 0.7 else plane[fill]
    return Scene("training block", values, header={"sun_elevation_deg": -30.0 if crop.night else 50.0}), labels


def _fires(faintest: float, rng: np.random.Generator) -> np.ndarray:
    """Returns the excess radiance of some fires: half of them faint, and a few that fill much of a pixel."""
    excess, blur = np.zeros(SHAPE, np.float32), rng.uniform(0.05, 0.7)
    mixes = (
        FireMix((faintest, 30.0), blur, large_share=0.03, cluster_share=0.06),
        FireMix((faintest, 5 * faintest), blur, 0.15),
    )
    for index in range(int(rng.uniform(0, 30))):
        add_fire(excess, FireMix((30.0, 1500.0), blur, 0.1) if rng.random() < 0.04 else mixes[index % 2], rng)
    return excess


def _add_decoys(bands: master.Radiances, window: Window, night: bool, rng: np.random.Generator) -> None:
    master.add_cirrus(bands, window, night, log_uniform(rng, 0.02, 0.3))
    if not night:
        master.add_sunlit_decoys(bands, window, rng.uniform(0.02, 0.2))


def _add_warm_spots(bands: master.Radiances, night: bool, rng: np.random.Generator) -> None:
    """Adds small lakes at night, and islands or bare fields by day. Unlike fire, they warm both bands alike."""
    share = np.zeros(SHAPE, np.float32)
    for _ in range(30):
        add_fire(share, FireMix((0.4, 1.5), rng.uniform(0.2, 0.8), 0.4), rng)
    share, surface_k = np.minimum(share, 1), rng.uniform(274, 302) if night else rng.uniform(295, 328)
    for role, kelvin in (("t4", surface_k + (0 if night else rng.uniform(2, 8))), ("t11", surface_k - 1)):
        bands[role] += share * np.maximum(planck_radiance(kelvin, master.WAVELENGTHS_UM[role]) - bands[role], 0)


def _misregister(bands: master.Radiances, excess: np.ndarray, rng: np.random.Generator) -> None:
    """Moves and blurs the other bands against 4 um, and lets that one undershoot after a fire, as scanners do."""
    for role in ("t11", "swir"):
        if rng.random() < 0.4:
            imperfections.misregister([bands[role]], rng)
        if rng.random() < 0.2:
            bands[role] = ndimage.gaussian_filter(bands[role], rng.uniform(0.3, 0.6), radius=1)
    if rng.random() < 0.15:
        bands["t4"] -= np.minimum(np.roll(excess, rng.integers(1, 4), rng.integers(2)) * 0.03, 0.5 * bands["t4"])
