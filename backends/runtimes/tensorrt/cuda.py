"""The TensorRT logger and the CUDA context, which both building and running an engine need."""

from __future__ import annotations

import collections
import contextlib
import traceback
from typing import Any, Callable, Iterator, TypeVar

from backends import BackendError

try:
    import pycuda.driver as cuda
    import tensorrt as trt
except ImportError as error:
    raise BackendError(f"the tensorrt backend cannot start: {error}; run deploy/xavier_nx/install.sh") from None

T = TypeVar("T")
OLDEST, FIRST_UNSUPPORTED = (8, 5), (11, 0)  # 11 drops the FP16 flag and per-layer precision


class _Logger(trt.ILogger):
    """Keeps errors for our own messages: most TensorRT calls fail by returning None or False."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.errors: collections.deque[str] = collections.deque(maxlen=3)
        self.on_message: Callable[[], None] | None = None

    def log(self, severity: Any, message: str) -> None:
        if self.on_message:
            self.on_message()
        if int(severity) <= int(trt.ILogger.Severity.ERROR):
            self.errors.append(" ".join(message.split()))


LOGGER = _Logger()


def succeeded(result: T, action: str) -> T:
    """Returns the result of a TensorRT call, or raises BackendError with the logged errors if the call failed."""
    if result is None or result is False:
        raise BackendError(f"TensorRT could not {action}: {'; '.join(LOGGER.errors) or 'it gave no reason'}")
    return result


class Gpu:
    """The first GPU's primary context, which TensorRT and every worker share. Used on one thread."""

    def __init__(self) -> None:
        self.tensorrt: str = trt.__version__
        if not OLDEST <= tuple(map(int, self.tensorrt.split(".")[:2])) < FIRST_UNSUPPORTED:
            raise BackendError(f"TensorRT {self.tensorrt} is not supported; install 8.5 to 10")
        try:
            cuda.init()
            device = cuda.Device(0)
            self.name = "{} (compute capability {}.{})".format(device.name(), *device.compute_capability())
            self._context = device.retain_primary_context()
        except cuda.Error as error:
            raise BackendError(f"no usable GPU: {error}; on a Jetson, join the video group") from None
        trt.init_libnvinfer_plugins(LOGGER, "")  # InstanceNormalization is a plugin in 8.5

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Makes the context current for one block. pycuda aborts the process if a thread ends with it current."""
        try:
            self._context.push()
            try:
                yield
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)  # or GPU objects in its frames would outlive the context
                raise
            finally:
                cuda.Context.pop()
        except cuda.Error as error:
            raise BackendError(f"the GPU failed: {error}") from None

    def close(self) -> None:
        self._context.detach()
