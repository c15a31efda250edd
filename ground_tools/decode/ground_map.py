"""The map of a pass, kept as runs so that its memory follows the downlink's size and not the pass's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flightsw.protocol.packets import RUN_LENGTH_BITS, Ground
from ground_tools.decode.records import Table

#: Beside the values of `Ground`: no packet said anything of this pixel; the unit stopped before it read this line.
NOT_RECEIVED, UNREAD = 8, 11
NOT_EXAMINED = 255
_NAMES = {**{ground.value: ground.name.lower() for ground in Ground}, NOT_RECEIVED: "not_received", UNREAD: "unread"}
GROUND_NAMES = tuple(_NAMES[value] for value in range(len(_NAMES)))
_DETECTIONS: dict[int, int] = {Ground.CLEAR: 0, Ground.FIRE: 1, Ground.SCAR: 2, Ground.NO_FIRE_SEEN: 3}
_DETECTION_CODES = np.array([_DETECTIONS.get(value, NOT_EXAMINED) for value in range(len(GROUND_NAMES))], np.uint8)


@dataclass(frozen=True, eq=False)
class GroundMap:
    """Run i covers the pixels from `edges[i]` to `edges[i + 1]`, in raster order. Together they cover the pass."""

    lines: int
    width: int
    edges: np.ndarray
    values: np.ndarray

    @classmethod
    def from_packets(cls, maps: Table, lines: int, width: int) -> GroundMap:
        """Builds the map. A packet that leaves the pass, crosses the end of a line or overlaps another is left out."""
        blank = cls(lines, width, np.array([0, lines * width]), np.array([NOT_RECEIVED], np.uint8))
        counts, lengths = maps.fields["count"], _run_lengths(maps)
        packet = np.repeat(np.arange(len(counts)), counts)
        firsts = maps.fields["line"].astype(np.int64) * width + maps.fields["column"]
        totals = _packet_pixels(maps)
        starts = np.cumsum(lengths) - lengths + (firsts - np.cumsum(totals) + totals)[packet]
        sound = (firsts + totals <= lines * width) & (maps.fields["column"] < width)
        sound[packet[starts % width + lengths > width]] = False
        kept = sound[packet]
        values = (maps.items["run"] >> RUN_LENGTH_BITS).astype(np.uint8)
        values[~np.isin(values, list(Ground))] = NOT_RECEIVED
        return blank.painted(starts[kept], lengths[kept], values[kept])

    @classmethod
    def from_plane(cls, plane: np.ndarray) -> GroundMap:
        flat = plane.reshape(-1)
        starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
        return cls(len(plane), plane.shape[1], np.append(starts, flat.size), flat[starts])

    def painted(self, starts: np.ndarray, lengths: np.ndarray, values: np.ndarray) -> GroundMap:
        order = disjoint(starts, lengths)
        if not len(order):
            return self
        starts, stops, values = starts[order], (starts + lengths)[order], values[order]
        edges = np.sort(np.concatenate([self.edges, starts, stops]), kind="stable")
        edges = edges[np.diff(edges, prepend=-1) > 0]
        over = np.searchsorted(starts, edges[:-1], "right") - 1
        covered = (over >= 0) & (edges[:-1] < stops[over])
        return GroundMap(self.lines, self.width, edges, np.where(covered, values[over], self.at(edges[:-1])))

    def unread_from(self, line: int) -> GroundMap:
        """Returns the map of a pass whose unit stopped before `line`."""
        start, size = line * self.width, self.lines * self.width
        return self.painted(np.array([start]), np.array([size - start]), np.array([UNREAD], np.uint8))

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Returns the values at positions in raster order."""
        return self.values[np.searchsorted(self.edges, pixels, "right") - 1]

    def ground(self, lines: slice = slice(None)) -> np.ndarray:
        return self.coded(lines, np.arange(len(GROUND_NAMES), dtype=np.uint8))

    def detections(self, lines: slice = slice(None)) -> np.ndarray:
        return self.coded(lines, _DETECTION_CODES)

    def bands(self, height: int) -> Iterator[slice]:
        return (slice(top, min(top + height, self.lines)) for top in range(0, self.lines, height))

    def pixel_counts(self) -> dict[str, int]:
        counts = np.bincount(self.values, np.diff(self.edges), len(GROUND_NAMES))
        return dict(zip(GROUND_NAMES, map(int, counts), strict=True))

    def coded(self, lines: slice, codes: np.ndarray) -> np.ndarray:
        """Returns some lines as a plane, with each value replaced by its element of `codes`."""
        start, stop = (line * self.width for line in lines.indices(self.lines)[:2])
        first, last = np.searchsorted(self.edges, start, "right") - 1, np.searchsorted(self.edges, stop)
        lengths = np.diff(np.clip(self.edges[first : last + 1], start, stop))
        return np.repeat(codes[self.values[first:last]], lengths).reshape(-1, self.width)


def disjoint(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the indices of runs in raster order, without the empty ones or any that begins inside an earlier one."""
    order = np.argsort(starts, kind="stable")
    order = order[lengths[order] > 0]
    reached = np.maximum.accumulate((starts + lengths)[order])
    return order[starts[order] >= np.concatenate([[0], reached])[:-1]]


def infer_width(maps: Table) -> int | None:
    """Returns the width of a line, worked out from map packets that follow one another on different lines."""
    line, column, product = (maps.fields[name].astype(np.int64) for name in ("line", "column", "product_number"))
    pixels, lines = _packet_pixels(maps)[:-1] - np.diff(column), np.diff(line)
    possible = (lines > 0) & (pixels % np.maximum(lines, 1) == 0) & (pixels > lines * column.max(initial=0))
    certain = possible & (np.diff(product) == 1)  # nothing was lost between them
    votes = certain if certain.any() else possible
    if not votes.any():
        return None
    return int((pixels[votes] // lines[votes]).max())  # a lost packet can only make a line seem shorter


def lines_reached(maps: Table, width: int) -> int:
    ends = maps.fields["line"].astype(np.int64) * width + maps.fields["column"] + _packet_pixels(maps)
    return -(-int(ends.max(initial=0)) // width)


def _run_lengths(maps: Table) -> np.ndarray:
    return (maps.items["run"] & (1 << RUN_LENGTH_BITS) - 1).astype(np.int64) + 1


def _packet_pixels(maps: Table) -> np.ndarray:
    running = np.concatenate([[0], np.cumsum(_run_lengths(maps))])
    return np.diff(running[np.cumsum(maps.fields["count"], dtype=np.int64)], prepend=0)
