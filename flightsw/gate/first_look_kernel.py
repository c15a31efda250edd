"""The first look: for each clause, it clears the columns of a mask in which one of its tests surely holds nowhere.

It works in 16-bit integers, and always errs on the side of passing, so it changes no result. A rough sum is a test's
weighted difference of two bands, scaled so that its greatest and least values lie ROUGH_RANGE apart.
"""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, bint, short, ushort
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcpy, memset

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # line, band, column; the lines wrap round
Survey = cython.typedef(cython.const[cython.ushort][:, :, :, ::1])  # least or greatest, band, slab, column
Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))
#: A range holds from `low` to `high` counts of its `plus` band. Any other kind holds over `limit`, by its rough sum.
Test = cython.struct(
    kind=cython.int,
    clause=Py_ssize_t,
    plus=Py_ssize_t,
    minus=Py_ssize_t,
    plus_weight=ushort,
    minus_weight=ushort,
    low=ushort,
    high=ushort,
    limit=short,
    holds_at_fill=bint,
)
#: Some columns of a slab, with their extremes in the first band. `step` leads to the next band's, and to the next mask.
Chunk = cython.struct(top=Py_ssize_t, left=Py_ssize_t, size=Py_ssize_t, lowest=Line, highest=Line, step=Py_ssize_t)

RANGE = cython.declare(cython.int, 0)
LEVEL = cython.declare(cython.int, 1)
PEAK = cython.declare(cython.int, 3)
ROUGH_RANGE = 8190
SLAB = cython.declare(Py_ssize_t, 16)
CHUNK = cython.declare(Py_ssize_t, 512)
GROUP = cython.declare(Py_ssize_t, 16)
MOST_REACH = cython.declare(Py_ssize_t, 8)


@cython.final
@cython.cclass
class FirstLook:
    tests: cython.pointer(Test)  # clause by clause
    count: Py_ssize_t
    clauses: Py_ssize_t
    reach: Py_ssize_t
    bands: Py_ssize_t
    bands_read: cython.uint  # a bit for each

    def __init__(self, clauses: list, reach: Py_ssize_t, bands: Py_ssize_t):
        """Each clause is a list of tests, and each test a mapping with the other fields of a Test."""
        tests = [{**test, "clause": number} for number, clause in enumerate(clauses) for test in clause]
        if not 0 <= reach <= MOST_REACH or not all(
            0 <= test[key] < bands <= 16 for test in tests for key in ("plus", "minus")
        ):
            raise ValueError("a test reaches too far, or reads no band")
        self.tests = cython.cast(cython.pointer(Test), realloc(self.tests, (len(tests) + 1) * cython.sizeof(Test)))
        if not self.tests:
            raise MemoryError
        self.count, self.clauses, self.reach, self.bands = len(tests), len(clauses), reach, bands
        for index in range(self.count):
            self.tests[index] = tests[index]
            self.bands_read |= 1 << self.tests[index].plus | 1 << self.tests[index].minus

    def __dealloc__(self):
        free(self.tests)

    def look(self, counts: Counts, first_line: Py_ssize_t, survey: Survey, masks: cython.ushort[:, :, ::1]) -> int:
        """Takes the usable pixels in the first mask, and writes in each later one those at which its clause may hold.

        Returns the number of rough sums that it took.
        """
        slabs, width = masks.shape[1], masks.shape[2]
        if counts.shape[1] != self.bands or counts.shape[2] != width or not 0 <= first_line < counts.shape[0]:
            raise ValueError("the counts do not fit the masks and the tests")
        if survey.shape[0] < 2 or survey.shape[1] != self.bands or survey.shape[2] != slabs or survey.shape[3] != width:
            raise ValueError("the survey does not fit the masks and the tests")
        if masks.shape[0] <= self.clauses:
            raise ValueError("there must be a mask for each clause")
        summed: Py_ssize_t = 0
        with cython.nogil:
            for slab in range(slabs):
                for index in range((width + CHUNK - 1) // CHUNK):
                    left = index * CHUNK
                    lowest: Line = cython.address(survey[0, 0, slab, left])
                    highest: Line = cython.address(survey[1, 0, slab, left])
                    size = min(CHUNK, width - left)
                    chunk = Chunk(first_line + slab * SLAB, left, size, lowest, highest, slabs * width)
                    summed += self.look_at(chunk, counts, cython.address(masks[0, slab, left]))
        return summed

    @cython.cfunc
    @cython.nogil
    def look_at(self, chunk: Chunk, counts: Counts, usable: cython.p_ushort) -> Py_ssize_t:
        """Most clauses end at the extremes of the whole chunk, and most others at those of its columns."""
        least, greatest = cython.declare(ushort[16]), cython.declare(ushort[16])
        for band in range(self.bands):
            if self.bands_read >> band & 1:
                least[band] = _least(chunk.lowest + band * chunk.step, chunk.size)
                greatest[band] = _greatest(chunk.highest + band * chunk.step, chunk.size)
        summed: Py_ssize_t = 0
        end: Py_ssize_t = 0
        for clause in range(self.clauses):
            first, alive = end, usable + (1 + clause) * chunk.step
            lines: ushort = 1
            while end < self.count and self.tests[end].clause == clause:
                test, end = self.tests[end], end + 1
                if test.kind <= LEVEL and not (test.holds_at_fill and min(least[test.plus], least[test.minus]) == 0):
                    lines &= _may_hold(test, least[test.plus], greatest[test.plus], least[test.minus])
            if not lines:
                memset(alive, 0, 2 * chunk.size)
                continue
            memcpy(alive, usable, 2 * chunk.size)
            for index in range(first, end):
                if lines and self.tests[index].kind <= LEVEL:
                    lines = _by_extremes(self.tests[index], chunk, alive)
            for index in range(first, end if lines else first):
                if self.tests[index].kind == LEVEL:
                    summed += _by_sums(self.tests[index], counts, chunk, alive)
                elif self.tests[index].kind > LEVEL:
                    summed += _by_excess(self.tests[index], counts, chunk, self.reach, alive)
        return summed


@cython.cfunc
@cython.nogil
@cython.inline
def _least(counts: Line, size: Py_ssize_t) -> ushort:
    least: ushort = 65535
    for i in range(size):
        least = min(least, counts[i])
    return least


@cython.cfunc
@cython.nogil
@cython.inline
def _greatest(counts: Line, size: Py_ssize_t) -> ushort:
    greatest: ushort = 0
    for i in range(size):
        greatest = max(greatest, counts[i])
    return greatest


@cython.cfunc
@cython.nogil
@cython.inline
def _by_extremes(test: Test, chunk: Chunk, alive: cython.p_ushort) -> ushort:
    """Clears the columns that the survey rules out, and returns the bits of the lines that still have a pixel."""
    least, greatest = chunk.lowest + test.plus * chunk.step, chunk.highest + test.plus * chunk.step
    taken_off = chunk.lowest + test.minus * chunk.step  # fill is the lowest count, so it can only raise a sum
    if_fill: ushort = 0xFFFF if test.holds_at_fill else 0
    lines: ushort = 0
    for i in range(chunk.size):
        may: ushort = _may_hold(test, least[i], greatest[i], taken_off[i])
        if if_fill:
            may |= if_fill if min(least[i], taken_off[i]) == 0 else 0
        alive[i] &= may
        lines |= alive[i]
    return lines


@cython.cfunc
@cython.nogil
@cython.inline
def _may_hold(test: Test, least: ushort, greatest: ushort, taken_off: ushort) -> ushort:
    if test.kind == RANGE:
        return 0xFFFF if (greatest >= test.low) & (least <= test.high) else 0
    return 0xFFFF if _rough(greatest, taken_off, test) > test.limit else 0


@cython.cfunc
@cython.nogil
def _by_sums(test: Test, counts: Counts, chunk: Chunk, alive: cython.p_ushort) -> Py_ssize_t:
    """Clears the columns in which no pixel's rough sum is over the limit, taking them GROUP at a time."""
    most = cython.declare(short[16])
    words = cython.declare(cython.ulonglong[4])
    step, lines = counts.shape[1] * counts.shape[2], _line_count(alive, chunk.size)
    if not lines or chunk.top + lines > counts.shape[0]:
        return 0
    least_plus, least_minus = chunk.lowest + test.plus * chunk.step, chunk.lowest + test.minus * chunk.step
    if_fill: ushort = 0xFFFF if test.holds_at_fill else 0
    kept = cython.declare(ushort[16])
    summed: Py_ssize_t = 0
    for start in range(0, chunk.size - GROUP + 1, 16):
        memcpy(words, alive + start, 32)
        if words[0] | words[1] | words[2] | words[3]:
            plus: Line = cython.address(counts[chunk.top, test.plus, chunk.left + start])
            minus: Line = cython.address(counts[chunk.top, test.minus, chunk.left + start])
            for i in range(16):
                most[i] = -32768
            for line in range(lines):
                for i in range(16):
                    most[i] = max(most[i], _rough(plus[line * step + i], minus[line * step + i], test))
            for i in range(16):
                over: ushort = 0xFFFF if most[i] > test.limit else 0
                at_fill: ushort = if_fill if min(least_plus[start + i], least_minus[start + i]) == 0 else 0
                kept[i] = alive[start + i] & (over | at_fill)
            memcpy(alive + start, kept, 32)
            summed += lines * GROUP
    return summed


@cython.cfunc
@cython.nogil
def _by_excess(test: Test, counts: Counts, chunk: Chunk, reach: Py_ssize_t, alive: cython.p_ushort) -> Py_ssize_t:
    """Clears the columns in which no pixel's rough excess is over the limit.

    That is twice its sum, less those of the higher or the lower pair of its opposite neighbours.
    """
    sums = cython.declare(short[528][32])
    most = cython.declare(short[512])
    top, left, size = chunk.top, chunk.left, chunk.size
    lines = _line_count(alive, size)
    if not lines:
        return 0
    for row in range(lines + 2 * reach):
        line = (top + row - reach + MOST_REACH * counts.shape[0]) % counts.shape[0]
        _sum_line(test, counts, line, left - reach, size + 2 * reach, sums[row])
    for i in range(size):
        most[i] = -32768
    for row in range(0, lines, 2):  # two lines at once, since they share their loads and stores
        first, second = sums[row + reach] + reach, sums[min(row + 1, lines - 1) + reach] + reach
        if test.kind == PEAK:
            for i in range(size):
                most[i] = max(most[i], _excess(first + i, reach, True), _excess(second + i, reach, True))
        else:
            for i in range(size):
                most[i] = max(most[i], _excess(first + i, reach, False), _excess(second + i, reach, False))
    for i in range(size):
        alive[i] &= 0xFFFF if most[i] > test.limit else 0
    return 2 * lines * size


@cython.cfunc
@cython.nogil
@cython.inline
def _excess(own: cython.p_short, reach: Py_ssize_t, peak: bint) -> short:
    across: short = own[-reach] + own[reach]
    along: short = own[-528 * reach] + own[528 * reach]
    return own[0] + own[0] - (max(across, along) if peak else min(across, along))


@cython.cfunc
@cython.nogil
@cython.inline
def _sum_line(
    test: Test, counts: Counts, line: Py_ssize_t, left: Py_ssize_t, size: Py_ssize_t, sums: cython.p_short
) -> cython.void:
    """A pixel with no reading is so low that no pair with it outweighs a whole pair."""
    start, stop = max(-left, 0), min((size + 7) // 8 * 8, counts.shape[2] - left)
    plus: Line = cython.address(counts[line, test.plus, 0]) + left
    minus: Line = cython.address(counts[line, test.minus, 0]) + left
    fill: short = -8192 - test.minus_weight
    for i in range(start, stop):
        total: short = _rough(plus[i], minus[i], test)
        sums[i] = fill if min(plus[i], minus[i]) == 0 else total
    for i in range(start):
        sums[i] = fill
    for i in range(stop, size):
        sums[i] = fill


@cython.cfunc
@cython.nogil
@cython.inline
def _rough(plus: ushort, minus: ushort, test: Test) -> short:
    added: ushort = (cython.cast(cython.uint, plus) * test.plus_weight) >> 16
    taken_off: ushort = (cython.cast(cython.uint, minus) * test.minus_weight) >> 16
    return added - taken_off


@cython.cfunc
@cython.nogil
@cython.inline
def _line_count(alive: Line, size: Py_ssize_t) -> Py_ssize_t:
    """Returns how many lines there are up to the last that has a pixel."""
    lines: ushort = 0
    for i in range(size):
        lines |= alive[i]
    count: Py_ssize_t = SLAB if lines else 0
    while count and not lines >> count - 1:
        count -= 1
    return count
