"""The per-pixel loops on either side of a network: gathering its input, and scoring its output."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t

Indices = cython.typedef(cython.const[cython.int][::1])
#: An input is copied from its table bit for bit, so only its size matters.
Item = cython.fused_type(cython.uchar, cython.ushort, cython.uint)


def gather(
    counts: cython.const[cython.ushort][:, :, ::1],
    rows: Indices,
    columns: Indices,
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
    side: Py_ssize_t = tiles.shape[1]
    lines: Py_ssize_t = counts.shape[1]
    width: Py_ssize_t = counts.shape[2]
    if not tiles.shape[0] == rows.shape[0] == columns.shape[0] or tiles.shape[2] != side:
        raise ValueError("the tiles do not match their places")
    if tables.shape[1] != 65536 or sources.shape[1] != 3 or scale < 1 or not lines:
        raise ValueError("the tables or the counts have the wrong shape")
    for s in range(sources.shape[0]):
        known = 0 <= sources[s, 1] < counts.shape[0] and 0 <= sources[s, 2] < tables.shape[0]
        if not (known and 0 <= sources[s, 0] < tiles.shape[3]):
            raise ValueError("there is no such channel, band or table")
    with cython.nogil:
        for index in range(tiles.shape[0]):
            top: Py_ssize_t = ((rows[index] * stride - halo) % lines + lines) % lines
            left: Py_ssize_t = columns[index] * stride - halo
            start: Py_ssize_t = min(max((scale - 1 - left) // scale, 0), side)
            stop: Py_ssize_t = max(min((width - left + scale - 1) // scale, side), start)
            for s in range(sources.shape[0]):
                channel: Py_ssize_t = sources[s, 0]
                band: Py_ssize_t = sources[s, 1]
                table: Py_ssize_t = sources[s, 2]
                line: Py_ssize_t = top
                for y in range(side):
                    for x in range(start, stop):
                        tiles[index, y, x, channel] = tables[table, counts[band, line, left + x * scale]]
                    line += scale
                    while line >= lines:
                        line -= lines
                for y in range(side if stop - start < side else 0):
                    for x in range(start):
                        tiles[index, y, x, channel] = tables[table, 0]
                    for x in range(stop, side):
                        tiles[index, y, x, channel] = tables[table, 0]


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
