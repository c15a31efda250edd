"""Copies strips of any height into fixed blocks of lines in the ring."""

from __future__ import annotations

from typing import Callable, Iterator, Mapping

import numpy as np

from flightsw.bands import FILL
from flightsw.base.runs import NOWHERE, Runs
from flightsw.passfile import End, Landing, PassHeader, Strip
from flightsw.state.block import Block
from flightsw.state.ring import Ring

#: Opens the strips of a pass, given a way to find the place into which each may be read.
Source = Callable[[Landing], Iterator[Strip]]


class Acquisition:
    def __init__(self, header: PassHeader, source: Source, ring: Ring) -> None:
        self._header, self._strips, self._ring = header, source(self._landing), ring
        self._bands = {band.role: band for band in header.bands if band.role in ring.roles}
        indices = [header.roles.index(role) for role in ring.roles]
        self._selection = slice(None) if len(indices) == len(header.bands) else indices
        period_us = round((header.line_period_s or 0) * 1e9) / 1e3
        self._offsets_us = np.array([round(row * period_us) for row in range(header.strip_lines)], np.int64)
        self._night = header.night
        self._strip: Strip | None = None
        self._arriving = range(0)  # the lines that are being read
        self.end_line = header.lines  # or sooner, once a live pass has ended

    def read(self, first_line: int, end_line: int, discard: bool = False) -> Block:
        """Reads the block at `first_line`, up to `end_line`. Lines that do not come, or are discarded, are fill."""
        counts, width = self._ring.block(first_line), self._header.width
        end_line = min(end_line, self.end_line)
        lines, times_us = min(max(end_line - first_line, 0), len(counts)), np.zeros(len(counts), np.int64)
        line, stop, gaps = first_line, first_line + (0 if discard else lines), []
        listed: Mapping[str, Runs] = {}
        self._arriving = range(line, stop)
        while line < stop:
            strip = self._strip_reaching(line)
            if strip is None or strip.first_line >= stop or isinstance(strip, End):
                break
            if strip.first_line > line:
                gaps.append((line - first_line, strip.first_line - first_line))
            start, line = max(line, strip.first_line), min(stop, strip.first_line + len(strip.counts))
            source = slice(start - strip.first_line, line - strip.first_line)
            target = slice(start - first_line, line - first_line)
            if strip.counts.base is not self._ring.counts:  # else it was read straight into its place
                counts[target] = strip.counts[source, self._selection]
            times_us[target] = self._offsets_us[source] + strip.time_us
            listed = strip.listed
        if discard and lines and self._header.open_ended:  # only reading on can tell whether these lines exist
            self._strip_reaching(first_line + lines - 1)
        lines = min(lines, max(self.end_line - first_line, 0))
        lost, last_line = NOWHERE, self.end_line if self._header.open_ended else self._header.lines
        for top, bottom in (*gaps, (line - first_line, len(counts))):
            if top < bottom:
                counts[top:bottom] = FILL
                lost |= Runs.box(top, max(min(bottom, last_line - first_line), top), 0, width)
        return Block(first_line, lines, self._bands, self._night, times_us, lost, listed)

    def _strip_reaching(self, line: int) -> Strip | None:
        while self._strip is None or self._strip.first_line + len(self._strip.counts) <= line:
            self._strip = next(self._strips, None)
            if self._strip is None:
                break
            if isinstance(self._strip, End):
                self.end_line = self._strip.first_line
                break
        return self._strip

    def _landing(self, first_line: int, shape: tuple[int, ...]) -> np.ndarray | None:
        """Returns a strip's place in the ring, if it lies in the block that is being read and has no band to spare."""
        counts, lines = self._ring.counts, shape[0]
        if first_line in self._arriving and first_line + lines - 1 in self._arriving and shape[1:] == counts.shape[1:]:
            return counts[first_line % len(counts) : first_line % len(counts) + lines]
        return None
