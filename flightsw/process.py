"""The real process: its memory, and the signal that asks it to stop."""

from __future__ import annotations

import contextlib
import resource
import signal
import sys
import threading
from pathlib import Path
from typing import Iterator

LINUX = sys.platform == "linux"
MEMORY_MEASURE = "VmHWM" if LINUX else "ru_maxrss (portable; it may include the parent's peak)"
_STATUS = Path("/proc/self/status")


def memory_mib() -> tuple[float, float]:
    """Resident memory now, and its peak."""
    if LINUX:
        status = _STATUS.read_bytes()
        now, peak = (int(status.partition(key)[2][:24].split()[0]) / 1024 for key in (b"VmRSS:", b"VmHWM:"))
        return now, peak
    import psutil

    return psutil.Process().memory_info().rss / 2**20, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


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
