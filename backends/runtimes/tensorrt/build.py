"""Builds an FP16 engine from an ONNX file. Only `flightsw install` does this; flight never does."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import re
import signal
import threading
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from backends import BackendError
from backends.runtimes import Preparation
from backends.runtimes.tensorrt.cuda import LOGGER, Gpu, succeeded, trt
from backends.runtimes.tensorrt.engine_store import Engine, Pin, load_timings

WORKSPACE_BYTES = 256 << 20
SPLIT_BYTES = 512 << 10  # assumed: below this, a batch's copy is too short to be worth a second launch
PROGRESS_PERIOD_S = 15.0
#: Names from trt.TacticSource. An engine that may use the libraries loads them, which costs hundreds of MiB.
OWN_TACTICS, LIBRARY_TACTICS = ("EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"), ("CUBLAS", "CUBLAS_LT", "CUDNN")
#: Names from trt.LayerType. NORMALIZATION is new in 8.6; before it, InstanceNormalization is a plugin.
PLUGINS = {"PLUGIN_V2", "PLUGIN_V3"}  # without the libraries, one may build and then fail as it runs
STATISTICS = {"REDUCE", "NORMALIZATION", *PLUGINS}
ARITHMETIC = {"ELEMENTWISE", "UNARY", "SHUFFLE", "POOLING"}


def build_engine(model: Path, batch: int, preparation: Preparation) -> tuple[Engine, bytes]:
    """Returns the engine, and the builder's timing cache. A rebuild times every layer afresh."""
    with contextlib.closing(Gpu()) as gpu, gpu.current():
        timings = b"" if preparation.rebuild else load_timings(gpu.tensorrt, gpu.name)
        outlook = "with the timings of earlier builds" if timings else "which takes 1 to 6 minutes on a server's GPU"
        preparation.report(f"Building an engine for {model.name}, {outlook}.")
        with _ended_by_interrupt(), _progress(preparation.report):
            plan, timings = _build_plan(model, batch, timings, preparation.report)
        is_fp16 = _fp16_by_layer(plan)
    preparation.report(f"Built {len(plan):,} bytes, with {sum(is_fp16)} of {len(is_fp16)} layers in FP16.")
    pin = Pin(hashlib.sha256(plan).hexdigest(), gpu.tensorrt, gpu.name, len(is_fp16), sum(is_fp16))
    return Engine(pin, plan), timings


@contextlib.contextmanager
def _ended_by_interrupt() -> Iterator[None]:
    """Lets Ctrl-C end the process outright, which is safe because a build stores nothing until it is over.

    Python's own handler would run only in the logger, where TensorRT 8.5 swallows the exception and builds on.
    """
    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if ours:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@contextlib.contextmanager
def _progress(report: Callable[[str], object]) -> Iterator[None]:
    """Reports the time so far. TensorRT 8 tells no share done, but it logs each kernel that it times."""
    began_s = reported_s = time.monotonic()

    def on_message() -> None:
        nonlocal reported_s
        if time.monotonic() - reported_s >= PROGRESS_PERIOD_S:
            reported_s = time.monotonic()
            report(f"  still timing kernels, after {reported_s - began_s:.0f} s")

    LOGGER.on_message = on_message
    try:
        yield
    finally:
        LOGGER.on_message = None


def _build_plan(model: Path, batch: int, timings: bytes, report: Callable[[str], object]) -> tuple[bytes, bytes]:
    builder = trt.Builder(LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    parser = trt.OnnxParser(network, LOGGER)  # it owns the weights, so it must outlive the build
    if not parser.parse(model.read_bytes()):
        causes = "; ".join(" ".join(parser.get_error(index).desc().split()) for index in range(parser.num_errors))
        raise BackendError(f"TensorRT {trt.__version__} cannot import {model}: {causes}")
    _fix_input_shape(network, model, batch)
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    for layer in _normalisation_layers(layers):
        layer.precision = trt.float32
        layer.set_output_type(0, trt.float32)

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    config.set_flag(trt.BuilderFlag.FP16)
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # or the engine will not tell its precisions
    cache = _attach_timings(config, timings)
    plan = None
    if not any(layer.type.name in PLUGINS for layer in layers):
        _select_tactics(config, OWN_TACTICS)
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        report("Allowing cuBLAS and cuDNN, since a layer needs them. The engine will take more memory.")
        _select_tactics(config, OWN_TACTICS + LIBRARY_TACTICS)
        plan = builder.build_serialized_network(network, config)
    return bytes(succeeded(plan, f"build an engine for {model}")), bytes(cache.serialize())


def _fix_input_shape(network: Any, model: Path, batch: int) -> None:
    """The engine's shape is fixed, since a change of shape costs time at the next launch.

    A large batch goes through in two halves, so that one is copied while the other is computed.
    """
    if (network.num_inputs, network.num_outputs) != (1, 1):
        raise BackendError(f"{model} must have one input and one output")
    source = network.get_input(0)
    rows, *sample = source.shape
    if (source.dtype, network.get_output(0).dtype) != (trt.float32, trt.float32) or min(sample, default=0) < 1:
        raise BackendError(f"{model} must take and give float32, and only its batch size may vary")
    if rows < 1:
        rows = math.ceil(batch / 2) if 4 * batch * math.prod(sample) >= SPLIT_BYTES else batch
        source.shape = (rows, *sample)


def _select_tactics(config: Any, sources: tuple[str, ...]) -> None:
    mask = sum(1 << int(getattr(trt.TacticSource, source)) for source in sources)
    succeeded(config.set_tactic_sources(mask), "select its tactics")


def _attach_timings(config: Any, timings: bytes) -> Any:
    """Returns the timing cache, which must outlive the build. One that TensorRT refuses is begun again."""
    cache = config.create_timing_cache(timings)
    if cache is None or not config.set_timing_cache(cache, False):
        cache = succeeded(config.create_timing_cache(b""), "make a timing cache")
        succeeded(config.set_timing_cache(cache, False), "use a timing cache")
    return cache


def _normalisation_layers(layers: list[Any]) -> list[Any]:
    """Returns the layers that must stay in FP32, because in FP16 the square of 256 or a tile's sum can overflow.

    They are the statistics and the squares, the arithmetic that follows them up to the next convolution or
    activation, and the arithmetic and constants that feed those directly. `layers` come in the order of computation.
    """
    layers = [layer for layer in layers if layer.num_outputs == 1 and layer.get_output(0).dtype == trt.float32]
    fp32: set[str] = set()
    feeding: set[str] = set()
    for layer in layers:
        tensors = (layer.get_input(index) for index in range(layer.num_inputs))
        inputs, kind = [tensor.name for tensor in tensors if tensor is not None], layer.type.name
        square = kind == "ELEMENTWISE" and len(set(inputs)) == 1
        if kind in STATISTICS or square or (kind in ARITHMETIC and fp32.intersection(inputs)):
            fp32.add(layer.get_output(0).name)
            feeding.update(inputs)
    fp32 |= feeding & {layer.get_output(0).name for layer in layers if layer.type.name in {*ARITHMETIC, "CONSTANT"}}
    return [layer for layer in layers if layer.get_output(0).name in fp32]


def _fp16_by_layer(plan: bytes) -> list[bool]:
    """Returns whether each layer runs in FP16. The builder picks whichever precision it timed as faster."""
    runtime = trt.Runtime(LOGGER)
    engine = succeeded(runtime.deserialize_cuda_engine(plan), "load the engine that it built")
    report = engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)
    del engine  # before its runtime
    return [
        any(re.search("FP16|Half", tensor.get("Format/Datatype", "")) for tensor in layer.get("Inputs", ()))
        for layer in json.loads(report, strict=False)["Layers"]
        if layer.get("LayerType") not in ("Reformat", "NoOp", "Constant")
    ]
