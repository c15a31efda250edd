"""Inference runtimes behind one interface. A runtime is imported only when it is named.

Each runtime's module has a class `Model`, which is a `Backend`, and a function `prepare`; see `prepare_backend`.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator, Protocol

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
        """Returns a new array of outputs. `batch` has `input`'s dtype, and at most the opened number of samples."""

    def describe(self) -> dict[str, Any]:
        """Returns facts about the loaded model, as JSON values.

        Every runtime gives `runtime`, `version`, `accelerated` (false if part of the model misses the fast path) and
        `warnings` (a list of sentences, each with its remedy). `flightsw check` also prints `detail`, if there is one.
        A runtime that builds an engine gives its size as `engine_bytes`.
        """

    def close(self) -> None: ...


@dataclass(frozen=True)
class Runtime:
    module: str  # holds `Model` and `prepare`
    model_format: str
    packages: tuple[str, ...]  # any one of them will do
    resident_mib: float  # a flight process with this runtime loaded, before buffers and workers
    start_up_mib: float  # its peak while loading
    install_hint: str = ""  # for a runtime that pip alone does not install
    on_gpu: bool = False  # so calls run one at a time, however many workers make them


#: The memory figures were measured on a host. TensorRT's are from a server, and leave out its GPU's own memory.
RUNTIMES = {
    "tflite": Runtime("backends.runtimes.tflite", "tflite", ("ai_edge_litert", "tflite_runtime"), 48.2, 46.0),
    "onnx_runtime": Runtime("backends.runtimes.onnx_runtime", "onnx", ("onnxruntime",), 72.0, 84.0),
    "tensorrt": Runtime(
        "backends.runtimes.tensorrt.model",
        "onnx",
        ("tensorrt",),
        335.0,
        335.0,
        install_hint="run deploy/xavier_nx/install.sh",
        on_gpu=True,
    ),
}
FASTEST_FIRST = ("tensorrt", "tflite", "onnx_runtime")


@dataclass(frozen=True)
class Preparation:
    verify: Callable[[Backend], object]  # raises an error if the opened model must not fly
    rebuild: bool  # whether to ignore what is already stored
    report: Callable[[str], object]  # is given each line of progress


def user_models_folder() -> Path:
    """Returns the folder where `flightsw install` puts bundles and their engines."""
    data_home = Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"))  # noqa: PTH111
    return Path(os.environ.get("FLIGHTSW_MODELS") or data_home / "flightsw" / "models")


def installed(name: str) -> bool:
    return any(importlib.util.find_spec(package) for package in RUNTIMES[name].packages)


def open_backend(name: str, model: Path, batch: int) -> Backend:
    return _import_runtime(name).Model(model, batch)


def prepare_backend(name: str, model: Path, batch: int, preparation: Preparation) -> Iterator[tuple[Path, bytes]]:
    """Builds whatever the runtime needs on this unit to open `model`, and yields each file to store at once."""
    return _import_runtime(name).prepare(model, batch, preparation)


def _import_runtime(name: str) -> ModuleType:
    runtime = RUNTIMES[name]
    if not installed(name):
        packages = " or ".join(package.replace("_", "-") for package in runtime.packages)
        hint = f"; {runtime.install_hint}" if runtime.install_hint else ""
        raise BackendError(f"the {name} backend needs {packages}, which is not installed{hint}")
    return import_library(name, runtime.module)


def import_library(backend: str, module: str) -> ModuleType:
    """Imports a module of a runtime, which may be installed and yet not load."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        cause = " ".join(str(error).split())
        raise BackendError(f"the {backend} backend is installed but does not load: {cause}; install it again") from None
