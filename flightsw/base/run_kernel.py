"""A set of pixels, kept as runs along lines. Its cost follows the length of its outline, and not its area.

A pixel's place is its line times LINE, plus its column. Lines may be negative, and lie within 32,767 of line 0.
"""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t
from cython.cimports.cpython.buffer import PyBUF_WRITABLE
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcpy

LINE = cython.declare(cython.int, 1 << 16)
LAST_COLUMN = cython.declare(cython.int, (1 << 16) - 1)  # a run may end here, so it never meets the next line's
EDGE_BYTES = cython.declare(Py_ssize_t, 4)
MOST_LINES = cython.declare(cython.int, (1 << 15) - 2)
LOPSIDED = cython.declare(Py_ssize_t, 8)  # a set with this many times the other's runs is searched, and not walked
#: Whether a pixel is in the result, as a bit for each case: in neither set, the first only, the second only, both.
UNION = cython.declare(cython.int, 0b1110)
INTERSECTION = cython.declare(cython.int, 0b1000)
DIFFERENCE = cython.declare(cython.int, 0b0010)


@cython.final
@cython.cclass
class Runs:
    """It never changes once made. `|`, `&` and `-` are those of sets, and `len` counts the runs."""

    places: cython.p_int  # where each run starts and ends, in rising order
    size: Py_ssize_t
    room: Py_ssize_t

    def __dealloc__(self):
        free(self.places)

    @staticmethod
    def from_edges(edges: cython.const[cython.int][::1]) -> "Runs":
        """Takes the start and the end of each run, in order of their starts. Runs that touch are joined."""
        runs: Runs = _new(edges.shape[0])
        for index in range(0, edges.shape[0] - 1, 2):
            if edges[index] >> 16 != edges[index + 1] >> 16 or (index and edges[index] < edges[index - 2]):
                raise ValueError("the runs are out of order, or cross the end of a line")
            runs.add(edges[index], edges[index + 1])
        return runs

    @staticmethod
    def from_mask(mask: cython.const[cython.uchar][:, :]) -> "Runs":
        _check_box(0, mask.shape[0], mask.shape[1])
        runs: Runs = _new(0)
        for line in range(mask.shape[0]):
            for column in range(mask.shape[1]):
                if mask[line, column]:
                    runs.add(line * LINE + column, line * LINE + column + 1)
        return runs

    @staticmethod
    def box(top: cython.int, bottom: cython.int, left: cython.int, right: cython.int) -> "Runs":
        """Returns a rectangle. `bottom` and `right` lie just outside it."""
        _check_box(top, bottom, right)
        runs: Runs = _new(2 * max(bottom - top, 0))
        for line in range(top, bottom):
            runs.add(line * LINE + max(left, 0), line * LINE + right)
        return runs

    def __getbuffer__(self, view: cython.pointer(Py_buffer), flags: cython.int):  # noqa: F821
        if flags & PyBUF_WRITABLE:
            raise BufferError("runs never change")
        view.obj, view.buf, view.len, view.readonly = self, self.places, 4 * self.size, True
        view.itemsize, view.format, view.ndim = 4, b"i", 1
        view.shape, view.strides = cython.address(self.size), cython.address(EDGE_BYTES)
        view.suboffsets, view.internal = cython.NULL, cython.NULL

    def __len__(self) -> Py_ssize_t:
        return self.size // 2

    def __eq__(self, other) -> bool:
        return isinstance(other, Runs) and self.edges.tobytes() == other.edges.tobytes()

    def __hash__(self) -> int:
        return hash(self.edges.tobytes())

    def __repr__(self) -> str:
        return f"Runs({self.table().T.tolist()})"

    def __or__(self, other: "Runs") -> "Runs":
        return _combine(self, other, UNION)

    def __and__(self, other: "Runs") -> "Runs":
        return _combine(self, other, INTERSECTION)

    def __sub__(self, other: "Runs") -> "Runs":
        return _combine(self, other, DIFFERENCE)

    @property
    def pixels(self) -> int:
        total: Py_ssize_t = 0
        for run in range(self.size // 2):
            total += self.places[2 * run + 1] - self.places[2 * run]
        return total

    @property
    def line_range(self) -> range:
        """The lines from the first run's to the last's."""
        return range(self.places[0] >> 16, (self.places[self.size - 1] >> 16) + 1) if self.size else range(0)

    @property
    def edges(self) -> memoryview:
        """The places of each run's start and end, as other kernels read them."""
        return memoryview(self)

    def table(self) -> np.ndarray:
        """Returns three rows: each run's line, first column and length."""
        result = np.empty((3, self.size // 2), np.intc)
        table: cython.int[:, ::1] = result
        for run in range(self.size // 2):
            start = self.places[2 * run]
            table[0, run], table[1, run] = start >> 16, start & LAST_COLUMN
            table[2, run] = self.places[2 * run + 1] - start
        return result

    def points(self, first_line: cython.int = 0, first_column: cython.int = 0) -> np.ndarray:
        """Returns each pixel's line and column, counted on from those given."""
        result = np.empty((self.pixels, 2), np.intc)
        points: cython.int[:, ::1] = result
        pixel: Py_ssize_t = 0
        for run in range(self.size // 2):
            for place in range(self.places[2 * run], self.places[2 * run + 1]):
                points[pixel, 0], points[pixel, 1] = first_line + (place >> 16), first_column + (place & LAST_COLUMN)
                pixel += 1
        return result

    def mask(self, lines: cython.int, width: cython.int) -> np.ndarray:
        result = np.zeros((lines, width), bool)
        mask: cython.uchar[:, ::1] = result
        for run in range(self.first_run(0), self.first_run(lines)):
            start, end = self.places[2 * run], self.places[2 * run + 1]
            for column in range(start & LAST_COLUMN, min(end & LAST_COLUMN, width)):
                mask[start >> 16, column] = 1
        return result

    def take(self, chosen: cython.const[cython.uchar][::1]) -> "Runs":
        """Returns the runs for which `chosen` is true."""
        if chosen.shape[0] != self.size // 2:
            raise ValueError("there must be one choice for each run")
        taken: Runs = _new(0)
        for run in range(chosen.shape[0]):
            if chosen[run]:
                taken.add(self.places[2 * run], self.places[2 * run + 1])
        return taken

    def on_lines(self, top: cython.int, bottom: cython.int) -> "Runs":
        first, end = self.first_run(top), self.first_run(bottom)
        return self if 2 * (end - first) == self.size else self.part(first, end, 0)

    def moved(self, lines: cython.int) -> "Runs":
        """Returns the set, that many lines further down."""
        if not (lines and self.size):
            return self
        _check_box((self.places[0] >> 16) + lines, (self.places[self.size - 1] >> 16) + lines, 0)
        return self.part(0, self.size // 2, lines)

    def widened(self, left: cython.int, right: cython.int, width: cython.int) -> "Runs":
        """Lengthens each run at both ends, within `width` columns. A negative amount shortens it."""
        _check_box(0, 0, width)
        widened: Runs = _new(self.size)
        for run in range(self.size // 2):
            start, end = self.places[2 * run], self.places[2 * run + 1]
            line_start = start & ~LAST_COLUMN
            widened.add(max(start - left, line_start), min(end + right, line_start + width))
        return widened

    def deepened(self, up: cython.int, down: cython.int) -> "Runs":
        """Adds the pixels that lie up to that many lines above and below each pixel."""
        deepened: Runs = self.moved(-up)
        covered: cython.int = 1
        while covered <= up + down:
            step = min(covered, up + down + 1 - covered)
            deepened, covered = _combine(deepened, deepened.moved(step), UNION), covered + step
        return deepened

    def grown(self, reach: cython.int, width: cython.int) -> "Runs":
        """Adds the pixels within `reach` of each, along, across and diagonally."""
        return self.widened(reach, reach, width).deepened(reach, reach) if self.size else self

    def cells(self, height: cython.int, width: cython.int) -> "Runs":
        """Divides the plane into cells of that size, and returns those that the set touches, one pixel to a cell."""
        _check_sizes(height, width)
        cells: Runs = _new(0)
        row: Runs = _new(0)
        run: Py_ssize_t = 0
        while run < self.size // 2:
            line: cython.int = self.places[2 * run] >> 16
            row_start = _floor_divide(line, height) * LINE
            if row.size and row.places[0] < row_start:
                cells.extend(row)
                row = _new(0)
            touched: Runs = _new(0)
            while run < self.size // 2 and self.places[2 * run] >> 16 == line:
                left, right = self.places[2 * run] & LAST_COLUMN, self.places[2 * run + 1] & LAST_COLUMN
                touched.add(row_start + left // width, row_start + (right + width - 1) // width)
                run += 1
            row = _combine(row, touched, UNION)
        cells.extend(row)
        return cells

    def enlarged(self, height: cython.int, width: cython.int) -> "Runs":
        """Turns each pixel into a cell of that size."""
        _check_sizes(height, width)
        enlarged: Runs = _new(self.size * height)
        first: Py_ssize_t = 0
        while first < self.size // 2:
            row: cython.int = self.places[2 * first] >> 16
            _check_box(row * height, (row + 1) * height, 0)
            end = self.first_run(row + 1)
            for line in range(row * height, (row + 1) * height):
                for run in range(first, end):
                    left, right = self.places[2 * run] & LAST_COLUMN, self.places[2 * run + 1] & LAST_COLUMN
                    right = min(right * width, LAST_COLUMN)
                    enlarged.add(line * LINE + min(left * width, right), line * LINE + right)
            first = end
        return enlarged

    def sampled(self, step: cython.int) -> "Runs":
        """Returns the set as it shows on every `step`-th line and column."""
        _check_sizes(step, step)
        sampled: Runs = _new(0)
        for run in range(self.size // 2):
            line: cython.int = self.places[2 * run] >> 16
            if line % step == 0:
                left, right = self.places[2 * run] & LAST_COLUMN, self.places[2 * run + 1] & LAST_COLUMN
                line_start = line // step * LINE
                sampled.add(line_start + (left + step - 1) // step, line_start + (right + step - 1) // step)
        return sampled

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def add(self, start: cython.int, end: cython.int) -> cython.int:
        """Appends a run to a set that is being made. It must start no earlier than the last."""
        if end <= start:
            return 0
        if self.size and start <= self.places[self.size - 1]:
            self.places[self.size - 1] = max(self.places[self.size - 1], end)
            return 0
        if self.size == self.room:
            self.resize(2 * self.room + 16)
        self.places[self.size], self.places[self.size + 1] = start, end
        self.size += 2
        return 0

    @cython.cfunc
    @cython.exceptval(-1)
    def extend(self, later: "Runs") -> cython.int:
        for run in range(later.size // 2):
            self.add(later.places[2 * run], later.places[2 * run + 1])
        return 0

    @cython.cfunc
    @cython.exceptval(-1)
    def resize(self, room: Py_ssize_t) -> cython.int:
        room = max(room + room % 2, 2)
        places = cython.cast(cython.p_int, realloc(self.places, 4 * room))
        if not places:
            raise MemoryError
        self.places, self.room = places, room
        return 0

    @cython.cfunc
    def part(self, first: Py_ssize_t, end: Py_ssize_t, lines: cython.int) -> "Runs":
        """Returns some of the runs, moved down."""
        size: Py_ssize_t = 2 * max(end - first, 0)
        part: Runs = _new(size)
        source, target = self.places + 2 * first, part.places
        for index in range(size):
            target[index] = source[index] + lines * LINE
        part.size = size
        return part

    @cython.cfunc
    def first_run(self, line: cython.int) -> Py_ssize_t:
        """Returns the index of the first run that lies on that line or below it."""
        low: Py_ssize_t = 0
        high: Py_ssize_t = self.size // 2
        while low < high:
            middle = (low + high) // 2
            if self.places[2 * middle] >> 16 < line:
                low = middle + 1
            else:
                high = middle
        return low


def union(sets) -> Runs:
    """Joins any number of sets. It takes them in pairs, so that very many cost little more than their runs."""
    parts: list = [runs for runs in sets if runs] or [_new(0)]
    count: Py_ssize_t = len(parts)
    while count > 1:
        for index in range(count // 2):
            parts[index] = parts[index] | parts[count - 1 - index]
        count -= count // 2
    return parts[0]


@cython.cfunc
def _new(room: Py_ssize_t) -> Runs:
    runs: Runs = Runs.__new__(Runs)
    runs.resize(room)
    return runs


@cython.cfunc
def _combine(one: Runs, other: Runs, rule: cython.int) -> Runs:
    """Walks the edges of both sets in order, and notes each place at which `rule` changes its answer."""
    if not other.size:
        return other if rule == INTERSECTION else one
    if not one.size:
        return other if rule == UNION else one
    if rule != DIFFERENCE and other.size < one.size:
        one, other = other, one
    result: Runs = _new(one.size + other.size)
    first, second, joined = one.places, other.places, result.places
    i: Py_ssize_t = 0
    j: Py_ssize_t = 0
    size: Py_ssize_t = 0
    sparse: cython.bint = LOPSIDED * one.size < other.size
    while i < one.size and j < other.size:
        if sparse:
            passed = _count_before(second + j, other.size - 1 - j, first[i])
            if (rule >> (i & 1) ^ rule >> (i & 1 | 2)) & 1:  # the answer follows the other set here
                memcpy(joined + size, second + j, 4 * passed)
                size += passed
            j += passed
        place = min(first[i], second[j])
        i, j = i + (first[i] == place), j + (second[j] == place)
        joined[size] = place
        size += (rule >> (i & 1 | (j & 1) << 1) ^ size) & 1
    if i < one.size and rule != INTERSECTION:  # the other set has ended, so the rest of this one stands
        memcpy(joined + size, first + i, 4 * (one.size - i))
        size += one.size - i
    elif rule == UNION:
        memcpy(joined + size, second + j, 4 * (other.size - j))
        size += other.size - j
    result.size = size
    result.resize(size)
    return result


@cython.cfunc
@cython.inline
def _count_before(places: cython.p_int, size: Py_ssize_t, place: cython.int) -> Py_ssize_t:
    """Returns how many of some rising places lie before one. It doubles its step, and then halves it."""
    count: Py_ssize_t = 0
    step: Py_ssize_t = 1
    while count + step <= size and places[count + step - 1] < place:
        count, step = count + step, 2 * step
    while step > 1:
        step //= 2
        if count + step <= size and places[count + step - 1] < place:
            count += step
    return count


@cython.cfunc
@cython.inline
def _floor_divide(line: cython.int, height: cython.int) -> cython.int:
    return (line - (height - 1 if line < 0 else 0)) // height


@cython.cfunc
@cython.exceptval(-1)
def _check_box(top: Py_ssize_t, bottom: Py_ssize_t, right: Py_ssize_t) -> cython.int:
    if min(top, bottom) < -MOST_LINES or max(top, bottom) > MOST_LINES or right > LAST_COLUMN:
        raise ValueError("runs lie within 32,766 lines of line 0, and within 65,535 columns")
    return 0


@cython.cfunc
@cython.exceptval(-1)
def _check_sizes(height: cython.int, width: cython.int) -> cython.int:
    if not (1 <= height <= MOST_LINES and 1 <= width <= MOST_LINES):
        raise ValueError("a cell's sides must be 1 to 32,766")
    return 0
