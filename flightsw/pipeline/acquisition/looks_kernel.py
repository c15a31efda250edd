"""Combines the looks that overlapping frames give of each pixel of ground.

A fire stays on the ground and a fault stays on the array. So an element that stands out from its neighbours in frame
after frame is left out, and a pixel is the lower median of its last four looks, which one particle hit cannot raise.
Each look is the nearest reading, since interpolation would spread a hot pixel and dilute a small fire.
"""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t, double, p_uchar, p_ushort, uchar, uint, ushort
from cython.cimports.libc.math import fabs, floor
from cython.cimports.libc.string import memset

Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))
Numbers = cython.typedef(cython.const[cython.double][::1])
#: Column C of a line of ground is column C + `shift` of that row of a frame, which misses its centre by `miss`.
Look = cython.struct(frame=Py_ssize_t, row=Py_ssize_t, shift=Py_ssize_t, miss=double)

KEPT = cython.declare(Py_ssize_t, 4)  # frames
#: An element is faulty once it has stood out in this many frames in a row. One that the table lists always is.
STREAK = cython.declare(uchar, 3)
LISTED = cython.declare(uchar, 255)
#: To stand out is to differ by this many times the typical step between neighbours.
STEPS = cython.declare(Py_ssize_t, 3)
SAMPLES = cython.declare(Py_ssize_t, 2048)


@cython.final
@cython.cclass
class Looks:
    """The last four corrected frames of one band. With `averaged_lines`, it also averages over all earlier ones."""

    frames: cython.ushort[:, :, ::1]
    streaks: cython.uchar[:, ::1]
    rows: Py_ssize_t
    columns: Py_ssize_t
    added: Py_ssize_t
    compared: Py_ssize_t  # the frames in which elements have been compared with their neighbours
    tops: double[4]
    lefts: double[4]
    margin: ushort  # by which a reading must differ to stand out
    lanes: cython.ushort[:, ::1]  # one line of ground as each look has it, and then their median
    sums: cython.uint[:, ::1]  # of medians; the lines wrap round
    terms: cython.ushort[:, ::1]

    def __init__(self, listed: np.ndarray, ground_width: Py_ssize_t, averaged_lines: Py_ssize_t):
        self.rows, self.columns = listed.shape
        if self.rows < 2 or min(self.columns, ground_width) < 1:
            raise ValueError("a frame needs two rows, and the ground a column")
        self.frames = np.zeros((KEPT, self.rows, self.columns), np.uint16)
        self.streaks = np.where(listed, LISTED, 0).astype(np.uint8, order="C")
        self.lanes = np.zeros((KEPT + 1, ground_width), np.uint16)
        self.sums = np.zeros((averaged_lines, ground_width), np.uint32)
        self.terms = np.zeros((averaged_lines, ground_width), np.uint16)

    def next_frame(self) -> np.ndarray:
        """Returns the place for the next frame, which is that of the oldest."""
        return np.asarray(self.frames[self.added % KEPT])

    def add(self, top: double, left: double, moved: cython.bint) -> None:
        """Takes the frame that has been put there. Until the ground has `moved`, a fault looks just like a fire."""
        frame = self.added % KEPT
        self.tops[frame], self.lefts[frame] = top, left
        self.added += 1
        self.margin = min(max(STEPS * self.typical_step(frame), 2), 16384)
        if moved and self.columns > 1:
            self.compared += 1
            with cython.nogil:
                for row in range(self.rows):
                    self.follow_streaks(frame, row)

    def average(self, first_line: Py_ssize_t, origins: Numbers) -> None:
        """Adds to the mean of each of those lines that all four frames see. `origins` has each one's first column."""
        looks = cython.declare(Look[4])
        median: Line = cython.address(self.lanes[KEPT, 0])
        with cython.nogil:
            for index in range(origins.shape[0] if self.sums.shape[0] and first_line >= 0 else 0):
                if self.find(first_line + index, origins[index], looks) == KEPT:
                    self.vote(looks, KEPT, cython.address(self.lanes[KEPT, 0]), cython.NULL)
                    slot = (first_line + index) % self.sums.shape[0]
                    sums, terms = cython.address(self.sums[slot, 0]), cython.address(self.terms[slot, 0])
                    for i in range(self.lanes.shape[1]):
                        taken: ushort = (median[i] != 0) & (terms[i] != 65535)
                        sums[i] += cython.cast(uint, median[i]) * taken
                        terms[i] += taken

    def combine(
        self,
        first_line: Py_ssize_t,
        origins: Numbers,
        counts: cython.ushort[:, :, ::1],
        band: Py_ssize_t,
        bad: cython.uchar[:, ::1],
        lost: cython.uchar[::1],
    ) -> None:
        """Finishes some lines of ground. It marks the pixels that only faulty elements saw, and the lines none did."""
        lines, width = origins.shape[0], self.lanes.shape[1]
        if not (counts.shape[0] == bad.shape[0] == lost.shape[0] == lines and 0 <= band < counts.shape[1]):
            raise ValueError("there must be an origin for each line")
        if counts.shape[2] != width or bad.shape[1] != width or first_line < 0:
            raise ValueError("the counts do not fit the ground")
        looks = cython.declare(Look[4])
        with cython.nogil:
            for index in range(lines):
                out, marks = cython.address(counts[index, band, 0]), cython.address(bad[index, 0])
                found = self.find(first_line + index, origins[index], looks)
                lost[index] = found == 0
                memset(marks, 0, width)
                self.vote(looks, found, out, marks)
                if self.sums.shape[0]:
                    self.take_mean((first_line + index) % self.sums.shape[0], out, marks)

    @cython.cfunc
    def typical_step(self, frame: Py_ssize_t) -> Py_ssize_t:
        """Returns the median difference between readings side by side, in an even sample of them."""
        readings: Line = cython.address(self.frames[frame, 0, 0])
        steps: cython.int[::1] = np.empty(SAMPLES, np.intc)
        size, stride = self.rows * self.columns - 1, (self.rows * self.columns // SAMPLES + 1) | 1
        found: Py_ssize_t = 0
        for sample in range((size + stride - 1) // stride):
            one: cython.int = readings[sample * stride]
            other: cython.int = readings[sample * stride + 1]
            if one and other:
                steps[found], found = max(one - other, other - one), found + 1
        return int(np.partition(steps[:found], found // 2)[found // 2]) if found else 0

    @cython.cfunc
    @cython.nogil
    def follow_streaks(self, frame: Py_ssize_t, row: Py_ssize_t) -> cython.void:
        """An element stands out if it lies beyond three of its four neighbours, so a line or an edge does not."""
        own: Line = cython.address(self.frames[frame, row, 0])
        above: Line = cython.address(self.frames[frame, row - 1 if row else 1, 0])
        below: Line = cython.address(self.frames[frame, row + 1 if row + 1 < self.rows else row - 1, 0])
        streaks, margin, last = cython.address(self.streaks[row, 0]), self.margin, self.columns - 1
        for i in range(1, last):
            streaks[i] = _streak(streaks[i], own[i], own[i - 1], own[i + 1], above[i], below[i], margin)
        streaks[0] = _streak(streaks[0], own[0], own[1], above[1], above[0], below[0], margin)
        streaks[last] = _streak(
            streaks[last], own[last], own[last - 1], above[last - 1], above[last], below[last], margin
        )

    @cython.cfunc
    @cython.nogil
    def find(self, line: Py_ssize_t, origin: double, looks: cython.pointer(Look)) -> Py_ssize_t:
        """Lists the looks at a line of ground, the best aligned first, and returns their number."""
        found: Py_ssize_t = 0
        for age in range(min(self.added, KEPT)):
            frame = (self.added - 1 - age) % KEPT
            down, across = line - self.tops[frame], origin - self.lefts[frame]
            row: double = floor(down + 0.5)
            shift: double = floor(across + 0.5)
            if 0 <= row < self.rows and fabs(shift) < 1e9:
                miss = fabs(down - row) + fabs(across - shift)
                looks[found] = Look(frame, cython.cast(Py_ssize_t, row), cython.cast(Py_ssize_t, shift), miss)
                if miss < looks[0].miss:
                    looks[0], looks[found] = looks[found], looks[0]
                found += 1
        return found

    @cython.cfunc
    @cython.nogil
    def vote(self, looks: cython.pointer(Look), found: Py_ssize_t, out: p_ushort, bad: p_uchar) -> cython.void:
        width, faulty = self.lanes.shape[1], self.faulty_streak()
        lanes = cython.declare(p_ushort[4])
        for look in range(KEPT):
            lane = lanes[look] = cython.address(self.lanes[look, 0])
            memset(lane, 0, 2 * width)
            if look < found:
                shift = looks[look].shift
                readings: Line = cython.address(self.frames[looks[look].frame, looks[look].row, 0])
                streaks = cython.address(self.streaks[looks[look].row, 0])
                for i in range(max(-shift, 0), min(self.columns - shift, width)):
                    lane[i] = readings[i + shift] & -cython.cast(ushort, streaks[i + shift] < faulty)
        best, second, third, fourth, margin = lanes[0], lanes[1], lanes[2], lanes[3], self.margin
        for i in range(width):
            out[i] = _lower_median(best[i], second[i], third[i], fourth[i])
        for i in range(width if found else 0):
            if out[i] == 0:
                out[i] = self.overrule(looks, found, i, bad + i if bad else bad)
            elif best[i] > out[i] + margin and self.confirm(looks, found, i, best[i] - out[i]):
                out[i] = best[i]

    @cython.cfunc
    @cython.nogil
    @cython.inline
    def faulty_streak(self) -> uchar:
        return max(min(self.compared, STREAK), 2)

    @cython.cfunc
    @cython.nogil
    def overrule(self, looks: cython.pointer(Look), found: Py_ssize_t, column: Py_ssize_t, bad: p_uchar) -> ushort:
        """For a pixel with no good look. Three elements that stand out on it see ground that repeats at the step."""
        readings = cython.declare(ushort[4], [0, 0, 0, 0])
        seen: Py_ssize_t = 0
        faults: Py_ssize_t = 0
        inside: Py_ssize_t = 0
        for look in range(found):
            own = column + looks[look].shift
            if 0 <= own < self.columns:
                readings[look] = self.frames[looks[look].frame, looks[look].row, own]
                faults += self.streaks[looks[look].row, own] >= self.faulty_streak()
                seen, inside = seen + (readings[look] != 0), inside + 1
        if seen >= 3:
            return _lower_median(readings[0], readings[1], readings[2], readings[3])
        if bad:
            bad[0] = 0 < faults == inside
        return 0

    @cython.cfunc
    @cython.nogil
    def confirm(
        self, looks: cython.pointer(Look), found: Py_ssize_t, column: Py_ssize_t, rise: cython.int
    ) -> cython.bint:
        """Whether most other looks have a peak within a pixel, as when they split a small fire among their elements."""
        peaks: Py_ssize_t = 0
        for look in range(1, found):
            peaks += 4 * self.peak_near(looks[look].frame, looks[look].row, column + looks[look].shift) >= rise
        return 2 * peaks >= found

    @cython.cfunc
    @cython.nogil
    def peak_near(self, frame: Py_ssize_t, row: Py_ssize_t, column: Py_ssize_t) -> cython.int:
        """Returns how far the highest good reading within one element stands above the fourth highest round it."""
        highest = cython.declare(cython.int[4], [0, 0, 0, 0])
        peak: cython.int = 0
        top, left, faulty = row, column, self.faulty_streak()
        for down in range(max(row - 1, 0), min(row + 2, self.rows)):
            for across in range(max(column - 1, 0), min(column + 2, self.columns)):
                if self.frames[frame, down, across] > peak and self.streaks[down, across] < faulty:
                    peak, top, left = self.frames[frame, down, across], down, across
        for down in range(max(top - 1, 0), min(top + 2, self.rows)):
            for across in range(max(left - 1, 0), min(left + 2, self.columns)):
                reading: cython.int = self.frames[frame, down, across] if down != top or across != left else 0
                for rank in range(4):
                    highest[rank], reading = max(highest[rank], reading), min(highest[rank], reading)
        return peak - highest[3] if highest[3] else 0

    @cython.cfunc
    @cython.nogil
    def take_mean(self, slot: Py_ssize_t, out: p_ushort, bad: p_uchar) -> cython.void:
        for i in range(self.lanes.shape[1]):
            if self.terms[slot, i]:
                out[i], bad[i] = (self.sums[slot, i] + self.terms[slot, i] // 2) // self.terms[slot, i], 0
            self.sums[slot, i], self.terms[slot, i] = 0, 0


@cython.cfunc
@cython.nogil
@cython.inline
def _streak(streak: uchar, own: ushort, a: ushort, b: ushort, c: ushort, d: ushort, margin: ushort) -> uchar:
    one: ushort = max(min(a, b), min(c, d))
    other: ushort = min(max(a, b), max(c, d))
    high: ushort = max(one, other)
    low: ushort = min(one, other)
    rise: ushort = max(own, high) - high
    fall: ushort = low - min(own, low)
    longer: uchar = min(streak, STREAK - 1) + 1
    return longer & -cython.cast(uchar, (rise > margin) | (fall > margin)) | -cython.cast(uchar, streak == LISTED)


@cython.cfunc
@cython.nogil
@cython.inline
def _lower_median(a: ushort, b: ushort, c: ushort, d: ushort) -> ushort:
    """Of those that are not fill. Less one, fill sorts last."""
    a, b, c, d = a - 1, b - 1, c - 1, d - 1
    one: ushort = max(min(a, b), min(c, d))
    other: ushort = min(max(a, b), max(c, d))
    too_few: ushort = -cython.cast(ushort, max(one, other) == 65535)
    lowest: ushort = min(a, b, c, d)
    second: ushort = min(one, other)
    return (lowest & too_few | second & ~too_few) + 1
