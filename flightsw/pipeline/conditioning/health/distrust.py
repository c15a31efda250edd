"""Turns the faults that a run has found into the readings that they spoil, block by block.

It follows from the run's state alone, where each finding has the line at which it was made. So a restart that repeats
the last steps, learning nothing, distrusts the same readings.
"""

from __future__ import annotations

import itertools
from typing import Callable, Iterable, Mapping, NamedTuple, Tuple

import numpy as np

from flightsw.base.runs import NOWHERE, Runs, union
from flightsw.gate.mask_kernel import count_pixels
from flightsw.gate.planes import Survey
from flightsw.pipeline.conditioning.health import stuck_kernel
from flightsw.pipeline.conditioning.trust import FULL_TRUST, Trust, merged
from flightsw.protocol.packets import Fault
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.sensor import HealthState, Outage
from flightsw.suspects import STILL_FAULTS, Suspect

Lines = Callable[[Suspect], Tuple[int, int]]


class Report(NamedTuple):
    """What one block showed. Lines count from its first, and negative ones lie in the blocks above."""

    faulty: Mapping[str, Runs] = {}  # by band, beyond the elements that were already distrusted on every line
    ambiguous: Runs = NOWHERE  # those of them that may be fire
    suspects: tuple[Suspect, ...] = ()  # which it is the first to show
    outages: tuple[Outage, ...] = ()  # of these, an absent band is to be blanked, but spoils nothing
    doubted_above: Mapping[str, Runs] = {}  # odd readings in the block above, by its own lines; they stay as they are
    work: Mapping[str, int] = {}  # by the kinds of costs.DETAILS


class Distrust:
    """An element that stood still is distrusted in each block in which it does so again, and any other from then on."""

    def __init__(self, ring: Ring, state: HealthState) -> None:
        self.is_known = np.zeros(ring.counts.shape[1:], np.uint8)  # by band and column: distrusted in this block
        self._own, self._ring, self._geometry, self._width = state, ring, ring.geometry, ring.geometry.width
        self._taken = 0  # of the state's suspects
        self._may_be_fire: list[Suspect] = []  # those whose readings are still being kept
        self._settled: list[Suspect] = []  # the others
        self._groups, self._states = np.empty((0, 3), np.intc), np.empty(0, np.uint8)  # of those
        self._for_good = np.empty(0, bool)
        self._standing = b"", FULL_TRUST  # with the states that it was made for

    def knows(self, band: int, left: int, right: int) -> bool:
        return bool((self._groups == (band, left, right)).all(1).any())

    def standing(self, block: Block) -> Trust:
        """Returns the trust of the known faults, given a block's raw readings. It seldom changes."""
        if self._settled and block.lines:
            stuck_kernel.mark_standing_still(self._ring.block(block.first_line), self._groups, self._states)
            present = self._for_good | (self._states > 0)
            if present.tobytes() != self._standing[0]:
                suspects = list(itertools.compress(self._settled, present.tolist()))
                whole = self._boxes(suspects, lambda _: (0, self._geometry.block_lines), 0)
                self._standing = present.tobytes(), Trust.of(whole, self._width)
                self.is_known[:] = 0
                self._mark_known([*suspects, *self._may_be_fire])
        return self._standing[1]

    def report(self, block: Block, survey: Survey) -> Report:
        if not (self._own.outages or self._may_be_fire or self._taken < len(self._own.suspects)):
            return Report()
        top, end = block.first_line, block.first_line + self._geometry.block_lines
        new = [suspect for suspect in self._own.suspects[self._taken :] if suspect.found_line <= top]
        self._taken += len(new)
        faulty = merged(
            self._boxes(new, lambda suspect: (suspect.first_line, end), top),
            self._boxes(self._may_be_fire, lambda _: (top, end), top),
        )
        in_play = [*self._may_be_fire, *new]
        ambiguous = union(self._boxes(in_play, lambda suspect: suspect.kept_lines, top).values())
        self._may_be_fire = [suspect for suspect in in_play if suspect.kept_lines[1] > end]
        self._settle([suspect for suspect in in_play if suspect.kept_lines[1] <= end])
        self._mark_known(new)

        outages = tuple(outage for outage in self._own.outages if outage.found_line == top)
        for outage in (outage for outage in outages if not outage.absent):
            spoilt = self._box(outage.first_line - top, outage.end_line - top, 0, self._width)
            if outage.kind == Fault.DEAD:  # only where it lacks a reading that another band has
                fullest = int(np.argmin(count_pixels(survey.fill_masks)))
                lacking = survey.fill([self._ring.roles.index(outage.band)], but=[fullest])
                spoilt -= self._box(0, end - top, 0, self._width) - lacking
            faulty = merged(faulty, {outage.band: spoilt})
            ambiguous |= spoilt if outage.may_be_fire else NOWHERE
        return Report(faulty, ambiguous, tuple(suspect for suspect in new if suspect.found_line == top), outages)

    def _settle(self, suspects: list[Suspect]) -> None:
        if suspects:
            self._settled += suspects
            groups = [(self._ring.roles.index(each.band), each.column, each.column + each.columns) for each in suspects]
            self._groups = np.vstack([self._groups, np.array(groups, np.intc)])
            self._states = np.append(self._states, np.full(len(suspects), 2, np.uint8))
            self._for_good = np.append(self._for_good, [each.kind not in STILL_FAULTS for each in suspects])

    def _mark_known(self, suspects: list[Suspect]) -> None:
        for each in suspects:
            self.is_known[self._ring.roles.index(each.band), each.column : each.column + each.columns] = 1

    def _boxes(self, suspects: Iterable[Suspect], lines: Lines, first_line: int) -> dict[str, Runs]:
        """Returns the suspects' columns by band, each on its own `lines` of the pass."""
        boxes: dict[str, list[Runs]] = {}
        for suspect in suspects:
            top, bottom = (line - first_line for line in lines(suspect))
            box = self._box(top, bottom, suspect.column, suspect.column + suspect.columns)
            boxes.setdefault(suspect.band, []).append(box)
        return {role: union(parts) for role, parts in boxes.items()}

    def _box(self, top: int, bottom: int, left: int, right: int) -> Runs:
        """Nothing is traced back past the blocks that have yet to be judged, and those that their tiles read."""
        top, bottom = max(top, -2 * self._geometry.lines), min(bottom, self._geometry.block_lines)
        return Runs.box(top, bottom, left, right) if top < bottom else NOWHERE
