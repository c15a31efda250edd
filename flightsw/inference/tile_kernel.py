"""The per-pixel loops on either side of a network: gathering its input, and scoring its output."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t

Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))
#: An input is copied from its table bit for bit, so only its size matters.
Item = cython.fused_type(cython.uchar, cython.ushort, cython.uint)


def gather(
    counts: cython.const[cython.ushort][:, :, ::1],
    places: cython.const[cython.int][:, ::1],
    stride: Py_ssize_t,
    halo: Py_ssize_t,
    scale: Py_ssize_t,
    sources: cython.const[cython.int][:, ::1],
    tables: Item[:, ::1],
    tiles: Item[:, :, :, ::1],
) -> None:
    """Fills `tiles` (n, y, x, channel) from the ring of `counts`, whose lines wrap round and whose sides read as fill.

    Each row of `sources` holds a channel, the band that it reads, and the table that turns counts into its input.
    """
    side, channels = tiles.shape[1], tiles.shape[3]
    lines: Py_ssize_t = counts.shape[0]
    width: Py_ssize_t = counts.shape[2]
    if tiles.shape[0] != places.shape[0] or places.shape[1] != 2 or tiles.shape[2] != side:
        raise ValueError("the tiles do not match their places")
    if tables.shape[1] != 65536 or sources.shape[1] != 3 or scale < 1 or not (lines and width and side):
        raise ValueError("the tables or the counts have the wrong shape")
    for s in range(sources.shape[0]):
        known = 0 <= sources[s, 1] < counts.shape[1] and 0 <= sources[s, 2] < tables.shape[0]
        if not (known and 0 <= sources[s, 0] < tiles.shape[3]):
            raise ValueError("there is no such channel, band or table")
    with cython.nogil:
        for index in range(tiles.shape[0]):
            top: Py_ssize_t = ((places[index, 0] * stride - halo) % lines + lines) % lines
            left: Py_ssize_t = places[index, 1] * stride - halo
            start: Py_ssize_t = min(max((scale - 1 - left) // scale, 0), side)
            stop: Py_ssize_t = max(min((width - left + scale - 1) // scale, side), start)
            for s in range(sources.shape[0]):
                table: cython.pointer(Item) = cython.address(tables[sources[s, 2], 0])
                target: cython.pointer(Item) = cython.address(tiles[index, 0, 0, sources[s, 0]])
                line: Py_ssize_t = top
                for _ in range(side):
                    source: Line = cython.address(counts[line, sources[s, 1], 0]) + left
                    if stop - start == side:
                        _look_up_line(source, scale, table, target, channels, side)
                    else:
                        for x in range(side):
                            target[x * channels] = table[source[x * scale] if start <= x < stop else 0]
                    target, line = target + side * channels, (line + scale) % lines


@cython.cfunc
@cython.nogil
@cython.inline
def _look_up_line(
    source: Line,
    scale: Py_ssize_t,
    table: cython.pointer(Item),
    target: cython.pointer(Item),
    step: Py_ssize_t,
    size: Py_ssize_t,
) -> cython.void:
    """Four at a time, which spares a short line most of a loop's own cost."""
    for _ in range(size // 4):
        one, two, three, four = (
            table[source[0]],
            table[source[scale]],
            table[source[2 * scale]],
            table[source[3 * scale]],
        )
        target[0], target[step], target[2 * step], target[3 * step] = one, two, three, four
        source, target = source + 4 * scale, target + 4 * step
    for x in range(size % 4):
        target[x * step] = table[source[x * scale]]


def look_up(
    stored: cython.const[cython.uchar][:, :, :], table: cython.const[cython.uchar][::1], scores: cython.uchar[:, :, ::1]
) -> None:
    """Writes the table's value for each stored byte."""
    same = scores.shape[0] == stored.shape[0] and scores.shape[1] == stored.shape[1]
    if not same or scores.shape[2] != stored.shape[2] or table.shape[0] != 256:
        raise ValueError("the scores or the table have the wrong shape")
    with cython.nogil:
        for index in range(stored.shape[0]):
            for y in range(stored.shape[1]):
                for x in range(stored.shape[2]):
                    scores[index, y, x] = table[stored[index, y, x]]
