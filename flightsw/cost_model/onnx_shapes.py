"""The shape of each ONNX operator's result, which an ONNX file need not state.

Small constants are carried through as well, since exporters compute shapes, scales and padding within the graph.
"""

from __future__ import annotations

import math
from typing import Any, Callable, List

import numpy as np

from flightsw.cost_model.onnx_file import Node, is_known, unknown

#: An input that the node leaves out is None.
Inputs = List[Any]
_FOLDED: dict[str, Callable[..., np.ndarray]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda left, right: left / right if left.dtype.kind == "f" else left // right,
    "Floor": np.floor,
    "Equal": np.equal,
    "Where": np.where,
    "Identity": np.asarray,
}
_FLOAT_TYPES = (1, 10, 11)


def results(node: Node, inputs: Inputs) -> list[np.ndarray]:
    """Returns the node's outputs. An operator that has no rule here gives its inputs' common shape."""
    if node.operator == "Split":
        return _split(node, inputs)
    if node.operator in _RULES or node.operator.startswith("Reduce"):
        return [np.asarray(_RULES.get(node.operator, _reduce)(node, inputs))]
    given = [array for array in inputs if array is not None]
    if node.operator in _FOLDED and all(map(is_known, given)):
        return [np.asarray(_FOLDED[node.operator](*given))]
    return [unknown(np.broadcast_shapes(*(array.shape for array in given)))]


def _setting(node: Node, inputs: Inputs, name: str, index: int) -> list[Any] | None:
    """Returns a list that older opsets give as an attribute, and newer ones as an input."""
    if name in node.attributes:
        return node.attributes[name]
    if index >= len(inputs) or inputs[index] is None or not inputs[index].size:
        return None
    if not is_known(inputs[index]):
        raise ValueError(f"{name} depends on the data")
    return inputs[index].ravel().tolist()


def _required(node: Node, inputs: Inputs, name: str, index: int) -> list[Any]:
    return _setting(node, inputs, name, index) or []


def _sliding(node: Node, inputs: Inputs) -> np.ndarray:
    """Convolutions and pools."""
    settings, (batch, channels, *sides) = node.attributes, inputs[0].shape
    window, rank = settings.get("kernel_shape") or inputs[1].shape[2:], len(sides)
    pads, same = settings.get("pads", [0] * 2 * rank), settings.get("auto_pad", "").startswith("SAME")
    for axis, side in enumerate(sides):
        stride, dilation = (settings.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
        lost = dilation * (window[axis] - 1) - pads[axis] - pads[axis + rank]
        if node.operator == "ConvTranspose":
            extra = settings.get("output_padding", [0] * rank)[axis]
            sides[axis] = side * stride if same else (side - 1) * stride + 1 + lost + extra
        else:
            rounding = stride - 1 if settings.get("ceil_mode") else 0
            sides[axis] = (side - 1 - (0 if same else lost - rounding)) // stride + 1
    if node.operator == "Conv":
        channels = inputs[1].shape[0]
    elif node.operator == "ConvTranspose":
        channels = inputs[1].shape[1] * settings.get("group", 1)
    return unknown([batch, channels, *sides])


def _gemm(node: Node, inputs: Inputs) -> np.ndarray:
    rows = inputs[0].shape[node.attributes.get("transA", 0)]
    return unknown([rows, inputs[1].shape[1 - node.attributes.get("transB", 0)]])


def _matrix_product(node: Node, inputs: Inputs) -> np.ndarray:
    left, right = inputs[0].shape, inputs[1].shape
    return unknown([*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:]])


def _reduce(node: Node, inputs: Inputs) -> np.ndarray:
    shape = inputs[0].shape
    every = range(2 if node.operator.startswith("Global") else 0, len(shape))
    axes = {axis % len(shape) for axis in _setting(node, inputs, "axes", 1) or every}
    kept = node.attributes.get("keepdims", 1)
    return unknown([1 if axis in axes else size for axis, size in enumerate(shape) if kept or axis not in axes])


def _reshape(node: Node, inputs: Inputs) -> np.ndarray:
    sizes = _required(node, inputs, "shape", 1)
    return inputs[0].reshape([size or inputs[0].shape[axis] for axis, size in enumerate(sizes)])


def _squeeze(node: Node, inputs: Inputs) -> np.ndarray:
    axes = _setting(node, inputs, "axes", 1)
    return inputs[0].squeeze(axes and tuple(axes))


def _slice(node: Node, inputs: Inputs) -> np.ndarray:
    starts, ends = _required(node, inputs, "starts", 1), _required(node, inputs, "ends", 2)
    axes = _setting(node, inputs, "axes", 3) or range(len(starts))
    parts = [slice(None)] * inputs[0].ndim
    for axis, start, end, step in zip(axes, starts, ends, _setting(node, inputs, "steps", 4) or [1] * len(starts)):
        parts[axis] = slice(start, end, step)
    return inputs[0][tuple(parts)]


def _split(node: Node, inputs: Inputs) -> list[np.ndarray]:
    axis, count = node.attributes.get("axis", 0), len(node.outputs)
    sizes = _setting(node, inputs, "split", 1) or [-(-inputs[0].shape[axis] // count)] * count
    return np.split(inputs[0], np.cumsum(sizes)[:-1], axis)


def _concatenate(node: Node, inputs: Inputs) -> np.ndarray:
    axis, shape = node.attributes["axis"], list(inputs[0].shape)
    if all(map(is_known, inputs)):
        return np.concatenate(inputs, axis)
    shape[axis] = sum(array.shape[axis] for array in inputs)
    return unknown(shape)


def _gather(node: Node, inputs: Inputs) -> np.ndarray:
    data, indices = inputs
    axis = node.attributes.get("axis", 0) % data.ndim
    if is_known(data) and is_known(indices):
        return data.take(indices, axis)
    return unknown([*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :]])


def _resize(node: Node, inputs: Inputs) -> np.ndarray:
    shape = list(inputs[0].shape)
    sizes, scales = _setting(node, inputs, "sizes", 3), _setting(node, inputs, "scales", min(len(inputs) - 1, 2))
    for index, axis in enumerate(node.attributes.get("axes") or range(len(shape))):
        shape[axis] = sizes[index] if sizes else math.floor(shape[axis] * (scales or [])[index])
    return unknown(shape)


def _pad(node: Node, inputs: Inputs) -> np.ndarray:
    pads, shape = _required(node, inputs, "pads", 1), list(inputs[0].shape)
    for index, axis in enumerate(_setting(node, inputs, "axes", 3) or range(len(shape))):
        shape[axis] += pads[index] + pads[index + len(pads) // 2]
    return unknown(shape)


def _rearrange_blocks(node: Node, inputs: Inputs) -> np.ndarray:
    batch, channels, height, width = inputs[0].shape
    side = node.attributes["blocksize"]
    if node.operator == "DepthToSpace":
        return unknown([batch, channels // side**2, height * side, width * side])
    return unknown([batch, channels * side**2, height // side, width // side])


def _cast(node: Node, inputs: Inputs) -> np.ndarray:
    dtype = np.float32 if node.attributes["to"] in _FLOAT_TYPES else np.int64
    return inputs[0].astype(dtype) if is_known(inputs[0]) else inputs[0]


def _expand(node: Node, inputs: Inputs) -> np.ndarray:
    return np.broadcast_to(inputs[0], np.broadcast_shapes(inputs[0].shape, _required(node, inputs, "shape", 1)))


def _fill(node: Node, inputs: Inputs) -> np.ndarray:
    value = node.attributes.get("value", np.zeros(1, np.float32))
    return np.broadcast_to(value.reshape(()), _required(node, inputs, "shape", 0))


_RULES: dict[str, Callable[[Node, Inputs], Any]] = {
    **dict.fromkeys(("Conv", "ConvTranspose", "MaxPool", "AveragePool"), _sliding),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), _reduce),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _rearrange_blocks),
    **dict.fromkeys(
        (f"{name}Normalization" for name in ("Batch", "Instance", "Group", "Layer")),
        lambda node, inputs: unknown(inputs[0].shape),
    ),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear", "Dropout"), lambda node, inputs: unknown(inputs[0].shape)),
    "Gemm": _gemm,
    "MatMul": _matrix_product,
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Slice": _slice,
    "Concat": _concatenate,
    "Gather": _gather,
    "Pad": _pad,
    "Cast": _cast,
    "Expand": _expand,
    "ConstantOfShape": _fill,
    "Constant": lambda node, inputs: next(iter(node.attributes.values())),
    "Shape": lambda node, inputs: np.array(inputs[0].shape, np.int64)[
        node.attributes.get("start") : node.attributes.get("end")
    ],
    "Transpose": lambda node, inputs: inputs[0].transpose(node.attributes.get("perm")),
    "Flatten": lambda node, inputs: inputs[0].reshape(math.prod(inputs[0].shape[: node.attributes.get("axis", 1)]), -1),
    "Unsqueeze": lambda node, inputs: np.expand_dims(inputs[0], tuple(_required(node, inputs, "axes", 1))),
    "Tile": lambda node, inputs: unknown(np.multiply(inputs[0].shape, _required(node, inputs, "repeats", 1))),
}
