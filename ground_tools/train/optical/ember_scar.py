"""EmberNet's scar head: a few unpadded convolutions that judge every second pixel."""

from __future__ import annotations

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from flightsw.base.errors import require
from flightsw.bundle import Channel, Head, Target
from ground_tools.datasets import DATA_VARIABLE, optical
from ground_tools.train.loop import channels_first, fit
from ground_tools.train.optical.scar_tiles import ROLES, ScarTiles
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

HEAD = Head(
    "scar",
    "segment",
    tuple(Channel(role, transform="log", knee=0.05, mean=-1.6, std=0.4, clip=(-3, 3), missing=-3) for role in ROLES),
    (Target("scar", threshold_percent=50),),
    tile=32,
    stride=32,
    halo=16,
    scale=2,
    batch=8,
    working_set_mib=0.5,
)
STEPS = 7000
_BATCH = 64
#: Brightness and four band ratios. The bands themselves are so alike that a network learns slowly from them.
_CONTRASTS = ((0, 0, 0.3, 0.4, 0.3), (0, 0, 0, 2, -2), (0, 0, 2, -2, 0), (0, 5, -5, 0, 0), (5, -5, 0, 0, 0))

_CARD = """\
Marks scars in the scar gate's cells, from every second pixel of blue, green, red, NIR and SWIR2, in 64-pixel tiles.

- **Data.** {fires} CAL FIRE perimeters on Sentinel-2 (Copernicus), and {others} other real scenes of docs/data.md. The
  Corumba and Kakadu scars (Landsat: USGS) are labelled by their burn ratio.
- **Recipe.** `ember-scar`: {steps:,} batches of 64 tiles, turned, scaled, mixed, and given random gain and haze.
- **Scores.** docs/results/optical.md, from networks of this recipe that each leave one fold out.
- **Limits.** With one date it can take dark bare fields and old lava for scars, and miss light burns under a canopy.
  Each answer depends on its whole tile, so a doubtful scar can have straight edges.
"""


class ScarNet(nn.Module):
    """Spectra first, then each place against its neighbours 12 pixels away, and against the whole tile."""

    def __init__(self, batch_norm: bool = False) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
            convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation=dilation)
            return [convolution, nn.BatchNorm2d(outputs)] if batch_norm else [convolution]

        self.features = nn.Sequential(*layer(5, 16, 2, 2), nn.ReLU(), *layer(16, 8), *layer(8, 8, 3), nn.ReLU())
        self.near = nn.Sequential(*layer(8, 24, 3, dilation=3))
        self.typical = nn.Sequential(nn.AdaptiveAvgPool2d(1), *layer(8, 24))
        self.extreme = nn.Sequential(nn.MaxPool2d(HEAD.tile // 2 - 2), *layer(8, 24))
        upsample = nn.Upsample(scale_factor=2, mode="bilinear")
        self.verdict = nn.Sequential(nn.ReLU(), *layer(24, 16), nn.ReLU(), nn.Conv2d(16, 1, 1), upsample)

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        features = self.features(tiles)
        return self.verdict(self.near(features) + (self.typical(features) + self.extreme(features)))


def train(job: TrainingRun) -> Trained:
    require(job.data, f"the scar head learns from real perimeters: set {DATA_VARIABLE}")
    samples = optical.samples(folds=optical.training_folds(job.fold))
    tiles, contrasts = ScarTiles(samples), torch.tensor(_CONTRASTS)
    learner = ScarNet(batch_norm=True).to(memory_format=torch.channels_last)
    margin = HEAD.halo // HEAD.scale

    def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        reflectance, labels = tiles.draw(rng, count, HEAD.tile, HEAD.scale)
        labels[np.isnan(reflectance[..., 0])] = np.nan
        inputs = HEAD.normalise(dict(zip(ROLES, np.moveaxis(reflectance, -1, 0), strict=True)))
        return inputs, labels[:, margin:-margin, margin:-margin]

    def loss_of_batch(rng: np.random.Generator) -> torch.Tensor:
        inputs, labels = draw(rng, _BATCH)
        logits = learner(channels_first(inputs @ contrasts.numpy().T))[:, 0]
        truth = torch.from_numpy(labels)
        return functional.binary_cross_entropy_with_logits(logits, truth.nan_to_num(), truth.isfinite().float())

    steps = job.steps or STEPS
    fit(learner, loss_of_batch, job, steps, 1e-2, weight_decay=0.1, warm_up_steps=50)
    calibration, checks = np.split(draw(np.random.default_rng(job.seed), 512)[0], 2)
    fires = sum(sample.kind == "scar" for sample in samples)
    card = _CARD.format(fires=fires, others=len(samples) - fires, steps=steps)
    return Trained(_folded(learner, contrasts), HEAD, calibration, checks, card, (15.0, 45.0))


@torch.no_grad()
def _folded(learner: ScarNet, contrasts: torch.Tensor) -> ScarNet:
    """Returns an equal network, with the contrasts and the batch normalisation inside the convolutions' weights."""
    flown = ScarNet()
    for part, flown_part in zip(learner.children(), flown.children(), strict=True):
        layers: list[nn.Module] = []
        for layer in part:
            is_norm = isinstance(layer, nn.BatchNorm2d)
            layers.append(nn.utils.fuse_conv_bn_eval(layers.pop(), layer) if is_norm else layer)
        flown_part.load_state_dict(nn.Sequential(*layers).state_dict())
    first = flown.features[0].weight
    first.copy_(torch.einsum("ochw,cb->obhw", first, contrasts))
    return flown.eval()


RECIPES = {"ember-scar": Recipe(ScarNet, train)}
