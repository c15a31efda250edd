"""Corrects a push-broom's lines, and delays each band until all have seen the same ground.

A block of raw lines is read into the ring, and is exchanged there for the block of ground that it completes. So each
band holds only the lines by which it leads the last.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Mapping

import numpy as np

from flightsw.bands import FILL
from flightsw.base.errors import require
from flightsw.base.offset import Offset
from flightsw.base.runs import NOWHERE, Runs
from flightsw.config.calibration import Calibration
from flightsw.config.sensor import Sensor
from flightsw.passfile import Landing, PassReader, Strip
from flightsw.pipeline.acquisition.adapter import Adapter, Clock, RawStrips
from flightsw.pipeline.acquisition.correction_kernel import DelayLine

_SPARE_LINES = 8


class RegisteredLines(Adapter):
    """Ground that some band did not see, at the pass's ends and sides, is fill in every band."""

    def __init__(self, raw: PassReader, sensor: Sensor, calibration: Calibration | None) -> None:
        super().__init__(raw, sensor, calibration)
        header = self.header = replace(raw.header, bands=self._bands, strip_lines=sensor.block_lines)
        offsets = [(sensor.band_offsets or {}).get(role, (0, 0)) for role in header.roles]
        self._down, self._across = ([*map(Offset.of, axis)] for axis in zip(*offsets))
        self._lines, self._columns = _seen(self._down, header.lines), _seen(self._across, header.width)
        size = f"{header.lines:,} lines of {header.width:,} pixels"
        require(self._lines and self._columns, f"with sensor.band_offsets, the bands share no ground in {size}")

        self._lands = sensor.block_lines % raw.header.strip_lines == 0 and len(self._bands) == len(raw.header.bands)
        whole = raw.header.strip_lines if self._lands else 1
        self._lead = -(-max(0, *(offset.last for offset in self._down)) // whole) * whole
        self._delays = [self._lead - offset.first for offset in self._down]

    @property
    def _working_bytes(self) -> int:
        raw = self._raw.header
        strip_bytes = 0 if self._lands else raw.strip_lines * raw.line_bytes
        return 2 * raw.width * (sum(self._delays) + _SPARE_LINES) + strip_bytes

    def strips(self, from_line: int = 0, landing: Landing | None = None) -> Iterator[Strip]:
        header, block_lines, lead, depth = self.header, self.header.strip_lines, self._lead, max(self._delays)
        top, end = max(from_line, 0) // block_lines * block_lines, header.lines
        clock, delay_lines, bad = Clock(header.line_period_s), self._delay_lines(), self._bad_elements()
        warm_lines = -(-max(depth, lead) // block_lines) * block_lines
        raw = _RawLines(self._raw, self._selection, top + lead - warm_lines, clock)
        while top < end:
            counts = self._place(top, landing, _SPARE_LINES)
            while raw.line < top + lead:  # the lines before the first block only fill the delay lines
                raw.read(part := counts[: top + lead - raw.line])
                _advance(delay_lines, part)
            raw.read(counts)
            _advance(delay_lines, counts)
            if header.open_ended:  # it ends where the first band does
                end = max(raw.strips.lines - max(0, *(offset.last for offset in self._down)), 0)
            if top < self._lines.start or top + len(counts) > self._lines.stop:
                counts[: max(self._lines.start - top, 0)] = counts[max(self._lines.stop - top, 0) :] = FILL
            lost = self._lost(top, max(min(len(counts), end - top), 0), raw.gaps)
            listed = self._moved(raw.listed, top - top % block_lines) if raw.listed else bad
            yield from self._give(top, counts, lost, clock, listed)
            top += len(counts)
            raw.forget(top - top % block_lines + lead - depth)
            if raw.strips.ended and any(gap.start < top + lead - depth and gap.stop == raw.line for gap in raw.gaps):
                break  # the rest of the pass never came
        if not raw.strips.ended and raw.line >= header.lines:
            raw.strips.next()  # the end mark
        yield from self._finish(min(end, raw.strips.lines), raw.strips)

    def _delay_lines(self) -> list[DelayLine]:
        pool = np.zeros((_SPARE_LINES + sum(self._delays), self.header.width), np.uint16)
        spare, rows, made = np.arange(_SPARE_LINES, dtype=np.intc), range(_SPARE_LINES), []
        for index, (raw, band) in enumerate(zip(self._raw_bands, self._bands)):
            rows, levels = range(rows.stop, rows.stop + self._delays[index]), (raw.saturation, band.saturation)
            offsets = self._down[index].eighths % 8, self._across[index].eighths
            made.append(DelayLine(pool, spare, rows, self._table(band.role), *levels, *offsets, self._columns))
        return made

    def _bad_elements(self) -> Mapping[str, Runs]:
        """Returns the columns of the ground whose nearest element is bad, on every line of a block."""
        listed = {}
        for band, role in enumerate(self.header.roles):
            if role in self._tables and (bad := self._on_ground(Runs.from_mask(self._tables[role].gain == 0), band)):
                listed[role] = bad.enlarged(self.header.strip_lines, 1)
        return listed

    def _moved(self, listed: list[tuple[int, Mapping[str, Runs]]], top: int) -> Mapping[str, Runs]:
        """Returns the readings that earlier correction listed, as they lie in the block at `top`."""
        moved: dict[str, Runs] = {}
        for first_line, by_band in listed:
            for role, runs in by_band.items():
                band = self.header.roles.index(role)
                runs = runs.moved(first_line - top - self._down[band].nearest).on_lines(0, self.header.strip_lines)
                moved[role] = moved.get(role, NOWHERE) | self._on_ground(runs, band)
        return {role: runs for role, runs in moved.items() if runs}

    def _on_ground(self, runs: Runs, band: int) -> Runs:
        shift, columns, lines = self._across[band].nearest, self._columns, runs.line_range
        seen = Runs.box(lines.start, lines.stop, columns.start, columns.stop)
        return runs.widened(shift, -shift, self.header.width) & seen

    def _lost(self, top: int, lines: int, gaps: list[range]) -> np.ndarray:
        lost = np.zeros(lines, bool)
        for gap in gaps:
            for offset in self._down:
                lost[max(gap.start - offset.last - top, 0) : max(gap.stop - offset.first - top, 0)] = True
        return lost


def _seen(offsets: list[Offset], size: int) -> range:
    """Returns the places along one axis of the ground that all the bands saw."""
    return range(max(0, *(-offset.first for offset in offsets)), size - max(0, *(offset.last for offset in offsets)))


def _advance(delay_lines: list[DelayLine], counts: np.ndarray) -> None:
    for band, delay_line in enumerate(delay_lines):
        delay_line.advance(counts, band)


class _RawLines:
    """Reads the raw lines in order, however the strips divide them. Lines outside the pass, or lost, are fill."""

    def __init__(self, reader: PassReader, selection: list[int], line: int, clock: Clock) -> None:
        self.line = self._top = line
        self.gaps: list[range] = []  # of lost lines
        self.listed: list[tuple[int, Mapping[str, Runs]]] = []  # each with the first line of its block
        self._header, self._selection, self._clock = reader.header, selection, clock
        self.strips = RawStrips(reader, max(line, 0), self._landing)
        self._strip: Strip | None = None
        self._counts = np.empty(0, np.uint16)

    def read(self, counts: np.ndarray) -> None:
        self._counts, top, stop = counts, self.line, self.line + len(counts)
        self._top = top
        while self.line < stop:
            strip = self._strip_reaching(self.line) if stop > 0 and self.line < self._header.lines else None
            start = min(max(strip.first_line, self.line), stop) if strip else stop
            counts[self.line - top : start - top] = FILL
            self._note_gap(range(max(self.line, 0), min(start, self.strips.lines)))
            self.line = min(strip.first_line + len(strip.counts), stop) if strip else stop
            if strip and start < self.line and not np.may_share_memory(strip.counts, counts):
                source = strip.counts[start - strip.first_line : self.line - strip.first_line]
                for band, index in enumerate(self._selection):
                    counts[start - top : self.line - top, band] = source[:, index]

    def forget(self, line: int) -> None:
        """Drops what is known of the lines before that one."""
        self.gaps = [gap for gap in self.gaps if gap.stop > line]
        self.listed = [each for each in self.listed if each[0] + self._header.strip_lines > line]

    def _note_gap(self, gap: range) -> None:
        if gap:
            joined = self.gaps and self.gaps[-1].stop == gap.start
            self.gaps.append(range(self.gaps.pop().start, gap.stop) if joined else gap)

    def _strip_reaching(self, line: int) -> Strip | None:
        while self._strip is None or self._strip.first_line + len(self._strip.counts) <= line:
            strip = self._strip = self.strips.next()
            if strip is None:
                break
            self._clock.note(strip.first_line, strip.time_us)
            if strip.listed:
                self.listed.append((strip.first_line - strip.first_line % self._header.strip_lines, strip.listed))
        return self._strip

    def _landing(self, first_line: int, shape: tuple[int, ...]) -> np.ndarray | None:
        place = self._counts[first_line - self._top :][: shape[0]]
        return place if first_line >= self.line and place.shape == shape else None
