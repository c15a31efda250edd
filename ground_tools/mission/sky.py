"""What the orbit decides: when the spacecraft is in shadow, and when each station can hear it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
from skyfield.api import EarthSatellite
from skyfield.geometry import intersect_line_and_sphere
from skyfield.sgp4lib import theta_GMST1982

from flightsw.base.errors import InputError, require
from flightsw.geolocation import EARTH_RADIUS_M, EQUATORIAL_RADIUS_M
from flightsw.navigation import sun_direction
from ground_tools.ingest.product import posix_time_s
from ground_tools.mission.scenario import Constellation, Orbit, Scenario
from ground_tools.mission_control.contacts import Station, find_contacts
from ground_tools.orbits import elements
from ground_tools.orbits.motion import orbit_axes, states_at
from ground_tools.orbits.pointing import Pointing

#: After the last hour of imaging, the unit has up to this long to finish and to send what it holds.
DRAIN_S = 86400
TRACK_STEP_S = 30.0
_DEFAULT_LOCAL_TIME_H = 10.5
_EARTH_GM, _EARTH_J2 = 3.986004418e14, 1.08263e-3
_YEAR_S = 365.2422 * 86400


class Contact(NamedTuple):
    start_s: float
    end_s: float
    rate_bps: int
    station: str


@dataclass(frozen=True, eq=False)
class Sky:
    """Times are in seconds after `start_s`, which is POSIX."""

    satellite: EarthSatellite
    start_s: float
    imaging_s: float  # until the plan ends
    last_s: float  # until the simulation must end
    track: np.ndarray  # states, TRACK_STEP_S apart, until the plan ends
    eclipses: np.ndarray  # rows of start and end
    contacts: list[Contact]

    @classmethod
    def of(cls, scenario: Scenario, usual_rate_bps: int, index: int = 0) -> Sky:
        """Returns the sky of one of the constellation's satellites, counted from 0."""
        satellite, start_s = _satellite_and_start(scenario)
        if index:
            satellite = elements.shifted(satellite, *_slot_deg(scenario.constellation, index))
        imaging_s = 3600 * scenario.hours
        try:
            elements.check_age(satellite, start_s, start_s + imaging_s)
        except InputError as error:
            raise InputError(f"start and hours: {error}") from None
        stale_s = satellite.epoch.utc_datetime().timestamp() + 86400 * elements.MAX_ELEMENT_AGE_DAYS - 1 - start_s
        last_s = max(min(imaging_s + DRAIN_S, stale_s), imaging_s)
        states = states_at(satellite, start_s, np.arange(0, last_s + TRACK_STEP_S, TRACK_STEP_S))
        track = states[: math.ceil(imaging_s / TRACK_STEP_S) + 1]
        contacts = _contacts(satellite, scenario, start_s, last_s, usual_rate_bps)
        return cls(satellite, start_s, imaging_s, last_s, track, _eclipses(satellite, start_s, states), contacts)

    @cached_property
    def axes(self) -> np.ndarray:
        """For each state of the track, the directions forward, to the right and down."""
        return orbit_axes(Pointing(), self.track).as_matrix().transpose(0, 2, 1)

    @property
    def sunlit_share(self) -> float:
        """Over the whole simulation, which is long enough that an unfinished orbit counts for little."""
        return 1 - float(np.diff(np.minimum(self.eclipses, self.last_s)).sum()) / self.last_s

    @cached_property
    def altitude_m(self) -> float:
        return float(np.linalg.norm(self.track[:, 1:4], axis=1).mean()) - EARTH_RADIUS_M


def _slot_deg(constellation: Constellation, index: int) -> tuple[float, float]:
    """Returns how far a satellite's node and anomaly are from those of the first."""
    slot, plane = divmod(index, constellation.planes)
    in_plane = len(range(plane, constellation.satellites, constellation.planes))
    lead = plane * constellation.phasing / constellation.satellites
    return constellation.spread_deg * plane / constellation.planes, 360 * (slot / in_plane + lead)


def _satellite_and_start(scenario: Scenario) -> tuple[EarthSatellite, float]:
    orbit, start_s = scenario.orbit, round(posix_time_s(scenario.start, "start")) if scenario.start else 0
    require(0 <= start_s < 3.9e9, "start must be in 1970-2093")
    if not orbit.file:
        return _circular(orbit, start_s), start_s
    middle_s = start_s + 1800 * scenario.hours if scenario.start else None
    satellite = elements.read_satellite(orbit.file, None if orbit.satellite is None else str(orbit.satellite), middle_s)
    return satellite, start_s if scenario.start else round(satellite.epoch.utc_datetime().timestamp())


def _circular(orbit: Orbit, start_s: float) -> EarthSatellite:
    """Returns a spacecraft with no drag, which crosses the equator northward at the start."""
    radius_m = EQUATORIAL_RADIUS_M + 1000 * (orbit.altitude_km or 0)
    turn_rad_s = math.sqrt(_EARTH_GM / radius_m**3)
    precession_rad_s = 1.5 * _EARTH_J2 * turn_rad_s * (EQUATORIAL_RADIUS_M / radius_m) ** 2  # of a level orbit's node
    following_the_sun_deg = math.degrees(math.acos(-2 * math.pi / _YEAR_S / precession_rad_s))
    local_time_h = _DEFAULT_LOCAL_TIME_H if orbit.local_time_h is None else orbit.local_time_h
    node_longitude_deg = 15 * (local_time_h + 12 - start_s % 86400 / 3600)
    greenwich_deg = math.degrees(theta_GMST1982(2_440_587.5, start_s / 86400)[0])
    angles_deg = {
        "inclination": following_the_sun_deg if orbit.inclination_deg is None else orbit.inclination_deg,
        "ra_of_asc_node": (greenwich_deg + node_longitude_deg) % 360,
        "arg_of_pericenter": 0,
        "mean_anomaly": 0,
    }
    model = elements.mean_elements(start_s, turn_rad_s * 86400 / (2 * math.pi), 0, angles_deg)
    return elements.named_satellite(model, f"{orbit.altitude_km:g} km, circular", "orbit")


def _contacts(
    satellite: EarthSatellite, scenario: Scenario, start_s: float, last_s: float, usual_rate_bps: int
) -> list[Contact]:
    places = scenario.stations
    stations = [Station(name, s.latitude, s.longitude, s.altitude_m, s.min_elevation_deg) for name, s in places.items()]
    found = find_contacts(satellite, stations, datetime.fromtimestamp(start_s, UTC), last_s / 3600)
    return [
        Contact(start.timestamp() - start_s, end.timestamp() - start_s, places[name].rate_bps or usual_rate_bps, name)
        for start, end, name, *_ in found
    ]


def _eclipses(satellite: EarthSatellite, start_s: float, states: np.ndarray) -> np.ndarray:
    """Returns the start and end of each eclipse, to half a second."""
    times_s, dark = states[:, 0], _in_shadow(start_s, states)
    changes = np.flatnonzero(np.diff(dark))
    before_s, after_s = times_s[changes], times_s[changes + 1]
    for _ in range(5 if len(changes) else 0):
        middle_s = (before_s + after_s) / 2
        unchanged = _in_shadow(start_s, states_at(satellite, start_s, middle_s)) == dark[changes]
        before_s, after_s = np.where(unchanged, middle_s, before_s), np.where(unchanged, after_s, middle_s)
    edges_s = np.concatenate([times_s[:1][dark[:1]], (before_s + after_s) / 2, times_s[-1:][dark[-1:]]])
    return edges_s.reshape(-1, 2)


def _in_shadow(start_s: float, states: np.ndarray) -> np.ndarray:
    """Returns whether the Earth lies on the line to the sun. skyfield's own test would need an ephemeris file."""
    _, far_m = intersect_line_and_sphere(sun_direction(start_s + states[:, 0]).T, -states[:, 1:4].T, EARTH_RADIUS_M)
    return np.nan_to_num(far_m) > 0
