"""TensorRT 8.5 to 10 through pycuda, running the engine that `flightsw install` pinned."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from backends import BackendError
from backends.runtimes import Preparation, Tensor
from backends.runtimes.tensorrt import engine_store
from backends.runtimes.tensorrt.cuda import LOGGER, Gpu, cuda, succeeded, trt


def prepare(model: Path, batch: int, preparation: Preparation) -> Iterator[tuple[Path, bytes]]:
    """Builds and verifies an engine, unless a usable one is pinned.

    The builder's timings are stored even if the engine is then refused, so that the next build is quick.
    """
    from backends.runtimes.tensorrt.build import build_engine  # flight never loads the builder

    if not preparation.rebuild and _has_usable_engine(model, batch):
        return
    engine, timings = build_engine(model, batch, preparation)
    yield engine_store.timings_path(engine.pin.tensorrt, engine.pin.gpu), timings
    with contextlib.closing(Model(model, batch, engine)) as trial:
        preparation.verify(trial)
    yield from engine.files(model).items()


def _has_usable_engine(model: Path, batch: int) -> bool:
    try:
        Model(model, batch).close()
    except BackendError:
        return False
    return True


class Model:
    """Runs the model's pinned engine, or `engine` if given. A batch larger than the engine's takes several launches."""

    def __init__(self, model: Path, batch: int, engine: engine_store.Engine | None = None) -> None:
        engine = engine or engine_store.load(model)
        self._pin, self._engine_bytes = engine.pin, len(engine.plan)
        self._gpu = gpu = Gpu()
        self._pipeline = _Pipeline()
        self._closed = False
        try:
            if (engine.pin.tensorrt, engine.pin.gpu) != (gpu.tensorrt, gpu.name):
                built, here = f"{engine.pin.tensorrt} on {engine.pin.gpu}", f"{gpu.tensorrt} on {gpu.name}"
                raise engine_store.no_engine_error(model, f"the pinned one is for TensorRT {built}, and this is {here}")
            with gpu.current():
                shapes = self._pipeline.open(engine.plan, batch)
        except BaseException:
            self.close()
            raise
        self.input, self.output = (Tensor(shape[1:], np.dtype(np.float32)) for shape in shapes)

    def run(self, batch: np.ndarray) -> np.ndarray:
        with self._gpu.current():
            return self._pipeline.run(batch)

    def describe(self) -> dict[str, object]:
        return {
            "runtime": "tensorrt",
            "version": self._pin.tensorrt,
            "gpu": self._pin.gpu,
            "engine_sha256": self._pin.engine_sha256,
            "engine_bytes": self._engine_bytes,
            "layers": self._pin.layers,
            "fp16_layers": self._pin.fp16_layers,
            "accelerated": self._pin.fp16_layers > 0,
            "detail": f"engine {self._pin.engine_sha256[:12]} has {self._engine_bytes:,} bytes, "
            f"and {self._pin.fp16_layers} of {self._pin.layers} layers in FP16",
            "warnings": self._warnings(),
        }

    def _warnings(self) -> list[str]:
        remedy = "run `flightsw install --rebuild` with this --profile, on an idle GPU"
        return [] if self._pin.fp16_layers else [f"its engine came out as FP32; {remedy}"]

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            with contextlib.closing(self._gpu), self._gpu.current():
                self._pipeline.close()


class _LaunchBuffers:
    """The buffers and events for one launch of the engine. Copies are asynchronous only from page-locked memory."""

    def __init__(self, input_shape: tuple[int, ...], output_shape: tuple[int, ...]) -> None:
        self.host_input = cuda.pagelocked_zeros(input_shape, np.float32)
        self.host_output = cuda.pagelocked_zeros(output_shape, np.float32)
        self.device_input = cuda.mem_alloc(self.host_input.nbytes)
        self.device_output = cuda.mem_alloc(self.host_output.nbytes)
        self.uploaded, self.computed = cuda.Event(), cuda.Event()


class _Pipeline:
    """Uploads, computes and downloads, each on its own stream. Every method needs the CUDA context to be current."""

    def __init__(self) -> None:
        self._streams: list[Any] = []
        self._buffers: list[_LaunchBuffers] = []

    def open(self, plan: bytes, batch: int) -> list[tuple[int, ...]]:
        """Returns the shapes of one launch's input and output."""
        self._runtime: Any = trt.Runtime(LOGGER)
        self._engine = succeeded(self._runtime.deserialize_cuda_engine(plan), "load the pinned engine")
        self._context = succeeded(self._engine.create_execution_context(), "make an execution context")
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        self._names = sorted(names, key=lambda name: self._engine.get_tensor_mode(name) != trt.TensorIOMode.INPUT)
        shapes = [tuple(self._engine.get_tensor_shape(name)) for name in self._names]
        self._rows = shapes[0][0]
        if shapes[1][:1] != (self._rows,) or min(shapes[1]) < 1:
            raise BackendError(f"the engine must give one output of a fixed size for each input, not {shapes[1]}")
        self._buffers = [_LaunchBuffers(*shapes) for _ in range(math.ceil(batch / self._rows))]
        self._streams = [cuda.Stream(), cuda.Stream(), cuda.Stream()]
        return shapes

    def run(self, batch: np.ndarray) -> np.ndarray:
        """A short batch leaves earlier samples in the rest of its last buffer. Their outputs are not returned."""
        starts = range(0, len(batch), self._rows)
        for index, start in enumerate(starts):
            self._launch(self._buffers[index], batch[start : start + self._rows])
        self._streams[-1].synchronize()
        return np.concatenate([buffers.host_output for buffers in self._buffers[: max(len(starts), 1)]])[: len(batch)]

    def _launch(self, buffers: _LaunchBuffers, samples: np.ndarray) -> None:
        upload, compute, download = self._streams
        buffers.host_input[: len(samples)] = samples
        cuda.memcpy_htod_async(buffers.device_input, buffers.host_input, upload)
        compute.wait_for_event(buffers.uploaded.record(upload))
        for name, memory in zip(self._names, (buffers.device_input, buffers.device_output)):
            succeeded(self._context.set_tensor_address(name, int(memory)), "bind a buffer")
        succeeded(self._context.execute_async_v3(compute.handle), "run a batch")
        download.wait_for_event(buffers.computed.record(compute))
        cuda.memcpy_dtoh_async(buffers.host_output, buffers.device_output, download)

    def close(self) -> None:
        """Waits for unfinished GPU work, then drops every reference, which is how both libraries free an object."""
        try:
            for index in range(len(self._streams)):
                self._streams[index].synchronize()
        finally:
            self._context = None  # in this order: a context needs its engine, and an engine its runtime
            self._engine = None
            self._runtime = None
            self._buffers, self._streams = [], []
