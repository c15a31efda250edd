"""Finds elements that jump from one line to the next, whatever those beside them do.

Optics spread a real source into the lines on either side, and it shows in a second band. A fault does neither.
"""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t, bint, double, uint, ushort

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # line, band, column
Survey = cython.typedef(cython.const[cython.ushort][:, :, :, ::1])  # lowest and highest; band, slab, column
Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))
#: One element on some lines. Each mask has a bit for each line that stands above, or below, those on either side.
Element = cython.struct(band=Py_ssize_t, column=Py_ssize_t, top=Py_ssize_t, lines=Py_ssize_t, raised=uint, lowered=uint)

SLAB = cython.declare(Py_ssize_t, 16)
CHUNK = cython.declare(Py_ssize_t, 128)
#: Multiples of a column's usual range in a slab: one that is looked into, a jump that counts, and a strong jump.
WIDE, JUMP, STRONG = cython.declare(cython.int, 3), cython.declare(double, 1.5), cython.declare(double, 3)
#: The part of a jump that another band must share, that must spread, and that a fire shows in a second band.
SHARED, SPREAD, GLOW = cython.declare(double, 0.4), cython.declare(double, 0.07), cython.declare(double, 0.05)
MOST_IN_A_SLAB = cython.declare(Py_ssize_t, 256)


def find_spikes(counts: Counts, lines: Py_ssize_t, survey: Survey, floors: list, target_signs: list) -> list:
    """Returns a Witness's fields for each element that jumps, in a slab, by over its band's floor."""
    bands, width = counts.shape[1], counts.shape[2]
    shape = survey.shape[0] >= 2, survey.shape[1], survey.shape[3], len(floors), len(target_signs)
    if (
        shape != (True, bands, width, bands, bands)
        or lines > min(counts.shape[0], SLAB * survey.shape[2])
        or bands > 16
    ):
        raise ValueError("the survey and the floors do not fit the counts")
    search: Search = Search(counts, survey, floors, target_signs)
    for top in range(0, lines - 4, 16):
        search.scan(top, min(SLAB, lines - top))
    return search.found


@cython.final
@cython.cclass
class Search:
    counts: Counts
    survey: Survey
    floors: cython.int[16]
    target_signs: cython.int[16]
    usual: cython.int[:, ::1]  # by band and chunk: the mean of each column's range
    widest: cython.int[:, ::1]
    found: list

    def __init__(self, counts, survey, floors: list, target_signs: list):
        self.counts, self.survey, self.found = counts, survey, []
        for band in range(min(len(floors), 16)):
            self.floors[band], self.target_signs[band] = floors[band], target_signs[band]
        self.usual, self.widest = np.empty((2, self.counts.shape[1], (self.counts.shape[2] - 1) // CHUNK + 1), np.intc)

    @cython.cfunc
    @cython.exceptval(-1)
    def scan(self, top: Py_ssize_t, lines: Py_ssize_t) -> cython.int:
        bands, chunks, most = self.usual.shape[0], self.usual.shape[1], len(self.found) + MOST_IN_A_SLAB
        with cython.nogil:
            for band in range(bands):
                for chunk in range(chunks):
                    self.measure_ranges(band, top // SLAB, chunk)
        for band in range(bands):
            floor: cython.int = self.floors[band]
            lowest, highest = self.extremes(0, band, top // SLAB), self.extremes(1, band, top // SLAB)
            for chunk in range(chunks):
                beside = max(self.usual[band, max(chunk - 1, 0)], self.usual[band, min(chunk + 1, chunks - 1)])
                usual = max(min(self.usual[band, chunk], beside), self.usual[band, chunk] // 2)
                least: ushort = min(max(WIDE * usual, floor), 65535)
                end = min(chunk * CHUNK + CHUNK, self.counts.shape[2]) if self.widest[band, chunk] > least else 0
                column = _next_wide(lowest, highest, chunk * CHUNK, end, least)
                while column < end:
                    if lowest[column] and self.is_alone(band, top // SLAB, column) and len(self.found) < most:
                        self.examine(Element(band, column, top, lines, 0, 0), max(usual, floor / JUMP))
                    column = _next_wide(lowest, highest, column + 1, end, least)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.inline
    def extremes(self, which: Py_ssize_t, band: Py_ssize_t, slab: Py_ssize_t) -> Line:
        return cython.address(self.survey[which, band, slab, 0])

    @cython.cfunc
    @cython.nogil
    def measure_ranges(self, band: Py_ssize_t, slab: Py_ssize_t, chunk: Py_ssize_t) -> cython.void:
        """The last chunk overlaps the one before, so that it is as long."""
        size = min(CHUNK, self.counts.shape[2])
        left = min(chunk * CHUNK, self.counts.shape[2] - size)
        lowest, highest = self.extremes(0, band, slab) + left, self.extremes(1, band, slab) + left
        total: uint = 0
        widest: ushort = 0
        for i in range(size):
            own: ushort = highest[i] - lowest[i]
            total, widest = total + own, max(widest, own)
        self.usual[band, chunk], self.widest[band, chunk] = (total - widest) // size + 1, widest

    @cython.cfunc
    @cython.inline
    def range_of(self, band: Py_ssize_t, slab: Py_ssize_t, column: Py_ssize_t) -> double:
        return self.extremes(1, band, slab)[column] - self.extremes(0, band, slab)[column]

    @cython.cfunc
    @cython.inline
    def is_alone(self, band: Py_ssize_t, slab: Py_ssize_t, column: Py_ssize_t) -> bint:
        """Whether a column's range stands out from the other bands', against the usual ones and against the floors."""
        own, chunk = self.range_of(band, slab, column), column // CHUNK
        in_usuals, in_floors = 1.5 + SHARED * (own / self.usual[band, chunk] - 1), 0.6 * own / self.floors[band]
        lowest, highest = self.extremes(0, 0, slab) + column, self.extremes(1, 0, slab) + column
        band_step: Py_ssize_t = self.survey.shape[2] * self.survey.shape[3]
        for other in range(self.usual.shape[0]):
            shared = min(in_usuals * self.usual[other, chunk], in_floors * self.floors[other])
            if highest[other * band_step] - lowest[other * band_step] > shared and other != band:
                return False
        return self.usual.shape[0] > 1 or self.is_alone_in_its_band(slab, column)

    @cython.cfunc
    def is_alone_in_its_band(self, slab: Py_ssize_t, column: Py_ssize_t) -> bint:
        """With no other band to ask, a strip of rough ground is told from a fault by its width."""
        own, width = self.range_of(0, slab, column), self.counts.shape[2]
        alike: Py_ssize_t = 0
        for other in range(max(column - 6, 0), min(column + 7, width)):
            alike += self.range_of(0, slab, other) > SHARED * own
        return alike <= 3

    @cython.cfunc
    @cython.exceptval(-1)
    def examine(self, element: Element, usual: double) -> cython.int:
        band, column = element.band, element.column
        for row in range(element.lines):
            own = self.at(element, band, row)
            before, after = self.at(element, band, row - 1), self.at(element, band, row + 1)
            earlier, later = self.at(element, band, row - 2), self.at(element, band, row + 2)
            if own - max(before, after, min(earlier, later)) > JUMP * usual:
                element.raised |= self.is_beyond_most(element, own, 1, usual) << row
            if min(before, after, max(earlier, later)) - own > JUMP * usual:
                element.lowered |= self.is_beyond_most(element, own, -1, usual) << row
        marked: uint = element.raised | element.lowered
        if marked:
            jump = self.excess(element, band, 0)
            spreads: bint = self.excess(element, band, 1) > SPREAD * jump + 0.15 * usual
            real: bint = spreads or self.is_a_wing(element, jump) or self.in_second_band(element, jump / usual)
            real = real or self.is_within_a_target(element, usual)
            prints = tuple([self.print_of(element, row) for row in range(element.lines) if marked >> row & 1][:2])
            fields = element.top, element.raised, element.lowered, jump > STRONG * usual, real, prints
            self.found.append((band, column, column + 1, *fields))
        return 0

    @cython.cfunc
    def is_beyond_most(self, element: Element, own: cython.int, sign: cython.int, usual: double) -> bint:
        """An ordinary line between two that jump is not itself a jump."""
        lines: Py_ssize_t = 0
        for row in range(element.lines):
            lines += sign * (own - self.at(element, element.band, row)) > usual
        return 2 * lines > element.lines

    @cython.cfunc
    def is_within_a_target(self, element: Element, usual: double) -> bint:
        """A patchy fire or scar jumps too, but the lines round each jump lie well off the ground on either side."""
        band, sign, width = element.band, self.target_signs[element.band], self.counts.shape[2]
        within: Py_ssize_t = 0
        marked: Py_ssize_t = 0
        for row in range(element.lines):
            if (element.raised | element.lowered) >> row & 1:
                line: Line = cython.address(self.counts[element.top + row, band, 0])
                left, right = line[max(element.column - 32, 0)], line[min(element.column + 32, width - 1)]
                level = (self.at(element, band, row - 1) + self.at(element, band, row + 1)) // 2
                off_the_ground: bint = min(sign * (level - left), sign * (level - right)) > JUMP * usual
                marked, within = marked + 1, within + (off_the_ground and min(left, right) > 0)
        return 3 * within > 2 * marked

    @cython.cfunc
    def is_a_wing(self, element: Element, jump: double) -> bint:
        """Whether it is only the spread of something larger beside it, which is judged for itself."""
        own = element.column
        for column in range(max(own - 1, 0), min(own + 2, self.counts.shape[2])):
            element.column = column
            if column != own and self.excess(element, element.band, 0) > 1.5 * jump:
                return True
        return False

    @cython.cfunc
    def in_second_band(self, element: Element, sharpness: double) -> bint:
        hot: bint = self.target_signs[element.band] > 0
        for band in range(self.usual.shape[0]):
            other = self.excess(element, band, 0) / self.usual[band, element.column // CHUNK]
            glows: bint = hot and self.target_signs[band] > 0 and other > max(GLOW * sharpness, 0.5)
            if band != element.band and (glows or abs(other) > SHARED * sharpness):
                return True
        return False

    @cython.cfunc
    def excess(self, element: Element, band: Py_ssize_t, away: Py_ssize_t) -> double:
        """Returns the mean by which the readings that far from each marked line are over the next ones out."""
        total: cython.int = 0
        marked: Py_ssize_t = 0
        for row in range(element.lines):
            sign: cython.int = (element.raised >> row & 1) - (element.lowered >> row & 1)
            if sign:
                near = self.at(element, band, row - away) + self.at(element, band, row + away)
                far = self.at(element, band, row - away - 1) + self.at(element, band, row + away + 1)
                total, marked = total + sign * (near - far), marked + 1
        return total / (2.0 * marked)

    @cython.cfunc
    def print_of(self, element: Element, row: Py_ssize_t) -> uint:
        """Returns a fingerprint of the ground beside a reading."""
        mark: uint = 0
        for column in range(max(element.column - 3, 0), min(element.column + 4, self.counts.shape[2])):
            mark = mark * 69069 + (
                self.counts[element.top + row, element.band, column] if column != element.column else 0
            )
        return mark

    @cython.cfunc
    @cython.inline
    def at(self, element: Element, band: Py_ssize_t, row: Py_ssize_t) -> cython.int:
        """Beyond the slab, a line as far inside it and two further serves."""
        row = 1 - row if row < 0 else 2 * element.lines - 3 - row if row >= element.lines else row
        return self.counts[element.top + row, band, element.column]


@cython.cfunc
def _next_wide(lowest: Line, highest: Line, column: Py_ssize_t, end: Py_ssize_t, least: ushort) -> Py_ssize_t:
    """Returns the first column whose range is over `least`. It steps 16 at a time, and then singly."""
    while column + 16 <= end:
        widest: ushort = 0
        for i in range(16):
            widest = max(widest, cython.cast(ushort, highest[column + i] - lowest[column + i]))
        if widest > least:
            break
        column += 16
    while column < end and highest[column] - lowest[column] <= least:
        column += 1
    return column
