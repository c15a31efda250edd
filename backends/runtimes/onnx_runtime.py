"""ONNX Runtime on the CPU, in float32."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

import numpy as np
import onnxruntime

from backends import BackendError
from backends.runtimes import Preparation, Tensor


def prepare(model: Path, batch: int, preparation: Preparation) -> Iterator[tuple[Path, bytes]]:
    """Yields no files: ONNX Runtime runs the model as it is."""
    return iter(())


class Model:
    def __init__(self, model: Path, batch: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(model.read_bytes(), options, ["CPUExecutionProvider"])
            (source,), (_,) = self._session.get_inputs(), self._session.get_outputs()
            self._name = source.name
            self.input = Tensor(tuple(map(int, source.shape[1:])), np.dtype(np.float32))
            trial = self.run(np.zeros((min(batch, 2), *self.input.shape), np.float32))
        except Exception as error:  # its exceptions share no narrower base
            cause = " ".join(str(error).split())
            raise BackendError(
                f"ONNX Runtime cannot run {model} with one float input and one output: {cause}"
            ) from None
        self.output = Tensor(trial.shape[1:], trial.dtype)

    def run(self, batch: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._name: batch})[0]

    def describe(self) -> dict[str, object]:
        return {"runtime": "onnxruntime", "version": onnxruntime.__version__, "accelerated": True, "warnings": []}

    def close(self) -> None:
        self._session = None
