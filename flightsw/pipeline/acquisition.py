"""Stage 1: strips of any height become fixed blocks of lines in the ring."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from flightsw.bands import FILL
from flightsw.passfile import PassHeader, Strip
from flightsw.state.block import Block
from flightsw.state.ring import Ring


class Acquisition:
    def __init__(self, header: PassHeader, strips: Iterator[Strip], ring: Ring) -> None:
        self._header, self._strips, self._ring = header, strips, ring
        self._bands = {band.role: band for band in header.bands if band.role in ring.roles}
        indices = [header.roles.index(role) for role in ring.roles]
        self._selection = slice(None) if len(indices) == len(header.bands) else indices
        period_us = round((header.line_period_s or 0) * 1e9) / 1e3
        self._offsets_us = np.array([round(row * period_us) for row in range(header.strip_lines)], np.int64)
        self._night = header.night
        self._strip: Strip | None = None

    def read(self, first_line: int, end_line: int, discard: bool = False) -> Block:
        """The block at `first_line`, up to `end_line`. Lines that do not come, or are discarded, are fill and lost."""
        counts = self._ring.block(first_line)
        size = counts.shape[1]
        lines = min(max(end_line - first_line, 0), size)
        block = Block(first_line, lines, self._bands, np.zeros(size, np.int64), np.ones(size, bool), self._night)
        line, stop, received = first_line, first_line + (0 if discard else lines), 0
        self._ring.arriving = range(line, stop)
        while line < stop:
            strip = self._strip_reaching(line)
            if strip is None or strip.first_line >= stop:
                break
            start, line = max(line, strip.first_line), min(stop, strip.first_line + len(strip.counts))
            source = slice(start - strip.first_line, line - strip.first_line)
            target = slice(start - first_line, line - first_line)
            if strip.counts.base is not self._ring.counts:  # else it was read straight into its place
                counts[:, target, : self._header.width] = strip.counts[source, self._selection].transpose(1, 0, 2)
            block.times_us[target] = self._offsets_us[source] + strip.time_us
            block.lost[target] = False
            received += line - start
        if received < size:
            counts[:, block.lost] = FILL
        return block

    def _strip_reaching(self, line: int) -> Strip | None:
        while self._strip is None or self._strip.first_line + len(self._strip.counts) <= line:
            self._strip = next(self._strips, None)
            if self._strip is None:
                break
        return self._strip
