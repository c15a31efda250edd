"""EmberNet for one MWIR band: it judges an 8 x 8 core in robust deviations."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional

from flightsw.bundle import Channel, Head, Target
from ground_tools.science.scene import Scene
from ground_tools.train.base_model import load_weights
from ground_tools.train.layers import Crop
from ground_tools.train.mwir.blocks import DEVIATIONS, PIXEL_SIZE_M, PROFILE, describe_blocks, training_blocks
from ground_tools.train.recipe import Recipe, Trained, TrainingRun
from ground_tools.train.thermal.backgrounds import Ground
from ground_tools.train.thermal.gated import FINE_TUNING_STEPS, GatedTiles, describe_steps, train_on_tiles
from ground_tools.train.thermal.network import ThermalEmberNet

CORE, HALO = 8, 12
STEPS, STEPS_PER_BLOCK = 14_000, 5
CONTRAST_GAIN, PRIOR_SHIFT = 16.0, 1.75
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


class EmberNetMwir(ThermalEmberNet):
    def __init__(self) -> None:
        super().__init__(HEAD)
        self.bright_point = _BrightPoint()

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        logits = super().forward(tiles)
        return logits if self.training else logits + self.bright_point(tiles)


class _BrightPoint(nn.Module):
    """A fixed bonus for a pixel some 55 deviations above all eight of those two pixels from it.

    Training meets too few very bright points beside fill to be sure of them, and none may be missed.
    """

    RISE, STEEPNESS, BONUS = 1.3, 20.0, 6.0

    def __init__(self) -> None:
        super().__init__()
        self.crop = Crop(HALO - 2, channels=2)
        filters = torch.zeros(8, 2, 9)
        filters[:, 0] = torch.eye(9)[[0, 1, 2, 3, 5, 6, 7, 8]] - torch.eye(9)[4]
        self.register_buffer("falls", self.STEEPNESS * filters.view(8, 2, 3, 3), persistent=False)
        self.register_buffer("rise", torch.full((8,), self.STEEPNESS * self.RISE), persistent=False)
        self.register_buffer("minus", -torch.ones(1, 8, 1, 1), persistent=False)
        self.register_buffer("bonus", torch.tensor([self.BONUS]), persistent=False)

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        shortfalls = functional.relu6(functional.conv2d(self.crop(tiles), self.falls, self.rise, dilation=2))
        return functional.relu6(functional.conv2d(shortfalls, self.minus, self.bonus))


def train(job: TrainingRun) -> Trained:
    network, steps = EmberNetMwir(), job.steps or (FINE_TUNING_STEPS if job.base else STEPS)
    if job.base:
        load_weights(network, job.base, "fire")
    ground, count = Ground.of(job, ("mwir",)), max(steps // STEPS_PER_BLOCK, 12)
    blocks = (
        (Scene("training block", {"mwir": block.band.values(block.counts)}, {"mwir": block.band}), block.labels)
        for block in training_blocks(ground, count, job.seed)
    )
    tiles = GatedTiles.cut(blocks, HEAD, PROFILE, job.seed)
    train_on_tiles(network, tiles, job, steps, CONTRAST_GAIN, PRIOR_SHIFT)
    card = f"{describe_blocks(ground, count)} {describe_steps(job, steps)}"
    return Trained(network, HEAD, *tiles.samples(job.seed), card, PIXEL_SIZE_M, ground.own_scenes)


RECIPES = {"embernet-mwir": Recipe(EmberNetMwir, train, options=("scenes", "base"))}
