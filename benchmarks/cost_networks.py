"""Random networks in each format, to which the cost model is fitted. None of them is a shipped model."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from backends.runtimes import open_backend
from flightsw.bands import OPTICAL_ROLES
from flightsw.bundle import MANIFEST, Channel, Head, Manifest, ModelFile, Target


class Planes(NamedTuple):
    name: Any
    side: int  # 0 for a plain vector
    channels: int


class OnnxWriter:
    def __init__(self, side: int, channels: int) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._shape = ["batch", side, side, channels] if side else ["batch", channels]
        source = Planes("tiles", side, channels)
        self.input = self._add("Transpose", source, perm=[0, 3, 1, 2]) if side else source

    def _add(self, operator: str, first: Planes, *others: Any, **attributes: Any) -> Planes:
        names = [first.name]
        for other in others:
            if isinstance(other, np.ndarray):
                self._constants.append(onnx.numpy_helper.from_array(other, f"constant {len(self._constants)}"))
            names.append(self._constants[-1].name if isinstance(other, np.ndarray) else other and other.name)
        self._nodes.append(onnx.helper.make_node(operator, names, [f"node {len(self._nodes)}"], **attributes))
        return first._replace(name=self._nodes[-1].output[0])

    def convolve(self, x: Planes, channels: int, size: int = 3, stride: int = 1, depthwise: bool = False) -> Planes:
        weights = _weights(channels, 1 if depthwise else x.channels, size, size)
        settings = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": channels if depthwise else 1}
        result = self._add("Relu", self._add("Conv", x, weights, _weights(channels), **settings))
        return result._replace(side=x.side // stride, channels=channels)

    def dense(self, x: Planes, channels: int) -> Planes:
        flat = self._add("Flatten", x) if x.side else x
        return self._add("Gemm", flat, _weights(x.channels, channels))._replace(side=0, channels=channels)

    def pool(self, x: Planes) -> Planes:
        return self._add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])._replace(side=x.side // 2)

    def mean(self, x: Planes) -> Planes:
        return self._add("GlobalAveragePool", x)._replace(side=1)

    def upsample(self, x: Planes) -> Planes:
        return self._add("Resize", x, "", np.array([1, 1, 2, 2], "f4"), mode="linear")._replace(side=2 * x.side)

    def concatenate(self, *parts: Planes) -> Planes:
        return self._add("Concat", *parts, axis=1)._replace(channels=sum(part.channels for part in parts))

    def add(self, x: Planes, y: Planes) -> Planes:
        return self._add("Add", x, y)

    def multiply(self, x: Planes, y: Planes) -> Planes:
        return self._add("Mul", x, y)

    def sigmoid(self, x: Planes) -> Planes:
        return self._add("Sigmoid", x)

    def normalise(self, x: Planes) -> Planes:
        """GroupNorm exports as this, between two changes of shape."""
        return self._add("InstanceNormalization", x, _weights(x.channels), _weights(x.channels))

    def finish(self, x: Planes) -> bytes:
        result = self._add("Transpose", x, perm=[0, 2, 3, 1]) if x.side else x
        source, output = (
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in (("tiles", self._shape), (result.name, None))
        )
        graph = onnx.helper.make_graph(self._nodes, "network", [source], [output], self._constants)
        opsets = [onnx.helper.make_opsetid("", 17)]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


class TfliteWriter:
    _SCALE, _WEIGHT_SCALE = 1 / 256, 1 / 1024  # the first is the only one that an INT8 sigmoid may give

    def __init__(self, side: int, channels: int, quantised: bool) -> None:
        self._quantised = quantised
        self._model, self._graph = schema.ModelT(), schema.SubGraphT()
        self._model.version, self._model.subgraphs = 3, [self._graph]
        self._model.buffers, self._model.operatorCodes = [schema.BufferT()], []
        self._graph.tensors, self._graph.operators = [], []
        self.input = self._planes(side, channels)

    def _tensor(self, shape: Any, kind: str, scale: float = 0, zero: int = 0, data: np.ndarray | None = None) -> int:
        tensor = schema.TensorT()
        tensor.shape, tensor.type = list(shape), getattr(schema.TensorType, kind)
        if scale:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [zero]
        if data is not None:
            tensor.buffer = len(self._model.buffers)
            self._model.buffers.append(schema.BufferT())
            self._model.buffers[-1].data = data.ravel().view(np.uint8)
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _planes(self, side: int, channels: int) -> Planes:
        shape = [1, side, side, channels] if side else [1, channels]
        number = self._tensor(shape, "INT8", self._SCALE, -128) if self._quantised else self._tensor(shape, "FLOAT32")
        return Planes(number, side, channels)

    def _filter(self, channels: int, *shape: int) -> list[int]:
        weights, bias = _weights(*shape), np.zeros(channels, "f4")
        if not self._quantised:
            return [self._tensor(array.shape, "FLOAT32", data=array) for array in (weights, bias)]
        return [
            self._tensor(shape, "INT8", self._WEIGHT_SCALE, data=np.rint(weights / self._WEIGHT_SCALE).astype("i1")),
            self._tensor(bias.shape, "INT32", self._WEIGHT_SCALE * self._SCALE, data=bias),
        ]

    def _integers(self, *values: int) -> int:
        return self._tensor([len(values)], "INT32", data=np.array(values, "i4"))

    def _add(self, name: str, inputs: list[int], side: int, channels: int, options: str, **values: Any) -> Planes:
        code, node, result = schema.OperatorCodeT(), schema.OperatorT(), self._planes(side, channels)
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, name)
        node.opcodeIndex, node.inputs, node.outputs = len(self._model.operatorCodes), inputs, [result.name]
        if options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            node.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(node.builtinOptions).update(values)
        self._model.operatorCodes.append(code)
        self._graph.operators.append(node)
        return result

    def convolve(self, x: Planes, channels: int, size: int = 3, stride: int = 1, depthwise: bool = False) -> Planes:
        name, options = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D") if depthwise else ("CONV_2D", "Conv2D")
        inputs = [x.name, *self._filter(channels, 1 if depthwise else channels, size, size, x.channels)]
        values = {"strideW": stride, "strideH": stride, "depthMultiplier": 1, "fusedActivationFunction": 1}
        return self._add(name, inputs, x.side // stride, channels, options, **values)

    def dense(self, x: Planes, channels: int) -> Planes:
        inputs = [x.name, *self._filter(channels, channels, x.channels)]
        return self._add("FULLY_CONNECTED", inputs, 0, channels, "FullyConnected")

    def pool(self, x: Planes) -> Planes:
        window = dict.fromkeys(("strideW", "strideH", "filterWidth", "filterHeight"), 2)
        return self._add("MAX_POOL_2D", [x.name], x.side // 2, x.channels, "Pool2D", **window)

    def mean(self, x: Planes) -> Planes:
        return self._add("MEAN", [x.name, self._integers(1, 2)], 1, x.channels, "Reducer", keepDims=True)

    def upsample(self, x: Planes) -> Planes:
        inputs = [x.name, self._integers(2 * x.side, 2 * x.side)]
        return self._add("RESIZE_BILINEAR", inputs, 2 * x.side, x.channels, "ResizeBilinear", halfPixelCenters=True)

    def concatenate(self, x: Planes, y: Planes) -> Planes:
        return self._add("CONCATENATION", [x.name, y.name], x.side, x.channels + y.channels, "Concatenation", axis=3)

    def add(self, x: Planes, y: Planes) -> Planes:
        return self._add("ADD", [x.name, y.name], x.side, x.channels, "Add")

    def multiply(self, x: Planes, y: Planes) -> Planes:
        return self._add("MUL", [x.name, y.name], x.side, x.channels, "Mul")

    def sigmoid(self, x: Planes) -> Planes:
        return self._add("LOGISTIC", [x.name], x.side, x.channels, "")

    def normalise(self, x: Planes) -> Planes:
        """TFLite has no such operator, so converters write it out in arithmetic."""
        centred = self.add(x, self.mean(x))
        return self.multiply(centred, self.mean(self.multiply(centred, centred)))

    def finish(self, x: Planes) -> bytes:
        self._graph.inputs, self._graph.outputs = [self.input.name], [x.name]
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self._model))


def _weights(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.1, 0.1, shape).astype("f4")


def random_head(seed: int) -> Head:
    rng = np.random.default_rng(seed)
    channels = [Channel(role) for role in OPTICAL_ROLES[-int(rng.integers(1, 7)) :]]
    if seed % 3 == 2:
        channels[0] = Channel("swir2", minus="nir")
    head = Head("fire", "pixel", tuple(channels), (Target("fire"),), batch=int(rng.choice([64, 256, 1024])))
    tile, batch = ((8, 16), (16, 8), (16, 2), (32, 4), (32, 1), (48, 1))[rng.integers(6)]
    if seed % 5 == 3:
        head = dataclasses.replace(head, targets=(Target("fire", (1,)),), activation="softmax")
        return dataclasses.replace(head, combiner="window", tile=tile, stride=tile // 2, batch=batch)
    segment = {"combiner": "segment", "tile": tile, "stride": tile // 2, "halo": tile // 4, "batch": batch}
    return head if seed % 5 == 4 else dataclasses.replace(head, **segment)


def random_network(seed: int, head: Head, form: str) -> bytes:
    """Returns a model file for the head. `form` is int8 or float for TFLite, or else onnx."""
    rng, side = np.random.default_rng([1, seed]), 0 if head.combiner == "pixel" else head.tile
    depth = len(head.channels)
    net: Any = OnnxWriter(side, depth) if form == "onnx" else TfliteWriter(side, depth, form == "int8")

    def width() -> int:
        return int(rng.choice([4, 8, 12, 16, 16, 24, 32, 48]))

    def size() -> int:
        return int(rng.choice([1, 3, 3, 5]))

    blocks = [
        lambda x: net.convolve(x, width(), min(size(), 3)),
        lambda x: net.convolve(net.pool(x), 2 * width()) if x.side > 4 else x,
        lambda x: net.convolve(x, width(), stride=2) if x.side > 4 else x,
        lambda x: net.add(x, net.convolve(x, x.channels, max(size(), 3), depthwise=True)),
        lambda x: net.multiply(x, net.sigmoid(x)),
        lambda x: net.concatenate(x, net.convolve(x, width(), 1)),
        lambda x: net.add(x, net.upsample(net.pool(x))) if x.side % 2 == 0 else x,
        lambda x: net.multiply(x, net.convolve(net.mean(x), x.channels, 1)),
        net.normalise,
    ]
    if not side:
        x = net.input
        for _ in range(rng.integers(1, 4)):
            x = net.dense(x, 2 * width())
        return net.finish(net.dense(x, 1))
    x = net.convolve(net.input, width(), size())
    for number in rng.choice(rng.choice(len(blocks), 3), rng.integers(1, 6)):  # few kinds each, to tell them apart
        x = blocks[number](x)
    if head.combiner == "window":
        return net.finish(net.dense(net.mean(x), 2))
    x = net.convolve(x, 1, 1)
    while x.side < side:
        x = net.upsample(x)
    return net.finish(x)


def write_random_bundle(folder: Path, seed: int, form: str) -> Path:
    head, model_format = random_head(seed), "onnx" if form == "onnx" else "tflite"
    model, tiles = ModelFile(f"fire.{model_format}", "answers.npy", 1e3), np.ones((1, *head.input_shape), "f4")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / model.path).write_bytes(random_network(seed, head, form))
    opened = open_backend("onnx_runtime" if form == "onnx" else "tflite", folder / model.path, 1)
    np.save(folder / model.answers, opened.output.dequantise(opened.run(opened.input.quantise(tiles))))
    np.save(folder / "tiles.npy", tiles)
    names = (model.path, model.answers, "tiles.npy")
    hashes = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
    head = dataclasses.replace(head, known_tiles="tiles.npy", models={model_format: model})
    (folder / MANIFEST).write_text(json.dumps(dataclasses.asdict(Manifest(folder.name, (head,), hashes))))
    return folder
