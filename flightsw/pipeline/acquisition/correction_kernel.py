"""Corrects each element's gain and dark level, and moves each band into register, in one pass over the counts.

A band that lies a fraction of a pixel off is interpolated between two lines, and then between two columns. If the
nearer of two readings is fill or saturated, so is the result. If the farther is fill, the nearer stands alone. A bad
element has a gain of 0 and reads as fill, so it never spreads.

Nearly every reading is far from those cases. So eight lines at a time go through plain arithmetic, which also notes
each column's extremes, and only the columns that those put in doubt are done again with every test.
"""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t, p_ushort, uint, ushort
from cython.cimports.libc.string import memchr, memcpy, memmove, memset

Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))
Plane = cython.typedef(cython.const[cython.ushort][:, ::1])

GROUP = cython.declare(Py_ssize_t, 8)  # lines
CHUNK = cython.declare(Py_ssize_t, 1024)  # columns
ROW = cython.declare(Py_ssize_t, 1032)  # a chunk's, with room for one more column
#: A column of a group is plain, or in doubt, or all fill.
DOUBTFUL = cython.declare(ushort, 1)
BLANK = cython.declare(ushort, 2)

Levels = cython.struct(
    lift=ushort,
    saturation=ushort,  # of raw counts
    ceiling=ushort,  # of corrected ones
    safe=ushort,  # no raw count up to this is saturated, or reaches the ceiling
    eighths=ushort,  # the weight of the lower of two lines
)


def correct_frame(
    raw: cython.const[cython.ushort][:, :],
    gain: Plane,
    dark: Plane,
    lift: ushort,
    saturation: ushort,
    ceiling: ushort,
    out: cython.ushort[:, ::1],
) -> None:
    """The tables have a row for each of the frame's, or one for them all."""
    rows, width = out.shape[0], out.shape[1]
    fits = raw.shape[0] == rows and raw.shape[1] == width and (raw.strides[1] == 2 or width == 1)
    if not (fits and gain.shape[0] == dark.shape[0] and gain.shape[0] in (1, rows)):
        raise ValueError("the tables do not fit the frame")
    if gain.shape[1] != width or dark.shape[1] != width:
        raise ValueError("the tables do not fit the frame")
    levels = Levels(lift, saturation, ceiling, 0, 0)
    with cython.nogil:
        for row in range(rows if width else 0):
            line: Line = cython.address(raw[row, 0])
            own = row % gain.shape[0]
            gains, darks = cython.address(gain[own, 0]), cython.address(dark[own, 0])
            _correct_with_tests(line, line, gains, darks, levels, width, cython.address(out[row, 0]))


@cython.final
@cython.cclass
class DelayLine:
    """Holds one band's raw lines until the other bands have seen the same ground.

    All bands keep their lines in one `pool`, and pass round the GROUP rows of it that `spare` lists.
    """

    pool: cython.ushort[:, ::1]
    spare: cython.int[::1]
    held: cython.int[::1]  # rows of the pool, oldest first, and then room for a group
    delay: Py_ssize_t
    gain: Plane
    dark: Plane
    levels: Levels
    shift: Py_ssize_t  # from a column of the ground to the first of the two that saw it
    column_eighths: cython.int  # the weight of the second
    left: Py_ssize_t
    right: Py_ssize_t

    def __init__(self, pool, spare, rows: range, table, saturation, ceiling, line_eighths, column_eighths, columns):
        """The ground lies `line_eighths` past the oldest of `rows`. All but `columns` of it are made fill."""
        self.pool, self.spare, self.delay, self.gain, self.dark = pool, spare, len(rows), table.gain, table.dark
        self.held = np.array([*rows, *[0] * GROUP], np.intc)
        self.shift, self.column_eighths = divmod(column_eighths, 8)
        self.left, self.right = (columns.start, columns.stop) if columns else (0, 0)
        lines, width = pool.shape
        inside = self.left + min(self.shift, 0) >= 0 and self.right + max(-(-column_eighths // 8), 0) <= width
        if not (table.gain.shape == table.dark.shape == (1, width) and (inside or not columns)):
            raise ValueError("the tables or the columns do not fit the lines")
        if len(spare) != GROUP or not all(0 <= row < lines for row in (*spare, *rows)):
            raise ValueError("the rows do not lie in the pool")
        if not 0 <= line_eighths < (8 if rows else 1):
            raise ValueError("a fraction of a line needs a line of delay")
        self.levels = Levels(table.lift, saturation, ceiling, table.safe_count(saturation, ceiling), line_eighths)

    def advance(self, counts: cython.ushort[:, :, ::1], band: Py_ssize_t) -> None:
        """Takes that band's raw lines out of `counts`, and puts as many corrected lines of ground in their place."""
        width = self.pool.shape[1]
        if counts.shape[2] != width or not 0 <= band < counts.shape[1]:
            raise ValueError("the counts do not fit the lines")
        held: cython.p_int = cython.address(self.held[0])
        raw, out = cython.declare(Line[9]), cython.declare(p_ushort[8])
        with cython.nogil:
            for group in range((counts.shape[0] + GROUP - 1) // GROUP):
                lines = min(GROUP, counts.shape[0] - group * GROUP)
                for row in range(lines):
                    out[row], held[self.delay + row] = (
                        cython.address(counts[group * GROUP + row, band, 0]),
                        self.spare[row],
                    )
                    memcpy(cython.address(self.pool[self.spare[row], 0]), out[row], 2 * width)
                    memset(out[row], 0, 2 * self.left)
                    memset(out[row] + self.right, 0, 2 * (width - self.right))
                for row in range(GROUP + 1):  # a short group repeats its last line
                    raw[row] = cython.address(self.pool[held[min(row, lines if self.levels.eighths else lines - 1)], 0])
                for chunk in range((self.right - self.left + CHUNK - 1) // CHUNK):
                    left = self.left + chunk * CHUNK
                    self.register(raw, out, lines, left, min(CHUNK, self.right - left))
                memcpy(cython.address(self.spare[0]), held, 4 * lines)
                memmove(held, held + lines, 4 * self.delay)

    @cython.cfunc
    @cython.nogil
    def register(
        self,
        raw: cython.pointer(Line),
        out: cython.pointer(p_ushort),
        lines: Py_ssize_t,
        left: Py_ssize_t,
        size: Py_ssize_t,
    ) -> cython.void:
        """The results start in a local array, which the compiler knows to lie apart from the lines."""
        made = cython.declare(ushort[1032][9])  # the group, and then the state of each column
        rows = cython.declare(Line[9])
        levels, first = self.levels, left + self.shift
        wide: Py_ssize_t = size + 1 if self.column_eighths else size
        gain: Line = cython.address(self.gain[0, first])
        dark: Line = cython.address(self.dark[0, first])
        for row in range(9):
            rows[row] = raw[row] + first
        if levels.eighths:
            for i in range(wide):
                least: ushort = rows[8][i]
                greatest: ushort = least
                for row in range(8):
                    least, greatest = min(least, rows[row][i]), max(greatest, rows[row][i])
                whole: ushort = gain[i] & _ones(greatest != 0)
                lower: ushort = _part(whole, levels.eighths)
                upper: ushort = whole - lower
                level: ushort = dark[i] - levels.lift
                made[8][i] = _state(least, greatest, whole, dark[i], levels)
                for row in range(8):
                    above: ushort = rows[row][i] - level
                    below: ushort = rows[row + 1][i] - level
                    made[row][i] = (cython.cast(uint, above) * upper + cython.cast(uint, below) * lower) >> 14
        else:
            for i in range(wide):
                least = greatest = rows[0][i]
                for row in range(1, 8):
                    least, greatest = min(least, rows[row][i]), max(greatest, rows[row][i])
                whole, level = gain[i] & _ones(greatest != 0), dark[i] - levels.lift
                made[8][i] = _state(least, greatest, whole, dark[i], levels)
                for row in range(8):
                    above = rows[row][i] - level
                    made[row][i] = cython.cast(uint, above) * whole >> 14

        start = _next_doubt(made[8], 0, wide)
        while start < wide:
            end = _end_of_doubt(made[8], start, wide)
            for row in range(lines):
                first_line: Line = rows[row] + start
                second_line: Line = rows[row + 1] + start if levels.eighths else first_line
                _correct_with_tests(
                    first_line, second_line, gain + start, dark + start, levels, end - start, made[row] + start
                )
            start = _next_doubt(made[8], end, wide)
        _shift_columns(made[0], out, lines, left, size, self.column_eighths, levels.ceiling)


@cython.cfunc
@cython.nogil
@cython.inline
def _part(gain: ushort, eighths: ushort) -> ushort:
    eighth: ushort = gain >> 3
    return eighth * eighths


@cython.cfunc
@cython.nogil
@cython.inline
def _state(least: ushort, greatest: ushort, gain: ushort, dark: ushort, levels: Levels) -> ushort:
    """Four counts above dark are never corrected to fill, since no gain is under a quarter."""
    lowest: ushort = least - 4
    lifted: ushort = lowest + levels.lift
    doubtful: ushort = DOUBTFUL & (_ones(least < 4) | _ones(lifted < dark) | _ones(greatest > levels.safe))
    blank: ushort = _ones(gain == 0)
    return doubtful & ~blank | BLANK & blank


@cython.cfunc
@cython.nogil
def _correct_with_tests(
    first_line: Line, second_line: Line, gain: Line, dark: Line, levels: Levels, size: Py_ssize_t, out: p_ushort
) -> cython.void:
    nearer: Line = second_line if levels.eighths > 4 else first_line
    for i in range(size):
        count: ushort = nearer[i]
        above: ushort = first_line[i]
        below: ushort = second_line[i]
        lower: ushort = _part(gain[i], levels.eighths)
        upper: ushort = gain[i] - lower
        total: uint = _signal(above | count & _ones(above == 0), dark[i], levels.lift) * upper
        total += _signal(below | count & _ones(below == 0), dark[i], levels.lift) * lower
        corrected: ushort = total >> 14
        overflow: ushort = total >> 30
        corrected = min(corrected, levels.ceiling)
        clipped: ushort = levels.ceiling & (_ones(count >= levels.saturation) | _ones(overflow != 0))
        corrected = max(corrected, clipped) | 1 & _ones((corrected | clipped) == 0)
        out[i] = corrected & _ones(count != 0) & _ones(gain[i] != 0)


@cython.cfunc
@cython.nogil
@cython.inline
def _signal(count: ushort, dark: ushort, lift: ushort) -> uint:
    floor: ushort = max(dark, lift) - lift
    added: ushort = max(dark, lift) - dark
    most: ushort = 65535 - added
    signal: ushort = min(max(count, floor), most) - floor + added
    return signal


@cython.cfunc
@cython.nogil
def _shift_columns(
    made: p_ushort,
    out: cython.pointer(p_ushort),
    lines: Py_ssize_t,
    left: Py_ssize_t,
    size: Py_ssize_t,
    eighths: cython.int,
    ceiling: ushort,
) -> cython.void:
    """Writes each column of the ground from a column of the group, and that many eighths of the next."""
    if not eighths:
        for row in range(lines):
            memcpy(out[row] + left, made + row * ROW, 2 * size)
        return
    near: p_ushort = made + 1 if eighths > 4 else made
    far: p_ushort = made if eighths > 4 else made + 1
    second_share: ushort = 8192 * eighths
    first_share: ushort = -second_share  # of 65,536
    for row in range(lines):
        line, target = made + row * ROW, out[row] + left
        for i in range(size):
            target[i] = (cython.cast(uint, line[i]) * first_share + cython.cast(uint, line[i + 1]) * second_share) >> 16
    states = made + 8 * ROW
    for i in range(size):
        either: ushort = (states[i] | states[i + 1]) & DOUBTFUL
        states[i] = either | DOUBTFUL & _ones(states[i] != states[i + 1])
    start = _next_doubt(states, 0, size)
    while start < size:
        end = _end_of_doubt(states, start, size)
        for i in range(start, end):
            for row in range(lines):
                count: ushort = near[row * ROW + i]
                if count == 0 or count >= ceiling or far[row * ROW + i] == 0:
                    out[row][left + i] = count
        start = _next_doubt(states, end, size)


@cython.cfunc
@cython.nogil
@cython.inline
def _ones(holds: cython.bint) -> ushort:
    """A mask, where a choice would become a branch and keep its loop from being vectorised."""
    return -cython.cast(ushort, holds)


@cython.cfunc
@cython.nogil
@cython.inline
def _next_doubt(states: p_ushort, start: Py_ssize_t, size: Py_ssize_t) -> Py_ssize_t:
    found = cython.cast(cython.p_char, memchr(states + start, DOUBTFUL, 2 * (size - start)))
    return (found - cython.cast(cython.p_char, states)) // 2 if found else size


@cython.cfunc
@cython.nogil
@cython.inline
def _end_of_doubt(states: p_ushort, start: Py_ssize_t, size: Py_ssize_t) -> Py_ssize_t:
    """Columns in doubt that lie close together are taken as one stretch, which is then long enough to vectorise."""
    end = start + 1
    column = end
    while column < min(end + 4, size):
        column += 1
        end = column if states[column - 1] == DOUBTFUL else end
    return end
