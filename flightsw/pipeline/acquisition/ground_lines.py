"""Presents any pass as lines of ground, which is what the rest of the loop takes."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

from flightsw.config.profile import Profile
from flightsw.passfile import PassReader

if TYPE_CHECKING:
    from flightsw.config.calibration import Calibration


def ground_lines(reader: PassReader, profile: Profile, calibration: Calibration | None = None) -> PassReader:
    """Returns a reader of corrected, registered lines. If those are what the pass holds, that is the reader itself.

    The profile's tables are read, unless they are given.
    """
    sensor, calibration = profile.sensor, calibration or profile.read_calibration()
    sensor.roles_in(reader.header.roles, profile.name)
    if reader.header.frames:
        from flightsw.pipeline.acquisition.frames import FrameLines

        reader, calibration = FrameLines(reader, sensor, calibration), None
    if calibration or sensor.band_offsets:
        from flightsw.pipeline.acquisition.registration import RegisteredLines

        reader = RegisteredLines(reader, sensor, calibration)
    return reader


@contextlib.contextmanager
def open_lines(path: Path, profile: Profile) -> Iterator[PassReader]:
    with PassReader.open(path) as reader:
        yield ground_lines(reader, profile)


def correction_bytes(reader: PassReader) -> int:
    """Returns the part of a reader's `held_bytes` that correction takes."""
    return getattr(reader, "correction_bytes", 0)
