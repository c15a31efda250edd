"""The loops that measure runs of fire and scar: their peaks, their surroundings and their radiance."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t

Bytes = cython.typedef(cython.const[cython.uchar][:, ::1])
Counts = cython.typedef(cython.const[cython.ushort][:, ::1])
Numbers = cython.typedef(cython.const[cython.int][::1])


def _check(lines: Py_ssize_t, width: Py_ssize_t, line: Numbers, column: Numbers, length: Numbers, count: Py_ssize_t):
    if line.shape[0] != count or column.shape[0] != count or length.shape[0] != count:
        raise ValueError("the runs' arrays differ in length")
    for run in range(count):
        if not (0 <= line[run] < lines and 0 <= column[run] <= width and 0 <= length[run] <= width - column[run]):
            raise ValueError("a run lies outside its plane")


def highest_bytes(plane: Bytes, line: Numbers, column: Numbers, length: Numbers, out: cython.uchar[:]) -> None:
    """Sets `out` to each run's greatest byte. A byte of 255 stands for none, and is the result only if all are."""
    _check(plane.shape[0], plane.shape[1], line, column, length, out.shape[0])
    highest: cython.uchar
    shifted: cython.uchar
    with cython.nogil:
        for run in range(out.shape[0]):
            highest = 0
            for pixel in range(column[run], column[run] + length[run]):
                shifted = plane[line[run], pixel] + 1  # 255 wraps round to the bottom
                highest = max(highest, shifted)
            out[run] = highest - 1


def highest_counts(plane: Counts, line: Numbers, column: Numbers, length: Numbers, out: cython.ushort[:]) -> None:
    """Sets `out` to each run's greatest count."""
    _check(plane.shape[0], plane.shape[1], line, column, length, out.shape[0])
    highest: cython.ushort
    with cython.nogil:
        for run in range(out.shape[0]):
            highest = 0
            for pixel in range(column[run], column[run] + length[run]):
                highest = max(highest, plane[line[run], pixel])
            out[run] = highest


def count_set(mask: Bytes, line: Numbers, column: Numbers, length: Numbers, out: cython.int[:]) -> None:
    """Sets `out` to the number of each run's pixels that are set in the mask."""
    _check(mask.shape[0], mask.shape[1], line, column, length, out.shape[0])
    total: cython.int
    with cython.nogil:
        for run in range(out.shape[0]):
            total = 0
            for pixel in range(column[run], column[run] + length[run]):
                total += mask[line[run], pixel] != 0
            out[run] = total


def mark_near(
    ground: Bytes,
    top: Py_ssize_t,
    width: Py_ssize_t,
    values: cython.uint,
    reach: Py_ssize_t,
    line: Numbers,
    column: Numbers,
    length: Numbers,
    near: cython.uchar[:],
) -> None:
    """Sets `near` for each run within `reach` pixels of ground whose value's bit is set in `values`.

    The first line of `ground` is line `top` in the runs' terms. Runs may lie outside it.
    """
    count: Py_ssize_t = near.shape[0]
    if line.shape[0] != count or column.shape[0] != count or length.shape[0] != count or width > ground.shape[1]:
        raise ValueError("the runs and the ground do not fit")
    row: Py_ssize_t
    pixel: Py_ssize_t
    with cython.nogil:
        for run in range(count):
            for row in range(max(line[run] - top - reach, 0), min(line[run] - top + reach + 1, ground.shape[0])):
                for pixel in range(max(column[run] - reach, 0), min(column[run] + length[run] + reach, width)):
                    near[run] |= (values >> (ground[row, pixel] & 31)) & 1


def excess_radiance(
    counts: Counts,
    reach: Py_ssize_t,
    radiance: cython.const[cython.float][::1],
    line: Numbers,
    column: Numbers,
    length: Numbers,
    out: cython.double[:],
) -> None:
    """Sets `out` to the sum of each run's radiance above its background. `counts` has `reach` more lines on each side.

    A pixel's background is the lower quartile of eight: those `reach` above and below it, and three at `reach` beyond
    each end of its run. With no reading among them, the run's sum is NaN. `radiance` holds each count's.
    """
    _check(counts.shape[0] - 2 * reach, counts.shape[1], line, column, length, out.shape[0])
    if reach < 0 or radiance.shape[0] != 65536:
        raise ValueError("the table of radiances needs every count")
    around = cython.declare(cython.ushort[8])
    found: cython.int
    total: cython.double
    row: Py_ssize_t
    pixel: Py_ssize_t
    step: Py_ssize_t
    unknown: cython.double = float("nan")
    with cython.nogil:
        for run in range(out.shape[0]):
            total, row = 0, line[run] + reach
            left, right = column[run] - reach, column[run] + length[run] - 1 + reach
            for pixel in range(column[run], column[run] + length[run]):
                found = 0
                for step in range(-1, 2):
                    if left >= 0:
                        found = _insert(around, found, counts[row + step * reach, left])
                    if right < counts.shape[1]:
                        found = _insert(around, found, counts[row + step * reach, right])
                    if step:
                        found = _insert(around, found, counts[row + step * reach, pixel])
                total += max(radiance[counts[row, pixel]] - radiance[around[found // 4]], 0) if found else unknown
            out[run] = total


@cython.cfunc
@cython.nogil
@cython.inline
@cython.exceptval(check=False)
def _insert(ordered: cython.pointer(cython.ushort), size: cython.int, count: cython.ushort) -> cython.int:
    """Adds a count to an ascending list, unless it is fill, and returns the list's size."""
    if count == 0:
        return size
    place: cython.int = size
    while place and ordered[place - 1] > count:
        ordered[place] = ordered[place - 1]
        place -= 1
    ordered[place] = count
    return size + 1
