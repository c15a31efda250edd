"""The per-pixel loops of conditioning."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t

Counts = cython.typedef(cython.const[cython.ushort][:, ::1])
Mask = cython.typedef(cython.uchar[:, ::1])


def keep_present(counts: Counts, mask: Mask) -> None:
    """Clears `mask` wherever `counts` is fill."""
    lines: Py_ssize_t = mask.shape[0]
    width: Py_ssize_t = mask.shape[1]
    if counts.shape[0] != lines or counts.shape[1] != width:
        raise ValueError("the counts and the mask differ in shape")
    with cython.nogil:
        for line in range(lines):
            for column in range(width):
                mask[line, column] &= counts[line, column] != 0
