"""Geometry on arrays of shapes. On Earth, x is the longitude and may run past 180, so that a shape has no jump."""

from __future__ import annotations

import numpy as np
import shapely

_EQUATOR_RADIUS_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438  # WGS84
DECIMALS = 6
#: A perimeter is made coarser to keep within these, since its cost grows faster than its corners do.
_MAX_SPANS_ACROSS, _MAX_CORNERS = 200, 4000


def metres_per_degree(latitude: np.ndarray) -> np.ndarray:
    """Returns rows of the metres in a degree of longitude and in a degree of latitude."""
    angle = np.radians(np.clip(latitude, -89.9, 89.9))
    squash = 1 - _ECCENTRICITY_SQUARED * np.sin(angle) ** 2
    radii = np.cos(angle) / np.sqrt(squash), (1 - _ECCENTRICITY_SQUARED) / squash**1.5
    return np.radians(_EQUATOR_RADIUS_M) * np.stack(radii, -1)


def whole_turns(longitude: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """Returns the multiple of 360 degrees that brings each longitude nearest to the other."""
    return np.round((towards - longitude) / 360) * 360


def moved(shapes: np.ndarray, east: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Returns each shape shifted along x, and then scaled by its own row of `scale`."""
    points, owner = shapely.get_coordinates(shapes, return_index=True)
    points[:, 0] += east[owner]
    return shapely.set_coordinates(shapes.copy(), points * scale[owner])


def gathered(shapes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the polygons of each group as one MultiPolygon. Groups count from 0, and none is empty."""
    parts, owner = shapely.get_parts(shapes, return_index=True)
    order = np.argsort(groups[owner], kind="stable")
    return shapely.multipolygons(parts[order], indices=groups[owner][order])


def perimeters(shapes: np.ndarray, span: np.ndarray | float) -> np.ndarray:
    """Returns one polygon round all the parts of each shape. It follows the bays that are wider than `span`."""
    hulls, spans = shapely.convex_hull(shapes), np.broadcast_to(span, len(shapes))
    points, owner = shapely.get_coordinates(hulls, return_index=True)
    sides = np.flatnonzero((np.diff(owner) == 0) & (np.hypot(*np.diff(points, axis=0).T) > spans[owner[1:]]))
    middles = shapely.points((points[sides] + points[sides + 1]) / 2)
    gaps = np.zeros(len(shapes))
    np.maximum.at(gaps, owner[sides], 2 * shapely.distance(middles, shapes[owner[sides]]))
    for number in np.flatnonzero(gaps > spans).tolist():
        hulls[number] = _concave_hull(shapes[number], spans[number], gaps[number]) or hulls[number]
    return hulls


def _concave_hull(shape: shapely.Geometry, span: float, gap: float) -> shapely.Geometry | None:
    """Returns the tightest hull that cuts into no part, trying wider spans in turn, or None if each one does."""
    outsides = shapely.get_exterior_ring(shapely.get_parts(shape))
    span = max(span, np.ptp(np.reshape(shape.bounds, (2, 2)), axis=0).max() / _MAX_SPANS_ACROSS)
    edges = shapely.segmentize(shapely.multilinestrings(outsides), span / 2)
    corners = shapely.get_coordinates(edges)
    while len(corners) > _MAX_CORNERS:
        corners = _thinned(corners, span / 2)
        span *= 1.5 if len(corners) > _MAX_CORNERS else 1
    while span < gap:
        # Its span is a share of the longest edge of a triangulation, which is at least the widest gap along the hull.
        hull = shapely.concave_hull(shapely.multipoints(corners), span / gap)
        shapely.prepare(hull)
        if hull.covers(edges):
            return shapely.simplify(hull, 0)
        span *= 2
    return None


def _thinned(points: np.ndarray, side: float) -> np.ndarray:
    """Returns the corners of the box round the points in each square of a grid."""
    squares = np.floor((points - points.min(0)) / side).astype(np.int64) @ [1, 1 << 32]
    order = np.argsort(squares)
    firsts = np.flatnonzero(np.diff(squares[order], prepend=-1))
    (west, south), (east, north) = (each.reduceat(points[order], firsts).T for each in (np.minimum, np.maximum))
    return np.unique(np.column_stack([west, south, west, north, east, south, east, north]).reshape(-1, 2), axis=0)


def for_export(shapes: np.ndarray) -> np.ndarray:
    """Returns the shapes as RFC 7946 wants them: cut at the antimeridian, with their outsides anticlockwise."""
    shapes, bounds = shapes.copy(), shapely.bounds(shapes)
    for number in np.flatnonzero((bounds[:, 0] < -180) | (bounds[:, 2] > 180)).tolist():
        turns = np.array([-360.0, 0, 360])
        copies = moved(np.full(3, shapely.make_valid(shapes[number])), turns, np.ones((3, 2)))
        parts = shapely.get_parts(shapely.get_parts(shapely.intersection(copies, shapely.box(-180, -90, 180, 90))))
        shapes[number] = shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
    return shapely.orient_polygons(shapely.transform(shapes, lambda points: points.round(DECIMALS)))
