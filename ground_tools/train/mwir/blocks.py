"""Training blocks for the single-band networks: varied ground, sensor and fires, conditioned as in flight."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from flightsw.bands import FILL, Band, brightness_temperature_k, planck_radiance
from flightsw.bundle import Channel
from flightsw.pipeline.conditioning.self_calibration.block import condition_block
from ground_tools.datasets.mwir import Background
from ground_tools.progress import track
from ground_tools.simulate.optical.landscape import Window
from ground_tools.simulate.thermal import daylight, master
from ground_tools.simulate.thermal.microbolometer import Microbolometer
from ground_tools.simulate.thermal.mwir import (
    WAVELENGTH_UM,
    FireMix,
    add_fire,
    fire_truth,
    glint,
    log_uniform,
)
from ground_tools.train import imperfections
from ground_tools.train.thermal.backgrounds import Ground, cut_edges, random_crop
from ground_tools.train.thermal.gated import IGNORED

SHAPE = (224, 320)
PROFILE = "xavier-mwir"
#: Nearly linear over the background, so local contrast does not depend on the level; compressive over fire.
DEVIATIONS = Channel("mwir", transform="asinh", knee=32.0, clip=(-1.8, 3.6))
PIXEL_SIZE_M = (100.0, 4000.0)
FAINTEST_RADIANCE = 0.08


@dataclass(frozen=True, eq=False)
class Block:
    counts: np.ndarray
    band: Band  # reads the counts as robust deviations
    labels: np.ndarray  # int8: 1 fire, 0 not, or IGNORED


def training_blocks(ground: Ground, count: int, seed: int) -> Iterator[Block]:
    for index in track(range(count), "Simulating blocks"):
        yield random_block(ground.scenes, np.random.default_rng([seed, index]))


def describe_blocks(ground: Ground, count: int) -> str:
    return (
        f"Trained on {count:,} simulated blocks of {SHAPE[0]} x {SHAPE[1]} pixels: fire, glint, desert and "
        "cumulus injected into "
        f"{ground.description}, seen through simulated sensors."
    )


def random_block(scenes: Sequence[Background], rng: np.random.Generator) -> Block:
    radiance, real_fire, suspect, night = _ground(scenes, rng)
    if not night and rng.random() < 0.4:
        radiance += glint(SHAPE, int(rng.integers(1, 5)), rng)
    excess, blur = np.zeros(SHAPE, np.float32), rng.uniform(0.1, 0.7)
    mixes = (
        FireMix(blur_pixels=blur, large_share=0.03, cluster_share=0.06),
        FireMix((FAINTEST_RADIANCE * (1 if night else 3), 1.5), blur, 0.15),
    )
    for index in range(int(rng.uniform(0, 70))):
        add_fire(excess, mixes[index % 2], rng)
    radiance += excess
    if rng.random() < 0.15:  # a scanner's amplifier undershoots after a fire
        radiance -= np.minimum(np.roll(excess, rng.integers(1, 4), rng.integers(2)) * 0.03, 0.5 * radiance)
    fire, fringe = fire_truth(excess, FAINTEST_RADIANCE)
    labels = np.where(fire | real_fire, 1, np.where(fringe | suspect, IGNORED, 0)).astype(np.int8)
    if rng.random() < 0.15:
        labels[:, imperfections.interpolate_columns([radiance], rng, 0.02)] = IGNORED
    sensor = _sensor(rng)
    counts = sensor.counts(radiance, rng)
    if rng.random() < 0.15:  # the hottest pixels of some sensors fold over to cold, or to fill
        folded = (excess > 5) & (rng.random(SHAPE) < 0.4)
        counts[folded], labels[folded] = rng.choice([FILL, sensor.offset_counts]), IGNORED
    if rng.random() < 0.25:  # regridding repeats pixels
        picks = np.ix_(*((np.arange(side) / rng.uniform(1, 2)).astype(int) for side in SHAPE))
        counts, labels = counts[picks], labels[picks]
    cut_edges(counts, FILL, rng)
    band = condition_block(counts, sensor.band)
    labels[counts == FILL] = IGNORED
    stretch = log_uniform(rng, 0.7, 1.4)  # a wider swath holds other ground, and so has another deviation
    return Block(counts, Band("mwir", band.scale * stretch, band.offset * stretch, saturation=band.saturation), labels)


def _ground(scenes: Sequence[Background], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Returns radiance, the pixels of real fire and those that may hold some, and whether it is night."""
    crop = random_crop(scenes, SHAPE, rng)
    kelvin, fire = crop.t4, crop.fire
    if crop.t11 is not None and rng.random() < 0.1:
        kelvin, fire = crop.t11, np.zeros(SHAPE, bool)
    elif crop.t11 is not None and not crop.night and rng.random() < 0.25:
        window = Window(int(rng.integers(1 << 31)), *SHAPE)
        bands = master.radiances(kelvin, crop.t11, False, window)
        bare = bands["t4"].copy()
        (daylight.add_desert, daylight.add_cumulus_field)[rng.integers(2)](bands, window, rng)
        kelvin, fire = brightness_temperature_k(bands["t4"], master.WAVELENGTHS_UM["t4"]), fire & (bands["t4"] == bare)
    radiance = planck_radiance(kelvin + rng.uniform(-6, 8), WAVELENGTH_UM).astype(np.float32)
    if rng.random() < 0.25:
        radiance = ndimage.gaussian_filter(radiance, rng.uniform(0.4, 0.8), radius=1)
    if rng.random() < 0.15:  # a calm sea or a cloud deck over most of the block leaves a small deviation
        calm = Window(int(rng.integers(1 << 31)), *SHAPE).noise("calm", 150, 6, 0.55) + rng.uniform(0, 1.6)
        level = np.nan_to_num(radiance).mean() * rng.uniform(0.15, 1.1)
        cover = np.clip(calm * rng.uniform(2, 8), 0, 1)
        radiance, fire = radiance + cover * (level - radiance), fire & (cover == 0)
    return radiance, fire, crop.suspect, crop.night


def _sensor(rng: np.random.Generator) -> Microbolometer:
    """Returns a random sensor. Half are microbolometers, and half the clean products of cooled instruments."""
    saturation_radiance = log_uniform(rng, 3, 60)
    if rng.random() < 0.5:
        return Microbolometer(900, 4000, log_uniform(rng, 0.001, 0.01), 0, 0, 0, 0, 0, saturation_radiance)
    noise = log_uniform(rng, 0.003, 0.06)
    stripes = noise * log_uniform(rng, 0.3, 8), noise * log_uniform(rng, 0.05, 1)
    return Microbolometer(
        900, 4000, noise, *stripes, rng.uniform(0, 0.03), rng.uniform(0, 0.012), 1e-4, saturation_radiance
    )
