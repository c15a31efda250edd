"""EmberNet's scar head: a few unpadded convolutions that judge every second pixel."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import require
from flightsw.bundle import Channel, Head, Target
from ground_tools.datasets import DATA_VARIABLE
from ground_tools.datasets.optical import TEST_FOLD
from ground_tools.train.base_model import load_weights
from ground_tools.train.layers import batch_normalised, extremes_and_means, layer
from ground_tools.train.loop import channels_first, fit
from ground_tools.train.optical import scar_tiles, scenes, spectra
from ground_tools.train.optical.scar_ground import ScarGround
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

TILE, SCALE, HALO = 24, 2, 8
STEPS, FINE_TUNING_STEPS = 40_000, 500
_BATCH, _TILES_PER_STEP = 64, 4
_LEAST_LOGIT = -3.0  # any higher, and upsampling would widen a scar whose logit is at its limit of 8

_CARD = """\
Marks scars in the scar gate's cells, from every second pixel of {bands}, in 48-pixel tiles.

- **Data.** {data}
  {scars} of them have a labelled scar.{without}
- **Recipe.** {recipe} of 64 tiles. Real and simulated scars, and their unburnt look-alikes,
  are laid on every landscape, and given haze, cloud, shadow, misregistered bands and interpolated columns.
- **Scores.** docs/results/detection.md has those of the shipped bundle.
- **Limits.** With one date it can take old lava for a scar, and dark soil too if there is no `swir1`. It misses light
  burns. Each answer depends on its whole tile, so a doubtful scar can have straight edges.
"""


def scar_head(roles: Sequence[str] = OPTICAL_ROLES) -> Head:
    channels = tuple(
        Channel(role, transform="log", knee=0.05, mean=-1.6, std=0.4, clip=(-3, 3), missing=-3) for role in roles
    )
    return Head("scar", "segment", channels, (Target("scar"),), tile=TILE, stride=32, halo=HALO, scale=SCALE, batch=16)


class _Floor(nn.Module):
    """Limits how sure of unburnt ground the flown network is, so that upsampling does not round a scar's corners."""

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        return logits if self.training else (logits - _LEAST_LOGIT).relu() + _LEAST_LOGIT


class ScarNet(nn.Module):
    """Spectra first, then each place against its neighbours 8 pixels away, and against the whole tile."""

    def __init__(self, channels: int = len(OPTICAL_ROLES)) -> None:
        super().__init__()
        self.spectra = nn.Sequential(*layer(channels, 16, 2, stride=2), nn.ReLU(), *layer(16, 16), nn.ReLU())
        self.near = nn.Sequential(*layer(16, 16, 3, dilation=2, groups=16), *layer(16, 16))
        self.around = nn.Sequential(*layer(32, 48), nn.ReLU(), *layer(48, 16))
        upsample = nn.Upsample(scale_factor=2, mode="bilinear")
        self.verdict = nn.Sequential(nn.ReLU(), *layer(16, 16), nn.ReLU(), nn.Conv2d(16, 1, 1), _Floor(), upsample)

    @property
    def first_layers(self) -> tuple[nn.Module, ...]:
        return (self.spectra[0],)

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        features = self.spectra(tiles)
        return self.verdict(self.near(features) + self.around(extremes_and_means(features)))


def train(job: TrainingRun) -> Trained:
    require(job.data or job.scenes, f"the scar head learns from real scenes: give --scenes, or set {DATA_VARIABLE}")
    roles = spectra.chosen_bands(job.bands, OPTICAL_ROLES)
    real = scenes.training_scenes(job, [role for role in roles if role != "swir1"])
    if any(s.fire.any() for s in real.samples) and not any(s.scar.any() for s in real.samples):
        print("No mask marks a scar, so the scars are simulated. If 1 means scar in your masks, give --ones scar.")
    steps, head, contrasts = job.steps or (FINE_TUNING_STEPS if job.base else STEPS), scar_head(roles), _mixing(roles)
    network = ScarNet(len(roles)).to(memory_format=torch.channels_last)
    if job.base:
        load_weights(network, job.base, "scar", roles)
        spectra.mix_inputs(network.first_layers, contrasts.inverse())
    ground, rng = ScarGround(real.samples, job.without), np.random.default_rng(job.seed)
    tiles, core = scar_tiles.compose_tiles(ground, rng, _TILES_PER_STEP * steps + 500, TILE, SCALE), HALO // SCALE

    def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        reflectance, labels = scar_tiles.draw_tiles(tiles, rng, count)
        inputs = head.normalise(dict(zip(OPTICAL_ROLES, np.moveaxis(reflectance, -1, 0), strict=True)))
        return inputs, labels[:, core:-core, core:-core]

    def loss_of_batch(rng: np.random.Generator) -> torch.Tensor:
        inputs, labels = draw(rng, _BATCH)
        logits, truth = network(channels_first(inputs @ contrasts.numpy().T))[:, 0], torch.from_numpy(labels)
        return functional.binary_cross_entropy_with_logits(logits, truth.nan_to_num(), truth.isfinite().float())

    with contextlib.nullcontext() if job.base else batch_normalised(network):
        fit(network, loss_of_batch, job, steps, 1e-3 if job.base else 1.2e-2, weight_decay=0.05, warm_up_steps=50)
    spectra.mix_inputs(network.first_layers, contrasts)
    calibration, checks = np.split(draw(rng, 512)[0], 2)
    card = _CARD.format(
        bands=", ".join(roles),
        data=real.note,
        scars=sum(bool(sample.scar.any()) for sample in real.samples),
        without=f" Of the landscape `{job.without}` it saw only the scars, on other ground." if job.without else "",
        recipe=scenes.recipe_note(job, steps),
    )
    return Trained(network, head, calibration, checks, card, real.pixel_size_m, real.fingerprints)


def _mixing(roles: Sequence[str]) -> torch.Tensor:
    """Returns the bands' contrasts, with swir1 in one of its own, so that its absence disturbs no other."""
    others = [index for index, role in enumerate(roles) if role != "swir1"]
    matrix = 1.5 * (torch.eye(len(roles)) - torch.eye(len(roles))[-1])
    matrix[others] = spectra.contrasts([roles[index] for index in others]) @ torch.eye(len(roles))[others]
    return matrix


RECIPES = {"ember-scar": Recipe(ScarNet, train, options=("scenes", "base", "bands", "without"), test_fold=TEST_FOLD)}
