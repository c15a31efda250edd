"""Finds the pixels that the sensor's faults leave unexamined for fire or for scar.

A pixel stays examined only if every test that it needed had its inputs: its gate, with the neighbours that the gate
reads, and if it is a candidate, every tile that has a say in it, with all that the tile reads.
"""

from __future__ import annotations

from typing import Collection, Mapping, NamedTuple, Sequence

from flightsw.bands import FIRE_ROLES
from flightsw.base.runs import NOWHERE, Runs, union
from flightsw.gate.engine import Gate
from flightsw.gate.language import MAX_REACH
from flightsw.pipeline.conditioning.folds import FOLD_REACH
from flightsw.pipeline.conditioning.stage import Conditioned
from flightsw.pipeline.conditioning.trust import FULL_TRUST, merged, part_of
from flightsw.pipeline.tiles.lattice import Lattice
from flightsw.state.block import Block


class Surroundings(NamedTuple):
    """The faults in and round one block, with lines counted from its first."""

    missing: Mapping[str, Runs]
    found_late: Runs  # readings of a band that shows fire, which were found faulty only after the gate had used them
    unblanked: Runs  # as in Trust
    ambiguous: Runs  # as in Trust
    estimated_columns: Runs  # on line 0: those of any block that its tiles may have read

    def unseen_by(self, gates: Sequence[Gate], required: Collection[str], night: bool, width: int) -> Runs:
        """Returns the pixels for which those gates lacked a reading that might have passed them, or saw a false one."""
        needed = {*required, *(role for gate in gates for role in gate.needed_roles(night))}
        read = {role for gate in gates for role in gate.read_roles}
        unseen = missing = union(
            runs if role in needed else runs & self.unblanked
            for role, runs in self.missing.items()
            if role in needed | read
        )
        for gate in gates if missing else ():
            cell, sample = gate.spec.cell, gate.spec.sample
            reached = missing.grown(gate.margin, width)
            unseen |= reached.cells(cell, 1).enlarged(cell, 1).widened(sample, sample, width) if cell else reached
        return unseen

    def misread_by(self, lattice: Lattice, block: Block, width: int) -> Runs:
        """Returns the pixels whose tiles read a missing reading, or a pixel near enough to one to be a missed fold."""
        missing = union(runs for role, runs in self.missing.items() if role in lattice.roles)
        return lattice.decided_with(missing.grown(FOLD_REACH, width), block.first_line) if missing else NOWHERE

    def estimates_read_by(self, lattice: Lattice, block: Block, width: int) -> Runs:
        """Returns the pixels whose tiles may have read an estimate, which moves a score a little."""
        reach = lattice.head.span - lattice.head.halo - 1
        return self.estimated_columns.widened(reach, reach, width).enlarged(block.lines, 1)


class _Note(NamedTuple):
    first_line: int
    missing: Mapping[str, Runs]
    unblanked: Runs
    ambiguous: Runs
    estimated_columns: Runs


class TrustHistory:
    """Remembers the trust of each block for as long as a gate or a tile can reach it."""

    def __init__(self, block_lines: int, width: int, tile_reach: int) -> None:
        self._block_lines, self._width = block_lines, width
        self._reach = max(tile_reach, MAX_REACH) + FOLD_REACH
        self._notes: list[_Note] = []

    def note(self, conditioned: Conditioned) -> None:
        trust = conditioned.trust
        if trust is not FULL_TRUST:
            columns = Runs.box(0, 1, 0, self._width) if conditioned.rescaled else trust.estimated_columns
            self._notes.append(
                _Note(conditioned.block.first_line, trust.missing, trust.unblanked, trust.ambiguous, columns)
            )

    def around(self, block: Block) -> Surroundings | None:
        """Returns None if there is no fault near the block. Earlier blocks cannot be asked about afterwards."""
        top, bottom = -self._reach, block.lines + self._reach
        self._notes = [note for note in self._notes if note.first_line + self._block_lines > block.first_line + top]
        if not self._notes:
            return None
        missing: Mapping[str, Runs] = {}
        found_late = unblanked = ambiguous = columns = NOWHERE
        for note in self._notes:
            offset = note.first_line - block.first_line
            near = part_of(note.missing, top - offset, bottom - offset, offset)
            missing, ambiguous = merged(missing, near), ambiguous | note.ambiguous.moved(offset)
            unblanked |= note.unblanked.moved(offset)
            if offset > 0:
                found_late |= union(runs.on_lines(0, block.lines) for role, runs in near.items() if role in FIRE_ROLES)
            if offset < bottom:
                columns |= note.estimated_columns
        ambiguous = ambiguous.on_lines(0, block.lines)
        return Surroundings(missing, found_late - ambiguous, unblanked, ambiguous, columns)
