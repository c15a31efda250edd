"""Turns a user's own ONNX or TFLite file into a checked bundle. docs/tutorial.md walks through it."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import importlib.util
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from backends import BackendError
from backends.runtimes import open_backend
from flightsw.base.errors import InputError, require
from flightsw.bundle import MAX_FILE_BYTES, Bundle, Head
from flightsw.config.profile import Profile
from ground_tools.ingest import IngestOptions
from ground_tools.models.export.bundling import HeadFiles, known_tiles, run_model, write_bundle
from ground_tools.models.importer import tflite_graph
from ground_tools.models.importer.contract import Contract
from ground_tools.models.importer.tiles import draw_tiles

_TRIAL_TILES = 4
_TRAIN_EXTRA = "pip install 'flightsw[train]'"


@dataclass(frozen=True)
class Imported:
    bundle: Bundle
    notes: tuple[str, ...]  # also in the model card


def import_model(
    model: Path,
    contract_path: Path,
    out: Path,
    passes: Sequence[Path] = (),
    *,
    profile: Profile | None = None,
    options: IngestOptions | None = None,
    onnx_only: bool = False,
) -> Imported:
    """Writes the bundle `out`, or puts the model in place of the head there that decides the same label.

    An ONNX model is also converted to INT8 TFLite, calibrated on `passes` as `profile` conditions and gates them.
    """
    contract, model_format = Contract.read(contract_path), model.suffix.lower().lstrip(".")
    head = contract.head
    require(model_format in ("onnx", "tflite"), f"{model} must be an .onnx or .tflite file")
    require(model.stat().st_size <= MAX_FILE_BYTES, f"{model} is over the limit of 256 MiB")
    require(model_format == "onnx" or not onnx_only, f"--onnx-only needs an ONNX file, not {model}")
    require(not out.is_file(), f"{out} is a file; a bundle is a folder")
    converting = model_format == "onnx" and not onnx_only
    require(model_format != "onnx" or importlib.util.find_spec("onnx"), f"reading ONNX needs `{_TRAIN_EXTRA}`")
    if converting:
        require(passes, "converting to INT8 needs --calibrate with passes that hold fire, or else give --onnx-only")
        require(importlib.util.find_spec("litert_torch"), f"converting to INT8 needs `{_TRAIN_EXTRA}`, or --onnx-only")
    trial = np.concatenate([known_tiles(head), known_tiles(head)[..., ::-1] / 2])[:_TRIAL_TILES].astype(np.float32)
    notes = [f"Imported from a file with the SHA-256 hash {hashlib.sha256(model.read_bytes()).hexdigest()}."]
    with tempfile.TemporaryDirectory() as scratch:
        files = {model_format: Path(scratch) / model.name}
        adapt = _adapt_onnx if model_format == "onnx" else _adapt_tflite
        notes += adapt(model, contract, trial, files[model_format])
        if passes:
            calibration, checks = draw_tiles(head, passes, profile, options or IngestOptions())
            _check_scores(model, head, run_model(files[model_format], model_format, head, checks))
        if converting:
            from ground_tools.models.importer.quantise import write_int8

            files["tflite"] = Path(scratch) / f"{model.stem}.tflite"
            notes.append(write_int8(files["onnx"], head, calibration, checks, files["tflite"]))
        if "tflite" in files:
            notes += _speed_notes(files["tflite"], head)
        bundle = write_bundle(
            out, [HeadFiles(head, files, "\n\n".join(notes), pixel_size_m=contract.pixel_size_m)], contract.name
        )
    return Imported(bundle, tuple(notes[1:]))


def _adapt_onnx(model: Path, contract: Contract, trial: np.ndarray, out: Path) -> list[str]:
    from ground_tools.models.importer import onnx_graph

    adapted, expected = onnx_graph.adapt(model, contract, trial)
    out.write_bytes(adapted.SerializeToString())
    _check_batching(out, "onnx", contract.head, trial, expected)
    opset = max(opset.version for opset in adapted.opset_import if not opset.domain)
    return [f"The ONNX file has opset {opset}; TensorRT 8.5, on the Xavier NX, imports up to 17."] * (opset > 17)


def _adapt_tflite(model: Path, contract: Contract, trial: np.ndarray, out: Path) -> list[str]:
    out.write_bytes(tflite_graph.adapt(model, contract))
    try:
        expected = run_model(out, "tflite", dataclasses.replace(contract.head, batch=1), trial)
    except (BackendError, RuntimeError) as error:
        raise InputError(str(error).replace(str(out), str(model))) from None
    _check_batching(out, "tflite", contract.head, trial, expected)
    return []


def _check_batching(model: Path, model_format: str, head: Head, trial: np.ndarray, expected: np.ndarray) -> None:
    """Refuses a model whose result for a tile depends on the others in its batch."""
    try:
        found = run_model(model, model_format, head, trial)
        same = found.shape == expected.shape and np.allclose(found, expected, 0, 0.02 * np.abs(expected).max(), True)
    except Exception:  # the runtimes' exceptions share no narrower base
        same = False
    require(same or head.batch == 1, f"{model.name} does not work in batches of {head.batch}; set batch: 1")
    require(same, f"{model.name} gives other outputs once its axes are put in flight order; export it channels-last")


def _check_scores(model: Path, head: Head, outputs: np.ndarray) -> None:
    require(np.isfinite(outputs).all(), f"{model} gives outputs that are not finite on these passes")
    low, high = outputs.min(), outputs.max()
    logits = head.activation == "none" and (low < -0.01 or high > 1.01)
    require(not logits, f"{model} gives {low:.3g} to {high:.3g}, not probabilities; set activation: sigmoid or softmax")


def _speed_notes(model: Path, head: Head) -> list[str]:
    with contextlib.closing(open_backend("tflite", model, head.batch)) as backend:
        facts, floating = backend.describe(), backend.input.dtype.kind == "f"
    notes = ["The TFLite file takes floats, and flies as it is. INT8 is quicker on a Pi."] * floating
    if not facts["accelerated"]:
        notes.append(f"XNNPACK leaves ops to slower kernels: {facts['undelegated_ops'] or 'all'}.")
    return notes
