# mypy: ignore-errors
"""The per-pixel loops of self-calibration. Each ranks many columns at once, so that its inner loop vectorises."""

import cython
from cython import Py_ssize_t
from cython.cimports.libc.math import INFINITY, NAN

# Only each line is contiguous: the ring's lines are longer than the swath.
Counts = cython.typedef(cython.ushort[:, :: cython.view.contiguous])
ConstCounts = cython.typedef(cython.const[cython.ushort][:, :: cython.view.contiguous])
Floats = cython.typedef(cython.float[:, ::1])
ConstFloats = cython.typedef(cython.const[cython.float][:, ::1])

FILL = cython.declare(cython.ushort, 0)
#: The shape of the arrays on the stack, in which some columns are sorted together. They fit the first cache.
MAX_ROWS = cython.declare(Py_ssize_t, 24)
CHUNK = cython.declare(Py_ssize_t, 128)
#: The bins of a histogram that holds any count, or any doubled bend.
BINS = 1 << 17


def column_extremes(counts: ConstCounts, lowest: cython.ushort[::1], highest: cython.ushort[::1]) -> None:
    """Writes each column's lowest and highest reading. A column of fill has fill for both."""
    width = counts.shape[1]
    if lowest.shape[0] != width or highest.shape[0] != width:
        raise ValueError("there must be one extreme for each column")
    with cython.nogil:
        lowest[:] = 65535
        highest[:] = FILL
        for line in range(counts.shape[0]):
            for column in range(width):
                count: cython.ushort = counts[line, column]
                less_one: cython.ushort = count - 1  # fill wraps round to the top
                lowest[column] = min(lowest[column], less_one)
                highest[column] = max(highest[column], count)
        for column in range(width):
            lowest[column] += 1


def column_steps(
    counts: ConstCounts, saturation: cython.int, ceiling: cython.int, steps: Floats, known: cython.int[::1]
) -> None:
    """Writes the step from each column to the next, and adds to `known` the number of those that are numbers.

    A step is NaN beside fill or saturation, and between two readings that both reach `ceiling`.
    """
    lines, width = steps.shape[0], steps.shape[1]
    if counts.shape[0] != lines or counts.shape[1] != width + 1 or known.shape[0] != width:
        raise ValueError("there must be one step between each pair of columns")
    with cython.nogil:
        for line in range(lines):
            for column in range(width):
                left: cython.int = counts[line, column]
                right: cython.int = counts[line, column + 1]
                low: cython.int = min(left, right)
                seen: cython.int = (low != FILL) & (low < ceiling) & (max(left, right) < saturation)
                step: cython.float = right - left
                steps[line, column] = step if seen else NAN
                known[column] += seen


def middle_means(values: ConstFloats, median: cython.bint, means: cython.float[::1]) -> None:
    """Writes the mean of the middle half of each column's numbers, or their median. With only NaN, it is NaN."""
    rows, width = values.shape[0], values.shape[1]
    if rows > MAX_ROWS or means.shape[0] != width:
        raise ValueError("there must be at most 24 rows, and one mean for each column")
    ordered = cython.declare(cython.float[24 * 128])
    known = cython.declare(cython.int[128])
    dropped = cython.declare(cython.int[128])  # from each end
    row: cython.int
    zero: cython.float = 0
    with cython.nogil:
        for chunk in range((width + CHUNK - 1) // CHUNK):
            first = chunk * CHUNK
            size = min(CHUNK, width - first)
            for index in range(size):
                known[index] = 0
            for row in range(rows):
                for index in range(size):
                    value: cython.float = values[row, first + index]
                    is_number: cython.int = value < INFINITY
                    ordered[row * CHUNK + index] = value if is_number else INFINITY
                    known[index] += is_number
            _sort_columns(ordered, rows, size)
            for index in range(size):
                dropped[index] = max(known[index] - 1, 0) // 2 if median else known[index] // 4
                means[first + index] = 0
            for row in range(rows):
                for index in range(size):
                    value = ordered[row * CHUNK + index]
                    kept: cython.int = (row >= dropped[index]) & (row < known[index] - dropped[index])
                    means[first + index] += value if kept else zero
            for index in range(size):
                means[first + index] /= known[index] - 2 * dropped[index]


def running_rank(values: cython.const[cython.float][::1], rank: Py_ssize_t, ranked: cython.float[::1]) -> None:
    """Writes the `rank`-th smallest of each run of values, which is as long as `ranked` leaves room for."""
    width = ranked.shape[0]
    rows = values.shape[0] - width + 1
    if not 0 <= rank < rows <= MAX_ROWS:
        raise ValueError("a run must hold the rank, and at most 24 values")
    ordered = cython.declare(cython.float[24 * 128])
    with cython.nogil:
        for chunk in range((width + CHUNK - 1) // CHUNK):
            first = chunk * CHUNK
            size = min(CHUNK, width - first)
            for row in range(rows):
                for index in range(size):
                    ordered[row * CHUNK + index] = values[first + index + row]
            _sort_columns(ordered, rows, size)
            for index in range(size):
                ranked[first + index] = ordered[rank * CHUNK + index]


@cython.cfunc
@cython.nogil
def _sort_columns(chunk: cython.p_float, rows: Py_ssize_t, size: Py_ssize_t) -> cython.void:
    """Sorts a chunk's first `size` columns by Batcher's merge exchange, whose steps do not depend on the data."""
    top: Py_ssize_t = 1
    while 2 * top < rows:
        top *= 2
    bit: Py_ssize_t = top
    while bit:
        merging: Py_ssize_t = top
        wanted: Py_ssize_t = 0
        distance: Py_ssize_t = bit
        while distance:
            for row in range(rows - distance):
                if row & bit == wanted:
                    upper, lower = chunk + row * CHUNK, chunk + (row + distance) * CHUNK
                    for index in range(size):
                        upper[index], lower[index] = min(upper[index], lower[index]), max(upper[index], lower[index])
            distance, wanted = merging - bit, bit
            merging //= 2
        bit //= 2


def remove_column_offsets(counts: Counts, offsets: cython.const[cython.int][::1], saturation: cython.ushort) -> None:
    """Takes each column's offset off its readings, short of fill and of saturation. Those two stay as they are."""
    width = counts.shape[1]
    if offsets.shape[0] != width:
        raise ValueError("there must be one offset for each column")
    falls = cython.declare(cython.ushort[128])
    rises = cython.declare(cython.ushort[128])
    with cython.nogil:
        for chunk in range((width + CHUNK - 1) // CHUNK):
            first = chunk * CHUNK
            size = min(CHUNK, width - first)
            for index in range(size):
                falls[index], rises[index] = _as_count(offsets[first + index]), _as_count(-offsets[first + index])
            for line in range(counts.shape[0]):
                for index in range(size):
                    count = counts[line, first + index]
                    counts[line, first + index] = _moved(count, falls[index], rises[index], saturation)


def remove_line_offsets(counts: Counts, offsets: cython.const[cython.int][::1], saturation: cython.ushort) -> None:
    """As `remove_column_offsets`, for lines."""
    if offsets.shape[0] != counts.shape[0]:
        raise ValueError("there must be one offset for each line")
    with cython.nogil:
        for line in range(counts.shape[0]):
            fall, rise = _as_count(offsets[line]), _as_count(-offsets[line])
            if fall or rise:
                for column in range(counts.shape[1]):
                    counts[line, column] = _moved(counts[line, column], fall, rise, saturation)


@cython.cfunc
@cython.nogil
@cython.inline
def _as_count(value: cython.int) -> cython.ushort:
    return min(max(value, 0), 65535)


@cython.cfunc
@cython.nogil
@cython.inline
def _moved(count: cython.ushort, fall: cython.ushort, rise: cython.ushort, saturation: cython.ushort) -> cython.ushort:
    """Returns a count after a fall or a rise. Every value fits 16 bits, so that eight move at once."""
    room_below: cython.ushort = count - 1
    room_above: cython.ushort = saturation - 1 - count
    moved: cython.ushort = count - min(fall, room_below) + min(rise, room_above)
    return moved if (count != FILL) & (count < saturation) else count


def sorted_levels(
    counts: ConstCounts, every: Py_ssize_t, ceiling: cython.int, bins: cython.int[::1], levels: cython.int[::1]
) -> Py_ssize_t:
    """Sorts into `levels` the readings under `ceiling` on every `every`-th line, and returns their number.

    `bins` is BINS zeros, and is left so.
    """
    lines = _sampled_lines(counts, every, bins, levels)
    total: Py_ssize_t = 0
    with cython.nogil:
        for line in range(lines):
            for column in range(counts.shape[1]):
                count: cython.int = counts[line * every, column]
                if count != FILL and count < ceiling:
                    bins[count] += 1
                    total += 1
        _empty_bins(bins, levels, total)
    return total


def sorted_bends(
    counts: ConstCounts, every: Py_ssize_t, ceiling: cython.int, bins: cython.int[::1], bends: cython.int[::1]
) -> Py_ssize_t:
    """As `sorted_levels`, of twice each reading's distance from the mean of those two columns to either side."""
    lines = _sampled_lines(counts, every, bins, bends)
    total: Py_ssize_t = 0
    with cython.nogil:
        for line in range(lines):
            for column in range(2, counts.shape[1] - 2):
                left: cython.int = counts[line * every, column - 2]
                middle: cython.int = counts[line * every, column]
                right: cython.int = counts[line * every, column + 2]
                if min(left, middle, right) != FILL and max(left, middle, right) < ceiling:
                    bins[abs(2 * middle - left - right)] += 1
                    total += 1
        _empty_bins(bins, bends, total)
    return total


@cython.cfunc
@cython.exceptval(-1)
def _sampled_lines(
    counts: ConstCounts, every: Py_ssize_t, bins: cython.int[::1], ordered: cython.int[::1]
) -> Py_ssize_t:
    if every < 1 or bins.shape[0] != BINS:
        raise ValueError("every must be positive, and there must be BINS bins")
    lines = (counts.shape[0] + every - 1) // every
    if ordered.shape[0] < lines * counts.shape[1]:
        raise ValueError("there must be room for every sampled reading")
    return lines


@cython.cfunc
@cython.nogil
def _empty_bins(bins: cython.int[::1], ordered: cython.int[::1], total: Py_ssize_t) -> cython.void:
    """Moves the `total` values of a histogram into `ordered`, lowest first."""
    written: Py_ssize_t = 0
    for value in range(bins.shape[0]):
        if written >= total:
            break
        if bins[value]:
            for place in range(written, min(written + bins[value], total)):
                ordered[place] = value
            written += bins[value]
            bins[value] = 0
