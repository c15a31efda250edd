"""Finds the lines on which a whole band stands still, or gives an earlier buffer again.

Ground varies along the track as it does across it. So lines that repeat more than their columns do are a fault,
while those of an upsampled band are not.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Iterator

import numpy as np

from flightsw.bands import FILL, FIRE_ROLES, HOTTEST_ROLES, REFLECTANCE, Band
from flightsw.gate.mask_kernel import count_pixels
from flightsw.gate.planes import Survey
from flightsw.pipeline.conditioning.health import line_kernel
from flightsw.pipeline.conditioning.health.spells import Stretch, follow
from flightsw.protocol.packets import Fault
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.sensor import HealthState, Outage

_CONSTANT_LINES = 8
_SHORT_BUFFER = 32  # lines
_FLAT = 1 / 8  # a line with less texture than this is one count, give or take a few edges
_DARK, _BRIGHT = 0.06, 0.3  # the reflectances of calm water, and of cloud


class Repeats:
    def __init__(self, ring: Ring, state: HealthState) -> None:
        self._ring, self._own = ring, state
        self._prints = np.zeros((len(ring.roles), line_kernel.LONGEST_BUFFER), np.uintc)
        self._periods = np.zeros((len(ring.roles), 1), np.uint8)  # of the last block's lines

    def find_buffers(self, block: Block, still: np.ndarray) -> list[Outage]:
        """Two lines in a row that were each given the same number of lines earlier are a repeated buffer."""
        before, self._periods = self._periods, np.zeros((len(self._ring.roles), block.lines), np.uint8)
        counts = self._ring.block(block.first_line)
        if not line_kernel.find_periods(counts, still, block.first_line, self._prints, self._periods):
            return []
        periods = np.hstack([before[:, -1:], self._periods])
        paired = np.pad((periods[:, 1:] == periods[:, :-1]) & (self._periods > 1), ((0, 0), (1, 1)))
        return [
            Outage(role, Fault.REPEATED, block.first_line + first - 1, block.first_line + end, block.first_line)
            for band, role in enumerate(self._ring.roles)
            for first, end in np.flatnonzero(np.diff(paired[band])).reshape(-1, 2).tolist()
            if self._periods[band, first] <= _SHORT_BUFFER or self._jumps_back(block, first, band)
        ]

    def _jumps_back(self, block: Block, row: int, band: int) -> bool:
        """Whether the ground breaks off above a row, or had already done so. A long pattern that runs on is no fault.

        All the bands that repeat with the same period are heard together.
        """
        role, counts, line = self._ring.roles[band], self._ring.counts, block.first_line + row - 1
        ends = [each.end_line for each in self._own.outages if (each.band, each.kind) == (role, Fault.REPEATED)]
        if max(ends, default=-1) >= line:
            return True
        alike = self._periods[:, row] == self._periods[band, row]
        lines = counts[[(line + step) % len(counts) for step in (-1, 0, 1)]][:, alike].reshape(3, -1).astype(np.int32)
        across_the_break, after_it = np.sort(np.abs(np.diff(lines, axis=0))[:, lines.all(0)])
        return len(after_it) > 0 and across_the_break[len(after_it) // 2] > 1.5 * after_it[len(after_it) // 2]

    def find_standstills(self, block: Block, survey: Survey, still: np.ndarray) -> Iterator[Outage]:
        standing, stills = line_kernel.whole_lines(still, block.lines), self._own.stills
        if not (any(standing) or stills):
            return
        blank = line_kernel.whole_lines(survey.fill_masks, block.lines)
        for band, role in enumerate(self._ring.roles):
            rows = [row for row in standing[band] if row not in blank[band]]
            if not (rows or role in stills):
                continue
            texture = self._texture(block.first_line + min(rows, default=0), band)
            sudden = functools.partial(self._is_sudden, block, band)
            for stretch in follow(stills, role, [row in rows for row in range(block.lines)], block, sudden):
                kind = stretch.spell.kind or self._judge(stretch, band, texture, block, still)
                if kind and not stretch.ended:
                    stills[role] = replace(stretch.spell, kind=kind)
                if kind:
                    yield self._outage(role, kind, stretch, block, alone=not all(standing))

    def _judge(self, stretch: Stretch, band: int, texture: float, block: Block, still: np.ndarray) -> Fault | None:
        repeats = stretch.end_line - stretch.spell.first_line
        if texture < _FLAT:
            constant = repeats + 1 >= _CONSTANT_LINES and self._should_vary(stretch, band, block, still)
            return Fault.CONSTANT if constant else None
        if repeats == 1:
            alone = texture > 0.9 and stretch.ended and stretch.end_line > 2 and not self._is_resampled(stretch, band)
            return Fault.REPEATED if alone else None
        return Fault.REPEATED if repeats * texture >= 1.5 else None

    def _should_vary(self, stretch: Stretch, band: int, block: Block, still: np.ndarray) -> bool:
        """A band may settle on one count by degrees, or hold it in the dark, over calm water or under bright cloud."""
        bands = [block.bands[role] for role in self._ring.roles]
        line = self._ring.counts[(stretch.end_line - 1) % len(self._ring.counts)]
        reflecting, count = bands[band].unit == REFLECTANCE, line[band].max()
        if not stretch.spell.sudden or (reflecting and block.night and bands[band].values(count) < _DARK):
            return False
        if reflecting and count >= bands[band].saturation and not block.night:
            return not _is_bright_cloud(bands, line)
        if stretch.spell.first_line > 1 or (reflecting and block.night):
            return True
        readings = np.count_nonzero(self._ring.block(block.first_line), (0, 2))
        changes = block.lines * still.shape[2] - np.array(count_pixels(still))
        liveliest = float(np.max(np.minimum(changes / np.maximum(readings, 1), 1)))
        opening = block.first_line == 0  # whose first line differs from the fill above it
        if liveliest <= opening / block.lines:
            return True
        infrared = [each.values(row.max()) for each, row in zip(bands, line) if each.role in ("nir", "swir1", "swir2")]
        calm = len(infrared) > 1 and np.nanmax(infrared) < _DARK
        return liveliest > 0.9 and bands[band].role in HOTTEST_ROLES if calm else liveliest > 0.5

    def _outage(self, role: str, kind: Fault, stretch: Stretch, block: Block, alone: bool) -> Outage:
        """The first line of a constant is as false as the rest.

        One at saturation may be a fire across the swath, and one in every band may be a blank test card with a fire on
        it. Their readings are kept, so that the fire is found.
        """
        counts = self._ring.counts[(stretch.end_line - 1) % len(self._ring.counts), self._ring.roles.index(role)]
        first_line = stretch.spell.first_line - (kind == Fault.CONSTANT)
        hot = role in FIRE_ROLES and counts.max() >= block.bands[role].saturation
        kept = kind == Fault.CONSTANT and bool(hot or not alone)
        return Outage(role, kind, first_line, stretch.end_line, block.first_line, may_be_fire=kept)

    def _texture(self, line: int, band: int) -> float:
        """Returns the share of a line's readings that differ from the one beside them."""
        counts = self._ring.counts[line % len(self._ring.counts), band]
        return _count(counts[1:] != counts[:-1]) / max(_count(counts), 1)

    def _is_sudden(self, block: Block, band: int, row: int) -> bool:
        """Whether the line before those that stand still was unlike them. A real plateau spreads by degrees."""
        counts = self._ring.counts
        before, own = (counts[(block.first_line + row - back) % len(counts), band] for back in (2, 0))
        return 4 * _count((before == own) & (own != FILL)) < _count(own)

    def _is_resampled(self, stretch: Stretch, band: int) -> bool:
        """An enlarged image repeats some whole columns too. One that is padded by reflection goes back over itself."""
        counts = self._ring.counts
        lines = counts[[(stretch.end_line + step) % len(counts) for step in (-3, -1, 0)], band]
        before, _, after = lines
        twins = _count(((lines[:, 1:] == lines[:, :-1]) & (lines[:, 1:] != FILL)).all(0))
        return 200 * twins > _count(after) or 2 * _count((before == after) & (after != FILL)) > _count(after)


def _is_bright_cloud(bands: list[Band], line: np.ndarray) -> bool:
    """A saturated band cannot vouch for another. If all are saturated, the cloud gate keeps the ground from clear."""
    levels = [(band, np.sort(row)[len(row) * 3 // 4]) for band, row in zip(bands, line) if band.unit == REFLECTANCE]
    brightness = [band.values(count) for band, count in levels if FILL < count < band.saturation]
    return not brightness or bool(np.median(brightness) > _BRIGHT)


def _count(values: np.ndarray) -> int:
    return int(np.count_nonzero(values))
