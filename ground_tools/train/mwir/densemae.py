"""DenseMAE's recipes: masked pretraining, a linear probe, then a head on a fine-tuned, frozen or new encoder."""

from __future__ import annotations

import functools

import numpy as np
import torch
from torch.nn import functional

from ground_tools.evaluate.metrics import average_precision
from ground_tools.train.logistic import logistic_logits
from ground_tools.train.loop import fit
from ground_tools.train.mwir.densemae_network import Autoencoder, DenseMae, Encoder
from ground_tools.train.mwir.segmentation import STEPS, BlockPool, train_on_crops
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

MASK_RATIO, MASK_BLOCK = 0.5, 4
DISTILLATION_WEIGHT, TEACHER_MOMENTUM = 0.02, 0.99
VARIANTS = {"32-trt": (32, False), "64-trt": (64, False), "32-dwres": (32, True), "64-dwres": (64, True)}
MODES = {
    "": "pretrained and fine-tuned",
    "frozen": "pretrained and frozen",
    "scratch": "trained from scratch",
    "ema": "pretrained with EMA distillation, and fine-tuned",
}


def pretraining_loss(
    network: Autoencoder, inputs: torch.Tensor, valid: torch.Tensor, rng: np.random.Generator
) -> torch.Tensor:
    """Returns L1 against the area-downsampled input, over the pixels that are both masked and valid.

    If the network has a teacher, that moves one step towards the encoder. The loss then gains the cosine distance of
    each valid embedding from the one that the teacher gives with nothing masked.
    """
    blocks = rng.random((len(inputs), 1, *(side // MASK_BLOCK for side in inputs.shape[2:]))) < MASK_RATIO
    masked = torch.from_numpy(blocks.repeat(MASK_BLOCK, 2).repeat(MASK_BLOCK, 3)).float()
    prediction, embedding = network(inputs * (1 - masked))
    loss = _mean_where((prediction - functional.avg_pool2d(inputs, 2)).abs(), masked * valid)
    if network.teacher is None:
        return loss
    with torch.no_grad():
        for average, current in zip(network.teacher.parameters(), network.encoder.parameters(), strict=True):
            average.lerp_(current, 1 - TEACHER_MOMENTUM)
        taught = network.teacher(inputs)[1]
    return loss + DISTILLATION_WEIGHT * _mean_where(1 - functional.cosine_similarity(embedding, taught)[:, None], valid)


def _mean_where(errors: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Returns the mean of half-resolution `errors` over the cells that lie wholly in the full-resolution `mask`."""
    counted = (functional.avg_pool2d(mask, 2) == 1).float()
    return (errors * counted).sum() / counted.sum().clamp(1)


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
    network = DenseMae(*VARIANTS[variant]).to(memory_format=torch.channels_last)
    pool, title = BlockPool.simulate(job), f"DenseMAE {variant}, {MODES[mode]}."
    if mode != "scratch":
        title += f" {_pretrain(network.encoder, pool, job, distilled=mode == 'ema')}"
    network.encoder.requires_grad_(mode != "frozen")
    return train_on_crops(network, network.last_layer, pool, job, title)


def _pretrain(encoder: Encoder, pool: BlockPool, job: TrainingRun, distilled: bool) -> str:
    """Pretrains the encoder for half of the job's steps, and returns a sentence on what that gained."""

    def loss_of_batch(rng: np.random.Generator) -> torch.Tensor:
        inputs, _, valid = pool.crops(rng, 8, 32, 0)
        return pretraining_loss(autoencoder, inputs, valid, rng)

    steps, before = max((job.steps or STEPS) // 2, 1), linear_probe(encoder, pool, job.seed)
    autoencoder = Autoencoder(encoder, distilled).to(memory_format=torch.channels_last)
    fit(autoencoder, loss_of_batch, job, steps, 3e-3, stage="pretrain", warm_up_steps=50)
    after = linear_probe(encoder, pool, job.seed)
    sentence = f"{steps:,} steps of pretraining moved the linear probe's AP from {before:.3f} to {after:.3f}."
    print(sentence, flush=True)
    return sentence


RECIPES = {
    f"densemae-{variant}-{mode}".rstrip("-"): Recipe(
        functools.partial(DenseMae, *sizes), functools.partial(train, variant=variant, mode=mode), ("onnx",)
    )
    for variant, sizes in VARIANTS.items()
    for mode in MODES
}
