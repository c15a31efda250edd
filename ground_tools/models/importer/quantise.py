"""Converts an adapted ONNX model to INT8 TFLite, and refuses the result if it strays. This needs torch."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx

from flightsw.base.errors import InputError, require
from flightsw.bundle import Head
from ground_tools.models.export.bundling import run_model
from ground_tools.models.export.convert import write_tflite
from ground_tools.models.export.trained import MAX_MEAN_SCORE_ERROR, MAX_ONNX_ERROR, MAX_REVERSED, agreement
from ground_tools.models.importer.onnx_to_torch import OnnxModule, unsupported_ops
from ground_tools.models.importer.tflite_graph import free_batch
from ground_tools.train.loop import predict

_WAY_OUT = "With --onnx-only it flies on ONNX Runtime or TensorRT; or convert it yourself and import the TFLite file."
_TRIAL_TILES = 8


def write_int8(source: Path, head: Head, calibration: np.ndarray, checks: np.ndarray, out: Path) -> str:
    """Writes the INT8 model, and returns a sentence on how well it agrees with the float one."""
    model = onnx.load(source)
    foreign = unsupported_ops(model)
    require(not foreign, f"these ops cannot be converted to TFLite: {', '.join(foreign)}.\n{_WAY_OUT}")
    expected = run_model(source, "onnx", head, checks)
    try:
        module = OnnxModule(model).eval()
        error = np.abs(predict(module, checks[:_TRIAL_TILES], 1) - expected[:_TRIAL_TILES]).max()
        require(error <= MAX_ONNX_ERROR * max(1, np.abs(expected).max()), "an op has settings that are not supported")
        write_tflite(module, head, calibration, out, mend=free_batch)
    except (InputError, RuntimeError, TypeError, ValueError, IndexError, KeyError) as failure:
        cause = " ".join(str(failure).split())[:200]
        raise InputError(f"the model cannot be converted to TFLite: {cause}.\n{_WAY_OUT}") from None
    found = agreement(head, expected, run_model(out, "tflite", head, checks))
    errors = (
        f"scores differ from float by {found.mean_score_error:.4f} on average, and clear decisions reversed come to "
        f"{found.reversed_share:.2%} of the detections"
    )
    close = found.mean_score_error <= MAX_MEAN_SCORE_ERROR and found.reversed_share <= MAX_REVERSED
    require(close, f"INT8 strays: {errors}.\nGive the channels like ranges with mean, std and clip. {_WAY_OUT}")
    return f"INT8 is calibrated on {len(calibration):,} tiles. On {len(checks):,} others its {errors}."
