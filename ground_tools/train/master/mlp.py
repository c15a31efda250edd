"""The per-pixel MLP on T4, T11, their difference and SWIR: from injected fire, or from a user's own flights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from flightsw.base.files import write_durably
from flightsw.bundle import Channel, Head, Target
from ground_tools.evaluate.metrics import pixel_counts
from ground_tools.evaluate.results import Cell, Table
from ground_tools.science.thermal_rules import threshold_rule
from ground_tools.train.logistic import logistic_logits
from ground_tools.train.loop import fit, predict
from ground_tools.train.master import pixels as training_pixels
from ground_tools.train.master import plots
from ground_tools.train.master.pixels import Pixels, Split
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

STEPS, BATCH = 6000, 4096
#: Of the clear pixels that pass the gate in training, the share that the network for injected fire may call fire.
FALSE_SHARE = 2e-4
CHANNELS = (
    Channel("t4", mean=320.0, std=25.0, clip=(-1.6, 2.0)),
    Channel("t11", mean=290.0, std=25.0, clip=(-2.0, 2.0)),
    Channel("t4", minus="t11", mean=40.0, std=25.0, clip=(-2.0, 2.0)),
    Channel("swir", transform="log", knee=0.3, mean=1.0, std=1.4, clip=(-1.6, 1.5), missing=2.2),
)
HEAD = Head("fire", "pixel", CHANNELS, (Target("fire"),), batch=1024)


def network() -> nn.Sequential:
    """Returns the 4-64-32-1 network, of 2,433 parameters."""
    return nn.Sequential(nn.Linear(4, 64), nn.ReLU6(), nn.Linear(64, 32), nn.ReLU6(), nn.Linear(32, 1))


def dice_bce_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Returns soft Dice, in which true negatives play no part, plus BCE."""
    chances = torch.sigmoid(logits)
    dice = 1 - (2 * (chances * labels).sum() + 1) / (chances.sum() + labels.sum() + 1)
    return dice + functional.binary_cross_entropy_with_logits(logits, labels)


def oversampled(
    fire: np.ndarray, clear: np.ndarray, count: int, fire_share: float, rng: np.random.Generator
) -> np.ndarray:
    """Returns `count` draws from two lists of pixels, `fire_share` of them from the first, however short it is."""
    fires = round(count * fire_share)
    return np.concatenate([rng.choice(fire, fires), rng.choice(clear, count - fires)])


@dataclass(frozen=True)
class _Settings:
    fire_share: float  # of each batch
    false_share: float | None = None  # if set, the last bias moves until this share of clear pixels is called fire


def _train(job: TrainingRun, split: Split, settings: _Settings) -> Trained:
    steps, rng = job.steps or STEPS, np.random.default_rng(job.seed)
    inputs, labels = HEAD.normalise(split.training.values), split.training.fire
    fire, clear = np.flatnonzero(labels), np.flatnonzero(~labels)
    mlp, losses = network(), torch.zeros(steps)
    learner = nn.Sequential(mlp)
    learner.register_buffer("losses", losses)  # so that a checkpoint holds the curve

    def loss_of_batch(rng: np.random.Generator) -> torch.Tensor:
        picks = oversampled(fire, clear, BATCH, settings.fire_share, rng)
        loss = dice_bce_loss(mlp(torch.from_numpy(inputs[picks]))[:, 0], torch.from_numpy(labels[picks]).float())
        losses[losses.count_nonzero()] = loss.item()
        return loss

    fit(learner, loss_of_batch, job, steps, 1e-2, weight_decay=0.01)
    balanced = oversampled(fire, clear, 200_000, settings.fire_share, rng)
    queries = np.concatenate([inputs[clear], HEAD.normalise(split.held_out.values)])
    baseline = logistic_logits(inputs[balanced], labels[balanced], queries)
    if settings.false_share:
        mlp[-1].bias.data -= float(np.quantile(predict(mlp, inputs[clear], BATCH), 1 - settings.false_share))
        baseline -= np.quantile(baseline[: len(clear)], 1 - settings.false_share)

    def chances(values: dict[str, np.ndarray]) -> np.ndarray:
        rows = HEAD.normalise(values)
        logits = predict(mlp, rows.reshape(-1, len(CHANNELS)), BATCH).reshape(rows.shape[:-1])
        return torch.sigmoid(torch.from_numpy(logits)).numpy()

    table = _scores(
        split, {"MLP": chances(split.held_out.values) >= 0.5, "logistic regression": baseline[len(clear) :] > 0}
    )
    print(table.markdown())
    write_durably(job.out / "scores.md", table.markdown().encode())
    plots.draw_all(job.out, losses.numpy(), chances, split)
    sample = inputs[rng.permutation(oversampled(fire, clear, 16384, 0.3, rng))]
    card = f"{split.description} {steps:,} steps of {BATCH:,} pixels, soft Dice plus BCE, seed {job.seed}."
    return Trained(mlp, HEAD, sample[:8192], sample[8192:], card)


def _scores(split: Split, verdicts: dict[str, np.ndarray]) -> Table:
    pixels: Pixels = split.held_out
    t4, t11 = pixels.values["t4"], pixels.values["t11"]
    rule = np.where(pixels.night, threshold_rule(t4, t11, True), threshold_rule(t4, t11, False))
    rows: list[dict[str, Cell]] = []
    for name, found in {**verdicts, "threshold rule": rule}.items():
        counts = pixel_counts(found, pixels.fire)
        missed = counts.true - counts.found
        rows.append({"detector": name, "true": counts.found, "false": counts.false, "missed": missed, "F1": counts.f1})
    return Table("Held-out pixels", f"{split.description} Float, over the pixels that pass the gate.", rows)


def train_on_injected_fire(job: TrainingRun) -> Trained:
    crops = max((job.steps or STEPS) // 10, 20)
    return _train(job, training_pixels.injected(job, crops), _Settings(0.2, FALSE_SHARE))


def train_on_flights(job: TrainingRun) -> Trained:
    return _train(job, training_pixels.pseudo_labelled(job), _Settings(0.5))


RECIPES = {"master-mlp": Recipe(network, train_on_injected_fire), "master-flights": Recipe(network, train_on_flights)}
