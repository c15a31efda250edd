"""Where one head's tiles lie, which of them touch a candidate, and how their scores combine into pixels."""

from __future__ import annotations

import math
from typing import Iterator, Mapping

import numpy as np

from flightsw.bands import Band
from flightsw.bundle import Head
from flightsw.network import NO_VERDICT
from flightsw.ring import Block, Geometry

Bands = Mapping[str, Band]


def hann_weights(span: int) -> np.ndarray:
    """Whole numbers from 1 to 64, so that no pixel of a window goes unweighted."""
    return np.array([1 + round(63 * math.sin(math.pi * (i + 0.5) / span) ** 2) for i in range(span)], np.int32)


class Lattice:
    """Cell (i, j) is the square of `stride` pixels at line i * stride and column j * stride.

    Tile (i, j) decides that cell. A window also covers `overlap` further cells down and to the right.
    Only rows with candidates are stored.
    """

    def __init__(self, head: Head, geometry: Geometry) -> None:
        self.head = head
        self._geometry = geometry
        self._overlap = head.span // head.stride - 1 if head.combiner == "window" else 0
        self._cells = -(-geometry.width // head.stride)
        self._wanted: dict[int, tuple[np.ndarray, Bands]] = {}  # by row: a flag per tile, and a calibration
        self._scores: dict[int, np.ndarray] = {}  # by row: (targets, lines, columns)
        self._weights = hann_weights((self._overlap + 1) * head.stride).reshape(-1, head.stride)[::-1]

    def want(self, block: Block, candidates: np.ndarray) -> None:
        """Notes the tiles that touch a block's candidates."""
        stride, overlap = self.head.stride, self._overlap
        for row, lines, _ in self._cell_rows(block):
            cells = np.nonzero(candidates[lines].any(0))[0] // stride
            if not len(cells):
                continue
            flags = np.zeros(self._cells + overlap, bool)
            for shift in range(overlap + 1):
                flags[shift:][cells] = True
            for tile_row in range(row - overlap, row + 1):
                earlier = self._wanted.get(tile_row)
                self._wanted[tile_row] = (flags | earlier[0], earlier[1]) if earlier else (flags, block.bands)

    def take_ready(self, end_line: int, thin: bool) -> Iterator[tuple[np.ndarray, np.ndarray, Bands]]:
        """The rows and columns of the wanted tiles that end by `end_line`, in groups of one calibration."""
        head = self.head
        groups: dict[int, tuple[list[np.ndarray], list[np.ndarray], Bands]] = {}
        for row in sorted(self._wanted):
            if row * head.stride + head.span - head.halo > end_line:
                break
            flags, bands = self._wanted.pop(row)
            columns = flags.nonzero()[0].astype(np.int32) - self._overlap
            if thin and self._overlap:
                columns = columns[(columns | row) % 2 == 0]
            group = groups.setdefault(id(bands), ([], [], bands))
            group[0].append(np.full(len(columns), row, np.int32))
            group[1].append(columns)
        for rows_by_row, columns_by_row, bands in groups.values():
            yield np.concatenate(rows_by_row), np.concatenate(columns_by_row), bands

    def store(self, rows: np.ndarray, columns: np.ndarray, scores: list[np.ndarray]) -> None:
        side = scores[0].shape[1]
        edges = [0, *((rows[1:] != rows[:-1]).nonzero()[0] + 1).tolist(), len(rows)]
        for start, stop in zip(edges, edges[1:]):
            row = int(rows[start])
            if row not in self._scores:
                shape = (len(scores), side, (self._cells + self._overlap) * side)
                self._scores[row] = np.full(shape, NO_VERDICT, np.uint8)
            for plane, score in zip(self._scores[row], scores):
                tiles = plane.reshape(side, -1, side).swapaxes(0, 1)
                tiles[columns[start:stop] + self._overlap] = score[start:stop]

    def combine(self, block: Block, target: int) -> np.ndarray:
        """A target's score at each of the block's candidates, and NO_VERDICT where no tile gave one."""
        plane = np.full(block.ground.shape, NO_VERDICT, np.uint8)
        for row, lines, within in self._cell_rows(block):
            if self.head.combiner == "window":
                self._blend(row, within, target, plane[lines])
            elif row in self._scores:
                scores = self._scores[row][target, within]
                plane[lines, : scores.shape[1]] = scores
        return plane

    def forget(self, end_line: int) -> None:
        for row in [row for row in self._scores if (row + self._overlap + 1) * self.head.stride <= end_line]:
            del self._scores[row]

    def _blend(self, row: int, within: slice, target: int, out: np.ndarray) -> None:
        """The Hann-weighted mean of the windows over each pixel, in integers, in the cells under scored windows."""
        overlap = self._overlap
        grid = np.full((overlap + 1, self._cells + overlap), NO_VERDICT, np.int32)
        for index, tile_row in enumerate(range(row - overlap, row + 1)):
            if tile_row in self._scores:
                grid[index] = self._scores[tile_row][target, 0]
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
