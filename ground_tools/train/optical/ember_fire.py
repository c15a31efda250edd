"""EmberNet's fire head: a small unpadded convolutional network that judges each candidate from its 7 x 7 pixels."""

from __future__ import annotations

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special
from torch import nn
from torch.nn import functional

from flightsw.bands import OPTICAL_ROLES
from flightsw.bundle import Channel, Head, Target
from flightsw.config.loading import load_profile
from ground_tools.progress import track
from ground_tools.simulate.optical.physics import Canvas
from ground_tools.train.loop import channels_first, fit, predict
from ground_tools.train.optical import injection
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

#: Reflectance from 0 to 1.5 spans -1.5 to 3.1, and a missing reading lies apart from it.
CHANNELS = tuple(
    Channel(role, transform="log", knee=0.1, mean=-1.4, std=0.6, clip=(-1.6, 3.1), missing=-2.2)
    for role in OPTICAL_ROLES
)
HEAD = Head("fire", "segment", CHANNELS, (Target("fire", threshold_percent=95),), tile=10, stride=4, halo=3, batch=16)
PATCH = 2 * HEAD.halo + 1

STEPS = 16_000
BATCH = 256
IMAGE_SIDE = 80
STEPS_PER_IMAGE = 2
MIX = injection.PaintingMix(
    burn=0.25, points=0.6, decoys=0.5, point_count=80, point_glow=(0.1, 1.5), decoy_count=90, at_lookalike=0.6
)
#: The gate is loosened for training, so that the network also knows the land just outside it.
LOOSER_GATE = {"point_rise": 0.022, "point_rise_without_swir1": 0.045}

#: What flames add to swir2. A pixel between the two is not trained on.
FIRE_GLOW, CLEAR_GLOW = 0.06, 0.025
#: The cost of missing a fire of each glow, where a false alarm costs 1. Faint fires have many lookalikes.
MISS_COSTS = {FIRE_GLOW: 0.03, 0.12: 0.08, 0.25: 0.8}
MAX_PATCHES_PER_CLASS = 60


def network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(len(CHANNELS), 16, 1), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3), nn.ReLU()),
        nn.Conv2d(16, 1, 1),
    )


def _apparent_glow(canvas: Canvas) -> np.ndarray:
    """Returns the glow that the bands can show.

    Without swir1, a fire must be twice as bright to be told from bare ground.
    """
    return canvas.glow if "swir1" in canvas.values else canvas.glow / 2


def candidate_patches(job: TrainingRun, images: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the patches round gate candidates in that many painted images, and the glow of each."""
    gate = load_profile("pi3-landsat").compile_gates(LOOSER_GATE)["fire"]
    lands, rng = injection.backgrounds(job, gate), np.random.default_rng(job.seed)
    patches, glows = [], []
    for _ in track(range(images), "painting"):
        canvas = injection.paint(rng, injection.choose(rng, lands), IMAGE_SIDE, MIX)
        core = (slice(HEAD.halo, -HEAD.halo),) * 2
        passed = injection.optical_candidates(gate, canvas.values)[core]
        windows = sliding_window_view(HEAD.normalise(canvas.values), (PATCH, PATCH), (0, 1))
        glow = _apparent_glow(canvas)[core]
        for mask in (glow >= FIRE_GLOW, glow < CLEAR_GLOW):
            lines, columns = rng.permutation(np.argwhere(passed & mask))[:MAX_PATCHES_PER_CLASS].T
            patches.append(windows[lines, columns].transpose(0, 2, 3, 1).astype(np.float16))
            glows.append(glow[lines, columns])
    return np.concatenate(patches), np.concatenate(glows)


def train(job: TrainingRun) -> Trained:
    steps = job.steps or STEPS
    patches, glow = candidate_patches(job, steps // STEPS_PER_IMAGE + 50)
    model = network().to(memory_format=torch.channels_last)
    is_fire = glow >= FIRE_GLOW
    weights = np.where(is_fire, np.interp(glow, list(MISS_COSTS), list(MISS_COSTS.values())), 1)

    def learn(stage: str, chances: np.ndarray, stage_steps: int, learning_rate: float) -> None:
        """Draws patches by `chances`, and weighs them back, so that the scores stay calibrated."""
        cumulative, corrected = np.cumsum(chances), (weights * chances.mean() / chances).astype(np.float32)

        def loss(rng: np.random.Generator) -> torch.Tensor:
            drawn = np.searchsorted(cumulative, rng.uniform(0, cumulative[-1], BATCH))
            logits = model(channels_first(injection.turned(rng, patches[drawn]))).flatten()
            targets, weight = torch.from_numpy(is_fire[drawn]).float(), torch.from_numpy(corrected[drawn])
            return functional.binary_cross_entropy_with_logits(logits, targets, weight)

        fit(model, loss, job, stage_steps, learning_rate, stage=stage, weight_decay=0.02, warm_up_steps=100)

    learn("all", np.ones(len(patches)), steps // 4 + 1, 8e-3)
    errors = np.abs(special.expit(predict(model, patches, 1024).ravel().astype(float)) - is_fire)
    learn("hard", np.sqrt(weights * errors) + 0.025, steps - steps // 4, 5e-3)
    tiles = _tiles(job)
    return Trained(model, HEAD, tiles[:256], tiles[256:], _card(job, steps, len(patches)), injection.PIXEL_SIZE_M)


def _tiles(job: TrainingRun) -> np.ndarray:
    """Returns whole tiles for export, each round a candidate."""
    gate = load_profile("pi3-landsat").compile_gates()["fire"]
    lands, rng = injection.backgrounds(job, gate), np.random.default_rng([job.seed, 1])
    tiles: list[np.ndarray] = []
    while len(tiles) < 1024:
        canvas = injection.paint(rng, injection.choose(rng, lands), IMAGE_SIDE, MIX)
        image, middle = HEAD.normalise(canvas.values), HEAD.tile // 2
        corners = np.argwhere(injection.optical_candidates(gate, canvas.values)[middle:-middle, middle:-middle])
        tiles += [image[i : i + HEAD.tile, j : j + HEAD.tile] for i, j in rng.permutation(corners)[:3]]
    return np.stack(tiles[:1024])


def _card(job: TrainingRun, steps: int, patches: int) -> str:
    return f"""
Marks burning pixels among the fire gate's candidates, from 7 x 7 pixels of six optical bands. It reads no thermal
band, and also works without `swir1` and at night.

- **Data.** {injection.data_note(job)} All of its fire is simulated: it has seen no real fire.
- **Recipe.** `ember-fire`, seed {job.seed}: {steps:,} batches of {BATCH} from {patches:,} candidate patches.
- **Scores.** docs/results/optical.md, from networks of this recipe that each leave one fold out.
- **Limits.** It finds heat, so lava and gas flares are fire to it. It was trained for 30 m pixels.
"""


RECIPES = {"ember-fire": Recipe(network, train)}
