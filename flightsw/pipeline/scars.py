"""Decides which pieces of scar are large and sure enough to map, before the map is coded."""

from __future__ import annotations

from typing import NamedTuple, Tuple

import numpy as np

from flightsw.config.alerts import Alerts
from flightsw.protocol.packets import Ground
from flightsw.protocol.run_length import Runs, connect

Edge = Tuple[Tuple[int, int], ...]


class Scars(NamedTuple):
    runs: Runs  # with the dropped scars turned clear
    kept: np.ndarray  # the indices of the runs of scar, piece by piece
    starts: np.ndarray  # within `kept`, of each piece
    scores: np.ndarray  # of each kept run
    edge: Edge  # the first and end columns of each kept run on the last line


def select_scars(runs: Runs, scores: np.ndarray, edge_above: Edge, alerts: Alerts) -> Scars:
    """Drops each doubtful piece, and each whole scar under the minimum mapping unit.

    A piece on the first or last line may go on, so it is never too small. One that continues a mapped scar is sure.
    """
    scarred = np.flatnonzero(runs.value == np.uint8(Ground.SCAR))
    if not len(scarred):
        return Scars(runs, scarred, scarred, scarred, ())
    line, column, length = runs.line[scarred], runs.column[scarred], runs.length[scarred]
    root, peaks = connect(line, column, length), runs.maximum(scores)[scarred]
    on_first, on_last = line == runs.lines.start, line == runs.lines.stop - 1
    large = np.bincount(root, length + (on_first | on_last) * alerts.scar_min_pixels) >= alerts.scar_min_pixels
    above = np.array(edge_above, int).reshape(-1, 2)
    touches = np.searchsorted(above[:, 0], column + length, "right") > np.searchsorted(above[:, 1], column)
    sure = np.bincount(root, (peaks >= alerts.scar_peak_percent) | (touches & on_first)) > 0
    kept = (large & sure)[root]

    values = runs.value.copy()
    values[scarred[~kept]] = Ground.CLEAR
    order = np.argsort(root[kept], kind="stable")
    starts = np.flatnonzero(np.diff(root[kept][order], prepend=-1))
    edge = tuple(zip(column[kept & on_last].tolist(), (column + length)[kept & on_last].tolist()))
    return Scars(runs._replace(value=values), scarred[kept][order], starts, peaks[kept][order], edge)
