"""Trains a thermal EmberNet on the tiles that its profile's gate passes, and then on the hardest of them."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional
from torch.nn.utils import parametrize

from flightsw.bundle import Head
from flightsw.config.loading import load_profile
from ground_tools.science.candidates import candidates
from ground_tools.science.scene import Scene
from ground_tools.train.layers import batch_normalised
from ground_tools.train.loop import channels_first, fit, predict
from ground_tools.train.recipe import TrainingRun
from ground_tools.train.thermal.network import ContrastGains, ThermalEmberNet

IGNORED = -1
BATCH = 96
FINE_TUNING_STEPS, FINE_TUNING_RATE = 1000, 2e-4
TILES_PER_BLOCK = 120
#: Fire is far commoner in training than in flight. This makes up for part of that, and the last bias for the rest.
CLEAR_WEIGHT = 4.0


@dataclass(frozen=True, eq=False)
class GatedTiles:
    """Tiles that hold a candidate, and their cores' labels. Pixels that the gate stops are ignored, as in flight."""

    inputs: np.ndarray
    labels: np.ndarray

    @classmethod
    def cut(cls, blocks: Iterable[tuple[Scene, np.ndarray]], head: Head, profile_name: str, seed: int) -> GatedTiles:
        """Cuts them from scenes and their labels: 1 at fire, 0 at ground, or IGNORED."""
        profile, core = load_profile(profile_name), head.stride
        gate, rng, inputs, labels = profile.compile_gates()["fire"], np.random.default_rng(seed), [], []
        for scene, truth in blocks:
            judged = np.where(candidates(gate, scene, profile.sensor.required_bands), truth, IGNORED).astype(np.int8)
            cores = sliding_window_view(judged, (core, core))[::core, ::core]
            rows, columns = rng.permutation(np.argwhere((cores != IGNORED).any((2, 3))))[:TILES_PER_BLOCK].T
            padded = {role: np.pad(plane, head.halo, constant_values=np.nan) for role, plane in scene.values.items()}
            windows = sliding_window_view(head.normalise(padded).astype(np.float16), (head.tile, head.tile), (0, 1))
            inputs.append(np.moveaxis(windows[rows * core, columns * core], 1, -1))
            labels.append(cores[rows, columns])
        return cls(np.concatenate(inputs), np.concatenate(labels))

    def samples(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns tiles to calibrate an export with, and others to check it on."""
        sample = self.inputs[np.random.default_rng(seed).integers(len(self.inputs), size=2560)].astype(np.float32)
        return sample[:512], sample[512:]


def tile_losses(logits: torch.Tensor, labels: np.ndarray) -> torch.Tensor:
    """Returns masked BCE over the root of each tile's judged pixels, so large fires do not drown out small ones."""
    target = torch.from_numpy(labels).float()
    judged = (target != IGNORED).float()
    weights = judged * torch.where(target == 0, CLEAR_WEIGHT, 1) / judged.sum((1, 2), keepdim=True).sqrt()
    losses = functional.binary_cross_entropy_with_logits(logits, target.clamp(0), weights, reduction="none")
    return losses.sum((1, 2))


def train_on_tiles(
    network: ThermalEmberNet, tiles: GatedTiles, job: TrainingRun, steps: int, contrast_gain: float, prior_shift: float
) -> None:
    """Trains `network` in place, and lowers its logits by `prior_shift`. With `job.base` it is fine-tuned."""

    def loss_of_batch(pool: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
        picks, turns, mirror = rng.choice(pool, BATCH), int(rng.integers(4)), rng.choice([1, -1])
        inputs, truth = (
            np.rot90(part[picks], turns, (1, 2))[:, ::mirror].copy() for part in (tiles.inputs, tiles.labels)
        )
        return tile_losses(network(channels_first(inputs))[:, 0], truth).mean()

    def run(stage: str, pool: np.ndarray, count: int, learning_rate: float) -> None:
        loss = functools.partial(loss_of_batch, pool)
        fit(network, loss, job, count, learning_rate, stage=stage, weight_decay=0.03, warm_up_steps=100)

    def run_stages(first_rate: float, second_rate: float) -> None:
        count = len(tiles.inputs)
        network.to(memory_format=torch.channels_last)
        run("all-tiles", np.arange(count), max(steps // 4, 1), first_rate)
        losses = tile_losses(torch.from_numpy(predict(network, tiles.inputs)[..., 0]), tiles.labels).numpy()
        chances = np.sqrt(np.minimum(losses.astype(float), 1)) + 0.03
        hardest = np.random.default_rng(job.seed).choice(count, 4 * count, p=chances / chances.sum())
        run("hard-tiles", hardest, steps - steps // 4, second_rate)

    if job.base:
        network.decide[-1].bias.data += prior_shift
        run_stages(FINE_TUNING_RATE, FINE_TUNING_RATE)
    else:
        parametrize.register_parametrization(network.stem, "weight", ContrastGains(contrast_gain))
        with batch_normalised(network):
            run_stages(6e-3, 4e-3)
        parametrize.remove_parametrizations(network.stem, "weight")
    network.decide[-1].bias.data -= prior_shift


def describe_steps(job: TrainingRun, steps: int) -> str:
    start = f", from the bundle {job.base.name}" if job.base else ""
    return f"{steps:,} steps of {BATCH} gated tiles{start}, seed {job.seed}."
