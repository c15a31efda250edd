"""Positions, footprints and angles of pixels: what the loop asks for, and the answers from a grid of tie points."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping, Protocol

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


def latitude_longitude_deg(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = np.moveaxis(vectors, -1, 0)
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

    def __post_init__(self) -> None:
        require(self.line_step >= 1 and self.column_step >= 1, "tie-point steps must be at least 1")
        for name in self.planes:
            if name not in PLANES:
                raise unknown("tie-point plane", name, PLANES)
        require(all(name in self.planes for name in POSITION_PLANES), "tie points need latitude and longitude")
        require(all(plane.shape == self.shape for plane in self.planes.values()), "tie-point planes differ in shape")
        require(len(self.shape) == 2 and min(self.shape) >= 2, "the tie-point grid must be at least 2 x 2")
        require(0 <= (self.accuracy_m or 0) <= 1e7, "the tie points' accuracy must be 0 to 1e7 m")

    @classmethod
    def from_degrees(cls, line_step: int, column_step: int, **planes: np.ndarray) -> TiePoints:
        """NaN marks a tie that is not known."""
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
        return latitude_longitude_deg(cells.blend(self._normals(cells)))

    def glint_angle_deg(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if not self.has_angles:
            return np.full(np.broadcast(lines, columns).shape, np.nan)
        cells = self._cells(lines, columns)
        return mirror_angle_deg(self._direction("sun", cells), self._direction("view", cells))

    def footprint_m2(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cells = self._cells(lines, columns)
        if FOOTPRINT_PLANE in self.planes:
            area_m2 = (1000 * cells.blend(degrees(cells.corners(self.planes[FOOTPRINT_PLANE]))[..., None])[..., 0]) ** 2
        else:
            area_m2 = self._spacing_m2(cells)
        return repeatable(np.where(area_m2 > 0, area_m2, np.nan))

    def uncertainty_m(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.full(np.broadcast(lines, columns).shape, np.nan if self.accuracy_m is None else self.accuracy_m)

    def _spacing_m2(self, cells: _Cells) -> np.ndarray:
        """Returns the area between neighbouring pixels' centres.

        It is the median over three successive rows of cells, because the row that joins two scans of a scanner
        says nothing about its pixels' size. A cell with an unknown corner takes its neighbours' value.
        """
        width = self.shape[1] - 1
        needed, which = np.unique(cells.row * width + cells.column, return_inverse=True)
        middle = np.clip(needed // width, 1, max(self.shape[0] - 3, 1))
        rows = np.minimum(middle + np.array([[-1], [0], [1]]), self.shape[0] - 2)
        edges = np.array([0.0, 1.0])[:, None, None]
        areas = np.sort(self._area_m2(rows, needed % width, edges), axis=1)  # NaN sorts last
        left, right = np.where(np.isnan(areas[:, 1]), areas[:, 0], areas[:, 1])[:, which.reshape(cells.row.shape)]
        return left + (right - left) * cells.across

    def _area_m2(self, rows: np.ndarray, columns: np.ndarray, across: np.ndarray) -> np.ndarray:
        """Returns a pixel's area half-way down the given cells, from the solid angle that its normal sweeps."""
        a, b, c, d = self._normals(_Cells(rows, np.broadcast_to(columns, rows.shape), np.array(0.5), across))
        x = across[..., None]
        above, below = a + (b - a) * x, c + (d - c) * x
        normal = (above + below) / 2
        length = np.linalg.norm(normal, axis=-1)
        with np.errstate(divide="ignore", invalid="ignore"):
            solid_angle = np.abs((normal * np.cross(below - above, (b + d - a - c) / 2)).sum(-1)) / length**3
            flattening = 1 - ECCENTRICITY_SQUARED * (normal[..., 2] / length) ** 2
        radii_m2 = EQUATORIAL_RADIUS_M**2 * (1 - ECCENTRICITY_SQUARED) / flattening**2
        return solid_angle * radii_m2 / (self.line_step * self.column_step)

    def _cells(self, lines: np.ndarray, columns: np.ndarray) -> _Cells:
        y, x = np.broadcast_arrays(np.asarray(lines) / self.line_step, np.asarray(columns) / self.column_step)
        row = np.clip(np.floor(y), 0, self.shape[0] - 2).astype(int)
        column = np.clip(np.floor(x), 0, self.shape[1] - 2).astype(int)
        return _Cells(row, column, y - row, x - column)

    def _normals(self, cells: _Cells) -> np.ndarray:
        return unit_vectors(*(degrees(cells.corners(self.planes[name])) for name in POSITION_PLANES))

    def _direction(self, body: str, cells: _Cells) -> np.ndarray:
        zenith, azimuth = (degrees(cells.corners(self.planes[f"{body}_{name}"])) for name in ("zenith", "azimuth"))
        return cells.blend(unit_vectors(90 - zenith, azimuth))


@dataclass(frozen=True, eq=False)
class _Cells:
    """For each of some pixels, the tie at the top left of its cell, and how far down and across the cell it lies."""

    row: np.ndarray
    column: np.ndarray
    down: np.ndarray
    across: np.ndarray

    def corners(self, plane: np.ndarray) -> np.ndarray:
        i, j = self.row, self.column
        return plane[np.stack([i, i, i + 1, i + 1]), np.stack([j, j + 1, j, j + 1])]

    def blend(self, corners: np.ndarray) -> np.ndarray:
        """Interpolates vectors. An unknown corner that has no weight does no harm."""
        y, x = self.down, self.across
        weights = np.stack([(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x])[..., None]
        return np.where(weights == 0, 0, weights * corners).sum(0)
