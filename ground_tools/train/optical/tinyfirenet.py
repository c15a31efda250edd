"""The recipe of TinyFireNet and its two rivals: weighted cross-entropy on windows of injected fire and real scars."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from flightsw.bands import OPTICAL_ROLES
from flightsw.bundle import Channel, Head, Target
from flightsw.config.loading import load_profile
from ground_tools.datasets.optical import TEST_FOLD
from ground_tools.progress import track
from ground_tools.simulate.optical.physics import Canvas
from ground_tools.train.loop import channels_first, fit
from ground_tools.train.optical import injection, scenes
from ground_tools.train.optical.rival_networks import TrimmedUNet, mobilenet_v3_small
from ground_tools.train.optical.scar_tiles import ROLES
from ground_tools.train.optical.tinyfirenet_network import TinyFireNet
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

BACKGROUND, FIRE, SCAR, UNKNOWN = range(4)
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
    burn=0.3,
    points=0.3,
    point_count=9,
    point_glow=(0.25, 6.0),
    decoys=0.3,
    decoy_count=12,
    cloud=0.08,
    night=0.05,
    at_place=0.5,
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


def pixel_classes(canvas: Canvas) -> np.ndarray:
    conditions = np.isnan(canvas.values["nir"]), canvas.glow >= FIRE_GLOW, canvas.glow > CLEAR_GLOW, canvas.scar
    return np.select(conditions, (UNKNOWN, FIRE, UNKNOWN, SCAR), BACKGROUND)


@dataclass(frozen=True, eq=False)
class Windows:
    """Labelled squares of normalised images, whose last channel is each pixel's class.

    Each row of `places` is an image, a line and a column.
    """

    images: Sequence[np.ndarray]
    side: int
    places: np.ndarray
    classes: np.ndarray

    def draw(self, rng: np.random.Generator, count: int, by_pixel: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Returns tiles, and the class of each or of its every pixel."""
        drawn = rng.integers(len(self.classes), size=count)
        tiles = np.stack([self.images[n][i : i + self.side, j : j + self.side] for n, i, j in self.places[drawn]])
        tiles = injection.turned(rng, tiles)
        return np.ascontiguousarray(tiles[..., :-1]), tiles[..., -1].astype(int) if by_pixel else self.classes[drawn]

    def class_weights(self, by_pixel: bool) -> np.ndarray:
        """Returns the inverse of each class's share, or for pixels its root, since fire pixels are so few."""
        if not by_pixel:
            return len(self.classes) / 3 / np.maximum(np.bincount(self.classes, minlength=3), 1)
        counts = sum(np.bincount(image[..., -1].astype(int).ravel(), minlength=4)[:3] for image in self.images)
        return np.sqrt(np.sum(counts) / 3 / np.maximum(counts, 1))


def painted_windows(job: TrainingRun, material: injection.Palette, count: int) -> tuple[Head, list[Windows]]:
    """Returns the head with its normalisation, and the windows of each stage in `count` painted images."""
    rng = np.random.default_rng(job.seed)
    head = _standardised([injection.paint(rng, material, 32, MIX) for _ in range(300)])
    images: list[np.ndarray] = []
    rows: dict[int, list[tuple[int, ...]]] = {side: [] for side, *_ in STAGES}
    for number in track(range(count), "Painting"):
        canvas = injection.paint(rng, material, IMAGE_SIDE, MIX)
        images.append(np.dstack([head.normalise(canvas.values), pixel_classes(canvas)]).astype(np.float16))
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


@dataclass(frozen=True)
class _Design:
    network: Callable[[], torch.nn.Module]
    about: str
    by_pixel: bool = False
    formats: tuple[str, ...] = ("onnx",)  # the paper's rivals are float32, and MobileNetV3 strays in INT8


_BY_WINDOW = "It calls a 64 x 64 window of seven bands background, fire or scar, and the gate picks the\npixels."
_DESIGNS = {
    "tinyfirenet": _Design(TinyFireNet, f"TinyFireNet as published. {_BY_WINDOW}", formats=("onnx", "tflite")),
    "mobilenet-v3-small": _Design(mobilenet_v3_small, f"MobileNetV3-Small, from random weights. {_BY_WINDOW}"),
    "trimmed-unet": _Design(TrimmedUNet, "A U-Net that calls each pixel background, fire or scar.", by_pixel=True),
}


def train(job: TrainingRun) -> Trained:
    steps, design = job.steps or STEPS, _DESIGNS[job.recipe]
    real = scenes.training_scenes(job, ROLES)
    material = injection.palette(job, real.samples, load_profile("pi3-landsat").compile_gates()["evidence"])
    head, stages = painted_windows(job, material, 2 * steps // 3 + 300)
    head = dataclasses.replace(head, name=job.recipe)
    if design.by_pixel:
        head = dataclasses.replace(head, combiner="segment", stride=48, halo=8)
    model = design.network().to(memory_format=torch.channels_last)

    def loss(windows: Windows, weights: torch.Tensor, batch: int, rng: np.random.Generator) -> torch.Tensor:
        tiles, classes = windows.draw(rng, batch, design.by_pixel)
        logits = model(channels_first(tiles)).float()
        return functional.cross_entropy(logits, torch.from_numpy(classes), weights, ignore_index=UNKNOWN)

    bfloat16 = torch.cpu._is_avx512_bf16_supported()
    for windows, (side, share, batch, rate) in zip(stages, STAGES, strict=True):
        weights, count = windows.class_weights(design.by_pixel), math.ceil(share * steps)
        step = partial(loss, windows, torch.from_numpy(weights).float(), batch)
        fit(model, step, job, count, rate, stage=f"side-{side}", warm_up_steps=min(100, count // 10), bfloat16=bfloat16)
    tiles, _ = stages[-1].draw(np.random.default_rng(job.seed), 768)
    card = f"""
{design.about} A scar's score includes the fire class, so a fire does not blank the scar round it.

- **Data.** {real.note}
  On those and on procedural land, simulated fire. It has seen no real fire.
- **Recipe.** {scenes.recipe_note(job, steps)}, first of 32 x 32 windows, then of 64 x 64 with
  class weights {", ".join(f"{weight:.2f}" for weight in weights)}.
- **Scores.** docs/results/optical.md.
"""
    return Trained(model, head, tiles[:256], tiles[256:], card, real.pixel_size_m, real.fingerprints)


RECIPES = {
    name: Recipe(design.network, train, design.formats, options=("scenes",), test_fold=TEST_FOLD)
    for name, design in _DESIGNS.items()
}
