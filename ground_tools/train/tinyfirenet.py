"""TinyFireNet's recipe: Adam, a cosine schedule and weighted cross-entropy, on injected fire and real scars."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from flightsw.bands import OPTICAL_ROLES
from flightsw.bundle import Channel, Head, Target
from flightsw.gate import Gate
from flightsw.profile import load_profile
from ground_tools.simulate.optical import Canvas
from ground_tools.train import injection
from ground_tools.train.loop import channels_first, fit
from ground_tools.train.recipe import Job, Recipe, Trained
from ground_tools.train.tinyfirenet_network import TinyFireNet

BACKGROUND, FIRE, SCAR = range(3)
#: Fire is a hundred times brighter than land, so reflectance is compressed before it is standardised and quantised.
_RAW_CHANNELS = (*(Channel(role, transform="asinh", knee=0.5) for role in OPTICAL_ROLES), Channel("tir"))
_TARGETS = (Target("fire", (FIRE,)), Target("scar", (FIRE, SCAR)))
_RAW_HEAD = Head("tinyfirenet", "window", _RAW_CHANNELS, _TARGETS, "softmax", tile=64, stride=16)

STEPS = 6_000
BATCH = 32
WINDOWS_PER_IMAGE = 4
IMAGE_SIDE = 88
MIX = injection.Mix(
    burn=0.3, points=0.3, decoys=0.3, point_count=5, point_glow=(0.25, 6.0), decoy_count=12, at_lookalike=0.5
)
FIRE_GLOW, CLEAR_GLOW = 0.13, 0.04
SCAR_SHARE, CLEAR_SHARE = 0.12, 0.03


def window_class(canvas: Canvas, window: tuple[slice, slice]) -> int | None:
    """Fire outranks scar. None for a window with only a trace of either."""
    valid = ~np.isnan(canvas.values["nir"][window])
    glow, burnt = (canvas.glow[window] * valid).max(), (canvas.scar[window] & valid).mean()
    if glow >= FIRE_GLOW:
        return FIRE
    if glow > CLEAR_GLOW or CLEAR_SHARE < burnt < SCAR_SHARE:
        return None
    return SCAR if burnt >= SCAR_SHARE else BACKGROUND


def windows(
    rng: np.random.Generator, lands: Sequence[injection.Background], head: Head, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Freshly painted windows, normalised, and their classes."""
    tiles, classes = [], []
    while len(tiles) < count:
        canvas = injection.paint(rng, injection.choose(rng, lands), IMAGE_SIDE, MIX)
        image = head.normalise(canvas.values)
        for i, j in rng.integers(0, IMAGE_SIDE - head.tile + 1, (WINDOWS_PER_IMAGE, 2)):
            window = np.s_[i : i + head.tile, j : j + head.tile]
            if (label := window_class(canvas, window)) is not None:
                tiles.append(injection.turned(rng, image[window][None]))
                classes.append(label)
    return np.concatenate(tiles[:count]), np.array(classes[:count])


def _standardised(rng: np.random.Generator, lands: Sequence[injection.Background]) -> Head:
    """The head with each channel's mean and deviation over the training set. A missing reading is the mean."""
    unset = dataclasses.replace(
        _RAW_HEAD, channels=tuple(dataclasses.replace(c, missing=np.nan) for c in _RAW_CHANNELS)
    )
    pixels = windows(rng, lands, unset, 1024)[0][:, ::4, ::4].reshape(-1, len(_RAW_CHANNELS)).astype(float)
    statistics = zip(
        _RAW_CHANNELS, np.nanmean(pixels, 0).round(3).tolist(), np.nanstd(pixels, 0).round(3).tolist(), strict=True
    )
    channels = tuple(dataclasses.replace(c, mean=mean, std=std, clip=(-3.0, 8.0)) for c, mean, std in statistics)
    return dataclasses.replace(_RAW_HEAD, channels=channels)


def train(job: Job) -> Trained:
    gate: Gate = load_profile("pi3-landsat").compile_gates()["evidence"]
    lands, rng, steps = injection.backgrounds(job, gate), np.random.default_rng(job.seed), job.steps or STEPS
    head = _standardised(rng, lands)
    tiles, classes = windows(rng, lands, head, 768)
    weights = torch.tensor(len(classes) / 3 / np.maximum(np.bincount(classes, minlength=3), 1)).float()
    model = TinyFireNet().to(memory_format=torch.channels_last)

    def loss(rng: np.random.Generator) -> torch.Tensor:
        batch, labels = windows(rng, lands, head, BATCH)
        return functional.cross_entropy(model(channels_first(batch)).float(), torch.from_numpy(labels), weights)

    fit(model, loss, job, steps, 1e-3, warm_up_steps=100, bfloat16=torch.cpu._is_avx512_bf16_supported())
    tiles = rng.permutation(tiles)
    return Trained(model, head, tiles[:256], tiles[256:], _card(job, steps, weights.tolist()), injection.PIXEL_SIZE_M)


def _card(job: Job, steps: int, weights: list[float]) -> str:
    return f"""
TinyFireNet as published. It calls a 64 x 64 window of seven bands background, fire or scar, and the gate picks the
pixels. A scar's score includes the fire class, so a fire does not blank the scar round it.

- **Data.** {injection.data_note(job)} All of its fire is simulated: it has seen no real fire.
- **Recipe.** `tinyfirenet`, seed {job.seed}: {steps:,} batches of {BATCH} freshly painted windows, with class weights
  {", ".join(f"{weight:.2f}" for weight in weights)}.
- **Scores.** docs/results/optical.md.
- **Limits.** Within a window that holds a fire, it accepts every candidate. It was trained for 30 m pixels.
"""


RECIPE = Recipe(TinyFireNet, train)
