"""Counts the work in a call and in each stage, by the kinds of work that have a price.

The counts use only exact arithmetic, so every machine gets the same ones.
"""

from __future__ import annotations

import collections
import math
from typing import DefaultDict, Iterable, Mapping, Sequence

from flightsw.bundle import Head
from flightsw.cost_model.layers import Kind, Layer
from flightsw.costs import Workload
from flightsw.gate.language import GateSpec, parse_test

Work = DefaultDict[str, float]
#: A kernel computes this many channels at once, so a narrower layer costs as much.
XNNPACK_LANES, DEPTHWISE_LANES, TENSOR_CORE_LANES = {"int8": 16, "float": 8}, 8, 8
#: A reduction by at least this much is a statistic of a whole plane, as in GroupNorm, and not a pool.
STATISTIC_RATIO = 64


def _padded(count: int, lanes: int) -> int:
    return -(-count // lanes) * lanes


def xnnpack_work(layers: Iterable[Layer], batch: int) -> Work:
    """TFLite's kernels go pixel by pixel, over each pixel's channels."""
    work: Work = collections.defaultdict(float, call=1)
    for layer in layers:
        number, values = "int8" if layer.quantised else "float", max(layer.values_read, layer.values_written)
        lanes = _padded(layer.channels, XNNPACK_LANES[number])
        work["operator"] += 1
        if layer.kind is Kind.CONVOLUTION:
            work[f"{number}_multiply_add"] += layer.positions * lanes * layer.taps * layer.inputs
            work[f"{number}_filter_tap"] += layer.positions * lanes * layer.taps
            work[f"{number}_filter_output"] += layer.positions * lanes
        elif layer.kind is Kind.DEPTHWISE:
            work[f"{number}_depthwise_tap"] += layer.positions * layer.taps * _padded(layer.channels, DEPTHWISE_LANES)
        elif layer.kind in (Kind.REDUCTION, Kind.NORMALISATION, Kind.INTERPOLATION):
            name = "interpolated" if layer.kind is Kind.INTERPOLATION else "reduced"
            work[f"{number}_{name}_value"] += values // layer.channels * lanes
        elif layer.kind is Kind.COPY:
            work["copied_pixel"] += layer.values_written // layer.channels
        elif layer.kind is not Kind.VIEW:
            work[f"{number}_{layer.kind.name.lower()}_value"] += values
    return work


def onnx_runtime_work(layers: Iterable[Layer], batch: int) -> Work:
    """ONNX Runtime goes plane by plane. It unrolls a filter's input row by row, and then multiplies matrices."""
    work: Work = collections.defaultdict(float, call=1)
    for layer in layers:
        rows = batch * math.isqrt(layer.positions // batch)
        work["operator"] += 1
        if layer.kind is Kind.CONVOLUTION:
            unrolled = layer.taps * layer.inputs if layer.taps > 1 else 0
            work["multiply_add"] += layer.positions * layer.channels * layer.taps * layer.inputs
            work["unrolled_value"] += layer.positions * unrolled
            work["unrolled_row"] += rows * unrolled
            work["filter_output"] += layer.values_written
        elif layer.kind is Kind.DEPTHWISE:
            work["depthwise_tap"] += layer.positions * layer.channels * layer.taps
            work["depthwise_row"] += rows * layer.channels * layer.taps
        elif layer.kind is not Kind.VIEW:
            work[f"{layer.kind.name.lower()}_value"] += max(layer.values_read, layer.values_written)
            work["reduced_plane"] += batch * layer.channels * (layer.kind in (Kind.REDUCTION, Kind.NORMALISATION))
    return work


def tensorrt_work(layers: Iterable[Layer], batch: int) -> Work:
    """TensorRT fuses pointwise layers into their neighbours. A normalisation takes two statistics of its input."""
    work: Work = collections.defaultdict(float)
    for layer in layers:
        if layer.kind in (Kind.ARITHMETIC, Kind.FUNCTION, Kind.VIEW):
            continue
        work["launch"] += 1
        if layer.kind is Kind.NORMALISATION:
            work["statistic_value"] += 2 * layer.values_read
        elif layer.kind is Kind.REDUCTION and layer.values_read >= STATISTIC_RATIO * layer.values_written:
            work["statistic_value"] += layer.values_read
        else:
            work["moved_value"] += layer.values_read + layer.values_written
        feeding = _padded(layer.inputs, TENSOR_CORE_LANES) if layer.kind is Kind.CONVOLUTION else layer.inputs
        work["multiply_add"] += layer.positions * layer.taps * feeding * _padded(layer.channels, TENSOR_CORE_LANES)
    return work


NETWORK_WORK = {"tflite": xnnpack_work, "onnx_runtime": onnx_runtime_work, "tensorrt": tensorrt_work}


def handling_work(head: Head, quantised: bool) -> Work:
    """Returns the work around a call: gathering and normalising its tiles, and scoring its outputs."""
    pixels, differences = head.batch * head.tile**2, sum(channel.minus is not None for channel in head.channels)
    scores = head.batch * len(head.targets) * (head.stride // head.scale if head.combiner == "segment" else 1) ** 2
    from_table = quantised and head.activation != "softmax"
    work: Work = collections.defaultdict(float)
    work["call"] = 1
    work["channel"] = len(head.channels)
    work["tile_line"] = head.batch * head.tile * len(head.channels)
    work["input_value"] = pixels * (len(head.channels) - differences)
    work["difference_value"] = pixels * differences
    work["score" if from_table else "computed_score"] = scores
    work["scoring_call"] = 0 if from_table else len(head.targets)
    return work


def stage_work(workload: Workload, heads: Sequence[Head]) -> dict[str, dict[str, float]]:
    """Returns the work in one unit of each stage. What depends on the ground is counted in flight, as `DETAILS`."""
    windows = [(head.span // head.stride) for head in heads if head.combiner == "window"]
    return {
        "acquisition": {
            "band": workload.bands,
            "corrected_band": workload.corrected,
            "interpolated_offset": workload.interpolated,
            "look": workload.bands * workload.looks,
        },
        "conditioning": {"pixel": 1, "band": workload.bands, "self_calibrated_band": workload.self_calibrated},
        "gate": _gate_work(workload.gates, workload.thresholds),
        "tile_loop": {"call": 1, "tile": max(head.batch for head in heads)},
        "combine": {"pixel": 1, "window_overlap": max(windows, default=0)},
        "packetiser": {"run": 1},
        "supervisor": {"block": 1, "head": len(heads), "gate": len(workload.gates)},
    }


def _gate_work(gates: Sequence[GateSpec], thresholds: Mapping[str, float]) -> Work:
    """The survey settles a test of one band for each column."""
    work: Work = collections.defaultdict(float)
    for gate in gates:
        share = 1 / gate.sample**2
        work["gate"] += 1
        for step in (step for step in gate.steps if step.when != "night"):
            work["clause"] += share * len(step.any)
            for test in (parse_test(text, thresholds) for clause in step.any for text in clause):
                work["contextual_term" if test.contextual else "term"] += share * len(test.weights)
    return work
