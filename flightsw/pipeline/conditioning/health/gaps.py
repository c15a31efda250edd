"""Finds the lines on which a band, or the whole sensor, has stopped giving readings.

A product's fill is not a fault: it tapers, or it is a thin border at the start or the end of the pass.
"""

from __future__ import annotations

from typing import Collection, Iterator, Sequence

import numpy as np

from flightsw.gate.mask_kernel import count_pixels
from flightsw.gate.planes import Survey
from flightsw.passfile import PassHeader
from flightsw.pipeline.conditioning.health import line_kernel
from flightsw.pipeline.conditioning.health.spells import Stretch, follow
from flightsw.protocol.packets import Fault
from flightsw.state.block import Block
from flightsw.state.sensor import HealthState, Outage

_ALL = ""
_OPEN_BORDER_LINES = 64  # of a pass whose length is not known, which can have a border only at its start


class Gaps:
    """A `decisive` band is dead on a line if it has under half the readings of another; any other, if it has none."""

    def __init__(
        self, header: PassHeader, roles: Sequence[str], decisive: Collection[str], margin_lines: int, state: HealthState
    ) -> None:
        self._width, self._lines, self._roles, self._decisive = header.width, header.lines, roles, decisive
        border = _OPEN_BORDER_LINES if header.open_ended else min(max(header.lines // 16, 8), header.lines // 4)
        self._border_lines, self._open_ended, self._own = border + margin_lines, header.open_ended, state

    def find(self, block: Block, survey: Survey, line_above: np.ndarray) -> Iterator[Outage]:
        own, pixels = self._own, count_pixels(survey.fill_masks)
        roles = self._suspected(block, survey, pixels)
        if not (roles or own.gaps):
            own.widest_line = max(own.widest_line, self._width - min(pixels) // block.lines)
            own.bands_seen = tuple(self._roles)
            return
        lacking = line_kernel.count_by_line(survey.fill_masks, block.lines)
        readings = dict(zip(self._roles, self._width - lacking))
        most = self._width - lacking.min(0)
        own.widest_line = max(own.widest_line, int(most.max()))
        full = (2 * most > own.widest_line) & (8 * most >= self._width)

        def was_full(row: int) -> bool:
            return bool(full[row - 1] if row else 2 * np.count_nonzero(line_above, 1).max() > own.widest_line)

        own.bands_seen = tuple(role for role in readings if role in own.bands_seen or readings[role].any())
        for stretch in follow(own.gaps, _ALL, (most == 0).tolist(), block, was_full):
            ends_suddenly = not stretch.ended or 2 * most[stretch.end_line - block.first_line] > self._width
            if self._is_blank(stretch, ends_suddenly):
                yield from (self._outage(role, Fault.BLANK, stretch, block) for role in readings)
        for role in [role for role in readings if role in roles or role in own.gaps]:
            dead = full & (2 * readings[role] < most if role in self._decisive else readings[role] == 0)
            for stretch in follow(own.gaps, role, dead.tolist(), block, bool):
                if not self._is_border(stretch):
                    yield self._outage(role, Fault.DEAD, stretch, block)

    def _suspected(self, block: Block, survey: Survey, pixels: list[int]) -> list[str]:
        """Returns the bands that have a line of nothing but fill, or enough more fill than another to be dead."""
        whole, least = line_kernel.whole_lines(survey.fill_masks, block.lines), min(pixels)
        return [
            role
            for role, lines, lacking in zip(self._roles, whole, pixels)
            if lines or (16 * (lacking - least) >= self._width and role in self._decisive)
        ]

    def _is_blank(self, stretch: Stretch, ends_suddenly: bool) -> bool:
        """Blank lines that open the pass can be judged only by how they end."""
        if stretch.spell.first_line:
            return stretch.spell.sudden and not self._is_border(stretch)
        over = stretch.ended or stretch.end_line >= self._lines or self._open_ended
        return over and ends_suddenly and not self._is_border(stretch)

    def _is_border(self, stretch: Stretch) -> bool:
        if stretch.spell.first_line == 0:
            return stretch.end_line <= self._border_lines
        return not stretch.ended and stretch.spell.first_line >= self._lines - self._border_lines

    def _outage(self, role: str, kind: Fault, stretch: Stretch, block: Block) -> Outage:
        return Outage(role, kind, stretch.spell.first_line, stretch.end_line, block.first_line)
