"""TinyFireNet's recipe: Adam, a cosine schedule and weighted cross-entropy, on injected fire and real scars."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from flightsw.bands import OPTICAL_ROLES
from flightsw.bundle import Channel, Head, Target
from flightsw.config.loading import load_profile
from ground_tools.progress import track
from ground_tools.simulate.optical.physics import Canvas
from ground_tools.train.loop import channels_first, fit
from ground_tools.train.optical import injection
from ground_tools.train.optical.tinyfirenet_network import TinyFireNet
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

BACKGROUND, FIRE, SCAR = range(3)
#: Fire is a hundred times brighter than land, so reflectance is compressed before it is standardised and quantised.
_RAW_CHANNELS = (*(Channel(role, transform="asinh", knee=0.5) for role in OPTICAL_ROLES), Channel("tir"))
_TARGETS = (Target("fire", (FIRE,)), Target("scar", (FIRE, SCAR)))
_RAW_HEAD = Head("tinyfirenet", "window", _RAW_CHANNELS, _TARGETS, "softmax", tile=64, stride=16)

STEPS = 6_000
#: A window's side, the share of the steps, the batch and the learning rate. Small windows cost a quarter as much.
STAGES = ((32, 0.7, 32, 1e-3), (64, 0.3, 24, 5e-4))
WINDOWS_PER_IMAGE = 24
IMAGE_SIDE = 88
MIX = injection.PaintingMix(
    burn=0.3, points=0.3, decoys=0.3, point_count=9, point_glow=(0.25, 6.0), decoy_count=12, at_lookalike=0.5
)
FIRE_GLOW, CLEAR_GLOW = 0.13, 0.04
SCAR_SHARE, CLEAR_SHARE = 0.12, 0.03


def window_class(canvas: Canvas, window: tuple[slice, slice]) -> int | None:
    """Returns a window's class, or None if it has only a trace of fire or scar. Fire outranks scar."""
    valid = ~np.isnan(canvas.values["nir"][window])
    glow, burnt = (canvas.glow[window] * valid).max(), (canvas.scar[window] & valid).mean()
    if glow >= FIRE_GLOW:
        return FIRE
    if glow > CLEAR_GLOW or CLEAR_SHARE < burnt < SCAR_SHARE:
        return None
    return SCAR if burnt >= SCAR_SHARE else BACKGROUND


@dataclass(frozen=True, eq=False)
class Windows:
    """Labelled squares of normalised images. Each row of `places` is an image, a line and a column."""

    images: Sequence[np.ndarray]
    side: int
    places: np.ndarray
    classes: np.ndarray

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        drawn = rng.integers(len(self.classes), size=count)
        tiles = np.stack([self.images[n][i : i + self.side, j : j + self.side] for n, i, j in self.places[drawn]])
        return injection.turned(rng, tiles), self.classes[drawn]

    @property
    def class_weights(self) -> np.ndarray:
        return len(self.classes) / 3 / np.maximum(np.bincount(self.classes, minlength=3), 1)


def painted_windows(job: TrainingRun, count: int) -> tuple[Head, list[Windows]]:
    """Returns the head with its normalisation, and the windows of each stage in `count` painted images."""
    lands = injection.backgrounds(job, load_profile("pi3-landsat").compile_gates()["evidence"])
    rng = np.random.default_rng(job.seed)
    head = _standardised([injection.paint(rng, injection.choose(rng, lands), 32, MIX) for _ in range(300)])
    images: list[np.ndarray] = []
    rows: dict[int, list[tuple[int, ...]]] = {side: [] for side, *_ in STAGES}
    for number in track(range(count), "painting"):
        canvas = injection.paint(rng, injection.choose(rng, lands), IMAGE_SIDE, MIX)
        images.append(head.normalise(canvas.values).astype(np.float16))
        for side, found in rows.items():
            for i, j in rng.integers(0, IMAGE_SIDE - side + 1, (WINDOWS_PER_IMAGE, 2)):
                if (label := window_class(canvas, np.s_[i : i + side, j : j + side])) is not None:
                    found.append((number, i, j, label))
    return head, [Windows(images, side, np.array(found)[:, :3], np.array(found)[:, 3]) for side, found in rows.items()]


def _standardised(canvases: Sequence[Canvas]) -> Head:
    """Returns the head with each channel's mean and deviation over training images. A missing reading is the mean."""
    channels = []
    for raw in _RAW_CHANNELS:
        readings = np.concatenate([c.values[raw.band].ravel() for c in canvases if raw.band in c.values])
        values = raw.normalise({raw.band: readings[~np.isnan(readings)]})
        mean, std = round(float(values.mean()), 3), round(float(values.std()), 3)
        channels.append(dataclasses.replace(raw, mean=mean, std=std, clip=(-3.0, 9.0)))
    return dataclasses.replace(_RAW_HEAD, channels=tuple(channels))


def train(job: TrainingRun) -> Trained:
    steps = job.steps or STEPS
    head, stages = painted_windows(job, 2 * steps // 3 + 30)
    model = TinyFireNet().to(memory_format=torch.channels_last)

    def loss(windows: Windows, batch: int, rng: np.random.Generator) -> torch.Tensor:
        tiles, classes = windows.draw(rng, batch)
        weights = torch.from_numpy(windows.class_weights).float()
        return functional.cross_entropy(model(channels_first(tiles)).float(), torch.from_numpy(classes), weights)

    bfloat16 = torch.cpu._is_avx512_bf16_supported()
    for windows, (side, share, batch, rate) in zip(stages, STAGES, strict=True):
        step, count = partial(loss, windows, batch), math.ceil(share * steps)
        fit(model, step, job, count, rate, stage=f"side-{side}", warm_up_steps=100, bfloat16=bfloat16)
    tiles, _ = stages[-1].draw(np.random.default_rng(job.seed), 768)
    card = _card(job, steps, stages[-1].class_weights.tolist())
    return Trained(model, head, tiles[:256], tiles[256:], card, injection.PIXEL_SIZE_M)


def _card(job: TrainingRun, steps: int, weights: list[float]) -> str:
    return f"""
TinyFireNet as published. It calls a 64 x 64 window of seven bands background, fire or scar, and the gate picks the
pixels. A scar's score includes the fire class, so a fire does not blank the scar round it.

- **Data.** {injection.data_note(job)} All of its fire is simulated: it has seen no real fire.
- **Recipe.** `tinyfirenet`, seed {job.seed}: {steps:,} batches, first of 32 x 32 windows, then of 64 x 64 with
  class weights {", ".join(f"{weight:.2f}" for weight in weights)}.
- **Scores.** docs/results/optical.md.
- **Limits.** Within a window that holds a fire, it accepts every candidate. It was trained for 30 m pixels.
"""


RECIPES = {"tinyfirenet": Recipe(TinyFireNet, train)}
