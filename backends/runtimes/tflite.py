"""TFLite on XNNPACK, through ai-edge-litert or its predecessor tflite-runtime."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
import threading
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from backends import BackendError
from backends.runtimes import RUNTIMES, Preparation, Tensor, import_library

_FIRST_MODEL = threading.Lock()  # taken for good by the first model of the process


def prepare(model: Path, batch: int, preparation: Preparation) -> Iterator[tuple[Path, bytes]]:
    """Yields no files: TFLite runs the model as it is."""
    return iter(())


@contextlib.contextmanager
def _without_first_notice() -> Iterator[None]:
    """Hides the library's one-time notice on standard error that XNNPACK is in use, which may be untrue."""
    if not _FIRST_MODEL.acquire(blocking=False) or sys.__stderr__ is None:
        yield
        return
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


class Model:
    def __init__(self, model: Path, batch: int) -> None:
        self._package = next(name for name in RUNTIMES["tflite"].packages if importlib.util.find_spec(name))
        if self._package == "tflite_runtime" and not np.__version__.startswith("1."):  # its import prints a traceback
            remedy = "install ai-edge-litert, or run: pip install 'numpy<2'"
            raise BackendError(f"tflite-runtime does not work with NumPy {np.__version__}; {remedy}")
        runtime = import_library("tflite", f"{self._package}.interpreter")
        try:
            self._interpreter = interpreter = runtime.Interpreter(model_path=str(model), num_threads=1)
            (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
            if source["shape"][0] != batch:
                interpreter.resize_tensor_input(source["index"], [batch, *source["shape"][1:]])
            with _without_first_notice():
                interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            cause = " ".join(str(error).split())
            raise BackendError(
                f"TFLite cannot load {model} with one input, one output and a batch of {batch}: {cause}"
            ) from None
        self._write, self._read = interpreter.tensor(source["index"]), interpreter.tensor(result["index"])
        self.input, self.output = _tensor(source), _tensor(result)

    def run(self, batch: np.ndarray) -> np.ndarray:
        self._write()[: len(batch)] = batch
        self._interpreter.invoke()
        return self._read()[: len(batch)].copy()

    def describe(self) -> dict[str, object]:
        slow_ops = self._undelegated_ops()
        return {
            "runtime": self._package.replace("_", "-"),
            "version": importlib.import_module(self._package).__version__,
            "delegate": "XNNPACK" if slow_ops is not None else None,
            "undelegated_ops": slow_ops,
            "accelerated": slow_ops == [],
            "warnings": [] if slow_ops == [] else [self._slow_ops_warning(slow_ops)],
        }

    def _slow_ops_warning(self, ops: list[str] | None) -> str:
        what = f"{len(ops)} of its ops ({', '.join(sorted(set(ops)))}) run" if ops else "all of it runs"
        old_runtime = self._package == "tflite_runtime"
        remedy = (
            "install ai-edge-litert, on a 64-bit system" if old_runtime else "export it with ops that XNNPACK takes"
        )
        return f"{what} outside XNNPACK, which is slower; {remedy}"

    def _undelegated_ops(self) -> list[str] | None:
        """Returns the ops that run outside XNNPACK, or None if all do.

        It walks the graph back from the output, because the runtime logs that XNNPACK is in use even when it is not.
        """
        ops = self._interpreter._get_ops_details()
        delegates = [op for op in ops if op["op_name"] == "DELEGATE"]
        if not delegates:
            return None
        producers = {int(tensor): op for op in ops for tensor in op["outputs"]}  # a delegate replaces its ops
        wanted, seen = [self._interpreter.get_output_details()[0]["index"]], {}
        while wanted:
            op = producers.get(int(wanted.pop()))
            if op is not None and op["index"] not in seen:
                seen[op["index"]] = op["op_name"]
                wanted.extend(op["inputs"])
        return sorted(name for name in seen.values() if name != "DELEGATE")

    def close(self) -> None:
        self._interpreter = self._write = self._read = None


def _tensor(details: dict[str, Any]) -> Tensor:
    scale, zero_point = details["quantization"]
    return Tensor(
        tuple(map(int, details["shape"][1:])), np.dtype(details["dtype"]), float(scale) or 1.0, int(zero_point)
    )
