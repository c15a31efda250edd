"""Run-length coding of class planes, and the connected pieces that runs form."""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np

from flightsw.protocol.packets import RUN_LENGTH_BITS

#: Planes are handled in groups of lines with at most this many runs, which bounds memory on any image.
MAX_RUNS = 8192


class Runs(NamedTuple):
    """All the runs of some whole lines of a plane, in raster order."""

    lines: slice
    starts: np.ndarray  # within those lines, flattened
    line: np.ndarray
    column: np.ndarray
    length: np.ndarray
    value: np.ndarray

    def maximum(self, plane: np.ndarray) -> np.ndarray:
        """Each run's greatest element in another plane of the same shape."""
        return np.maximum.reduceat(plane[self.lines].reshape(-1), self.starts)


def find_runs(plane: np.ndarray) -> Iterator[Runs]:
    flat = plane.reshape(-1)
    changes = np.empty(plane.shape, bool)
    np.not_equal(flat[1:], flat[:-1], out=changes.reshape(-1)[1:])
    changes[:, :: 1 << RUN_LENGTH_BITS] = True
    pending = [(0, len(plane))]
    while pending:
        top, bottom = pending.pop()
        if bottom - top > 1 and np.count_nonzero(changes[top:bottom]) > MAX_RUNS:
            pending += [((top + bottom) // 2, bottom), (top, (top + bottom) // 2)]
            continue
        part = plane[top:bottom].reshape(-1)
        starts = np.flatnonzero(changes[top:bottom])
        line = starts // plane.shape[1]
        length = np.append(starts[1:], part.size) - starts
        yield Runs(slice(top, bottom), starts, line + top, starts - line * plane.shape[1], length, part[starts])


def connect(line: np.ndarray, column: np.ndarray, length: np.ndarray) -> np.ndarray:
    """For runs in raster order, the index of the first run of each one's 8-connected piece."""
    pitch = 1 << 17
    start = line.astype(np.int64) * pitch + column
    stop = start + length
    first = np.searchsorted(stop, start - pitch)
    touching = np.maximum(np.searchsorted(start, stop - pitch, "right") - first, 0)
    below = np.repeat(np.arange(len(start)), touching)
    above = np.arange(len(below)) + np.repeat(first - (np.cumsum(touching) - touching), touching)
    split = np.flatnonzero(start[1:] == stop[:-1])
    one, other = np.concatenate([below, split]), np.concatenate([above, split + 1])
    root = np.arange(len(start))
    while len(one):
        root[np.maximum(one, other)] = np.minimum(one, other)
        while ((jumped := root[root]) != root).any():
            root = jumped
        one, other = root[one], root[other]
        one, other = one[one != other], other[one != other]
    return root
