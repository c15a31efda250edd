"""The sections of a profile that describe the sensor and its feed."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Dict, Optional, Sequence, Tuple

from flightsw.bands import OPTICAL_ROLES, UNITS
from flightsw.base.errors import require, require_positive, unknown
from flightsw.base.schema import added
from flightsw.passfile import MAX_WIDTH, Frames

#: The speed of the ground under a spacecraft at about 550 km.
ORBITAL_GROUND_SPEED_M_S = 7000.0
MAX_BAND_OFFSET = 8192
THERMAL_ROLES = ("tir", "mwir", "t4", "t11")


@dataclass(frozen=True)
class Sensor:
    """`noise` and `saturation` are by role: reflectance for optical bands, kelvin for thermal ones, radiance for swir.

    Noise is one standard deviation, and a thermal band's is that on a 300 K scene.
    """

    required_bands: Tuple[str, ...]  # a pixel that lacks one is not examined
    optional_bands: Tuple[str, ...] = ()
    fold_bands: Tuple[str, ...] = ()  # where the hottest pixels may read as fill
    self_calibrate: Tuple[str, ...] = ()  # destriped from each block's own statistics; mwir is also scaled
    block_lines: int = 16
    #: Self-calibration leaves alone, as fire, a column or line this many deviations above its neighbours, and sets
    #: aside a large area far above that.
    fire_deviations: float = added(5.0)
    pixel_size_m: Optional[float] = added(None)
    swath_km: Optional[float] = added(None)
    ground_speed_m_s: float = added(ORBITAL_GROUND_SPEED_M_S)
    bit_depth: Optional[int] = added(None)
    noise: Optional[Dict[str, float]] = added(None)
    saturation: Optional[Dict[str, float]] = added(None)
    #: The standard deviation of the optics' Gaussian blur. At 0.4, a point at a pixel's centre leaves 62% there.
    blur_pixels: float = added(0.4)
    frames: Optional[Frames] = added(None)  # what a framing camera gives, for simulation; in flight the pass says
    calibration: Optional[str] = added(None)  # an NPZ file of each element's gain and dark level, and the bad ones
    #: By role: the ground of line L and column C lies at L + lines and C + columns in that band.
    band_offsets: Optional[Dict[str, Tuple[float, float]]] = added(None)

    def __post_init__(self) -> None:
        require(self.required_bands, "required_bands must name a band")
        require(4 <= self.block_lines <= 1024, "block_lines must be 4 to 1024")
        for role in self.roles + self.fold_bands + self.self_calibrate:
            if role not in UNITS:
                raise unknown("band role", role, UNITS)
        require(1 <= self.fire_deviations <= 1000, "fire_deviations must be 1 to 1000")
        self._check_geometry()
        self._check_radiometry()

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required_bands + self.optional_bands

    @property
    def unregistered_lines(self) -> int:
        """The most lines at either end of a pass that some band did not see."""
        return max((math.ceil(abs(lines)) for lines, _ in (self.band_offsets or {}).values()), default=0)

    def roles_in(self, roles: Sequence[str], profile_name: str) -> list[str]:
        """Returns those of a pass's bands that the sensor has, and refuses a pass that lacks a required one."""
        missing = " and ".join(role for role in self.required_bands if role not in roles)
        require(not missing, f"profile {profile_name} needs the band {missing}; the input has only {', '.join(roles)}")
        return [role for role in roles if role in self.roles]

    def _check_geometry(self) -> None:
        require(self.pixel_size_m is None or 0.01 <= self.pixel_size_m <= 1e5, "pixel_size_m must be 0.01 to 100,000")
        require(1 <= self.ground_speed_m_s <= 1e5, "ground_speed_m_s must be 1 to 100,000")
        require(0.05 <= self.blur_pixels <= 4, "blur_pixels must be 0.05 to 4")
        require(not self.frames or self.frames.step_lines, "frames needs step_lines")
        for role, offset in (self.band_offsets or {}).items():
            self._require_band("band_offsets", role)
            within = f"within {MAX_BAND_OFFSET:,} pixels of zero"
            require(max(map(abs, offset)) <= MAX_BAND_OFFSET, f"band_offsets.{role} must be {within}")
        if self.swath_km is not None:
            require(self.pixel_size_m, "swath_km needs pixel_size_m")
            width = 1000 * self.swath_km / (self.pixel_size_m or 1)
            require(1 <= width <= MAX_WIDTH, f"swath_km makes {width:,.0f} pixels; a swath has 1 to {MAX_WIDTH:,}")

    def _check_radiometry(self) -> None:
        require(self.bit_depth is None or 6 <= self.bit_depth <= 16, "bit_depth must be 6 to 16")
        for key, figures in (("noise", self.noise), ("saturation", self.saturation)):
            for role, figure in (figures or {}).items():
                self._require_band(key, role)
                unit = "reflectance" if role in OPTICAL_ROLES else "K" if role in THERMAL_ROLES else "W/m2/sr/um"
                low, high = _PLAUSIBLE[key, unit]
                require(low <= figure <= high, f"{key}.{role} must be {low:g} to {high:g} ({unit}), not {figure:g}")

    def _require_band(self, key: str, role: str) -> None:
        bands = ", ".join(self.roles)
        require(role in self.roles, f"{key}.{role} is not for one of the sensor's bands, which are {bands}")


_PLAUSIBLE = {
    ("noise", "reflectance"): (0, 0.1),
    ("noise", "K"): (0, 10),
    ("noise", "W/m2/sr/um"): (0, 5),
    ("saturation", "reflectance"): (0.1, 50),
    ("saturation", "K"): (300, 2000),
    ("saturation", "W/m2/sr/um"): (1, 10_000),
}


def with_design_load(document: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Returns a profile's document with the width and line rate that its sensor implies.

    `changes` has just been merged into `document`. Each figure is worked out again only if the changes touch what it
    depends on and do not state it themselves, so whichever was said last holds.
    """
    changed, stated = (_section(changes, name).keys() for name in ("sensor", "design_load"))
    sensor = {"ground_speed_m_s": ORBITAL_GROUND_SPEED_M_S, **_section(document, "sensor")}
    pixel_m, implied = _positive(sensor.get("pixel_size_m")), {}
    swath_km, speed_m_s = _positive(sensor.get("swath_km")), _positive(sensor["ground_speed_m_s"])
    if pixel_m and swath_km and changed & {"pixel_size_m", "swath_km"} and "width" not in stated:
        implied["width"] = round(1000 * swath_km / pixel_m, 0)
    if pixel_m and speed_m_s and changed & {"pixel_size_m", "ground_speed_m_s"} and "line_rate_hz" not in stated:
        implied["line_rate_hz"] = float(f"{speed_m_s / pixel_m:.6g}")
    return {**document, "design_load": {**_section(document, "design_load"), **implied}} if implied else document


def _section(document: dict[str, Any], name: str) -> dict[str, Any]:
    section = document.get(name)
    return section if isinstance(section, dict) else {}


def _positive(value: Any) -> float | None:
    """Returns None for anything but a positive number; building the profile then says what is wrong."""
    try:
        return float(value) if 0 < float(value) < 1e9 else None
    except (TypeError, ValueError, OverflowError):
        return None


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
