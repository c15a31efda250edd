"""The recipe of TinyFireNet and its two rivals: weighted cross-entropy on windows of injected fire and moved scars."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from flightsw.bands import OPTICAL_ROLES
from flightsw.bundle import Channel, Head, Target
from flightsw.config.loading import load_profile
from ground_tools.datasets.optical import TEST_FOLD
from ground_tools.progress import track
from ground_tools.train.loop import channels_first, fit_until_flat
from ground_tools.train.optical import injection, scar_tiles, scenes
from ground_tools.train.optical.rival_networks import TrimmedUNet, mobilenet_v3_small
from ground_tools.train.optical.scar_ground import ScarGround
from ground_tools.train.optical.tinyfirenet_network import TinyFireNet
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

#: The three classes, then the pixels that have none: unlabelled ground, fire too faint to teach, and fill.
BACKGROUND, FIRE, SCAR, UNKNOWN, FAINT, FILL = range(6)
#: Fire is a hundred times brighter than land, so reflectance is compressed before it is standardised and quantised.
_RAW_CHANNELS = (*(Channel(role, transform="asinh", knee=0.5) for role in OPTICAL_ROLES), Channel("tir"))
_TARGETS = (Target("fire", (FIRE,)), Target("scar", (FIRE, SCAR)))
_RAW_HEAD = Head("tinyfirenet", "window", _RAW_CHANNELS, _TARGETS, "softmax", tile=64, stride=16)

MOST_STEPS, MOST_IMAGES, VALIDATION_WINDOWS = 20_000, 9_000, 1_536
#: A window's side, its share of the most steps, the batch and the learning rate. Small windows cost a quarter as much.
STAGES = ((32, 0.7, 32, 1e-3), (64, 0.3, 24, 4e-4))
WINDOWS_PER_IMAGE = 24
IMAGE_SIDE = 80
#: The share of images that are made as the scar head's tiles are.
SCAR_IMAGE_SHARE = 0.5
MIX = injection.PaintingMix(
    burn=0.25,
    smoke=0.08,
    points=0.45,
    point_count=9,
    point_glow=(0.25, 6.0),
    decoys=0.3,
    real_decoys=0.2,
    decoy_count=12,
    cloud=0.08,
    night=0.05,
    at_place=0.5,
)
FIRE_GLOW, CLEAR_GLOW = 0.13, 0.04
SCAR_SHARE, CLEAR_SHARE, UNKNOWN_SHARE = 0.04, 0.005, 0.05
Image = tuple[dict[str, np.ndarray], np.ndarray]


def window_class(classes: np.ndarray) -> int | None:
    """Returns the class of a window of pixels, or None if it has only a trace of fire or scar. Fire outranks scar."""
    shares = np.bincount(classes.ravel(), minlength=FILL + 1) / classes.size
    if shares[FIRE]:
        return FIRE
    if shares[FAINT]:
        return None
    if shares[SCAR] >= SCAR_SHARE:
        return SCAR
    return BACKGROUND if shares[SCAR] < CLEAR_SHARE and shares[UNKNOWN] < UNKNOWN_SHARE else None


def _painted(rng: np.random.Generator, material: injection.Palette) -> Image:
    """Returns an image's bands, and the class of each pixel."""
    canvas = injection.paint(rng, material, IMAGE_SIDE, MIX)
    conditions = np.isnan(canvas.values["nir"]), canvas.glow >= FIRE_GLOW, canvas.glow > CLEAR_GLOW, canvas.scar
    return canvas.values, np.select(conditions, (FILL, FIRE, FAINT, SCAR), BACKGROUND)


def _scarred(rng: np.random.Generator, ground: ScarGround) -> Image:
    tile = scar_tiles.compose_tile(ground, rng, IMAGE_SIDE, 1)
    (bands,), (labels,) = scar_tiles.draw_tiles(tile[None], rng, 1)
    values = dict(zip(OPTICAL_ROLES, np.moveaxis(bands, -1, 0), strict=True))
    if rng.random() < 0.4:  # or the band's absence would be a sign of scar
        values["tir"] = rng.uniform(285, 315) + rng.uniform(0, 60) * ndimage.gaussian_filter(values["swir2"], 1.6)
    conditions = np.isnan(values["nir"]), np.isnan(labels), labels == 1
    return values, np.select(conditions, (FILL, UNKNOWN, SCAR), BACKGROUND)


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
        classes = np.minimum(tiles[..., -1].astype(int), UNKNOWN) if by_pixel else self.classes[drawn]
        return np.ascontiguousarray(tiles[..., :-1]), classes

    def class_weights(self, by_pixel: bool) -> np.ndarray:
        """Returns the inverse of each class's share, or for pixels its root, since fire pixels are so few."""
        if not by_pixel:
            return len(self.classes) / 3 / np.maximum(np.bincount(self.classes, minlength=3), 1)
        counts = sum(np.bincount(image[..., -1].astype(int).ravel(), minlength=4)[:3] for image in self.images)
        return np.sqrt(np.sum(counts) / 3 / np.maximum(counts, 1))


def painted_windows(head: Head, images: Iterable[Image], rng: np.random.Generator) -> list[Windows]:
    """Returns the windows of each stage in those images."""
    stored: list[np.ndarray] = []
    rows: dict[int, list[tuple[int, ...]]] = {side: [] for side, *_ in STAGES}
    for number, (values, classes) in enumerate(images):
        stored.append(np.dstack([head.normalise(values), classes]).astype(np.float16))
        for side, found in rows.items():
            for i, j in rng.integers(0, IMAGE_SIDE - side + 1, (WINDOWS_PER_IMAGE, 2)):
                if (label := window_class(classes[i : i + side, j : j + side])) is not None:
                    found.append((number, i, j, label))
    return [Windows(stored, side, np.array(found)[:, :3], np.array(found)[:, 3]) for side, found in rows.items()]


def _standardised(images: Sequence[Image]) -> Head:
    """Returns the head with each channel's mean and deviation over training images. A missing reading is the mean."""
    channels = []
    for raw in _RAW_CHANNELS:
        readings = np.concatenate([values[raw.band].ravel() for values, _ in images if raw.band in values])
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
    most_steps, design, rng = job.steps or MOST_STEPS, _DESIGNS[job.recipe], np.random.default_rng(job.seed)
    real = scenes.training_scenes(job, [role for role in OPTICAL_ROLES if role != "swir1"])
    material = injection.palette(job, real.samples, load_profile("pi3-landsat").compile_gates()["evidence"])
    ground = ScarGround(real.samples) if real.samples else None

    def images(count: int) -> Iterable[Image]:
        for _ in track(range(count), "Painting"):
            yield _scarred(rng, ground) if ground and rng.random() < SCAR_IMAGE_SHARE else _painted(rng, material)

    count = min(2 * most_steps // 3 + 100, MOST_IMAGES)
    head = dataclasses.replace(_standardised(list(images(100))), name=job.recipe)
    stages, validation = (painted_windows(head, images(each), rng) for each in (count, count // 8))
    if design.by_pixel:
        head = dataclasses.replace(head, combiner="segment", stride=48, halo=8)
    model, steps = design.network().to(memory_format=torch.channels_last), 0

    def loss(windows: Windows, weights: torch.Tensor, batch: int, rng: np.random.Generator) -> torch.Tensor:
        tiles, classes = windows.draw(rng, batch, design.by_pixel)
        logits = model(channels_first(tiles)).float()
        return functional.cross_entropy(logits, torch.from_numpy(classes), weights, ignore_index=UNKNOWN)

    for windows, others, (side, share, batch, rate) in zip(stages, validation, STAGES, strict=True):
        weights = torch.from_numpy(windows.class_weights(design.by_pixel)).float()
        learnt, checked = (partial(loss, each, weights, batch) for each in (windows, others))
        most = math.ceil(share * most_steps)
        batches = min(VALIDATION_WINDOWS // batch, most)
        steps += fit_until_flat(model, learnt, checked, job, most, rate, f"side-{side}", batches)
    tiles, _ = stages[-1].draw(rng, 768)
    card = f"""
{design.about} A scar's score includes the fire class, so a fire does not blank the scar round it.

- **Data.** {real.note}
  On those and on procedural land, simulated fire. It has seen no real fire. Real and simulated scars, and their
  unburnt look-alikes, are laid on every landscape.
- **Recipe.** {scenes.recipe_note(job, steps)}, first of 32 x 32 windows, then of 64 x 64 with
  class weights {", ".join(f"{weight:.2f}" for weight in weights)}. Each size stops once its validation loss is flat.
- **Scores.** docs/results/detection.md.
"""
    return Trained(model, head, tiles[:256], tiles[256:], card, real.pixel_size_m, real.fingerprints)


RECIPES = {
    name: Recipe(design.network, train, design.formats, options=("scenes",), test_fold=TEST_FOLD)
    for name, design in _DESIGNS.items()
}
