"""Keeps resident memory from depending on how the large libraries came into the page cache.

A file that has just been installed, copied or scanned may be cached in folios of up to 2 MiB, and recent kernels map a
whole folio when one byte of it is used. That adds up to 7 MiB to the process, none of which it reads. So before such a
library is loaded its cached copy is dropped, and the loader reads it afresh in single pages. Nothing is ever unmapped:
each page that the process maps is counted. A folio that another process has mapped stays as it is.
"""

from __future__ import annotations

import contextlib
import importlib.util
import mmap
import os
from pathlib import Path

from flightsw.base.memory import LINUX

#: For each package, those of its libraries that flight loads and that run to megabytes.
_LIBRARIES = {
    "numpy": ("*core/_multiarray_umath*.so", "../numpy.libs/lib*blas*", "../numpy.libs/libgfortran*"),
    "ai_edge_litert": ("libpywrap_litert_common.so", "libLiteRt.so"),
    "tflite_runtime": ("_pywrap_tensorflow_interpreter_wrapper.so",),
}
_PROBES = 8
_FAULT_AROUND_KIB = 64  # what the kernel maps at a fault among single pages


def drop_large_folios() -> None:
    """Call it before NumPy is imported. A library that is cached in single pages is left alone."""
    for package, patterns in _LIBRARIES.items() if LINUX else ():
        spec = importlib.util.find_spec(package)
        folders = (spec and spec.submodule_search_locations) or ()
        for library in (path for folder in folders for pattern in patterns for path in Path(folder).glob(pattern)):
            with contextlib.suppress(OSError, ValueError), library.open("rb", buffering=0) as file:
                if mapped_per_fault_kib(file.fileno()) > 1.5 * _FAULT_AROUND_KIB:
                    with contextlib.suppress(OSError):
                        os.fdatasync(file.fileno())  # pages that are not yet on the disk cannot be dropped
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def mapped_per_fault_kib(descriptor: int) -> float:
    """Maps the file, and returns the mean growth in resident memory from reading one byte of it."""
    with mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) as view:
        before_kib = _resident_kib()
        for probe in range(_PROBES):
            view[len(view) * (2 * probe + 1) // (2 * _PROBES)]
        return (_resident_kib() - before_kib) / _PROBES


def _resident_kib() -> int:
    """This figure is exact, where that in /proc/self/status may lag."""
    return int(Path("/proc/self/smaps_rollup").read_bytes().partition(b"Rss:")[2].split()[0])
