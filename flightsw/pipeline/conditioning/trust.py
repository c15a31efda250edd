"""How far each reading can be trusted. It has one form, whatever found the fault."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Mapping

from flightsw.bands import FIRE_ROLES, HOTTEST_ROLES
from flightsw.base.runs import NOWHERE, Runs, union

#: A fault up to this many columns wide is filled in from its neighbours.
MOST_ESTIMATED_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class Trust:
    """Each mapping is by band, and leaves out the bands that have no such reading. Every other reading is good.

    An estimated reading serves as context for its neighbours. A missing one leaves unexamined any pixel whose gate or
    tile needed it. A fault that is found late makes readings missing on negative lines, which are in earlier blocks.
    """

    estimated: Mapping[str, Runs] = field(default_factory=dict)
    missing: Mapping[str, Runs] = field(default_factory=dict)
    unblanked: Runs = NOWHERE  # missing readings that were not overwritten with fill, so the gate used them
    ambiguous: Runs = NOWHERE  # those of them that were left on purpose, since they may be fire

    @classmethod
    def lacking(cls, missing: Mapping[str, Runs], ambiguous: Runs = NOWHERE) -> Trust:
        """Marks readings as missing that are left in the ring as they came."""
        return cls({}, missing, union(missing.values()), ambiguous)

    @classmethod
    def of(cls, faulty: Mapping[str, Runs], width: int) -> Trust:
        """Sorts faulty readings into narrow runs, which can be estimated, and the rest."""
        wide = {role: wide_part(runs, width) for role, runs in faulty.items()}
        return cls(_non_empty({role: runs - wide[role] for role, runs in faulty.items()}), _non_empty(wide))

    def __or__(self, other: Trust) -> Trust:
        if other is FULL_TRUST or self is FULL_TRUST:
            return self if other is FULL_TRUST else other
        missing = merged(self.missing, other.missing)
        estimated = merged(self.estimated, other.estimated)
        estimated = _non_empty({role: runs - missing.get(role, NOWHERE) for role, runs in estimated.items()})
        return Trust(estimated, missing, self.unblanked | other.unblanked, self.ambiguous | other.ambiguous)

    @cached_property
    def estimated_pixels(self) -> Runs:
        """The pixels at which some band is estimated."""
        return union(self.estimated.values())

    @cached_property
    def estimated_columns(self) -> Runs:
        """The columns of those pixels, as runs on line 0."""
        return self.estimated_pixels.cells(self.estimated_pixels.line_range.stop or 1, 1)

    @cached_property
    def estimated_in_fire_band(self) -> Runs:
        """The pixels at which a band that shows fire is estimated. They are not examined."""
        return union(runs for role, runs in self.estimated.items() if role in FIRE_ROLES)

    @cached_property
    def estimated_in_hottest_band(self) -> Runs:
        """The pixels at which the band that shows fire best is estimated. No fire is reported there."""
        return union(runs for role, runs in self.estimated.items() if role in HOTTEST_ROLES)


FULL_TRUST = Trust()


def wide_part(runs: Runs, width: int) -> Runs:
    """Returns the runs that are too long to be estimated."""
    most = min(MOST_ESTIMATED_COLUMNS, width - 1)
    return runs.widened(0, -most, width).widened(0, most, width)


def merged(one: Mapping[str, Runs], other: Mapping[str, Runs]) -> dict[str, Runs]:
    return _non_empty({role: one.get(role, NOWHERE) | other.get(role, NOWHERE) for role in {**one, **other}})


def part_of(by_band: Mapping[str, Runs], top: int, bottom: int, moved: int = 0) -> dict[str, Runs]:
    """Returns some lines of each band's runs, moved down by that many."""
    return _non_empty({role: runs.on_lines(top, bottom).moved(moved) for role, runs in by_band.items()})


def _non_empty(by_band: Mapping[str, Runs]) -> dict[str, Runs]:
    return {role: runs for role, runs in by_band.items() if runs}
