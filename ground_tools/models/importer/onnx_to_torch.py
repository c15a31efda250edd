"""Runs a folded ONNX graph as a torch module, which is what the TFLite converter takes.

The table holds the ops of small vision networks. Whatever it gets wrong is caught, since the module's outputs are
checked against ONNX Runtime's.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch.nn import functional

from flightsw.base.errors import require


def _pad_same(x: Any, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int], mode: str) -> list[int]:
    sizes = zip(x.shape[2:], kernel, strides, dilations, strict=True)
    totals = [max((-(-size // stride) - 1) * stride + (k - 1) * d + 1 - size, 0) for size, k, stride, d in sizes]
    before = [(total + (mode == "SAME_LOWER")) // 2 for total in totals]
    return before + [total - first for total, first in zip(totals, before, strict=True)]


def _padded(x: Any, kernel: Sequence[int], given: dict[str, Any], value: float = 0) -> tuple[Any, dict[str, Any]]:
    """Returns the input, padded here if torch cannot do it, and torch's arguments for a sliding op."""
    require(x.dim() == 4, "only two-dimensional convolutions and pools can be converted")
    strides, pads = given.get("strides", (1, 1)), given.get("pads", (0, 0, 0, 0))
    if given.get("auto_pad", "").startswith("SAME"):
        pads = _pad_same(x, kernel, strides, given.get("dilations", (1, 1)), given["auto_pad"])
    if list(pads[:2]) == list(pads[2:]):
        return x, {"stride": strides, "padding": pads[:2]}
    return functional.pad(x, (pads[1], pads[3], pads[0], pads[2]), value=value), {"stride": strides}


def _conv(x: Any, weight: Any, bias: Any = None, group: int = 1, **given: Any) -> Any:
    x, sliding = _padded(x, weight.shape[2:], given)
    return functional.conv2d(x, weight, bias, dilation=given.get("dilations", 1), groups=group, **sliding)


def _conv_transpose(x: Any, weight: Any, bias: Any = None, group: int = 1, **given: Any) -> Any:
    strides, pads, extra = given.get("strides", 1), given.get("pads", (0, 0))[:2], given.get("output_padding", 0)
    return functional.conv_transpose2d(x, weight, bias, strides, pads, extra, group, given.get("dilations", 1))


def _max_pool(x: Any, kernel_shape: Sequence[int], ceil_mode: int = 0, **given: Any) -> Any:
    x, sliding = _padded(x, kernel_shape, given, -1e4)
    return functional.max_pool2d(x, kernel_shape, ceil_mode=bool(ceil_mode), **sliding)


def _average_pool(x: Any, kernel_shape: Sequence[int], count_include_pad: int = 0, **given: Any) -> Any:
    x, sliding = _padded(x, kernel_shape, given)
    return functional.avg_pool2d(x, kernel_shape, count_include_pad=bool(count_include_pad), **sliding)


def _gemm(a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Any:
    bias = None if c is None else (beta * c).reshape(-1)
    return functional.linear(a.T if transA else a, alpha * (b if transB else b.T), bias)


def _batch_norm(x: Any, scale: Any, bias: Any, mean: Any, variance: Any, epsilon: float = 1e-5, **_: Any) -> Any:
    return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def _standardise(x: Any, axes: Sequence[int], epsilon: float) -> Any:
    centred = x - x.mean(axes, keepdim=True)
    return centred * torch.rsqrt((centred * centred).mean(axes, keepdim=True) + epsilon)


def _instance_norm(x: Any, scale: Any, bias: Any, epsilon: float = 1e-5) -> Any:
    shape = (-1, *[1] * (x.dim() - 2))
    return _standardise(x, list(range(2, x.dim())), epsilon) * scale.reshape(shape) + bias.reshape(shape)


def _layer_norm(x: Any, scale: Any, bias: Any = 0, axis: int = -1, epsilon: float = 1e-5, **_: Any) -> Any:
    return _standardise(x, list(range(axis % x.dim(), x.dim())), epsilon) * scale + bias


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes=None, keepdims=1, **_: reduce(x, axes or list(range(x.dim())), bool(keepdims))


def _resize(x: Any, _: Any = None, scales: Any = None, sizes: Any = None, mode: str = "nearest", **given: Any) -> Any:
    size = sizes[-2:] if sizes else [int(side * scale) for side, scale in zip(x.shape[-2:], scales[-2:], strict=True)]
    if mode == "nearest":
        return functional.interpolate(x, size)
    corners = given.get("coordinate_transformation_mode") == "align_corners"
    return functional.interpolate(x, size, mode="bilinear", align_corners=corners)


def _pad(x: Any, pads: Sequence[int], value: Any = None, mode: str = "constant") -> Any:
    sides = [pads[axis + after * x.dim()] for axis in reversed(range(x.dim())) for after in (0, 1)]
    if mode == "constant":
        return functional.pad(x, sides, value=float(np.sum(value or 0)))
    return functional.pad(x, sides[:4], {"edge": "replicate"}.get(mode, mode))


def _slice(x: Any, starts: Sequence[int], ends: Sequence[int], axes: Any = None, steps: Any = None) -> Any:
    index = [slice(None)] * x.dim()
    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        index[axes[place] if axes else place] = slice(start, min(end, 1 << 30), steps[place] if steps else 1)
    return x[tuple(index)]


def _gather(x: Any, indices: Any, axis: int = 0) -> Any:
    if isinstance(indices, int):
        return x.select(axis, indices)
    return torch.cat([x.narrow(axis, index, 1) for index in indices], axis)


def _depth_to_space(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(x, blocksize)


def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    return x if min is None and max is None else x.clamp(*(None if end is None else float(end) for end in (min, max)))


#: Inputs come in order, and attributes by name.
OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name.lower()) for name in ("Abs", "Add", "Div", "Exp", "Log", "Mul", "Neg", "Pow")},
    **{name: getattr(torch, name.lower()) for name in ("MatMul", "Relu", "Sigmoid", "Sqrt", "Sub", "Tanh")},
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Clip": _clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "Elu": lambda x, alpha=1.0: functional.elu(x, alpha),
    "Flatten": lambda x, axis=1: x.reshape(-1, x.shape[axis:].numel()),
    "Gather": _gather,
    "Gelu": lambda x, approximate="none": functional.gelu(x, approximate=approximate),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "GlobalMaxPool": lambda x: functional.max_pool2d(x, x.shape[2:]),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "Max": lambda *parts: functools.reduce(torch.maximum, parts),
    "MaxPool": _max_pool,
    "Min": lambda *parts: functools.reduce(torch.minimum, parts),
    "PRelu": lambda x, slope: torch.relu(x) - slope * torch.relu(-x),
    "Pad": _pad,
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMin": _reduction(torch.amin),
    "ReduceSum": _reduction(torch.sum),
    "Reshape": lambda x, shape, **_: x.reshape(shape),
    "Resize": _resize,
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Split": lambda x, split=None, axis=0, num_outputs=2: x.split(split, axis) if split else x.chunk(num_outputs, axis),
    "Squeeze": lambda x, axes=None: x.squeeze(axes or list(range(1, x.dim()))),
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: functools.reduce(torch.unsqueeze, sorted(axes), x),
}
#: Their inputs after the first are settings, which torch takes as plain numbers.
_SETTINGS = ("Clip", "Gather", "Pad", "Reduce", "Reshape", "Resize", "Slice", "Split", "Squeeze", "Unsqueeze")
_VARIANCES = ("InstanceNormalization", "LayerNormalization")


def unsupported_ops(model: onnx.ModelProto) -> list[str]:
    return sorted({node.op_type for node in model.graph.node if node.op_type not in OPS or node.domain})


class _KeepFloat(torch.nn.Module):
    """The quantiser leaves what runs inside this in float: INT8 would ruin a variance."""

    def forward(self, op: Callable[..., Any], *inputs: Any, **attributes: Any) -> Any:
        return op(*inputs, **attributes)


class OnnxModule(torch.nn.Module):
    """The graph is channels-last at both ends; the module is channels-first, like any other that is exported."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__()
        graph = model.graph
        arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self._input, self._output = graph.input[0].name, graph.output[0].name
        self._weights = {name: f"weight{index}" for index, name in enumerate(arrays)}
        for name, array in arrays.items():
            self.register_buffer(self._weights[name], torch.tensor(array))
        self.keep_float: Any = _KeepFloat()
        self._steps = []
        for node in graph.node:
            values = ((attribute.name, onnx.helper.get_attribute_value(attribute)) for attribute in node.attribute)
            attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in values}
            if node.op_type == "Split":
                attributes["num_outputs"] = len(node.output)
            inputs, settings = list(node.input), []
            if node.op_type.startswith(_SETTINGS):
                require(
                    all(not name or name in arrays for name in inputs[1:]), f"a {node.op_type} has varying settings"
                )
                inputs, settings = inputs[:1], [arrays[name].tolist() if name else None for name in inputs[1:]]
            self._steps.append((node.op_type, inputs, settings, attributes, list(node.output)))

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        values = {name: getattr(self, buffer) for name, buffer in self._weights.items()}
        values[self._input] = tiles.permute(0, 2, 3, 1) if tiles.dim() == 4 else tiles
        for op, inputs, settings, attributes, outputs in self._steps:
            call = functools.partial(self.keep_float, OPS[op]) if op in _VARIANCES else OPS[op]
            result = call(*(values[name] if name else None for name in inputs), *settings, **attributes)
            values.update(zip(outputs, result if isinstance(result, tuple) else (result,), strict=False))
        result = values[self._output]
        return result.permute(0, 3, 1, 2) if result.dim() == 4 else result
