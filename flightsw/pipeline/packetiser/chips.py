"""Image chips: a small PNG round each of the fires that matter most, in the bands that show it.

Which those are is known only when the pass has been seen, so the best pictures so far wait, within their budget.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Sequence

import numpy as np

from flightsw.bands import Band
from flightsw.base.runs import connect
from flightsw.downlink.telemetry import Telemetry
from flightsw.passfile import PassHeader
from flightsw.pipeline.packetiser import piece_kernel
from flightsw.pipeline.packetiser.chip_picture import picture_of
from flightsw.pipeline.packetiser.piece_kernel import PIECE_ROWS, RUN_ROWS
from flightsw.protocol import packets
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.run_state import Chip, ChipState

SIDE = 32
#: A longer pass sends its chips after each section of this many lines, which has its share of the budget.
#: In an open-ended pass each section has a whole budget.
SECTION_LINES = 8192
#: The bands shown as red, green and blue: the first row whose red the pass has. A band that it lacks takes the next's.
_COMPOSITES = (("swir2", "nir", "red"), ("swir1", "nir", "red"), ("t4", "t11", "t11"), ("mwir",), ("swir",), ("tir",))
_BORDER = 4  # a chip serves the fire pixels that lie at least this far inside it
_MOST_HELD = 24  # cuttings between two event boundaries; those of the largest fires are kept
_MOST_IN_A_BLOCK = 16
_WORTH_REPLACING = 1.2  # a fire's picture replaces another's only if it is this much larger
_PLACING = [PIECE_ROWS.index(name) for name in ("pixels", "line", "column", "top", "height")]
_MOST_WAITING_BYTES = 128 << 10  # beyond this, the best pictures are sent at once


@dataclass
class _Cutting:
    """The counts round a fire, copied out of the ring."""

    pixels: int  # of the fire, as far as its block showed it
    top: int
    left: int
    counts: np.ndarray  # (lines, bands, columns)
    lines: range  # those that it serves, clear of its border
    columns: range
    used: bool = False  # it has become a picture


class ChipCutter:
    """Cuts counts while the ring holds them, and makes a picture once a fire's size and tier are known."""

    def __init__(self, header: PassHeader, ring: Ring, budget_kib: float, telemetry: Telemetry, state: ChipState):
        self._bands = _composite([band for band in header.bands if band.role in ring.roles])
        self._header, self._ring, self._telemetry, self._own = header, ring, telemetry, state
        self._indices = np.array([ring.roles.index(band.role) for band in self._bands])
        self._budget_bytes = budget_kib * 1024
        self._held: list[_Cutting] = []

    def cut(self, runs: np.ndarray, block: Block) -> None:
        """Holds cuttings of a block's largest fires. One that reaches the block's edge may be a good deal larger."""
        if not self._budget_bytes:
            return
        least = self._own.least
        pieces = piece_kernel.gather_pieces(runs[: len(RUN_ROWS)], connect(*runs[:3]), 1 << 30)[1].take(_PLACING, 0)
        largest = (-pieces[0]).argsort(kind="stable")[:_MOST_IN_A_BLOCK]
        for pixels, line, column, top, height in pieces.take(largest, 1).T.tolist():
            goes_on = top == block.first_line or top + height == block.first_line + block.lines
            if (True, pixels * (3 if goes_on else 1)) > least and not self._is_served(line, column, pixels):
                self._held.append(self._cutting(block, line, column, pixels))
        if len(self._held) > _MOST_HELD:
            self._held = sorted(self._held, key=lambda cutting: -cutting.pixels)[:_MOST_HELD]

    def _is_served(self, line: int, column: int, pixels: int) -> bool:
        return any(column in held.columns and line in held.lines and held.pixels >= pixels for held in self._held)

    def offer(self, pieces: np.ndarray, likely: np.ndarray, event_pixels: np.ndarray) -> int:
        """Makes a picture of each piece that earns a place, likely and large ones first. Returns how many it made."""
        made, lines, columns = 0, pieces["line"].tolist(), pieces["column"].tolist()
        for index in np.lexsort((-event_pixels, ~likely))[: 4 * _MOST_HELD].tolist() if self._held else ():
            rank, line, column = (bool(likely[index]), int(event_pixels[index])), lines[index], columns[index]
            if rank <= self._own.least:
                break
            serving = [cutting for cutting in self._held if column in cutting.columns and line in cutting.lines]
            if serving and not any(cutting.used for cutting in serving):
                best = min(serving, key=lambda cutting: _offset(cutting, line, column))
                best.used = True
                png = picture_of(best.counts.swapaxes(0, 1), self._bands)
                self._keep(Chip(*rank, line, column, best.top, best.left, png))
                made += 1
        return made

    def end_stretch(self, first_line: int, end_line: int, last: bool) -> None:
        """Drops the cuttings. At the end of a section, it sends the pictures that wait."""
        self._held = []
        if last or end_line // SECTION_LINES > first_line // SECTION_LINES:
            for chip in self._own.waiting:
                self._send(chip)
            self._own.waiting, self._own.least = (), (False, -1)

    def _keep(self, chip: Chip) -> None:
        """Puts a picture among those that wait, and drops the least until they fit the budget up to its section."""
        own, section_end = self._own, (chip.line // SECTION_LINES + 1) * SECTION_LINES
        share = section_end / SECTION_LINES if self._header.open_ended else min(section_end / self._header.lines, 1)
        room_bytes = self._budget_bytes * share - own.sent_bytes
        waiting = sorted((*own.waiting, chip), key=operator.attrgetter("likely", "pixels"), reverse=True)
        size_bytes = sum(len(kept.png) for kept in waiting)
        while waiting and size_bytes > room_bytes:
            dropped = waiting.pop()
            own.least = dropped.likely, int(_WORTH_REPLACING * dropped.pixels)
            size_bytes -= len(dropped.png)
        while size_bytes > _MOST_WAITING_BYTES:
            size_bytes -= len(waiting[0].png)
            self._send(waiting.pop(0))
        own.waiting = tuple(waiting)

    def _cutting(self, block: Block, line: int, column: int, pixels: int) -> _Cutting:
        """Centres a cutting on a pixel as nearly as it can. Only the blocks on either side are still in the ring."""
        counts, header, step = self._ring.counts, self._header, self._ring.geometry.block_lines
        top, bottom = _extent(line, max(block.first_line - step, 0), min(block.first_line + 2 * step, header.lines))
        left, right = _extent(column, 0, header.width)
        start = top % len(counts)
        cut = counts[start : start + bottom - top, :, left:right]
        if len(cut) < bottom - top:
            cut = np.concatenate((cut, counts[: bottom - top - len(cut), :, left:right]))
        served = _within_border(top, bottom, header.lines), _within_border(left, right, header.width)
        return _Cutting(pixels, top, left, cut.take(self._indices, 1), *served)

    def _send(self, chip: Chip) -> None:
        kind = packets.CHIP if chip.likely else packets.POSSIBLE_CHIP
        self._telemetry.send_parts(kind, chip.png, line=chip.line, column=chip.column, top=chip.top, left=chip.left)
        self._own.chips += 1
        self._own.sent_bytes += len(chip.png)


def _composite(bands: Sequence[Band]) -> list[Band]:
    known = {band.role: band for band in bands}
    roles = next((roles for roles in _COMPOSITES if roles[0] in known), (bands[0].role,))
    shown = [known[role] for role in roles if role in known]
    return [*shown, shown[-1], shown[-1]][:3]


def _extent(centre: int, first: int, end: int) -> tuple[int, int]:
    """Returns where a chip begins and ends, so that it is centred as nearly as those limits allow."""
    start = max(min(centre - SIDE // 2, end - SIDE), first)
    return start, min(start + SIDE, end)


def _within_border(start: int, end: int, whole: int) -> range:
    """There is no border at the edge of the pass, or in a thin chip."""
    border = _BORDER if end - start == SIDE else 0
    return range(start + border * (start > 0), end - border * (end < whole))


def _offset(cutting: _Cutting, line: int, column: int) -> int:
    return abs(cutting.top + SIDE // 2 - line) + abs(cutting.left + SIDE // 2 - column)
