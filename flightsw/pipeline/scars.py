"""Decides which pieces of scar are large and sure enough to map, before the map is coded."""

from __future__ import annotations

from typing import NamedTuple, Tuple

import numpy as np

from flightsw.config.alerts import Alerts
from flightsw.protocol.packets import NO_SCORE, Ground
from flightsw.protocol.run_length import Runs, connect, edge_of, touches_edge

Edge = Tuple[Tuple[int, int], ...]


class Scars(NamedTuple):
    map: Runs  # with the dropped scars turned `unburnt`
    kept: np.ndarray  # the indices of the runs of scar, piece by piece
    starts: np.ndarray  # within `kept`, of each piece
    edge: Edge  # the first and end columns of each kept run on the last line


def select_scars(runs: Runs, scores: np.ndarray, unburnt: Ground, edge_above: Edge, alerts: Alerts) -> Scars:
    """Drops each doubtful piece, and each whole scar under the minimum mapping unit. `scores` has each run's highest.

    A piece on the first or last line may go on, so it is never too small. One that continues a mapped scar is sure.
    """
    scarred = np.flatnonzero(runs.value == Ground.SCAR)
    if not len(scarred):
        return Scars(runs, scarred, scarred, ())
    line, column, length, _ = runs.take(scarred)
    root, peaks = connect(line, column, length), scores[scarred]
    on_first, on_last = line == runs.line[0], line == runs.line[-1]
    large = np.bincount(root, length + (on_first | on_last) * alerts.scar_min_pixels) >= alerts.scar_min_pixels
    high = (peaks >= alerts.scar_peak_percent) & (peaks != NO_SCORE)
    sure = np.bincount(root, high | (on_first & touches_edge(column, length, edge_above))) > 0
    kept = (large & sure)[root]

    values = runs.value.copy()
    values[scarred[~kept]] = unburnt
    order = np.argsort(root[kept], kind="stable")
    starts = np.flatnonzero(np.diff(root[kept][order], prepend=-1))
    edge = edge_of(column[kept & on_last], length[kept & on_last])
    return Scars(runs._replace(value=values), scarred[kept][order], starts, edge)
