"""Measures and tunes the real process's memory."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import resource
import sys
from pathlib import Path
from typing import Iterator

MIB = 1 << 20
#: Within this of its budget the process is near the limit, so a plan leaves it free.
HEADROOM_MIB = 0.5
LINUX = sys.platform == "linux"
MEMORY_MEASURE = "VmHWM" if LINUX else "ru_maxrss (portable; it may include the parent's peak)"
_STATUS = Path("/proc/self/status")
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
#: M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX, and M_MXFAST, whose unmerged scraps would split the heap.
_MALLOC_OPTIONS = ((-1, 16 << 20), (-3, 4 << 20), (-8, 1), (1, 0))


def memory_mib() -> tuple[float, float]:
    """Resident memory now, and its peak."""
    if LINUX:
        status = _STATUS.read_bytes()
        now, peak = (int(status.partition(key)[2][:24].split()[0]) / 1024 for key in (b"VmRSS:", b"VmHWM:"))
        return now, peak
    import psutil

    return psutil.Process().memory_info().rss / 2**20, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def may_have_peaked_over(limit_mib: float) -> bool:
    """A cheap first test: ru_maxrss is at least the peak, give or take the kernel's batching."""
    return not LINUX or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 > limit_mib - 1


@contextlib.contextmanager
def settled_heap() -> Iterator[None]:
    """Returns start-up's freed heap to the system, and hides the rest from the collector, so that it stays quick."""
    trim_heap()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def empty_free_lists() -> None:
    """Frees the spare tuples and lists that Python keeps, which would creep up by over half a MiB in a pass."""
    gc.collect()


def tune_allocator() -> None:
    """Has glibc's malloc keep what a block frees, in one arena. Otherwise page faults cost more than the gate does."""
    for option, value in _MALLOC_OPTIONS if _IS_GLIBC else ():
        _LIBC.mallopt(option, value)


def trim_heap() -> None:
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)


def reset_peak() -> None:
    """Frees what earlier work left and starts the peak afresh, so that each pass answers for its own memory."""
    gc.collect()
    trim_heap()
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_bytes(b"5")
