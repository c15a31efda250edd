"""Counts the work in a call and in each stage, by the kinds that a board has a price for. All counts are exact
whole numbers or simple fractions, so every machine gets the same."""

from __future__ import annotations

import collections
from typing import DefaultDict, Iterable, Mapping, Sequence

from flightsw.bundle import Head
from flightsw.cost_model.layers import Kind, Layer
from flightsw.gate.language import GateSpec, parse_test

Work = DefaultDict[str, float]
#: Processors compute this many output channels at once, so a narrower layer costs as much.
CPU_LANES = 8
#: Tensor cores take their input and output channels in eights.
GPU_LANES = 8


def _padded(count: int, lanes: int) -> int:
    return -(-count // lanes) * lanes


def processor_work(layers: Iterable[Layer]) -> Work:
    """Returns the work of a network on a processor."""
    work: Work = collections.defaultdict(float)
    for layer in layers:
        number = "int8" if layer.quantised else "float"
        work["operator"] += 1
        if layer.kind is Kind.CONVOLUTION:
            tap_outputs = layer.positions * layer.taps * _padded(layer.outputs, CPU_LANES)
            feeding = _padded(layer.inputs, CPU_LANES) if layer.quantised else layer.inputs
            work[f"{number}_multiply_add"] += tap_outputs * feeding
            work[f"{number}_filter_tap"] += tap_outputs
            work[f"{number}_filter_output"] += layer.positions * _padded(layer.outputs, CPU_LANES)
        elif layer.kind is Kind.DEPTHWISE:
            work[f"{number}_depthwise_multiply_add"] += layer.positions * layer.taps * _padded(layer.outputs, CPU_LANES)
        elif layer.kind is Kind.COPY:
            work["copied_value"] += layer.values_written
        elif layer.kind is not Kind.VIEW:
            work[f"{number}_{layer.kind.name.lower()}_value"] += max(layer.values_read, layer.values_written)
    return work


def gpu_work(layers: Iterable[Layer]) -> Work:
    """Returns the work of a network on a GPU. TensorRT fuses each run of pointwise layers into its neighbour."""
    work: Work = collections.defaultdict(float)
    for layer in layers:
        if layer.kind in (Kind.ARITHMETIC, Kind.FUNCTION, Kind.VIEW):
            continue
        work["launch"] += 1
        work["moved_value"] += layer.values_read + layer.values_written
        feeding = _padded(layer.inputs, GPU_LANES) if layer.kind is Kind.CONVOLUTION else layer.inputs
        work["multiply_add"] += layer.positions * layer.taps * feeding * _padded(layer.outputs, GPU_LANES)
    return work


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


def stage_work(
    bands: int, self_calibrated: int, gates: Sequence[GateSpec], thresholds: Mapping[str, float], heads: Sequence[Head]
) -> dict[str, dict[str, float]]:
    """Returns the work in one unit of each stage. `gates` are those that every block meets."""
    windows = [(head.span // head.stride) for head in heads if head.combiner == "window"]
    return {
        "acquisition": {"band": bands},
        "conditioning": {"pixel": 1, "band": bands, "self_calibrated_band": self_calibrated},
        "gate": _gate_work(gates, thresholds),
        "tile_loop": {"call": 1},
        "combine": {"pixel": 1, "window_overlap": max(windows, default=0)},
        "packetiser": {"run": 1},
        "supervisor": {"block": 1, "head": len(heads), "gate": len(gates)},
    }


def _gate_work(gates: Sequence[GateSpec], thresholds: Mapping[str, float]) -> Work:
    """Counts each band that a test reads. Every pixel meets the first test of each clause of a gate's first step and
    of its admitting steps; only the pixels that remain meet the others."""
    work: Work = collections.defaultdict(float)
    for gate in gates:
        share = 1 / gate.sample**2
        work["gate"] += 1
        for number, step in enumerate(step for step in gate.steps if step.when != "night"):
            for place, text in (pair for clause in step.any for pair in enumerate(clause)):
                test = parse_test(text, thresholds)
                leading = place == 0 and (number == 0 or step.action == "admit")
                kind = "later_term" if not leading else "contextual_term" if test.contextual else "leading_term"
                work[kind] += share * len(test.weights)
    return work
