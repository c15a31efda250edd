"""The only copy of the counts: a ring of the last few blocks of lines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np

from flightsw.bundle import Head
from flightsw.gate.planes import Planes
from flightsw.state.block import Block

#: Steps between launching a call and committing its result. Workers run meanwhile.
CALL_DEPTH = 2
_LANDING_WIDTH = 2048  # narrower lines are quicker to copy than to read one by one


@dataclass(frozen=True)
class Geometry:
    """The ring's size and the pipeline's depth, which follow from the swath and the heads' lattices."""

    width: int
    block_lines: int
    pitch: int  # the width, then fill up to a multiple of 16
    lag: int  # steps from reading a block to packetising it
    blocks: int

    @classmethod
    def of(cls, width: int, block_lines: int, heads: Sequence[Head]) -> Geometry:
        """The ring keeps all that a tile in flight reads, and the block above the one being packetised."""
        lag, blocks = 2, 3
        for head in heads:
            reach = head.span - head.halo  # from a tile's lattice line to its last
            for top in range(0, head.stride * block_lines, head.stride):  # every phase against the blocks
                committed = (top + reach - 1) // block_lines + 1 + CALL_DEPTH
                lag = max(lag, committed - top // block_lines)
                blocks = max(blocks, committed - (top - head.halo) // block_lines)
        return cls(width, block_lines, -(-(width + 1) // 16) * 16, lag, max(blocks, lag + 1))

    @property
    def lines(self) -> int:
        return self.blocks * self.block_lines

    def takes_strips(self, strip_lines: int) -> bool:
        """Whether strips of that height, with no band to spare, are read straight into the ring."""
        return self.width >= _LANDING_WIDTH and self.block_lines % strip_lines == 0

    def scored_rows(self, head: Head) -> int:
        """The most rows of a head's tiles whose scores are needed at once: from the block judged to the last commit."""
        overlap = head.span // head.stride - 1 if head.combiner == "window" else 0
        ahead = (self.lag - CALL_DEPTH) * self.block_lines - head.span + head.halo
        firsts = range(0, head.stride * self.block_lines, self.block_lines)  # every phase against the blocks
        return max((first + ahead) // head.stride - first // head.stride for first in firsts) + 1 + overlap

    @property
    def history(self) -> int:
        """Enough steps to rebuild everything that is in flight, from an empty pipeline."""
        return 2 * self.blocks + 4


class Ring:
    """Indexed by absolute line. Whatever lies outside the image reads as fill."""

    def __init__(self, geometry: Geometry, roles: Sequence[str]) -> None:
        self.geometry = geometry
        self.roles = tuple(roles)
        self.counts = np.zeros((len(roles), geometry.lines, geometry.pitch), np.uint16)  # lines wrap round
        self.arriving = range(0)  # the lines of the block that is being read

    def landing(self, first_line: int, shape: tuple[int, ...]) -> np.ndarray | None:
        """Returns the place of a strip (lines, bands, width), if it is worth reading there and may be, as it lies."""
        lines, bands, width = shape
        fits = first_line in self.arriving and first_line + lines - 1 in self.arriving and bands == len(self.roles)
        if not fits or width < _LANDING_WIDTH:
            return None
        slot = first_line % self.counts.shape[1]
        return self.counts[:, slot : slot + lines, :width].transpose(1, 0, 2)

    def block(self, first_line: int) -> np.ndarray:
        """A view shaped (bands, block_lines, pitch)."""
        slot = first_line % self.counts.shape[1]
        return self.counts[:, slot : slot + self.geometry.block_lines]

    def plane(self, role: str, block: Block, margin: int = 0) -> np.ndarray:
        """A block's counts with `margin` lines on both sides: a view, unless those wrap round the ring."""
        counts = self.counts[self.roles.index(role)]
        start = (block.first_line - margin) % len(counts)
        stop = start + self.geometry.block_lines + 2 * margin
        return counts[start:stop] if stop <= len(counts) else counts.take(np.arange(start, stop), 0, mode="wrap")

    def planes(self, block: Block) -> Planes:
        """What a gate reads, for masks of the block."""
        return Planes(self.counts, self.roles, block.bands, block.first_line % self.counts.shape[1], block.night)
