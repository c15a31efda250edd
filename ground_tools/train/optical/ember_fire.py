"""EmberNet's fire head: a small unpadded network that judges each candidate from the 13 x 13 pixels round it."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special
from torch import nn
from torch.nn import functional

from flightsw.bands import OPTICAL_ROLES
from flightsw.bundle import Channel, Head, Target
from flightsw.config.loading import load_profile
from flightsw.gate.engine import Gate
from ground_tools.datasets.optical import TEST_FOLD
from ground_tools.progress import track
from ground_tools.simulate.optical.physics import Canvas
from ground_tools.train.base_model import load_weights
from ground_tools.train.loop import fit
from ground_tools.train.optical import injection, scenes, spectra
from ground_tools.train.optical.injection import Background, PaintingMix, Palette
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

HALO, STRIDE = injection.CONTEXT_PIXELS, 4
PATCH = 2 * HALO + 1
_MARGIN = HALO - 2  # of a tile, which the convolutions do not see
THRESHOLD_PERCENT = 50

STEPS, FINE_TUNING_STEPS = 32_000, 2_000
BATCH = 256
IMAGE_SIDE = 80
STEPS_PER_IMAGE = 4
MIX = PaintingMix(
    burn=0.18,
    points=0.65,
    point_count=80,
    point_glow=(0.08, 1.0),
    sheet=0.13,
    real_fire=0.15,
    decoys=0.4,
    decoy_count=90,
    cloud=0.22,
    shifted_bands=0.08,
    aircraft=0.15,
    glint=0.1,
    night=0.04,
    at_place=0.55,
)
#: The gate is loosened for training, so that the network also knows the land just outside it.
LOOSER_GATE = {"point_rise": 0.022, "point_rise_without_swir1": 0.045}

#: What flames add to swir2. A pixel between the two is not trained on.
FIRE_GLOW, CLEAR_GLOW = 0.055, 0.025
#: The cost of missing a fire of each glow, where a false alarm costs 1. Faint fires have many lookalikes.
MISS_COSTS = {FIRE_GLOW: 0.09, 0.12: 0.12, 0.25: 0.5}
#: Fire is far rarer in flight than in training, so the trained network's odds are divided by e to this power.
RARITY_LOGIT = 1.3
MAX_PATCHES_PER_CLASS = 60
MAX_MINED = 600


def fire_head(roles: Sequence[str] = OPTICAL_ROLES) -> Head:
    """Reflectance from 0 to 1.5 spans -1.5 to 3.1 at the input, and a missing reading lies apart from it."""
    channels = tuple(
        Channel(role, transform="log", knee=0.1, mean=-1.4, std=0.6, clip=(-1.6, 3.1), missing=-2.2) for role in roles
    )
    targets = (Target("fire", threshold_percent=THRESHOLD_PERCENT),)
    return Head("fire", "segment", channels, targets, tile=STRIDE + 2 * HALO, stride=STRIDE, halo=HALO, batch=16)


class _Middle(nn.Module):
    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        return tiles[:, :, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


class FireNet(nn.Module):
    """Spectra first, then the shape of the nearest 5 x 5 pixels beside the extremes of all 13 x 13.

    The extremes cost little, and show cloud, an aircraft in another band, or a town.
    """

    def __init__(self, channels: int = len(OPTICAL_ROLES)) -> None:
        super().__init__()
        self.spectra = nn.Conv2d(channels, 16, 1)
        self.middle: nn.Module = _Middle()
        self.near = nn.Sequential(nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3))
        self.around = nn.Sequential(nn.MaxPool2d((PATCH, 1), 1), nn.MaxPool2d((1, PATCH), 1), nn.Conv2d(16, 32, 1))
        self.verdict = nn.Sequential(nn.ReLU(), nn.Conv2d(32, 24, 1), nn.ReLU(), nn.Conv2d(24, 1, 1))

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        features = self.spectra(tiles).relu()
        return self.verdict(self.near(self.middle(features)) + self.around(features))

    def for_tflite(self) -> FireNet:
        """A TFLite slice has a fixed batch size, so a dilated convolution that only copies takes its place."""
        network = copy.deepcopy(self)
        network.middle = crop = nn.Conv2d(16, 16, 3, dilation=_MARGIN, groups=16, bias=False)
        nn.init.dirac_(crop.weight, groups=16)
        return network.eval()

    def middle_logits(self, patches: torch.Tensor, turns: int = 0) -> torch.Tensor:
        """Returns what `forward` gives for channels-last 13 x 13 patches, turned by that many right angles.

        Only the pixel that gives each extreme takes part in the gradient, so this trains several times faster.
        """
        pixels, weights = patches.flatten(1, 2), self.spectra.weight.flatten(1)
        places = torch.from_numpy((weights.detach() @ pixels.mT).numpy().argmax(-1))
        extremes = (pixels[torch.arange(len(pixels))[:, None], places] * weights).sum(-1) + self.spectra.bias
        near = patches[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].rot90(turns, (1, 2)).contiguous()
        features = functional.linear(near, weights, self.spectra.bias).relu().movedim(-1, 1)
        return self.verdict(self.near(features) + self.around[-1](extremes.relu()[..., None, None])).flatten()


@dataclass(frozen=True, eq=False)
class Patches:
    """Normalised squares round gate candidates, and the glow of each one's middle pixel."""

    inputs: np.ndarray
    glow: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Patches]) -> Patches:
        return cls(np.concatenate([part.inputs for part in parts]), np.concatenate([part.glow for part in parts]))

    @property
    def is_fire(self) -> np.ndarray:
        return self.glow >= FIRE_GLOW

    @property
    def error_costs(self) -> np.ndarray:
        return np.where(self.is_fire, np.interp(self.glow, list(MISS_COSTS), list(MISS_COSTS.values())), 1)


def _apparent_glow(canvas: Canvas) -> np.ndarray:
    """Returns the glow that the bands can show.

    Without swir1, a fire must be twice as bright to be told from bare ground.
    """
    return canvas.glow if "swir1" in canvas.values else canvas.glow / 2


def candidate_patches(rng: np.random.Generator, head: Head, gate: Gate, canvases: Iterable[Canvas]) -> Patches:
    parts, core = [], (slice(HALO, -HALO),) * 2
    for canvas in canvases:
        passed, glow = injection.optical_candidates(gate, canvas.values)[core], _apparent_glow(canvas)[core]
        windows = sliding_window_view(head.normalise(canvas.values).astype(np.float16), (PATCH, PATCH), (0, 1))
        for mask in (glow >= FIRE_GLOW, glow < CLEAR_GLOW):
            lines, columns = rng.permutation(np.argwhere(passed & mask))[:MAX_PATCHES_PER_CLASS].T
            parts.append(Patches(windows.transpose(0, 1, 3, 4, 2)[lines, columns], glow[lines, columns]))
    return Patches.joined(parts)


@torch.no_grad()
def _logits(network: FireNet, patches: np.ndarray) -> np.ndarray:
    return torch.cat([network.middle_logits(part.float()) for part in torch.from_numpy(patches).split(512)]).numpy()


def false_alarms(network: FireNet, head: Head, lands: Sequence[Background]) -> list[Background]:
    """Returns the real candidates with no fire that the network scores highest, each as a background of one place."""
    scored = []
    for land in (land for land in lands if len(land.places)):
        padded = {role: np.pad(plane, HALO, constant_values=np.nan) for role, plane in land.values.items()}
        lines, columns = land.places.T
        squares = {role: sliding_window_view(plane, (PATCH, PATCH))[lines, columns] for role, plane in padded.items()}
        logits = _logits(network, head.normalise(squares))
        scored += [(logits[index], land, index) for index in np.argsort(-logits)[:MAX_MINED]]
    scored.sort(key=lambda each: -each[0])
    return [dataclasses.replace(land, places=land.places[index, None]) for _, land, index in scored[:MAX_MINED]]


def _learn(network: FireNet, job: TrainingRun, patches: Patches, stage: str, steps: int, rate: float) -> None:
    """Draws patches by the network's error so far, and weighs them back, so that the scores stay calibrated."""
    is_fire, costs = patches.is_fire, patches.error_costs
    scores = special.expit(_logits(network, patches.inputs).astype(float))
    chances = np.sqrt(costs * np.abs(scores - is_fire)) + 0.02
    cumulative, weights = np.cumsum(chances), (costs * chances.mean() / chances).astype(np.float32)
    contrasts = spectra.contrasts(job.bands)

    def loss(rng: np.random.Generator) -> torch.Tensor:
        drawn = np.searchsorted(cumulative, rng.uniform(0, cumulative[-1], BATCH))
        inputs = torch.from_numpy(patches.inputs[drawn]).float() @ contrasts.T
        logits = network.middle_logits(inputs, int(rng.integers(4)))
        targets, weight = torch.from_numpy(is_fire[drawn]).float(), torch.from_numpy(weights[drawn])
        return functional.binary_cross_entropy_with_logits(logits, targets, weight)

    spectra.mix_inputs(network.spectra.weight, contrasts.inverse())
    fit(network, loss, job, steps, rate, stage=stage, weight_decay=0.02, warm_up_steps=min(100, steps // 4))
    spectra.mix_inputs(network.spectra.weight, contrasts)


def train(job: TrainingRun) -> Trained:
    roles = spectra.chosen_bands(job.bands, OPTICAL_ROLES)
    real = scenes.training_scenes(job, [role for role in roles if role != "swir1"])
    job = dataclasses.replace(job, bands=roles)
    steps, head = job.steps or (FINE_TUNING_STEPS if job.base else STEPS), fire_head(job.bands)
    network = FireNet(len(job.bands)).to(memory_format=torch.channels_last)
    if job.base:
        load_weights(network, job.base, "fire", job.bands)
        _shift_logits(network, RARITY_LOGIT)
    gate = load_profile("pi3-landsat").compile_gates(LOOSER_GATE)["fire"]
    material, rng = injection.palette(job, real.samples, gate, job.bands), np.random.default_rng(job.seed)
    images, rate = steps // STEPS_PER_IMAGE + 50, 1.5e-3 if job.base else 8e-3

    def painted(what: str, count: int, side: int, mix: PaintingMix, lands: Sequence[Background] = ()) -> Patches:
        chosen = (lands[number % len(lands)] if lands else None for number in track(range(count), what))
        return candidate_patches(rng, head, gate, (injection.paint(rng, material, side, mix, land) for land in chosen))

    patches = painted("Painting", images, IMAGE_SIDE, MIX)
    if material.burning:
        patches = Patches.joined([patches, painted("Real fire", images // 16, 32, PaintingMix(), material.burning)])
    _learn(network, job, patches, "all", steps // 5 + 1, rate)
    if mined := false_alarms(network, head, material.lands):
        patches = Patches.joined([patches, painted("False alarms", images, PATCH + 2, PaintingMix(), mined)])
    _learn(network, job, patches, "hard", 2 * steps // 5 + 1, 0.7 * rate)
    _learn(network, job, patches, "hardest", 2 * steps // 5 + 1, 0.4 * rate)
    _shift_logits(network, -RARITY_LOGIT)
    tiles = _tiles(job, head, material)
    card = _card(job, real.note, steps, len(patches.glow), len(material.fires))
    return Trained(network, head, tiles[:256], tiles[256:], card, real.pixel_size_m, real.fingerprints)


@torch.no_grad()
def _shift_logits(network: FireNet, shift: float) -> None:
    network.get_parameter("verdict.3.bias").add_(shift)


def _tiles(job: TrainingRun, head: Head, material: Palette) -> np.ndarray:
    """Returns whole tiles for export, each round a candidate."""
    gate, rng = load_profile("pi3-landsat").compile_gates()["fire"], np.random.default_rng([job.seed, 1])
    tiles: list[np.ndarray] = []
    while len(tiles) < 1024:
        canvas = injection.paint(rng, material, IMAGE_SIDE, MIX)
        image, middle = head.normalise(canvas.values), head.tile // 2
        corners = np.argwhere(injection.optical_candidates(gate, canvas.values)[middle:-middle, middle:-middle])
        tiles += [image[i : i + head.tile, j : j + head.tile] for i, j in rng.permutation(corners)[:4]]
    return np.stack(tiles[:1024])


def _card(job: TrainingRun, data: str, steps: int, patches: int, real_fires: int) -> str:
    return f"""
Marks burning pixels among the fire gate's candidates, from 13 x 13 pixels of {", ".join(job.bands)}.
It reads no thermal band, and also works without `swir1` and at night.

- **Data.** {data}
  On those and on procedural land: simulated fire, {real_fires:,} cut-outs of real fire, cloud parallax, aircraft,
  glint and roofs.
- **Recipe.** {scenes.recipe_note(job, steps)} of {BATCH} from {patches:,} candidate patches.
- **Scores.** docs/results/optical.md has those of the shipped bundle.
- **Limits.** It finds heat, so lava and gas flares are fire to it. Faint fire beside cloud is missed on purpose.
"""


RECIPES = {"ember-fire": Recipe(FireNet, train, options=("scenes", "base", "bands"), test_fold=TEST_FOLD)}
