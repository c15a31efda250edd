"""Positions and angles of pixels, from a pass's grid of tie points."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping

import numpy as np

from flightsw.base.errors import require, unknown

UNKNOWN = np.iinfo(np.int32).min
POSITION_PLANES = ("latitude", "longitude")
ANGLE_PLANES = ("sun_zenith", "sun_azimuth", "view_zenith", "view_azimuth")
EARTH_RADIUS_M = 6_371_008.8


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


@dataclass(frozen=True, eq=False)
class TiePoints:
    """Tie (i, j) belongs to the centre of the pixel at line i * line_step and column j * column_step.

    Planes are int32 microdegrees. Azimuths run clockwise from north, from the ground to the sun or the sensor.
    Directions are interpolated as vectors, so the antimeridian and the poles need no special case.
    Pixels past the last tie are extrapolated.
    """

    line_step: int
    column_step: int
    planes: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        require(self.line_step >= 1 and self.column_step >= 1, "tie-point steps must be at least 1")
        for name in self.planes:
            if name not in POSITION_PLANES + ANGLE_PLANES:
                raise unknown("tie-point plane", name, POSITION_PLANES + ANGLE_PLANES)
        require(all(name in self.planes for name in POSITION_PLANES), "tie points need latitude and longitude")
        require(all(plane.shape == self.shape for plane in self.planes.values()), "tie-point planes differ in shape")
        require(len(self.shape) == 2 and min(self.shape) >= 2, "the tie-point grid must be at least 2 x 2")

    @classmethod
    def from_degrees(cls, line_step: int, column_step: int, **planes: np.ndarray) -> TiePoints:
        """NaN marks a tie that is not known."""
        return cls(line_step, column_step, {name: microdegrees(np.asarray(p, float)) for name, p in planes.items()})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.planes["latitude"].shape

    def locate(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Latitude and longitude in degrees, NaN where unknown. Lines and columns may be fractional."""
        return latitude_longitude_deg(self._direction("latitude", "longitude", lines, columns, zenith=False))

    def glint_angle_deg(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The angle between the view and the sun's mirror image; NaN at night or with no angles."""
        if not all(name in self.planes for name in ANGLE_PLANES):
            return np.full(np.shape(lines), np.nan)
        sun = self._direction("sun_zenith", "sun_azimuth", lines, columns, zenith=True)
        view = self._direction("view_zenith", "view_azimuth", lines, columns, zenith=True)
        mirror = sun * (-1, -1, 1)
        angle = np.arctan2(np.linalg.norm(np.cross(mirror, view), axis=-1), (mirror * view).sum(-1))
        return np.where(sun[..., 2] > 0, np.degrees(angle), np.nan)

    def _direction(self, up: str, around: str, lines: np.ndarray, columns: np.ndarray, zenith: bool) -> np.ndarray:
        y, x = np.asarray(lines) / self.line_step, np.asarray(columns) / self.column_step
        i = np.clip(np.floor(y), 0, self.shape[0] - 2).astype(int)
        j = np.clip(np.floor(x), 0, self.shape[1] - 2).astype(int)
        corners = np.stack([i, i, i + 1, i + 1]), np.stack([j, j + 1, j, j + 1])
        y, x = y - i, x - j
        weights = np.stack([(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x])[..., None]
        angle = degrees(self.planes[up][corners])
        vectors = unit_vectors(90 - angle if zenith else angle, degrees(self.planes[around][corners]))
        return np.where(weights == 0, 0, weights * vectors).sum(0)
