"""The sections of a scenario. docs/mission.md describes each key."""

# ruff: noqa: UP045 (flightsw.schema knows an optional value only as typing.Optional)
from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Optional

from flightsw.base.errors import require
from ground_tools.mission_control.contacts import DEFAULT_MIN_ELEVATION_DEG, MAX_STATIONS

FORMAT_VERSION = 1
MAX_HOURS = 312
MAX_TARGETS = 2000


def _require_within(section: object, **limits: tuple[float, float]) -> None:
    for key, (low, high) in limits.items():
        value = getattr(section, key)
        require(value is None or low <= value <= high, f"{key} must be {low:,.10g} to {high:,.10g}, not {value}")


@dataclass(frozen=True)
class Orbit:
    """A file of elements, or else a circular orbit, which is sun-synchronous unless it has an inclination."""

    file: Optional[str] = None
    satellite: Any = None  # its name or number, if the file holds several
    altitude_km: Optional[float] = None
    inclination_deg: Optional[float] = None
    local_time_h: Optional[float] = None  # at which it crosses the equator southward; 10.5 by default

    def __post_init__(self) -> None:
        require(self.file or self.altitude_km is not None, "give file, or altitude_km")
        circular = (self.altitude_km, self.inclination_deg, self.local_time_h)
        require(not self.file or circular == (None,) * 3, "with file, leave out the keys of a circular orbit")
        _require_within(self, altitude_km=(200, 5000), inclination_deg=(0, 179), local_time_h=(0, 24))


@dataclass(frozen=True)
class Place:
    latitude: float
    longitude: float

    def __post_init__(self) -> None:
        _require_within(self, latitude=(-90, 90), longitude=(-180, 360))


@dataclass(frozen=True)
class GroundStation(Place):
    rate_bps: Optional[int] = None  # by default the profile's
    altitude_m: float = 0.0
    min_elevation_deg: float = DEFAULT_MIN_ELEVATION_DEG

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_within(self, rate_bps=(1, 4e9), altitude_m=(-500, 9000), min_elevation_deg=(-5, 89))


@dataclass(frozen=True)
class Imaging:
    targets: dict[str, Place] = field(default_factory=dict)
    duty_cycle: Optional[float] = None  # the share of the time that the sensor is on, in evenly spaced passes
    pass_s: Optional[float] = None  # of a simulated pass; by default that of the profile's design load
    daylight_only: bool = False
    max_off_nadir_deg: float = 30.0
    slew_s: float = 30.0  # between two targets
    pointing_error_deg: Optional[float] = None  # one standard deviation of the attitude's knowledge

    def __post_init__(self) -> None:
        require(bool(self.targets) != (self.duty_cycle is not None), "give targets or duty_cycle, but not both")
        require(len(self.targets) <= MAX_TARGETS, f"targets is over the limit of {MAX_TARGETS:,}")
        _require_within(self, duty_cycle=(1e-6, 1), pass_s=(0.01, 6000), max_off_nadir_deg=(0, 60))
        _require_within(self, slew_s=(0, 6000), pointing_error_deg=(0, 10))


@dataclass(frozen=True)
class Pool:
    """The passes that stand for what the sensor sees: those `recorded`, or else `simulated` ones."""

    recorded: tuple[str, ...] = ()
    simulated: int = 2  # by day, and as many by night
    seed: int = 0

    def __post_init__(self) -> None:
        _require_within(self, simulated=(1, 1000), seed=(0, 1e9))


@dataclass(frozen=True)
class Power:
    solar_w: float  # the array's mean output in sunlight
    battery_wh: float
    bus_w: float = 0.0  # all that is always on, but the flight computer
    sensor_w: float = 0.0
    radio_w: float = 0.0
    initial_share: float = 1.0
    reserve_share: float = 0.2  # no pass may take the battery below this

    def __post_init__(self) -> None:
        _require_within(self, **dict.fromkeys(("solar_w", "battery_wh", "bus_w", "sensor_w", "radio_w"), (0, 1e6)))
        _require_within(self, initial_share=(0, 1), reserve_share=(0, 1))


@dataclass(frozen=True)
class Scenario:
    name: str
    orbit: Orbit
    stations: dict[str, GroundStation]
    imaging: Imaging
    profile: Optional[str] = None  # by default, the one for the recorded passes' bands, or else the usual default
    board: Optional[str] = None  # to move the profile to
    settings: dict[str, Any] = field(default_factory=dict)  # profile keys, as --set takes them
    start: Optional[str] = None  # by default the elements' epoch
    hours: float = 24.0
    pool: Pool = field(default_factory=Pool)
    power: Optional[Power] = None  # without it, the battery is not assessed
    storage_gib: Optional[float] = None  # for passes that wait, and the spool
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        require(1 <= len(self.stations) <= MAX_STATIONS, f"stations must name 1 to {MAX_STATIONS} stations")
        require(self.start or self.orbit.file, "start is missing; only a file of elements has a time of its own")
        require(not (self.pool.recorded and self.imaging.pass_s), "imaging.pass_s is only for a simulated pool")
        _require_within(self, hours=(0.01, MAX_HOURS), storage_gib=(0, 1e6))
