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
_MOST_HELD = 32  # between two event boundaries; the hottest are kept
_MOST_IN_A_BLOCK = 16


class _Cutting(NamedTuple):
    heat: int
    top: int
    left: int
    counts: np.ndarray  # (bands, lines, columns)
    served: tuple[int, int, int, int]  # the first and end line, and the first and end column, clear of its border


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
        waiting = np.argsort(-runs["heat"].astype(np.int32), kind="stable")
        reaching = [cutting for cutting in self._held if cutting.served[1] > block.first_line]
        if reaching:
            waiting = waiting[~_served(reaching, lines[waiting], columns[waiting]).any(0)]
        for _ in range(_MOST_IN_A_BLOCK):
            if not len(waiting):
                break
            run, waiting = waiting[0], waiting[1:]
            self._held.append(self._cutting(block, int(lines[run]), int(columns[run]), int(runs["heat"][run])))
            waiting = waiting[~_served(self._held[-1:], lines[waiting], columns[waiting])[0]]
        if len(self._held) > _MOST_HELD:
            self._held = sorted(self._held, key=lambda cutting: -cutting.heat)[:_MOST_HELD]

    def send(self, pieces: np.ndarray, likely: np.ndarray) -> int:
        """Sends a picture for each piece that none shows yet, likely and large ones first. Returns how many fitted."""
        if not self._held:
            return 0
        before, order = self._own.chips, np.lexsort((-pieces["pixels"].astype(np.int64), ~likely))
        lines, columns = pieces["line"][order].astype(int), pieces["column"][order].astype(int)
        served = _served(self._held, lines, columns)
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

    def _cutting(self, block: Block, line: int, column: int, heat: int) -> _Cutting:
        """Centres a cutting on a pixel as nearly as it can. Only the blocks on either side are still in the ring."""
        ring, header, step = self._ring, self._header, self._ring.geometry.block_lines
        top, bottom = _extent(line, max(block.first_line - step, 0), min(block.first_line + 2 * step, header.lines))
        left, right = _extent(column, 0, header.width)
        bands = [ring.roles.index(band.role) for band in self._bands]
        parts = [
            ring.block(first)[bands, max(top - first, 0) : bottom - first, left:right]
            for first in range(top - top % step, bottom, step)
        ]
        served = (*_within_border(top, bottom, header.lines), *_within_border(left, right, header.width))
        return _Cutting(heat, top, left, np.concatenate(parts, 1), served)

    def _send(self, cutting: _Cutting, line: int, column: int, likely: bool) -> None:
        picture = picture_of(cutting.counts, self._bands)
        kind = packets.CHIP if likely else packets.POSSIBLE_CHIP
        self._telemetry.send_parts(kind, picture, line=line, column=column, top=cutting.top, left=cutting.left)
        self._own.chips += 1
        self._own.likely_bytes += len(picture) * likely
        self._own.possible_bytes += len(picture) * (not likely)


def _composite(bands: Sequence[Band]) -> list[Band]:
    known = {band.role: band for band in bands}
    roles = next((roles for roles in _COMPOSITES if roles[0] in known), (bands[0].role,))
    shown = [known[role] for role in roles if role in known]
    return [*shown, shown[-1], shown[-1]][:3]


def _extent(centre: int, first: int, end: int) -> tuple[int, int]:
    """Returns where a chip begins and ends, so that it is centred as nearly as those limits allow."""
    start = max(min(centre - SIDE // 2, end - SIDE), first)
    return start, min(start + SIDE, end)


def _within_border(start: int, end: int, whole: int) -> tuple[int, int]:
    """There is no border at the edge of the pass, or in a thin chip."""
    border = _BORDER if end - start == SIDE else 0
    return start + border * (start > 0), end - border * (end < whole)


def _served(cuttings: Sequence[_Cutting], lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Returns, for each cutting, which of the pixels it serves."""
    top, bottom, left, right = np.array([cutting.served for cutting in cuttings]).T[..., None]
    return (lines >= top) & (lines < bottom) & (columns >= left) & (columns < right)


def _offset(cutting: _Cutting, line: int, column: int) -> int:
    return abs(cutting.top + SIDE // 2 - line) + abs(cutting.left + SIDE // 2 - column)
