"""From the scores of tiles to the scores of pixels, and from those back to runs.

`places` holds the row and the column of each tile, in raster order. A set of runs has one score for each of its
pixels, in raster order too.
"""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t, bint, uchar
from cython.cimports.libc.string import memset

Edges = cython.typedef(cython.const[cython.int][::1])
Places = cython.typedef(cython.const[cython.int][:, ::1])  # tile, then its row and column
Tiles = cython.typedef(cython.const[cython.uchar][:, :, ::1])
Scores = cython.typedef(cython.uchar[::1])
FixedScores = cython.typedef(cython.const[cython.uchar][::1])

NO_VERDICT = cython.declare(uchar, 255)


def read_tiles(edges: Edges, first_line: Py_ssize_t, places: Places, tiles: Tiles, stride: Py_ssize_t, scores: Scores):
    """Gives each pixel its score in the one tile that decides it. A tile's square of scores is enlarged to `stride`."""
    _check(edges, scores.shape[0], places, tiles)
    if first_line < 0 or not 0 < tiles.shape[1] == tiles.shape[2] or stride < 1 or stride % tiles.shape[1]:
        raise ValueError("the tiles do not fit the lattice")
    scale = stride // tiles.shape[1]
    done: Py_ssize_t = 0
    tile: Py_ssize_t = 0
    with cython.nogil:
        for run in range(edges.shape[0] // 2):
            line = first_line + (edges[2 * run] >> 16)
            left: Py_ssize_t = edges[2 * run] & 0xFFFF
            right: Py_ssize_t = edges[2 * run + 1] & 0xFFFF
            while left < right:
                size = min(right - left, stride - left % stride)
                tile = _seek(places, line // stride, left // stride, tile)
                target: cython.p_uchar = cython.address(scores[done])
                if _is_at(places, tile, line // stride, left // stride):
                    _enlarge(cython.address(tiles[tile, line % stride // scale, 0]), left % stride, size, scale, target)
                else:
                    memset(target, NO_VERDICT, size)
                left, done = left + size, done + size


@cython.cfunc
@cython.nogil
@cython.inline
def _enlarge(
    source: cython.pointer(cython.const[uchar]),
    first: Py_ssize_t,
    size: Py_ssize_t,
    scale: Py_ssize_t,
    target: cython.p_uchar,
) -> cython.void:
    if first % scale or size % scale or scale not in (2, 4):
        for i in range(size):
            target[i] = source[(first + i) // scale]
    elif scale == 2:  # the usual enlargements, spelt out so that they are quick
        for i in range(size // 2):
            target[2 * i] = target[2 * i + 1] = source[first // 2 + i]
    else:
        for i in range(size // 4):
            memset(target + 4 * i, source[first // 4 + i], 4)


def blend_windows(
    edges: Edges,
    first_line: Py_ssize_t,
    places: Places,
    tiles: Tiles,
    weights: cython.const[cython.int][::1],
    stride: Py_ssize_t,
    step: Py_ssize_t,
    scores: Scores,
    partial: Scores,
) -> None:
    """Gives each pixel the weighted mean of the scored windows over it, rounded down.

    `weights` has one for each pixel of a window's side. Only windows whose row and column are multiples of `step`
    count, and `partial` is set where one of those has no verdict.
    """
    _check(edges, scores.shape[0], places, tiles)
    if min(stride, step, weights.shape[0], tiles.shape[1], tiles.shape[2]) < 1 or weights.shape[0] % stride:
        raise ValueError("the windows do not fit the lattice")
    if first_line < 0 or partial.shape[0] != scores.shape[0]:
        raise ValueError("the results do not fit the runs")
    sums: cython.int[:, ::1] = np.empty((2, stride), np.intc)  # of weighted scores, and of weights
    windows = weights.shape[0] // stride
    done: Py_ssize_t = 0
    tile: Py_ssize_t = 0
    for run in range(edges.shape[0] // 2):
        line = first_line + (edges[2 * run] >> 16)
        left: Py_ssize_t = edges[2 * run] & 0xFFFF
        right: Py_ssize_t = edges[2 * run + 1] & 0xFFFF
        while left < right:
            size = min(right - left, stride - left % stride)
            lacking: bint = False
            for i in range(size):
                sums[0, i] = sums[1, i] = 0
            for row in range(line // stride - windows + 1, line // stride + 1):
                for column in range(left // stride - windows + 1, left // stride + 1):
                    if row % step or column % step:
                        continue
                    tile = _seek(places, row, column, tile)
                    if not _is_at(places, tile, row, column) or tiles[tile, 0, 0] == NO_VERDICT:
                        lacking = True
                        continue
                    for i in range(size):
                        weight = weights[line - row * stride] * weights[left + i - column * stride]
                        sums[0, i] += weight * tiles[tile, 0, 0]
                        sums[1, i] += weight
            for i in range(size):
                scores[done + i] = sums[0, i] // sums[1, i] if sums[1, i] else NO_VERDICT
                partial[done + i] = lacking
            left, done = left + size, done + size


def select(edges: Edges, scores: FixedScores, low: uchar, high: uchar) -> np.ndarray:
    """Returns the edges of the pixels that score from `low` to `high`."""
    _check_scores(edges, scores.shape[0])
    result = np.empty(scores.shape[0] + edges.shape[0], np.intc)  # only the part that is used takes memory
    selected: cython.int[::1] = result
    size: Py_ssize_t = 0
    done: Py_ssize_t = 0
    span: uchar = high - low
    for run in range(edges.shape[0] // 2):
        start, length = edges[2 * run], edges[2 * run + 1] - edges[2 * run]
        own: cython.pointer(cython.const[uchar]) = cython.address(scores[done])
        i: Py_ssize_t = _skip_while(own, 0, length, low, span, False)
        while i < length:
            end = _skip_while(own, i, length, low, span, True)
            selected[size], selected[size + 1] = start + i, start + end
            i, size = _skip_while(own, end, length, low, span, False), size + 2
        done += length
    return result[:size]


@cython.cfunc
@cython.inline
def _skip_while(
    scores: cython.pointer(cython.const[uchar]), i: Py_ssize_t, end: Py_ssize_t, low: uchar, span: uchar, within: bint
) -> Py_ssize_t:
    """Moves on while scores are `within` the range or, if not, outside it: 16 at a time, and then singly."""
    first: uchar = low if within else low + span + 1
    last: uchar = span if within else 254 - span
    while i + 16 <= end and _furthest(scores + i, first) <= last:
        i += 16
    while i < end and (cython.cast(uchar, scores[i] - low) <= span) == within:
        i += 1
    return i


@cython.cfunc
@cython.inline
def _furthest(scores: cython.pointer(cython.const[uchar]), first: uchar) -> uchar:
    furthest: uchar = 0
    for i in range(16):
        furthest = max(furthest, cython.cast(uchar, scores[i] - first))
    return furthest


def highest(edges: Edges, scores: FixedScores, parts: Edges, peaks: Scores) -> None:
    """Gives each run of `parts`, which must lie within the scored runs, its highest score, or else NO_VERDICT."""
    _check_scores(edges, scores.shape[0])
    if parts.shape[0] != 2 * peaks.shape[0]:
        raise ValueError("there must be one peak for each part")
    run: Py_ssize_t = 0
    done: Py_ssize_t = 0
    for part in range(peaks.shape[0]):
        start, end = parts[2 * part], parts[2 * part + 1]
        while 2 * run + 1 < edges.shape[0] and edges[2 * run + 1] < end:
            done += edges[2 * run + 1] - edges[2 * run]
            run += 1
        if 2 * run + 1 >= edges.shape[0] or start < edges[2 * run]:
            raise ValueError("a part has no scores")
        peak: uchar = 0
        for pixel in range(done + start - edges[2 * run], done + end - edges[2 * run]):
            peak = max(peak, cython.cast(uchar, scores[pixel] + 1))  # NO_VERDICT wraps round to the bottom
        peaks[part] = peak - 1


@cython.cfunc
@cython.nogil
@cython.inline
def _is_at(places: Places, tile: Py_ssize_t, row: Py_ssize_t, column: Py_ssize_t) -> bint:
    return tile < places.shape[0] and places[tile, 0] == row and places[tile, 1] == column


@cython.cfunc
@cython.nogil
@cython.inline
def _seek(places: Places, row: Py_ssize_t, column: Py_ssize_t, last: Py_ssize_t) -> Py_ssize_t:
    """Returns the first tile that does not come before that place. It is usually the last one found, or the next."""
    for tile in range(last, last + 2):
        if _is_at(places, tile, row, column):
            return tile
    low: Py_ssize_t = 0
    high: Py_ssize_t = places.shape[0]
    while low < high:
        middle = (low + high) // 2
        if places[middle, 0] < row or (places[middle, 0] == row and places[middle, 1] < column):
            low = middle + 1
        else:
            high = middle
    return low


@cython.cfunc
@cython.exceptval(-1)
def _check(edges: Edges, pixels: Py_ssize_t, places: Places, tiles: Tiles) -> cython.int:
    if places.shape[0] != tiles.shape[0] or places.shape[1] != 2 or (edges.shape[0] and edges[0] < 0):
        raise ValueError("the tiles do not match their places")
    return _check_scores(edges, pixels)


@cython.cfunc
@cython.exceptval(-1)
def _check_scores(edges: Edges, pixels: Py_ssize_t) -> cython.int:
    for run in range(edges.shape[0] // 2):
        pixels -= edges[2 * run + 1] - edges[2 * run]
    if pixels:
        raise ValueError("there must be one score for each pixel of the runs")
    return 0
