"""What holds along whole lines: those that a mask fills, and those that a band has given before."""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t, uint, ushort

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])

SLAB = cython.declare(Py_ssize_t, 16)
#: A line's fingerprint is of this many readings, of which a quarter must have changed for it to mean anything.
SAMPLES = cython.declare(Py_ssize_t, 24)
#: The longest buffer, in lines, whose repetition is noticed.
LONGEST_BUFFER = 64


def whole_lines(masks: Counts, lines: Py_ssize_t) -> list:
    """Returns, for each mask, a list of those among its first lines that have every column."""
    if lines > SLAB * masks.shape[1]:
        raise ValueError("the masks have too few lines")
    width, found = masks.shape[2], []
    for index in range(masks.shape[0]):
        found.append([])
        for top in range(0, lines, 16):
            columns: cython.pointer(cython.const[ushort]) = cython.address(masks[index, top // SLAB, 0])
            whole: ushort = columns[width // 2]  # the middle is the least likely to be fill
            for left in range(0, width, 64):
                if not whole:
                    break
                for column in range(left, min(left + 64, width)):
                    whole &= columns[column]
            for line in range(top, min(top + SLAB, lines)):
                if whole >> line - top & 1:
                    found[index].append(line)
    return found


def count_by_line(masks: Counts, lines: Py_ssize_t) -> np.ndarray:
    """Returns the number of pixels on each of the first lines of each mask."""
    if lines > SLAB * masks.shape[1]:
        raise ValueError("the masks have too few lines")
    result = np.zeros((masks.shape[0], lines), np.intc)
    pixels: cython.int[:, ::1] = result
    for index in range(masks.shape[0]):
        for top in range(0, lines, 16):
            columns: cython.pointer(cython.const[ushort]) = cython.address(masks[index, top // SLAB, 0])
            for left in range(0, masks.shape[2], 128):
                size = min(128, masks.shape[2] - left)
                some: ushort = 0
                every: ushort = 0xFFFF
                for i in range(size):
                    some, every = some | columns[left + i], every & columns[left + i]
                for row in range(min(SLAB, lines - top) if some else 0):
                    pixels[index, top + row] += size if every >> row & 1 else _count_bit(columns + left, size, row)
    return result


@cython.cfunc
@cython.inline
def _count_bit(columns: cython.pointer(cython.const[ushort]), size: Py_ssize_t, row: Py_ssize_t) -> ushort:
    bit: ushort = 1 << row
    count: ushort = 0
    for i in range(size):
        count += columns[i] & bit != 0
    return count


def find_periods(
    counts: Counts, still: Counts, first_line: Py_ssize_t, prints: cython.uint[:, ::1], periods: cython.uchar[:, ::1]
) -> bool:
    """Sets `periods` (bands, lines) to how many lines earlier each line was given, or 0. Returns whether any was.

    `prints` holds each band's last LONGEST_BUFFER fingerprints, by line, and is brought up to date.
    """
    bands, width, depth = counts.shape[1], counts.shape[2], prints.shape[1]
    if (still.shape[0], prints.shape[0], periods.shape[0], still.shape[2]) != (bands, bands, bands, width):
        raise ValueError("the counts, the masks and the results differ in shape")
    if periods.shape[1] > min(counts.shape[0], SLAB * still.shape[1]) or depth != 64 or first_line < 0:
        raise ValueError("there are too many lines, or too few fingerprints")
    columns = cython.declare(Py_ssize_t[24])
    marks = cython.declare(uint[16])
    anywhere: cython.bint = False
    for sample in range(SAMPLES):
        columns[sample] = (2 * sample + 1) * width // (2 * SAMPLES)
    for band in range(bands if width >= SAMPLES // 2 else 0):
        own: cython.p_uint = cython.address(prints[band, 0])
        for top in range(0, periods.shape[1], 16):
            size = min(SLAB, periods.shape[1] - top)
            _fingerprints(counts, top, size, band, columns, cython.address(still[band, top // SLAB, 0]), marks)
            for row in range(size):
                slot = (first_line + top + row) % depth
                periods[band, top + row] = _period(own, slot, marks[row]) if marks[row] else 0
                own[slot], anywhere = marks[row], anywhere or periods[band, top + row]
    return anywhere


@cython.cfunc
@cython.inline
def _fingerprints(
    counts: Counts,
    top: Py_ssize_t,
    size: Py_ssize_t,
    band: Py_ssize_t,
    columns: cython.pointer(Py_ssize_t),
    still: cython.pointer(cython.const[ushort]),
    marks: cython.p_uint,
) -> cython.void:
    changes = cython.declare(ushort[24])
    for sample in range(SAMPLES):
        changes[sample] = ~still[columns[sample]]
    for row in range(size):
        line: cython.pointer(cython.const[ushort]) = cython.address(counts[top + row, band, 0])
        mark: uint = 0
        changed: ushort = 0
        for sample in range(24):
            mark = mark * 69069 + line[columns[sample]]
        for sample in range(24):
            changed += changes[sample] >> row & 1
        marks[row] = mark | 1 if 4 * changed >= SAMPLES else 0


@cython.cfunc
@cython.inline
def _period(prints: cython.p_uint, slot: Py_ssize_t, mark: uint) -> Py_ssize_t:
    matches: uint = 0
    for index in range(64):
        matches += prints[index] == mark
    if matches:
        for period in range(1, 65):
            if prints[(slot - period) & 63] == mark:
                return period
    return 0
