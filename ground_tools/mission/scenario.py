"""The sections of a scenario. docs/mission.md describes each key."""

# ruff: noqa: UP045 (flightsw.schema knows an optional value only as typing.Optional)
from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Optional

from flightsw.base.errors import InputError, require
from ground_tools.mission_control.contacts import DEFAULT_MIN_ELEVATION_DEG, MAX_STATIONS

FORMAT_VERSION = 1
MAX_HOURS = 312
MAX_TARGETS, MAX_REGIONS, MAX_SATELLITES, MAX_FIRES = 2000, 200, 1000, 20_000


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
class Constellation:
    """Copies of the orbit in a Walker pattern. The satellites are dealt to the planes in turn."""

    satellites: int = 1
    planes: int = 1
    spread_deg: float = 360.0  # of the planes' nodes; 180 keeps polar planes from sharing a local time
    phasing: int = 0  # each plane leads the one before by this many times 360 / satellites degrees

    def __post_init__(self) -> None:
        _require_within(self, satellites=(1, MAX_SATELLITES), planes=(1, MAX_SATELLITES))
        _require_within(self, spread_deg=(1, 360), phasing=(0, MAX_SATELLITES))


@dataclass(frozen=True)
class Relay:
    """A link that is there whenever no station is. It carries only alerts and status."""

    rate_bps: int
    delay_s: float = 0.0

    def __post_init__(self) -> None:
        _require_within(self, rate_bps=(1, 4e9), delay_s=(0, 86400))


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
class Region:
    """A box in degrees, which crosses the antimeridian if west is above east, or else an outline from GeoJSON."""

    west: Optional[float] = None
    south: Optional[float] = None
    east: Optional[float] = None
    north: Optional[float] = None
    wkt: Optional[str] = None

    def __post_init__(self) -> None:
        missing = [self.west, self.south, self.east, self.north].count(None)
        require(missing == (4 if self.wkt else 0), "give west, south, east and north, or a GeoJSON file")
        _require_within(self, west=(-180, 360), east=(-180, 360), south=(-90, 90), north=(-90, 90))
        require(self.wkt or (self.south or 0) < (self.north or 0), "south must be less than north")
        require(self.wkt or self.west != self.east, "west and east must differ")


@dataclass(frozen=True)
class Imaging:
    targets: dict[str, Place] = field(default_factory=dict)
    regions: dict[str, Region] = field(default_factory=dict)
    duty_cycle: Optional[float] = None  # the share of the time that the sensor is on, in evenly spaced passes
    pass_s: Optional[float] = None  # of a simulated pass; by default the design load's, or with regions 10
    daylight_only: bool = False
    max_off_nadir_deg: float = 30.0
    slew_s: float = 30.0  # between two targets
    pointing_error_deg: Optional[float] = None  # one standard deviation of the attitude's knowledge

    def __post_init__(self) -> None:
        placed = bool(self.targets or self.regions)
        require(placed != (self.duty_cycle is not None), "give targets or regions, or else duty_cycle")
        require(len(self.regions) <= MAX_REGIONS, f"regions is over the limit of {MAX_REGIONS:,}")
        for name in self.targets.keys() & self.regions.keys():
            raise InputError(f"{name!r} names both a target and a region")
        require(len(self.targets) <= MAX_TARGETS, f"targets is over the limit of {MAX_TARGETS:,}")
        _require_within(self, duty_cycle=(1e-6, 1), pass_s=(0.01, 6000), max_off_nadir_deg=(0, 60))
        _require_within(self, slew_s=(0, 6000), pointing_error_deg=(0, 10))


@dataclass(frozen=True)
class Fires:
    """The ignitions that are drawn at the targets and in the regions. They load neither the unit nor the link."""

    count: int = 1000
    seed: int = 0
    hours: Optional[float] = None  # they start within this time; by default the first half of the mission
    temperature_k: float = 800.0
    spread_m_min: float = 3.0  # how fast a fire lengthens, once it has gathered speed
    length_to_breadth: float = 2.0
    flaming_s: float = 60.0  # how long each piece of ground flames
    cloud_share: float = 0.3  # of the time for which cloud hides a fire
    cloud_hours: float = 3.0  # how long the sky stays clear or cloudy before it is drawn again

    def __post_init__(self) -> None:
        _require_within(self, count=(1, MAX_FIRES), seed=(0, 1e9), hours=(0, MAX_HOURS), temperature_k=(400, 2000))
        _require_within(self, spread_m_min=(0.01, 500), length_to_breadth=(1, 20), flaming_s=(1, 86400))
        _require_within(self, cloud_share=(0, 1), cloud_hours=(0.001, 1000))


@dataclass(frozen=True)
class Pool:
    """The passes that stand for what the sensor sees: those `recorded`, or else `simulated` ones."""

    recorded: tuple[str, ...] = ()
    simulated: int = 2  # by day, and as many by night
    seed: int = 0
    reuse: bool = False  # fly each only once, even where every pass could be flown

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
    constellation: Constellation = field(default_factory=Constellation)
    relay: Optional[Relay] = None
    fires: Fires = field(default_factory=Fires)
    pool: Pool = field(default_factory=Pool)
    power: Optional[Power] = None  # without it, the battery is not assessed
    storage_gib: Optional[float] = None  # for passes that wait, and the spool
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        require(1 <= len(self.stations) <= MAX_STATIONS, f"stations must name 1 to {MAX_STATIONS} stations")
        require(self.start or self.orbit.file, "start is missing; only a file of elements has a time of its own")
        require(not (self.pool.recorded and self.imaging.pass_s), "imaging.pass_s is only for a simulated pool")
        _require_within(self, hours=(0.01, MAX_HOURS), storage_gib=(0, 1e6))

    @property
    def ignition_hours(self) -> float:
        return self.hours / 2 if self.fires.hours is None else min(self.fires.hours, self.hours)

    @property
    def reuses_passes(self) -> bool:
        """Whether each of the pool's passes is flown once for its costs, rather than every time that it is used."""
        return bool(self.pool.reuse or self.relay or self.imaging.regions or self.constellation.satellites > 1)
