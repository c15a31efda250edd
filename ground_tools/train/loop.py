"""The one training loop: Adam on a cosine schedule, seeded step by step, with checkpoints."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np
import torch

from flightsw.base.errors import require
from ground_tools.progress import track
from ground_tools.train.recipe import TrainingRun, load_tensors, save_tensors

CHECKPOINT_PERIOD_S = 30
ROUND_STEPS, LEAST_GAIN, FLAT_ROUNDS = 500, 0.02, 2
Loss = Callable[[np.random.Generator], torch.Tensor]


def fit(
    network: torch.nn.Module,
    loss_of_batch: Loss,
    job: TrainingRun,
    steps: int,
    learning_rate: float = 1e-3,
    *,
    stage: str = "fit",
    weight_decay: float = 0.0,
    warm_up_steps: int = 0,
    bfloat16: bool = False,
) -> None:
    """Trains `network` in place, and leaves it in evaluation mode.

    `loss_of_batch` draws a batch with the generator that it is given, and returns its loss. Each step has a seed of
    its own, so a resumed run ends with the weights of an unbroken one. Each `stage` of a recipe has its own checkpoint.
    """
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(parameters, learning_rate, weight_decay=weight_decay, fused=True)
    checkpoint, first = job.out / f"checkpoint-{stage}.pt", 0
    if checkpoint.exists():
        saved = load_tensors(checkpoint)
        network.load_state_dict(saved["weights"])
        optimiser.load_state_dict(saved["optimiser"])
        first = saved["step"]
    network.train()
    losses, saved_at = [], time.monotonic()
    for step in track(range(first, steps), f"{job.recipe}: {stage}"):
        rng = np.random.default_rng([job.seed, step, *stage.encode()])
        torch.default_generator.manual_seed(int(rng.integers(1 << 62)))
        warmth = min(1, (step + 1) / (warm_up_steps + 1))
        optimiser.param_groups[0]["lr"] = learning_rate * warmth * (1 + math.cos(math.pi * step / steps)) / 2
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss = loss_of_batch(rng)
        losses.append(loss.item())
        require(math.isfinite(losses[-1]), f"training diverged at step {step} of {stage}; try another seed")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step + 1 == steps or time.monotonic() - saved_at > CHECKPOINT_PERIOD_S:
            state = {"weights": network.state_dict(), "optimiser": optimiser.state_dict(), "step": step + 1}
            save_tensors(state, checkpoint)
            print(f"{stage}: step {step + 1} of {steps}, mean loss {np.mean(losses):.4f}", flush=True)
            losses, saved_at = [], time.monotonic()
    network.eval()


def fit_until_flat(
    network: torch.nn.Module,
    loss_of_batch: Loss,
    validation_loss: Loss,
    job: TrainingRun,
    most_steps: int,
    learning_rate: float,
    stage: str,
    validation_batches: int,
) -> int:
    """Trains in rounds, and returns the steps taken.

    A round that takes under LEAST_GAIN off the best validation loss halves the rate, and FLAT_ROUNDS in a row end it.
    """
    best, flat, steps = math.inf, 0, 0
    while flat < FLAT_ROUNDS and steps < most_steps:
        count, name = min(ROUND_STEPS, most_steps - steps), f"{stage}-{steps // ROUND_STEPS + 1}"
        bfloat16 = torch.cpu._is_avx512_bf16_supported()
        fit(network, loss_of_batch, job, count, learning_rate, stage=name, warm_up_steps=count // 10, bfloat16=bfloat16)
        with torch.no_grad():
            loss = np.mean([validation_loss(np.random.default_rng(n)).item() for n in range(validation_batches)])
        print(f"{name}: validation loss {loss:.4f}", flush=True)
        flat = flat + 1 if loss > (1 - LEAST_GAIN) * best else 0
        best, steps, learning_rate = min(best, float(loss)), steps + count, learning_rate / (2 if flat else 1)
    return steps


def channels_first(tiles: np.ndarray) -> torch.Tensor:
    """Returns a view of channels-last tiles in torch's order.

    Their memory stays channels-last, which is faster on a CPU.
    """
    return torch.from_numpy(tiles).float().movedim(-1, 1)


@torch.no_grad()
def predict(network: torch.nn.Module, tiles: np.ndarray, batch: int = 64) -> np.ndarray:
    """Returns the network's logits. Tiles and logits are both channels-last."""
    parts = [network(channels_first(tiles[start : start + batch])) for start in range(0, len(tiles), batch)]
    return torch.cat(parts).movedim(1, -1).float().numpy()
