"""The real process: its memory, and the signal that asks it to stop."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import re
import resource
import signal
import sys
import threading
from pathlib import Path
from typing import Iterator

LINUX = sys.platform == "linux"
MEMORY_MEASURE = "VmHWM" if LINUX else "ru_maxrss (portable; it may include the parent's peak)"
_STATUS = Path("/proc/self/status")
_CLEAN_LIBRARY_MAPPING = re.compile(rb"^(\w+)-(\w+) r-.p .*\.so[.\d]*\n(?:[A-Z].*\n)*?Anonymous: +0 kB", re.MULTILINE)
_MALLOC_OPTIONS = ((-1, 16 << 20), (-3, 4 << 20), (-8, 1))  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX
_PR_SET_PDEATHSIG = 1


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


def tune_allocator() -> None:
    """Has glibc's malloc keep what a block frees, in one arena. Otherwise page faults cost more than the gate does."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        for option, value in _MALLOC_OPTIONS:
            libc.mallopt(option, value)


def release_start_up_pages() -> None:
    """Unmaps the unmodified pages of shared libraries. Only start-up touches half; the rest come back on use."""
    libc = ctypes.CDLL(None)
    for start, end in _CLEAN_LIBRARY_MAPPING.findall(Path("/proc/self/smaps").read_bytes()) if LINUX else ():
        size = int(end, 16) - int(start, 16)
        libc.madvise(ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


def end_with_parent(parent: int) -> None:
    """On Linux, a kill of the parent kills this process too, so that the same command can resume at once."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """An event that SIGTERM and SIGINT set. Only the main thread can catch them."""
    stop = threading.Event()
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
