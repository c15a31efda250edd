"""Chooses the roles that a thermal product gives, and makes their layers from brightness temperatures."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from flightsw.bands import MAX_COUNT, RADIANCE, Band, planck_radiance
from ground_tools.ingest.encoding import clipping_band, values_layer
from ground_tools.ingest.product import IngestOptions, Layer

#: The range that `mwir` radiance spreads over its 16 bits, for a sensor that saturates later or is not known to.
MWIR_RANGE_K = 640.0


class Channel(NamedTuple):
    """One thermal band of a sensor. `kelvin` reads a range of lines, with NaN at fill."""

    kelvin: Callable[[slice], np.ndarray]
    wavelength_um: float
    clips_at_k: float | None = None


def thermal_roles(options: IngestOptions, available: Collection[str]) -> list[str]:
    """Returns the roles to give, of those that a product has.

    With no profile that is all that any thermal profile can use, so that the pass flies under each of them.
    """
    if wanted := [role for role in available if role in options.wanted]:
        return wanted
    return list(available) if "t11" in available else ["mwir", "t4"]


def thermal_layers(options: IngestOptions, at_4_um: Channel, at_11_um: Channel | None) -> list[Layer]:
    """Returns the layers of a product that has a 4 um channel, and perhaps an 11 um one."""
    at_4_um = at_4_um._replace(kelvin=remembering(at_4_um.kelvin))
    channels = {"mwir": at_4_um, "t4": at_4_um} | ({"t11": at_11_um} if at_11_um else {})
    return [channel_layer(role, channels[role]) for role in thermal_roles(options, channels)]


def channel_layer(role: str, channel: Channel) -> Layer:
    """Returns a channel as kelvin or, for `mwir`, as radiance with the sensor's range spread over the 16 bits."""
    if role != "mwir":
        return values_layer(clipping_band(role, channel.clips_at_k, channel.wavelength_um), channel.kelvin)
    top_k = min(channel.clips_at_k or MWIR_RANGE_K, MWIR_RANGE_K)
    scale = float(planck_radiance(top_k, channel.wavelength_um)) / (MAX_COUNT - 1)

    def radiance(rows: slice) -> np.ndarray:
        kelvin = channel.kelvin(rows)
        return planck_radiance(np.where(kelvin > 0, kelvin, np.nan), channel.wavelength_um)

    return values_layer(Band("mwir", scale, -scale, RADIANCE, wavelength_um=channel.wavelength_um), radiance)


def remembering(read: Callable[[slice], np.ndarray]) -> Callable[[slice], np.ndarray]:
    """Returns `read`, made to keep its last answer, for a channel that several layers share."""
    cached = functools.lru_cache(1)(lambda start, stop: read(slice(start, stop)))
    return lambda rows: cached(rows.start, rows.stop)
