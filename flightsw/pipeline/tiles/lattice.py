"""Where one head's tiles lie, which of them touch a candidate, and how their scores combine into pixels."""

from __future__ import annotations

import math
from collections import deque
from typing import Iterator, Mapping, NamedTuple

import numpy as np

from flightsw.bands import Band
from flightsw.base.runs import NOWHERE, Runs
from flightsw.bundle import Head
from flightsw.inference.model import NO_VERDICT
from flightsw.pipeline.tiles import lattice_kernel as kernel
from flightsw.state.block import Block

Bands = Mapping[str, Band]
_NO_TILES = np.empty((0, 2), np.intc), np.empty((0, 1, 1), np.uint8)


class Scores(NamedTuple):
    """One label's scores in a block."""

    candidates: Runs
    percent: np.ndarray  # for each candidate, in raster order; NO_VERDICT where no tile gave one
    partial: Runs = NOWHERE  # where some of a pixel's windows gave no score
    thinned: bool = False  # windows here were dropped to hold a budget

    def between(self, low: int, high: int) -> Runs:
        """Returns the candidates that score from `low` to `high`."""
        return Runs.from_edges(kernel.select(self.candidates.edges, self.percent, low, high))

    def highest(self, parts: Runs) -> np.ndarray:
        """Returns the highest score in each of some runs of candidates."""
        peaks = np.empty(len(parts), np.uint8)
        kernel.highest(self.candidates.edges, self.percent, parts.edges, peaks)
        return peaks


class _Wanted(NamedTuple):
    """Tiles that wait for their last line. Their rows count from `first_row`, and their columns from -overlap."""

    first_row: int
    tiles: Runs
    bands: Bands


class _Scored(NamedTuple):
    places: np.ndarray  # each tile's row and column
    scores: np.ndarray  # by target, and then by tile
    rows: range

    def on_rows(self, first: int, end: int, target: int) -> tuple[np.ndarray, np.ndarray]:
        start, stop = self.places[:, 0].searchsorted((first, end))
        return self.places[start:stop], self.scores[target, start:stop]


def hann_weights(span: int) -> np.ndarray:
    """Whole numbers from 1 to 64, so that no pixel of a window goes unweighted."""
    return np.array([1 + round(63 * math.sin(math.pi * (i + 0.5) / span) ** 2) for i in range(span)], np.intc)


class Lattice:
    """Cell (i, j) is the square of `stride` pixels at line i * stride and column j * stride.

    Tile (i, j) decides that cell. A window also covers `overlap` further cells down and to the right.
    """

    def __init__(self, head: Head, width: int) -> None:
        self.head = head
        self.roles = {role for channel in head.channels for role in channel.roles}
        self._width, self._weights = width, hann_weights(head.span)
        self._overlap = head.span // head.stride - 1 if head.combiner == "window" else 0
        self._wanted: list[_Wanted] = []
        self._scored: deque[_Scored] = deque()
        self._thinned_rows: set[int] = set()

    def want(self, block: Block, candidates: Runs, window_step: int = 1) -> None:
        """Notes the tiles that touch some of a block's pixels. Each row of tiles keeps its first calibration."""
        stride, overlap = self.head.stride, self._overlap
        first_row, tiles = block.first_line // stride, candidates.moved(block.first_line % stride).cells(stride, stride)
        if overlap:
            tiles = self._windows_over(tiles, first_row, self._step(window_step))
        for index, earlier in enumerate(self._wanted):
            moved = tiles.moved(first_row - earlier.first_row)
            shared = moved if earlier.bands is block.bands else moved.on_lines(-overlap, earlier.tiles.line_range.stop)
            self._wanted[index] = earlier._replace(tiles=earlier.tiles | shared)
            tiles = (moved - shared).moved(earlier.first_row - first_row)
        if tiles:
            self._wanted.append(_Wanted(first_row, tiles, block.bands))

    def take_ready(self, end_line: int, thin: bool) -> Iterator[tuple[np.ndarray, Bands]]:
        """Yields the places of the wanted tiles that end by `end_line`, in groups of one calibration."""
        end_row = (end_line - self.head.span + self.head.halo) // self.head.stride + 1
        wanted, self._wanted = self._wanted, []
        for first_row, tiles, bands in wanted:
            ready = tiles.on_lines(tiles.line_range.start, end_row - first_row)
            if waiting := tiles - ready:
                top = waiting.line_range.start
                self._wanted.append(_Wanted(first_row + top, waiting.moved(-top), bands))
            places = ready.points(first_row, -self._overlap)
            if thin and self._overlap:
                even = ~(places % 2).any(1)
                self._thinned_rows.update(places[~even, 0].tolist())
                places = places[even]
            if len(places):
                yield places, bands

    def store(self, places: np.ndarray, scores: np.ndarray) -> None:
        """Takes the scores of the next tiles in raster order."""
        self._scored.append(_Scored(places, scores, range(places.item(0, 0), places.item(-1, 0) + 1)))

    def scores(self, block: Block, target: int, candidates: Runs, window_step: int = 1) -> Scores:
        """Returns the scores of some of a block's pixels, whose tiles have all been stored or have failed."""
        stride, percent, lines = self.head.stride, np.empty(candidates.pixels, np.uint8), candidates.line_range
        first_row = (block.first_line + lines.start) // stride - self._overlap
        end_row = (block.first_line + lines.stop - 1) // stride + 1
        near = [
            part.on_rows(first_row, end_row, target)
            for part in self._scored
            if part.rows.start < end_row and part.rows.stop > first_row
        ]
        places, tiles = map(np.concatenate, zip(*near)) if near[1:] else near[0] if near else _NO_TILES
        if self.head.combiner != "window":
            kernel.read_tiles(candidates.edges, block.first_line, places, tiles, stride, percent)
            return Scores(candidates, percent)
        partial, step = np.empty_like(percent), self._step(window_step)
        kernel.blend_windows(
            candidates.edges, block.first_line, places, tiles, self._weights, stride, step, percent, partial
        )
        lacking = Scores(candidates, partial).between(1, NO_VERDICT - 1)
        return Scores(candidates, percent, lacking, bool(lacking) and any(row < end_row for row in self._thinned_rows))

    def forget(self, end_line: int) -> None:
        """Frees the tiles that decide nothing from that line on."""
        first_row = end_line // self.head.stride - self._overlap
        while self._scored and self._scored[0].rows.stop <= first_row:
            self._scored.popleft()
        if self._thinned_rows:
            self._thinned_rows = {row for row in self._thinned_rows if row >= first_row}

    def decided_with(self, pixels: Runs, first_line: int) -> Runs:
        """Returns the pixels that are decided by the tiles that read any of those, with lines from `first_line`."""
        head, phase = self.head, first_line % self.head.stride
        cells = pixels.moved(phase).widened(head.halo, head.halo, self._width).deepened(head.halo, head.halo)
        cells = cells.cells(head.stride, head.stride).grown(self._overlap, self._width)
        return cells.enlarged(head.stride, head.stride).moved(-phase)

    def _windows_over(self, cells: Runs, first_row: int, step: int) -> Runs:
        """Returns the windows that cover any of those cells, on every `step`-th row and column of the lattice."""
        overlap, columns = self._overlap, -(-self._width // self.head.stride) + self._overlap
        windows = cells.widened(0, overlap, columns).deepened(overlap, 0)
        if step == 1:
            return windows
        rows = windows.line_range
        on_grid = np.zeros((len(rows), columns), bool)
        on_grid[-(first_row + rows.start) % step :: step, overlap % step :: step] = True
        return windows & Runs.from_mask(on_grid).moved(rows.start)

    def _step(self, window_step: int) -> int:
        """A gate's `window_step`, but never so wide that windows leave gaps."""
        return min(window_step, self._overlap + 1)
