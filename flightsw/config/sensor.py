"""The sections of a profile that describe the sensor and its feed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional, Tuple

from flightsw.bands import UNITS
from flightsw.base.errors import require, require_positive, unknown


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
