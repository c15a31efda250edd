"""What DenseMAE and its rival share: the flight tile, the pool of crops, and supervised training on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from flightsw.bands import FILL
from flightsw.bundle import Channel, Head, Target
from flightsw.config.loading import load_profile
from ground_tools.evaluate.metrics import label_events
from ground_tools.science.candidates import candidates
from ground_tools.science.optical_rules import grow
from ground_tools.science.scene import Scene
from ground_tools.train.loop import channels_first, fit
from ground_tools.train.mwir.blocks import PIXEL_SIZE_M, PROFILE, SHAPE, describe_blocks, training_blocks
from ground_tools.train.mwir.densemae_network import HALO
from ground_tools.train.recipe import Trained, TrainingRun
from ground_tools.train.thermal.backgrounds import Ground
from ground_tools.train.thermal.gated import IGNORED

TILE = 224
STEPS, STEPS_PER_BLOCK = 2700, 3
FIRE_CROP_SHARE = 0.6
DECOYS_PER_BLOCK = 40
#: (crops, side) of a batch, drawn afresh at each step. Small crops are cheap, and the large one shows GroupNorm
#: statistics like those of a flight tile.
BATCH_SHAPES = ((8, 32), (8, 32), (8, 32), (3, 64), (1, 128))
#: Fire is far commoner in training than in flight, which this shift of the logit makes up for.
PRIOR_SHIFT = 3.0
CHANNEL = Channel("mwir", transform="asinh", knee=6.0, clip=(-4.0, 6.0))
HEAD = Head("fire", "segment", (CHANNEL,), (Target("fire"),), tile=TILE, stride=TILE - 2 * HALO, halo=HALO, batch=8)


@dataclass(frozen=True, eq=False)
class BlockPool:
    """Normalised blocks, with their labels and valid pixels.

    `fires` is (block, row, column) at the middle of each fire, and `decoys` the same for ground that the gate passes.
    """

    inputs: np.ndarray
    labels: np.ndarray
    valid: np.ndarray
    fires: np.ndarray
    decoys: np.ndarray
    description: str

    @classmethod
    def simulate(cls, job: TrainingRun) -> BlockPool:
        count, gate = max((job.steps or STEPS) // STEPS_PER_BLOCK, 4), load_profile(PROFILE).compile_gates()["fire"]
        inputs, labels, valid = (np.empty((count, *SHAPE), dtype) for dtype in (np.float16, np.int8, bool))
        rng, fires, decoys = np.random.default_rng(job.seed), [], []
        ground = Ground.of(job, ("mwir",))
        for index, block in enumerate(training_blocks(ground, count, job.seed)):
            values, fire = {"mwir": block.band.values(block.counts)}, block.labels == 1
            inputs[index], valid[index] = CHANNEL.normalise(values), block.counts != FILL
            # Logits at half resolution cannot tell a sharp fire's pixel from the next. If those counted as ground,
            # no such fire, however hot, could score much over a half.
            labels[index] = np.where(grow(fire, 1) & ~fire, IGNORED, block.labels)
            for box in ndimage.find_objects(label_events(fire)[0]):
                fires.append((index, *((side.start + side.stop) // 2 for side in box)))
            passed = candidates(gate, Scene("training block", values, {"mwir": block.band}), ("mwir",))
            places = rng.permutation(np.argwhere(passed & (labels[index] == 0)))[:DECOYS_PER_BLOCK]
            decoys += [(index, *place) for place in places.tolist()]
        return cls(inputs, labels, valid, np.array(fires), np.array(decoys), describe_blocks(ground, count))

    def crops(
        self, rng: np.random.Generator, count: int, side: int, fire_share: float
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Returns inputs, labels and valid pixels, each (count, 1, side, side).

        `fire_share` of the crops hold a fire. The others hold ground that the gate passes, as a flight tile does.
        """
        windows = []
        for _ in range(count):
            places = self.fires if rng.random() < fire_share or not len(self.decoys) else self.decoys
            index, *place = places[rng.integers(len(places))]
            room = np.subtract(SHAPE, side)
            top, left = np.clip(place - rng.integers(side, size=2), 0, room)
            windows.append(np.s_[index, top : top + side, left : left + side])
        inputs, labels, valid = (
            channels_first(np.stack([plane[window] for window in windows])[..., None])
            for plane in (self.inputs, self.labels, self.valid)
        )
        return inputs, labels, valid


def masked_bce(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    judged = (labels != IGNORED).float()
    total = functional.binary_cross_entropy_with_logits(logits.float(), labels.clamp(0), judged, reduction="sum")
    return total / judged.sum().clamp(1)


def train_on_crops(
    network: torch.nn.Module, last_layer: torch.nn.Module, pool: BlockPool, job: TrainingRun, title: str
) -> Trained:
    """Trains a network to find fire. `title` opens its card."""

    def loss_of_batch(rng: np.random.Generator) -> torch.Tensor:
        inputs, labels, _ = pool.crops(rng, *BATCH_SHAPES[rng.integers(len(BATCH_SHAPES))], FIRE_CROP_SHARE)
        return masked_bce(network(inputs), labels)

    steps = job.steps or STEPS
    fit(network, loss_of_batch, job, steps, 3e-3, weight_decay=0.02, warm_up_steps=50)
    last_layer.bias.data -= PRIOR_SHIFT
    tiles = pool.crops(np.random.default_rng(job.seed), 6, TILE, 1.0)[0].movedim(1, -1).numpy()
    card = f"{title} {pool.description} {steps:,} steps on crops of 32 to 128 pixels, seed {job.seed}."
    return Trained(network, HEAD, tiles[:3], tiles[3:], card, PIXEL_SIZE_M)
