"""Where the sun and a satellite stand in the sky of a point on the ground."""

from __future__ import annotations

import numpy as np

from flightsw.geolocation import unit_vectors

J2000_POSIX_S = 946_728_000
_EQUATORIAL_RADIUS_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3  # WGS 84


def sun_angles_deg(time_s: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns zenith and azimuth, by the Astronomical Almanac's low-precision formulae, with no ephemeris file."""
    days = (np.asarray(time_s, float) - J2000_POSIX_S) / 86400
    anomaly = np.radians(357.528 + 0.9856003 * days)
    ecliptic = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    obliquity = np.radians(23.439 - 4e-7 * days)
    declination = np.degrees(np.arcsin(np.sin(obliquity) * np.sin(ecliptic)))
    right_ascension = np.degrees(np.arctan2(np.cos(obliquity) * np.sin(ecliptic), np.cos(ecliptic)))
    sidereal = 280.46061837 + 360.98564736629 * days
    return _zenith_azimuth(unit_vectors(declination, right_ascension - sidereal), latitude, longitude)


def geostationary_view_deg(
    satellite_longitude: float, height_m: float, latitude: np.ndarray, longitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns zenith and azimuth of a satellite over the equator."""
    up = unit_vectors(latitude, longitude)
    normal_m = _EQUATORIAL_RADIUS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * up[..., 2:] ** 2)
    ground = normal_m * up * (1, 1, 1 - _ECCENTRICITY_SQUARED)
    satellite = (_EQUATORIAL_RADIUS_M + height_m) * unit_vectors(np.array(0.0), np.array(satellite_longitude))
    return _zenith_azimuth(satellite - ground, latitude, longitude)


def _zenith_azimuth(toward: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    axes = ((latitude, longitude), (latitude + 90, longitude), (0 * latitude, longitude + 90))
    up, north, east = ((toward * unit_vectors(*axis)).sum(-1) for axis in axes)
    return np.degrees(np.arctan2(np.hypot(north, east), up)), np.degrees(np.arctan2(east, north)) % 360
