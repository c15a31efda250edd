"""Compares the fine detail of two bands in one patch of ground, at each of some displacements."""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t, double, short
from cython.cimports.libc.math import sqrt

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # line, band, column; the lines wrap round
Detail = cython.typedef(cython.const[cython.short][:, ::1])
Signs = cython.typedef(cython.pointer(cython.const[cython.short]))


def detail(counts: Counts, band: Py_ssize_t, top: Py_ssize_t, left: Py_ssize_t, lines: Py_ssize_t, width: Py_ssize_t):
    """Returns the sign of the difference between the diagonals of each square of four readings.

    That leaves out the stripes of lines and of columns. Fill counts as level.
    """
    if not (
        0 <= band < counts.shape[1] and top >= 0 and 0 <= left <= counts.shape[2] - width and min(lines, width) > 1
    ):
        raise ValueError("the patch does not fit the counts")
    result = np.empty((lines - 1, width - 1), np.short)
    signs: short[:, ::1] = result
    for line in range(lines - 1):
        upper = cython.address(counts[(top + line) % counts.shape[0], band, left])
        lower = cython.address(counts[(top + line + 1) % counts.shape[0], band, left])
        for i in range(width - 1):
            twist: cython.int = upper[i] - upper[i + 1] - lower[i] + lower[i + 1]
            signs[line, i] = (twist > 0) - (twist < 0) if min(upper[i], upper[i + 1], lower[i], lower[i + 1]) else 0
    return result


def agreement(one: Detail, other: Detail, most_lines: Py_ssize_t, most_columns: Py_ssize_t) -> np.ndarray:
    """Returns their agreement, in standard deviations of chance, with `other` displaced by each number of lines and
    columns from minus the most to the most."""
    lines, width = one.shape[0], one.shape[1]
    if (other.shape[0], other.shape[1]) != (lines, width) or not (
        0 <= most_lines < lines and 0 <= most_columns < width
    ):
        raise ValueError("the patches differ in shape, or are smaller than the displacements")
    result = np.empty((2 * most_lines + 1, 2 * most_columns + 1))
    scores: double[:, ::1] = result
    down: Py_ssize_t
    across: Py_ssize_t
    for down in range(-most_lines, most_lines + 1):
        for across in range(-most_columns, most_columns + 1):
            shift: Py_ssize_t = down * width + across  # the few readings that this wraps round are harmless
            first: Py_ssize_t = max(-shift, 0)
            size: Py_ssize_t = lines * width - max(shift, -shift)
            total = _dot(cython.address(one[0, 0]) + first, cython.address(other[0, 0]) + first + shift, size)
            scores[down + most_lines, across + most_columns] = total / sqrt(size)
    return result


@cython.cfunc
def _dot(one: Signs, other: Signs, size: Py_ssize_t) -> cython.int:
    total: cython.int = 0
    for i in range(size):
        total += one[i] * other[i]
    return total
