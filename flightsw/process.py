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
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_PR_SET_PDEATHSIG = 1


def memory_mib() -> tuple[float, float]:
    """Resident memory now, and its peak."""
    if LINUX:
        status = _STATUS.read_bytes()
        now, peak = (int(status.partition(key)[2][:24].split()[0]) / 1024 for key in (b"VmRSS:", b"VmHWM:"))
        return now, peak
    import psutil

    return psutil.Process().memory_info().rss / 2**20, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def settle_memory() -> None:
    """Between start-up and the first line, on Linux.

    Unmaps the unmodified pages of shared libraries. Only start-up touches some 15 MiB of them; the rest come back on
    use. Then has malloc keep what a block frees, since otherwise page faults cost more than the gate does.
    """
    if not LINUX:
        return
    libc = ctypes.CDLL(None)
    for start, end in _CLEAN_LIBRARY_MAPPING.findall(Path("/proc/self/smaps").read_bytes()):
        size = int(end, 16) - int(start, 16)
        libc.madvise(ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
    if hasattr(libc, "malloc_trim"):  # glibc
        libc.malloc_trim(0)
        libc.mallopt(_M_TRIM_THRESHOLD, 16 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)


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
