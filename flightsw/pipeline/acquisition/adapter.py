"""What the readers of corrected lines share: they stand for a raw pass, and give it out in whole blocks."""

from __future__ import annotations

import itertools
from collections import deque
from dataclasses import replace
from typing import Iterator, Mapping

import numpy as np

from flightsw.base.runs import Runs
from flightsw.config.calibration import Calibration, Table
from flightsw.config.sensor import Sensor
from flightsw.passfile import End, Landing, PassReader, Strip

_CODE_BYTES = 700 << 10  # the modules and kernels of correction, and the runs of its bad elements, measured on a host


class Adapter(PassReader):
    """Its header has only the bands that the sensor reads."""

    def __init__(self, raw: PassReader, sensor: Sensor, calibration: Calibration | None) -> None:
        self._raw, self._calibration, self.ties = raw, calibration, raw.ties
        self.header_checksum, self.content_checksum = raw.header_checksum, raw.content_checksum
        self._raw_bands = [band for band in raw.header.bands if band.role in sensor.roles]
        self._selection = [raw.header.bands.index(band) for band in self._raw_bands]
        self._tables = calibration.tables if calibration else {}
        self._bands = tuple(
            replace(band, saturation=self._tables[band.role].corrected_saturation(band))
            if band.role in self._tables
            else band
            for band in self._raw_bands
        )
        if calibration:
            calibration.check(replace(raw.header, bands=self._bands))
        self.next_line, self.end_line = 0, None
        self._buffer: np.ndarray | None = None

    @property
    def correction_bytes(self) -> int:
        inner = self._raw.correction_bytes if isinstance(self._raw, Adapter) else _CODE_BYTES
        return inner + (self._calibration.nbytes if self._calibration else 0) + self._working_bytes

    @property
    def held_bytes(self) -> int:
        return (self.ties.nbytes if self.ties else 0) + self.correction_bytes

    @property
    def refused_samples(self) -> int:
        return self._raw.refused_samples

    @property
    def _working_bytes(self) -> int:
        raise NotImplementedError

    def close(self) -> None:
        self._raw.close()

    def _table(self, role: str) -> Table:
        return self._tables.get(role) or Table.flawless(self._raw.header.width)

    def _place(self, top: int, landing: Landing | None, buffer_lines: int) -> np.ndarray:
        """Returns where to make the lines from `top`: the rest of their block in the ring, or else a buffer."""
        header = self.header
        lines = min(header.strip_lines - top % header.strip_lines, header.lines - top)
        shape = (len(header.bands), header.width)
        place = landing(top, (lines, *shape)) if landing else None
        if place is not None:
            return place
        if self._buffer is None:
            self._buffer = np.empty((buffer_lines, *shape), np.uint16)
        return self._buffer[:lines]

    def _give(
        self, top: int, counts: np.ndarray, lost: np.ndarray, clock: Clock, listed: Mapping[str, Runs]
    ) -> Iterator[Strip]:
        """Yields some lines of a block, without the lost ones.

        A block in the ring that ends in a gap is followed by an empty strip, at the next block's first line. The loop
        would otherwise ask for that block before the ring had a place for it.
        """
        row = 0
        for is_lost, stretch in itertools.groupby(lost.tolist()):
            start, row = row, row + len(list(stretch))
            if not is_lost:
                self.next_line = top + row
                yield Strip(top + start, clock.time_us(top + start), counts[start:row], listed)
        if lost[-1:].any() and counts.base is not self._buffer:
            yield Strip(top + row, clock.time_us(top + row), counts[:0], listed)

    def _finish(self, end_line: int, raw: RawStrips) -> Iterator[Strip]:
        """Ends as the raw pass did."""
        self.end_line = None if self._raw.end_line is None else end_line
        if raw.end:
            yield End(end_line, raw.end.time_us, np.empty((0, len(self._bands), self.header.width), np.uint16))


class RawStrips:
    """Yields a reader's strips, and then knows where they ended."""

    def __init__(self, reader: PassReader, from_line: int, landing: Landing | None) -> None:
        self._reader, self._strips = reader, reader.strips(from_line, landing)
        self.end: Strip | None = None
        self.ended = False

    def next(self) -> Strip | None:
        strip = None if self.ended else next(self._strips, None)
        if isinstance(strip, End):
            self.end, strip = strip, None
        self.ended = strip is None
        return strip

    @property
    def lines(self) -> int:
        """The length of the pass, as far as is known."""
        reader = self._reader
        if not (self.ended and reader.header.open_ended):
            return reader.header.lines
        return self.end.first_line if self.end else reader.end_line or reader.next_line


class Clock:
    """Remembers when recent lines were read, to give the time of a line that goes out later."""

    def __init__(self, period_s: float | None) -> None:
        self._period_us, self._marks = (period_s or 0) * 1e6, deque([(0.0, 0)])

    def note(self, line: float, time_us: int) -> None:
        self._marks.append((line, time_us))

    def time_us(self, line: int) -> int:
        """Lines must be asked about in order."""
        while len(self._marks) > 1 and self._marks[1][0] <= line:
            self._marks.popleft()
        marked, time_us = self._marks[0]
        return max(time_us + round((line - marked) * self._period_us), 0)
