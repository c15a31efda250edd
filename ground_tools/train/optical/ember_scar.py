"""EmberNet's scar head: a few unpadded convolutions that judge every second pixel."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from flightsw.base.errors import require
from flightsw.bundle import Channel, Head, Target
from ground_tools.datasets import DATA_VARIABLE
from ground_tools.datasets.optical import TEST_FOLD
from ground_tools.train.base_model import load_weights
from ground_tools.train.loop import channels_first, fit
from ground_tools.train.optical import scenes, spectra
from ground_tools.train.optical.scar_tiles import ROLES, ScarTiles
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

TILE, SCALE, HALO = 32, 2, 16
STEPS, FINE_TUNING_STEPS = 9_000, 500
_BATCH = 64
_LEAST_LOGIT = -2.5

_CARD = """\
Marks scars in the scar gate's cells, from every second pixel of {bands}, in 64-pixel tiles.

- **Data.** {data}
  {scars} of them have a labelled scar.
- **Recipe.** {recipe} of 64 tiles, turned, scaled, mixed, and given random gain, haze,
  cloud shadow, and darker or wetter soil.
- **Scores.** docs/results/optical.md has those of the shipped bundle.
- **Limits.** With one date it can take dark bare fields and old lava for scars, and miss light burns under a canopy.
  Each answer depends on its whole tile, so a doubtful scar can have straight edges.
"""


def scar_head(roles: Sequence[str] = ROLES) -> Head:
    channels = tuple(
        Channel(role, transform="log", knee=0.05, mean=-1.6, std=0.4, clip=(-3, 3), missing=-3) for role in roles
    )
    return Head("scar", "segment", channels, (Target("scar"),), tile=TILE, stride=32, halo=HALO, scale=SCALE, batch=8)


class _Floor(nn.Module):
    """Limits how sure of unburnt ground the flown network is, so that upsampling does not round a scar's corners."""

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        return logits if self.training else (logits - _LEAST_LOGIT).relu() + _LEAST_LOGIT


class ScarNet(nn.Module):
    """Spectra first, then each place against its neighbours 12 pixels away, and against the whole tile."""

    def __init__(self, channels: int = len(ROLES), batch_norm: bool = False) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
            convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation=dilation)
            return [convolution, nn.BatchNorm2d(outputs)] if batch_norm else [convolution]

        self.features = nn.Sequential(*layer(channels, 16, 2, 2), nn.ReLU(), *layer(16, 8), *layer(8, 8, 3), nn.ReLU())
        self.near = nn.Sequential(*layer(8, 24, 3, dilation=3))
        self.typical = nn.Sequential(nn.AdaptiveAvgPool2d(1), *layer(8, 24))
        self.extreme = nn.Sequential(nn.MaxPool2d(TILE // 2 - 2), *layer(8, 24))
        upsample = nn.Upsample(scale_factor=2, mode="bilinear")
        self.verdict = nn.Sequential(nn.ReLU(), *layer(24, 16), nn.ReLU(), nn.Conv2d(16, 1, 1), _Floor(), upsample)

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        features = self.features(tiles)
        return self.verdict(self.near(features) + (self.typical(features) + self.extreme(features)))


def train(job: TrainingRun) -> Trained:
    require(job.data or job.scenes, f"the scar head learns from real scenes: give --scenes, or set {DATA_VARIABLE}")
    roles = spectra.chosen_bands(job.bands, ROLES)
    real, head, contrasts = scenes.training_scenes(job, roles), scar_head(roles), spectra.contrasts(roles)
    masks_of_fire = any(s.fire.any() for s in real.samples) and not any(s.scar.any() for s in real.samples)
    if masks_of_fire:
        print("No mask marks a scar, so the scars are simulated. If 1 means scar in your masks, give --ones scar.")
    tiles = ScarTiles(real.samples)
    learner = ScarNet(len(roles), batch_norm=not job.base).to(memory_format=torch.channels_last)
    if job.base:
        load_weights(learner, job.base, "scar", roles)
        spectra.mix_inputs(learner.get_parameter("features.0.weight"), contrasts.inverse())
    margin = HALO // SCALE

    def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        reflectance, labels = tiles.draw(rng, count, TILE, SCALE)
        labels[np.isnan(reflectance[..., 0])] = np.nan
        inputs = head.normalise(dict(zip(ROLES, np.moveaxis(reflectance, -1, 0), strict=True)))
        return inputs, labels[:, margin:-margin, margin:-margin]

    def loss_of_batch(rng: np.random.Generator) -> torch.Tensor:
        inputs, labels = draw(rng, _BATCH)
        logits = learner(channels_first(inputs @ contrasts.numpy().T))[:, 0]
        truth = torch.from_numpy(labels)
        return functional.binary_cross_entropy_with_logits(logits, truth.nan_to_num(), truth.isfinite().float())

    steps = job.steps or (FINE_TUNING_STEPS if job.base else STEPS)
    fit(learner, loss_of_batch, job, steps, 1e-3 if job.base else 1e-2, weight_decay=0.1, warm_up_steps=50)
    calibration, checks = np.split(draw(np.random.default_rng(job.seed), 512)[0], 2)
    scars = sum(bool(sample.scar.any()) for sample in real.samples)
    card = _CARD.format(bands=", ".join(roles), data=real.note, scars=scars, recipe=scenes.recipe_note(job, steps))
    return Trained(_fused(learner, contrasts), head, calibration, checks, card, real.pixel_size_m, real.fingerprints)


@torch.no_grad()
def _fused(learner: ScarNet, contrasts: torch.Tensor) -> ScarNet:
    """Returns an equal network, with the contrasts and the batch normalisation inside the convolutions' weights."""
    flown = ScarNet(len(contrasts))
    for part, flown_part in zip(learner.children(), flown.children(), strict=True):
        layers: list[nn.Module] = []
        for layer in part:
            is_norm = isinstance(layer, nn.BatchNorm2d)
            layers.append(nn.utils.fuse_conv_bn_eval(layers.pop(), layer) if is_norm else layer)
        flown_part.load_state_dict(nn.Sequential(*layers).state_dict())
    spectra.mix_inputs(flown.get_parameter("features.0.weight"), contrasts)
    return flown.eval()


RECIPES = {"ember-scar": Recipe(ScarNet, train, options=("scenes", "base", "bands"), test_fold=TEST_FOLD)}
