"""Sets of pixels as runs, and the connected pieces that runs form."""

from __future__ import annotations

from typing import Tuple

import numpy as np

from flightsw.base import piece_kernel
from flightsw.base.run_kernel import Runs, union

__all__ = ["NOWHERE", "Edge", "Runs", "connect", "edge_of", "on_edge", "overlaps", "union"]

NOWHERE = Runs.box(0, 0, 0, 0)
#: One line of a set, in the form that a journal stores: the first and end column of each run.
Edge = Tuple[Tuple[int, int], ...]
_MOST_EDGE_RUNS = 256


def overlaps(runs: Runs, others: Runs) -> np.ndarray:
    """Returns the number of each run's pixels that lie in `others`."""
    pixels = np.zeros(len(runs), np.intc)
    if others:
        piece_kernel.count_overlaps(runs.edges, others.edges, pixels)
    return pixels


def edge_of(runs: Runs, line: int) -> Edge:
    """Returns one line of a set. Very many runs are taken as one, to keep the journal small."""
    edges = runs.on_lines(line, line + 1).moved(-line).edges.tolist()
    return ((edges[0], edges[-1]),) if len(edges) > 2 * _MOST_EDGE_RUNS else tuple(zip(edges[::2], edges[1::2]))


def on_edge(edge: Edge, width: int) -> Runs:
    """Returns the pixels of line 0 that touch an edge on the line above."""
    return Runs.from_edges(np.array(edge, np.intc).ravel()).widened(1, 1, width) if edge else NOWHERE


def connect(line: np.ndarray, column: np.ndarray, length: np.ndarray) -> np.ndarray:
    """For runs in raster order, returns the index of the first run of each one's 8-connected piece."""
    root = np.empty(len(line), np.int32)
    piece_kernel.connect(np.asarray(line, np.int32), np.asarray(column, np.int32), np.asarray(length, np.int32), root)
    return root
