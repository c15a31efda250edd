"""Replaces some readings of one band. `counts` is (lines, bands, width), and the runs count lines from its first."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, ushort

Counts = cython.typedef(cython.ushort[:, :, ::1])
Edges = cython.typedef(cython.const[cython.int][::1])


def overwrite(counts: Counts, band: Py_ssize_t, edges: Edges, count: ushort) -> None:
    _check(counts, band, edges)
    for run in range(edges.shape[0] // 2):
        for column in range(edges[2 * run] & 0xFFFF, edges[2 * run + 1] & 0xFFFF):
            counts[edges[2 * run] >> 16, band, column] = count


def replace_fill(counts: Counts, band: Py_ssize_t, edges: Edges, count: ushort) -> None:
    _check(counts, band, edges)
    for run in range(edges.shape[0] // 2):
        for column in range(edges[2 * run] & 0xFFFF, edges[2 * run + 1] & 0xFFFF):
            counts[edges[2 * run] >> 16, band, column] = counts[edges[2 * run] >> 16, band, column] or count


def estimate(counts: Counts, band: Py_ssize_t, edges: Edges) -> None:
    """Gives each run the median of the two readings on either side, so that a hot pixel beside it does not spread.

    Where there are fewer, it takes the mean of the nearest on each side. With none, it becomes fill.
    """
    overwrite(counts, band, edges, 0)
    for run in range(edges.shape[0] // 2):
        line, left, right = edges[2 * run] >> 16, edges[2 * run] & 0xFFFF, edges[2 * run + 1] & 0xFFFF
        before, after = _at(counts, line, band, left - 1), _at(counts, line, band, right)
        far_before, far_after = _at(counts, line, band, left - 2), _at(counts, line, band, right + 1)
        lowest = min(before, after, far_before, far_after)
        if lowest:
            count = (before + after + far_before + far_after - lowest - max(before, after, far_before, far_after)) // 2
        elif before and after:
            count = (before + after) // 2
        else:
            count = before + after
        for column in range(left, right):
            counts[line, band, column] = count


@cython.cfunc
@cython.inline
def _at(counts: Counts, line: Py_ssize_t, band: Py_ssize_t, column: Py_ssize_t) -> cython.int:
    return counts[line, band, column] if 0 <= column < counts.shape[2] else 0


@cython.cfunc
@cython.exceptval(-1)
def _check(counts: Counts, band: Py_ssize_t, edges: Edges) -> cython.int:
    if not 0 <= band < counts.shape[1]:
        raise ValueError("there is no such band")
    for index in range(edges.shape[0]):
        if not (0 <= edges[index] >> 16 < counts.shape[0] and edges[index] & 0xFFFF <= counts.shape[2]):
            raise ValueError("the runs do not fit the counts")
    return 0
