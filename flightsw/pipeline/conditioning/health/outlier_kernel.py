"""Finds columns of one band that stand out from their neighbours, and asks whether anything shows them to be real.

Optics spread a real source into the columns beside it, and it shows in a second band. A fault does neither.
"""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t, bint, double, uint, ushort
from cython.cimports.libc.string import memchr

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # line, band, column
Survey = cython.typedef(cython.const[cython.ushort][:, :, :, ::1])  # lowest and highest; band, slab, column
Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))
#: Columns of one band on some lines. Each mask has a bit for each line on which they stand above, or below, both walls.
Group = cython.struct(
    band=Py_ssize_t, left=Py_ssize_t, right=Py_ssize_t, top=Py_ssize_t, lines=Py_ssize_t, raised=uint, lowered=uint
)
#: Means over a group's marked lines, in one band, with the lowered ones turned over: its excess over its walls, and
#: theirs over the columns beyond, and the step at its higher wall. `chance` is the size of such a mean for the steps
#: between other columns nearby, and `texture` that of a single step.
Relief = cython.struct(lines=double, excess=double, spread=double, wall=double, chance=double, texture=double)

SLAB = cython.declare(Py_ssize_t, 16)
CHUNK = cython.declare(Py_ssize_t, 128)
NEIGHBOURS = cython.declare(Py_ssize_t, 5)
#: A step counts if it is SHARP times the usual one. Another band shares it if its own is that part as sharp.
SHARP = cython.declare(cython.int, 4)
STRONG = cython.declare(cython.int, 10)
SHARED = cython.declare(double, 0.4)
#: The least part of a real source's excess that spreads, and of a fire's that shows in a second band.
SPREAD, GLOW = cython.declare(double, 0.04), cython.declare(double, 0.02)
BEYOND_CHANCE, SEAM_BEYOND_CHANCE = cython.declare(double, 3), cython.declare(double, 5)
#: A lone step within this many columns of the swath's edge sets those columns apart. A wider group is an area, such
#: as a lake, if any other band has even a faint seam at one of its walls.
RIM = cython.declare(Py_ssize_t, 8)


def find_outliers(counts: Counts, lines: Py_ssize_t, survey: Survey, floors: list, target_signs: list) -> list:
    """Returns a Witness's fields for each group of columns that stands out, in a slab, by over its band's floor."""
    bands, width = counts.shape[1], counts.shape[2]
    shape = survey.shape[0] >= 2, survey.shape[1], survey.shape[3], len(floors), len(target_signs)
    if (
        shape != (True, bands, width, bands, bands)
        or lines > min(counts.shape[0], SLAB * survey.shape[2])
        or bands > 16
    ):
        raise ValueError("the survey and the floors do not fit the counts")
    search: Search = Search(counts, floors, target_signs)
    for top in range(0, lines if width > 2 * NEIGHBOURS else 0, 16):
        search.start_slab(top, min(SLAB, lines - top))
        for extreme in range(2):
            search.scan(cython.address(survey[extreme, 0, top // SLAB, 0]), survey.shape[2] * width)
    return search.found


@cython.final
@cython.cclass
class Search:
    counts: Counts
    bands: Py_ssize_t
    width: Py_ssize_t
    floors: cython.int[16]
    target_signs: cython.int[16]
    usual: cython.int[:, ::1]  # by band and chunk: the mean step between columns of the extremes in hand
    greatest: cython.int[:, ::1]
    edges: cython.int[::1]  # the columns of one band that start with a sharp step which no other band shares
    extremes: Line
    band_step: Py_ssize_t
    top: Py_ssize_t
    lines: Py_ssize_t
    examined: set
    found: list

    def __init__(self, counts, floors: list, target_signs: list):
        self.counts, self.found, self.examined = counts, [], set()
        self.bands, self.width = self.counts.shape[1], self.counts.shape[2]
        self.usual, self.greatest = np.empty((2, self.bands, (self.width + CHUNK - 2) // CHUNK), np.intc)
        self.edges = np.empty(self.width, np.intc)
        for band in range(self.bands):
            self.floors[band], self.target_signs[band] = floors[band], target_signs[band]

    @cython.cfunc
    def start_slab(self, top: Py_ssize_t, lines: Py_ssize_t) -> cython.void:
        self.top, self.lines = top, lines

    @cython.cfunc
    @cython.exceptval(-1)
    def scan(self, extremes: Line, band_step: Py_ssize_t) -> cython.int:
        """Takes every band's least counts in a slab, or its greatest."""
        self.extremes, self.band_step = extremes, band_step
        with cython.nogil:
            for band in range(self.bands):
                for chunk in range(self.usual.shape[1]):
                    self.measure_steps(band, chunk)
        for band in range(self.bands):
            edges, first = self.find_edges(band), 0
            while first < edges:
                first = self.pair_edges(band, first, edges)
        return 0

    @cython.cfunc
    @cython.nogil
    def measure_steps(self, band: Py_ssize_t, chunk: Py_ssize_t) -> cython.void:
        """The last chunk overlaps the one before, so that it is as long."""
        size = min(CHUNK, self.width - 1)
        own: Line = self.extremes + band * self.band_step + min(chunk * CHUNK, self.width - 1 - size)
        total: uint = 0
        greatest: ushort = 0
        for i in range(size):
            step: ushort = max(own[i], own[i + 1]) - min(own[i], own[i + 1])
            total, greatest = total + step, max(greatest, step)
        self.usual[band, chunk], self.greatest[band, chunk] = (total - min(2 * greatest, total)) // size + 1, greatest

    @cython.cfunc
    def find_edges(self, band: Py_ssize_t) -> Py_ssize_t:
        own: Line = self.extremes + band * self.band_step
        chunks, edges = self.usual.shape[1], 0
        sharp = cython.declare(cython.uchar[128])
        for chunk in range(chunks):
            beside = max(self.usual[band, max(chunk - 1, 0)], self.usual[band, min(chunk + 1, chunks - 1)])
            least: ushort = min(max(SHARP * min(self.usual[band, chunk], beside), self.floors[band]), 65535)
            if self.greatest[band, chunk] > least:
                start: Py_ssize_t = chunk * CHUNK
                size: Py_ssize_t = min(CHUNK, self.width - 1 - start)
                for i in range(size):
                    step: ushort = max(own[start + i], own[start + i + 1]) - min(own[start + i], own[start + i + 1])
                    sharp[i] = step > least
                found = cython.cast(cython.p_uchar, memchr(sharp, 1, size))
                while found:
                    passed: Py_ssize_t = found - sharp + 1
                    column = start + passed
                    if own[column] and own[column - 1] and self.is_alone(band, column, chunk):
                        self.edges[edges], edges = column, edges + 1
                    found = cython.cast(cython.p_uchar, memchr(found + 1, 1, size - passed))
        return edges

    @cython.cfunc
    @cython.inline
    def step(self, band: Py_ssize_t, column: Py_ssize_t) -> cython.int:
        return self.extremes[band * self.band_step + column] - self.extremes[band * self.band_step + column - 1]

    @cython.cfunc
    @cython.inline
    def is_alone(self, band: Py_ssize_t, column: Py_ssize_t, chunk: Py_ssize_t) -> bint:
        shared: double = SHARED * abs(self.step(band, column)) / self.usual[band, chunk]
        pair: Line = self.extremes + column - 1
        for other in range(self.bands):
            if abs(pair[1] - pair[0]) > shared * self.usual[other, chunk] and other != band:
                return False
            pair += self.band_step
        return True

    @cython.cfunc
    @cython.exceptval(-1)
    def pair_edges(self, band: Py_ssize_t, first: Py_ssize_t, edges: Py_ssize_t) -> Py_ssize_t:
        """Examines the columns from one edge to the next that undoes it. Returns the edge to go on from."""
        own: Line = self.extremes + band * self.band_step
        left = self.edges[first]
        climbed: cython.int = self.step(band, left)
        highest: cython.int = abs(climbed)
        for last in range(first + 1, min(edges, first + 64)):
            right, step = self.edges[last], self.step(band, self.edges[last])
            climbed += step
            back_on_the_ground: bint = 3 * abs(own[right] - own[left - 1]) < abs(own[right - 1] - own[left - 1])
            if 3 * abs(climbed) < highest or back_on_the_ground:
                return last + 1 if self.examine(band, left, right) else first + 1
            highest = max(highest, abs(climbed))
        if left <= RIM or left >= self.width - RIM:
            self.examine(band, 0 if left <= RIM else left, left if left <= RIM else self.width)
        return first + 1

    @cython.cfunc
    @cython.exceptval(-1)
    def examine(self, band: Py_ssize_t, left: Py_ssize_t, right: Py_ssize_t) -> cython.int:
        """Reports a group if it stands out on any line, and returns whether it does."""
        group = Group(band, left, right, self.top, self.lines, 0, 0)
        heights = cython.declare(cython.int[16])  # above both walls, or if negative below both
        greatest: cython.int = 0
        one, other = cython.declare(cython.int[16]), cython.declare(cython.int[16])
        self.wall_steps(group, band, -1, one)
        self.wall_steps(group, band, 1, other)
        for row in range(self.lines):
            heights[row] = max(min(one[row], other[row]), 0) + min(max(one[row], other[row]), 0)
            greatest = max(greatest, abs(heights[row]))
        if greatest <= self.floors[band]:
            return False
        least: double = max(SHARP * self.texture(group, band), self.floors[band])
        for row in range(self.lines):
            group.raised |= (heights[row] > least) << row
            group.lowered |= (heights[row] < -least) << row
        if not group.raised | group.lowered:
            return False
        if (key := (self.top, band, left, right)) not in self.examined:
            self.examined.add(key)
            own = self.relief(group, band)
            strong, real = own.excess > STRONG * max(own.texture, self.floors[band] / 2.0), self.looks_real(group, own)
            self.found.append(
                (band, left, right, self.top, group.raised, group.lowered, strong, real, self.prints(group))
            )
        return True

    @cython.cfunc
    def prints(self, group: Group) -> tuple:
        """Returns fingerprints of the ground beside a group, on the first and the last line on which it stands out."""
        marked: uint = group.raised | group.lowered
        first, last = 0, group.lines - 1
        while not marked >> first & 1:
            first += 1
        while not marked >> last & 1:
            last -= 1
        return self.print_of(group, first), self.print_of(group, last)

    @cython.cfunc
    def print_of(self, group: Group, row: Py_ssize_t) -> uint:
        mark: uint = 0
        for step in range(3):
            before, after = (
                self.at(group.band, row, group.left - 1 - step),
                self.at(group.band, row, group.right + step),
            )
            mark = (mark * 69069 + before) * 69069 + after
        return mark

    @cython.cfunc
    def looks_real(self, group: Group, own: Relief) -> bint:
        if own.spread > max(SPREAD * own.excess, BEYOND_CHANCE * own.chance / 1.4):  # as a mean of two walls
            return True
        uneven: bint = own.wall > 1.15 * own.excess or (group.raised and group.lowered)  # unlike one offset
        if group.right - group.left > RIM and (uneven or self.bands == 1):
            return True
        if self.is_a_gap(group, own):
            return True
        hot: bint = self.target_signs[group.band] > 0 and not group.lowered
        for band in range(self.bands):
            if band == group.band:
                continue
            other = self.relief(group, band)
            part = other.excess / other.texture / (own.excess / own.texture)
            glows: bint = (
                hot and self.target_signs[band] > 0 and part > GLOW and other.excess > BEYOND_CHANCE * other.chance
            )
            least = 0.5 if group.right - group.left > RIM else self.floors[band] / 2.0
            seam: bint = own.lines >= SLAB // 2 and other.wall > max(SEAM_BEYOND_CHANCE * other.chance, least)
            if glows or seam or abs(part) > SHARED:
                return True
        return False

    @cython.cfunc
    def is_a_gap(self, group: Group, own: Relief) -> bint:
        """Whether it is only ordinary ground, between two things that stand out themselves."""
        row: Py_ssize_t = 0
        while not (group.raised | group.lowered) >> row & 1:
            row += 1
        sign, level = 1 if group.raised >> row & 1 else -1, self.at(group.band, row, group.left)
        alike: Py_ssize_t = 0
        tried: Py_ssize_t = 0
        for step in range(1, 9):
            for side in range(2):
                far = self.at(group.band, row, group.right + 6 * step if side else group.left - 1 - 6 * step)
                tried, alike = tried + (far != 0), alike + (far != 0 and 3 * sign * (level - far) < own.excess)
        return 3 * alike > tried

    @cython.cfunc
    def relief(self, group: Group, band: Py_ssize_t) -> Relief:
        steps = cython.declare(cython.int[10])  # outward from the left wall, then from the right
        left_steps, right_steps = cython.declare(cython.int[16]), cython.declare(cython.int[16])
        self.wall_steps(group, band, -1, left_steps)
        self.wall_steps(group, band, 1, right_steps)
        at_left: cython.int = 0
        at_right: cython.int = 0
        marked: double = 0
        for index in range(2 * NEIGHBOURS):
            steps[index] = 0
        for row in range(group.lines):
            sign: cython.int = (group.raised >> row & 1) - (group.lowered >> row & 1)
            if not sign:
                continue
            marked += 1
            at_left, at_right = at_left + sign * left_steps[row], at_right + sign * right_steps[row]
            for side in range(2):
                column, outward = (group.right, 1) if side else (group.left - 1, -1)
                near = self.at(band, row, column)
                for index in range(NEIGHBOURS):
                    far = self.at(band, row, column + outward * (index + 1))
                    if near and far:
                        steps[side * NEIGHBOURS + index] += sign * (near - far)
                    near = far
        chance: double = 0
        for index in range(1, NEIGHBOURS):
            chance += abs(steps[index]) + abs(steps[NEIGHBOURS + index])
        walls = max((group.left > 0) + (group.right < self.width), 1) * marked
        return Relief(
            marked,
            (at_left + at_right) / 2.0 / marked,
            (steps[0] + steps[NEIGHBOURS]) / walls,
            max(abs(at_left), abs(at_right)) / marked,
            chance / (NEIGHBOURS - 1) / walls,
            self.texture(group, band),
        )

    @cython.cfunc
    def texture(self, group: Group, band: Py_ssize_t) -> double:
        """Returns the mean step between the columns beyond a group's walls, on all its lines."""
        total: cython.int = 0
        readings: cython.int = 1
        line_step: Py_ssize_t = self.bands * self.width
        for side in range(2):
            first: Py_ssize_t = group.right + 1 if side else group.left - 1 - NEIGHBOURS
            for column in range(max(first, 0), min(first + NEIGHBOURS - 1, self.width - 1)):
                pair: Line = cython.address(self.counts[self.top, band, column])
                for _row in range(group.lines):
                    if pair[0] and pair[1]:
                        total, readings = total + abs(pair[0] - pair[1]), readings + 1
                    pair += line_step
        return cython.cast(double, total) / readings + 0.5

    @cython.cfunc
    def wall_steps(self, group: Group, band: Py_ssize_t, outward: Py_ssize_t, steps: cython.p_int) -> cython.void:
        """Writes a group's edge less the wall beside it, or 0 at fill. At the swath's edge the other wall serves."""
        if group.left == 0 or group.right == self.width:
            outward = 1 if group.left == 0 else -1
        edge = group.left if outward < 0 else group.right - 1
        own: Line = cython.address(self.counts[self.top, band, edge])
        line_step: Py_ssize_t = self.bands * self.width
        for row in range(group.lines):
            steps[row] = own[0] - own[outward] if min(own[0], own[outward]) else 0
            own += line_step

    @cython.cfunc
    @cython.inline
    def at(self, band: Py_ssize_t, row: Py_ssize_t, column: Py_ssize_t) -> cython.int:
        return self.counts[self.top + row, band, column] if 0 <= column < self.width else 0
