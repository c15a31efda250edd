"""The section of a profile that says how pixels become alerts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from flightsw.base.errors import require, require_positive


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
