"""Turns counts of work into a cost table, at a board's prices."""

from __future__ import annotations

import functools
import importlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Dict, Mapping, NamedTuple

import payload_profiles
from backends.runtimes import RUNTIMES
from flightsw.base.schema import load_json
from flightsw.bundle import Bundle, Head
from flightsw.cost_model.layers import Layer, UnknownGraph
from flightsw.cost_model.work import NETWORK_WORK, handling_work, stage_work
from flightsw.costs import Costs, Workload

FORMAT_VERSION = 1
PRICES = Path(payload_profiles.__file__).with_name("boards.json")


class Processor(NamedTuple):
    """The instructions that one core runs in a second."""

    int8_per_s: float  # in a quantised network
    float_per_s: float  # in any other network, and in the loop's own code
    basis: str


#: benchmarks/cost_board.py fits the Pi's instructions a cycle.
PROCESSORS = {
    "pi3": Processor(
        0.83 * 1.2e9,
        0.48 * 1.2e9,
        "1.2 GHz, with instructions a cycle fitted to XNNPACK's published times on a Pi 3: 0.83 in INT8, else 0.48",
    ),
    "xavier_nx": Processor(3 * 0.83 * 1.2e9, 3 * 0.48 * 1.2e9, "an assumed three times the speed of a Pi 3's core"),
}
#: The most by which one of those published times is missed, at the rate that fits the other network of its kind.
SPEED_ERROR_PERCENT = 18
GPU_BOARD = "xavier_nx"


@dataclass(frozen=True)
class Fit:
    prices: Dict[str, float]  # of each kind of work
    error_percent: float  # the worst, among cases that were left out of the fit


@dataclass(frozen=True)
class Prices:
    """All are Cortex-A53 instructions, except the GPU's, which are nanoseconds."""

    stages: Dict[str, Dict[str, float]]
    details: Dict[str, float]
    stage_error_percent: float
    handling: Dict[str, float]
    runtimes: Dict[str, Fit]
    format_version: int = FORMAT_VERSION


@functools.lru_cache(maxsize=None)
def shipped_prices() -> Prices:
    return load_json(Prices, PRICES, FORMAT_VERSION)


def priced(work: Mapping[str, float], prices: Mapping[str, float]) -> float:
    return math.fsum(amount * prices.get(kind, 0.0) for kind, amount in work.items())


def head_layers(bundle: Bundle, head: Head, backend: str) -> list[Layer]:
    """Returns the layers of one call of a head."""
    model_format = RUNTIMES[backend].model_format
    reader = importlib.import_module(f"flightsw.cost_model.{model_format}_graph")  # only the one that is needed
    path = bundle.folder / bundle.model(head, model_format).path
    try:
        return reader.read_layers(path.read_bytes(), (head.batch, *head.input_shape))
    except UnknownGraph as error:
        raise UnknownGraph(f"the {head.name} model has no estimate, since {error}") from None


def estimate_costs(bundle: Bundle, workload: Workload, board: str, backend: str) -> Costs:
    """Returns the estimated costs. Raises UnknownGraph if the board, the runtime or an operator has no prices."""
    prices, on_gpu = shipped_prices(), RUNTIMES[backend].on_gpu
    if board not in PROCESSORS or backend not in prices.runtimes or (on_gpu and board != GPU_BOARD):
        raise UnknownGraph(f"there is no estimate for {backend} on the board {board}")
    processor, fit = PROCESSORS[board], prices.runtimes[backend]
    instruction_ns = 1e9 / processor.float_per_s

    def call_ns(head: Head) -> float:
        layers = head_layers(bundle, head, backend)
        quantised = bool(layers) and layers[-1].quantised
        around_ns = priced(handling_work(head, quantised), prices.handling) * instruction_ns
        network = priced(NETWORK_WORK[backend](layers, head.batch), fit.prices)
        per_s = processor.int8_per_s if any(layer.quantised for layer in layers) else processor.float_per_s
        return around_ns + (network if on_gpu else network * 1e9 / per_s)

    stages = stage_work(workload, bundle.heads)
    method = f"Cortex-A53 instructions fitted to an emulator's counts, at {processor.basis}"
    return Costs(
        model_sha256=bundle.digest,
        backend=backend,
        board=board,
        source="estimated",
        method=method + "; the GPU fitted to the DenseMAE paper's latencies" * on_gpu,
        stage_ns={name: _rounded(priced(work, prices.stages[name]) * instruction_ns) for name, work in stages.items()},
        call_us={head.name: _rounded(call_ns(head) / 1000) for head in bundle.heads},
        error_percent=max(
            fit.error_percent if on_gpu else _timed(fit.error_percent), _timed(prices.stage_error_percent)
        ),
        part_tiles={head.name: _part_tiles(head, backend) for head in bundle.heads},
        detail_ns={kind: _rounded(price * instruction_ns) for kind, price in prices.details.items()},
    )


def _timed(error_percent: float) -> float:
    """Returns the error of a time, given that of its instructions."""
    return float(math.ceil((100 + error_percent) * (100 + SPEED_ERROR_PERCENT) / 100 - 100))


def _part_tiles(head: Head, backend: str) -> int:
    """ONNX Runtime computes only the tiles that it is given, and TFLite half a batch at a time."""
    half = -(-head.batch // 2) if head.batch >= 4 else head.batch
    return {"onnx_runtime": 1, "tflite": half}.get(backend, head.batch)


def _rounded(cost: float) -> float:
    return float(f"{min(cost, 1e12):.3g}")
