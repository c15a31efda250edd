"""Reads the layers of a TFLite file, which states every tensor's shape. The field numbers are those of schema.fbs."""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

from flightsw.cost_model.layers import Kind, Layer, UnknownGraph, kinds_by_operator

MAX_ITEMS, MAX_RANK = 20_000, 8
_CONV_2D, _DEPTHWISE_CONV_2D, _FULLY_CONNECTED, _TRANSPOSE_CONV, _BATCH_MATMUL = 3, 4, 9, 67, 126
#: The other operators, each with its number in the schema's BuiltinOperator.
_OPERATORS = kinds_by_operator(
    ARITHMETIC="""abs=101 add=0 add_n=106 cast=53 dequantize=6 div=42 equal=71 floor=8 greater=61 greater_equal=62
    hard_swish=117 leaky_relu=98 less=58 less_equal=63 maximum=55 minimum=57 mul=18 neg=59 not_equal=72 prelu=54
    quantize=114 relu6=21 relu=19 relu_0_to_1=152 relu_n1_to_1=20 select=64 select_v2=123 square=92
    squared_difference=99 sub=41""",
    FUNCTION="""elu=111 exp=47 gelu=150 log=73 log_softmax=50 logistic=14 pow=78 rsqrt=76 softmax=25 sqrt=75
    tanh=28""",
    REDUCTION="average_pool_2d=1 max_pool_2d=17 mean=40 reduce_max=82 reduce_min=89 sum=74",
    NORMALISATION="l2_normalization=11",
    INTERPOLATION="resize_bilinear=23",
    COPY="""batch_to_space_nd=37 broadcast_to=130 concatenation=2 depth_to_space=5 fill=94 gather=36 gather_nd=107
    mirror_pad=100 pack=83 padv2=60 resize_nearest_neighbor=97 slice=65 space_to_batch_nd=38 space_to_depth=26
    split=49 split_v=102 strided_slice=45 tile=69 transpose=39 unpack=88""",
    VIEW="expand_dims=70 pad=34 reshape=22 shape=77 squeeze=43",  # XNNPACK folds a pad into the next filter
)
_KINDS = {int(operator.partition("=")[2]): kind for operator, kind in _OPERATORS.items()}
_QUANTISED_TYPES = (3, 9)  # uint8 and int8


class _Table(NamedTuple):
    """A FlatBuffers table. The flatbuffers package would cost the flight process more than these lines do."""

    data: bytes
    position: int

    def _read(self, form: str, position: int) -> int:
        return struct.unpack_from(form, self.data, position)[0]

    def _field(self, number: int) -> int | None:
        layout, slot = self.position - self._read("<i", self.position), 4 + 2 * number
        offset = self._read("<H", layout + slot) if slot < self._read("<H", layout) else 0
        return self.position + offset if offset else None

    def _items(self, number: int, limit: int) -> range:
        """Returns the positions of a vector's four-byte items."""
        field = self._field(number)
        if field is None:
            return range(0)
        start = field + self._read("<I", field)
        count = self._read("<I", start)
        if count > limit:
            raise UnknownGraph(f"it has a list of {count:,} items, over the limit of {limit:,}")
        return range(start + 4, start + 4 + 4 * count, 4)

    def number(self, field: int, form: str) -> int:
        position = self._field(field)
        return 0 if position is None else self._read(form, position)

    def integers(self, field: int, limit: int) -> list[int]:
        return [self._read("<i", position) for position in self._items(field, limit)]

    def tables(self, field: int) -> list[_Table]:
        return [_Table(self.data, item + self._read("<I", item)) for item in self._items(field, MAX_ITEMS)]


def read_layers(content: bytes, input_shape: tuple[int, ...]) -> list[Layer]:
    """Returns the layers of one call, whose input has that shape. The file's own batch may be another."""
    try:
        return _layers(_Table(content, struct.unpack_from("<I", content)[0]), input_shape[0])
    except (struct.error, IndexError, ValueError, ZeroDivisionError):
        raise UnknownGraph("it is not a well-formed TFLite model") from None


def _layers(model: _Table, batch: int) -> list[Layer]:
    operators = [max(code.number(0, "<b"), code.number(3, "<i")) for code in model.tables(1)]
    graph = model.tables(2)[0]
    tensors = graph.tables(0)
    shapes = [[max(size, 1) for size in tensor.integers(0, MAX_RANK)] for tensor in tensors]
    (source,) = graph.integers(1, 1)
    varying, layers = {source}, []

    def size(tensor: int) -> int:
        return math.prod(shapes[tensor]) * batch // shapes[source][0]

    for node in graph.tables(3):
        operator, inputs, outputs = operators[node.number(0, "<I")], node.integers(1, 256), node.integers(2, 256)
        if not varying.intersection(inputs):  # it only prepares weights, once
            continue
        varying.update(outputs)
        read, written = max(map(size, varying.intersection(inputs))), sum(map(size, outputs))
        quantised = tensors[outputs[0]].number(1, "<b") in _QUANTISED_TYPES
        if operator in _KINDS:
            channels = [1, *shapes[outputs[0]]][-1]
            layers.append(Layer(_KINDS[operator], quantised, read, written, channels))
        else:
            kind, taps, feeding, channels = _filter(operator, [shapes[tensor] for tensor in inputs], shapes[outputs[0]])
            positions = read // feeding if operator == _TRANSPOSE_CONV else written // channels
            layers.append(Layer(kind, quantised, read, written, channels, positions, taps, feeding))
    return layers


def _filter(operator: int, inputs: list[list[int]], output: list[int]) -> tuple[Kind, int, int, int]:
    """Returns a filter's kind, its taps, the channels that feed each output, and its outputs."""
    if operator == _BATCH_MATMUL:
        return Kind.CONVOLUTION, 1, inputs[0][-1], output[-1]
    if operator in (_CONV_2D, _FULLY_CONNECTED, _TRANSPOSE_CONV):
        channels, *window, feeding = inputs[1]
        return Kind.CONVOLUTION, math.prod(window), feeding, channels
    if operator == _DEPTHWISE_CONV_2D:
        return Kind.DEPTHWISE, math.prod(inputs[1][:-1]), 1, inputs[1][-1]
    raise UnknownGraph(f"the cost of TFLite operator {operator} is not known")
