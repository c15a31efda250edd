"""Runs a gate from its tables, which program.py describes and makes.

It takes each line in chunks that stay in the nearest cache. In most chunks a clause holds nowhere, which a rough look
in 16-bit integers shows cheaply. Only the others are tested pixel by pixel, until no pixel survives. The rough look
errs on the side of passing, so it changes no result. A sum of bands is NaN where any of them has no reading.
"""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, bint, short, uchar, ushort
from cython.cimports.libc.math import NAN

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # band, line, column
Plane = cython.typedef(cython.uchar[:, ::1])
FixedPlane = cython.typedef(cython.const[cython.uchar][:, ::1])
Mask = cython.typedef(cython.uchar[::1])
Sums = cython.typedef(cython.float[:, ::1])
RoughSums = cython.typedef(cython.short[:, ::1])
Values = cython.typedef(cython.const[cython.float][:, ::1])
Lines = cython.typedef(cython.longlong[::1])  # one more than the line whose sums each row holds

Step = cython.struct(action=cython.int, first_clause=cython.int, end_clause=cython.int)
Clause = cython.struct(first_test=cython.int, end_test=cython.int)
Term = cython.struct(
    band=cython.int, table=cython.int, weight=cython.float, rough_weight=cython.ushort, turn=cython.ushort
)
Test = cython.struct(
    kind=cython.int,
    first_term=cython.int,
    end_term=cython.int,
    waived=cython.int,
    low=cython.int,
    span=cython.int,
    first_row=cython.int,
    rough=cython.int,
    rough_limit=cython.int,
    limit=cython.float,
)
# Where a chunk lies, and the first row of sums that is its own.
Place = cython.struct(line=Py_ssize_t, left=Py_ssize_t, size=Py_ssize_t, first_row=Py_ssize_t)

CHUNK = 512
ACTIONS = ("require", "veto", "admit")
KINDS = ("range", "pair", "level", "contrast", "peak")
REQUIRE = cython.declare(cython.int, 0)
VETO = cython.declare(cython.int, 1)
ADMIT = cython.declare(cython.int, 2)
RANGE = cython.declare(cython.int, 0)
PAIR = cython.declare(cython.int, 1)
LEVEL = cython.declare(cython.int, 2)
PEAK = cython.declare(cython.int, 4)
#: What a test's rough weights add up to, and so its highest rough sum.
ROUGH_WEIGHT = 4096
#: The rough sum of a pixel with no reading: so low that no pair with it outweighs a whole pair.
ROUGH_FILL = cython.declare(short, -4200)


@cython.final
@cython.cclass
class Tables:
    steps: Step[::1]
    clauses: Clause[::1]
    tests: Test[::1]
    terms: Term[::1]
    values: Values  # by table and count, for bands that are not linear
    reach: Py_ssize_t
    context_rows: Py_ssize_t  # the lines of sums that the contextual tests keep, for each chunk
    bands: Py_ssize_t

    def __init__(self, steps, clauses, tests, terms, values, reach, context_rows, bands):
        self.steps, self.clauses, self.tests, self.terms, self.values = steps, clauses, tests, terms, values
        self.reach, self.context_rows, self.bands = reach, context_rows, bands

    def run(
        self,
        counts: Counts,
        first_line: Py_ssize_t,
        usable: FixedPlane,
        passed: Plane,
        changes: cython.longlong[::1],
        sums: Sums,
        rough_sums: RoughSums,
    ) -> int:
        """Sets the usable pixels that pass in `passed`, which must be blank. Returns how many they are.

        Row 0 of the masks is line `first_line` of `counts`, whose lines wrap round. `changes` gains what each step
        brought back or removed. The sums are scratch: one row, and `context_rows` more for each chunk of a line.
        """
        lines: Py_ssize_t = usable.shape[0]
        width: Py_ssize_t = usable.shape[1]
        chunk: Py_ssize_t = CHUNK
        reach: Py_ssize_t = self.reach
        rows: Py_ssize_t = 1 + self.context_rows * ((width + chunk - 1) // chunk)
        if passed.shape[0] != lines or passed.shape[1] != width or changes.shape[0] != self.steps.shape[0]:
            raise ValueError("the results do not fit the mask and the gate")
        if counts.shape[0] != self.bands or counts.shape[2] != width or not 0 <= first_line < counts.shape[1]:
            raise ValueError("the counts do not fit the mask and the gate")
        if (
            min(sums.shape[0], rough_sums.shape[0]) < rows
            or min(sums.shape[1], rough_sums.shape[1]) < chunk + 2 * reach
        ):
            raise ValueError("the scratch is too small")
        kept: Mask = bytearray(chunk)
        held: Mask = bytearray(chunk)
        alive: Mask = bytearray(chunk)
        summed: Lines = memoryview(bytearray(8 * rows)).cast("q")
        roughly_summed: Lines = memoryview(bytearray(8 * rows)).cast("q")
        steps, clauses, tests, terms, values = self.steps, self.clauses, self.tests, self.terms, self.values
        passed_count: Py_ssize_t = 0
        place = cython.declare(Place)
        with cython.nogil:
            for row in range(lines):
                place.line = (first_line + row) % counts.shape[1]
                for index in range((width + chunk - 1) // chunk):
                    left: Py_ssize_t = index * chunk
                    size: Py_ssize_t = min(chunk, width - left)
                    place.left, place.size, place.first_row = left, size, 1 + index * self.context_rows
                    total: ushort = 0
                    for i in range(size):
                        kept[i] = usable[row, left + i]
                        total += usable[row, left + i]
                    count: Py_ssize_t = total
                    for s in range(steps.shape[0] if total else 0):
                        step = steps[s]
                        holds: bint = False
                        for c in range(step.first_clause, step.end_clause if count or step.action == ADMIT else 0):
                            clause = clauses[c]
                            if not _may_hold(clause, tests, terms, counts, place, reach, rough_sums, roughly_summed):
                                continue
                            for i in range(size):
                                alive[i] = usable[row, left + i] if step.action == ADMIT else kept[i]
                            for t in range(clause.first_test, clause.end_test):
                                if not _narrow(tests[t], terms, values, counts, place, reach, sums, summed, alive):
                                    break
                            else:
                                for i in range(size):
                                    held[i] = alive[i] | (held[i] & holds)
                                holds = True
                        before: Py_ssize_t = count
                        if holds:
                            count = _take_step(step.action, held, kept, size, count)
                        elif step.action == REQUIRE:
                            count = 0
                        changes[s] += count - before
                    passed_count += count
                    for i in range(size if count else 0):
                        passed[row, left + i] = kept[i]
        return passed_count

    def excess(self, t: Py_ssize_t, counts: Counts, line: Py_ssize_t, column: Py_ssize_t, sums: Sums) -> float:
        """Returns what test `t` compares with its limit at one pixel. `sums` is scratch, of three rows."""
        test: Test = self.tests[t]
        reach: Py_ssize_t = self.reach
        inside = 0 <= t < self.tests.shape[0] and 0 <= line < counts.shape[1] and 0 <= column < counts.shape[2]
        if not inside or counts.shape[0] != self.bands or sums.shape[0] < 3 or sums.shape[1] < 1 + 2 * reach:
            raise ValueError("there is no such test or pixel")
        row: Py_ssize_t
        for row in range(3):
            at: Py_ssize_t = _wrapped(line + (row - 1) * reach, counts)
            _sum_bands(test, self.terms, self.values, counts, at, column - reach, 1 + 2 * reach, sums, row)
        if test.kind <= LEVEL:
            return sums[1, reach]
        across: cython.float = sums[1, 0] + sums[1, 2 * reach]
        along: cython.float = sums[0, reach] + sums[2, reach]
        return _twice_excess(sums[1, reach], across, along, test.kind == PEAK)


@cython.cfunc
@cython.nogil
def _take_step(action: cython.int, held: Mask, kept: Mask, size: Py_ssize_t, count: Py_ssize_t) -> Py_ssize_t:
    """Applies a step that holds at `held` to `kept`, which is stale if `count` is 0. Returns the new count."""
    keep_held: uchar = action != VETO
    keep_others: uchar = action != REQUIRE and count != 0
    total: ushort = 0
    for i in range(size):
        keep: uchar = (held[i] & keep_held) | (~held[i] & kept[i] & keep_others)
        kept[i] = keep
        total += keep
    return total


@cython.cfunc
@cython.nogil
@cython.inline
def _wrapped(line: Py_ssize_t, counts: Counts) -> Py_ssize_t:
    while line < 0:
        line += counts.shape[1]
    while line >= counts.shape[1]:
        line -= counts.shape[1]
    return line


@cython.cfunc
@cython.nogil
@cython.inline
def _row_of(line: Py_ssize_t, test: Test, place: Place, reach: Py_ssize_t) -> Py_ssize_t:
    """The row of sums for a line within reach of the chunk's. It is kept, since the next few lines need it too."""
    return place.first_row + test.first_row + (line + reach) % (2 * reach + 1)


@cython.cfunc
@cython.nogil
def _may_hold(
    clause: Clause,
    tests: Test[::1],
    terms: Term[::1],
    counts: Counts,
    place: Place,
    reach: Py_ssize_t,
    sums: RoughSums,
    summed: Lines,
) -> bint:
    """The rough look: false only if one of the clause's tests surely holds nowhere in the chunk."""
    rows = cython.declare(Py_ssize_t[3])
    i: Py_ssize_t
    for t in range(clause.first_test, clause.end_test):
        test = tests[t]
        first, last = terms[test.first_term], terms[test.end_term - 1]
        if test.kind == RANGE:
            if not _any_in_range(test.low, test.span, first.band, counts, place):
                return False
        elif test.rough and test.kind == PAIR:
            if not _pair_may_be_over(test, first, last, counts, place):
                return False
        elif test.rough:
            for i in range(3):
                line: Py_ssize_t = place.line + (i - 1) * reach
                rows[i] = _row_of(line, test, place, reach)
                if summed[rows[i]] != 1 + _wrapped(line, counts):
                    summed[rows[i]] = 1 + _wrapped(line, counts)
                    _sum_roughly(first, last, counts, _wrapped(line, counts), place, reach, sums, rows[i])
            if not _may_stand_out(test, sums, rows[0], rows[1], rows[2], reach, place.size):
                return False
    return True


@cython.cfunc
@cython.nogil
def _any_in_range(low: cython.int, span: cython.int, band: Py_ssize_t, counts: Counts, place: Place) -> bint:
    """Distances start from -32768, since x86 can take the least of signed shorts, but not of unsigned ones."""
    origin: ushort = low + 32768
    nearest: short = 32767
    for i in range(place.size):
        distance: short = counts[band, place.line, place.left + i] - origin
        nearest = min(nearest, distance)
    return nearest + 32768 <= span


@cython.cfunc
@cython.nogil
@cython.inline
def _rough_term(count: ushort, term: Term) -> short:
    """A band with a negative weight counts down from 65535, so that every rough weight is positive."""
    turned: ushort = count ^ term.turn
    return (cython.cast(cython.uint, turned) * term.rough_weight) >> 16


@cython.cfunc
@cython.nogil
def _pair_may_be_over(test: Test, first: Term, second: Term, counts: Counts, place: Place) -> bint:
    highest: short = -32768
    for i in range(place.size):
        a: ushort = counts[first.band, place.line, place.left + i]
        b: ushort = counts[second.band, place.line, place.left + i]
        total: short = _rough_term(a, first) + _rough_term(b, second)
        highest = max(highest, total)
    if highest > test.rough_limit:
        return True
    return test.waived and (
        _any_in_range(0, 0, first.band, counts, place) or _any_in_range(0, 0, second.band, counts, place)
    )


@cython.cfunc
@cython.nogil
def _sum_roughly(
    first: Term,
    second: Term,
    counts: Counts,
    line: Py_ssize_t,
    place: Place,
    reach: Py_ssize_t,
    sums: RoughSums,
    row: Py_ssize_t,
) -> cython.void:
    """As `_sum_bands`, for the chunk and `reach` columns on each side. A test of one band gives it as both terms."""
    left: Py_ssize_t = place.left - reach
    size: Py_ssize_t = place.size + 2 * reach
    start: Py_ssize_t = max(-left, 0)
    stop: Py_ssize_t = min(size, counts.shape[2] - left)
    fill: short = ROUGH_FILL
    for i in range(start, stop):
        a: ushort = counts[first.band, line, left + i]
        b: ushort = counts[second.band, line, left + i]
        total: short = _rough_term(a, first) + _rough_term(b, second)
        sums[row, i] = fill if (a == 0) | (b == 0) else total
    for i in range(start):
        sums[row, i] = fill
    for i in range(stop, size):
        sums[row, i] = fill


@cython.cfunc
@cython.nogil
def _may_stand_out(
    test: Test,
    sums: RoughSums,
    above: Py_ssize_t,
    own: Py_ssize_t,
    below: Py_ssize_t,
    reach: Py_ssize_t,
    size: Py_ssize_t,
) -> bint:
    peak: bint = test.kind == PEAK
    highest: short = -32768
    for i in range(size):
        across: short = sums[own, i] + sums[own, i + 2 * reach]
        along: short = sums[above, i + reach] + sums[below, i + reach]
        pair: short = max(across, along) if peak else min(across, along)
        excess: short = 2 * sums[own, i + reach] - pair
        highest = max(highest, excess)
    return highest > test.rough_limit


@cython.cfunc
@cython.nogil
def _narrow(
    test: Test,
    terms: Term[::1],
    values: Values,
    counts: Counts,
    place: Place,
    reach: Py_ssize_t,
    sums: Sums,
    summed: Lines,
    alive: Mask,
) -> bint:
    """Clears `alive` where the test does not hold. Returns whether any pixel is left."""
    if test.kind == RANGE:
        return _in_range(test, terms[test.first_term].band, counts, place, alive)
    if test.kind == PAIR:
        return _pair_over(test, terms[test.first_term], terms[test.first_term + 1], counts, place, alive)
    if test.kind == LEVEL:
        _sum_bands(test, terms, values, counts, place.line, place.left, place.size, sums, 0)
        return _over(test, sums, place.size, alive)

    rows = cython.declare(Py_ssize_t[3])
    i: Py_ssize_t
    for i in range(3):
        line: Py_ssize_t = place.line + (i - 1) * reach
        rows[i] = _row_of(line, test, place, reach)
        line = _wrapped(line, counts)
        if summed[rows[i]] != 1 + line:
            summed[rows[i]] = 1 + line
            _sum_bands(test, terms, values, counts, line, place.left - reach, place.size + 2 * reach, sums, rows[i])
    return _stands_out(test, sums, rows[0], rows[1], rows[2], reach, place.size, alive)


@cython.cfunc
@cython.nogil
def _in_range(test: Test, band: Py_ssize_t, counts: Counts, place: Place, alive: Mask) -> bint:
    """The range of counts may wrap round, which is how it takes in fill."""
    line: Py_ssize_t = place.line
    low: ushort = test.low
    span: ushort = test.span
    left: uchar = 0
    for i in range(place.size):
        distance: ushort = counts[band, line, place.left + i] - low
        holds: uchar = alive[i] & (distance <= span)
        alive[i] = holds
        left |= holds
    return left


@cython.cfunc
@cython.nogil
def _pair_over(test: Test, first: Term, second: Term, counts: Counts, place: Place, alive: Mask) -> bint:
    """As `_sum_bands` and then `_over`, in one pass, for two linear bands."""
    line: Py_ssize_t = place.line
    waived: uchar = test.waived
    left: uchar = 0
    for i in range(place.size):
        a: ushort = counts[first.band, line, place.left + i]
        b: ushort = counts[second.band, line, place.left + i]
        over: uchar = first.weight * a + second.weight * b > test.limit
        holds: uchar = alive[i] & (waived if (a == 0) | (b == 0) else over)
        alive[i] = holds
        left |= holds
    return left


@cython.cfunc
@cython.nogil
def _sum_bands(
    test: Test,
    terms: Term[::1],
    values: Values,
    counts: Counts,
    line: Py_ssize_t,
    left: Py_ssize_t,
    size: Py_ssize_t,
    sums: Sums,
    row: Py_ssize_t,
) -> cython.void:
    """Writes the test's weighted sum of bands, for `size` columns from `left`, to a row of `sums`."""
    start: Py_ssize_t = max(-left, 0)
    stop: Py_ssize_t = min(size, counts.shape[2] - left)
    lowest: ushort = 65535
    for t in range(test.first_term, test.end_term):
        term = terms[t]
        if term.table >= 0:
            for i in range(start, stop):
                value: cython.float = term.weight * values[term.table, counts[term.band, line, left + i]]
                sums[row, i] = value if t == test.first_term else sums[row, i] + value
        elif t == test.first_term:
            for i in range(start, stop):
                sums[row, i] = term.weight * counts[term.band, line, left + i]
                lowest = min(lowest, counts[term.band, line, left + i])
        else:
            for i in range(start, stop):
                sums[row, i] += term.weight * counts[term.band, line, left + i]
                lowest = min(lowest, counts[term.band, line, left + i])
    nan: cython.float = NAN
    for t in range(test.first_term, test.end_term if lowest == 0 else 0):
        band: Py_ssize_t = terms[t].band
        for i in range(start, stop):
            sums[row, i] += nan if counts[band, line, left + i] == 0 else 0
    for i in range(start):
        sums[row, i] = nan
    for i in range(stop, size):
        sums[row, i] = nan


@cython.cfunc
@cython.nogil
def _over(test: Test, sums: Sums, size: Py_ssize_t, alive: Mask) -> bint:
    left: uchar = 0
    for i in range(size):
        holds: uchar = alive[i] & _exceeds(sums[0, i], test)
        alive[i] = holds
        left |= holds
    return left


@cython.cfunc
@cython.nogil
def _stands_out(
    test: Test,
    sums: Sums,
    above: Py_ssize_t,
    own: Py_ssize_t,
    below: Py_ssize_t,
    reach: Py_ssize_t,
    size: Py_ssize_t,
    alive: Mask,
) -> bint:
    peak: bint = test.kind == PEAK
    left: uchar = 0
    for i in range(size):
        across: cython.float = sums[own, i] + sums[own, i + 2 * reach]
        along: cython.float = sums[above, i + reach] + sums[below, i + reach]
        holds: uchar = alive[i] & _exceeds(_twice_excess(sums[own, i + reach], across, along, peak), test)
        alive[i] = holds
        left |= holds
    return left


@cython.cfunc
@cython.nogil
@cython.inline
def _twice_excess(own: cython.float, across: cython.float, along: cython.float, peak: bint) -> cython.float:
    """Twice a pixel, less the higher (for a peak) or lower of the sums of its opposite neighbours that are not NaN."""
    beyond: bint = across > along if peak else across < along
    return own + own - (across if beyond | (along != along) else along)


@cython.cfunc
@cython.nogil
@cython.inline
def _exceeds(value: cython.float, test: Test) -> uchar:
    """NaN exceeds the limit only if the test is waived."""
    return not value <= test.limit if test.waived else value > test.limit


def pass_cells(
    hits: FixedPlane, sample: Py_ssize_t, cell: Py_ssize_t, least: Py_ssize_t, usable: FixedPlane, passed: Plane
) -> int:
    """Sets, in the blank `passed`, the usable pixels of each square cell with `least` hits. Returns their number.

    `hits` holds every `sample`-th line and column.
    """
    lines: Py_ssize_t = usable.shape[0]
    width: Py_ssize_t = usable.shape[1]
    if not (0 < sample <= cell <= 128 and cell % sample == 0) or passed.shape[0] != lines or passed.shape[1] != width:
        raise ValueError("the cells or the result do not fit the mask")
    if hits.shape[0] != (lines + sample - 1) // sample or hits.shape[1] != (width + sample - 1) // sample:
        raise ValueError("the hits are not a sample of the mask")
    side: Py_ssize_t = cell // sample
    by_column: Mask = bytearray(hits.shape[1] + 1)
    count: Py_ssize_t = 0
    with cython.nogil:
        for row in range((lines + cell - 1) // cell):
            for i in range(hits.shape[1]):
                by_column[i] = 0
            for line in range(row * side, min((row + 1) * side, hits.shape[0])):
                for i in range(hits.shape[1]):
                    by_column[i] += hits[line, i]
            for column in range((width + cell - 1) // cell):
                total: Py_ssize_t = 0
                for i in range(column * side, min((column + 1) * side, hits.shape[1])):
                    total += by_column[i]
                if total < least:
                    continue
                within: ushort = 0
                for line in range(row * cell, min((row + 1) * cell, lines)):
                    for i in range(column * cell, min((column + 1) * cell, width)):
                        passed[line, i] = usable[line, i]
                        within += usable[line, i]
                count += within
    return count
