"""Lets the fire gate bear witness against an element.

The gate takes a second band off the hottest one, so over rough ground it sees a fault that no band shows alone. A
candidate that is one column wide, with nothing spread into the columns beside it, is what such a fault would make.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

from flightsw.base.runs import Runs
from flightsw.gate.mask_kernel import SLAB_LINES
from flightsw.pipeline.conditioning.health.lone_kernel import find_lone
from flightsw.pipeline.conditioning.health.outliers import Witness
from flightsw.state.block import Block
from flightsw.state.ring import Ring

#: A band that shows fire, and one that shares its ground. In coarse thermal bands real fires are lone pixels too, so
#: those bear no such witness.
_ROLES = ("swir2", "swir1")
#: The least part of a real source's rise that spreads, or that shows in the second band.
_SPREAD, _GLOW, _BEYOND_CHANCE = 0.1, 0.03, 3


class LonePixel(NamedTuple):
    line: int
    column: int
    rise: float  # over the higher of its neighbours
    spread: float  # of those neighbours over the next ones out
    glow: float  # its rise in the second band
    texture: float  # the steps of the ground beside it, in the second band
    print: int  # of the ground beside it


def lone_candidates(ring: Ring, block: Block, candidates: Runs) -> Iterator[Witness]:
    if not all(role in ring.roles for role in _ROLES):
        return
    bands, scales = tuple(map(ring.roles.index, _ROLES)), tuple(block.bands[role].scale for role in _ROLES)
    by_slab: dict[tuple[int, int], list[LonePixel]] = {}
    for pixel in map(LonePixel._make, find_lone(ring.block(block.first_line), candidates.edges, bands, scales)):
        by_slab.setdefault((pixel.column, pixel.line // SLAB_LINES), []).append(pixel)
    for (column, slab), pixels in by_slab.items():
        lines, _, rises, spreads, glows, textures, prints = zip(*pixels)
        least_glow = max(_GLOW * sum(rises), _BEYOND_CHANCE * sum(textures) / len(pixels) ** 0.5)
        real = sum(spreads) > _SPREAD * sum(rises) or sum(glows) > least_glow
        raised = sum(1 << line % SLAB_LINES for line in lines)
        yield Witness(bands[0], column, column + 1, slab * SLAB_LINES, raised, 0, True, real, prints[:2])
