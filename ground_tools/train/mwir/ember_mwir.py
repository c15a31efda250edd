"""EmberNet for MWIR: a small unpadded network that judges an 8 x 8 core, trained on the tiles that the gate passes."""

from __future__ import annotations

import functools

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrize

from flightsw.bundle import Channel, Head, Target
from flightsw.config.loading import load_profile
from flightsw.gate.engine import cell_sums
from ground_tools.science.candidates import candidates
from ground_tools.science.scene import Scene
from ground_tools.train.loop import channels_first, fit, predict
from ground_tools.train.mwir.blocks import DEVIATIONS, IGNORED, PIXEL_SIZE_M, describe_blocks, training_blocks
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

CORE, HALO = 8, 12
STEPS, BATCH = 8000, 96
STEPS_PER_BLOCK = 4
TILES_PER_BLOCK = 120
#: Fire is far commoner in training than in flight. The loss makes up for part of that, and the last bias for the rest.
CLEAR_WEIGHT, PRIOR_SHIFT = 4.0, 2.0
#: 1 at fill and 0 elsewhere.
FILL_FLAG = Channel("mwir", std=1e12, missing=1.0)
HEAD = Head(
    "fire",
    "segment",
    (DEVIATIONS, FILL_FLAG),
    (Target("fire"),),
    tile=CORE + 2 * HALO,
    stride=CORE,
    halo=HALO,
    batch=32,
)


class EmberNetMwir(nn.Module):
    """Fine detail within 5 pixels, weighed against the pooled clutter of the whole tile."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(2, 16, 5)
        self.detail = nn.Sequential(_Crop(7), *_layer(16, 16, 3), *_layer(16, 32, 3, dilation=2))
        self.centre, self.average = _Crop(10), _Average()
        self.bright_point = _BrightPoint()
        self.context = nn.Sequential(*_layer(32, 16, 1), *_layer(16, 32, 4), *_layer(32, 16, 3))
        self.decide = nn.Sequential(*_layer(64, 32, 1), *_layer(32, 16, 1), nn.Conv2d(16, 1, 1))
        with torch.no_grad():
            self.stem.weight[:, 0] *= 0.4
            self.stem.weight[:, 0, 2, 2] += torch.tensor([0.8, 0.8, -0.6, 0.8] * 4)
            self.stem.weight[:, 1] = 0

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", enabled=False):  # bfloat16 has too few digits for the contrast
            features = functional.relu6(self.stem(tiles))
        pooled = torch.cat([self.average(features), functional.max_pool2d(features, 4)], 1)
        context = functional.interpolate(self.context(pooled), scale_factor=4, mode="bilinear")
        logits = self.decide(torch.cat([self.centre(features), self.detail(features), context], 1))
        return logits if self.training else logits + self.bright_point(tiles)


class _BrightPoint(nn.Module):
    """A fixed bonus for a pixel some 55 deviations above all eight of those two pixels from it.

    Training meets too few very bright points beside fill to be sure of them, and none may be missed.
    """

    RISE, STEEPNESS, BONUS = 1.3, 20.0, 6.0

    def __init__(self) -> None:
        super().__init__()
        self.crop = _Crop(HALO - 2, channels=2)
        filters = torch.zeros(8, 2, 9)
        filters[:, 0] = torch.eye(9)[[0, 1, 2, 3, 5, 6, 7, 8]] - torch.eye(9)[4]
        self.register_buffer("falls", self.STEEPNESS * filters.view(8, 2, 3, 3), persistent=False)
        self.register_buffer("rise", torch.full((8,), self.STEEPNESS * self.RISE), persistent=False)
        self.register_buffer("minus", -torch.ones(1, 8, 1, 1), persistent=False)
        self.register_buffer("bonus", torch.tensor([self.BONUS]), persistent=False)

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        shortfalls = functional.relu6(functional.conv2d(self.crop(tiles), self.falls, self.rise, dilation=2))
        return functional.relu6(functional.conv2d(shortfalls, self.minus, self.bonus))


class _Crop(nn.Module):
    """Outside training it is a dilated convolution, because a slice would fix a TFLite model's batch at 1."""

    def __init__(self, margin: int, channels: int = 16) -> None:
        super().__init__()
        self.margin = margin
        self.register_buffer("middle", functional.pad(torch.ones(channels, 1, 1, 1), (1, 1, 1, 1)), persistent=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.training:
            return features[..., self.margin : -self.margin, self.margin : -self.margin]
        return functional.conv2d(features, self.middle, dilation=self.margin, groups=len(self.middle))


class _Average(nn.Module):
    """Outside training it is a convolution, because XNNPACK has no INT8 average pooling."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("box", torch.full((16, 1, 4, 4), 1 / 16), persistent=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.training:
            return functional.avg_pool2d(features, 4)
        return functional.conv2d(features, self.box, stride=4, groups=16)


class _ContrastGains(nn.Module):
    """Contrast is a hundredth of the input's range, so the stem learns it through gains, apart from the level."""

    def forward(self, filters: torch.Tensor) -> torch.Tensor:
        gains = torch.tensor([16.0] * 6 + [6.0] * 5 + [2.0] * 3 + [0.3] * 2)[:, None, None, None]
        level = filters.mean((2, 3), keepdim=True)
        return (filters - level) * gains + level / 2


def _layer(inputs: int, outputs: int, size: int, dilation: int = 1) -> tuple[nn.Module, ...]:
    return nn.Conv2d(inputs, outputs, size, dilation=dilation, bias=False), nn.BatchNorm2d(outputs), nn.ReLU6()


def gated_tiles(job: TrainingRun, blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns tiles that hold a candidate, and their cores' labels.

    Pixels that the gate stops are ignored, as in flight.
    """
    gate = load_profile("xavier-mwir").compile_gates()["fire"]
    rng, tiles, labels = np.random.default_rng(job.seed), [], []
    for block in training_blocks(job, blocks):
        values = block.band.values(block.counts)
        passed = candidates(gate, Scene("training block", {"mwir": values}, {"mwir": block.band}), ("mwir",))
        judged = np.where(passed, block.labels, IGNORED).astype(np.int8)
        cells = np.argwhere(cell_sums(judged != IGNORED, CORE))
        rows, columns = rng.permutation(cells)[:TILES_PER_BLOCK].T * CORE
        inputs = HEAD.normalise({"mwir": np.pad(values, HALO, constant_values=np.nan)}).astype(np.float16)
        tiles.append(np.moveaxis(sliding_window_view(inputs, (HEAD.tile, HEAD.tile), (0, 1))[rows, columns], 1, -1))
        labels.append(sliding_window_view(judged, (CORE, CORE))[rows, columns])
    return np.concatenate(tiles), np.concatenate(labels)


def tile_losses(logits: torch.Tensor, labels: np.ndarray) -> torch.Tensor:
    """Returns masked BCE over the root of each tile's judged pixels, so large fires do not drown out small ones."""
    target = torch.from_numpy(labels).float()
    judged = (target != IGNORED).float()
    weights = judged * torch.where(target == 0, CLEAR_WEIGHT, 1) / judged.sum((1, 2), keepdim=True).sqrt()
    losses = functional.binary_cross_entropy_with_logits(logits.float(), target.clamp(0), weights, reduction="none")
    return losses.sum((1, 2))


def train(job: TrainingRun) -> Trained:
    steps = job.steps or STEPS
    blocks = max(steps // STEPS_PER_BLOCK, 12)
    tiles, labels = gated_tiles(job, blocks)
    network = EmberNetMwir().to(memory_format=torch.channels_last)
    parametrize.register_parametrization(network.stem, "weight", _ContrastGains())

    def loss_of_batch(pool: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
        picks, turns, mirror = rng.choice(pool, BATCH), int(rng.integers(4)), rng.choice([1, -1])
        inputs, truth = (np.rot90(part[picks], turns, (1, 2))[:, ::mirror].copy() for part in (tiles, labels))
        return tile_losses(network(channels_first(inputs))[:, 0], truth).mean()

    def run(stage: str, pool: np.ndarray, count: int, learning_rate: float) -> None:
        loss = functools.partial(loss_of_batch, pool)
        fit(network, loss, job, count, learning_rate, stage=stage, weight_decay=0.03, warm_up_steps=100, bfloat16=True)

    rng = np.random.default_rng(job.seed)
    run("all-tiles", np.arange(len(tiles)), max(steps // 4, 1), 6e-3)
    hardness = tile_losses(torch.from_numpy(predict(network, tiles)[..., 0]), labels).numpy().astype(float)
    chances = np.sqrt(np.minimum(hardness, 1)) + 0.03
    run("hard-tiles", rng.choice(len(tiles), 4 * len(tiles), p=chances / chances.sum()), steps - steps // 4, 4e-3)
    parametrize.remove_parametrizations(network.stem, "weight")
    network.decide[-1].bias.data -= PRIOR_SHIFT
    card = f"{describe_blocks(job, blocks)} {steps:,} steps of {BATCH} gated tiles, seed {job.seed}."
    sample = tiles[rng.integers(len(tiles), size=2560)].astype(np.float32)
    return Trained(network, HEAD, sample[:512], sample[512:], card, PIXEL_SIZE_M)


RECIPES = {"embernet-mwir": Recipe(EmberNetMwir, train)}
