"""The per-pixel loops of conditioning. `counts` is the ring, whose lines wrap round, and `top` is a line of it."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, bint, short, uchar, ushort

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # band, line, column
Plane = cython.typedef(cython.uchar[:, ::1])
FixedPlane = cython.typedef(cython.const[cython.uchar][:, ::1])
Mask = cython.typedef(cython.uchar[::1])
FixedMask = cython.typedef(cython.const[cython.uchar][::1])

#: What validity asks of each band, as flags.
STEADY, FOLDING, REQUIRED = 1, 2, 4
#: A detector is stuck if it holds one count for this many lines, while its neighbours take this many fresh ones.
STUCK_LINES = cython.declare(Py_ssize_t, 16)
FRESH_COUNTS = cython.declare(Py_ssize_t, 12)


def mark_valid(
    counts: Counts, top: Py_ssize_t, duties: FixedMask, fill: uchar, valid: Plane, ground: Plane, suspects: Plane
) -> bool:
    """Sets `valid` where every required band has a reading, and the blank `ground` to `fill` elsewhere.

    Sets the blank `suspects` where the steady bands have readings and a folding band has none.
    Returns whether there are any suspects.
    """
    lines: Py_ssize_t = valid.shape[0]
    width: Py_ssize_t = valid.shape[1]
    _check_window(counts, top, width, duties.shape[0])
    if (ground.shape[0], ground.shape[1], suspects.shape[0], suspects.shape[1]) != (lines, width, lines, width):
        raise ValueError("the planes differ in shape")
    chunk: Py_ssize_t = 512
    lacking: Mask = bytearray(chunk)  # the duties of the bands that have no reading
    steady: uchar = STEADY
    folding: uchar = FOLDING
    required: uchar = REQUIRED
    suspected: uchar = 0
    with cython.nogil:
        for row in range(lines):
            line: Py_ssize_t = (top + row) % counts.shape[1]
            for index in range((width + chunk - 1) // chunk):
                left: Py_ssize_t = index * chunk
                size: Py_ssize_t = min(chunk, width - left)
                whole: bint = True
                for band in range(duties.shape[0]):
                    duty: uchar = duties[band]
                    lowest: short = 32767  # signed, since x86 cannot take the least of unsigned shorts
                    for i in range(size if duty else 0):
                        level: short = counts[band, line, left + i] - 32768
                        lowest = min(lowest, level)
                    if lowest != -32768:
                        continue
                    for i in range(size if whole else 0):
                        lacking[i] = 0
                    whole = False
                    for i in range(size):
                        lacking[i] |= duty if counts[band, line, left + i] == 0 else 0
                for i in range(size if whole else 0):
                    valid[row, left + i] = 1
                for i in range(0 if whole else size):
                    lacks: uchar = lacking[i]
                    suspect: uchar = lacks & (steady | folding) == folding
                    valid[row, left + i] = lacks & required == 0
                    ground[row, left + i] = fill if lacks & required else 0
                    suspects[row, left + i] = suspect
                    suspected |= suspect
    return suspected != 0


def mark_whole_near(
    counts: Counts, top: Py_ssize_t, duties: FixedMask, suspects: FixedPlane, reach: Py_ssize_t, whole: Plane
) -> None:
    """Sets the blank `whole` where every steady and folding band has a reading, within `reach` columns of a suspect."""
    width: Py_ssize_t = whole.shape[1]
    _check_window(counts, top, width, duties.shape[0])
    if suspects.shape[1] != width or reach < 0:
        raise ValueError("the planes differ in width")
    suspected: Mask = bytearray(width + 1)
    decisive: uchar = STEADY | FOLDING
    done: Py_ssize_t = 0
    with cython.nogil:
        for row in range(suspects.shape[0]):
            for i in range(width):
                suspected[i] |= suspects[row, i]
        for i in range(width):
            if not suspected[i]:
                continue
            left: Py_ssize_t = max(i - reach, done)
            done = i + 1
            while done < width and suspected[done]:
                suspected[done] = 0
                done += 1
            done = min(done + reach, width)
            for row in range(whole.shape[0]):
                line: Py_ssize_t = (top + row) % counts.shape[1]
                for column in range(left, done):
                    whole[row, column] = 1
                for band in range(duties.shape[0]):
                    for column in range(left, done if duties[band] & decisive else left):
                        whole[row, column] &= counts[band, line, column] != 0


def mend_folds(
    counts: cython.ushort[:, :, ::1],
    top: Py_ssize_t,
    saturations: cython.const[cython.ushort][::1],
    anchors: cython.const[Py_ssize_t][::1],
    reach: Py_ssize_t,
    suspects: FixedPlane,
    folded: Plane,
) -> int:
    """Sets the blank `folded` at each suspect within `reach` of an anchor, and returns how many those are.

    Their fill becomes the band's count in `saturations`, which is 0 for a band that does not fold. An anchor is an
    index into a flat plane that starts `reach` lines above the suspects.
    """
    lines: Py_ssize_t = suspects.shape[0]
    width: Py_ssize_t = suspects.shape[1]
    _check_window(counts, top, width, saturations.shape[0])
    if folded.shape[0] != lines or folded.shape[1] != width or not width:
        raise ValueError("the planes differ in shape")
    count: Py_ssize_t = 0
    with cython.nogil:
        for index in range(anchors.shape[0]):
            own_row: Py_ssize_t = anchors[index] // width - reach
            own_column: Py_ssize_t = anchors[index] % width
            for row in range(max(own_row - reach, 0), min(own_row + reach + 1, lines)):
                for column in range(max(own_column - reach, 0), min(own_column + reach + 1, width)):
                    if suspects[row, column] and not folded[row, column]:
                        folded[row, column] = 1
                        count += 1
                        line: Py_ssize_t = (top + row) % counts.shape[1]
                        for band in range(saturations.shape[0]):
                            if counts[band, line, column] == 0:
                                counts[band, line, column] = saturations[band]
    return count


def count_readings(
    counts: Counts, top: Py_ssize_t, width: Py_ssize_t, step: Py_ssize_t, found: cython.int[:, ::1]
) -> bool:
    """Counts each band's readings on each line, at every `step`-th column, in `found` (bands, lines).

    Returns whether all is plainly well: every line has readings, and no band has under three quarters of the most.
    """
    _check_window(counts, top, counts.shape[2], found.shape[0])
    if step < 1 or width > counts.shape[2]:
        raise ValueError("the columns are out of range")
    well: bint = True
    with cython.nogil:
        for row in range(found.shape[1]):
            line: Py_ssize_t = (top + row) % counts.shape[1]
            least: cython.int = width
            most: cython.int = 0
            for band in range(found.shape[0]):
                readings: cython.int = 0
                for index in range((width + step - 1) // step):
                    readings += counts[band, line, index * step] != 0
                found[band, row] = readings
                least, most = min(least, readings), max(most, readings)
            well &= 4 * least > 3 * most
    return well


def find_still_runs(
    counts: Counts,
    top: Py_ssize_t,
    lines: Py_ssize_t,
    old_lines: Py_ssize_t,
    width: Py_ssize_t,
    runs: cython.int[:, ::1],
) -> int:
    """Finds where one column of one band holds one count, as a stuck detector does, among `lines` lines from `top`.

    Only runs that go on past the first `old_lines` count. Each row of `runs` gets a band, a column, and a first and an
    end row. Returns how many there are, which may be more than `runs` holds.
    """
    _check_window(counts, top, counts.shape[2], counts.shape[0])
    if runs.shape[1] != 4 or not 0 <= width < counts.shape[2] or not 0 <= old_lines <= lines <= counts.shape[1]:
        raise ValueError("the lines or columns are out of range")
    hints: Mask = bytearray(width + 32)
    ends: cython.int[::1] = memoryview(bytearray(4 * width + 4)).cast("i")  # of each column's last run
    group: Py_ssize_t = STUCK_LINES // 2  # a run covers one of these groups of lines, and the line after it
    count: Py_ssize_t = 0
    with cython.nogil:
        for band in range(counts.shape[0] if width > 1 else 0):
            for i in range(width):
                ends[i] = 0
            for index in range(max(old_lines // group - 1, 0), (lines - 1) // group):
                row: Py_ssize_t = index * group
                _hint(counts, band, top + row, group, width, hints)
                for part in range((width + 31) // 32):
                    hinted: uchar = 0
                    for i in range(32):
                        hinted |= hints[32 * part + i]
                    for column in range(32 * part, 32 * part + 32 if hinted else 0):
                        if not hints[column] or ends[column] > row:
                            continue
                        own: ushort = _at(counts, band, top + row, column)
                        first: Py_ssize_t = row
                        end: Py_ssize_t = row + 1
                        while end < lines and _at(counts, band, top + end, column) == own:
                            end += 1
                        while first > 0 and _at(counts, band, top + first - 1, column) == own:
                            first -= 1
                        ends[column] = end
                        if end > old_lines and _is_stuck(counts, band, top + first, end - first, column, width):
                            if count < runs.shape[0]:
                                runs[count, 0], runs[count, 1] = band, column
                                runs[count, 2], runs[count, 3] = first, end
                            count += 1
    return count


@cython.cfunc
@cython.nogil
def _hint(
    counts: Counts, band: Py_ssize_t, top: Py_ssize_t, lines: Py_ssize_t, width: Py_ssize_t, hints: Mask
) -> cython.void:
    """Marks the columns that are alike on four of some lines, but unlike their left neighbour on the first or last."""
    first: Py_ssize_t = top % counts.shape[1]
    second: Py_ssize_t = (top + lines // 3) % counts.shape[1]
    third: Py_ssize_t = (top + 2 * lines // 3) % counts.shape[1]
    last: Py_ssize_t = (top + lines - 1) % counts.shape[1]
    hints[0] = 1
    for i in range(1, width):
        own: ushort = counts[band, first, i]
        change: ushort = (
            (own ^ counts[band, second, i]) | (own ^ counts[band, third, i]) | (own ^ counts[band, last, i])
        )
        beside: ushort = (own ^ counts[band, first, i - 1]) | (own ^ counts[band, last, i - 1])
        hints[i] = (change == 0) & (beside != 0)


@cython.cfunc
@cython.nogil
def _is_stuck(
    counts: Counts, band: Py_ssize_t, top: Py_ssize_t, lines: Py_ssize_t, column: Py_ssize_t, width: Py_ssize_t
) -> bint:
    """Whether a run of one count is long, and its neighbours lively. A run of fill must be a gap, and not an edge."""
    if lines < STUCK_LINES:
        return False
    left: Py_ssize_t = _fresh_counts(counts, band, top, lines, column - 1)
    right: Py_ssize_t = _fresh_counts(counts, band, top, lines, column + 1)
    fresh: Py_ssize_t = right if column == 0 else left if column == width - 1 else min(left, right)
    if _at(counts, band, top, column) != 0:
        return fresh >= FRESH_COUNTS
    return 0 < column < width - 1 and 4 * fresh >= 3 * lines


@cython.cfunc
@cython.nogil
def _fresh_counts(
    counts: Counts, band: Py_ssize_t, top: Py_ssize_t, lines: Py_ssize_t, column: Py_ssize_t
) -> Py_ssize_t:
    """How many of a column's readings differ from both of the two before, which coarse steps of noise seldom do."""
    fresh: Py_ssize_t = 0
    last: ushort = 0
    before_last: ushort = 0
    for row in range(lines if column >= 0 else 0):
        count: ushort = _at(counts, band, top + row, column)
        fresh += count != 0 and count != last and count != before_last
        last, before_last = count, last
    return fresh


@cython.cfunc
@cython.nogil
@cython.inline
def _at(counts: Counts, band: Py_ssize_t, line: Py_ssize_t, column: Py_ssize_t) -> ushort:
    return counts[band, line % counts.shape[1], column]


@cython.cfunc
@cython.exceptval(-1)
def _check_window(counts: Counts, top: Py_ssize_t, width: Py_ssize_t, bands: Py_ssize_t) -> cython.int:
    if counts.shape[0] != bands or counts.shape[2] != width or not 0 <= top < counts.shape[1]:
        raise ValueError("the counts do not fit the other arguments")
    return 0
