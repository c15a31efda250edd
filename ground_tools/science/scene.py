"""A whole scene in memory, in physical values: what simulation, training and evaluation work on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.bands import OPTICAL_ROLES, Band
from flightsw.base.errors import require
from flightsw.base.files import replacing
from flightsw.config.profile import Profile
from flightsw.geolocation import Geolocation
from flightsw.passfile import PassHeader, PassReader, PassWriter
from flightsw.pipeline.acquisition.ground_lines import open_lines

#: How floating-point values of each role are stored as counts. Uncalibrated `mwir` has no fixed range.
STANDARD_BANDS = {
    **{role: Band(role, 1e-4, -0.2) for role in OPTICAL_ROLES},
    "tir": Band("tir", 0.02),
    "t4": Band("t4", 0.02, wavelength_um=3.9),
    "t11": Band("t11", 0.02),
    "swir": Band("swir", 0.005, -5.0),
}


@dataclass(frozen=True, eq=False)
class Scene:
    """`values` maps roles to float32 images, NaN at fill. `bands` overrides `STANDARD_BANDS`."""

    name: str
    values: Mapping[str, np.ndarray]
    bands: Mapping[str, Band] = field(default_factory=dict)
    header: Mapping[str, Any] = field(default_factory=dict)  # further PassHeader fields, such as pixel_size_m
    ties: Geolocation | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.values.values())).shape

    def band(self, role: str) -> Band:
        return self.bands.get(role) or STANDARD_BANDS[role]

    def write_pass(self, path: Path) -> Path:
        lines, width = self.shape
        header = PassHeader(self.name, width, lines, tuple(map(self.band, self.values)), **self.header)
        with replacing(path) as partial, partial.open("wb") as file:
            writer = PassWriter(file, header, self.ties)
            for start in range(0, lines, 256):
                rows = slice(start, start + 256)
                writer.write(np.stack([band.counts(self.values[band.role][rows]) for band in header.bands], 1))
            writer.finish()
        return path

    @classmethod
    def from_counts(cls, header: PassHeader, counts: np.ndarray, ties: Geolocation | None = None) -> Scene:
        """Returns the scene of counts shaped (bands, lines, width)."""
        values = {band.role: band.values(plane) for band, plane in zip(header.bands, counts, strict=True)}
        rest = {key: value for key, value in vars(header).items() if key not in ("name", "width", "lines", "bands")}
        return cls(header.name, values, {band.role: band for band in header.bands}, rest, ties)

    @classmethod
    def from_pass(cls, path: Path, profile: Profile | None = None) -> Scene:
        """With a profile, the scene is corrected as it would be in flight."""
        with open_lines(path, profile) if profile else PassReader.open(path) as reader:
            require(not reader.header.frames, f"{path} holds frames, which need a profile to combine them")
            return cls.from_counts(reader.header, reader.read_counts(), reader.ties)
