"""Takes shapes from longitude and latitude to a plane in metres, and back, anywhere on Earth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from ground_tools.incidents.shapes import DECIMALS, metres_per_degree, moved, whole_turns

#: Beyond this latitude a degree of longitude changes too fast, so the plane is centred on the pole.
POLAR_DEG = 85.0
_POLAR_M_PER_DEG = 111_694.0
#: A shape is cut round the pole at this distance, and that cut becomes its edge along 90 degrees.
_POLE_M = 0.1


class Planes(NamedTuple):
    """A plane for each of some shapes, which is true near a position."""

    latitude: np.ndarray
    longitude: np.ndarray

    def flatten(self, shapes: np.ndarray) -> np.ndarray:
        west = np.nan_to_num(shapely.bounds(shapes)[:, 0])
        flat = moved(shapes, whole_turns(west, self.longitude), metres_per_degree(self.latitude))
        for number in np.flatnonzero(np.abs(self.latitude) > POLAR_DEG).tolist():
            flat[number] = valid(shapely.transform(shapely.segmentize(shapes[number], 2), on_polar_plane))
        return flat

    def restore(self, flat: np.ndarray) -> np.ndarray:
        shapes = moved(flat, np.zeros(len(flat)), 1 / metres_per_degree(self.latitude))
        for number in np.flatnonzero(np.abs(self.latitude) > POLAR_DEG).tolist():
            shapes[number] = from_polar_plane(flat[number], self.latitude[number])
        return shapes


def valid(shapes: np.ndarray) -> np.ndarray:
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def on_polar_plane(points: np.ndarray) -> np.ndarray:
    """Returns rows of longitude and latitude as metres from the nearer pole."""
    angle, radius_m = np.radians(points[:, 0]), (90 - np.abs(points[:, 1])) * _POLAR_M_PER_DEG
    return np.column_stack([radius_m * np.cos(angle), radius_m * np.sin(angle)])


def from_polar_plane(flat: shapely.Geometry, latitude: float) -> shapely.Geometry:
    """Returns a shape in longitude and latitude. One that holds the pole runs the whole way round, up to 90 degrees."""
    if not flat.area:
        return shapely.Polygon()
    reach_m = 2 * np.abs(flat.bounds).max() + 1
    step_m = max(flat.length / 400, shapely.distance(flat, shapely.Point(0, 0)) / 50)
    quarter = shapely.Polygon([(_POLE_M, 0), (reach_m, 0), (reach_m, reach_m), (0, reach_m), (0, _POLE_M)])

    def in_degrees(points: np.ndarray) -> np.ndarray:
        radius_m = np.hypot(*points.T)
        from_pole_deg = np.where(radius_m > 1.01 * _POLE_M, radius_m / _POLAR_M_PER_DEG, 0)
        return np.column_stack([np.degrees(np.arctan2(*points.T[::-1])), np.copysign(90 - from_pole_deg, latitude)])

    pieces, turned = {}, shapely.transform(shapely.segmentize(flat, step_m), np.negative)
    for west in (-180, -90, 0, 90):
        piece = shapely.segmentize(shapely.intersection(turned, quarter), step_m)
        if piece.area:
            pieces[west] = valid(shapely.transform(piece, in_degrees))
        turned = shapely.transform(turned, lambda points: points[:, ::-1] * (1, -1))
    if pieces.keys() == {-180, 90}:  # as elsewhere, its longitudes run on past 180
        pieces[180] = pieces.pop(-180)
    shifted = moved(np.array(list(pieces.values()), object), np.array(list(pieces)), np.ones((len(pieces), 2)))
    return shapely.union_all(shifted, grid_size=10.0**-DECIMALS)
