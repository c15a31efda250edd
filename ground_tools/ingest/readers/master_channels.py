"""Chooses among MASTER's channels, whose gains, and so their steps and ceilings, differ from flight to flight."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from flightsw.bands import brightness_temperature_k, planck_radiance
from ground_tools.ingest.product import line_ranges
from ground_tools.ingest.thermal import Channel, remembering

#: Where the 2.16 um channel clipped in the 2019 campaign, in W/m2/sr/um, by NASA's configuration file.
KNOWN_SWIR_CEILING = 142.0
#: The channels are set to hold any sunlit or hot ground, which reads less than this at 2.16 and at 11 um.
_LOWEST_CEILING = 20.0
_FIRE_K = 340.0
_DISAGREEMENT = 0.03  # of a temperature; more than the channels' wavelengths explain
_GROUND_K = 290.0


@dataclass(frozen=True)
class MasterChannel:
    """One channel. `stored` reads a range of lines as the file holds them, with NaN at fill."""

    stored: Callable[[slice], np.ndarray]
    lines: int
    scale: float
    top: float  # the largest number that the file's type holds
    wavelength_um: float = np.nan
    intercept_k: float = 0.0
    slope: float = 1.0

    def kelvin(self, stored: np.ndarray | float) -> np.ndarray:
        radiance = self.scale * np.clip(stored, 0.5, 1e6 / self.scale)  # noise takes cold ground to zero
        return (brightness_temperature_k(radiance, self.wavelength_um) - self.intercept_k) / self.slope

    @property
    def step_k(self) -> float:
        """Returns the size of one stored step over ordinary ground."""
        return self.scale / float(np.diff(planck_radiance(np.array([0, 1]) + _GROUND_K, self.wavelength_um))[0])

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        return ((rows, self.stored(rows)) for rows in line_ranges(self.lines))


def best_at_4_um(channels: list[MasterChannel]) -> Channel:
    """Returns each pixel from the finest channel that has a reading and is not saturated.

    A file does not say where a channel saturates. It has if it is at the top of its type, or if a channel with a wider
    range finds a fire much hotter.
    """
    channels = [
        channel for channel in channels if any((stored > 0).any() for _, stored in channel.blocks())
    ] or channels
    finest, *coarser = sorted(channels, key=lambda channel: channel.step_k)

    def kelvin(rows: slice) -> np.ndarray:
        stored = finest.stored(rows)
        best, doubtful = finest.kelvin(stored), ~(stored > 0) | (stored >= finest.top)
        for channel in coarser:
            stored = channel.stored(rows)
            other = channel.kelvin(stored)
            better = (stored > 0) & (doubtful | ((other > _FIRE_K) & (other > best * (1 + _DISAGREEMENT))))
            best[better], doubtful[better] = other[better], stored[better] >= channel.top
        return best

    clips_at_k = max(float(channel.kelvin(channel.top)) for channel in channels)
    return Channel(remembering(kelvin), round(finest.wavelength_um, 4), clips_at_k)


def stored_ceiling(channel: MasterChannel, t4: Channel, known: float | None = None) -> float:
    """Returns the stored number at which a channel saturates: the top of its type, unless the line shows a lower one.

    It does where fires of different temperatures read the same maximum, or where that maximum is a `known` radiance.
    """
    maxima = [(rows, float(np.nanmax(stored, initial=0))) for rows, stored in channel.blocks()]
    highest = max(maximum for _, maximum in maxima)
    if known and abs(highest * channel.scale / known - 1) < 0.02:
        return highest
    if highest * channel.scale < _LOWEST_CEILING:
        return channel.top
    holding = [rows for rows, maximum in maxima if maximum == highest]
    fires_k = np.concatenate([t4.kelvin(rows)[channel.stored(rows) == highest] for rows in holding])
    fires_k = fires_k[fires_k > _FIRE_K]
    clipped = fires_k.size > 1 and np.ptp(fires_k) > _DISAGREEMENT * fires_k.max()
    return highest if clipped else channel.top
