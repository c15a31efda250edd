"""Where one head's tiles lie, which of them touch a candidate, and how their scores combine into pixels."""

from __future__ import annotations

import math
from typing import Iterator, Mapping, NamedTuple

import numpy as np

from flightsw.bands import Band
from flightsw.bundle import Head
from flightsw.inference.model import NO_VERDICT
from flightsw.pipeline import lattice_kernel as kernel
from flightsw.state.block import Block
from flightsw.state.ring import Geometry

Bands = Mapping[str, Band]
_TAKEN_AT_ONCE = 1 << 15  # lattice points, to keep the list of a pixel head's tiles small


class Scores(NamedTuple):
    """One target's scores in a block."""

    percent: np.ndarray  # at each candidate; NO_VERDICT where no tile gave one
    partial: np.ndarray | None = None  # where only some of the windows that were wanted gave theirs
    thinned: bool = False  # windows here were dropped to hold a budget


def hann_weights(span: int) -> np.ndarray:
    """Whole numbers from 1 to 64, so that no pixel of a window goes unweighted."""
    return np.array([1 + round(63 * math.sin(math.pi * (i + 0.5) / span) ** 2) for i in range(span)], np.intc)


class Lattice:
    """Cell (i, j) is the square of `stride` pixels at line i * stride and column j * stride.

    Tile (i, j) decides that cell. A window also covers `overlap` further cells down and to the right.
    Wanted tiles and scores are rings of rows, each just deep enough for the rows that are in play.
    """

    def __init__(self, head: Head, geometry: Geometry) -> None:
        self.head = head
        self.roles = {role for channel in head.channels for role in channel.roles}
        self._overlap = overlap = head.span // head.stride - 1 if head.combiner == "window" else 0
        self._side = side = head.stride if head.combiner == "segment" else 1  # of a tile's scores
        cells = -(-geometry.width // head.stride)
        waiting_rows = (head.span + geometry.block_lines) // head.stride + 2
        self._wanted = np.zeros((waiting_rows, cells + overlap), bool)
        self._calibrations: dict[int, Bands] = {}  # of each row that has a wanted tile
        scored_rows = geometry.scored_rows(head)
        columns = cells + overlap if head.combiner == "window" else -(-geometry.pitch // side) * side
        self._scores = np.full((len(head.targets), scored_rows, side, columns), NO_VERDICT, np.uint8)
        self._score_lines = self._scores.reshape(len(head.targets), -1, columns)
        self._weights = hann_weights(head.span)
        self._thinned_rows: set[int] = set()

    def want(self, block: Block, label: str, candidates: np.ndarray) -> None:
        """Notes the tiles that touch a block's candidates for a label."""
        stride, overlap = self.head.stride, self._overlap
        touched = bytearray(block.lines // stride + 2 + overlap)
        step = self._step(block, label)
        kernel.want_tiles(candidates[: block.lines], block.first_line, stride, overlap, step, self._wanted, touched)
        for row, gained in enumerate(touched, block.first_line // stride - overlap):
            if gained:
                self._calibrations.setdefault(row, block.bands)

    def take_ready(self, end_line: int, thin: bool) -> Iterator[tuple[np.ndarray, np.ndarray, Bands]]:
        """The rows and columns of the wanted tiles that end by `end_line`, in groups of one calibration."""
        last_row = (end_line - self.head.span + self.head.halo) // self.head.stride
        groups: dict[int, tuple[list[int], Bands]] = {}
        for row in sorted(row for row in self._calibrations if row <= last_row):
            bands = self._calibrations.pop(row)
            groups.setdefault(id(bands), ([], bands))[0].append(row)
        for group, bands in groups.values():
            rows, columns = self._take(group)
            if thin and self._overlap:
                even = (columns | rows) % 2 == 0
                self._thinned_rows.update(rows[~even].tolist())
                rows, columns = rows[even], columns[even]
            yield rows, columns, bands

    def _take(self, rows: list[int]) -> np.ndarray:
        size = min(max(_TAKEN_AT_ONCE // self._wanted.shape[1], 1), len(rows))
        tiles, parts = np.empty((2, size * self._wanted.shape[1]), np.intc), []
        for start in range(0, len(rows), size):
            count = kernel.take_tiles(self._wanted, np.array(rows[start : start + size], np.intc), self._overlap, tiles)
            parts.append(tiles[:, :count].copy())
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)

    def store(self, rows: np.ndarray, columns: np.ndarray, scores: list[np.ndarray]) -> None:
        """Takes each target's scores for those tiles, as `HeadModel.scores` gives them."""
        for plane, tiles in zip(self._score_lines, scores):
            kernel.store_scores(tiles, rows, columns, self._overlap, self._side // tiles.shape[1], plane)

    def combine(self, block: Block, target: int, candidates: np.ndarray) -> Scores:
        ring, stride = self._score_lines[target], self.head.stride
        lines, pitch = candidates.shape
        if self.head.combiner != "window":
            start = block.first_line % len(ring)
            parts = ring[start : start + lines, :pitch], ring[: max(start + lines - len(ring), 0), :pitch]
            return Scores(np.concatenate(parts))
        percent, partial = np.full((lines, pitch), NO_VERDICT, np.uint8), np.zeros((lines, pitch), bool)
        step = self._step(block, self.head.targets[target].label)
        if not kernel.blend_windows(ring, self._weights, stride, step, block.first_line, candidates, percent, partial):
            return Scores(percent)
        return Scores(percent, partial, any(row * stride < block.first_line + lines for row in self._thinned_rows))

    def forget(self, block: Block) -> None:
        """Frees the rows whose last line lies in the block."""
        stride, depth = self.head.stride, self._scores.shape[1]
        first, end = (line // stride - self._overlap for line in (block.first_line, block.first_line + block.lines))
        self._scores[:, first % depth : first % depth + end - first] = NO_VERDICT
        self._scores[:, : max(first % depth + end - first - depth, 0)] = NO_VERDICT
        if self._thinned_rows:
            self._thinned_rows -= set(range(first, end))

    def decided_with(self, span: range) -> range:
        """Returns the lines or columns that are decided by the tiles that read any of those in `span`."""
        head = self.head
        first = -(-(span.start + 1 - head.span + head.halo) // head.stride)
        last = (span.stop - 1 + head.halo) // head.stride
        return range(first * head.stride, (last + 1 + self._overlap) * head.stride)

    def _step(self, block: Block, label: str) -> int:
        """A gate's `window_step`, but never so wide that windows leave gaps."""
        return min(block.gates[label].spec.window_step, self._overlap + 1) if label in block.gates else 1
