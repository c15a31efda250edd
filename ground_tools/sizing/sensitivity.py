"""How small a fire a payload finds: fires on simulated land go through its own sensor and the flight loop."""

from __future__ import annotations

import functools
import tempfile
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.executive.context import Turn
from flightsw.executive.startup import run_pass
from flightsw.passfile import PassReader, PassWriter
from flightsw.protocol.packets import Ground
from ground_tools.science.optical_rules import grow
from ground_tools.simulate import land
from ground_tools.simulate.instrument import Optics
from ground_tools.simulate.optical.landscape import Window
from ground_tools.simulate.optical.physics import Flames
from ground_tools.simulate.raw_sensor import flawless
from ground_tools.simulate.scenes import Simulation
from ground_tools.simulate.tiles import CLEAR
from ground_tools.sizing.sample import spooled_pass, unbounded

_GROUND = Window(seed=7, lines=384, width=256)
#: Each square of this side holds one fire, somewhere in its middle.
_CELL_PIXELS, _MARGIN_PIXELS = 32, 8
#: The search runs from a whole pixel down by this many halvings of area, and its steps leave 2% either way.
_OCTAVES, _STEPS = 24, 9
_DARKEST_LAND = 0.1  # in the near infrared, below which it is water


@dataclass(frozen=True)
class Sensitivity:
    pixel_size_m: float
    #: The least flaming area that is found at nadir at each site, from the smallest up. It is infinite if a whole pixel
    #: of flame is missed. The share of sites at or below an area is the probability of finding a fire of that size.
    day_m2: np.ndarray
    night_m2: np.ndarray


_measured: dict[tuple[str, str, str, float], Sensitivity] = {}


def measure_sensitivity(profile: Profile, temperature_k: float, pixel_size_m: float | None = None) -> Sensitivity:
    """Returns the sensitivity to fire of that temperature, with the profile's own pixels unless a size is given.

    The budgets, the swath and correction have no part in it, so designs that differ in those share one measurement.
    """
    sensor = replace(flawless(profile).sensor, swath_km=None, pixel_size_m=pixel_size_m or profile.sensor.pixel_size_m)
    design_load, alerts = replace(profile.design_load, width=_GROUND.width), replace(profile.alerts, chip_kib=0)
    payload = Payload.load(replace(unbounded(profile), sensor=sensor, design_load=design_load, alerts=alerts), True)
    key = (payload.profile_digest, payload.bundle.digest, payload.backend, temperature_k)
    if key not in _measured:
        with tempfile.TemporaryDirectory(prefix="flightsw-") as scratch:
            day, night = (_Trial(payload, night, Path(scratch)) for night in (False, True))
            areas_m2 = (trial.least_areas_m2(temperature_k) for trial in (day, night))
            _measured[key] = Sensitivity(day.optics.pixel_size_m, *areas_m2)
    return _measured[key]


@functools.cache
def _sites() -> np.ndarray:
    """Returns rows of line and column, to a fraction of a pixel, on land that no cloud hides."""
    painting = land.paint(_GROUND, ["nir"], night=False, burning=False)
    unfit = grow((painting.truth != CLEAR) | (painting.signals["nir"] < _DARKEST_LAND))
    corners = np.mgrid[: _GROUND.lines : _CELL_PIXELS, : _GROUND.width : _CELL_PIXELS].reshape(2, -1).T
    rng = np.random.default_rng(_GROUND.seed)
    places = corners + rng.uniform(_MARGIN_PIXELS, _CELL_PIXELS - _MARGIN_PIXELS, corners.shape)
    return places[~unfit[_pixels(places)]]


def _pixels(places: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(places.round().astype(int).T)


class _Trial:
    """One ground in one light. Every flight has the same noise, so only the fires differ."""

    def __init__(self, payload: Payload, night: bool, folder: Path) -> None:
        simulation = Simulation(payload.profile, _GROUND.seed, _GROUND.lines, _GROUND.width, night)
        self._payload, self._places, self._folder, self._channels = payload, _sites(), folder, simulation.channels
        self._header, self._ties = simulation.header_and_ties()
        self._ground = land.paint(_GROUND, self._header.roles, night, burning=False)
        self._sunlight = 1.0 if night else land.SUNLIGHT
        assert self._header.pixel_size_m
        self.optics = Optics.of(payload.profile.sensor, self._header.pixel_size_m)
        self._false_alarms = self._reported(self._ground.signals)

    def least_areas_m2(self, temperature_k: float) -> np.ndarray:
        """Bisects every site's area at once. Where fire is reported with none there, a fire is never found."""
        pixel_m2, count = self.optics.pixel_size_m**2, len(self._places)
        lines, columns = self._places.T
        missed, found = np.full(count, -float(_OCTAVES)), np.zeros(count)
        for _ in range(_STEPS):
            middle = (missed + found) / 2
            flames = Flames(lines, columns, pixel_m2 * 2**middle, np.full(count, temperature_k))
            added = self.optics.fire_signals(flames, self._header.roles, self._ground.truth.shape, self._sunlight)
            seen = self._reported({role: plane + added.get(role, 0) for role, plane in self._ground.signals.items()})
            missed, found = np.where(seen, missed, middle), np.where(seen, middle, found)
        return np.sort(np.where((found < 0) & ~self._false_alarms, pixel_m2 * 2 ** ((missed + found) / 2), np.inf))

    def _reported(self, signals: dict[str, np.ndarray]) -> np.ndarray:
        """Flies the signals, and returns whether the map has fire within a pixel of each site."""
        painting = self._ground._replace(signals=signals, rng=np.random.default_rng(_GROUND.seed))
        path, run = self._folder / "trial.pass", self._folder / "run"
        with path.open("wb") as file:
            writer = PassWriter(file, self._header, self._ties)
            writer.write(np.stack([channel.counts(painting, _GROUND) for channel in self._channels], 1))
            writer.finish()
        with PassReader.open(path) as reader:
            run_pass(reader, self._payload, run, RunOptions(threads=1), abort=threading.Event(), turn=Turn())
        return grow(spooled_pass(run).detections == Ground.FIRE)[_pixels(self._places)]
