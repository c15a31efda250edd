"""Inference runtimes behind one interface. A runtime is imported only when it is named."""

from __future__ import annotations

import importlib
import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from backends import BackendError


@dataclass(frozen=True)
class Tensor:
    """One sample of a model's input or output. For an integer dtype, value = scale * (stored - zero_point)."""

    shape: tuple[int, ...]
    dtype: np.dtype
    scale: float = 1.0
    zero_point: int = 0

    def quantise(self, values: np.ndarray) -> np.ndarray:
        if self.dtype.kind == "f":
            return values.astype(self.dtype)
        limits = np.iinfo(self.dtype)  # a bare cast would wrap the hottest pixel round to the coldest
        return np.clip(np.rint(values / self.scale) + self.zero_point, limits.min, limits.max).astype(self.dtype)

    def dequantise(self, stored: np.ndarray) -> np.ndarray:
        return (stored.astype(np.float64) - self.zero_point) * self.scale


class Backend(Protocol):
    """One loaded model. The thread that opens it is the only one that runs and closes it."""

    input: Tensor
    output: Tensor

    def run(self, batch: np.ndarray) -> np.ndarray:
        """Outputs for up to the opened batch size of samples in `input`'s dtype. The caller owns the result."""

    def describe(self) -> dict[str, object]:
        """At least `runtime` and `version`. `accelerated` is false if part of the model misses the fast path."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Runtime:
    module: str  # holds its class `Model`
    model_format: str
    packages: tuple[str, ...]  # any one of them will do
    resident_mib: float  # a flight process with this runtime loaded, before buffers and workers
    start_up_mib: float  # its peak while loading


RUNTIMES = {
    "tflite": Runtime(
        "backends.runtimes.tflite", "tflite", ("ai_edge_litert", "tflite_runtime"), 36.0, 48.0
    ),  # measured on a host
    "onnx_runtime": Runtime(
        "backends.runtimes.onnx_runtime", "onnx", ("onnxruntime",), 60.0, 80.0
    ),  # measured on a host
    "tensorrt": Runtime(
        "backends.runtimes.tensorrt.model", "onnx", ("tensorrt",), 900.0, 900.0
    ),  # assumed, from users' reports
}


def user_models_folder() -> Path:
    """Where `flightsw install` puts bundles and their engines."""
    data_home = Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"))  # noqa: PTH111
    return Path(os.environ.get("FLIGHTSW_MODELS") or data_home / "flightsw" / "models")


def installed(name: str) -> bool:
    return any(importlib.util.find_spec(package) for package in RUNTIMES[name].packages)


def open_backend(name: str, model: Path, batch: int) -> Backend:
    if not installed(name):
        packages = " or ".join(package.replace("_", "-") for package in RUNTIMES[name].packages)
        raise BackendError(f"the {name} backend needs {packages}, which is not installed")
    return importlib.import_module(RUNTIMES[name].module).Model(model, batch)
