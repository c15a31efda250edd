"""One head on one backend: from counts to the model's input, and from its output to scores in percent."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from backends.runtimes import RUNTIMES, Backend, open_backend
from flightsw.base.errors import require
from flightsw.bundle import Bundle, Head, Target
from flightsw.inference.encoding import Encoder
from flightsw.inference.known_answers import check_known_answers
from flightsw.inference.tile_kernel import look_up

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


def part_size(batch: int) -> int:
    """The tiles that TFLite is given at once. Half a batch costs about 4% more a tile, and wastes and holds half."""
    return -(-batch // 2) if batch >= 4 else batch


class _InParts:
    """A backend that takes a batch in parts. TFLite computes and holds all of a batch, however few tiles are in it."""

    def __init__(self, name: str, path: Path, size: int) -> None:
        self._whole, self._size = open_backend(name, path, size), size
        self.input, self.output = self._whole.input, self._whole.output
        self.describe, self.close = self._whole.describe, self._whole.close

    def run(self, batch: np.ndarray) -> np.ndarray:
        if len(batch) <= self._size:
            return self._whole.run(batch)
        return np.concatenate((self._whole.run(batch[: self._size]), self.run(batch[self._size :])))


class HeadModel:
    """One head, loaded on one backend. Only the thread that makes it may use it."""

    def __init__(self, bundle: Bundle, head: Head, backend: str, batch: int) -> None:
        model_format = RUNTIMES[backend].model_format
        self.head, self.batch = head, batch
        path = bundle.folder / bundle.model(head, model_format).path
        size = part_size(batch) if model_format == "tflite" else batch
        self.backend: Backend = _InParts(backend, path, size) if size < batch else open_backend(backend, path, batch)
        try:
            self._check_shapes()
            if batch == head.batch:
                check_known_answers(bundle, head, self.backend, model_format)
        except BaseException:
            self.backend.close()
            raise
        self.encode = Encoder(head, self.backend.input).encode
        self.may_give_nan = self.backend.output.dtype.kind == "f"
        self._score_tables = [self._score_table(target) for target in head.targets]

    def score(self, stored: np.ndarray, scores: np.ndarray) -> None:
        """Writes (target, n, side, side) percent: a segmenter's core in the network's pixels, or else one value."""
        head = self.head
        if head.combiner != "segment":
            stored = stored[:, None, None]
        elif stored.shape[1] == head.tile:
            core = slice(head.halo // head.scale, head.tile - head.halo // head.scale)
            stored = stored[:, core, core]
        for index, (target, table) in enumerate(zip(head.targets, self._score_tables)):
            if table is None:
                scores[index] = percent(head, target, self.backend.output.dequantise(stored))
            else:
                look_up(stored[..., target.outputs[0]].view(np.uint8), table, scores[index])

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
