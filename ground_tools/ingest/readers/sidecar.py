"""The YAML sidecar that describes a user's own recording. docs/inputs.md has an example."""

# ruff: noqa: UP045 (flightsw.schema knows an optional value only as typing.Optional)
from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Optional

from flightsw.bands import Band
from flightsw.base.errors import require
from flightsw.base.schema import build, check_version
from flightsw.base.yaml_file import read_yaml
from flightsw.navigation import Errors
from flightsw.passfile import Frames
from ground_tools.orbits.pointing import Pointing

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Layout:
    """How the samples lie in a raw file. Only `interleave` applies to a 3-D NPY file."""

    width: Optional[int] = None
    lines: Optional[int] = None  # if given, a file of another length is refused
    dtype: Literal["uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"] = "uint16"
    byte_order: Literal["little", "big"] = "little"
    interleave: Optional[Literal["line", "band", "pixel"]] = None  # BIL, BSQ, BIP
    band_count: Optional[int] = None  # if the file holds more than `bands` lists
    header_bytes: int = 0

    def __post_init__(self) -> None:
        sizes = (self.width, self.lines, self.band_count)
        require(all(size is None or size >= 1 for size in sizes), "width, lines and band_count must be at least 1")
        require(self.header_bytes >= 0, "header_bytes must not be negative")


@dataclass(frozen=True)
class RecordedBand:
    """value = scale * stored + offset, in the role's unit; with `k1` and `k2` that is a radiance, as in a pass."""

    role: str
    file: str = ""  # if it is not the recording's
    index: Optional[int] = None  # from 0; by default its place among the bands listed for its file
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""
    k1: Optional[float] = None
    k2: Optional[float] = None
    wavelength_um: Optional[float] = None
    saturation: Optional[float] = None  # stored numbers, like `fill`
    fill: Optional[float] = None

    def __post_init__(self) -> None:
        require(self.index is None or self.index >= 0, "index counts from 0")
        require(self.band.linear or self.band.unit == "K", "k1 and k2 are for temperatures")

    @property
    def band(self) -> Band:
        return Band(
            self.role, self.scale, self.offset, self.unit, k1=self.k1, k2=self.k2, wavelength_um=self.wavelength_um
        )


@dataclass(frozen=True)
class Ties:
    """Each plane is in degrees: a list of rows, or the name of an NPY file."""

    latitude: Any
    longitude: Any
    line_step: int = 1
    column_step: int = 1
    sun_zenith: Any = None
    sun_azimuth: Any = None
    view_zenith: Any = None
    view_azimuth: Any = None

    def __post_init__(self) -> None:
        for body in ("sun", "view"):
            zenith, azimuth = getattr(self, f"{body}_zenith"), getattr(self, f"{body}_azimuth")
            require((zenith is None) == (azimuth is None), f"{body}_zenith and {body}_azimuth go together")


@dataclass(frozen=True)
class StatedErrors:
    """The standard deviations that `flightsw.navigation.Errors` holds. Those left out take its defaults."""

    attitude_deg: Optional[float] = None
    position_m: Optional[float] = None
    time_s: Optional[float] = None
    height_m: Optional[float] = None

    def over(self, **defaults: float) -> Errors:
        return Errors(**(defaults | {name: value for name, value in vars(self).items() if value is not None}))


@dataclass(frozen=True)
class RecordedNavigation:
    """Each table is a list of rows, or the name of a CSV or NPY file. docs/alerts.md gives their columns."""

    orbit: Optional[str] = None  # a file of two-line elements, or an OMM
    satellite: Any = None  # its name or number, if the file holds several
    states: Any = None
    state_frame: Optional[Literal["earth_fixed", "j2000"]] = None
    attitudes: Any = None
    attitude_frame: Optional[Literal["earth_fixed", "j2000", "orbit"]] = None
    pointing: Pointing = field(default_factory=Pointing)
    field_of_view_deg: Optional[float] = None
    line_of_sight: Any = None
    ground_height_m: float = 0.0
    errors: StatedErrors = field(default_factory=StatedErrors)

    def __post_init__(self) -> None:
        require((self.orbit is None) != (self.states is None), "give orbit or states, but not both")
        require((self.states is None) == (self.state_frame is None), "states and state_frame go together")
        require((self.attitudes is None) == (self.attitude_frame is None), "attitudes and attitude_frame go together")
        one_sight = (self.field_of_view_deg is None) != (self.line_of_sight is None)
        require(one_sight, "give field_of_view_deg or line_of_sight, but not both")
        lens = self.field_of_view_deg is None or 0 < abs(self.field_of_view_deg) < 180
        require(lens, "field_of_view_deg must be over 0 and under 180, or the negative of that")


@dataclass(frozen=True)
class RecordedFrames(Frames):
    period_s: Optional[float] = None  # from one frame to the next

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.period_s is None or 0 < self.period_s <= 1e6, "period_s must be positive")


@dataclass(frozen=True)
class Sidecar:
    bands: tuple[RecordedBand, ...]
    file: str = ""
    name: str = ""
    layout: Layout = field(default_factory=Layout)
    start_time_utc: Optional[str] = None
    line_period_s: Optional[float] = None
    line_times_s: Any = None  # after the start: a list, or the name of an NPY file
    pixel_size_m: Optional[float] = None
    sun_elevation_deg: Optional[float] = None
    crs: Optional[str] = None
    transform: Optional[tuple[float, float, float, float, float, float]] = None
    tie_points: Optional[Ties] = None
    navigation: Optional[RecordedNavigation] = None
    simulated: bool = False
    frames: Optional[RecordedFrames] = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        require(self.bands, "bands is empty")
        require(self.file or all(band.file for band in self.bands), "give a file, for the recording or for each band")
        require((self.crs is None) == (self.transform is None), "crs and transform go together")
        placements = [self.crs, self.tie_points, self.navigation]
        require(placements.count(None) >= 2, "give only one of tie_points, navigation, and crs with transform")
        if self.frames:
            step, stated_s = self.frames.step_lines, self.frames.period_s
            require(step or self.navigation, "give frames.step_lines, or navigation to place the frames")
            require(step or not self.frames.step_columns, "frames.step_columns needs frames.step_lines")
            timed = step or stated_s or self.line_times_s is not None
            require(timed, "frames with no step_lines need frames.period_s, or line_times_s with each frame's time")
            implied_s = (self.line_period_s or 0) * (step or 0)
            agreed = not (implied_s and stated_s) or abs(implied_s / stated_s - 1) < 0.01
            require(agreed, "frames.period_s must be line_period_s x frames.step_lines; give only one of the periods")

    @classmethod
    def read(cls, path: Path) -> Sidecar:
        data = read_yaml(path)
        check_version(data.get("format_version", FORMAT_VERSION), FORMAT_VERSION, str(path))
        return build(cls, data, str(path))
