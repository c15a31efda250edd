"""Edits an ONNX model to take and give channels-last samples in a batch of any size."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from flightsw.base.errors import InputError, require
from ground_tools.models.importer.contract import Contract

_PASSIVE = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Identity")
_CPU = ["CPUExecutionProvider"]
_INPUT, _OUTPUT = "flightsw/tiles", "flightsw/outputs"


@contextlib.contextmanager
def _refusing(message: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # protobuf's, onnx's and ONNX Runtime's exceptions share no narrower base
        raise InputError(f"{message}: {' '.join(str(error).split())[:300]}") from None


def adapt(path: Path, contract: Contract, samples: np.ndarray) -> tuple[onnx.ModelProto, np.ndarray]:
    """Returns the model as it flies, and what the user's own file gives for `samples`, one at a time, channels last."""
    with _refusing(f"{path} is truncated, corrupt or not ONNX"):
        model = onnx.load(path, "protobuf")
    graph, head = model.graph, contract.head
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    counts = f"{len(inputs)} and {len(graph.output)}"
    require(len(inputs) == len(graph.output) == 1, f"{path} must have one input and one output, not {counts}")
    for value in (inputs[0], graph.output[0]):
        require(value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT, f"{path}: {value.name} must be float32")
    declared = tuple(dim.dim_value or None for dim in inputs[0].type.tensor_type.shape.dim)
    require(declared[:1] in ((1,), (None,)), f"{path} takes {declared}; export it with a batch of 1, or a free one")
    flat = head.combiner == "pixel" and declared[1:] in (head.input_shape, (None,))
    require(flat or len(declared) == 4, f"{path} takes {declared[1:]}, but the contract gives {head.input_shape}")
    channels_first = not flat and contract.channels_first(declared[1:], path)

    if not flat:
        samples = samples.reshape(len(samples), head.tile, head.tile, -1)
    samples = np.ascontiguousarray(np.moveaxis(samples, -1, 1) if channels_first else samples)
    name = inputs[0].name
    with _refusing(f"ONNX Runtime cannot run {path}"):
        session = _session(model, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)
        outputs = np.concatenate([np.atleast_1d(session.run(None, {name: sample[None]})[0]) for sample in samples])
    require(len(outputs) == len(samples), f"{path} must give its batch as the first axis of its output")
    transposed, flown = contract.output_form(outputs.shape[1:], channels_first, path)

    _declare(graph, (name, (1, *samples.shape[1:])), (graph.output[0].name, (1, *outputs.shape[1:])))
    with _refusing(f"ONNX Runtime cannot simplify {path}"):
        model = _folded(model)
    graph, result = model.graph, model.graph.output[0].name
    contract.check_activation(_last_op(graph), path)
    _free_batch(graph)
    if head.combiner == "pixel" and not flat:
        graph.node.insert(0, _reshape(graph, _INPUT, samples.shape[1:], name))
    elif channels_first:
        graph.node.insert(0, helper.make_node("Transpose", [_INPUT], [name], perm=(0, 3, 1, 2)))
    else:
        graph.node.insert(0, helper.make_node("Identity", [_INPUT], [name]))
    if transposed:
        graph.node.append(helper.make_node("Transpose", [result], [_OUTPUT], perm=(0, 2, 3, 1)))
    else:
        graph.node.append(_reshape(graph, result, flown, _OUTPUT))
    _declare(graph, (_INPUT, ("batch", *head.input_shape)), (_OUTPUT, ("batch", *flown)))
    return model, (np.moveaxis(outputs, 1, -1) if transposed else outputs).reshape(-1, *flown)


def _session(model: onnx.ModelProto, level: Any, optimised: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level, options.intra_op_num_threads = level, 4, 1
    options.optimized_model_filepath = str(optimised or "")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, _CPU)


def _declare(graph: onnx.GraphProto, source: tuple[str, tuple], result: tuple[str, tuple]) -> None:
    """Sets the graph's only input and output, and forgets the shapes between them."""
    del graph.input[:], graph.output[:], graph.value_info[:]
    graph.input.append(helper.make_tensor_value_info(source[0], onnx.TensorProto.FLOAT, source[1]))
    graph.output.append(helper.make_tensor_value_info(result[0], onnx.TensorProto.FLOAT, result[1]))


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns the model with its arithmetic on shapes and its batch norms optimised away.

    ONNX Runtime can do so once every size is fixed.
    """
    model.ir_version = max(model.ir_version, 4)  # before that, every weight had to be an input too
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "folded.onnx"
        _session(model, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC, path)
        model = onnx.load(path)
    domains = {"", *(node.domain for node in model.graph.node)}
    opsets = [opset for opset in model.opset_import if opset.domain in domains]
    del model.opset_import[:]
    model.opset_import.extend(opsets)
    return onnx.shape_inference.infer_shapes(model)


def _last_op(graph: onnx.GraphProto) -> str:
    producers = {name: node for node in graph.node for name in node.output}
    node = producers.get(graph.output[0].name)
    while node is not None and node.op_type in _PASSIVE:
        node = producers.get(node.input[0])
    return "" if node is None else node.op_type


def _constant(graph: onnx.GraphProto, values: np.ndarray) -> str:
    graph.initializer.append(numpy_helper.from_array(values, f"flightsw/{len(graph.initializer)}"))
    return graph.initializer[-1].name


def _reshape(graph: onnx.GraphProto, source: str, shape: tuple[int, ...], result: str) -> onnx.NodeProto:
    return helper.make_node("Reshape", [source, _constant(graph, np.array([-1, *shape], np.int64))], [result])


def _free_batch(graph: onnx.GraphProto) -> None:
    """Takes out the batch size that optimising wrote into reshapes and resizes."""
    values = (*graph.input, *graph.value_info, *graph.output)
    shapes = {value.name: tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim) for value in values}
    for node in graph.node:
        source, result = shapes.get(node.input[0] if node.input else ""), shapes.get(node.output[0])
        if not (source and result and all(source + result)):
            continue
        if node.op_type == "Reshape":
            node.CopyFrom(_reshape(graph, node.input[0], result[1:], node.output[0]))
        elif node.op_type == "Resize" and len(node.input) == 4 and node.input[3]:
            scales = np.divide(result, source)
            if (scales % 1 == 0).all() and not any(attribute.name == "axes" for attribute in node.attribute):
                node.input[2] = _constant(graph, scales.astype(np.float32))
                del node.input[3]
