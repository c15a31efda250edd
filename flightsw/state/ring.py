"""The only copy of the counts: a ring of the last few blocks of lines."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Sequence

import numpy as np

from flightsw.bundle import Head
from flightsw.gate.planes import Planes, Survey
from flightsw.state.block import Block
from flightsw.state.sensor import LOOK_BACK_LINES

#: The usual steps between launching a call and committing its result. Workers run meanwhile.
CALL_DEPTH = 2
#: However small the tiles, the health monitor must find a fault before its first line is judged. So the lag is at
#: least the first of these, and the monitor has seen the second below a block's last line.
_LEAST_LAG_LINES, _MONITORED_LINES = 64, 32


@dataclass(frozen=True)
class Geometry:
    """The ring's size and the pipeline's depth, which follow from the swath and the heads' lattices."""

    width: int
    block_lines: int
    lag: int  # steps from reading a block to packetising it
    blocks: int
    call_depth: int

    @classmethod
    def of(
        cls,
        width: int,
        block_lines: int,
        heads: Sequence[Head],
        call_depth: int = CALL_DEPTH,
        await_monitor: bool = True,
    ) -> Geometry:
        """The ring keeps all that a tile in flight reads, and the block above the one being packetised."""
        lag, blocks = 2, 3
        if await_monitor:
            lag = max(math.ceil(_LEAST_LAG_LINES / block_lines), 2 + math.ceil(_MONITORED_LINES / block_lines))
        for head in heads:
            reach = head.span - head.halo  # from a tile's lattice line to its last
            for top in range(0, head.stride * block_lines, head.stride):  # every phase against the blocks
                committed = (top + reach - 1) // block_lines + 1 + call_depth
                lag = max(lag, committed - top // block_lines)
                blocks = max(blocks, committed - (top - head.halo) // block_lines)
        return cls(width, block_lines, lag, max(blocks, lag + 1), call_depth)

    @property
    def lines(self) -> int:
        return self.blocks * self.block_lines

    def takes_strips(self, strip_lines: int) -> bool:
        """Whether strips of that height, with no band to spare, are read straight into the ring."""
        return self.block_lines % strip_lines == 0

    @property
    def history(self) -> int:
        """Enough steps to rebuild everything that is in flight, from an empty pipeline."""
        return 2 * self.blocks + 4 + LOOK_BACK_LINES // self.block_lines


class Ring:
    """Its counts are (lines, bands, width), as a strip's are. Its lines wrap round, and start out as fill."""

    def __init__(self, geometry: Geometry, roles: Sequence[str]) -> None:
        self.geometry = geometry
        self.roles = tuple(roles)
        self.counts = np.zeros((geometry.lines, len(roles), geometry.width), np.uint16)

    def block(self, first_line: int) -> np.ndarray:
        """Returns a view of the block that starts at that line of the pass."""
        slot = first_line % len(self.counts)
        return self.counts[slot : slot + self.geometry.block_lines]

    def planes(self, block: Block, survey: Survey | None = None) -> Planes:
        """Returns what a gate reads of a block."""
        slot = block.first_line % len(self.counts)
        return Planes(self.counts, self.roles, block.bands, slot, self.geometry.block_lines, block.night, survey)
