"""EmberNet's fire head: a small unpadded network that judges each candidate by its 5 x 5 pixels and its tile."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage, special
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
from ground_tools.train.layers import Crop, batch_normalised, extremes_and_means, layer
from ground_tools.train.loop import fit
from ground_tools.train.optical import injection, scenes, spectra
from ground_tools.train.optical.injection import Background, PaintingMix
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

HALO, STRIDE = injection.CONTEXT_PIXELS, 4
TILE, NEAR = STRIDE + 2 * HALO, 5
THRESHOLD_PERCENT = 50

STEPS, FINE_TUNING_STEPS = 48_000, 2_000
BATCH = 256
IMAGE_SIDE = 80
STEPS_PER_IMAGE = 4
MIX = PaintingMix(
    burn=0.18,
    points=0.65,
    point_count=80,
    point_glow=(0.08, 1.0),
    sheet=0.13,
    faint_front=0.2,
    smoke=0.15,
    real_decoys=0.3,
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
LOOSER_GATE = {
    "point_rise": 0.022,
    "front_rise": 0.025,
    "front_swir2_per_swir1": 1.0,
    "point_rise_without_swir1": 0.045,
}

#: What flames add to swir2. A pixel between the two is not trained on.
FIRE_GLOW, CLEAR_GLOW = 0.055, 0.025
#: The cost of missing a fire of each glow, where a false alarm costs 1. Faint fires have many lookalikes.
MISS_COSTS = {FIRE_GLOW: 0.09, 0.12: 0.12, 0.25: 0.5}
#: Fire is far rarer in flight than in training, so the trained network's odds are divided by e to this power.
RARITY_LOGIT = 0.5
MAX_PATCHES_PER_CLASS = 60
MAX_MINED = 600
_STEPS_PER_UNIT, _STORED_OFFSET = 48, 22
_BORDER = HALO + STRIDE - 1  # of a painted image, within which a candidate's tile may not fit


def fire_head(roles: Sequence[str] = OPTICAL_ROLES) -> Head:
    """Reflectance from 0 to 1.5 spans -1.5 to 3.1 at the input, and a missing reading lies apart from it."""
    channels = tuple(
        Channel(role, transform="log", knee=0.1, mean=-1.4, std=0.6, clip=(-1.6, 3.1), missing=-2.2) for role in roles
    )
    targets = (Target("fire", threshold_percent=THRESHOLD_PERCENT),)
    return Head("fire", "segment", channels, targets, tile=TILE, stride=STRIDE, halo=HALO, batch=16)


class FireNet(nn.Module):
    """The spectra and shape of the nearest 5 x 5 pixels, weighed against the extremes and means of the whole tile.

    Those cost little, and show cloud, an aircraft in another band, or a town.
    """

    def __init__(self, channels: int = len(OPTICAL_ROLES)) -> None:
        super().__init__()
        self.middle = Crop(HALO - NEAR // 2, channels)
        self.near = nn.Sequential(*layer(channels, 16, 3), nn.ReLU(), *layer(16, 32, 3))
        self.spectra = nn.Sequential(*layer(channels, 16, 2, stride=2), nn.ReLU())
        self.around = nn.Sequential(*layer(32, 32))
        self.verdict = nn.Sequential(
            nn.ReLU(), *layer(32, 16), nn.ReLU(), *layer(16, 16), nn.ReLU(), nn.Conv2d(16, 1, 1)
        )

    @property
    def first_layers(self) -> tuple[nn.Module, ...]:
        return self.near[0], self.spectra[0]

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        return self.judge(self.middle(tiles), tiles)

    def judge(self, near: torch.Tensor, tiles: torch.Tensor) -> torch.Tensor:
        """Returns the logits of the pixels that `near` surrounds. Training asks for one pixel of each tile."""
        return self.verdict(self.near(near) + self.around(extremes_and_means(self.spectra(tiles))))


@dataclass(frozen=True, eq=False)
class Patches:
    """Gate candidates: the glow of each, and its nearest pixels and its tile in steps of the INT8 input."""

    near: np.ndarray
    tiles: np.ndarray
    glow: np.ndarray

    @classmethod
    def cut(cls, rng: np.random.Generator, image: np.ndarray, places: np.ndarray, glow: np.ndarray) -> Patches:
        """Cuts them from a normalised image. Each candidate lies anywhere in the core of its tile."""
        stored = np.rint(image * _STEPS_PER_UNIT - _STORED_OFFSET).astype(np.int8)
        corners = places - HALO - rng.integers(STRIDE, size=places.shape)
        return cls(_squares(stored, places - NEAR // 2, NEAR), _squares(stored, corners, TILE), glow)

    @classmethod
    def joined(cls, parts: Sequence[Patches]) -> Patches:
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("near", "tiles", "glow")))

    def inputs(self, chosen: np.ndarray | slice, turns: int = 0) -> list[torch.Tensor]:
        """Returns the arguments of `FireNet.judge`, channels last, turned by that many right angles."""
        parts = torch.from_numpy(self.near[chosen]).rot90(turns, (1, 2)), torch.from_numpy(self.tiles[chosen])
        return [(part.contiguous().float() + _STORED_OFFSET) / _STEPS_PER_UNIT for part in parts]

    @property
    def is_fire(self) -> np.ndarray:
        return self.glow >= FIRE_GLOW

    @property
    def error_costs(self) -> np.ndarray:
        return np.where(self.is_fire, np.interp(self.glow, list(MISS_COSTS), list(MISS_COSTS.values())), 1)


def _apparent_glow(canvas: Canvas) -> np.ndarray:
    """Returns the glow that the bands can show.

    Without swir1, a fire must be twice as bright to be told from bare ground. A faint front counts as a brighter
    point, since its pixels bear each other out.
    """
    glow = canvas.glow if "swir1" in canvas.values else canvas.glow / 2
    together = 5 * ndimage.uniform_filter(np.nan_to_num(glow).clip(0, 0.15), 3)
    return np.where(glow >= FIRE_GLOW, np.maximum(glow, together), glow)


def _squares(image: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
    lines, columns = corners.T[:, :, None] + np.arange(side)
    return image[lines[:, :, None], columns[:, None]]


def candidate_patches(rng: np.random.Generator, head: Head, gate: Gate, canvases: Iterable[Canvas]) -> Patches:
    parts, core = [], (slice(_BORDER, -_BORDER),) * 2
    for canvas in canvases:
        passed, glow = injection.optical_candidates(gate, canvas.values)[core], _apparent_glow(canvas)[core]
        masks = glow >= FIRE_GLOW, glow < CLEAR_GLOW
        places = np.vstack([rng.permutation(np.argwhere(passed & mask))[:MAX_PATCHES_PER_CLASS] for mask in masks])
        parts.append(Patches.cut(rng, head.normalise(canvas.values), places + _BORDER, glow[tuple(places.T)]))
    return Patches.joined(parts)


@torch.no_grad()
def _logits(network: FireNet, patches: Patches, mixing: torch.Tensor) -> np.ndarray:
    batches = (patches.inputs(slice(start, start + 1024)) for start in range(0, len(patches.glow), 1024))
    return torch.cat([_judged(network.eval(), batch, mixing) for batch in batches]).numpy()


def _judged(network: FireNet, inputs: Sequence[torch.Tensor], mixing: torch.Tensor) -> torch.Tensor:
    return network.judge(*((part @ mixing.T).movedim(-1, 1) for part in inputs)).flatten()


def false_alarms(network: FireNet, head: Head, lands: Sequence[Background], mixing: torch.Tensor) -> list[Background]:
    """Returns the real candidates with no fire that the network scores highest, each as a background of one place."""
    scored, rng = [], np.random.default_rng(0)
    for land in (land for land in lands if len(land.places)):
        padded = {role: np.pad(plane, _BORDER, constant_values=np.nan) for role, plane in land.values.items()}
        patches = Patches.cut(rng, head.normalise(padded), land.places + _BORDER, np.zeros(len(land.places)))
        logits = _logits(network, patches, mixing)
        scored += [(logits[index], land, index) for index in np.argsort(-logits)[: MAX_MINED // 4]]
    scored.sort(key=lambda each: -each[0])
    return [dataclasses.replace(land, places=land.places[index, None]) for _, land, index in scored[:MAX_MINED]]


def _learn(network: FireNet, job: TrainingRun, patches: Patches, stage: str, steps: int, rate: float) -> None:
    """Draws patches by the network's error so far, and weighs them back, so that the scores stay calibrated."""
    is_fire, costs, contrasts = patches.is_fire, patches.error_costs, spectra.contrasts(job.bands)
    scores = special.expit(_logits(network, patches, contrasts).astype(float))
    chances = np.sqrt(costs * np.abs(scores - is_fire)) + 0.02
    cumulative, weights = np.cumsum(chances), (costs * chances.mean() / chances).astype(np.float32)

    def loss(rng: np.random.Generator) -> torch.Tensor:
        drawn = np.searchsorted(cumulative, rng.uniform(0, cumulative[-1], BATCH))
        logits = _judged(network, patches.inputs(drawn, int(rng.integers(4))), contrasts)
        targets, weight = torch.from_numpy(is_fire[drawn]).float(), torch.from_numpy(weights[drawn])
        return functional.binary_cross_entropy_with_logits(logits, targets, weight)

    fit(network, loss, job, steps, rate, stage=stage, weight_decay=0.02, warm_up_steps=min(100, steps // 4))


def train(job: TrainingRun) -> Trained:
    roles = spectra.chosen_bands(job.bands, OPTICAL_ROLES)
    real = scenes.training_scenes(job, [role for role in roles if role != "swir1"])
    job = dataclasses.replace(job, bands=roles)
    steps, head = job.steps or (FINE_TUNING_STEPS if job.base else STEPS), fire_head(job.bands)
    network, contrasts = FireNet(len(roles)).to(memory_format=torch.channels_last), spectra.contrasts(roles)
    if job.base:
        load_weights(network, job.base, "fire", roles)
        spectra.mix_inputs(network.first_layers, contrasts.inverse())
        _shift_logits(network, RARITY_LOGIT)
    gate = load_profile("pi3-landsat").compile_gates(LOOSER_GATE)["fire"]
    material, rng = injection.palette(job, real.samples, gate, roles), np.random.default_rng(job.seed)
    images, rate = steps // STEPS_PER_IMAGE + 50, 1.5e-3 if job.base else 8e-3

    def painted(what: str, count: int, side: int, mix: PaintingMix, lands: Sequence[Background] = ()) -> Patches:
        chosen = (lands[number % len(lands)] if lands else None for number in track(range(count), what))
        return candidate_patches(rng, head, gate, (injection.paint(rng, material, side, mix, land) for land in chosen))

    patches = painted("Painting", images, IMAGE_SIDE, MIX)
    if material.burning:
        patches = Patches.joined([patches, painted("Real fire", images // 16, 40, PaintingMix(), material.burning)])
    with contextlib.nullcontext() if job.base else batch_normalised(network):
        _learn(network, job, patches, "all", steps // 5 + 1, rate)
        if mined := false_alarms(network, head, material.lands, contrasts):
            alarms = painted("False alarms", images, 2 * _BORDER + 5, PaintingMix(), mined)
            patches = Patches.joined([patches, alarms])
        _learn(network, job, patches, "hard", 2 * steps // 5 + 1, 0.7 * rate)
        _learn(network, job, patches, "hardest", 2 * steps // 5 + 1, 0.4 * rate)
    spectra.mix_inputs(network.first_layers, contrasts)
    _shift_logits(network, -RARITY_LOGIT)
    tiles = patches.inputs(rng.integers(len(patches.glow), size=2048))[1].numpy()
    card = _card(job, real.note, steps, len(patches.glow), len(material.fires))
    return Trained(network, head, tiles[:512], tiles[512:], card, real.pixel_size_m, real.fingerprints)


@torch.no_grad()
def _shift_logits(network: FireNet, shift: float) -> None:
    network.verdict[-1].bias.add_(shift)


def _card(job: TrainingRun, data: str, steps: int, patches: int, real_fires: int) -> str:
    return f"""
Marks burning pixels among the fire gate's candidates, from tiles of 16 x 16 pixels of {", ".join(job.bands)}.
It reads no thermal band, which the gates test, and also works without `swir1` and at night.

- **Data.** {data}
  On those and on procedural land: simulated fire from 400 K up, {real_fires:,} cut-outs of real fire, smoke,
  cloud parallax, aircraft, glint, real and simulated roofs, misregistered bands and interpolated columns.
- **Recipe.** {scenes.recipe_note(job, steps)} of {BATCH} from {patches:,} candidate patches.
- **Scores.** docs/results/detection.md has those of the shipped bundle.
- **Limits.** It finds heat, so lava and gas flares are fire to it. Faint fire beside cloud is missed on purpose.
"""


RECIPES = {"ember-fire": Recipe(FireNet, train, options=("scenes", "base", "bands"), test_fold=TEST_FOLD)}
