"""Positions, footprints and angles of pixels: what the loop asks for, and the answers from a grid of tie points."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Mapping, NamedTuple, Protocol

import numpy as np

from flightsw.base.errors import require, unknown

UNKNOWN = np.iinfo(np.int32).min
POSITION_PLANES = ("latitude", "longitude")
ANGLE_PLANES = ("sun_zenith", "sun_azimuth", "view_zenith", "view_azimuth")
FOOTPRINT_PLANE = "footprint_km"
PLANES = (*POSITION_PLANES, *ANGLE_PLANES, FOOTPRINT_PLANE)
EARTH_RADIUS_M = 6_371_008.8
EQUATORIAL_RADIUS_M, ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3  # WGS 84
_KEPT_BITS = 12
_MAX_KEPT_CELLS = 256


class Geolocation(Protocol):
    """Where a pass's pixels lie. Lines and columns broadcast together and may be fractional; NaN is unknown."""

    @property
    def has_angles(self) -> bool:
        """Whether the directions of both the sun and the sensor are known."""

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""

    def locate(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns latitude and longitude on WGS 84, in degrees."""

    def glint_angle_deg(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns the angle between the view and the sun's mirror image; NaN at night or with no angles."""

    def footprint_m2(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns the area of ground that each pixel sees."""

    def uncertainty_m(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns the root-mean-square horizontal error of each position."""


def microdegrees(degrees: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(degrees), np.rint(degrees * 1e6), UNKNOWN).astype(np.int32)


def degrees(microdegrees: np.ndarray) -> np.ndarray:
    return np.where(microdegrees == UNKNOWN, np.nan, microdegrees * 1e-6)


def unit_vectors(latitude_deg: np.ndarray, longitude_deg: np.ndarray) -> np.ndarray:
    """Directions from the Earth's centre, along a new last axis."""
    latitude, longitude = np.radians(latitude_deg), np.radians(longitude_deg)
    return np.stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], -1)


def surface_point(up: np.ndarray) -> np.ndarray:
    """Returns the point of the ellipsoid whose vertical is `up`, in metres from the Earth's centre."""
    normal_m = EQUATORIAL_RADIUS_M / np.sqrt(1 - ECCENTRICITY_SQUARED * up[..., 2:] ** 2)
    return normal_m * up * (1, 1, 1 - ECCENTRICITY_SQUARED)


def latitude_longitude_deg(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = vectors[..., 0], vectors[..., 1], vectors[..., 2]
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def mirror_angle_deg(sun: np.ndarray, view: np.ndarray) -> np.ndarray:
    """Returns the glint angle for directions from the ground whose last component is up; NaN at night."""
    mirror = sun * (-1, -1, 1)
    angle = np.arctan2(np.linalg.norm(np.cross(mirror, view), axis=-1), (mirror * view).sum(-1))
    return np.where(sun[..., 2] > 0, np.degrees(angle), np.nan)


def repeatable(sizes: np.ndarray) -> np.ndarray:
    """Rounds to about one part in 4,000, which hides the last bits in which processors' sines differ."""
    mantissa, exponent = np.frexp(sizes)
    return np.ldexp(np.rint(mantissa * (1 << _KEPT_BITS)), exponent - _KEPT_BITS)


@dataclass(frozen=True, eq=False)
class TiePoints:
    """Tie (i, j) belongs to the centre of the pixel at line i * line_step and column j * column_step.

    Planes are int32 microdegrees. Azimuths run clockwise from north, from the ground to the sun or the sensor.
    Directions are interpolated as vectors, so the antimeridian and the poles need no special case.
    Pixels past the last tie are extrapolated.

    A scanner whose pixels see more or less ground than their spacing states `footprint_km`, the side of a square of
    that area. Like the angles, it is held in millionths.
    """

    line_step: int
    column_step: int
    planes: Mapping[str, np.ndarray]
    accuracy_m: float | None = None  # the root-mean-square horizontal error that the product states
    _last_row: dict[str, tuple[int, np.ndarray]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        steps = (self.line_step, self.column_step)
        require(min(steps) >= 1 and max(steps) <= 1 << 30, "tie-point steps must be 1 to 2^30")
        for name in self.planes:
            if name not in PLANES:
                raise unknown("tie-point plane", name, PLANES)
        require(all(name in self.planes for name in POSITION_PLANES), "tie points need latitude and longitude")
        require(all(plane.shape == self.shape for plane in self.planes.values()), "tie-point planes differ in shape")
        require(len(self.shape) == 2 and min(self.shape) >= 2, "the tie-point grid must be at least 2 x 2")
        require(0 <= (self.accuracy_m or 0) <= 1e7, "the tie points' accuracy must be 0 to 1e7 m")

    @classmethod
    def from_degrees(cls, line_step: int, column_step: int, **planes: np.ndarray) -> TiePoints:
        """Builds the grid from planes in degrees, where NaN marks a point that is not known."""
        return cls(line_step, column_step, {name: microdegrees(np.asarray(p, float)) for name, p in planes.items()})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.planes["latitude"].shape

    @property
    def has_angles(self) -> bool:
        return all(name in self.planes for name in ANGLE_PLANES)

    @property
    def nbytes(self) -> int:
        return sum(plane.nbytes for plane in self.planes.values())

    def locate(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = self._cells(lines, columns)
        return latitude_longitude_deg(cells.blend(self._of_cells(self._normals, cells)))

    def glint_angle_deg(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if not self.has_angles:
            return np.full(np.broadcast(lines, columns).shape, np.nan)
        cells = self._cells(lines, columns)
        return mirror_angle_deg(self._direction("sun", cells), self._direction("view", cells))

    def footprint_m2(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cells = self._cells(lines, columns)
        if FOOTPRINT_PLANE in self.planes:
            side_km = degrees(_corners(self.planes[FOOTPRINT_PLANE], cells.row, cells.column))
            area_m2 = (1000 * cells.blend(side_km[..., None])[..., 0]) ** 2
        else:
            left, right = self._of_cells(self._spacing_m2, cells)
            area_m2 = left + (right - left) * cells.across
        return repeatable(np.where(area_m2 > 0, area_m2, np.nan))

    def uncertainty_m(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.full(np.broadcast(lines, columns).shape, np.nan if self.accuracy_m is None else self.accuracy_m)

    def _cells(self, lines: np.ndarray, columns: np.ndarray) -> _Cells:
        y, x = np.divide(lines, self.line_step), np.divide(columns, self.column_step)
        if y.shape != x.shape:
            y, x = np.broadcast_arrays(y, x)
        rows, width = self.shape
        row, column = np.minimum(np.maximum(y, 0), rows - 2), np.minimum(np.maximum(x, 0), width - 2)
        row, column = row.astype(int), column.astype(int)
        return _Cells(row, column, y - row, x - column)

    def _of_cells(self, find: Callable[[np.ndarray, np.ndarray], np.ndarray], cells: _Cells) -> np.ndarray:
        """Returns `find(rows, columns)`, whose second axis starts the cells' own.

        The loop asks again and again about a few pixels in one row of cells, so the last such row is kept whole.
        """
        width = self.shape[1] - 1
        row = int(cells.row.flat[0]) if cells.row.size else -1
        if row < 0 or width > _MAX_KEPT_CELLS or (cells.row != row).any():
            return find(cells.row, cells.column)
        kept = self._last_row.get(find.__name__)
        if kept is None or kept[0] != row:
            kept = self._last_row[find.__name__] = row, find(np.full(width, row), np.arange(width))
        return kept[1].take(cells.column, 1)

    def _normals(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return unit_vectors(*(degrees(_corners(self.planes[name], rows, columns)) for name in POSITION_PLANES))

    def _spacing_m2(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns the area between neighbouring pixels' centres, at the left and the right of each cell.

        It is the median over three successive rows of cells, because the row that joins two scans of a scanner
        says nothing about its pixels' size. A cell with an unknown corner takes its neighbours' value.
        """
        width = self.shape[1] - 1
        needed, which = np.unique(rows * width + columns, return_inverse=True)
        middle = np.clip(needed // width, 1, max(self.shape[0] - 3, 1))
        three_rows = np.minimum(middle + np.array([[-1], [0], [1]]), self.shape[0] - 2)
        areas = np.sort(self._area_m2(*np.broadcast_arrays(three_rows, needed % width)), axis=1)  # NaN sorts last
        return np.where(np.isnan(areas[:, 1]), areas[:, 0], areas[:, 1])[:, which.reshape(rows.shape)]

    def _area_m2(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns a pixel's area half-way down each side of each cell, from the solid angle that its normal sweeps."""
        normals = self._normals(rows, columns)
        above, below = normals[:2], normals[2:]
        middle = (above + below) / 2
        length = np.linalg.norm(middle, axis=-1)
        with np.errstate(divide="ignore", invalid="ignore"):
            solid_angle = np.abs((middle * np.cross(below - above, middle[1] - middle[0])).sum(-1)) / length**3
            flattening = 1 - ECCENTRICITY_SQUARED * (middle[..., 2] / length) ** 2
        radii_m2 = EQUATORIAL_RADIUS_M**2 * (1 - ECCENTRICITY_SQUARED) / flattening**2
        return solid_angle * radii_m2 / (self.line_step * self.column_step)

    def _direction(self, body: str, cells: _Cells) -> np.ndarray:
        planes = (self.planes[f"{body}_{name}"] for name in ("zenith", "azimuth"))
        zenith, azimuth = (degrees(_corners(plane, cells.row, cells.column)) for plane in planes)
        return cells.blend(unit_vectors(90 - zenith, azimuth))


class _Cells(NamedTuple):
    """For each of some pixels, the tie at the top left of its cell, and how far down and across the cell it lies."""

    row: np.ndarray
    column: np.ndarray
    down: np.ndarray
    across: np.ndarray

    def blend(self, corners: np.ndarray) -> np.ndarray:
        """Interpolates vectors, overwriting `corners`. An unknown corner that has no weight does no harm."""
        y, x = self.down, self.across
        up, left = 1 - y, 1 - x
        weights = np.array([up * left, up * x, y * left, y * x])[..., None]
        corners *= weights
        np.copyto(corners, 0, where=weights == 0)
        return corners.sum(0)


def _corners(plane: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Returns the top left, top right, bottom left and bottom right of each cell, along a new first axis."""
    below, right = rows + 1, columns + 1
    return plane[np.array([rows, rows, below, below]), np.array([columns, right, columns, right])]
