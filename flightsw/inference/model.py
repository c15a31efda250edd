"""One head on one backend: from counts to the model's input, and from its output to scores in percent."""

from __future__ import annotations

import functools
from typing import Mapping

import numpy as np

from backends.runtimes import RUNTIMES, Tensor, open_backend
from flightsw.bands import MAX_COUNT, Band
from flightsw.base.errors import require
from flightsw.bundle import Bundle, Channel, Head, Target
from flightsw.inference.known_answers import check_known_answers

NO_VERDICT = 255


def percent(head: Head, target: Target, outputs: np.ndarray) -> np.ndarray:
    """A target's score, rounded down, from real outputs with channels last. NO_VERDICT where any is not finite."""
    finite = np.isfinite(outputs).all(-1)
    values = np.where(finite[..., None], outputs, 0).astype(np.float64)
    if head.activation == "sigmoid":
        values = 0.5 + 0.5 * np.tanh(values / 2)
    elif head.activation == "softmax":
        values = np.exp(values - values.max(-1, keepdims=True))
        values /= values.sum(-1, keepdims=True)
    score = np.clip(values[..., list(target.outputs)].sum(-1) * 100 + 1e-9, 0, 100)
    return np.where(finite, score, NO_VERDICT).astype(np.uint8)


@functools.lru_cache(maxsize=32)
def _input_table(channel: Channel, band: Band, tensor: Tensor) -> np.ndarray:
    parts = np.split(np.arange(MAX_COUNT + 1), 8)  # in parts, to keep the temporaries small
    return np.concatenate([tensor.quantise(channel.normalise({band.role: band.values(part)})) for part in parts])


class HeadModel:
    """One head, loaded on one backend. Only the thread that makes it may use it."""

    def __init__(self, bundle: Bundle, head: Head, backend: str, batch: int) -> None:
        model_format = RUNTIMES[backend].model_format
        self.head, self.batch = head, batch
        self.backend = open_backend(backend, bundle.folder / bundle.model(head, model_format).path, batch)
        try:
            self._check_shapes()
            if batch == head.batch:
                check_known_answers(bundle, head, self.backend, model_format)
        except BaseException:
            self.backend.close()
            raise
        self._score_tables = [self._score_table(target) for target in head.targets]

    def encode(self, counts: Mapping[str, np.ndarray], bands: Mapping[str, Band], samples: int) -> np.ndarray:
        """The input batch, from each present role's counts."""
        tensor = self.backend.input
        batch = np.empty((samples, *tensor.shape), tensor.dtype)
        for index, channel in enumerate(self.head.channels):
            if not all(role in counts for role in channel.roles):
                batch[..., index] = tensor.quantise(np.array(channel.missing))
            elif channel.minus:
                values = {role: bands[role].values(counts[role]) for role in channel.roles}
                batch[..., index] = tensor.quantise(channel.normalise(values))
            else:
                batch[..., index] = _input_table(channel, bands[channel.band], tensor).take(
                    counts[channel.band], mode="wrap"
                )
        return batch

    def scores(self, stored: np.ndarray) -> list[np.ndarray]:
        """Per target, (n, side, side) percent: a segmenter's core in sensor pixels, or else one value."""
        head = self.head
        if head.combiner != "segment":
            stored = stored[:, None, None]
        elif stored.shape[1] == head.tile:
            core = slice(head.halo // head.scale, head.tile - head.halo // head.scale)
            stored = stored[:, core, core]
        results = []
        for target, table in zip(head.targets, self._score_tables):
            if table is None:
                score = percent(head, target, self.backend.output.dequantise(stored))
            else:
                score = table.take(stored[..., target.outputs[0]].view(np.uint8), mode="wrap")
            if head.combiner == "segment" and head.scale > 1:
                score = score.repeat(head.scale, 2).repeat(head.scale, 1)
            results.append(score)
        return results

    def _score_table(self, target: Target) -> np.ndarray | None:
        """Where a score depends on one byte, its value for each."""
        tensor = self.backend.output
        if tensor.dtype.itemsize > 1 or len(target.outputs) > 1 or self.head.activation == "softmax":
            return None
        values = tensor.dequantise(np.arange(256, dtype=np.uint8).view(tensor.dtype))
        return percent(self.head, Target(target.label), values[:, None])

    def _check_shapes(self) -> None:
        head, source, result = self.head, self.backend.input.shape, self.backend.output.shape
        require(
            source == head.input_shape, f"the {head.name} model takes {source}, but its head says {head.input_shape}"
        )
        sides = (
            [(side, side) for side in (head.tile, head.stride // head.scale)] if head.combiner == "segment" else [()]
        )
        needed = 1 + max(max(target.outputs) for target in head.targets)
        fits = result and result[:-1] in sides and result[-1] >= needed
        require(fits, f"the {head.name} model gives {result}, but its head needs {(*sides[-1], needed)}")
