"""Reads the nodes and constants of an ONNX file. The field numbers are those of onnx.proto.

The onnx and protobuf packages would cost the flight process tens of MiB, so the wire format is read here.
"""

from __future__ import annotations

import math
import struct
from typing import Any, NamedTuple

import numpy as np

from flightsw.cost_model.layers import UnknownGraph

#: Only a constant this small can be a shape, an axis or a scale, so only these are read.
MAX_KNOWN_VALUES = 64
MAX_FIELDS = 100_000
_UNKNOWN = np.zeros((), "S1")
_DATA_TYPES = {1: "<f4", 6: "<i4", 7: "<i8", 9: "?"}
_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Graph(NamedTuple):
    source: str  # the name of its one input
    constants: dict[str, np.ndarray]
    nodes: list[Node]  # in the order of computation


def unknown(shape: Any) -> np.ndarray:
    """Returns an array of that shape whose values are not known. It takes no memory."""
    return np.broadcast_to(_UNKNOWN, [int(size) for size in shape])


def is_known(array: np.ndarray) -> bool:
    return array.dtype != _UNKNOWN.dtype


def read_graph(content: bytes) -> Graph:
    graph = _Message(_Message(memoryview(content)).fields[7][0])
    constants = {tensor.texts(8)[0]: _tensor(tensor) for tensor in graph.messages(5)}
    (source,) = {value.texts(1)[0] for value in graph.messages(11)} - set(constants)
    nodes = [
        Node(node.texts(4)[0], node.texts(1), node.texts(2), dict(map(_attribute, node.messages(5))))
        for node in graph.messages(1)
    ]
    return Graph(source, constants, nodes)


def _attribute(message: _Message) -> tuple[str, Any]:
    readers = {
        1: lambda: [*message.floats(2), 0.0][0],
        2: lambda: [*message.integers(3), 0][0],
        3: lambda: "".join(message.texts(4)),
        4: lambda: _tensor(next(iter(message.messages(5)))),
        6: lambda: message.floats(7),
        7: lambda: message.integers(8),
    }
    return message.texts(1)[0], readers.get(message.integers(20)[0], lambda: None)()


def _tensor(message: _Message) -> np.ndarray:
    shape, dtype = message.integers(1), _DATA_TYPES.get(message.integers(2)[0])
    if dtype is None or math.prod(shape) > MAX_KNOWN_VALUES:
        return unknown(shape)
    if 9 in message.fields:
        return np.frombuffer(message.fields[9][0], dtype).reshape(shape)
    return np.array([*message.floats(4), *message.integers(5), *message.integers(7)], dtype).reshape(shape)


class _Message:
    """One protobuf message. Each field is a list of whole numbers or of slices of the file."""

    def __init__(self, data: memoryview) -> None:
        self.fields: dict[int, list[Any]] = {}
        position = 0
        for _ in range(MAX_FIELDS):
            if position >= len(data):
                return
            key, position = _varint(data, position)
            value: Any
            if key & 7 == _VARINT:
                value, position = _varint(data, position)
            else:
                sized = key & 7 == _SIZED
                size, position = _varint(data, position) if sized else ({_FIXED_64: 8, _FIXED_32: 4}[key & 7], position)
                value, position = data[position : position + size], position + size
            self.fields.setdefault(key >> 3, []).append(value)
        raise UnknownGraph(f"it has a list over the limit of {MAX_FIELDS:,} items")

    def messages(self, field: int) -> list[_Message]:
        return [_Message(value) for value in self.fields.get(field, ())]

    def texts(self, field: int) -> list[str]:
        return [str(value, errors="replace") for value in self.fields.get(field, ())]

    def floats(self, field: int) -> list[float]:
        packed = b"".join(self.fields.get(field, ()))[: 4 * MAX_KNOWN_VALUES]
        return [value for (value,) in struct.iter_unpack("<f", packed)]

    def integers(self, field: int) -> list[int]:
        """They may be stored one by one, or packed."""
        numbers = []
        for value in self.fields.get(field, ()):
            if isinstance(value, int):
                numbers.append(value)
                continue
            position = 0
            while position < len(value) and len(numbers) <= MAX_KNOWN_VALUES:
                number, position = _varint(value, position)
                numbers.append(number)
        return [number - (number >> 63 << 64) for number in numbers]


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number |= (data[position] & 0x7F) << shift
        position += 1
        if data[position - 1] < 0x80:
            return number, position
    raise ValueError("a number is too long")
