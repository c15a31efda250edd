"""The YAML file in which a user says what their model reads and what its outputs mean."""

# ruff: noqa: UP045 (flightsw.schema knows an optional value only as typing.Optional)
from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, Optional

from flightsw.base.errors import InputError, require, unknown
from flightsw.base.schema import build, check_version
from flightsw.base.yaml_file import read_yaml
from flightsw.bundle import Head

FORMAT_VERSION = 1
PIXEL_BATCH = 256
_WORKED_OUT = ("name", "working_set_mib", "known_tiles", "models")
#: The last ops that already give probabilities, in ONNX's spelling and TFLite's.
_ACTIVATIONS = ("Sigmoid", "Softmax", "LOGISTIC", "SOFTMAX")


@dataclass(frozen=True)
class Contract:
    head: Head  # its fields stand at the top level of the file
    name: Optional[str] = None
    layout: Optional[Literal["nchw", "nhwc"]] = None  # needed only where the model's shapes leave it open
    pixel_size_m: Optional[tuple[float, float]] = None
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Contract:
        data = read_yaml(path)
        check_version(data.get("format_version", FORMAT_VERSION), FORMAT_VERSION, str(path))
        own_keys = {field.name for field in fields(cls)} - {"head"}
        head_keys = {field.name for field in fields(Head)} - set(_WORKED_OUT)
        for key in data.keys() - own_keys - head_keys:
            raise InputError(f"{path}: {unknown('key', key, own_keys | head_keys)}")
        head = {key: value for key, value in data.items() if key in head_keys}
        for key, first in (("channels", "band"), ("targets", "label")):  # a bare name is short for {band: name}
            if isinstance(head.get(key), list):
                head[key] = [{first: item} if isinstance(item, str) else item for item in head[key]]
        if head.get("combiner") == "pixel":
            head.setdefault("batch", PIXEL_BATCH)
        elif head.get("combiner") in ("window", "segment"):
            require("tile" in head and "stride" in head, f"{path}: a {head['combiner']} model needs tile and stride")
        label = build(Head, {**head, "name": "model"}, str(path)).targets[0].label
        own = {key: value for key, value in data.items() if key in own_keys}
        return build(cls, {**own, "head": {**head, "name": label}}, str(path))

    def channels_first(self, shape: tuple[int | None, ...], model: Path) -> bool:
        """Returns whether a 4-axis input, less its batch axis, is NCHW. None is a size that the model leaves free."""
        tile, count = self.head.tile, len(self.head.channels)
        layouts = {"nchw": (count, tile, tile), "nhwc": (tile, tile, count)}
        fitting = [
            name
            for name, wanted in layouts.items()
            if self.layout in (None, name) and all(a in (None, b) for a, b in zip(shape, wanted, strict=True))
        ]
        if len(fitting) == 2 and (shape[0] is None) != (shape[2] is None):
            return shape[2] is None  # a fully convolutional model fixes only its channels
        described = f"{count} channels in a tile of {tile}" + f", as {self.layout}" * bool(self.layout)
        require(fitting, f"{model} takes inputs shaped {shape}, but the contract gives {described}")
        require(len(fitting) == 1 or tile == 1, f"{model} could be either way round; give layout: nchw or nhwc")
        return fitting[0] == "nchw"

    def output_form(self, shape: tuple[int, ...], channels_first: bool, model: Path) -> tuple[bool, tuple[int, ...]]:
        """Returns whether an output, less its batch axis, has its channels first, and its shape in flight."""
        head = self.head
        needed = 1 + max(max(target.outputs) for target in head.targets)
        if head.combiner != "segment":
            sizes = [size for size in shape if size > 1] or [1]
            require(len(sizes) == 1, f"{model} gives an image, {shape}; that needs combiner: segment")
            transposed, flown = False, (sizes[0],)
        else:
            sides = sorted({head.tile, head.stride // head.scale})
            forms = {False: shape, True: (*shape[1:], *shape[:1])} if len(shape) == 3 else {False: (*shape, 1)}
            fitting = [key for key, form in forms.items() if form[:-1] in [(side, side) for side in sides]]
            require(
                fitting, f"{model} gives {shape}, but a segmenter must give a side of {' or '.join(map(str, sides))}"
            )
            transposed = channels_first if len(fitting) == 2 else fitting[0]
            flown = forms[transposed]  # type: ignore[assignment]
        require(
            flown[-1] >= needed, f"{model} has {flown[-1]} outputs, but the targets name output {needed - 1}, from 0"
        )
        require(flown[-1] > 1 or head.activation != "softmax", f"{model} has one output, so softmax would always be 1")
        return transposed, flown

    def check_activation(self, last_op: str, model: Path) -> None:
        applied = last_op in _ACTIVATIONS and self.head.activation != "none"
        require(not applied, f"{model} ends in {last_op}, so it gives probabilities; set activation: none")
