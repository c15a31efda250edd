"""Image chips: a small PNG round each fire, in the bands that show it."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from flightsw.bands import Band
from flightsw.downlink.telemetry import Telemetry
from flightsw.passfile import PassHeader
from flightsw.pipeline.chip_picture import MAX_BYTES, picture_of
from flightsw.protocol import packets
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.run_state import ChipState

SIDE = 32
#: Fires that are not likely may take this share of a pass's budget, so that they cannot use it up first.
POSSIBLE_SHARE = 0.25
#: The bands shown as red, green and blue: the first row whose red the pass has. A band that it lacks takes the next's.
_COMPOSITES = (("swir2", "nir", "red"), ("swir1", "nir", "red"), ("t4", "t11", "t11"), ("mwir",), ("swir",), ("tir",))
_BORDER = 4  # a chip serves the fire pixels that lie at least this far inside it
_MOST_HELD = 48  # between two event boundaries; the hottest are kept
_MOST_IN_A_BLOCK = 16


class _Cutting(NamedTuple):
    heat: int
    top: int
    left: int
    counts: np.ndarray  # (bands, lines, columns)


class ChipCutter:
    """Cuts counts while the ring holds them, and sends pictures once each fire's tier is known."""

    def __init__(self, header: PassHeader, ring: Ring, budget_kib: float, telemetry: Telemetry, state: ChipState):
        self._bands = _composite([band for band in header.bands if band.role in ring.roles])
        self._header, self._ring, self._telemetry, self._own = header, ring, telemetry, state
        self._budget_bytes = budget_kib * 1024
        self._held: list[_Cutting] = []

    def cut(self, runs: np.ndarray, block: Block) -> None:
        """Holds enough cuttings to cover a block's FIRE_RUN records, hottest first."""
        if not self._has_room(likely=True):
            return
        lines, columns = runs["line"], runs["column"] + runs["length"] // 2
        waiting, reach = np.argsort(-runs["heat"].astype(np.int32), kind="stable"), self._ring.geometry.block_lines
        for cutting in self._held:
            if cutting.top + SIDE > block.first_line:
                waiting = waiting[~self._serves(cutting, lines[waiting], columns[waiting])]
        for _ in range(_MOST_IN_A_BLOCK):
            if not len(waiting):
                break
            run = waiting[0]
            top = _start(int(lines[run]), max(block.first_line - reach, 0), self._last_line(block))
            left = _start(int(columns[run]), 0, self._header.width)
            self._held.append(_Cutting(int(runs["heat"][run]), top, left, self._counts(block, top, left)))
            waiting = waiting[1:][~self._serves(self._held[-1], lines[waiting[1:]], columns[waiting[1:]])]
        if len(self._held) > _MOST_HELD:
            self._held = sorted(self._held, key=lambda cutting: -cutting.heat)[:_MOST_HELD]

    def send(self, pieces: np.ndarray, likely: np.ndarray) -> int:
        """Sends a picture for each piece that none shows yet, likely and large ones first. Returns how many fitted."""
        if not self._held:
            return 0
        before, order = self._own.chips, np.lexsort((-pieces["pixels"].astype(np.int64), ~likely))
        lines, columns = pieces["line"][order].astype(int), pieces["column"][order].astype(int)
        served = np.array([self._serves(cutting, lines, columns) for cutting in self._held])
        waiting = np.flatnonzero(served.any(0))
        while len(waiting) and self._has_room(bool(likely[order[waiting[0]]])):
            first = waiting[0]
            best = min(
                np.flatnonzero(served[:, first]), key=lambda n: _offset(self._held[n], lines[first], columns[first])
            )
            self._send(self._held[best], int(lines[first]), int(columns[first]), bool(likely[order[first]]))
            waiting = waiting[~served[best, waiting]]
        return self._own.chips - before

    def forget(self) -> None:
        self._held = []

    def _has_room(self, likely: bool) -> bool:
        own = self._own
        within_share = likely or own.possible_bytes + MAX_BYTES <= POSSIBLE_SHARE * self._budget_bytes
        return within_share and own.likely_bytes + own.possible_bytes + MAX_BYTES <= self._budget_bytes

    def _last_line(self, block: Block) -> int:
        return min(block.first_line + 2 * self._ring.geometry.block_lines, self._header.lines)

    def _counts(self, block: Block, top: int, left: int) -> np.ndarray:
        """Only the blocks on either side of this one are sure to be in the ring."""
        ring, step = self._ring, self._ring.geometry.block_lines
        bands = [ring.roles.index(band.role) for band in self._bands]
        columns, above = slice(left, min(left + SIDE, self._header.width)), block.first_line - step
        counts = np.concatenate([ring.block(above + n * step)[bands, :, columns] for n in range(3)], 1)
        return counts[:, top - above : min(top + SIDE, self._last_line(block)) - above].copy()

    def _serves(self, cutting: _Cutting, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        _, height, width = cutting.counts.shape
        return _inside(lines, cutting.top, height, self._header.lines) & _inside(
            columns, cutting.left, width, self._header.width
        )

    def _send(self, cutting: _Cutting, line: int, column: int, likely: bool) -> None:
        picture = np.frombuffer(picture_of(cutting.counts, self._bands), np.uint8)
        kind = packets.CHIP if likely else packets.POSSIBLE_CHIP
        offsets = np.arange(0, len(picture), self._telemetry.capacity(kind))
        place = {"line": line, "column": column, "top": cutting.top, "left": cutting.left}
        self._telemetry.send_items(kind, picture, offset=offsets, total=len(picture), **place)
        self._own.chips += 1
        self._own.likely_bytes += len(picture) * likely
        self._own.possible_bytes += len(picture) * (not likely)


def _composite(bands: Sequence[Band]) -> list[Band]:
    known = {band.role: band for band in bands}
    roles = next((roles for roles in _COMPOSITES if roles[0] in known), (bands[0].role,))
    shown = [known[role] for role in roles if role in known]
    return [*shown, shown[-1], shown[-1]][:3]


def _start(centre: int, first: int, end: int) -> int:
    """Returns where a chip begins so that it is centred as nearly as those limits allow."""
    return max(min(centre - SIDE // 2, end - SIDE), first)


def _inside(positions: np.ndarray, start: int, size: int, whole: int) -> np.ndarray:
    """Which positions lie clear of a chip's border. There is no border at the edge of the pass, or in a thin chip."""
    border = _BORDER if size == SIDE else 0
    return (positions >= start + border * (start > 0)) & (positions < start + size - border * (start + size < whole))


def _offset(cutting: _Cutting, line: int, column: int) -> int:
    return abs(cutting.top + SIDE // 2 - line) + abs(cutting.left + SIDE // 2 - column)
