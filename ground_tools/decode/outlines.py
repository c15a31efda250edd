"""Traces the exact outlines of runs of pixels. In an outline x is the column and y the line, at pixels' corners."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely

from flightsw.base.runs import connect
from ground_tools.decode.alerts import Alert

_LEFT, _RIGHT = 0, 1


def alert_outlines(alerts: Sequence[Alert]) -> np.ndarray:
    """Returns a MultiPolygon for each alert. A scar whose map did not come gets the box round its extent."""
    outlines = trace([alert.runs for alert in alerts])
    for number in np.flatnonzero(shapely.is_missing(outlines)).tolist():
        alert = alerts[number]
        box = shapely.box(alert.left, alert.top, alert.left + max(alert.width, 1), alert.top + max(alert.height, 1))
        outlines[number] = shapely.MultiPolygon([box])
    return outlines


def trace(regions: Sequence[np.ndarray]) -> np.ndarray:
    """Returns a valid MultiPolygon for each region, or None for an empty one.

    A region is rows of line, column and length, in raster order.
    """
    outlines = np.full(len(regions), None, object)
    region = np.repeat(np.arange(len(regions)), [len(runs) for runs in regions])
    if not len(region):
        return outlines
    line, column, length = np.concatenate(regions).astype(np.int64).T
    # Regions are set apart by a line, and runs are narrowed so that a shared corner does not connect them.
    row = np.cumsum(np.where(np.diff(region, prepend=0), 2, np.minimum(np.diff(line, prepend=line[0]), 2)))
    follows = np.append(False, (row[1:] == row[:-1]) & (column[1:] == (column + length)[:-1]))
    firsts = np.flatnonzero(~follows)
    region, row, line, column = (values[firsts] for values in (region, row, line, column))
    length = np.add.reduceat(length, firsts)
    roots, part = np.unique(connect(row, 2 * column, 2 * length - 1), return_inverse=True)

    part, x, start, end = _upright_edges(part, line, column, length)
    edges, ring = _walk(_successors(part, x, start, end))
    corners = np.column_stack([x, start, x, end])[edges].reshape(-1, 2)
    rings = shapely.linearrings(corners.astype(float), indices=ring.repeat(2))
    polygons = shapely.polygons(rings, indices=part[edges[np.flatnonzero(np.diff(ring, prepend=-1))]])
    return shapely.multipolygons(polygons, indices=region[roots], out=outlines)


def _upright_edges(part: np.ndarray, line: np.ndarray, column: np.ndarray, length: np.ndarray) -> list[np.ndarray]:
    """Returns the part, the x, and the first and last y of each upright edge. Left edges run up, and right ones down.

    They are sorted by part and then x, so each part's first edge lies on its outside.
    """
    part, line = np.tile(part, 2), np.tile(line, 2)
    x, side = np.concatenate([column, column + length]), np.repeat([_LEFT, _RIGHT], len(column))
    track = (part << 18) + (x << 1) + side
    order = np.argsort(track, kind="stable")
    track, line = track[order], line[order]
    firsts = np.flatnonzero(np.append(True, (np.diff(track) != 0) | (np.diff(line) != 1)))
    top, bottom = line[firsts], line[np.append(firsts[1:], len(line)) - 1] + 1
    chosen = order[firsts]
    down = side[chosen] == _RIGHT
    return [part[chosen], x[chosen], np.where(down, top, bottom), np.where(down, bottom, top)]


def _successors(part: np.ndarray, x: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Returns the edge that follows each. Along one y, the ends of a part's edges pair off from left to right.

    Where a part touches itself at a corner the left edge comes first, so that no ring touches itself.
    """
    count = len(x)
    along = np.tile(2 * x + (end > start), 2)
    pairs = np.lexsort(((np.concatenate([end, start]) << 18) + along, np.tile(part, 2))).reshape(-1, 2)
    successors = np.empty(count, np.int64)
    successors[pairs.min(1)] = pairs.max(1) - count
    return successors


def _walk(successors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the edges in the order of their rings, and each one's ring."""
    following, edges, ends = successors.tolist(), [], []
    for edge in range(len(following)):
        if following[edge] >= 0:
            while (after := following[edge]) >= 0:
                edges.append(edge)
                following[edge], edge = -1, after
            ends.append(len(edges))
    return np.array(edges), np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
