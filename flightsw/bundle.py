"""A model bundle: the heads of a detector, their input contracts, model files and known answers."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Dict, Literal, Mapping, Optional, Tuple

import numpy as np

from flightsw.bands import UNITS
from flightsw.base.errors import InputError, require, unknown
from flightsw.base.hashing import sha256
from flightsw.base.schema import hashed_form, load_json

FORMAT_VERSION = 1
MANIFEST = "bundle.json"
MAX_FILE_BYTES = 256 << 20
Label = Literal["fire", "scar"]


@dataclass(frozen=True)
class Channel:
    """One input of a network: (transform(band - minus) - mean) / std, clipped; `missing` where there is no reading."""

    band: str
    minus: Optional[str] = None
    transform: Literal["linear", "log", "asinh"] = "linear"  # x, ln(max(x, 0) + knee), asinh(x / knee)
    knee: float = 1.0
    mean: float = 0.0
    std: float = 1.0
    clip: Tuple[float, float] = (-1e4, 1e4)
    missing: float = 0.0

    def __post_init__(self) -> None:
        for role in self.roles:
            if role not in UNITS:
                raise unknown("band role", role, UNITS)
        require(self.knee > 0 and self.std > 0, "knee and std must be positive")
        require(self.clip[0] < self.clip[1], "clip must be [low, high]")

    @property
    def roles(self) -> tuple[str, ...]:
        return (self.band,) if self.minus is None else (self.band, self.minus)

    def normalise(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """From physical values by role, NaN at fill. Flight, training and evaluation all come through here."""
        x = values[self.band].astype(np.float64)  # float32 logarithms differ between x86 and Arm
        if self.minus:
            x = x - values[self.minus]
        if self.transform == "log":
            x = np.log(np.maximum(x, 0) + self.knee)
        elif self.transform == "asinh":
            x = np.arcsinh(x / self.knee)
        x = np.clip((x - self.mean) / self.std, *self.clip)
        return np.where(np.isnan(x), self.missing, x).astype(np.float32)


@dataclass(frozen=True)
class Target:
    """A class that a head decides, behind the profile's gate of that name. Its score is the sum over `outputs`."""

    label: Label
    outputs: Tuple[int, ...] = (0,)
    threshold_percent: int = 50

    def __post_init__(self) -> None:
        require(self.outputs and min(self.outputs) >= 0, "outputs must list output channels, from 0")
        require(1 <= self.threshold_percent <= 100, "threshold_percent must be 1 to 100")


@dataclass(frozen=True)
class ModelFile:
    """`answers` holds this file's outputs for the head's known tiles; no output may differ by over `tolerance`."""

    path: str
    answers: str
    tolerance: float


@dataclass(frozen=True)
class Head:
    """One network and the lattice on which it runs. Inputs are channels-last.

    combiner  input                 output
    window    (n, tile, tile, c)    (n, k): blended over overlapping windows with Hann weights
    segment   (n, tile, tile, c)    (n, s, s, k): the tile, or only its core of stride / scale
    pixel     (n, c)                (n, k)

    `stride` and `halo` count sensor pixels. A network pixel is the first of `scale` x `scale` sensor pixels.
    """

    name: str
    combiner: Literal["window", "segment", "pixel"]
    channels: Tuple[Channel, ...]
    targets: Tuple[Target, ...]
    activation: Literal["sigmoid", "softmax", "none"] = "sigmoid"
    tile: int = 1
    stride: int = 1
    halo: int = 0
    scale: int = 1
    batch: int = 1
    working_set_mib: float = 2.0  # one worker's share of memory for this head, weights included
    known_tiles: str = ""
    models: Dict[Literal["tflite", "onnx"], ModelFile] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(self.channels and self.targets, "a head needs channels and targets")
        require(1 <= self.batch <= 65536, "batch must be 1 to 65536")
        require(min(self.tile, self.stride, self.scale) >= 1 and self.span <= 1024, "a tile spans 1 to 1024 pixels")
        require(0 <= self.working_set_mib <= 1e6, "working_set_mib is out of range")
        if self.combiner == "pixel":
            require((self.span, self.stride, self.halo) == (1, 1, 0), "a pixel head has no tile, stride or halo")
        elif self.combiner == "window":
            require(self.halo == 0 and self.span % self.stride == 0, "a window has no halo, and spans whole strides")
        else:
            require(0 <= 2 * self.halo == self.span - self.stride, "tile * scale must equal stride + 2 * halo")
            require(self.stride % self.scale == self.halo % self.scale == 0, "scale must divide stride and halo")

    @property
    def span(self) -> int:
        """A tile's side in sensor pixels."""
        return self.tile * self.scale

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (len(self.channels),) if self.combiner == "pixel" else (self.tile, self.tile, len(self.channels))

    def normalise(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Float inputs, channels last, from physical values by role. A role may be absent."""
        absent = np.full(next(iter(values.values())).shape, np.nan, np.float32)
        return np.stack([c.normalise({role: values.get(role, absent) for role in c.roles}) for c in self.channels], -1)


@dataclass(frozen=True)
class Manifest:
    name: str
    heads: Tuple[Head, ...]
    sha256: Dict[str, str]  # of every file that a head names
    pixel_size_m: Optional[Tuple[float, float]] = None  # the range that it was trained for
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        labels = [target.label for head in self.heads for target in head.targets]
        require("fire" in labels and len(set(labels)) == len(labels), "one head must decide fire, and at most one scar")
        require(len({head.name for head in self.heads}) == len(self.heads), "two heads have the same name")
        for head in self.heads:
            for name in (head.known_tiles, *(n for m in head.models.values() for n in (m.path, m.answers))):
                require(name in self.sha256, f"sha256 does not list {name!r}")
        for name in self.sha256:
            require(name.isprintable() and name == Path(name).name, f"{name!r} is not a file in the bundle's folder")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def load(cls, folder: Path) -> Bundle:
        """Reads the manifest and checks every file against it."""
        require((folder / MANIFEST).is_file(), f"{folder} is not a model bundle: it has no {MANIFEST}")
        bundle = cls(folder, load_json(Manifest, folder / MANIFEST, FORMAT_VERSION))
        for name in bundle.manifest.sha256:
            path = folder / name
            require(path.is_file(), f"{path} is missing from its bundle")
            require(path.stat().st_size <= MAX_FILE_BYTES, f"{path} is over the limit of 256 MiB")
            bundle.verify(name, path.read_bytes())
        return bundle

    def verify(self, name: str, content: bytes) -> None:
        if sha256(content).hexdigest() != self.manifest.sha256[name]:
            raise InputError(f"{self.folder / name} does not match its SHA-256 hash; restore the bundle")

    @property
    def heads(self) -> tuple[Head, ...]:
        return self.manifest.heads

    @property
    def digest(self) -> str:
        """Covers the manifest and, through its hashes, every file."""
        return sha256(json.dumps(hashed_form(self.manifest), sort_keys=True).encode()).hexdigest()

    def model(self, head: Head, model_format: str) -> ModelFile:
        for name, model in head.models.items():
            if name == model_format:
                return model
        raise InputError(f"bundle {self.manifest.name} has no {model_format} model for its {head.name} head")

    def array(self, name: str) -> np.ndarray:
        try:
            return np.asarray(np.load(self.folder / name, mmap_mode="r"), np.float32)
        except (ValueError, EOFError, TypeError) as error:
            raise InputError(f"{self.folder / name} is not a NumPy array of numbers: {error}") from None
