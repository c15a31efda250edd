"""Finds bands that are out of register: their detail matches the next band's, but only when it is displaced."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from flightsw.bands import OPTICAL_ROLES
from flightsw.pipeline.conditioning.health.register_kernel import agreement, detail
from flightsw.protocol.packets import Fault
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.sensor import HealthState, Outage

#: Bands that share their fine detail, in order of wavelength.
_FAMILIES = (OPTICAL_ROLES, ("t4", "t11"))
_PATCHES, _PATCH_COLUMNS, _MOST_PATCH_LINES = 4, 64, 80
_MOST_COLUMNS = 5
#: Pixels by which two bands may lie apart, as in real products. A fire gate subtracts one of a pair from the other.
_LET_PASS, _LET_PASS_FOR_FIRE, _FIRE_PAIRS = 2, 1, (("swir1", "swir2"), ("t4", "t11"))
#: Agreements, in standard deviations of chance: the least that is a match, and one that needs no search for a better.
_MATCH, _SURE = 12.0, 20.0
_CLOUD = 0.21  # the reflectance, in the shortest band, from which a pixel may be cloud


class Register:
    """It looks just before the first block is judged, and then ever less often.

    Cloud moves between one band's look and the next, so bright patches are left out, and one patch that is in register
    clears a pair of bands.
    """

    def __init__(self, ring: Ring, state: HealthState) -> None:
        self._ring, self._own, geometry = ring, state, ring.geometry
        self._families = [[role for role in family if role in ring.roles] for family in _FAMILIES]
        self._lines = min(geometry.lag * geometry.block_lines, _MOST_PATCH_LINES)
        patches = min(geometry.width // _PATCH_COLUMNS, _PATCHES)
        spare = geometry.width - patches * _PATCH_COLUMNS
        self._lefts = [index * _PATCH_COLUMNS + spare * (index + 1) // (patches + 1) for index in range(patches)]
        self._searches = 0

    def take_searches(self) -> int:
        """Returns the lines of patch that have been searched for a displacement since the last call."""
        searches, self._searches = self._searches, 0
        return searches

    def find(self, block: Block) -> Iterator[Outage]:
        own, geometry, end_line = self._own, self._ring.geometry, block.first_line + block.lines
        looks, part = divmod(block.first_line // geometry.block_lines + 1, geometry.lag)
        due = not part and (not looks & looks - 1 or not looks % 32) and end_line >= self._lines
        if due and not block.night:
            own.displaced = tuple(role for roles in self._families for role in self._displaced(roles, block))
        for role in own.displaced:
            first_line = max(end_line - geometry.lag * geometry.block_lines, 0)
            yield Outage(role, Fault.OUT_OF_REGISTER, first_line, end_line, block.first_line, may_be_fire=True)

    def _displaced(self, roles: list[str], block: Block) -> list[str]:
        """Returns the bands that lie apart from most. Where the ground shows nothing, the last finding stands."""
        counts, top = self._ring.counts, block.first_line + block.lines - self._lines
        lefts = [left for left in self._lefts if len(roles) > 1 and not self._is_bright(block, roles[0], left)]
        bands = [self._ring.roles.index(role) for role in roles]
        patches = ([detail(counts, band, top, left, self._lines, _PATCH_COLUMNS) for left in lefts] for band in bands)
        other = next(patches, [])
        chains = [{role: (0, 0)} for role in roles[:1]]  # of bands that match, each with its place
        for last, role in zip(roles, roles[1:]):
            one, other = other, next(patches)
            if step := self._displacement(one, other):
                let_pass = _LET_PASS_FOR_FIRE if (last, role) in _FIRE_PAIRS else _LET_PASS
                step = step if max(map(abs, step)) > let_pass else (0, 0)
                chains[-1][role] = chains[-1][last][0] + step[0], chains[-1][last][1] + step[1]
            else:
                chains.append({role: (0, 0)})
        displaced = []
        for chain in chains:
            usual, alone = max(chain.values(), key=[*chain.values()].count), len(chain) == 1
            displaced += [role for role in chain if chain[role] != usual or (alone and role in self._own.displaced)]
        return displaced

    def _is_bright(self, block: Block, role: str, left: int) -> bool:
        lines = np.arange(block.first_line + block.lines - self._lines, block.first_line + block.lines)
        band = self._ring.counts[:, self._ring.roles.index(role), left : left + _PATCH_COLUMNS]
        patch = band.take(lines, 0, mode="wrap")
        return role in OPTICAL_ROLES and bool((patch > block.bands[role].count_at(_CLOUD)).mean() > 0.05)

    def _displacement(self, one: list[np.ndarray], other: list[np.ndarray]) -> tuple[int, int] | None:
        """Returns the lines and columns by which one band's patches lie from another's, if most of them match."""
        if any(abs(agreement(own, its, 0, 0).item()) > _SURE for own, its in zip(one, other)):
            return 0, 0
        most_lines, needed = self._lines // 2, len(self._lefts) // 2 + 1
        if len(one) < needed:
            return None
        self._searches += len(one) * self._lines
        by_patch = np.abs([agreement(own, its, most_lines, _MOST_COLUMNS) for own, its in zip(one, other)])
        scores = np.sort(by_patch, 0)[-needed]
        line, column = divmod(int(scores.argmax()), scores.shape[1])
        return (line - most_lines, column - _MOST_COLUMNS) if scores.max() >= _MATCH else None
