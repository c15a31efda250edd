"""Chooses the pixels that can say whether a scene's numbers are what they claim to be.

A faulty sensor is the flight loop's business, so its dead, stuck and frozen detectors must not count against a scene.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from flightsw.bands import OPTICAL_ROLES
from ground_tools.ingest.encoding import CONVERTED_FILL_REFLECTANCE, Image

Pixels = Mapping[str, np.ndarray]  # by role, the values of the same pixels, with NaN where a band says nothing

_MAX_PIXELS = 1 << 17
#: Down a column of real ground, a reading's correlation with the next is over this. That of noise is near 0.
_TEXTURED = 0.3


class Evidence(NamedTuple):
    readings: Pixels  # without those that only repeat the line before
    ground: Pixels  # of those, the bands that show the ground and not only noise

    def of(self, roles: Collection[str]) -> Evidence:
        return Evidence(*({role: plane for role, plane in pixels.items() if role in roles} for pixels in self))


def gather(images: Mapping[str, Image]) -> Evidence:
    """Returns the evidence of a sample of lines. Where no band varies or has texture, none is doubted for that."""
    values = {role: _sampled(role, image) for role, image in images.items()}
    fresh = {
        role: np.where(np.diff(plane, axis=0, prepend=plane[:1]) == 0, np.nan, plane) for role, plane in values.items()
    }
    readings = _with_readings(fresh) or _with_readings(values)
    return Evidence(readings, {role: plane for role, plane in readings.items() if _textured(plane)} or readings)


def _sampled(role: str, image: Image) -> np.ndarray:
    stored = image.sample_lines[:, :: image.sample_lines.size // _MAX_PIXELS + 1]
    values = stored * image.scale + image.offset
    lowest = CONVERTED_FILL_REFLECTANCE if role in OPTICAL_ROLES else -np.inf
    return np.where((stored == 0) | (values <= lowest), np.nan, values)


def _with_readings(planes: Pixels) -> Pixels:
    return {role: plane for role, plane in planes.items() if np.isfinite(plane).any()}


def _textured(plane: np.ndarray) -> bool:
    """Returns whether, in most columns, each reading is like the next. A column's own gain and offset do not matter."""
    order = np.argsort(np.isnan(plane), axis=0, kind="stable")
    packed = np.take_along_axis(plane, order, 0)[:, np.isfinite(plane).sum(0) > 2]
    if not packed.size:
        return False
    steps, spread = np.nanmean(np.diff(packed, axis=0) ** 2, 0), np.nanvar(packed, 0)
    return bool(np.mean(steps < 2 * (1 - _TEXTURED) * spread) > 0.5)
