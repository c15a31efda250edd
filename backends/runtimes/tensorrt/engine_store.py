"""Engines that were built on this unit, each pinned by its hash to one ONNX file.

Two builds of one model differ, so flight only ever loads the engine that passed its known answers at install time.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from backends import BackendError
from backends.runtimes import user_models_folder

FORMAT_VERSION = 1
MAX_PIN_BYTES, MAX_ENGINE_BYTES = 4096, 1 << 30


@dataclass(frozen=True)
class Pin:
    engine_sha256: str
    tensorrt: str
    gpu: str
    layers: int
    fp16_layers: int
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Engine:
    pin: Pin
    plan: bytes

    def files(self, model: Path) -> dict[Path, bytes]:
        """Returns the files to store, in order. The pin is last, so that it never names a missing engine."""
        pin = json.dumps(dataclasses.asdict(self.pin), indent=1).encode()
        return {_engine_path(self.pin): self.plan, _pin_path(model): pin}


def load(model: Path) -> Engine:
    path = _pin_path(model)
    if not path.is_file():
        raise no_engine_error(model, "none has been built on this unit")
    try:
        fields = json.loads(_read_at_most(path, MAX_PIN_BYTES))
        if fields["format_version"] != FORMAT_VERSION:
            raise no_engine_error(model, f"{path} has format version {fields['format_version']}, not {FORMAT_VERSION}")
        pin = Pin(**fields)
        if any(type(getattr(pin, field.name)).__name__ != field.type for field in dataclasses.fields(pin)):
            raise TypeError("a field has the wrong type")
        plan = _read_at_most(_engine_path(pin), MAX_ENGINE_BYTES)
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise no_engine_error(model, f"{path} or its engine cannot be read ({error})") from None
    if hashlib.sha256(plan).hexdigest() != pin.engine_sha256:
        raise no_engine_error(model, f"{_engine_path(pin)} does not match its pinned hash")
    return Engine(pin, plan)


def timings_path(tensorrt: str, gpu: str) -> Path:
    """Returns the file of the builder's timing cache, which holds only for one version of TensorRT on one GPU."""
    return _folder() / f"{hashlib.sha256(f'{tensorrt} {gpu}'.encode()).hexdigest()[:16]}.timings"


def load_timings(tensorrt: str, gpu: str) -> bytes:
    path = timings_path(tensorrt, gpu)
    return _read_at_most(path, MAX_ENGINE_BYTES) if path.is_file() else b""


def no_engine_error(model: Path, cause: str) -> BackendError:
    return BackendError(f"no TensorRT engine for {model}: {cause}. Run `flightsw install` with this --profile")


def _read_at_most(path: Path, limit_bytes: int) -> bytes:
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, limit_bytes))


def _folder() -> Path:
    return user_models_folder() / ".engines"


def _pin_path(model: Path) -> Path:
    return _folder() / f"{hashlib.sha256(model.read_bytes()).hexdigest()}.json"


def _engine_path(pin: Pin) -> Path:
    return _folder() / f"{bytes.fromhex(pin.engine_sha256).hex()}.engine"  # refuses a name that is not a hash
