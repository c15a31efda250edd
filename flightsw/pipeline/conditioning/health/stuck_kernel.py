"""Finds elements that hold one count while those on either side go on changing.

Live readings vary. So columns that stand still are faulty if their neighbours show that chance cannot explain it, and
if nothing shows them to be a real plateau, such as a saturated fire or calm water.
"""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, bint, uint, ushort
from cython.cimports.libc.math import log
from cython.cimports.libc.string import memcpy, memset

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # line, band, column; the lines wrap round
Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))
#: `decisive` marks a band whose wide gaps are faults. A gap between readings over `fold_count` may be a fold.
Duty = cython.struct(shows_fire=bint, decisive=bint, fold_count=cython.int, saturation=cython.int)
#: Columns of one band that have stood still for `lines` lines, the last of which is `line` of the pass.
Group = cython.struct(band=Py_ssize_t, left=Py_ssize_t, right=Py_ssize_t, line=Py_ssize_t, lines=Py_ssize_t)
#: Sums over some lines of one side of a group: its own edge less the wall beside it, and the wall less the next out.
#: The last three count the lines on which the edge is above the wall, level with it, and below it.
Side = cython.struct(
    step=cython.double, slope=cython.double, texture=cython.int, above=cython.int, level=cython.int, below=cython.int
)

STUCK, DEAD, STUCK_OR_FIRE = 1, 2, 3
SLAB = cython.declare(Py_ssize_t, 16)
#: The fewest lines that show a fault, and the fewest that tell one from a ragged hole in a product.
LEAST_LINES = cython.declare(Py_ssize_t, 8)
GAP_LINES = cython.declare(Py_ssize_t, 16)
NARROW = cython.declare(Py_ssize_t, 4)
NEIGHBOURS = cython.declare(Py_ssize_t, 16)
PATCH_LINES = cython.declare(Py_ssize_t, 128)
FAIR_SHARE = cython.declare(cython.double, 12)
LOG_CHANCE = cython.declare(cython.double, -30)  # once in ten thousand million million readings


@cython.final
@cython.cclass
class Stillness:
    """Follows how long each element has stood still."""

    duties: Duty[16]
    hot_lines: Py_ssize_t  # a column that stands above its neighbours for fewer may be a front
    recent: cython.ushort[:, ::1]  # by band and column: the still bits of the last 16 lines, the newest highest
    lasted: cython.uchar[:, ::1]  # the lines of whole slabs for which it has stood still, up to 255
    excused: dict  # the line up to which each group is taken for real ground
    counts: Counts
    bits: Line  # the still bits of the slab in hand
    band: Py_ssize_t
    width: Py_ssize_t
    seen: Py_ssize_t  # the lines of the pass above the slab in hand

    def __init__(self, duties: list, hot_lines: Py_ssize_t, recent, lasted):
        self.hot_lines, self.recent, self.lasted, self.width = hot_lines, recent, lasted, recent.shape[1]
        if not (len(duties) == recent.shape[0] <= 16 and recent.shape == lasted.shape and 0 < self.width < 65536):
            raise ValueError("there must be a duty and a history for each band")
        self.excused = {}
        for band, duty in enumerate(duties):
            self.duties[band] = duty

    def follow(
        self, counts: Counts, first_line: Py_ssize_t, lines: Py_ssize_t, still: Counts, known: cython.uchar[:, ::1]
    ) -> list:
        """Takes the survey's still masks of some lines, and returns the faults whose columns are not all `known`.

        Each is its band, first and end column, first line, and kind.
        """
        bands, slabs = self.recent.shape[0], (lines + SLAB - 1) // SLAB
        shapes = (counts.shape[1], counts.shape[2]), (still.shape[0], still.shape[2]), (known.shape[0], known.shape[1])
        if set(shapes) != {(bands, self.width)} or still.shape[1] < slabs or first_line < 0:
            raise ValueError("the counts or the masks do not fit the history")
        self.counts, faults = counts, []
        for band in range(bands):
            for slab in range(slabs):
                size = min(lines - slab * SLAB, SLAB)
                self.band, self.bits, self.seen = band, cython.address(still[band, slab, 0]), first_line + slab * SLAB
                self.scan(size, cython.address(known[band, 0]), faults)
        return faults

    @cython.cfunc
    @cython.exceptval(-1)
    def scan(self, size: Py_ssize_t, known: cython.p_uchar, faults: list) -> cython.int:
        """Goes across a slab. On each of its lines, columns that have been still for LEAST_LINES form groups."""
        starts = cython.declare(Py_ssize_t[16])
        held = cython.declare(ushort[257])
        moving = cython.declare(bint[256])  # by chunk: no column of it has stood still through the slab
        recent: Line = cython.address(self.recent[self.band, 0])
        present: ushort = (1 << size) - 1
        before: ushort = 0
        for left in range(0, self.width, 256):
            count = min(256, self.width - left)
            last: bint = left + count == self.width
            moving[left // 256] = False
            if not (before or _may_hold(self.bits + left, recent + left, count)):
                moving[left // 256] = True
                continue
            if not (_mark_held(self.bits + left, recent + left, count, present, before, held) or (last and before)):
                continue
            held[count] = 0
            i = _next_change(held, 0, count + 1 if last else count, before)
            while i < (count + 1 if last else count):
                self.cross(left + i, held[i] & ~before, before & ~held[i], starts, known, faults)
                before = held[i]
                i = _next_change(held, i + 1, count + 1 if last else count, before)
        for left in range(0, self.width, 256):
            self.remember(left, min(256, self.width - left), size, moving[left // 256] and size >= 4)
        return 0

    @cython.cfunc
    @cython.exceptval(-1)
    def cross(
        self,
        column: Py_ssize_t,
        opening: uint,
        ending: uint,
        starts: cython.pointer(Py_ssize_t),
        known: cython.p_uchar,
        faults: list,
    ) -> cython.int:
        """Notes the lines on which a group starts at this column, and reports those on which one ends."""
        row: Py_ssize_t = 0
        while (opening | ending) >> row:
            if opening >> row & 1:
                starts[row] = column
            elif ending >> row & 1 and not (ending >> row + 1 & 1 and starts[row + 1] == starts[row]):
                self.report(
                    Group(self.band, starts[row], column, self.seen + row, 0), known, faults
                )  # at its last line
            row += 1
        return 0

    @cython.cfunc
    @cython.exceptval(-1)
    def report(self, group: Group, known: cython.p_uchar, faults: list) -> cython.int:
        """Judges a group by its ends, which is quick, and again by all of its columns if it looks faulty."""
        row = group.line - self.seen
        if not self.walls_change(group, row):
            return 0
        group.lines = min(self.lines_still(group.left, row), self.lines_still(group.right - 1, row))
        if not self.judge(group, row):
            return 0
        news: bint = False
        for column in range(group.left, group.right):
            group.lines, news = min(group.lines, self.lines_still(column, row)), news or not known[column]
        kind = self.judge(group, row) if news else 0
        if kind:
            for column in range(group.left, group.right):
                known[column] = 1
            first = max(group.line + 1 - group.lines - (SLAB if group.lines > SLAB + row else 0), 0)
            faults.append((self.band, group.left, group.right, first, kind))
        return 0

    @cython.cfunc
    def remember(self, left: Py_ssize_t, count: Py_ssize_t, size: Py_ssize_t, moving: bint) -> cython.void:
        bits = self.bits + left
        recent: cython.p_ushort = cython.address(self.recent[self.band, left])
        lasted: cython.p_uchar = cython.address(self.lasted[self.band, left])
        present: ushort = (1 << size) - 1
        step: cython.uchar = size
        most: cython.uchar = 255 - size
        if moving:
            memset(lasted, 0, count)
        else:
            for i in range(count):
                longer: cython.uchar = min(lasted[i], most) + step
                changes: ushort = ~bits[i] & present
                lasted[i] = 0 if changes else longer
        if size == SLAB:
            memcpy(recent, bits, 2 * count)
        else:
            for i in range(count):
                recent[i] = recent[i] >> size | bits[i] << SLAB - size

    @cython.cfunc
    @cython.inline
    def history(self, column: Py_ssize_t, row: Py_ssize_t) -> uint:
        """Returns a column's still bits up to a row of the slab, with that row's as the highest."""
        return (cython.cast(uint, self.bits[column]) << 16 | self.recent[self.band, column]) << 15 - row

    @cython.cfunc
    def lines_still(self, column: Py_ssize_t, row: Py_ssize_t) -> Py_ssize_t:
        bits: uint = self.history(column, row)
        lines: Py_ssize_t = 1
        while bits >> 31:
            bits, lines = bits << 1, lines + 1
        return max(lines, self.lasted[self.band, column] + row + 2) if lines > row + 1 else lines

    @cython.cfunc
    @cython.inline
    def at(self, group: Group, back: Py_ssize_t, band: Py_ssize_t, column: Py_ssize_t) -> cython.int:
        """Returns a count some lines above a group's last. Whatever lies beside the swath is fill."""
        depth = self.counts.shape[0]
        return self.counts[(group.line - back + SLAB * depth) % depth, band, column] if 0 <= column < self.width else 0

    @cython.cfunc
    def walls_change(self, group: Group, row: Py_ssize_t) -> bint:
        """Whether it has a neighbour, and each changed on most of the last few lines. That rules out most groups."""
        if group.left > 0 and _bits_set(self.history(group.left - 1, row) >> 33 - LEAST_LINES) >= LEAST_LINES // 2:
            return False
        if group.right < self.width:
            return _bits_set(self.history(group.right, row) >> 33 - LEAST_LINES) < LEAST_LINES // 2
        return group.left > 0

    @cython.cfunc
    def beyond_chance(self, group: Group, row: Py_ssize_t) -> bint:
        """How often the live columns nearby repeat a count gives the chance of repeating one for so long."""
        changes = min(group.lines - 1, SLAB)
        repeats: Py_ssize_t = 1
        tries: Py_ssize_t = 1
        for step in range(NEIGHBOURS):
            for side in range(2):
                column = group.right + step if side else group.left - 1 - step
                if 0 <= column < self.width:
                    own = _bits_set(self.history(column, row) >> 32 - changes)
                    if not step and 2 * own > changes:
                        return False
                    if own < changes:
                        repeats, tries = repeats + own, tries + changes
        return (group.lines - 1) * log(cython.cast(cython.double, repeats) / tries) < LOG_CHANCE

    @cython.cfunc
    @cython.exceptval(-1)
    def judge(self, group: Group, row: Py_ssize_t) -> cython.int:
        """A plateau that runs into fill is a product's, unless it has been there since the pass's first line."""
        first, last = self.at(group, 0, self.band, group.left), self.at(group, 0, self.band, group.right - 1)
        kind: cython.int = STUCK
        if not (first or last):
            kind = self.judge_gap(group)
        elif not (first and last):
            inside: bint = group.left > 0 and group.right < self.width
            kind = STUCK if inside and group.lines > group.line >= GAP_LINES - 1 else 0
        if not (kind and self.beyond_chance(group, row)):
            return 0
        if not (first and last):
            return kind
        kind = self.judge_reading(group)
        if kind and self.on_a_seam(group, self.least_sharpness(group)):
            self.excuse(group)
        return kind if kind and group.line >= self.excused.get((self.band, group.left, group.right), 0) else 0

    @cython.cfunc
    @cython.exceptval(-1)
    def excuse(self, group: Group) -> cython.int:
        """Where ground changes, a seam shows on neither side for a few lines, so its last sight counts for a while."""
        self.excused[self.band, group.left, group.right] = group.line + 2 * SLAB
        if len(self.excused) > 1024:
            self.excused = {key: line for key, line in list(self.excused.items())[512:] if line > group.line}
        return 0

    @cython.cfunc
    def least_sharpness(self, group: Group) -> cython.double:
        """An edge in another band accounts for a group only if it is a fair share as sharp as the group's own."""
        left, right = self.side(group, self.band, group.left, -1), self.side(group, self.band, group.right - 1, 1)
        return max((abs(left.step) + abs(right.step)) / (left.texture + right.texture + 1) / FAIR_SHARE, 1)

    @cython.cfunc
    def on_a_seam(self, group: Group, sharpness: cython.double) -> bint:
        """Whether most bands have a sharp edge at one of the walls, as at a shore or where two scenes were joined.

        Real ground is not still in every band, though a product's ragged border may be.
        """
        lines, bands = min(group.lines, SLAB), self.counts.shape[1]
        edges_left: Py_ssize_t = 0
        edges_right: Py_ssize_t = 0
        live: bint = (group.left == 0 or group.right == self.width) and group.line >= 2 * SLAB
        for band in range(bands):
            left, right = self.side(group, band, group.left, -1), self.side(group, band, group.right - 1, 1)
            live |= self.varies(group, band)
            edges_left += band != self.band and _is_edge(left, lines, max(sharpness, 2))
            edges_right += band != self.band and _is_edge(right, lines, max(sharpness, 2))
        return live and bands > 3 and 2 * max(edges_left, edges_right) >= bands - 1

    @cython.cfunc
    def judge_gap(self, group: Group) -> cython.int:
        """A gap is a dead element if it has straight walls, which are not hot enough to be the rim of a fold.

        Products have holes in optional bands and in all at once, so those must be one column, or as old as the pass.
        """
        duty, lines = self.duties[self.band], min(group.lines, SLAB)
        hot: Py_ssize_t = 0
        if group.lines < GAP_LINES or not (duty.decisive or group.right - group.left <= NARROW):
            return 0
        for back in range(lines):
            before, after = (
                self.at(group, back, self.band, group.left - 1),
                self.at(group, back, self.band, group.right),
            )
            if not (before and after):
                return 0
            hot += max(before, after) > duty.fold_count
        if 2 * hot >= lines:
            return 0
        alone: bint = duty.decisive and self.counts.shape[1] > 1
        for band in range(self.counts.shape[1]):
            if band != self.band and self.duties[band].decisive:
                alone &= min(self.at(group, 0, band, group.left), self.at(group, 0, band, group.right - 1)) != 0
        if alone:
            return 0 if self.on_a_seam(group, 1) else DEAD
        return DEAD if group.lines > group.line or group.right - group.left == 1 else 0

    @cython.cfunc
    def judge_reading(self, group: Group) -> cython.int:
        """A real plateau lies above or below its walls. They touch it or slope to it, or a second band shows it."""
        duty, lines = self.duties[self.band], min(group.lines, SLAB)
        left, right = self.side(group, self.band, group.left, -1), self.side(group, self.band, group.right - 1, 1)
        above, below = left.above + right.above, left.below + right.below
        if 4 * max(left.level, right.level) >= lines:
            return 0
        if above and below:
            return 0 if self.is_a_patch(group) and self.in_second_band(group, False) else STUCK
        step, slope = left.step + right.step, left.slope + right.slope
        if left.level or right.level or (step * slope > 0 and 5 * abs(slope) > abs(step) + 2 * left.texture):
            return 0
        hot: bint = duty.shows_fire and above > 0
        if (hot and group.lines < self.hot_lines) or self.in_second_band(group, hot):
            return 0
        saturated: bint = self.at(group, 0, self.band, group.left) >= duty.saturation
        return STUCK_OR_FIRE if hot and group.right - group.left >= 2 + saturated else STUCK

    @cython.cfunc
    def in_second_band(self, group: Group, hot: bint) -> bint:
        """Whether another band has an edge at each wall.

        One that is still too counts where both show fire, or in a patch if it holds a count of its own.
        """
        bands, lines = self.counts.shape[1], min(group.lines, SLAB)
        live: bint = bands <= 3
        sight_of_fire: bint = False
        count = self.at(group, 0, self.band, group.left)
        sharpness = 1.0 if hot else self.least_sharpness(group)  # a fire may be far brighter in one band
        for band in range(bands):
            if band == self.band:
                continue
            left, right = self.side(group, band, group.left, -1), self.side(group, band, group.right - 1, 1)
            edged: bint = _is_edge(left, lines, sharpness) or group.left == 0
            edged = (
                edged
                and (_is_edge(right, lines, sharpness) or group.right == self.width)
                and left.step * right.step >= 0
            )
            if self.varies(group, band):
                live = True
                if edged:
                    return True
            elif edged and self.is_a_patch(group) and self.at(group, 0, band, group.left) not in (0, count):
                return True
            sight_of_fire |= edged and hot and self.duties[band].shows_fire and left.step + right.step > 0
        return sight_of_fire and live

    @cython.cfunc
    def is_a_patch(self, group: Group) -> bint:
        """Whether it is wide, began in mid-pass, and has not yet lasted long."""
        return group.right - group.left > NARROW and group.lines < min(PATCH_LINES, group.line)

    @cython.cfunc
    def varies(self, group: Group, band: Py_ssize_t) -> bint:
        for back in range(1, min(group.lines, SLAB)):
            if self.at(group, back, band, group.left) != self.at(group, 0, band, group.left):
                return True
        return False

    @cython.cfunc
    def side(self, group: Group, band: Py_ssize_t, edge: Py_ssize_t, outward: Py_ssize_t) -> Side:
        side = Side(0, 0, 0, 0, 0, 0)
        for back in range(min(group.lines, SLAB)):
            own, wall = self.at(group, back, band, edge), self.at(group, back, band, edge + outward)
            beyond = self.at(group, back, band, edge + 2 * outward)
            if own and wall:
                side.step += own - wall
                side.above += own > wall
                side.level += own == wall
                side.below += own < wall
                side.slope += wall - beyond if beyond else 0
                side.texture += self.roughness(group, back, band, edge + 2 * outward, outward)
        return side

    @cython.cfunc
    def roughness(
        self, group: Group, back: Py_ssize_t, band: Py_ssize_t, column: Py_ssize_t, outward: Py_ssize_t
    ) -> cython.int:
        """Returns the mean size of four steps between columns, from that one outward."""
        total: cython.int = 0
        for step in range(4):
            one = self.at(group, back, band, column + step * outward)
            other = self.at(group, back, band, column + (step + 1) * outward)
            total += abs(one - other) if one and other else 0
        return (total + 2) // 4


@cython.cfunc
@cython.inline
def _is_edge(side: Side, lines: Py_ssize_t, sharpness: cython.double) -> bint:
    return 8 * max(side.above, side.below) >= 7 * lines and abs(side.step) > sharpness * side.texture


@cython.cfunc
def _next_change(held: Line, i: Py_ssize_t, end: Py_ssize_t, value: ushort) -> Py_ssize_t:
    """Steps four columns at a time, and then one."""
    word = cython.declare(cython.ulonglong[1])
    while i + 4 <= end:
        memcpy(word, held + i, 8)
        if word[0] != value * cython.cast(cython.ulonglong, 0x0001_0001_0001_0001):
            break
        i += 4
    while i < end and held[i] == value:
        i += 1
    return i


@cython.cfunc
def _may_hold(bits: Line, recent: Line, size: Py_ssize_t) -> bint:
    """Four of seven repeats lie in this slab or at the end of the last, which rules out most columns at a glance."""
    fours: ushort = 0
    carried: ushort = 0
    for i in range(size):
        twice: ushort = bits[i] & bits[i] >> 1
        fours, carried = fours | twice & twice >> 2, max(carried, recent[i])
    return fours != 0 or carried >= 0xF000


@cython.cfunc
def _mark_held(
    bits: Line, recent: Line, size: Py_ssize_t, present: ushort, before: ushort, held: cython.p_ushort
) -> bint:
    """Sets the bit of each line that ends seven repeats, and returns whether any column's result is not `before`."""
    difference: ushort = 0
    for i in range(size):
        own, earlier = bits[i], recent[i]
        own &= own << 1 | earlier >> 15
        earlier &= earlier << 1
        own &= own << 2 | earlier >> 14
        earlier &= earlier << 2
        held[i] = own & (own << 3 | earlier >> 13) & present
        difference |= held[i] ^ before
    return difference != 0


@cython.cfunc
@cython.inline
def _bits_set(bits: uint) -> Py_ssize_t:
    count: Py_ssize_t = 0
    while bits:
        bits, count = bits & bits - 1, count + 1
    return count


def mark_standing_still(counts: Counts, groups: cython.const[cython.int][:, ::1], states: cython.uchar[::1]) -> None:
    """Looks again at known groups, each a band and its first and end column. Their faults may come and go.

    A state becomes 2 if the group stands still at the end of the counts, 1 if it does among them or did just before
    them, and else 0.
    """
    lines = counts.shape[0]
    if groups.shape[1] != 3 or states.shape[0] != groups.shape[0] or lines < 2:
        raise ValueError("there must be a state for each group, and two lines")
    for index in range(groups.shape[0]):
        band, left, right = groups[index, 0], groups[index, 1], groups[index, 2]
        if not (0 <= band < counts.shape[1] and 0 <= left < right <= counts.shape[2]):
            raise ValueError("a group lies outside the counts")
        state: cython.uchar = 2 if _repeats(counts, lines - 1, band, left, right) else states[index] // 2
        line: Py_ssize_t = 2
        while not state and line < lines:
            state = _repeats(counts, line, band, left, right) and _repeats(counts, line - 1, band, left, right)
            line += 1
        states[index] = state


@cython.cfunc
@cython.inline
def _repeats(counts: Counts, line: Py_ssize_t, band: Py_ssize_t, left: Py_ssize_t, right: Py_ssize_t) -> bint:
    while left < right and counts[line, band, left] == counts[line - 1, band, left]:
        left += 1
    return left == right
