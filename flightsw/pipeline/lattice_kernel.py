"""The per-pixel loops of a lattice. `wanted` and `scores` are rings, whose rows wrap round."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, bint, uchar

Plane = cython.typedef(cython.uchar[:, ::1])
FixedPlane = cython.typedef(cython.const[cython.uchar][:, ::1])
Mask = cython.typedef(cython.uchar[::1])
Indices = cython.typedef(cython.const[cython.int][::1])

NO_VERDICT = cython.declare(uchar, 255)


def want_tiles(
    candidates: FixedPlane,
    first_line: Py_ssize_t,
    stride: Py_ssize_t,
    overlap: Py_ssize_t,
    step: Py_ssize_t,
    wanted: Plane,
    touched: Mask,
) -> None:
    """Sets `wanted` for each tile over a candidate whose row and column are multiples of `step`.

    A tile covers its own cell and `overlap` more each way, and its column j is at j + overlap. `touched` marks the
    rows that gained a tile, from the first that can cover `first_line`.
    """
    lines: Py_ssize_t = candidates.shape[0]
    if min(stride, step, wanted.shape[0]) < 1 or min(first_line, overlap) < 0 or wanted.shape[1] < overlap:
        raise ValueError("the lattice is out of range")
    first_row: Py_ssize_t = first_line // stride
    rows: Py_ssize_t = (first_line + lines + stride - 1) // stride - first_row
    width: Py_ssize_t = min(candidates.shape[1], (wanted.shape[1] - overlap) * stride)
    if touched.shape[0] < rows + overlap:
        raise ValueError("there are more rows than `touched` holds")
    by_column: Mask = bytearray(width + 64)
    depth: Py_ssize_t = wanted.shape[0]
    with cython.nogil:
        for row in range(first_row, first_row + rows):
            for i in range(width):
                by_column[i] = 0
            for line in range(max(row * stride - first_line, 0), min((row + 1) * stride - first_line, lines)):
                for i in range(width):
                    by_column[i] |= candidates[line, i]
            column: Py_ssize_t = _next_set(by_column, 0, width)
            while column < width:
                cell: Py_ssize_t = column // stride
                for down in range(overlap + 1):
                    for across in range(overlap + 1):
                        if step == 1 or ((row - down) % step == 0 and (cell - across) % step == 0):
                            wanted[(row - down + overlap * depth) % depth, cell - across + overlap] = 1
                            touched[row - first_row - down + overlap] = 1
                column = _next_set(by_column, (cell + 1) * stride, width)


def take_tiles(wanted: Plane, rows: Indices, overlap: Py_ssize_t, tiles: cython.int[:, ::1]) -> int:
    """Clears those rows of `wanted`, lists their tiles' rows and columns in `tiles` (2, n), and returns how many."""
    depth: Py_ssize_t = wanted.shape[0]
    width: Py_ssize_t = wanted.shape[1]
    if tiles.shape[0] != 2 or tiles.shape[1] < rows.shape[0] * width or not depth:
        raise ValueError("there may be more tiles than `tiles` holds")
    line: Mask = bytearray(width + 64)
    count: Py_ssize_t = 0
    with cython.nogil:
        for index in range(rows.shape[0]):
            slot: Py_ssize_t = (rows[index] % depth + depth) % depth
            for i in range(width):
                line[i] = wanted[slot, i]
                wanted[slot, i] = 0
            column: Py_ssize_t = _next_set(line, 0, width)
            while column < width:
                tiles[0, count], tiles[1, count] = rows[index], column - overlap
                count += 1
                column = _next_set(line, column + 1, width)
    return count


@cython.cfunc
@cython.nogil
@cython.inline
def _next_set(mask: Mask, start: Py_ssize_t, end: Py_ssize_t) -> Py_ssize_t:
    """The first index from `start` that is set, or at least `end`. The mask goes on, blank, for 64 more."""
    while start < end and not mask[start]:
        start += 1
        while start % 32 == 0 and start < end:
            any_set: uchar = 0
            for i in range(32):
                any_set |= mask[start + i]
            if any_set:
                break
            start += 32
    return start


def store_scores(
    tiles: cython.const[cython.uchar][:, :, ::1],
    rows: Indices,
    columns: Indices,
    overlap: Py_ssize_t,
    scale: Py_ssize_t,
    scores: Plane,
) -> None:
    """Writes each tile's square of scores, enlarged `scale` times, at its row and column."""
    side: Py_ssize_t = tiles.shape[1] * scale
    if not tiles.shape[0] == rows.shape[0] == columns.shape[0] or tiles.shape[1] != tiles.shape[2]:
        raise ValueError("the tiles do not match their places")
    if side < 1 or scores.shape[0] < side:
        raise ValueError("a tile does not fit the scores")
    depth: Py_ssize_t = scores.shape[0] // side
    for index in range(columns.shape[0]):
        if not 0 <= (columns[index] + overlap) * side <= scores.shape[1] - side:
            raise ValueError("a tile lies outside the scores")
    with cython.nogil:
        for index in range(tiles.shape[0]):
            top: Py_ssize_t = (rows[index] % depth + depth) % depth * side
            left: Py_ssize_t = (columns[index] + overlap) * side
            for y in range(tiles.shape[1]):
                line: Py_ssize_t = top + y * scale
                if scale == 2:  # the usual enlargement, spelt out so that it vectorises
                    for x in range(tiles.shape[2]):
                        scores[line, left + 2 * x] = scores[line, left + 2 * x + 1] = tiles[index, y, x]
                else:
                    for x in range(tiles.shape[2]):
                        for repeat in range(scale):
                            scores[line, left + x * scale + repeat] = tiles[index, y, x]
                for repeat in range(1, scale):
                    for x in range(side):
                        scores[line + repeat, left + x] = scores[line, left + x]


def blend_windows(
    scores: FixedPlane,
    weights: Indices,
    stride: Py_ssize_t,
    step: Py_ssize_t,
    first_line: Py_ssize_t,
    candidates: FixedPlane,
    blended: Plane,
    partial: Plane,
) -> bool:
    """Writes the weighted mean of the scored windows over each cell that has a candidate, rounded down.

    `weights` has one for each pixel of a window's side. Only the windows that `step` calls for count.
    Sets the blank `partial` where one of them has no verdict, and returns whether that is anywhere.
    """
    lines: Py_ssize_t = candidates.shape[0]
    width: Py_ssize_t = candidates.shape[1]
    if (blended.shape[0], blended.shape[1], partial.shape[0], partial.shape[1]) != (lines, width, lines, width):
        raise ValueError("the planes differ in shape")
    if min(stride, step, scores.shape[0], weights.shape[0]) < 1 or weights.shape[0] % stride or first_line < 0:
        raise ValueError("the lattice is out of range")
    overlap: Py_ssize_t = weights.shape[0] // stride - 1
    depth: Py_ssize_t = scores.shape[0]
    cells: Py_ssize_t = min(scores.shape[1] - overlap, (width + stride - 1) // stride)
    # The sums of weighted scores and of weights: across, for each row of windows, and then down. They are exact.
    sums: cython.double[:, :, ::1] = memoryview(bytearray(16 * (overlap + 2) * stride)).cast(
        "d", (2, overlap + 2, stride)
    )
    last: Py_ssize_t = overlap + 1
    any_partial: bint = False
    with cython.nogil:
        for row in range(first_line // stride, (first_line + lines + stride - 1) // stride):
            top: Py_ssize_t = row * stride - first_line
            for cell in range(cells):
                left: Py_ssize_t = cell * stride
                size: Py_ssize_t = min(stride, width - left)
                wanted: uchar = 0
                for line in range(max(top, 0), min(top + stride, lines)):
                    for x in range(size):
                        wanted |= candidates[line, left + x]
                if not wanted:
                    continue
                lacking: bint = False
                for down in range(last):
                    for x in range(size):
                        sums[0, down, x] = sums[1, down, x] = 0
                    for across in range(last):
                        if (row - down) % step or (cell - across) % step:  # another label's, which may be shed
                            continue
                        score: uchar = scores[(row - down + overlap * depth) % depth, cell - across + overlap]
                        if score == NO_VERDICT:
                            lacking = True
                            continue
                        for x in range(size):
                            sums[0, down, x] += weights[across * stride + x] * score
                            sums[1, down, x] += weights[across * stride + x]
                any_partial |= lacking
                for line in range(max(top, 0), min(top + stride, lines)):
                    for x in range(size):
                        sums[0, last, x] = sums[1, last, x] = 0
                    for down in range(last):
                        weight: cython.double = weights[down * stride + line - top]
                        for x in range(size if sums[1, down, 0] else 0):
                            sums[0, last, x] += weight * sums[0, down, x]
                            sums[1, last, x] += weight * sums[1, down, x]
                    for x in range(size if sums[1, last, 0] else 0):
                        blended[line, left + x] = cython.cast(cython.int, sums[0, last, x] / sums[1, last, x])
                    for x in range(size if lacking else 0):
                        partial[line, left + x] = 1
    return any_partial
