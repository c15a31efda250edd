"""The section of a profile that says how pixels become alerts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from flightsw.base.errors import require, require_positive
from flightsw.base.schema import added


@dataclass(frozen=True)
class Alerts:
    event_lines: int = 64  # events close at multiples of this, rounded up to whole blocks
    scar_min_pixels: int = 1
    scar_peak_percent: int = 0  # a piece of scar must score this somewhere
    glint_angle_deg: float = 15.0
    hot_spots: Optional[str] = None  # a CSV file of standing sources
    # What makes an event a likely fire: see flightsw.pipeline.packetiser.fire_alerts.
    likely_large_pixels: int = added(6)
    likely_min_pixels: int = added(1)
    likely_percent: int = added(0)
    likely_clear_pixels: int = added(2)
    chip_kib: float = added(64.0)  # for all the image chips of a pass

    def __post_init__(self) -> None:
        require_positive(self, "scar_min_pixels", "likely_large_pixels", "likely_min_pixels")
        require(0 <= self.likely_percent <= 100, "likely_percent must be 0 to 100")
        require(0 <= self.likely_clear_pixels <= 16, "likely_clear_pixels must be 0 to 16")
        require(0 <= self.chip_kib <= 1e6, "chip_kib must be 0 to 1e6")
        require(1 <= self.event_lines <= 1024, "event_lines must be 1 to 1024")
