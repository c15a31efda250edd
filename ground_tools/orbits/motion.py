"""A spacecraft's position, velocity and attitude in Earth-fixed axes, as the tables of a pass's navigation."""

from __future__ import annotations

import math

import numpy as np
from scipy.interpolate import CubicHermiteSpline, make_interp_spline
from scipy.spatial.transform import Rotation
from skyfield.api import EarthSatellite
from skyfield.framelib import itrs
from skyfield.sgp4lib import theta_GMST1982
from skyfield.timelib import Time

from flightsw.base.errors import require
from flightsw.geolocation import ECCENTRICITY_SQUARED, surface_point
from ground_tools.orbits.elements import TIMESCALE
from ground_tools.orbits.pointing import Pointing

EARTH_SPIN_RAD_S = np.array([0, 0, 7.292115e-5])
#: Between samples this far apart, a steady attitude strays by under a tenth of a metre on the ground.
SAMPLE_PERIOD_S = 2.0
_POSIX_EPOCH_JD = 2_440_587.5


def orbit_axes(pointing: Pointing, states: np.ndarray) -> Rotation:
    """Returns, for each state, the turn from the orbit's axes to the Earth's."""
    position, velocity = states[:, 1:4], states[:, 4:]
    down = -(vertical_below(position) if pointing.nadir == "geodetic" else _unit(position))
    right = np.cross(down, velocity if pointing.yaw_steering else velocity + np.cross(EARTH_SPIN_RAD_S, position))
    require(np.linalg.norm(right, axis=-1).min() > 1e-3, "a sensor that does not move has no forward direction")
    right = _unit(right)
    return Rotation.from_matrix(np.stack([np.cross(right, down), right, down], -1))


def offset(pointing: Pointing) -> Rotation:
    return Rotation.from_euler("ZYX", [pointing.yaw_deg, pointing.pitch_deg, pointing.roll_deg], degrees=True)


def steady_attitudes(pointing: Pointing, states: np.ndarray) -> np.ndarray:
    return attitude_table(states[:, 0], orbit_axes(pointing, states) * offset(pointing))


def sample_times_s(duration_s: float) -> np.ndarray:
    """Returns times that cover an interval from zero, with a sample to spare at each end."""
    return SAMPLE_PERIOD_S * np.arange(-1, math.ceil(duration_s / SAMPLE_PERIOD_S) + 2)


def states_at(satellite: EarthSatellite, start_s: float, times_s: np.ndarray) -> np.ndarray:
    """Returns rows of time, position and velocity. `times_s` are after `start_s`, which is POSIX."""
    days, seconds = divmod(start_s, 86400)
    whole, fraction = np.full(len(times_s), _POSIX_EPOCH_JD + days), (seconds + times_s) / 86400
    errors, position_km, velocity_km_s = satellite.model.sgp4_array(whole, fraction)
    require(not errors.any(), "by these elements the spacecraft has decayed within the interval")
    earth_time = fraction + _times(start_s, times_s).dut1 / 86400
    turn = Rotation.from_euler("z", -theta_GMST1982(whole, earth_time)[0][:, None])
    return _earth_fixed(times_s, turn, 1000 * position_km, 1000 * velocity_km_s)


def resampled(states: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """Returns the states at other times. Velocities are interpolated apart, since positions may be noisy."""
    positions = CubicHermiteSpline(states[:, 0], states[:, 1:4], states[:, 4:])(times_s)
    velocities = make_interp_spline(states[:, 0], states[:, 4:], k=min(3, len(states) - 1))(times_s)
    return np.column_stack([times_s, positions, velocities])


def celestial_axes(start_s: float, times_s: np.ndarray) -> Rotation:
    """Returns, for each time, the turn from J2000 axes to the Earth's."""
    return Rotation.from_matrix(np.moveaxis(itrs.rotation_at(_times(start_s, times_s)), -1, 0))


def from_celestial(start_s: float, states: np.ndarray) -> np.ndarray:
    """Returns the Earth-fixed form of states in J2000 axes."""
    return _earth_fixed(states[:, 0], celestial_axes(start_s, states[:, 0]), states[:, 1:4], states[:, 4:])


def attitude_table(times_s: np.ndarray, turns: Rotation) -> np.ndarray:
    return np.column_stack([times_s, np.roll(turns.as_quat(), 1, -1)])


def pushbroom_sight(width: int, field_of_view_deg: float) -> np.ndarray:
    """Returns the lines of sight of an even row of detectors behind a lens, from left to right.

    With a negative field of view they run from right to left.
    """
    across = math.tan(math.radians(field_of_view_deg / 2)) * (2 * (np.arange(width) + 0.5) / width - 1)
    return np.column_stack([_unit(np.column_stack([0 * across, across, np.ones(width)])), np.zeros(width)])


def vertical_below(position: np.ndarray) -> np.ndarray:
    """Returns the direction of the ellipsoid's normal that passes through each position."""
    up = _unit(position)
    for _ in range(5):  # each step divides the error by 150
        up = _unit(position + surface_point(up) * (0, 0, ECCENTRICITY_SQUARED / (1 - ECCENTRICITY_SQUARED)))
    return up


def _earth_fixed(times_s: np.ndarray, turn: Rotation, position: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    position = turn.apply(position)
    return np.column_stack([times_s, position, turn.apply(velocity) - np.cross(EARTH_SPIN_RAD_S, position)])


def _times(start_s: float, times_s: np.ndarray) -> Time:
    days, seconds = divmod(start_s, 86400)
    return TIMESCALE.utc(1970, 1, 1 + int(days), 0, 0, seconds + times_s)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
