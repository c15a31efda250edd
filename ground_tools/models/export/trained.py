"""Exports trained networks, and refuses any file that strays from its network or misses the fast path."""

from __future__ import annotations

import contextlib
import dataclasses
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from backends.runtimes import open_backend
from flightsw.base.errors import require
from flightsw.bundle import Bundle, Head
from ground_tools.models.export.bundling import HeadFiles, run_model, write_bundle
from ground_tools.models.export.convert import write_onnx, write_tflite
from ground_tools.progress import track
from ground_tools.train.loop import predict
from ground_tools.train.recipe import Trained, base_bundle, held_out_fold, left_out_landscape, load_trained

MAX_ONNX_ERROR = 1e-3  # of the largest logit
MAX_MEAN_SCORE_ERROR = 0.02
MAX_REVERSED = 0.01
CLEAR_MARGIN = 0.15


@dataclass(frozen=True)
class Agreement:
    """INT8 against float, for the worst of a head's targets."""

    mean_score_error: float
    reversed_share: float  # decisions that float made by a clear margin and INT8 reverses, over the detections


def export(runs: Sequence[Path], out: Path, name: str | None = None) -> Bundle:
    """Turns training folders into the heads of the bundle `out`, which may already hold others.

    A new bundle from a fine-tuned head also gets the other heads of the bundle that it started from.
    """
    loaded = [load_trained(run) for run in runs]
    with tempfile.TemporaryDirectory() as scratch:
        heads = [
            dataclasses.replace(
                export_head(trained, Path(scratch), recipe.formats),
                held_out_fold=held_out_fold(run),
                pixel_size_m=trained.pixel_size_m,
                own_scenes=trained.own_scenes,
                left_out_landscape=left_out_landscape(run),
            )
            for run, (recipe, trained) in track(zip(runs, loaded, strict=True), "Exporting", len(runs))
        ]
        return write_bundle(out, heads, name, next(filter(None, map(base_bundle, runs)), None))


def export_head(trained: Trained, folder: Path, formats: Sequence[str] = ("onnx", "tflite")) -> HeadFiles:
    """Writes a head's checked model files into `folder`."""
    head, network = trained.head, trained.network.eval()
    models = {model_format: folder / f"{head.name}.{model_format}" for model_format in formats}
    expected = predict(network, trained.checks, max(head.batch, 8))
    facts = [f"{sum(parameter.numel() for parameter in network.parameters()):,} parameters."]
    if "onnx" in models:
        write_onnx(network, head, models["onnx"])
        error = np.abs(run_model(models["onnx"], "onnx", head, trained.checks) - expected).max()
        require(error <= MAX_ONNX_ERROR * max(1, np.abs(expected).max()), f"ONNX strays from torch by {error:.3g}")
        facts.append(f"The ONNX file is float32, {models['onnx'].stat().st_size:,} bytes.")
    if "tflite" in models:
        write_tflite(network, head, trained.calibration, models["tflite"])
        _require_delegated(models["tflite"], head)
        found = agreement(head, expected, run_model(models["tflite"], "tflite", head, trained.checks))
        errors = (
            f"scores differ by {found.mean_score_error:.4f} on average, and clear decisions reversed come to "
            f"{found.reversed_share:.2%} of the detections"
        )
        close = found.mean_score_error <= MAX_MEAN_SCORE_ERROR and found.reversed_share <= MAX_REVERSED
        require(close, f"INT8 strays from float in the {head.name} head: {errors}")
        facts.append(
            f"The TFLite file is INT8, {models['tflite'].stat().st_size:,} bytes, calibrated on "
            f"{len(trained.calibration):,} tiles. Against float, on {len(trained.checks):,} other tiles, {errors}."
        )
    card = f"{trained.card.strip()}\n\n### Export\n\n" + "\n".join(facts)
    return HeadFiles(head, models, card)


def agreement(head: Head, float_logits: np.ndarray, int8_logits: np.ndarray) -> Agreement:
    errors, reversals = [], []
    for target in head.targets:
        exact, rough = (
            _scores(head, logits)[..., list(target.outputs)].sum(-1) for logits in (float_logits, int8_logits)
        )
        threshold = target.threshold_percent / 100
        flipped = ((exact >= threshold) != (rough >= threshold)) & (np.abs(exact - threshold) > CLEAR_MARGIN)
        errors.append(np.abs(exact - rough).mean())
        reversals.append(flipped.sum() / max(np.sum(np.maximum(exact, rough) >= threshold), 1))
    return Agreement(float(max(errors)), float(max(reversals)))


def _scores(head: Head, logits: np.ndarray) -> np.ndarray:
    if head.activation == "softmax":
        return special.softmax(logits, -1)
    return special.expit(logits) if head.activation == "sigmoid" else np.clip(logits, 0, 1)


def _require_delegated(model: Path, head: Head) -> None:
    with contextlib.closing(open_backend("tflite", model, head.batch)) as backend:
        facts = backend.describe()
    require(facts["accelerated"], f"XNNPACK does not take all of the {head.name} head: {facts['undelegated_ops']}")
