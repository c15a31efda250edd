"""The loops that read the counts of runs of fire. The lines of `counts` wrap round, and runs start at `first_line`."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t
from cython.cimports.libc.math import NAN

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # line, band, column
Edges = cython.typedef(cython.const[cython.int][::1])


def highest_counts(
    counts: Counts, first_line: Py_ssize_t, bands: list, edges: Edges, peaks: cython.int[:, ::1]
) -> None:
    """Sets each row of `peaks` to each run's greatest count in one of the bands."""
    for row in range(peaks.shape[0]):
        band: Py_ssize_t = bands[row]
        _check(counts, first_line, band, edges, peaks.shape[1])
        for run in range(peaks.shape[1]):
            line = first_line + (edges[2 * run] >> 16)
            peaks[row, run] = 0
            for column in range(edges[2 * run] & 0xFFFF, edges[2 * run + 1] & 0xFFFF):
                peaks[row, run] = max(peaks[row, run], counts[line, band, column])


def excess_radiance(
    counts: Counts,
    first_line: Py_ssize_t,
    band: Py_ssize_t,
    edges: Edges,
    reach: Py_ssize_t,
    radiance: cython.const[cython.float][::1],
    excess: cython.double[::1],
) -> None:
    """Sets `excess` to the sum of each run's radiance above its background. `radiance` holds each count's.

    A pixel's background is the lower quartile of eight: those `reach` above and below it, and three at `reach` beyond
    each end of its run. With no reading among them, the run's sum is NaN.
    """
    _check(counts, first_line, band, edges, excess.shape[0])
    depth = counts.shape[0]
    if not 0 <= reach <= depth or radiance.shape[0] != 65536:
        raise ValueError("the reach is too long, or the table of radiances lacks a count")
    around = cython.declare(cython.ushort[8])
    step: Py_ssize_t
    for run in range(excess.shape[0]):
        line, start, end = first_line + (edges[2 * run] >> 16), edges[2 * run] & 0xFFFF, edges[2 * run + 1] & 0xFFFF
        total: cython.double = 0
        for column in range(start, end):
            found: cython.int = 0
            for step in range(-1, 2):
                row = (line + step * reach + depth) % depth
                if start - reach >= 0:
                    found = _insert(around, found, counts[row, band, start - reach])
                if end - 1 + reach < counts.shape[2]:
                    found = _insert(around, found, counts[row, band, end - 1 + reach])
                if step:
                    found = _insert(around, found, counts[row, band, column])
            total += max(radiance[counts[line, band, column]] - radiance[around[found // 4]], 0) if found else NAN
        excess[run] = total


@cython.cfunc
@cython.exceptval(-1)
def _check(counts: Counts, first_line: Py_ssize_t, band: Py_ssize_t, edges: Edges, runs: Py_ssize_t) -> cython.int:
    if edges.shape[0] != 2 * runs or not 0 <= band < counts.shape[1]:
        raise ValueError("there must be one result for each run, and such a band")
    for index in range(edges.shape[0]):
        if not (0 <= first_line + (edges[index] >> 16) < counts.shape[0] and edges[index] & 0xFFFF <= counts.shape[2]):
            raise ValueError("a run lies outside the counts")
    return 0


@cython.cfunc
@cython.inline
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
