"""Positions, footprints and angles of pixels, worked out on board from the spacecraft's own position and attitude.

Vectors are along the last axis, in metres and Earth-fixed axes (WGS 84). Light is taken to travel in straight lines
and in no time. docs/alerts.md gives the conventions and what they leave out.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Callable, NamedTuple, Optional, TypeVar, cast

import numpy as np

from flightsw.base.errors import require
from flightsw.geolocation import (
    ECCENTRICITY_SQUARED,
    EQUATORIAL_RADIUS_M,
    latitude_longitude_deg,
    mirror_angle_deg,
    repeatable,
    unit_vectors,
)

#: Between samples that are further apart than this, positions are unknown.
MAX_GAP_S = 60.0
#: The numbers in a row of each table.
COLUMNS = {"states": 7, "attitudes": 5, "sight": 4, "line_times_s": 1}
#: The tables of timed samples, which a live pass may send among its strips.
SAMPLED = ("states", "attitudes")
POLAR_RADIUS_M = EQUATORIAL_RADIUS_M * (1 - ECCENTRICITY_SQUARED) ** 0.5
_PIXELS_AT_ONCE = 512
_J2000_POSIX_S = 946_728_000


@dataclass(frozen=True)
class Errors:
    """Standard deviations. With no `attitude_deg`, which usually outweighs the rest, the uncertainty is unknown."""

    attitude_deg: Optional[float] = None  # about each axis
    position_m: float = 10.0  # horizontal, both axes together
    time_s: float = 0.001
    height_m: float = 500.0  # of the ground, about the height that is assumed for it

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(0 <= (value or 0) <= 1e6, f"{name} must be 0 to 1e6")


class View(NamedTuple):
    time_s: np.ndarray
    spacecraft: np.ndarray
    velocity: np.ndarray
    ground: np.ndarray
    up: np.ndarray


_Query = TypeVar("_Query", bound=Callable[..., np.ndarray])


def _in_parts(query: _Query) -> _Query:
    """Makes a query work on a few pixels at a time, since each pixel takes some kilobytes along the way."""

    @functools.wraps(query)
    def answer(navigation: Navigation, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        pixels = np.array(np.broadcast_arrays(lines, columns), float)
        parts = np.array_split(pixels.reshape(2, -1), 1 + pixels[0].size // _PIXELS_AT_ONCE, axis=1)
        answers = np.concatenate([query(navigation, *part) for part in parts])
        return answers.reshape(pixels.shape[1:] + answers.shape[1:])

    return cast(_Query, answer)


@dataclass(eq=False)
class Navigation:
    """A `Geolocation` from timed samples. Their times are in seconds after `start_time_s`, which is POSIX.

    A row of `states` is time, position and velocity. A row of `attitudes` is time and the quaternion (w, x, y, z) that
    turns the sensor's axes to the Earth's. `sight` has a row for each column: its direction in the sensor's axes, and
    how long after its line's time it is read. `line_times_s` may give each line's time, in place of an even period.
    """

    start_time_s: float
    line_period_s: float
    states: np.ndarray
    attitudes: np.ndarray
    sight: np.ndarray
    line_times_s: np.ndarray = field(default_factory=lambda: np.zeros((0, 1)))
    ground_height_m: float = 0.0
    errors: Errors = field(default_factory=Errors)

    def __post_init__(self) -> None:
        require(0 <= self.start_time_s < 4e9, "navigation needs a start time in 1970-2096")
        require(0 < self.line_period_s <= 1e6, "navigation needs a line period")
        require(-500 <= self.ground_height_m <= 9000, "ground_height_m must be -500 to 9,000")
        for name, table in self.tables.items():
            require(table.ndim == 2 and table.shape[1] == COLUMNS[name], f"{name} needs rows of {COLUMNS[name]}")
            optional = name == "line_times_s" or (name in SAMPLED and self.streamed)
            require(len(table) >= 2 or (optional and not len(table)), f"{name} needs two rows or more")
            require((np.abs(table) < 1e10).all(), f"{name} holds a number that is not finite, or is out of range")
        for name in SAMPLED:
            require((np.diff(self.tables[name][:, 0]) >= 1e-6).all(), f"the times of {name} must rise from row to row")
        for name, vectors in (("attitudes", self.attitudes[:, 1:]), ("sight", self.sight[:, :3])):
            require((np.abs(_length(vectors) - 1) < 1e-2).all(), f"each of {name} must have a length of 1")
        onward = (self.sight[1:, :3] * self.sight[:-1, :3]).sum(1) > 0
        require(onward.all(), "neighbouring columns of sight must look within 90 degrees of each other")
        aloft = _length(self.states[:, 1:4]) > POLAR_RADIUS_M - 500
        require(aloft.all(), "states puts the sensor inside the Earth; positions are in metres from its centre")

    @property
    def tables(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in COLUMNS}

    @property
    def streamed(self) -> bool:
        """Whether its samples are still arriving, so that it knows only of the lines that have been read."""
        return False

    @property
    def has_angles(self) -> bool:
        return True

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())

    def locate(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return latitude_longitude_deg(self._up(lines, columns))

    def angles_deg(self, lines: np.ndarray, columns: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the zenith and azimuth of the sun and of the sensor, under the names of the tie-point planes."""
        angles = {}
        for body, toward in zip(("sun", "view"), self._sun_and_view(lines, columns)):
            elevation, azimuth = latitude_longitude_deg(toward)
            angles.update({f"{body}_zenith": 90 - elevation, f"{body}_azimuth": azimuth % 360})
        return angles

    @_in_parts
    def glint_angle_deg(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return mirror_angle_deg(*self._sun_and_view(lines, columns))

    @_in_parts
    def footprint_m2(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        down, across = np.array([[-0.5, 0.5, 0, 0], [0, 0, -0.5, 0.5]])[..., None]
        before, after, left, right = self._view(lines + down, columns + across).ground
        area_m2 = _length(np.cross(after - before, right - left))
        return repeatable(np.where(area_m2 > 0, area_m2, np.nan))

    @_in_parts
    def uncertainty_m(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        view, errors = self._view(lines, columns), self.errors
        ray = view.spacecraft - view.ground
        range_m = _length(ray)
        secant_squared = (range_m / _dot(ray, view.up)) ** 2  # of the view's zenith angle
        pointing_m = range_m * np.radians(np.nan if errors.attitude_deg is None else errors.attitude_deg)
        variance = (
            pointing_m**2 * (1 + secant_squared)
            + errors.height_m**2 * np.maximum(secant_squared - 1, 0)
            + (errors.time_s * _length(view.velocity)) ** 2
            + errors.position_m**2
        )
        return repeatable(np.sqrt(variance))

    @_in_parts
    def _up(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._view(lines, columns).up

    def _view(self, lines: np.ndarray, columns: np.ndarray) -> View:
        lines, columns = np.broadcast_arrays(np.asarray(lines, float), np.asarray(columns, float))
        sight = row_at(self.sight, columns)
        return self.look(self.line_time_s(lines) + sight[..., 3], sight[..., :3])

    def look(self, time_s: np.ndarray, sight: np.ndarray) -> View:
        """Follows directions in the sensor's axes to the ground."""
        spacecraft, velocity = self.state_at(time_s)
        ray = rotated(self.attitude_at(time_s), sight)
        radii_m = np.array([EQUATORIAL_RADIUS_M, EQUATORIAL_RADIUS_M, POLAR_RADIUS_M]) + self.ground_height_m
        ground = spacecraft + ray * _distance_to_sphere(spacecraft / radii_m, ray / radii_m)[..., None]
        return View(time_s, spacecraft, velocity, ground, _unit(ground / radii_m**2))

    def line_time_s(self, lines: np.ndarray) -> np.ndarray:
        return row_at(self.line_times_s, lines)[..., 0] if len(self.line_times_s) else lines * self.line_period_s

    def state_at(self, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the position, on the cubic that has both samples' positions and velocities, and the velocity."""
        before, after, share = self._between(self.states, time_s)
        span_s, start, stop = after[..., :1] - before[..., :1], before[..., 4:], after[..., 4:]
        chord = after[..., 1:4] - before[..., 1:4]
        bend = (1 - share) * (start * span_s - chord) - share * (stop * span_s - chord)
        return before[..., 1:4] + share * (chord + (1 - share) * bend), start + share * (stop - start)

    def attitude_at(self, time_s: np.ndarray) -> np.ndarray:
        """Returns the quaternion of a steady turn from one sample to the next, the shorter way round."""
        before, after, share = self._between(self.attitudes, time_s)
        start, stop = _unit(before[..., 1:]), _unit(after[..., 1:])
        stop = np.where(_dot(start, stop)[..., None] < 0, -stop, stop)
        turn = 2 * np.arcsin(_length(stop - start)[..., None] / 2) / np.pi
        return _unit((1 - share) * np.sinc((1 - share) * turn) * start + share * np.sinc(share * turn) * stop)

    def _between(self, table: np.ndarray, time_s: np.ndarray, ahead_s: float = 0.0) -> tuple[np.ndarray, ...]:
        """Returns the samples either side of each time and how far it lies between them: NaN if none is near."""
        index = np.clip(np.searchsorted(table[:, 0], time_s, "right") - 1, 0, len(table) - 2)
        before, after = table[index], table[index + 1]
        start_s, stop_s, margin_s = before[..., 0], after[..., 0], self.line_period_s
        known = (stop_s - start_s <= MAX_GAP_S) & (start_s - margin_s <= time_s)
        known &= time_s <= stop_s + max(margin_s, ahead_s)
        return before, after, np.where(known, (time_s - start_s) / (stop_s - start_s), np.nan)[..., None]

    def _sun_and_view(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the directions of the sun and the sensor from the ground, as north, east and up."""
        view = self._view(lines, columns)
        latitude, longitude = latitude_longitude_deg(view.up)
        axes = (unit_vectors(latitude + 90, longitude), unit_vectors(0 * latitude, longitude + 90), view.up)
        sun, sensor = (
            np.stack([_dot(toward, axis) for axis in axes], -1)
            for toward in (sun_direction(self.start_time_s + view.time_s), _unit(view.spacecraft - view.ground))
        )
        return sun, sensor


def sun_direction(time_s: np.ndarray) -> np.ndarray:
    """Returns the sun's direction at POSIX times, to 0.01 degrees, by the Astronomical Almanac's short formulae."""
    days = (np.asarray(time_s, float) - _J2000_POSIX_S) / 86400
    anomaly = np.radians(357.528 + 0.9856003 * days)
    ecliptic = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    obliquity = np.radians(23.439 - 4e-7 * days)
    declination = np.degrees(np.arcsin(np.sin(obliquity) * np.sin(ecliptic)))
    right_ascension = np.degrees(np.arctan2(np.cos(obliquity) * np.sin(ecliptic), np.cos(ecliptic)))
    return unit_vectors(declination, right_ascension - (280.46061837 + 360.98564736629 * days))


def row_at(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Returns the table's rows at fractional places, on straight lines between and beyond its own."""
    index = np.clip(np.floor(places), 0, len(table) - 2).astype(int)
    return table[index] + (places - index)[..., None] * (table[index + 1] - table[index])


def rotated(quaternion: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    w, axis = quaternion[..., :1], quaternion[..., 1:]
    return vectors + 2 * np.cross(axis, np.cross(axis, vectors) + w * vectors)


def _distance_to_sphere(origin: np.ndarray, ray: np.ndarray) -> np.ndarray:
    """Returns how many times `ray` reaches the unit sphere from outside it; NaN if it misses."""
    a, b, c = _dot(ray, ray), _dot(origin, ray), _dot(origin, origin) - 1
    with np.errstate(invalid="ignore", divide="ignore"):
        distance = (-b - np.sqrt(b * b - a * c)) / a
    return np.where(distance > 0, distance, np.nan)


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (one * other).sum(-1)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(_dot(vectors, vectors))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / _length(vectors)[..., None]
