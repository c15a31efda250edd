"""Finds the earlier sightings near a new one, in a time that does not grow with their number."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ground_tools.incidents.planes import POLAR_DEG, Planes
from ground_tools.incidents.shapes import metres_per_degree
from ground_tools.incidents.sightings import Sighting

CELL_DEG = 0.01
#: A cell remembers this many of the latest sightings that touched it.
REMEMBERED = 4
#: A larger shape is filed under the cells of its probes only.
_MAX_CELLS = 100_000
#: Beyond this latitude, a neighbour may lie at any longitude.
_ALL_ROUND_DEG = 89.5
Box = tuple[float, float, float, float]  # west, south, east, north


@dataclass(slots=True, eq=False)
class Place:
    """A sighting that has a shape, with the figures that make it quick to compare."""

    sighting: Sighting
    box: Box
    east_m: float  # in a degree
    north_m: float
    track: int = -1  # the number of the track that it joined

    def within(self, other: Place, metres: float) -> bool:
        """Returns whether the gap between the two shapes is at most `metres`."""
        (latitude, longitude), (other_latitude, other_longitude) = self.sighting.probes[0], other.sighting.probes[0]
        if abs(latitude) <= POLAR_DEG:
            turn = round((longitude - other_longitude) / 360) * 360
            east, north = longitude - other_longitude - turn, latitude - other_latitude
            if math.hypot(east * self.east_m, north * self.north_m) <= metres:
                return True
            east = max(self.box[0] - other.box[2] - turn, other.box[0] + turn - self.box[2], 0)
            north = max(self.box[1] - other.box[3], other.box[1] - self.box[3], 0)
            if math.hypot(east * self.east_m, north * self.north_m) > metres:
                return False
        planes = Planes(np.full(2, latitude), np.full(2, longitude))
        one, another = planes.flatten(np.array([self.sighting.shape, other.sighting.shape]))
        shapely.prepare(one)
        return bool(shapely.dwithin(one, another, metres))

    def offset_m(self, latitude: float, longitude: float) -> tuple[float, float, float, float]:
        """Returns the box in metres east and north of a position."""
        west, south, east, north = self.box
        longitude += round((west - longitude) / 360) * 360
        along, up = self.east_m, self.north_m
        return (west - longitude) * along, (south - latitude) * up, (east - longitude) * along, (north - latitude) * up


def places_of(sightings: Sequence[Sighting]) -> list[Place]:
    boxes = shapely.bounds(np.array([sighting.shape for sighting in sightings], object))
    scales = metres_per_degree((boxes[:, 1] + boxes[:, 3]) / 2).tolist()
    return [Place(each, tuple(box), *scale) for each, box, scale in zip(sightings, boxes.tolist(), scales, strict=True)]


class Neighbours:
    """A grid over the Earth with cells of about a kilometre."""

    def __init__(self) -> None:
        self._cells: dict[int, tuple[Place, ...]] = {}

    def add(self, place: Place) -> None:
        for cell in _cells_under(place, 0):
            self._cells[cell] = (place, *self._cells.get(cell, ())[: REMEMBERED - 1])

    def near(self, place: Place, metres: float) -> list[Place]:
        """Returns the remembered sightings that may lie within `metres`."""
        return list({found: None for cell in _cells_under(place, metres) for found in self._cells.get(cell, ())})


def _cells_under(place: Place, metres: float) -> Iterator[int]:
    boxes, wider, taller = [place.box], metres / place.east_m, metres / place.north_m
    west, south, east, north = place.box
    if metres and max(north, -south) + taller > _ALL_ROUND_DEG:
        wider = 360
    if (east - west) * place.east_m / place.north_m * (north - south) > _MAX_CELLS * CELL_DEG**2:
        boxes = [(longitude, latitude, longitude, latitude) for latitude, longitude in place.sighting.probes]
    for west, south, east, north in boxes:
        for row in range(math.floor((south - taller) / CELL_DEG), math.floor((north + taller) / CELL_DEG) + 1):
            count = max(int(360 / CELL_DEG * math.cos(math.radians((row + 0.5) * CELL_DEG))), 1)
            first, last = math.floor((west - wider) / 360 * count), math.floor((east + wider) / 360 * count)
            for column in range(first, min(last + 1, first + count)):
                yield (row << 16) + column % count
