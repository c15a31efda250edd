"""Where the sun and a satellite stand in the sky of a point on the ground."""

from __future__ import annotations

import numpy as np

from flightsw.geolocation import ECCENTRICITY_SQUARED, EQUATORIAL_RADIUS_M, unit_vectors
from flightsw.navigation import sun_direction


def sun_angles_deg(time_s: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns zenith and azimuth at POSIX times."""
    return _zenith_azimuth(sun_direction(time_s), latitude, longitude)


def geostationary_view_deg(
    satellite_longitude: float, height_m: float, latitude: np.ndarray, longitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns zenith and azimuth of a satellite over the equator."""
    up = unit_vectors(latitude, longitude)
    normal_m = EQUATORIAL_RADIUS_M / np.sqrt(1 - ECCENTRICITY_SQUARED * up[..., 2:] ** 2)
    ground = normal_m * up * (1, 1, 1 - ECCENTRICITY_SQUARED)
    satellite = (EQUATORIAL_RADIUS_M + height_m) * unit_vectors(np.array(0.0), np.array(satellite_longitude))
    return _zenith_azimuth(satellite - ground, latitude, longitude)


def _zenith_azimuth(toward: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    axes = ((latitude, longitude), (latitude + 90, longitude), (0 * latitude, longitude + 90))
    up, north, east = ((toward * unit_vectors(*axis)).sum(-1) for axis in axes)
    return np.degrees(np.arctan2(np.hypot(north, east), up)), np.degrees(np.arctan2(east, north)) % 360
