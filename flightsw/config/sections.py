"""The sections of a profile, each typed and with its limits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Dict, Literal, Optional, Tuple

from flightsw.bands import UNITS
from flightsw.base.errors import require, unknown
from flightsw.protocol.packets import MIN_PACKET_BYTES, Priority


def require_positive(section: object, *names: str) -> None:
    for name in names or vars(section):
        value = getattr(section, name)
        require(value is None or 0 < value <= 1e12, f"{name} must be positive, and at most 1e12")


@dataclass(frozen=True)
class Sensor:
    required_bands: Tuple[str, ...]  # a pixel that lacks one is not examined
    optional_bands: Tuple[str, ...] = ()
    fold_bands: Tuple[str, ...] = ()  # where the hottest pixels may read as fill
    self_calibrate: Tuple[str, ...] = ()  # destriped and scaled from each block's own statistics
    block_lines: int = 16

    def __post_init__(self) -> None:
        require(self.required_bands, "required_bands must name a band")
        require(4 <= self.block_lines <= 1024, "block_lines must be 4 to 1024")
        for role in self.roles + self.fold_bands + self.self_calibrate:
            if role not in UNITS:
                raise unknown("band role", role, UNITS)

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required_bands + self.optional_bands


@dataclass(frozen=True)
class Source:
    paced: bool = False
    buffer_lines: int = 1024  # held by the sensor's interface, outside the flight process
    line_rate_hz: Optional[float] = None  # replaces the pass's own rate

    def __post_init__(self) -> None:
        require_positive(self, "buffer_lines")
        require(self.line_rate_hz is None or 1e-3 <= self.line_rate_hz <= 1e9, "line_rate_hz must be 0.001 to 1e9")


@dataclass(frozen=True)
class DesignLoad:
    width: int
    lines: int
    line_rate_hz: float
    candidate_share: float

    def __post_init__(self) -> None:
        require_positive(self)
        require(self.line_rate_hz >= 1e-3, "line_rate_hz must be at least 0.001")
        require(self.candidate_share <= 1, "candidate_share must be at most 1")


@dataclass(frozen=True)
class Board:
    name: Literal["pi3", "xavier_nx", "host"]
    cores: int

    def __post_init__(self) -> None:
        require(1 <= self.cores <= 256, "cores must be 1 to 256")


@dataclass(frozen=True)
class Threshold:
    """A telecommand can move it only within `range`."""

    value: float
    source: Literal["published", "measured", "assumed"]
    range: Optional[Tuple[float, float]] = None

    def __post_init__(self) -> None:
        require(self.range is None or self.allows(self.value), f"{self.value} is outside its range, {self.range}")

    def allows(self, value: float) -> bool:
        return self.range is not None and self.range[0] <= value <= self.range[1]


@dataclass(frozen=True)
class Alerts:
    event_lines: int = 64  # events close at multiples of this, rounded up to whole blocks
    scar_min_pixels: int = 1
    scar_peak_percent: int = 0  # a piece of scar must score this somewhere
    glint_angle_deg: float = 15.0
    hot_spots: Optional[str] = None  # a CSV file of standing sources

    def __post_init__(self) -> None:
        require_positive(self, "scar_min_pixels")
        require(1 <= self.event_lines <= 1024, "event_lines must be 1 to 1024")


@dataclass(frozen=True)
class Budgets:
    memory_mib: float
    inference_latency_ms: float
    alert_latency_s: float
    processing_window_s: float
    watchdog_ms: float
    spool_mib: float
    model_mib: float

    def __post_init__(self) -> None:
        require_positive(self)


@dataclass(frozen=True)
class Response:
    """What happens once a budget has been over its limit `persistence` times running."""

    persistence: int
    action: Literal["report", "degrade", "stop"]

    def __post_init__(self) -> None:
        require_positive(self, "persistence")


@dataclass(frozen=True)
class Responses:
    memory: Response
    inference_latency: Response
    line_rate: Response
    alert_latency: Response
    processing_window: Response
    recovery_blocks: int  # calm blocks before each step back down the ladder

    def __post_init__(self) -> None:
        require_positive(self, "recovery_blocks")


@dataclass(frozen=True)
class NominalContacts:
    first_s: float  # after the start of the pass
    duration_s: float
    period_s: float

    def __post_init__(self) -> None:
        require(0 <= self.first_s <= 1e7, "first_s must be 0 to 1e7")
        require(0.001 <= self.duration_s <= self.period_s <= 1e7, "need 0.001 <= duration_s <= period_s <= 1e7")


@dataclass(frozen=True)
class Link:
    rate_bps: int
    max_packet_bytes: int
    spacecraft_id: int
    epoch_posix_s: int  # of the packets' time code, which like POSIX time counts no leap seconds
    apids: Dict[str, int]
    nominal_contacts: NominalContacts
    contacts: Optional[str] = None  # a CSV file that replaces the nominal contacts

    def __post_init__(self) -> None:
        require(1 <= self.rate_bps < 1 << 32, "rate_bps must be 1 to 4294967295")
        require(
            MIN_PACKET_BYTES <= self.max_packet_bytes <= 65000, f"max_packet_bytes must be {MIN_PACKET_BYTES} to 65000"
        )
        require(0 <= self.spacecraft_id <= 0xFFFF, "spacecraft_id must be 0 to 65535")
        require(abs(self.epoch_posix_s) < 1 << 32, "epoch_posix_s is out of range")
        names = [priority.name.lower() for priority in Priority]
        require(sorted(self.apids) == sorted(names), f"apids must list exactly {', '.join(names)}")
        require(len(set(self.apids.values()) & set(range(2047))) == len(names), "APIDs must differ, within 0 to 2046")
        fits = self.nominal_contacts.duration_s * self.rate_bps >= 16 * self.max_packet_bytes
        require(fits, "a nominal contact must be long enough for two packets at rate_bps")
