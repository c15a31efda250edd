"""Lets the fire gate bear witness against an element.

The gate takes a second band off the hottest one, so over rough ground it sees a fault that no band shows alone. A
candidate that is one column wide, with nothing spread into the columns beside it, is what such a fault would make.
"""

from __future__ import annotations

from typing import Iterator

import numpy as np
from zlib_ng.zlib_ng import crc32

from flightsw.base.runs import Runs
from flightsw.gate.mask_kernel import SLAB_LINES
from flightsw.pipeline.conditioning.health.outliers import Witness
from flightsw.state.block import Block
from flightsw.state.ring import Ring

#: A band that shows fire, the one that shares its ground and by how much, and a rise that real ground seldom has.
#: In coarse thermal bands real fires are lone pixels too, so those bear no such witness.
_HOT, _SECOND, _SHARE, _LEAST_RISE = "swir2", "swir1", 0.9, 0.045
_AROUND = np.arange(-2, 3)
#: The least part of a real source's rise that spreads, or that shows in the second band.
_SPREAD, _GLOW, _BEYOND_CHANCE = 0.1, 0.03, 3
_MOST_IN_A_BLOCK = 256


def lone_candidates(ring: Ring, block: Block, candidates: Runs) -> Iterator[Witness]:
    lines, columns, lengths = candidates.table()
    lone = (lengths == 1) & (columns >= 2) & (columns < ring.geometry.width - 2)
    lines, columns = lines[lone, None], columns[lone, None] + _AROUND
    if not (lone.any() and {_HOT, _SECOND} <= {*ring.roles}):
        return
    band, counts = ring.roles.index(_HOT), ring.block(block.first_line)
    own, second = (block.bands[role].values(counts[lines, ring.roles.index(role), columns]) for role in (_HOT, _SECOND))
    heat = own - _SHARE * second
    rise = heat[:, 2] - np.maximum(heat[:, 1], heat[:, 3])
    spread = (heat[:, 1] + heat[:, 3] - heat[:, 0] - heat[:, 4]) / 2
    glow = second[:, 2] - (second[:, 1] + second[:, 3]) / 2
    texture = np.abs(second[:, [0, 3]] - second[:, [1, 4]]).mean(1)
    in_that_band = 2 * own[:, 2] - own[:, 1] - own[:, 3] > rise
    by_slab: dict[tuple[int, int], list[int]] = {}
    for index in np.flatnonzero((rise > _LEAST_RISE) & in_that_band & np.isfinite(spread))[:_MOST_IN_A_BLOCK].tolist():
        by_slab.setdefault((int(columns[index, 2]), int(lines[index, 0]) // SLAB_LINES), []).append(index)
    for (column, slab), chosen in by_slab.items():
        rows, mean_rise = lines[chosen, 0].tolist(), rise[chosen].mean()
        least_glow = max(_GLOW * mean_rise, _BEYOND_CHANCE * texture[chosen].mean() / len(chosen) ** 0.5)
        real = spread[chosen].mean() > _SPREAD * mean_rise or glow[chosen].mean() > least_glow
        prints = tuple(crc32(counts[row, band, column - 2 : column].tobytes()) for row in rows[:2])
        raised = sum(1 << row % SLAB_LINES for row in rows)
        yield Witness(band, column, column + 1, slab * SLAB_LINES, raised, 0, True, bool(real), prints)
