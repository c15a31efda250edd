"""Run-length coding of class planes, and the connected pieces that runs form."""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np

from flightsw.protocol import run_kernel
from flightsw.protocol.packets import RUN_LENGTH_BITS

#: Runs are handled in groups of about this many, which bounds memory on any image.
MAX_RUNS = 1024
_MOST_EDGE_RUNS = 256


class Runs(NamedTuple):
    """Runs in raster order, as int32 arrays."""

    line: np.ndarray
    column: np.ndarray
    length: np.ndarray
    value: np.ndarray

    def take(self, chosen: np.ndarray) -> Runs:
        return Runs(self.line[chosen], self.column[chosen], self.length[chosen], self.value[chosen])


def find_runs(plane: np.ndarray, width: int) -> Iterator[Runs]:
    """Yields the runs in the first `width` columns of a plane of bytes, in groups of whole lines."""
    table, line = np.empty((4, MAX_RUNS + width), np.int32), 0
    while line < len(plane):
        count, line = run_kernel.code_runs(plane, line, width, 1 << RUN_LENGTH_BITS, table)
        yield Runs(*table[:, :count].copy())


def connect(line: np.ndarray, column: np.ndarray, length: np.ndarray) -> np.ndarray:
    """For runs in raster order, returns the index of the first run of each one's 8-connected piece."""
    root = np.empty(len(line), np.int32)
    line, column, length = (np.asarray(part, np.int32) for part in (line, column, length))
    run_kernel.connect(line, column, length, root)
    return root


def touches_edge(column: np.ndarray, length: np.ndarray, edge: tuple[tuple[int, int], ...]) -> np.ndarray:
    """Which runs touch one on the line above. `edge` lists the first and end columns of those, in order."""
    above = np.array(edge, int).reshape(-1, 2)
    return np.searchsorted(above[:, 0], column + length, "right") > np.searchsorted(above[:, 1], column)


def edge_of(column: np.ndarray, length: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Returns one line's runs in the form that `touches_edge` takes. Very many are taken as one, to bound memory."""
    if len(column) > _MOST_EDGE_RUNS:
        return ((int(column[0]), int(column[-1] + length[-1])),)
    return tuple(zip(column.tolist(), (column + length).tolist()))
