"""Positions and footprints of the pixels of a map grid, for a pass that has no tie points.

The unit has no projection library, so it knows only latitude and longitude, and UTM, on WGS 84. The ground places the
alerts of any other grid.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Callable, Tuple

import numpy as np

from flightsw.geolocation import ECCENTRICITY_SQUARED, EQUATORIAL_RADIUS_M, repeatable, surface_point, unit_vectors

#: From a grid's x and y to latitude and longitude in degrees.
Projection = Callable[[np.ndarray, np.ndarray], Tuple[np.ndarray, np.ndarray]]

_UTM_SCALE, _UTM_FALSE_EASTING_M, _UTM_SOUTHERN_NORTHING_M = 0.9996, 500_000.0, 10_000_000.0
_UTM_REACH_M = 4_000_000.0  # from the zone's middle; the series is good to a centimetre within it
_SAME_ON_WGS_84 = {"+units=m", "+no_defs", "+type=crs", "+datum=WGS84", "+ellps=WGS84"}


@dataclass(frozen=True)
class MapGrid:
    """A `Geolocation`. `transform` gives pixels' corners, as in `PassHeader`."""

    projection: Projection
    transform: tuple[float, ...]
    has_angles: bool = False
    nbytes: int = 0

    @classmethod
    def of(cls, crs: str | None, transform: tuple[float, ...] | None) -> MapGrid | None:
        """Returns None unless there is a grid whose projection the unit knows."""
        projection = _projection(crs or "")
        return cls(projection, transform) if projection and transform else None

    @np.errstate(all="ignore")
    def locate(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, c, d, e, f = self.transform
        down, across = np.add(lines, 0.5), np.add(columns, 0.5)
        latitude, longitude = self.projection(a * across + b * down + c, d * across + e * down + f)
        on_earth = (np.abs(latitude) <= 90) & np.isfinite(longitude)
        return np.where(on_earth, latitude, np.nan), np.where(on_earth, (longitude + 180) % 360 - 180, np.nan)

    def footprint_m2(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        def point(down: float, across: float) -> np.ndarray:
            return surface_point(unit_vectors(*self.locate(np.add(lines, down), np.add(columns, across))))

        half_height, half_width = point(0.25, 0) - point(-0.25, 0), point(0, 0.25) - point(0, -0.25)
        area_m2 = 4 * np.linalg.norm(np.cross(half_height, half_width), axis=-1)
        return repeatable(np.where(area_m2 > 0, area_m2, np.nan))

    def glint_angle_deg(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.full(np.broadcast(lines, columns).shape, np.nan)

    uncertainty_m = glint_angle_deg  # a grid states neither


def _projection(crs: str) -> Projection | None:
    terms = " ".join(sorted(set(crs.split()) - _SAME_ON_WGS_84)).lower()
    if terms in ("epsg:4326", "+proj=longlat"):
        return lambda x, y: (y, x)
    match = re.fullmatch(r"epsg:32(?:6|(7))(\d\d)", terms) or re.fullmatch(r"\+proj=utm (\+south )?\+zone=(\d+)", terms)
    if match and 1 <= int(match[2]) <= 60:
        return functools.partial(_from_utm, int(match[2]), bool(match[1]))
    return None


def _from_utm(zone: int, south: bool, easting: np.ndarray, northing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inverts the transverse Mercator projection by Krueger's series in the third flattening, n."""
    polar = (1 - ECCENTRICITY_SQUARED) ** 0.5
    n = (1 - polar) / (1 + polar)
    radius_m = _UTM_SCALE * EQUATORIAL_RADIUS_M / (1 + n) * (1 + n**2 / 4)
    to_sphere = (n / 2 - 2 * n**2 / 3 + 37 * n**3 / 96, n**2 / 48 + n**3 / 15, 17 * n**3 / 480)
    to_ellipsoid = (2 * n - 2 * n**2 / 3 - 2 * n**3, 7 * n**2 / 3 - 8 * n**3 / 5, 56 * n**3 / 15)

    east_m, north_m = easting - _UTM_FALSE_EASTING_M, northing - south * _UTM_SOUTHERN_NORTHING_M
    plane = (north_m + 1j * np.where(np.abs(east_m) <= _UTM_REACH_M, east_m, np.nan)) / radius_m
    sphere = plane - sum(term * np.sin(2 * order * plane) for order, term in enumerate(to_sphere, 1))
    conformal = np.arcsin(np.sin(sphere.real) / np.cosh(sphere.imag))
    latitude = conformal + sum(term * np.sin(2 * order * conformal) for order, term in enumerate(to_ellipsoid, 1))
    return np.degrees(latitude), 6 * zone - 183 + np.degrees(np.arctan2(np.sinh(sphere.imag), np.cos(sphere.real)))
