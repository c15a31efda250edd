"""Masks, which are how a gate holds pixels while it works, and their conversion to and from runs.

A mask is uint16 (slabs, width). A slab is 16 lines, and bit n of a column's number stands for its nth line.
"""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t, ushort
from cython.cimports.libc.stdlib import calloc, free, malloc
from cython.cimports.libc.string import memset

FixedMasks = cython.typedef(cython.const[cython.ushort][:, :, ::1])
Edges = cython.typedef(cython.const[cython.int][::1])
Numbers = cython.typedef(cython.pointer(cython.const[cython.ushort]))
#: A place on the first line of a slab, and the bits of the lines on which a run starts or ends in its column.
Flip = cython.struct(place=cython.int, lines=cython.int)

SLAB_LINES = 16
SLAB = cython.declare(cython.int, 16)


def mark(edges: Edges, masks: cython.ushort[:, :, ::1], lines: Py_ssize_t) -> None:
    """Makes the first mask that of some runs. It marks where each run starts and ends, and then sweeps across."""
    width = masks.shape[2]
    if not (masks.shape[0] and width and 0 < lines <= SLAB * masks.shape[1]):
        raise ValueError("there is no mask for that many lines")
    memset(cython.address(masks[0, 0, 0]), 0, 2 * masks.shape[1] * width)
    for index in range(edges.shape[0]):
        line, column = edges[index] >> 16, edges[index] & 0xFFFF
        if not (0 <= line < lines and column <= width):
            raise ValueError("the runs do not fit the counts")
        if column < width:
            masks[0, line // SLAB, column] ^= 1 << line % SLAB
    for slab in range(masks.shape[1]):
        _sweep(cython.address(masks[0, slab, 0]), width)


@cython.cfunc
def _sweep(flips: cython.p_ushort, width: Py_ssize_t) -> cython.void:
    inside: ushort = 0
    for left in range(0, width, 128):
        group, size = flips + left, min(128, width - left)
        if not _all_equal(group, size, 0):
            for i in range(size):
                inside ^= group[i]
                group[i] = inside
        elif inside:
            for i in range(size):
                group[i] = inside


def edges_of(masks: FixedMasks, chosen, but=()) -> np.ndarray:
    """Returns the edges of the runs of the chosen masks together, less those in `but`.

    It counts the edges of each line, and then puts them in place.
    """
    slabs, width = masks.shape[1], masks.shape[2]
    if not (0 < slabs <= 2047 and 0 < width <= 65535):
        raise ValueError("the mask is empty, or too large for runs")
    index: Py_ssize_t
    for index in (*chosen, *but):
        if not 0 <= index < masks.shape[0]:
            raise ValueError("there is no such mask")
    flips = cython.cast(cython.pointer(Flip), malloc(slabs * (width + 1) * cython.sizeof(Flip)))
    slots = cython.cast(cython.p_int, calloc(SLAB * slabs + 1, cython.sizeof(cython.int)))
    joined = cython.cast(cython.p_ushort, malloc(2 * width))
    try:
        if not (flips and slots and joined):
            raise MemoryError
        count: Py_ssize_t = 0
        for slab in range(slabs):
            memset(joined, 0, 2 * width)
            for index in chosen:
                columns: Numbers = cython.address(masks[index, slab, 0])
                for column in range(width):
                    joined[column] |= columns[column]
            for index in but:
                columns = cython.address(masks[index, slab, 0])
                for column in range(width):
                    joined[column] &= ~columns[column]
                if _all_equal(joined, width, 0):
                    break
            count += _find_flips(joined, width, SLAB * slab, flips + count)
        _move_slots(flips, count, slots + 1, cython.NULL)
        for line in range(SLAB * slabs):
            slots[line + 1] += slots[line]
        result = np.empty(slots[SLAB * slabs], np.intc)
        if count:
            edges: cython.int[::1] = result
            _move_slots(flips, count, slots, cython.address(edges[0]))
        return result
    finally:
        free(flips)
        free(slots)
        free(joined)


@cython.cfunc
def _find_flips(columns: Numbers, width: Py_ssize_t, top: Py_ssize_t, flips: cython.pointer(Flip)) -> Py_ssize_t:
    """Lists the columns of a slab that differ from the one before, and returns how many there are."""
    before: ushort = 0
    count: Py_ssize_t = 0
    for left in range(0, width, 32):
        if left + 32 <= width and _all_equal(columns + left, 32, before):
            continue
        for column in range(left, min(left + 32, width)):
            if columns[column] != before:
                flips[count] = Flip((top << 16) + column, columns[column] ^ before)
                before, count = columns[column], count + 1
    flips[count] = Flip((top << 16) + width, before)
    return count + (before != 0)


@cython.cfunc
def _move_slots(
    flips: cython.pointer(Flip), count: Py_ssize_t, slots: cython.p_int, edges: cython.p_int
) -> cython.void:
    """Moves a line's slot on by one at each of its edges, after writing the edge there if `edges` is given."""
    for index in range(count):
        lines, place = flips[index].lines, flips[index].place
        while lines:
            edge = place + (_bits_set((lines & -lines) - 1) << 16)
            if edges:
                edges[slots[edge >> 16]] = edge
            slots[edge >> 16] += 1
            lines &= lines - 1


def count_pixels(masks: FixedMasks) -> list:
    """Returns the number of pixels in each mask."""
    totals = []
    for index in range(masks.shape[0]):
        total: Py_ssize_t = 0
        for slab in range(masks.shape[1]):
            for left in range(0, masks.shape[2], 256):
                group: Numbers = cython.address(masks[index, slab, left])
                size = min(256, masks.shape[2] - left)
                if not _all_equal(group, size, group[0]):
                    in_group: ushort = 0
                    for i in range(size):
                        in_group += _bits_set(group[i])
                    total += in_group
                else:
                    total += size * _bits_set(group[0])
        totals.append(total)
    return totals


def count_by_cell(edges: Edges, side: cython.int, cells: cython.int[:, ::1]) -> None:
    """Adds the pixels of some runs to the square cells that they lie in."""
    if side < 1:
        raise ValueError("a cell's side must be positive")
    for run in range(edges.shape[0] // 2):
        row, left, right = (edges[2 * run] >> 16) // side, edges[2 * run] & 0xFFFF, edges[2 * run + 1] & 0xFFFF
        if not (edges[2 * run] >= 0 and row < cells.shape[0] and right <= side * cells.shape[1]):
            raise ValueError("the runs do not fit the cells")
        for cell in range(left // side, (right + side - 1) // side):
            cells[row, cell] += min(right, (cell + 1) * side) - max(left, cell * side)


@cython.cfunc
@cython.inline
def _all_equal(numbers: Numbers, size: Py_ssize_t, value: ushort) -> cython.bint:
    difference: ushort = 0
    for i in range(size):
        difference |= numbers[i] ^ value
    return difference == 0


@cython.cfunc
@cython.inline
def _bits_set(bits: ushort) -> ushort:
    pairs: ushort = bits - (bits >> 1 & 0x5555)
    fours: ushort = (pairs & 0x3333) + (pairs >> 2 & 0x3333)
    eights: ushort = fours + (fours >> 4) & 0x0F0F
    return eights + (eights >> 8) & 0x1F
