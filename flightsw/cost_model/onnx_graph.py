"""Reads the layers of an ONNX file."""

from __future__ import annotations

import math
import struct

import numpy as np

from flightsw.cost_model.layers import Kind, Layer, UnknownGraph, kinds_by_operator
from flightsw.cost_model.onnx_file import MAX_KNOWN_VALUES, Graph, Node, read_graph, unknown
from flightsw.cost_model.onnx_shapes import results

_KINDS = kinds_by_operator(
    CONVOLUTION="Conv ConvTranspose Gemm MatMul",
    ARITHMETIC="""Abs Add BatchNormalization Cast Clip DequantizeLinear Div Equal Floor Greater HardSigmoid HardSwish
    LeakyRelu Less Max Min Mul Neg PRelu QuantizeLinear Reciprocal Relu Sub Sum Where""",
    FUNCTION="Elu Erf Exp Gelu Log LogSoftmax Mish Pow Selu Sigmoid Softmax Softplus Sqrt Tanh",
    REDUCTION="AveragePool GlobalAveragePool GlobalMaxPool MaxPool ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum",
    NORMALISATION="GroupNormalization InstanceNormalization LayerNormalization",
    INTERPOLATION="Resize Upsample",
    COPY="Concat ConstantOfShape DepthToSpace Expand Gather Pad Slice SpaceToDepth Split Tile Transpose",
    VIEW="Constant Dropout Flatten Identity Reshape Shape Squeeze Unsqueeze",
)
_MALFORMED = (struct.error, ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError)


def read_layers(content: bytes, input_shape: tuple[int, ...]) -> list[Layer]:
    """Returns the layers of one call, whose input has that shape."""
    try:
        with np.errstate(all="ignore"):
            return _layers(read_graph(content), input_shape)
    except _MALFORMED:
        raise UnknownGraph("the shapes of its ONNX graph cannot be worked out") from None


def _layers(graph: Graph, input_shape: tuple[int, ...]) -> list[Layer]:
    tensors = {**graph.constants, graph.source: unknown(input_shape)}
    varying, layers = {graph.source}, []
    for node in graph.nodes:
        if node.operator not in _KINDS:
            raise UnknownGraph(f"the cost of the ONNX operator {node.operator[:40]!r} is not known")
        inputs = [tensors[name] if name else None for name in node.inputs]
        outputs = [out if out.size <= MAX_KNOWN_VALUES else unknown(out.shape) for out in results(node, inputs)]
        tensors.update(zip(node.outputs, outputs))
        read = [tensors[name].size for name in node.inputs if name in varying]
        if read and node.operator != "Shape":  # the rest is worked out once, as the model loads
            varying.update(node.outputs)
            written, channels = sum(out.size for out in outputs), (*outputs[0].shape, 1, 1)[1]
            layer = Layer(_KINDS[node.operator], False, max(read), written, max(channels, 1))
            if layer.kind is Kind.CONVOLUTION:
                layer = _with_filter(layer, node, tensors[node.inputs[1]].shape, outputs[0].shape)
            elif layer.kind is Kind.INTERPOLATION and node.attributes.get("mode", "nearest") == "nearest":
                layer = layer._replace(kind=Kind.COPY)
            layers.append(layer)
    return layers


def _with_filter(layer: Layer, node: Node, weights: tuple[int, ...], output: tuple[int, ...]) -> Layer:
    if node.operator in ("Gemm", "MatMul"):
        feeding = weights[-1] if node.attributes.get("transB") else weights[-2:][0]
        return layer._replace(positions=layer.values_written // output[-1], taps=1, inputs=feeding, channels=output[-1])
    groups, taps, channels = node.attributes.get("group", 1), math.prod(weights[2:]), output[1]
    if node.operator == "ConvTranspose":
        positions, feeding = layer.values_read // weights[0], weights[0] // groups
    else:
        positions, feeding = layer.values_written // channels, weights[1]
    kind = Kind.DEPTHWISE if groups > 1 and feeding == 1 else Kind.CONVOLUTION
    return layer._replace(kind=kind, positions=positions, taps=taps, inputs=feeding)
