"""Where the sun and a satellite stand in the sky of a point on the ground."""

from __future__ import annotations

import numpy as np

from flightsw.geolocation import EQUATORIAL_RADIUS_M, surface_point, unit_vectors
from flightsw.navigation import sun_direction


def sun_angles_deg(time_s: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns zenith and azimuth at POSIX times."""
    return _zenith_azimuth(sun_direction(time_s), latitude, longitude)


def geostationary_view_deg(
    satellite_longitude: float, height_m: float, latitude: np.ndarray, longitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns zenith and azimuth of a satellite over the equator."""
    ground = surface_point(unit_vectors(latitude, longitude))
    satellite = (EQUATORIAL_RADIUS_M + height_m) * unit_vectors(np.array(0.0), np.array(satellite_longitude))
    return _zenith_azimuth(satellite - ground, latitude, longitude)


def _zenith_azimuth(toward: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    axes = ((latitude, longitude), (latitude + 90, longitude), (0 * latitude, longitude + 90))
    up, north, east = ((toward * unit_vectors(*axis)).sum(-1) for axis in axes)
    return np.degrees(np.arctan2(np.hypot(north, east), up)), np.degrees(np.arctan2(east, north)) % 360
