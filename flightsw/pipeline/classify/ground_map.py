"""The one writer of the map."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from flightsw.base.runs import NOWHERE, Runs, edge_of, on_edge, union
from flightsw.config.alerts import Alerts
from flightsw.pipeline.classify import map_kernel
from flightsw.pipeline.classify.scars import select_scars
from flightsw.pipeline.classify.stage import Cover
from flightsw.protocol.packets import RUN_LENGTH_BITS, Ground
from flightsw.state.run_state import Border

#: A scar may have gone on under these.
_UNEXAMINED = (Ground.LOST, Ground.SHED, Ground.FAILED, Ground.NO_CONTEXT)


class GroundMap(NamedTuple):
    """Some whole lines of the map."""

    lines: int
    runs: np.ndarray  # in raster order, as a map packet has them: a Ground, then the length less one
    pixels: np.ndarray  # of each Ground
    scars: Runs
    scar_peaks: np.ndarray  # the highest score in each of their runs
    border: Border


def write_map(covers: Sequence[Cover], width: int, above: Border, alerts: Alerts) -> GroundMap:
    """Joins some blocks, selects their scars, and names every pixel. `above` is the border of the lines before."""
    tops = np.cumsum([0, *(cover.lines for cover in covers)]).tolist()
    lines = tops.pop()

    def joined(sets: Sequence[Runs]) -> Runs:
        return union(runs.moved(top) for runs, top in zip(sets, tops) if runs)

    hidden = joined([union(runs for ground, runs in cover.over_scars if ground in _UNEXAMINED) for cover in covers])
    found, doubt = joined([cover.scars for cover in covers]), joined([cover.scar_doubt for cover in covers])
    peaks, scars = np.concatenate([cover.scar_peaks for cover in covers]), NOWHERE
    if found:
        unsure = (hidden | doubt).grown(1, width) | on_edge(above.unexamined, width)
        unsure |= joined([cover.unsteady for cover in covers])
        scars, unproven = select_scars(found, peaks, lines, on_edge(above.scar, width), unsure, alerts)
        doubt |= unproven

    pixels, parts = np.zeros(1 << 16 - RUN_LENGTH_BITS, np.int64), []
    for cover, top in zip(covers, tops):
        own_scars, own_doubt = (runs.on_lines(top, top + cover.lines).moved(-top) for runs in (scars, doubt))
        below = (Ground.SCAR, own_scars), (Ground.NO_CONTEXT, own_doubt), (Ground.NO_FIRE_SEEN, cover.cloud_untested)
        layers = [(ground, runs.edges) for ground, runs in (*cover.over_scars, *below) if runs]
        parts.append(map_kernel.paint(layers, Ground.CLEAR, cover.lines, width, RUN_LENGTH_BITS, pixels))
    border = Border(edge_of(scars, lines - 1), edge_of((hidden | doubt).on_lines(lines - 1, lines), lines - 1))
    shown = scars - hidden
    shown_peaks = peaks[np.searchsorted(found.edges[1::2], shown.edges[1::2])] if shown else peaks[:0]
    return GroundMap(lines, np.concatenate(parts), pixels, shown, shown_peaks, border)
