"""A simulated pass for any sensor: its header, and its counts and truth one row of tiles at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flightsw.bands import OPTICAL_ROLES
from flightsw.config.loading import DEFAULT_PROFILE, load_profile
from flightsw.config.profile import Profile
from flightsw.geolocation import TiePoints
from flightsw.passfile import PassHeader
from ground_tools.ingest.readers import master
from ground_tools.science.scene import Scene
from ground_tools.simulate import heat, instrument, land
from ground_tools.simulate.placement import placed
from ground_tools.simulate.tiles import tile_count, tile_rows

NIGHT_SUN_ELEVATION_DEG = -25.0


class _Instrument(NamedTuple):
    name: str
    pixel_size_m: float
    line_period_s: float


_LANDSAT = _Instrument("landsat", 30.0, 0.00424)
_MICROBOLOMETER = _Instrument("mwir", 200.0, 0.028)
_VIIRS = _Instrument("thermal", 375.0, 0.0558)
_MASTER = _Instrument("master", 15.0, 0.08)
_MASTER_MODEL = "master-mlp"


@dataclass(frozen=True, eq=False)
class Simulation:
    profile: Profile
    seed: int
    lines: int
    width: int
    night: bool

    @cached_property
    def channels(self) -> list[instrument.Channel]:
        return instrument.channels(self.profile.sensor, land.SUNLIGHT)

    @property
    def optical(self) -> bool:
        return any(role in OPTICAL_ROLES for role in self.profile.sensor.roles)

    def _instrument(self) -> _Instrument:
        """Returns the profile's own geometry or, if it states no pixel size, that of the instrument most like it."""
        profile, sensor = self.profile, self.profile.sensor
        if sensor.pixel_size_m:
            return _Instrument(profile.name, sensor.pixel_size_m, 1 / profile.design_load.line_rate_hz)
        if sensor.frames:
            like = _LANDSAT if self.optical else _MICROBOLOMETER
            return _Instrument(profile.name, like.pixel_size_m, 1 / profile.design_load.line_rate_hz)
        if self.optical:
            return _LANDSAT
        if "mwir" in sensor.roles:
            return _MICROBOLOMETER
        return _MASTER if profile.model == _MASTER_MODEL else _VIIRS

    def header_and_ties(self) -> tuple[PassHeader, TiePoints | None]:
        name, size_m, period_s = self._instrument()
        by_day_deg = land.SUN_ELEVATION_DEG if self.optical else heat.SUN_ELEVATION_DEG
        sun_deg = NIGHT_SUN_ELEVATION_DEG if self.night else by_day_deg
        facts = {"pixel_size_m": size_m, "line_period_s": period_s, "sun_elevation_deg": sun_deg}
        bands = tuple(channel.band for channel in self.channels)
        header = PassHeader(f"simulated-{name}-{self.seed}", self.width, self.lines, bands)  # checks the size
        fields, ties = placed((self.lines, self.width), facts)
        if self.profile.model == _MASTER_MODEL:  # the label makes that profile the pass's default
            fields["labels"] = {"instrument": master.INSTRUMENT}
        return PassHeader(**{**vars(header), **fields}), ties

    def strips(self, ideal: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields counts shaped (lines, bands, width) and their truth, for each row of tiles in turn.

        An `ideal` sensor has no noise, and even elements.
        """
        channels = [channel.ideal() if ideal else channel for channel in self.channels]
        roles = [channel.band.role for channel in self.channels]
        burning = land.burning_tiles(self.seed, tile_count(self.lines) * tile_count(self.width))
        for row, windows in enumerate(tile_rows(self.seed, self.lines, self.width)):
            counts = np.empty((windows[0].lines, len(roles), self.width), np.uint16)
            truth = np.empty((windows[0].lines, self.width), np.uint8)
            for number, window in enumerate(windows, row * len(windows)):
                if self.optical:
                    painting = land.paint(window, roles, self.night, number in burning)
                else:
                    painting = heat.paint(window, roles, self.night)
                columns = slice(window.left, window.left + window.width)
                truth[:, columns] = painting.truth
                for index, channel in enumerate(channels):
                    counts[:, index, columns] = channel.counts(painting, window)
            yield counts, truth


def demo_scene(seed: int = 0, lines: int = 768, width: int = 1024, night: bool = False) -> tuple[Scene, np.ndarray]:
    """Returns a Landsat-like pass in memory, and its truth in the codes of detections.tif: 255 is cloud."""
    simulation = Simulation(load_profile(DEFAULT_PROFILE), seed, lines, width, night)
    header, ties = simulation.header_and_ties()
    counts, truth = (np.concatenate(parts) for parts in zip(*simulation.strips(), strict=True))
    return Scene.from_counts(header, counts.transpose(1, 0, 2), ties), truth
