"""Writes model files into a bundle, with known answers, hashes, a measured working set and a model card."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import io
import json
import math
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from backends.runtimes import open_backend
from flightsw.base.errors import require
from flightsw.base.files import write_durably
from flightsw.bundle import MANIFEST, MAX_FILE_BYTES, Bundle, Head, Manifest, ModelFile
from ground_tools.datasets.provenance import PROVENANCE, Provenance, read_provenance

CARD = "MODEL_CARD.md"
BACKEND_OF_FORMAT = {"tflite": "tflite", "onnx": "onnx_runtime"}
_KNOWN_VALUES = 16_384
_SECTION = "## Head: "


@dataclass(frozen=True, eq=False)
class HeadFiles:
    """A head, and its model files by format. `write_bundle` sets its `models`, `known_tiles` and `working_set_mib`."""

    head: Head
    models: Mapping[str, Path]
    card: str = ""
    tolerance_steps: int = 10  # of an integer output, between runtimes and processors
    held_out_fold: int | None = None  # of the real scenes, if training left one out
    pixel_size_m: tuple[float, float] | None = None  # the range that it was trained for
    own_scenes: tuple[str, ...] = ()  # the fingerprints of the user's scenes that it learnt from
    left_out_landscape: str | None = None


def write_bundle(folder: Path, heads: Sequence[HeadFiles], name: str | None = None, base: Path | None = None) -> Bundle:
    """Writes a new bundle, or adds heads to one. A head takes the place of any that decides one of its labels.

    A new bundle also gets the other heads of `base`.
    Nothing is written until every model has run, and no file is replaced unless it belongs to the bundle.
    """
    require(len({files.head.name for files in heads}) == len(heads), "two heads have the same name")
    present = _earlier_manifest(folder)
    source = folder if present or not base else base
    earlier = present or _earlier_manifest(source)
    labels = {target.label for files in heads for target in files.head.targets}
    kept = [head for head in (earlier.heads if earlier else ()) if labels.isdisjoint(t.label for t in head.targets)]
    sizes_m = _common_range([earlier.pixel_size_m if earlier and kept else None, *(f.pixel_size_m for f in heads)])
    contents = {file: (source / file).read_bytes() for head in kept for file in _file_names(head)}
    sections = _card_sections(source / CARD) if earlier else {}
    seen, names = read_provenance(source) if earlier else Provenance({}), {head.name for head in kept}
    folds = {head: fold for head, fold in seen.held_out_folds.items() if head in names}
    own_scenes = {head: scenes for head, scenes in seen.own_scenes.items() if head in names}
    landscapes = {head: landscape for head, landscape in seen.left_out_landscapes.items() if head in names}
    for files in heads:
        kept.append(_pack(files, contents))
        if files.held_out_fold is not None:
            folds[files.head.name] = files.held_out_fold
        if files.own_scenes:
            own_scenes[files.head.name] = files.own_scenes
        if files.left_out_landscape:
            landscapes[files.head.name] = files.left_out_landscape
        sections[files.head.name] = files.card
    manifest = Manifest(
        name or (present.name if present else folder.resolve().name),
        tuple(sorted(kept, key=lambda head: min(target.label for target in head.targets))),
        {file: hashlib.sha256(content).hexdigest() for file, content in sorted(contents.items())},
        sizes_m,
    )
    card = [
        f"# {manifest.name}",
        *(f"{_SECTION}{h.name}\n\n{sections.get(h.name, '').strip()}" for h in manifest.heads),
    ]
    contents[CARD] = "\n\n".join(card).strip().encode() + b"\n"
    contents[PROVENANCE] = json.dumps(dataclasses.asdict(Provenance(folds, own_scenes, landscapes))).encode() + b"\n"
    contents[MANIFEST] = json.dumps(dataclasses.asdict(manifest), indent=1).encode() + b"\n"
    owned = {*present.sha256, CARD, PROVENANCE, MANIFEST} if present else set()
    for file in contents.keys() - owned:
        require(not (folder / file).exists(), f"{folder / file} is in the way, and is not part of a bundle")
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in contents.items():
        write_durably(folder / file, content)
    for file in owned - contents.keys():
        (folder / file).unlink()
    return Bundle.load(folder)


def run_model(model: Path, model_format: str, head: Head, tiles: np.ndarray) -> np.ndarray:
    """Returns a model file's outputs for normalised tiles, at the batch size that it flies with."""
    with contextlib.closing(open_backend(BACKEND_OF_FORMAT[model_format], model, head.batch)) as backend:
        shape = backend.input.shape
        require(shape == head.input_shape, f"{model} takes inputs shaped {shape}, not {head.input_shape}")
        batches = [tiles[start : start + head.batch] for start in range(0, len(tiles), head.batch)]
        stored = np.concatenate([backend.run(backend.input.quantise(batch)) for batch in batches])
        return backend.output.dequantise(stored).astype(np.float32)


def known_tiles(head: Head) -> np.ndarray:
    """Returns procedural inputs: a level for each channel, with texture and a few bright points."""
    rng = np.random.default_rng(0)
    count = min(max(_KNOWN_VALUES // math.prod(head.input_shape), 1), 16)
    shape = (count, *head.input_shape)
    levels = rng.normal(0, 0.7, (count, *[1] * (len(shape) - 2), shape[-1]))
    tiles = levels + rng.normal(0, 0.2, shape) + 2 * (rng.random(shape) < 0.03)
    return np.clip(tiles, *np.transpose([channel.clip for channel in head.channels])).astype(np.float16)


def _earlier_manifest(folder: Path) -> Manifest | None:
    return Bundle.load(folder).manifest if (folder / MANIFEST).exists() else None


def _common_range(ranges_m: Sequence[tuple[float, float] | None]) -> tuple[float, float] | None:
    known = [sizes for sizes in ranges_m if sizes]
    if not known:
        return None
    low, high = max(low for low, _ in known), min(high for _, high in known)
    require(low <= high, f"the heads were trained for no common pixel size: {' and '.join(map(str, known))} m")
    return low, high


def _file_names(head: Head) -> list[str]:
    return [head.known_tiles, *(name for model in head.models.values() for name in (model.path, model.answers))]


def _card_sections(card: Path) -> dict[str, str]:
    parts = re.split(f"^{_SECTION}(.*)$", card.read_text("utf-8-sig") if card.exists() else "", flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _pack(files: HeadFiles, contents: dict[str, bytes]) -> Head:
    """Adds a head's files to `contents`, and returns the head that names them."""
    head, tiles = files.head, known_tiles(files.head)
    require(re.fullmatch(r"\w[\w-]{0,63}", head.name), "a head's name must be up to 64 letters, digits, - or _")
    require(files.models, f"the {head.name} head has no model file")
    models: dict[Any, ModelFile] = {}
    for model_format, path in files.models.items():
        require(path.stat().st_size <= MAX_FILE_BYTES, f"{path} is over the limit of 256 MiB")
        answers = run_model(path, model_format, head, tiles.astype(np.float32))
        require(np.isfinite(answers).all(), f"{path} gives outputs that are not finite")
        with contextlib.closing(open_backend(BACKEND_OF_FORMAT[model_format], path, head.batch)) as backend:
            output = backend.output
        half_precision = 0.02 * max(1.0, float(np.abs(answers).max()))  # TensorRT runs a float model in FP16
        tolerance = half_precision if output.dtype.kind == "f" else (files.tolerance_steps + 0.5) * output.scale
        model = ModelFile(f"{head.name}.{model_format}", f"{head.name}-{model_format}-answers.npy", round(tolerance, 6))
        contents[model.path], contents[model.answers] = path.read_bytes(), _npy(answers)
        models[model_format] = model
    contents[f"{head.name}-tiles.npy"] = _npy(tiles)
    flown = "tflite" if "tflite" in models else "onnx"
    working_set_mib = _working_set_mib(files.models[flown], BACKEND_OF_FORMAT[flown], head.batch)
    return dataclasses.replace(
        head, known_tiles=f"{head.name}-tiles.npy", models=models, working_set_mib=working_set_mib
    )


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _working_set_mib(model: Path, backend: str, batch: int) -> float:
    """Returns the model's working set, rounded up to 1/8 MiB.

    A fresh process measures it, because this one has freed memory to spare.
    """
    command = [sys.executable, "-m", f"{__package__}.working_set", backend, str(model), str(batch)]
    measured = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return max(math.ceil(float(measured) * 8), 1) / 8
