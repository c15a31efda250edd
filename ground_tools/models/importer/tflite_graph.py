"""Edits a TFLite file to take and give channels-last samples in a batch of any size."""

from __future__ import annotations

import copy
import struct
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from flightsw.base.errors import InputError, require
from ground_tools.models.importer.contract import Contract

_OPS = schema.BuiltinOperator
_PASSIVE = ("RESHAPE", "TRANSPOSE", "QUANTIZE", "DEQUANTIZE", "SQUEEZE")


def adapt(path: Path, contract: Contract) -> bytes:
    content = path.read_bytes()
    try:
        require(content[4:8] == b"TFL3", f"{path} is not a TFLite file")
        model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
        graph = model.subgraphs[0]
    except (struct.error, ValueError, TypeError, IndexError) as error:
        raise InputError(f"{path} is truncated or corrupt: {error}") from None
    require(len(graph.inputs) == len(graph.outputs) == 1, f"{path} must have one input and one output")
    source, result = (tuple(map(int, graph.tensors[ends[0]].shape)) for ends in (graph.inputs, graph.outputs))
    head = contract.head
    require(source[:1] == (1,), f"{path} takes {source}; export it with a batch of 1")
    flat = head.combiner == "pixel" and source[1:] == head.input_shape
    require(flat or len(source) == 4, f"{path} takes {source[1:]}, but the contract gives {head.input_shape}")
    channels_first = not flat and contract.channels_first(source[1:], path)
    transposed, flown = contract.output_form(result[1:], channels_first, path)
    contract.check_activation(_last_op(model), path)

    if not flat and (channels_first or head.combiner == "pixel"):
        inner, graph.inputs = graph.inputs[0], [_like(graph, graph.inputs[0], head.input_shape)]
        op, argument = (_OPS.RESHAPE, source) if head.combiner == "pixel" else (_OPS.TRANSPOSE, (0, 3, 1, 2))
        graph.operators.insert(0, _operator(model, op, graph.inputs[0], argument, inner))
    if transposed or result[1:] != flown:
        inner, graph.outputs = graph.outputs[0], [_like(graph, graph.outputs[0], flown)]
        op, argument = (_OPS.TRANSPOSE, (0, 2, 3, 1)) if transposed else (_OPS.RESHAPE, (1, *flown))
        graph.operators.append(_operator(model, op, inner, argument, graph.outputs[0]))
    model.signatureDefs = None
    return free_batch(bytes(flatbuffer_utils.convert_object_to_bytearray(model)))


def free_batch(content: bytes) -> bytes:
    """Leaves the batch size, which a converter writes into each reshape, to be inferred."""
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    graph = model.subgraphs[0]
    computed = {int(tensor) for op in graph.operators for tensor in op.outputs} | set(map(int, graph.inputs))
    for op in graph.operators:
        if _name(model, op) == "RESHAPE" and op.inputs[0] in computed and not computed.intersection(op.inputs[1:]):
            shape = (-1, *graph.tensors[op.outputs[0]].shape[1:])
            op.inputs = [op.inputs[0], _constant(model, shape)]
            op.builtinOptionsType, op.builtinOptions = schema.BuiltinOptions.NONE, None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _name(model: Any, op: Any) -> str:
    return flatbuffer_utils.opcode_to_name(model, op.opcodeIndex)


def _last_op(model: Any) -> str:
    graph = model.subgraphs[0]
    producers = {int(tensor): op for op in graph.operators for tensor in op.outputs}
    tensor = int(graph.outputs[0])
    while op := producers.pop(tensor, None):
        if _name(model, op) not in _PASSIVE:
            return _name(model, op)
        tensor = int(op.inputs[0])
    return ""


def _like(graph: Any, index: int, shape: tuple[int, ...]) -> int:
    """Adds a tensor with another's type and quantisation, and returns its index."""
    tensor = copy.copy(graph.tensors[index])
    tensor.name, tensor.shape, tensor.shapeSignature = f"adapted{len(graph.tensors)}", [1, *shape], None
    graph.tensors.append(tensor)
    return len(graph.tensors) - 1


def _constant(model: Any, values: tuple[int, ...]) -> int:
    tensors, buffer, tensor = model.subgraphs[0].tensors, schema.BufferT(), schema.TensorT()
    buffer.data = np.array(values, "<i4").view(np.uint8)
    tensor.name, tensor.shape, tensor.type = f"adapted{len(tensors)}", [len(values)], schema.TensorType.INT32
    tensor.buffer = len(model.buffers)
    model.buffers.append(buffer)
    tensors.append(tensor)
    return len(tensors) - 1


def _operator(model: Any, builtin: int, source: int, argument: tuple[int, ...], result: int) -> Any:
    code, op = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = builtin
    op.opcodeIndex, op.inputs, op.outputs = len(model.operatorCodes), [source, _constant(model, argument)], [result]
    model.operatorCodes.append(code)
    return op
