"""Presents any pass as lines of ground, which is what the rest of the loop takes."""

from __future__ import annotations

from flightsw.base.errors import require
from flightsw.config.profile import Profile
from flightsw.passfile import PassReader


def ground_lines(reader: PassReader, profile: Profile) -> PassReader:
    """Returns the reader itself, if its lines need no correction."""
    raw = reader.header.frames or profile.sensor.calibration or profile.sensor.band_offsets
    require(not raw, "frames, sensor.calibration and sensor.band_offsets cannot be flown yet")
    return reader
