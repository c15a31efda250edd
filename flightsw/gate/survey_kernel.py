"""The one look that every reading gets. `counts` is (lines, bands, width), and each result is (bands, slabs, width)."""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t, ushort
from cython.cimports.libc.string import memcpy, memset

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])
Survey = cython.typedef(cython.ushort[:, :, :, ::1])  # LOWEST, HIGHEST and FILL
Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))

LOWEST = cython.declare(Py_ssize_t, 0)
HIGHEST = cython.declare(Py_ssize_t, 1)
FILL = cython.declare(Py_ssize_t, 2)
SLAB = cython.declare(Py_ssize_t, 16)
CHUNK = cython.declare(Py_ssize_t, 512)
BITS = cython.declare(ushort[16], [1 << row for row in range(16)])


def survey(
    counts: Counts, line_above: cython.const[cython.ushort][:, ::1], found: Survey, still: cython.ushort[:, :, ::1]
) -> None:
    """Finds each column's extremes in each slab, and masks of its fill and of the counts equal to the one above."""
    lines, bands, width = counts.shape[0], counts.shape[1], counts.shape[2]
    _check_survey(counts, found)
    if still.shape[0] != bands or still.shape[1] != found.shape[2] or still.shape[2] != width:
        raise ValueError("the masks do not fit the counts")
    if line_above.shape[0] != bands or line_above.shape[1] != width:
        raise ValueError("the line above does not fit the counts")
    rows = cython.declare(Line[17])  # the line above a slab, and then its own
    with cython.nogil:
        for slab in range(found.shape[2]):
            top = slab * SLAB
            present: ushort = (1 << min(lines - top, SLAB)) - 1
            for band in range(bands):
                rows[0] = cython.address(counts[top - 1, band, 0]) if top else cython.address(line_above[band, 0])
                for row in range(SLAB):  # a short slab repeats its last line, which changes no extreme
                    rows[1 + row] = cython.address(counts[min(top + row, lines - 1), band, 0])
                for chunk in range((width + CHUNK - 1) // CHUNK):
                    left, size = chunk * CHUNK, min(CHUNK, width - chunk * CHUNK)
                    lowest: cython.p_ushort = cython.address(found[LOWEST, band, slab, left])
                    highest: cython.p_ushort = cython.address(found[HIGHEST, band, slab, left])
                    fill: cython.p_ushort = cython.address(found[FILL, band, slab, left])
                    if _survey_chunk(
                        rows, left, size, present, lowest, highest, cython.address(still[band, slab, left])
                    ):
                        memset(fill, 0, 2 * size)
                    else:
                        _mark_fill(rows + 1, left, size, present, lowest, highest, fill)


@cython.cfunc
@cython.nogil
def _survey_chunk(
    rows: cython.pointer(Line),
    left: Py_ssize_t,
    size: Py_ssize_t,
    present: ushort,
    lowest: cython.p_ushort,
    highest: cython.p_ushort,
    still: cython.p_ushort,
) -> ushort:
    """Returns the least count of all. The results start in local arrays, which the compiler knows to lie apart."""
    found = cython.declare(ushort[512][3])
    least_of_all: ushort = 65535
    for i in range(size):
        below: ushort = rows[16][left + i]
        least: ushort = below
        greatest: ushort = below
        same: ushort = 0
        for row in range(15, 0, -1):
            count: ushort = rows[row][left + i]
            least, greatest = min(least, count), max(greatest, count)
            same = _with_bit(same, BITS[row], count == below)
            below = count
        found[0][i], found[1][i], found[2][i] = (
            least,
            greatest,
            _with_bit(same, BITS[0], rows[0][left + i] == below) & present,
        )
        least_of_all = min(least_of_all, least)
    memcpy(lowest, found[0], 2 * size)
    memcpy(highest, found[1], 2 * size)
    memcpy(still, found[2], 2 * size)
    return least_of_all


@cython.cfunc
@cython.nogil
@cython.inline
def _with_bit(bits: ushort, bit: ushort, holds: cython.bint) -> ushort:
    """Sets or clears one bit, in the form that the compiler knows as a single vector instruction."""
    ones: ushort = 0xFFFF if holds else 0
    return bits ^ (bits ^ ones) & bit


@cython.cfunc
@cython.nogil
def _mark_fill(
    rows: cython.pointer(Line),
    left: Py_ssize_t,
    size: Py_ssize_t,
    present: ushort,
    lowest: Line,
    highest: Line,
    fill: cython.p_ushort,
) -> cython.void:
    """The extremes settle most columns. Only those with both fill and readings need a second look."""
    mixed = cython.declare(ushort[516])
    words = cython.declare(cython.ulonglong[1])
    memset(mixed + size, 0, 8)
    for i in range(size):
        fill[i] = present if highest[i] == 0 else 0
    for i in range(size):
        least, greatest = lowest[i], highest[i]
        mixed[i] = greatest if least == 0 else 0
    start: Py_ssize_t = 0
    while start < size:
        memcpy(words, mixed + start, 8)
        if words[0]:
            end = min(start + 32, size)
            for i in range(start, end):
                bits: ushort = 0
                for row in range(15, -1, -1):
                    bits = _with_bit(bits, BITS[row], rows[row][left + i] == 0)
                mixed[i] = bits & present
            memcpy(fill + start, mixed + start, 2 * (end - start))
        start += 32 if words[0] else 4


def survey_again(counts: Counts, band: Py_ssize_t, edges: cython.const[cython.int][::1], found: Survey) -> None:
    """Surveys one band anew in the columns of some runs, whose readings have been replaced."""
    _check_survey(counts, found)
    done: cython.uchar[:, ::1] = np.zeros((found.shape[2], found.shape[3]), np.uint8)
    for run in range(edges.shape[0] // 2):
        own_line, left, right = edges[2 * run] >> 16, edges[2 * run] & 0xFFFF, edges[2 * run + 1] & 0xFFFF
        if not (0 <= band < counts.shape[1] and 0 <= own_line < counts.shape[0] and right <= counts.shape[2]):
            raise ValueError("the band or the runs do not fit the counts")
        slab = own_line // SLAB
        for column in range(left, right):
            if not done[slab, column]:
                least: ushort = 65535
                greatest: ushort = 0
                fill: ushort = 0
                for line in range(slab * SLAB, min((slab + 1) * SLAB, counts.shape[0])):
                    count = counts[line, band, column]
                    least, greatest, fill = min(least, count), max(greatest, count), fill | (count == 0) << line % SLAB
                found[LOWEST, band, slab, column], found[HIGHEST, band, slab, column] = least, greatest
                found[FILL, band, slab, column], done[slab, column] = fill, 1


def sample(counts: Counts, bands: list, step: Py_ssize_t, samples: cython.ushort[:, :, ::1]) -> None:
    """Writes every `step`-th line and column of some bands."""
    lines, width = samples.shape[0], samples.shape[2]
    if step < 1 or (lines - 1) * step >= counts.shape[0] or not 0 <= (width - 1) * step < counts.shape[2]:
        raise ValueError("the samples do not fit the counts")
    for index in range(samples.shape[1]):
        band: Py_ssize_t = range(counts.shape[1])[bands[index]]
        for line in range(lines):
            source: Line = cython.address(counts[line * step, band, 0])
            target: cython.p_ushort = cython.address(samples[line, index, 0])
            if step == 4:  # the usual step, spelt out so that it vectorises
                for i in range(width):
                    target[i] = source[4 * i]
            else:
                for i in range(width):
                    target[i] = source[step * i]


@cython.cfunc
@cython.exceptval(-1)
def _check_survey(counts: Counts, found: Survey) -> cython.int:
    if found.shape[0] != 3 or found.shape[1] != counts.shape[1] or not 0 < found.shape[3] == counts.shape[2]:
        raise ValueError("the survey does not fit the counts")
    if found.shape[2] != (counts.shape[0] + SLAB - 1) // SLAB:
        raise ValueError("the survey does not fit the counts")
    return 0
