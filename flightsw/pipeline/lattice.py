"""Where one head's tiles lie, which of them touch a candidate, and how their scores combine into pixels."""

from __future__ import annotations

import itertools
import math
from typing import Iterator, Mapping

import numpy as np

from flightsw.bands import Band
from flightsw.bundle import Head
from flightsw.inference.model import NO_VERDICT
from flightsw.state.block import Block
from flightsw.state.ring import CALL_DEPTH, Geometry

Bands = Mapping[str, Band]


def hann_weights(span: int) -> np.ndarray:
    """Whole numbers from 1 to 64, so that no pixel of a window goes unweighted."""
    return np.array([1 + round(63 * math.sin(math.pi * (i + 0.5) / span) ** 2) for i in range(span)], np.int32)


class Lattice:
    """Cell (i, j) is the square of `stride` pixels at line i * stride and column j * stride.

    Tile (i, j) decides that cell. A window also covers `overlap` further cells down and to the right.
    Wanted tiles and scores are rings of rows, each just deep enough for the rows that are in play.
    """

    def __init__(self, head: Head, geometry: Geometry) -> None:
        self.head = head
        self._overlap = overlap = head.span // head.stride - 1 if head.combiner == "window" else 0
        side = head.stride if head.combiner == "segment" else 1  # of a tile's scores
        self._cells = -(-geometry.width // head.stride)
        waiting_rows = (head.span + geometry.block_lines) // head.stride + 2
        self._wanted = np.zeros((waiting_rows, self._cells + overlap), bool)
        self._calibrations: dict[int, Bands] = {}  # of each row that has a wanted tile
        scored_rows = (geometry.lag - CALL_DEPTH) * geometry.block_lines // head.stride + overlap + 2
        columns = self._cells + overlap if head.combiner == "window" else -(-geometry.pitch // side) * side
        self._scores = np.full((len(head.targets), scored_rows, side, columns), NO_VERDICT, np.uint8)
        self._weights = hann_weights((overlap + 1) * head.stride).reshape(-1, head.stride)[::-1]

    def want(self, block: Block, candidates: np.ndarray) -> None:
        """Notes the tiles that touch a block's candidates."""
        stride, overlap = self.head.stride, self._overlap
        if stride == 1:
            cells = candidates[:, : self._cells]
        else:
            by_row = np.array([candidates[lines].any(0) for _, lines, _ in self._cell_rows(block)])
            rows, columns = _positions(by_row)
            cells = np.zeros((len(by_row), self._cells), bool)
            cells[rows, columns // stride] = True
        tiles = np.zeros((len(cells) + overlap, self._cells + overlap), bool)
        for down, across in itertools.product(range(overlap + 1), repeat=2):
            tiles[down : down + len(cells), across : across + self._cells] |= cells
        tile_rows = np.arange(len(tiles)) + (block.first_line // stride - overlap)
        self._wanted[tile_rows % len(self._wanted)] |= tiles
        for row in tile_rows[tiles.any(1)].tolist():
            self._calibrations.setdefault(row, block.bands)

    def take_ready(self, end_line: int, thin: bool) -> Iterator[tuple[np.ndarray, np.ndarray, Bands]]:
        """The rows and columns of the wanted tiles that end by `end_line`, in groups of one calibration."""
        last_row = (end_line - self.head.span + self.head.halo) // self.head.stride
        groups: dict[int, tuple[list[int], Bands]] = {}
        for row in sorted(row for row in self._calibrations if row <= last_row):
            bands = self._calibrations.pop(row)
            groups.setdefault(id(bands), ([], bands))[0].append(row)
        for group, bands in groups.values():
            rows = np.array(group, np.int32)
            slots = rows % len(self._wanted)
            which, columns = _positions(self._wanted[slots])
            self._wanted[slots] = False
            rows, columns = rows[which], columns - self._overlap
            if thin and self._overlap:
                even = (columns | rows) % 2 == 0
                rows, columns = rows[even], columns[even]
            yield rows, columns, bands

    def store(self, rows: np.ndarray, columns: np.ndarray, scores: list[np.ndarray]) -> None:
        _, depth, side, width = self._scores.shape
        lines = (rows % depth * side)[:, None] + np.arange(side)
        places = lines * (width // side) + (columns + self._overlap)[:, None]
        tile_line = f"V{side}"  # opaque items scatter fastest
        for plane, score in zip(self._scores, scores):
            plane.reshape(-1).view(tile_line)[places.reshape(-1)] = score.reshape(-1).view(tile_line)

    def combine(self, block: Block, target: int) -> np.ndarray:
        """A target's score at each of the block's candidates, and NO_VERDICT where no tile gave one."""
        lines, pitch = block.ground.shape
        if self.head.combiner != "window":
            ring = self._scores[target].reshape(-1, self._scores.shape[-1])
            return ring[np.arange(block.first_line, block.first_line + lines) % len(ring), :pitch]
        plane = np.full((lines, pitch), NO_VERDICT, np.uint8)
        for row, part, within in self._cell_rows(block):
            self._blend(row, within, target, plane[part])
        return plane

    def forget(self, block: Block) -> None:
        """Frees the rows whose last line lies in the block."""
        first, end = (line // self.head.stride for line in (block.first_line, block.first_line + block.lines))
        self._scores[:, (np.arange(first, end) - self._overlap) % self._scores.shape[1]] = NO_VERDICT

    def _blend(self, row: int, within: slice, target: int, out: np.ndarray) -> None:
        """The Hann-weighted mean of the windows over each pixel, in integers, in the cells under scored windows."""
        overlap = self._overlap
        grid = self._scores[target, np.arange(row - overlap, row + 1) % self._scores.shape[1], 0].astype(np.int32)
        windows = np.lib.stride_tricks.sliding_window_view(grid, overlap + 1, 1).swapaxes(0, 1)
        scored = windows != NO_VERDICT
        cells = np.flatnonzero(scored.any((1, 2)))
        tiles = out[:, : self._cells * self.head.stride].reshape(len(out), self._cells, -1).swapaxes(0, 1)
        down, across = self._weights[:, within].T.astype(float), self._weights.astype(float)
        for part in np.array_split(cells, 1 + len(cells) * tiles[0].size // 32768):
            # Sums of small whole numbers are exact in float64, in any order, and quicker than in integers.
            weight = down @ scored[part] @ across
            tiles[part] = (down @ (windows[part] * scored[part]) @ across / weight).astype(np.uint8)

    def _cell_rows(self, block: Block) -> Iterator[tuple[int, slice, slice]]:
        """Each row of cells that meets the block, with its lines in the block's terms and in its own."""
        stride, first = self.head.stride, block.first_line
        end = first + block.lines
        for row in range(first // stride, -(-end // stride)):
            start, stop = max(row * stride, first), min((row + 1) * stride, end)
            yield row, slice(start - first, stop - first), slice(start - row * stride, stop - row * stride)


def _positions(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.nonzero, which is several times slower on a plane than on a line."""
    flat = np.flatnonzero(mask).astype(np.int32)
    rows = flat // mask.shape[1]
    return rows, flat - rows * mask.shape[1]
