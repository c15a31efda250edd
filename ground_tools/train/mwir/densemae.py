"""DenseMAE's recipes: masked pretraining, a linear probe, then a head on a fine-tuned, frozen or new encoder."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from flightsw.bands import FILL
from flightsw.bundle import Channel, Head, Target
from ground_tools.evaluate.metrics import average_precision, label_events
from ground_tools.train.logistic import logistic_logits
from ground_tools.train.loop import channels_first, fit
from ground_tools.train.mwir.blocks import IGNORED, PIXEL_SIZE_M, SHAPE, describe_blocks, training_blocks
from ground_tools.train.mwir.densemae_network import HALO, Autoencoder, DenseMae, Encoder
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

TILE = 224
STEPS = 4500
MASK_RATIO, MASK_BLOCK = 0.5, 4
FIRE_CROP_SHARE = 0.7
#: (crops, side) of a batch, drawn afresh at each step. Small crops are cheap, and the large one shows GroupNorm
#: statistics like those of a flight tile.
BATCH_SHAPES = ((8, 32), (8, 32), (3, 64), (1, 160))
#: Fire is far commoner in training than in flight. These shifts of the logit, without and with the refinement, give
#: the best event F1 on new fires over the training backgrounds.
PRIOR_SHIFT = (3.3, 4.0)
CHANNEL = Channel("mwir", transform="asinh", knee=6.0, clip=(-4.0, 6.0))
HEAD = Head("fire", "segment", (CHANNEL,), (Target("fire"),), tile=TILE, stride=TILE - 2 * HALO, halo=HALO, batch=8)
VARIANTS = {"32-trt": (32, False), "64-trt": (64, False), "32-dwres": (32, True), "64-dwres": (64, True)}
MODES = {"": "pretrained and fine-tuned", "frozen": "pretrained and frozen", "scratch": "trained from scratch"}


@dataclass(frozen=True, eq=False)
class BlockPool:
    """Normalised blocks, their labels and valid pixels, and (block, row, column) at the middle of each fire."""

    inputs: np.ndarray
    labels: np.ndarray
    valid: np.ndarray
    fires: np.ndarray

    @classmethod
    def simulate(cls, job: TrainingRun, count: int) -> BlockPool:
        inputs, labels, valid = (np.empty((count, *SHAPE), dtype) for dtype in (np.float16, np.int8, bool))
        fires = []
        for index, block in enumerate(training_blocks(job, count)):
            inputs[index] = CHANNEL.normalise({"mwir": block.band.values(block.counts)})
            labels[index], valid[index] = block.labels, block.counts != FILL
            for box in ndimage.find_objects(label_events(block.labels == 1)[0]):
                fires.append((index, *((side.start + side.stop) // 2 for side in box)))
        return cls(inputs, labels, valid, np.array(fires))

    def crops(
        self, rng: np.random.Generator, count: int, side: int, fire_share: float
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Returns inputs, labels and valid pixels, each (count, 1, side, side).

        `fire_share` of the crops hold a fire.
        """
        windows = []
        for _ in range(count):
            index, *place = self.fires[rng.integers(len(self.fires))]
            room = np.subtract(SHAPE, side)
            at_fire = np.clip(place - rng.integers(side, size=2), 0, room)
            top, left = at_fire if rng.random() < fire_share else rng.integers(room + 1)
            windows.append(np.s_[index, top : top + side, left : left + side])
        inputs, labels, valid = (
            channels_first(np.stack([plane[window] for window in windows])[..., None])
            for plane in (self.inputs, self.labels, self.valid)
        )
        return inputs, labels, valid


def reconstruction_loss(
    network: Autoencoder, inputs: torch.Tensor, valid: torch.Tensor, rng: np.random.Generator
) -> torch.Tensor:
    """Returns L1 against the area-downsampled input, over the pixels that are both masked and valid."""
    blocks = rng.random((len(inputs), 1, *(side // MASK_BLOCK for side in inputs.shape[2:]))) < MASK_RATIO
    masked = torch.from_numpy(blocks.repeat(MASK_BLOCK, 2).repeat(MASK_BLOCK, 3)).float()
    counted = (functional.avg_pool2d(masked * valid, 2) == 1).float()
    error = (network(inputs * (1 - masked)).float() - functional.avg_pool2d(inputs, 2)).abs()
    return (error * counted).sum() / counted.sum().clamp(1)


def masked_bce(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    judged = (labels != IGNORED).float()
    total = functional.binary_cross_entropy_with_logits(logits.float(), labels.clamp(0), judged, reduction="sum")
    return total / judged.sum().clamp(1)


@torch.no_grad()
def linear_probe(encoder: Encoder, pool: BlockPool, seed: int) -> float:
    """Returns AP of logistic regression on a class-balanced pool of embeddings, fitted on half of it."""
    rng = np.random.default_rng(seed)
    inputs, labels, _ = pool.crops(rng, 160, 48, 1.0)
    embeddings = encoder(inputs)[1].movedim(1, -1).flatten(0, 2).numpy()
    fire = (functional.max_pool2d(labels, 2) == 1).flatten().numpy()
    clear = (functional.max_pool2d(labels.abs(), 2) == 0).flatten().numpy()
    picks = np.sort(np.r_[np.flatnonzero(fire), rng.choice(np.flatnonzero(clear), fire.sum())])
    fitted, scored = np.array_split(picks, 2)
    return average_precision(logistic_logits(embeddings[fitted], fire[fitted], embeddings[scored]), fire[scored])


def train(job: TrainingRun, variant: str, mode: str) -> Trained:
    steps = job.steps or STEPS
    blocks, pretraining_steps = max(steps // 3, 4), max(steps // 2, 1)
    network = DenseMae(*VARIANTS[variant]).to(memory_format=torch.channels_last)
    pool = BlockPool.simulate(job, blocks)
    card = (
        f"DenseMAE {variant}, {MODES[mode]}. {describe_blocks(job, blocks)} {steps:,} steps on crops of 32 to 160 "
        f"pixels, seed {job.seed}."
    )

    def batch(rng: np.random.Generator, fire_share: float) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        return pool.crops(rng, *BATCH_SHAPES[rng.integers(len(BATCH_SHAPES))], fire_share)

    def pretraining_loss(rng: np.random.Generator) -> torch.Tensor:
        inputs, _, valid = pool.crops(rng, 8, 32, 0)
        return reconstruction_loss(autoencoder, inputs, valid, rng)

    def fire_loss(rng: np.random.Generator) -> torch.Tensor:
        inputs, labels, _ = batch(rng, FIRE_CROP_SHARE)
        return masked_bce(network(inputs), labels)

    if mode != "scratch":
        before = linear_probe(network.encoder, pool, job.seed)
        autoencoder = Autoencoder(network.encoder).to(memory_format=torch.channels_last)
        fit(autoencoder, pretraining_loss, job, pretraining_steps, 3e-3, stage="pretrain", warm_up_steps=50)
        after = linear_probe(network.encoder, pool, job.seed)
        probe = (
            f"{pretraining_steps:,} steps of pretraining moved the linear probe's AP from {before:.3f} to {after:.3f}."
        )
        print(probe, flush=True)
        card += f" Before those, {probe}"
    network.encoder.requires_grad_(mode != "frozen")
    fit(network, fire_loss, job, steps, 3e-3, weight_decay=0.02, warm_up_steps=50)
    last = network.head[-1] if network.refine is None else network.refine[-1]
    last.bias.data -= PRIOR_SHIFT[network.refine is not None]
    tiles = pool.crops(np.random.default_rng(job.seed), 6, TILE, 1.0)[0].movedim(1, -1).numpy()
    return Trained(network, HEAD, tiles[:3], tiles[3:], card, PIXEL_SIZE_M)


RECIPES = {
    f"densemae-{variant}-{mode}".rstrip("-"): Recipe(
        functools.partial(DenseMae, *sizes), functools.partial(train, variant=variant, mode=mode), ("onnx",)
    )
    for variant, sizes in VARIANTS.items()
    for mode in MODES
}
