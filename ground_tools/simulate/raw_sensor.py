"""A sensor before any correction: uneven elements, some of them bad, bands out of register, and perhaps frames."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from flightsw.bands import FILL, Band
from flightsw.base.errors import require
from flightsw.config.calibration import UNIT_GAIN, Table
from flightsw.config.profile import Profile
from flightsw.passfile import Frames, PassHeader
from flightsw.pipeline.acquisition.frame_track import SteadyTrack
from ground_tools.science.tables import Elements, Offsets
from ground_tools.simulate.instrument import Channel

GAIN_SPREAD, BAD_SHARE = 0.03, 0.003
#: Dark levels reach this share of full scale. A band that the unit calibrates has had a shutter take most of them out.
DARK_SHARE = 0.005
MOST_OFFSET = (30, 2)
_SENSOR_SEED = 24  # not the scene's, so that every pass of a profile has the same sensor
_WARM_SHARE = 0.06  # of full scale
_STRIP_LINES = 256


def flawless(profile: Profile) -> Profile:
    """Returns the profile of a push-broom that needs no correction, and is otherwise the same."""
    return replace(profile, sensor=replace(profile.sensor, frames=None, calibration=None, band_offsets=None))


@dataclass(frozen=True, eq=False)
class RawSensor:
    width: int
    frames: Frames | None
    elements: Mapping[str, Elements]
    offsets: Offsets

    @classmethod
    def of(cls, profile: Profile, channels: Sequence[Channel], width: int, uneven: bool) -> RawSensor:
        """Takes what the profile states. If `uneven`, it draws the tables and offsets that the profile lacks."""
        sensor, calibration, rng = profile.sensor, profile.read_calibration(), np.random.default_rng(_SENSOR_SEED)
        shape = (sensor.frames.lines, width) if sensor.frames else (width,)
        if calibration:
            require(
                calibration.shape[-1] == width, f"{calibration.name} is for {calibration.shape[-1]:,} pixels across"
            )
            require(calibration.shape in (shape, shape[-1:]), f"{calibration.name} is for frames; state sensor.frames")
            elements = {role: _stated(table, calibration.shape) for role, table in calibration.tables.items()}
        else:
            elements = {each.band.role: _drawn(each, shape, rng) for each in channels if uneven or each.detectors}
        offsets = dict(sensor.band_offsets or {})
        if uneven and not (offsets or sensor.frames):
            others = [each.band.role for each in channels if each.band.role != sensor.required_bands[0]]
            drawn = rng.uniform((0, -MOST_OFFSET[1]), MOST_OFFSET, (len(others), 2))
            offsets = {
                role: (lines, columns)
                for role, (lines, columns) in zip(others, (np.rint(4 * drawn) / 4).tolist(), strict=True)
            }
        return cls(width, sensor.frames, elements, offsets)

    def header_for(self, ground: PassHeader) -> PassHeader:
        """Returns the header of its pass over that ground, of which frames may leave a few last lines unseen."""
        if not self.frames:
            return ground
        rows, step = self.frames.lines, self.frames.step_lines or 1
        require(ground.lines >= rows, f"the ground must be at least a frame long, which is {rows:,} lines")
        count, period_s = (
            int((ground.lines - rows) / step) + 1,
            ground.line_period_s and ground.line_period_s * step / rows,
        )
        sizes = {"width": self.width, "lines": count * rows, "strip_lines": rows}
        return replace(ground, frames=self.frames, line_period_s=period_s, **sizes)  # type: ignore[arg-type]

    def strips(
        self, header: PassHeader, ground: Iterable[np.ndarray], noise: Sequence[float], seed: int
    ) -> Iterator[np.ndarray]:
        """Yields the raw counts of a pass, from strips of flawless ones. `noise` is in counts, by band."""
        frames, rng, window = self.frames, np.random.default_rng(seed), _Window(iter(ground))
        track = frames and SteadyTrack(header, frames.step_lines or 1, frames.step_columns)
        reach = math.ceil(max((abs(lines) for lines, _ in self.offsets.values()), default=0)) + 1
        height = frames.lines if frames else _STRIP_LINES
        for number, first in enumerate(range(0, header.lines, height)):
            top, left = track.places(np.array(number)) if track else (first, 0)
            lines = top + np.arange(min(height, header.lines - first), dtype=float)[:, None]
            first_line, counts = window.spanning(math.floor(top) - reach, math.ceil(lines[-1, 0]) + reach + 1)
            planes = []
            for index, band in enumerate(header.bands):
                down, across = self.offsets.get(band.role, (0, 0))
                columns = np.arange(self.width) + left - across - (track.origins(lines - down) if track else 0)
                places = np.array(np.broadcast_arrays(lines - down - first_line, columns))
                planes.append(self._read(band, counts[:, index], places, noise[index], rng))
            yield np.stack(planes, 1)

    def _read(
        self, band: Band, plane: np.ndarray, places: np.ndarray, noise: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Bad elements are dead, stuck at full scale, warm and flickering, in turn."""
        nearest = ndimage.map_coordinates(plane, places, order=0, mode="mirror")
        counts = nearest.astype(np.float32)
        if (places % 1).any():
            filled = np.where(plane == FILL, ndimage.maximum_filter(plane, 3), plane)
            counts = ndimage.map_coordinates(filled, places, np.float32, order=1, mode="mirror")
        counts += np.float32(noise) * rng.standard_normal(counts.shape, np.float32)
        own = self.elements.get(band.role)
        counts = np.clip(np.rint(counts / own.gain + own.dark if own else counts), FILL + 1, band.saturation)
        counts = np.where((nearest == FILL) | (nearest >= band.saturation), nearest, counts)
        if own:
            kind = np.where(own.bad, own.bad.cumsum().reshape(own.bad.shape) % 4, -1)
            warm = (kind == 2) | ((kind == 3) & (rng.random(counts.shape, np.float32) < 0.1))
            faulty = counts + band.saturation * ((kind == 1) + _WARM_SHARE * warm)
            counts = np.where((kind == 0) | (nearest == FILL), FILL, faulty)
        return np.minimum(counts, band.saturation).astype(np.uint16)


def _drawn(channel: Channel, shape: tuple[int, ...], rng: np.random.Generator) -> Elements:
    gain, bad = rng.normal(1, GAIN_SPREAD, shape), rng.random(shape) < BAD_SHARE
    if channel.detectors:
        dark = channel.detectors.offset_counts * (1 - 1 / gain) + rng.normal(0, channel.noise_counts, shape)
    else:
        dark = rng.uniform(0, DARK_SHARE * channel.band.saturation, shape)
    return Elements(gain, dark, bad)


def _stated(table: Table, shape: tuple[int, ...]) -> Elements:
    gain, dark = table.gain.reshape(shape) / UNIT_GAIN, table.dark.reshape(shape).astype(float) - table.lift
    return Elements(np.where(gain > 0, gain, 1), dark, gain == 0)


class _Window:
    """Holds the lines of ground that are still needed."""

    def __init__(self, strips: Iterator[np.ndarray]) -> None:
        self._strips, self._first, self._counts = strips, 0, next(strips)

    def spanning(self, top: int, bottom: int) -> tuple[int, np.ndarray]:
        """Returns those lines, as far as the ground goes, and the number of the first."""
        while self._first + len(self._counts) < bottom and (strip := next(self._strips, None)) is not None:
            self._counts = np.concatenate([self._counts, strip])
        dropped = min(max(top - self._first, 0), len(self._counts) - 1)
        self._first, self._counts = self._first + dropped, self._counts[dropped:]
        return self._first, self._counts[: bottom - self._first]
