"""Converts a torch network to channels-last ONNX and static INT8 TFLite.

A module may offer `for_tflite()`, an equal form of itself that converts better. A module with `KeepFloat` in its
class name stays in float32, within the same XNNPACK partition: that is for what INT8 would ruin, such as a variance.
"""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from flightsw.base.errors import require
from flightsw.bundle import Head

ONNX_OPSET = 17
#: A sigmoid is within 0.04% of its limits beyond this, so INT8 steps spent further out would be wasted.
LOGIT_LIMIT = 8.0
#: The ops that we allow, all from TensorRT 8.5's list of supported ONNX operators.
TENSORRT_OPS = frozenset(
    """Abs Add AveragePool BatchNormalization Cast Clip Concat Constant ConstantOfShape Conv ConvTranspose DepthToSpace
    Div Elu Equal Erf Exp Expand Flatten Gather Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid Identity
    InstanceNormalization LeakyRelu Less Log MatMul Max MaxPool Min Mul Neg PRelu Pad Pow Reciprocal ReduceL2 ReduceMax
    ReduceMean ReduceMin ReduceSum Relu Reshape Resize Shape Sigmoid Slice Softmax Softplus SpaceToDepth Split Sqrt
    Squeeze Sub Tanh Tile Transpose Unsqueeze Where""".split()  # noqa: SIM905
)
_CALIBRATION_VALUES = 1 << 19


class _ChannelsLast(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        logits = self.network(tiles.permute(0, 3, 1, 2) if tiles.dim() == 4 else tiles)
        return logits.permute(0, 2, 3, 1) if logits.dim() == 4 else logits


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Drops what the converters print. Their compiled parts write straight to the descriptor of standard error."""
    sys.stderr.flush()
    saved = os.dup(2)
    with Path(os.devnull).open("w") as nowhere, warnings.catch_warnings(action="ignore"):
        os.dup2(nowhere.fileno(), 2)
        logging.disable(logging.WARNING)
        try:
            with contextlib.redirect_stdout(nowhere):
                yield
        finally:
            logging.disable(logging.NOTSET)
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)


def write_onnx(network: torch.nn.Module, head: Head, path: Path) -> None:
    with _quiet():
        torch.onnx.export(
            _ChannelsLast(network),
            (torch.zeros(2, *head.input_shape),),
            path,
            input_names=["tiles"],
            output_names=["logits"],
            dynamic_axes={"tiles": {0: "batch"}, "logits": {0: "batch"}},
            opset_version=ONNX_OPSET,
            dynamo=False,  # the newer exporter starts at opset 18
        )
    foreign = {node.op_type for node in onnx.load(path).graph.node} - TENSORRT_OPS
    require(
        not foreign, f"the {head.name} head uses ops that TensorRT 8.5 may not import: {', '.join(sorted(foreign))}"
    )


def write_tflite(
    network: torch.nn.Module, head: Head, calibration: np.ndarray, path: Path, mend: Callable[[bytes], bytes] = bytes
) -> None:
    """Writes the network as an INT8 TFLite file. `mend` may rewrite the float model before it is quantised."""
    network = network.for_tflite() if hasattr(network, "for_tflite") else network
    with _quiet():
        import litert_torch
        from ai_edge_quantizer import qtyping, quantizer, recipe

        converted = litert_torch.convert(_ChannelsLast(network), (torch.zeros(1, *head.input_shape),))
        converted.export(str(path))
        model = quantizer.Quantizer(mend(path.read_bytes()), recipe.static_wi8_ai8())
        every_op = qtyping.TFLOperationName.ALL_SUPPORTED
        model.update_quantization_recipe("KeepFloat", every_op, algorithm_key="no_quantize")
        ranges = _ranges(model, calibration)
        if head.activation == "sigmoid":
            logits = ranges[_output_name(path)]
            logits.update({end: np.clip(logits[end], -LOGIT_LIMIT, LOGIT_LIMIT) for end in ("min", "max")})
        path.write_bytes(
            _without_names(
                model.quantize(ranges, enable_progress_bar=False, enable_progress_report=False).quantized_model
            )
        )


def _ranges(model: Any, calibration: np.ndarray) -> dict[str, Any]:
    """Returns each tensor's extremes over all the tiles.

    The quantiser's own moving average would clip the rare fires.
    """
    ranges: dict[str, Any] = {}
    batch = max(_CALIBRATION_VALUES // calibration[0].size, 1)
    for start in range(0, len(calibration), batch):
        data = {"serving_default": [{"args_0": np.ascontiguousarray(calibration[start : start + batch], np.float32)}]}
        for name, found in model.calibrate(data, num_threads=1).items():
            known = ranges.setdefault(name, found)
            if found:
                known.update(min=np.minimum(known["min"], found["min"]), max=np.maximum(known["max"], found["max"]))
    return ranges


def _output_name(path: Path) -> str:
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(model_path=str(path)).get_output_details()[0]["name"]


def _without_names(content: bytes) -> bytes:
    """Returns the model without its tensors' long names.

    Tensors are named after every module that they pass through, which can outweigh a small network.
    """
    from ai_edge_litert.tools import flatbuffer_utils

    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    for number, tensor in enumerate(model.subgraphs[0].tensors):
        tensor.name = str(number)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
