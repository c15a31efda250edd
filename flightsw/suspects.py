"""Elements of the sensor that were found faulty in flight."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Iterable, Sequence, Tuple

from flightsw.base.errors import require
from flightsw.protocol.packets import Fault

#: These hold one count, so their readings show when the fault is present. The others are distrusted throughout.
STILL_FAULTS = (Fault.STUCK, Fault.DEAD)
#: A unit remembers this many groups of neighbouring elements, and then forgets the oldest.
MAX_REMEMBERED = 1024


@dataclass(frozen=True)
class Suspect:
    """Some neighbouring elements of one band. One that an earlier pass found has 0 for every line."""

    band: str
    column: int
    columns: int
    kind: Fault
    first_line: int = 0  # from which it may have been faulty
    found_line: int = 0  # the first of the block that showed it
    kept_lines: Tuple[int, int] = (0, 0)  # the first and end line on which it may have been fire, and is left to alert


def listed(suspects: Iterable[Suspect]) -> list[dict[str, Any]]:
    """Returns a row for each element, as the summary gives it. The first finding about an element stands."""
    kinds: dict[tuple[str, int], Fault] = {}
    for suspect in suspects:
        for column in range(suspect.column, suspect.column + suspect.columns):
            kinds.setdefault((suspect.band, column), suspect.kind)
    return [
        {"band": band, "column": column, "kind": kind.name.lower()} for (band, column), kind in sorted(kinds.items())
    ]


@dataclass(frozen=True)
class Remembered:
    """Neighbouring elements that an earlier pass found faulty. They belong to the sensor of that `width`."""

    width: int
    band: str
    column: int
    columns: int
    kind: Fault

    def __post_init__(self) -> None:
        require(0 <= self.column < self.column + self.columns <= self.width, "a suspect element is outside its swath")

    @property
    def suspect(self) -> Suspect:
        return Suspect(self.band, self.column, self.columns, self.kind)


def of_sensor(remembered: Iterable[Remembered], width: int, roles: Sequence[str]) -> tuple[Remembered, ...]:
    return tuple(each for each in remembered if each.width == width and each.band in roles)


def newly_found(rows: Iterable[dict[str, Any]], width: int, known: Iterable[Remembered]) -> tuple[Remembered, ...]:
    """Groups those of a summary's `suspect_elements` that were not already known."""
    old = {(row["band"], row["column"]) for row in listed(each.suspect for each in known if each.width == width)}
    found: list[Remembered] = []
    for row in (row for row in rows if (row["band"], row["column"]) not in old):
        new, last = Remembered(width, row["band"], row["column"], 1, Fault[row["kind"].upper()]), found[-1:]
        if last and (last[0].band, last[0].kind, last[0].column + last[0].columns) == (new.band, new.kind, new.column):
            found[-1] = replace(last[0], columns=last[0].columns + 1)
        else:
            found.append(new)
    return tuple(found)
