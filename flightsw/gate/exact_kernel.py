"""The exact tests, and a gate's steps, on the columns that the first look has left.

Each span of such columns is copied, with its margin, into a small flat tile, so that every loop is long and simple.
A sum of bands is NaN where any of them has no reading.
"""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, bint, ulonglong, ushort
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcpy, memset

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # line, band, column; the lines wrap round
Masks = cython.typedef(cython.ushort[:, :, ::1])  # mask, slab, column
Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))
#: `table` is the row of values through which the band is read, or -1 if its counts will do.
Term = cython.struct(band=Py_ssize_t, table=Py_ssize_t, weight=cython.float)
#: A range holds where one band's count is one of the `span` + 1 from `low`, wrapping round after 65535. Any other
#: kind holds where its sum, or twice that sum's excess over its neighbours, is over `limit`.
Test = cython.struct(
    kind=cython.int,
    terms=Term[16],
    term_count=Py_ssize_t,
    reach=Py_ssize_t,
    low=ushort,
    span=ushort,
    limit=cython.float,
    waived=bint,
)
#: Its tests are those from `first` to `end`, and it holds only within one of the masks. The clauses of a step follow
#: each other, and the last `ends_step`.
Clause = cython.struct(first=Py_ssize_t, end=Py_ssize_t, mask=Py_ssize_t, action=cython.int, ends_step=bint)
#: A tile's first line and column in the counts, and its size. Its width is a whole number of LANES.
Tile = cython.struct(top=Py_ssize_t, left=Py_ssize_t, lines=Py_ssize_t, width=Py_ssize_t)

ACTIONS = ("require", "veto", "admit")
RANGE = cython.declare(cython.int, 0)
LEVEL = cython.declare(cython.int, 1)
PEAK = cython.declare(cython.int, 3)
REQUIRE = cython.declare(cython.int, 0)
ADMIT = cython.declare(cython.int, 2)
SLAB = cython.declare(Py_ssize_t, 16)
LANES = cython.declare(Py_ssize_t, 8)
CHUNK = cython.declare(Py_ssize_t, 512)
#: With the greatest reach on every side, a slab of this many columns and its last neighbours fit 4,096 pixels.
SPAN_COLUMNS = cython.declare(Py_ssize_t, 104)


@cython.final
@cython.cclass
class Steps:
    tests: cython.pointer(Test)
    clauses: cython.pointer(Clause)
    test_count: Py_ssize_t
    clause_count: Py_ssize_t
    last_mask: Py_ssize_t
    values: cython.const[cython.float][:, ::1]
    bands: Py_ssize_t

    def __init__(self, clauses: list, tests: list, values, bands: Py_ssize_t):
        """Takes mappings with the fields of each Clause and Test. One whose mask is -1 holds nowhere."""
        self.values, self.bands, self.test_count, self.clause_count = values, bands, 0, 0
        self.tests = cython.cast(cython.pointer(Test), realloc(self.tests, (len(tests) + 1) * cython.sizeof(Test)))
        size = (len(clauses) + 1) * cython.sizeof(Clause)
        self.clauses = cython.cast(cython.pointer(Clause), realloc(self.clauses, size))
        if not (self.tests and self.clauses):
            raise MemoryError
        for test in tests:
            terms = test["terms"]
            readable = all(0 <= term["band"] < bands and term["table"] < len(values) for term in terms)
            if not (readable and 1 <= len(terms) <= 16 and 0 <= test["reach"] <= 8 and values.shape[1] == 65536):
                raise ValueError("a test has too many terms, reaches too far, or reads no band")
            self.tests[self.test_count] = {**test, "terms": (terms * 16)[:16], "term_count": len(terms)}
            self.test_count += 1
        for clause in clauses:
            if not 0 <= clause["first"] <= clause["end"] <= len(tests):
                raise ValueError("a clause has no such tests")
            self.clauses[self.clause_count] = clause
            self.clause_count, self.last_mask = self.clause_count + 1, max(self.last_mask, clause["mask"])

    def __dealloc__(self):
        free(self.tests)
        free(self.clauses)

    def take(self, counts: Counts, first_line: Py_ssize_t, masks: Masks, changes: cython.longlong[::1]) -> Py_ssize_t:
        """Turns the first mask, of the usable pixels, into that of the pixels that pass. Returns the tests it tried.

        With no other mask, no clause is confined to one. `changes` gains the pixels at which each step held and so
        kept, removed or admitted them, at the index of its last clause.
        """
        width = masks.shape[2]
        self.check(counts, first_line, width)
        if not (masks.shape[0] == 1 or masks.shape[0] > self.last_mask) or changes.shape[0] <= self.clause_count:
            raise ValueError("there are too few masks, or too few counts of changes")
        mask_step = masks.shape[1] * width if masks.shape[0] > 1 else 0
        tried: Py_ssize_t = 0
        with cython.nogil:
            for slab in range(masks.shape[1]):
                for chunk in range((width + CHUNK - 1) // CHUNK):
                    usable: cython.p_ushort = cython.address(masks[0, slab, chunk * CHUNK])
                    place = Tile(first_line + slab * SLAB, chunk * CHUNK, SLAB, min(CHUNK, width - chunk * CHUNK))
                    if _next_alive(usable, 0, place.width) < place.width:
                        tried += self.take_chunk(counts, place, usable, mask_step, cython.address(changes[0]))
        return tried

    def excess(self, counts: Counts, line: Py_ssize_t, column: Py_ssize_t) -> float:
        """Returns by how much the sum of the first test is over its limit at one pixel."""
        self.check(counts, line, counts.shape[2] if self.test_count else 0)
        sums = cython.declare(cython.float[4096])
        test: cython.pointer(Test) = self.tests
        tile = _tile_round(line, 1, column, column + 1, test.reach)
        self.add_up(test, counts, tile, sums)
        own: cython.p_float = sums + test.reach * (tile.width + 1)
        if test.kind == LEVEL:
            return own[0] - test.limit
        return _twice_excess(own, test.reach, test.reach * tile.width, test.kind == PEAK) - test.limit

    @cython.cfunc
    @cython.exceptval(-1)
    def check(self, counts: Counts, line: Py_ssize_t, width: Py_ssize_t) -> cython.int:
        if counts.shape[1] != self.bands or not 0 < width == counts.shape[2] or not 0 <= line < counts.shape[0]:
            raise ValueError("the counts do not fit the mask and the tests")
        return 0

    @cython.cfunc
    @cython.nogil
    def take_chunk(
        self, counts: Counts, place: Tile, usable: cython.p_ushort, mask_step: Py_ssize_t, changes: cython.p_longlong
    ) -> Py_ssize_t:
        """A clause tests only the pixels that its step could change, and that no earlier clause has settled."""
        kept = cython.declare(ushort[512])
        held = cython.declare(ushort[512])
        alive = cython.declare(ushort[512])
        size = place.width
        memcpy(kept, usable, 2 * size)
        memset(held, 0, 2 * size)
        first_kept = _next_alive(kept, 0, size)
        pixels: Py_ssize_t = 0
        tried: Py_ssize_t = 0
        for index in range(self.clause_count):
            clause = self.clauses[index]
            turn: ushort = 0xFFFF if clause.action == ADMIT else 0
            confined: Line = usable + max(clause.mask, 0) * mask_step
            left = size if clause.mask < 0 else _next_alive(confined, 0 if turn else first_kept, size)
            if left < size:
                place.width = _end_alive(confined if turn else kept, left, size)
                for i in range(left, place.width):
                    alive[i] = confined[i] & (kept[i] ^ turn) & ~held[i]
                tried += self.take_clause(clause, counts, place, left, alive, held, cython.address(pixels))
            if clause.ends_step and (pixels or (clause.action == REQUIRE and first_kept < size)):
                for i in range(size):
                    kept[i] = held[i] if clause.action == REQUIRE else kept[i] ^ held[i]
                memset(held, 0, 2 * size)
                changes[index] += pixels
                first_kept, pixels = _next_alive(kept, 0, size) if pixels else size, 0
        memcpy(usable, kept, 2 * size)
        return tried

    @cython.cfunc
    @cython.nogil
    def take_clause(
        self,
        clause: Clause,
        counts: Counts,
        place: Tile,
        left: Py_ssize_t,
        alive: cython.p_ushort,
        held: cython.p_ushort,
        pixels: cython.pointer(Py_ssize_t),
    ) -> Py_ssize_t:
        """Adds to `held` and `pixels` the live pixels at which all of a clause's tests hold, a span at a time."""
        tried: Py_ssize_t = 0
        left = _next_alive(alive, left, place.width)
        while left < place.width:
            right = end = _span_end(alive, left, min(left + SPAN_COLUMNS, place.width))
            for index in range(clause.first, clause.end):
                test: cython.pointer(Test) = self.tests + index
                lines = _lines_with_pixels(alive + left, right - left)
                first_row = _bits_set((lines & -lines) - 1)
                top, left_column = place.top + first_row, place.left + left
                tile = _tile_round(top, _line_count(lines) - first_row, left_column, place.left + right, test.reach)
                self.narrow(test, counts, tile, first_row, alive + left, right - left)
                tried += tile.lines * tile.width
                left = _next_alive(alive, left, right)
                while left < right and not alive[right - 1]:
                    right -= 1
                if left == right:
                    break
            pixels[0] += _add_pixels(alive + left, held + left, right - left)
            left = _next_alive(alive, end, place.width)
        return tried

    @cython.cfunc
    @cython.nogil
    def narrow(
        self,
        test: cython.pointer(Test),
        counts: Counts,
        tile: Tile,
        first_row: Py_ssize_t,
        alive: cython.p_ushort,
        columns: Py_ssize_t,
    ) -> cython.void:
        """Clears the pixels of a span at which a test does not hold."""
        holds = cython.declare(ushort[4096])  # 1 or 0, for each pixel of the tile from the span's first
        sums = cython.declare(cython.float[4096])
        reach, limit, waived, width = test.reach, test.limit, test.waived, tile.width
        lines = tile.lines - 2 * reach
        peak: bint = test.kind == PEAK
        if test.kind == RANGE:
            _copy_tile(counts, test.terms[0].band, tile, holds)
            low, span = test.low, test.span
            for i in range(lines * width):
                distance: ushort = holds[i] - low
                holds[i] = distance <= span
        elif test.kind == LEVEL:
            self.add_up(test, counts, tile, sums)
            for i in range(lines * width):
                holds[i] = _exceeds(sums[i], limit, waived)
        else:
            self.add_up(test, counts, tile, sums)
            own: cython.p_float = sums + reach * (width + 1)
            for i in range(lines * width):
                holds[i] = _exceeds(_twice_excess(own + i, reach, reach * width, peak), limit, waived)
        _keep_holding(holds, first_row, lines, width, alive, columns)

    @cython.cfunc
    @cython.nogil
    def add_up(self, test: cython.pointer(Test), counts: Counts, tile: Tile, sums: cython.p_float) -> cython.void:
        """Writes a test's weighted sum of bands at each pixel of a tile."""
        band = cython.declare(ushort[4096])
        size = tile.lines * tile.width
        memset(sums, 0, size * cython.sizeof(cython.float))
        for index in range(test.term_count):
            term = test.terms[index]
            _copy_tile(counts, term.band, tile, band)
            if term.table >= 0:
                values = cython.address(self.values[term.table, 0])
                for i in range(size):
                    sums[i] += term.weight * values[band[i]]
            else:
                _add_counts(band, term.weight, sums, size)


@cython.cfunc
@cython.nogil
@cython.inline
def _tile_round(top: Py_ssize_t, lines: Py_ssize_t, left: Py_ssize_t, right: Py_ssize_t, reach: Py_ssize_t) -> Tile:
    return Tile(top - reach, left - reach, lines + 2 * reach, (right - left + 2 * reach + 7) // 8 * 8)


@cython.cfunc
@cython.nogil
def _next_alive(alive: Line, column: Py_ssize_t, end: Py_ssize_t) -> Py_ssize_t:
    """Returns the first column from that one that has a pixel, or else `end`. It steps 32 at a time, then 4, then 1."""
    words = cython.declare(ulonglong[8])
    while column + 32 <= end:
        memcpy(words, alive + column, 64)
        if words[0] | words[1] | words[2] | words[3] | words[4] | words[5] | words[6] | words[7]:
            break
        column += 32
    while column + 4 <= end:
        memcpy(words, alive + column, 8)
        if words[0]:
            break
        column += 4
    while column < end and not alive[column]:
        column += 1
    return column


@cython.cfunc
@cython.nogil
def _end_alive(alive: Line, first: Py_ssize_t, end: Py_ssize_t) -> Py_ssize_t:
    """Returns a column from which none has a pixel. It steps back 32 at a time."""
    words = cython.declare(ulonglong[8])
    while end - 32 >= first:
        memcpy(words, alive + end - 32, 64)
        if words[0] | words[1] | words[2] | words[3] | words[4] | words[5] | words[6] | words[7]:
            break
        end -= 32
    return end


@cython.cfunc
@cython.nogil
@cython.inline
def _span_end(alive: Line, left: Py_ssize_t, limit: Py_ssize_t) -> Py_ssize_t:
    """A span goes on over any gap of under LANES columns."""
    right = left + 1
    column = min(right + LANES, limit)
    while column > right:
        if alive[column - 1]:
            right, column = column, min(column + LANES, limit)
        else:
            column -= 1
    return right


@cython.cfunc
@cython.nogil
@cython.inline
def _lines_with_pixels(alive: Line, size: Py_ssize_t) -> cython.int:
    lines: ushort = 0
    for i in range(size):
        lines |= alive[i]
    return lines


@cython.cfunc
@cython.nogil
@cython.inline
def _line_count(lines: ushort) -> Py_ssize_t:
    """Returns how many lines there are up to the last whose bit is set."""
    lines |= lines >> 1
    lines |= lines >> 2
    lines |= lines >> 4
    return _bits_set(lines | lines >> 8)


@cython.cfunc
@cython.nogil
@cython.inline
def _add_pixels(alive: Line, held: cython.p_ushort, size: Py_ssize_t) -> ushort:
    pixels: ushort = 0
    for i in range(size):
        held[i] |= alive[i]
        pixels += _bits_set(alive[i])
    return pixels


@cython.cfunc
@cython.nogil
@cython.inline
def _bits_set(bits: ushort) -> ushort:
    pairs: ushort = bits - (bits >> 1 & 0x5555)
    fours: ushort = (pairs & 0x3333) + (pairs >> 2 & 0x3333)
    eights: ushort = fours + (fours >> 4) & 0x0F0F
    return eights + (eights >> 8) & 0x1F


@cython.cfunc
@cython.nogil
def _copy_tile(counts: Counts, band: Py_ssize_t, tile: Tile, copy: cython.p_ushort) -> cython.void:
    """Whatever lies beside the counts reads as fill."""
    depth, width = counts.shape[0], counts.shape[2]
    inside: bint = tile.left >= 0 and tile.left + tile.width <= width
    line, step = (tile.top + SLAB * depth) % depth, counts.shape[1] * width
    if inside and line + tile.lines <= depth:
        for lane in range(tile.width // LANES):
            source: Line = cython.address(counts[line, band, tile.left + lane * LANES])
            for row in range(tile.lines):
                memcpy(copy + row * tile.width + lane * LANES, source + row * step, 16)
    else:
        for row in range(tile.lines):
            source = cython.address(counts[(line + row) % depth, band, 0]) + tile.left
            for i in range(tile.width):
                copy[row * tile.width + i] = source[i] if inside or 0 <= tile.left + i < width else 0


@cython.cfunc
@cython.nogil
@cython.inline
def _add_counts(counts: Line, weight: cython.float, sums: cython.p_float, size: Py_ssize_t) -> cython.void:
    lowest: ushort = 65535
    for i in range(size):
        sums[i] += weight * counts[i]
        lowest = min(lowest, counts[i])
    if lowest == 0:
        nan: cython.float = NAN
        for i in range(size):
            sums[i] = nan if counts[i] == 0 else sums[i]


@cython.cfunc
@cython.nogil
@cython.inline
def _twice_excess(own: cython.p_float, beside: Py_ssize_t, below: Py_ssize_t, peak: bint) -> cython.float:
    """Twice a pixel, less the higher (for a peak) or lower of the sums of its opposite neighbours that are not NaN."""
    across: cython.float = own[-beside] + own[beside]
    along: cython.float = own[-below] + own[below]
    beyond: bint = across > along if peak else across < along
    return own[0] + own[0] - (across if beyond | (along != along) else along)


@cython.cfunc
@cython.nogil
@cython.inline
def _exceeds(value: cython.float, limit: cython.float, waived: bint) -> ushort:
    """NaN exceeds the limit only if the test is waived."""
    return not value <= limit if waived else value > limit


@cython.cfunc
@cython.nogil
def _keep_holding(
    holds: Line, first_row: Py_ssize_t, lines: Py_ssize_t, width: Py_ssize_t, alive: cython.p_ushort, size: Py_ssize_t
) -> cython.void:
    """Each 64-bit word holds four columns, whose 16 bits never carry into the next's."""
    row, words, bits = cython.declare(ulonglong[2]), cython.declare(ulonglong[2]), cython.declare(ushort[8])
    for left in range(0, size, 8):
        words[0] = words[1] = 0
        for line in range(lines - 1, -1, -1):
            memcpy(row, holds + line * width + left, 16)
            words[0], words[1] = 2 * words[0] + row[0], 2 * words[1] + row[1]
        memcpy(bits, words, 16)
        for i in range(min(LANES, size - left)):
            alive[left + i] &= bits[i] << first_row
