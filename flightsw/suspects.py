"""Elements of the sensor that were found faulty in flight."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Iterable, Mapping, Optional, Sequence, Tuple

from flightsw.base.errors import require
from flightsw.base.offset import Offset
from flightsw.protocol.packets import Fault

#: These hold one count, so their readings show when the fault is present. The others are distrusted throughout.
STILL_FAULTS = (Fault.STUCK, Fault.DEAD)
BandOffsets = Optional[Mapping[str, Tuple[float, float]]]
#: A unit remembers this many groups of neighbouring elements, and then forgets the oldest.
MAX_REMEMBERED = 1024


@dataclass(frozen=True)
class Suspect:
    """Some neighbouring columns of one registered band. One that an earlier pass found has 0 for every line."""

    band: str
    column: int
    columns: int
    kind: Fault
    first_line: int = 0  # from which it may have been faulty
    found_line: int = 0  # the first of the block that showed it
    kept_lines: Tuple[int, int] = (0, 0)  # the first and end line on which it may have been fire, and is left to alert


def listed(suspects: Iterable[Suspect], offsets: BandOffsets = None) -> list[dict[str, Any]]:
    """Returns a row for each of the sensor's own elements, as the summary gives it. The first finding stands.

    An offset of a fraction spreads an element into a second column of the ground, which is no element of its own.
    """
    kinds: dict[tuple[str, int], Fault] = {}
    for suspect in suspects:
        for column in range(suspect.column, suspect.column + suspect.columns):
            kinds.setdefault((suspect.band, column), suspect.kind)
    rows = []
    for (band, column), kind in sorted(kinds.items()):
        offset = _across(offsets, band)
        source = offset.first + offset.last - 2 * offset.nearest  # the side from which another element spreads here
        spread = (band, column + source) in kinds and (band, column - source) not in kinds and kind not in STILL_FAULTS
        if not spread and column + offset.nearest >= 0:
            rows.append({"band": band, "column": column + offset.nearest, "kind": kind.name.lower()})
    return rows


def _across(offsets: BandOffsets, band: str) -> Offset:
    return Offset.of((offsets or {}).get(band, (0, 0))[1])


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

    def on_ground(self, offsets: BandOffsets = None) -> Suspect:
        """Returns the columns that these elements spoil, or the nearest at the swath's edge if they see none."""
        offset = _across(offsets, self.band)
        before, after = (offset.nearest,) * 2 if self.kind in STILL_FAULTS else (offset.last, offset.first)
        left = min(max(self.column - before, 0), self.width - 1)
        right = min(max(self.column + self.columns - after, left + 1), self.width)
        return Suspect(self.band, left, right - left, self.kind)


def of_sensor(remembered: Iterable[Remembered], width: int, roles: Sequence[str]) -> tuple[Remembered, ...]:
    return tuple(each for each in remembered if each.width == width and each.band in roles)


def newly_found(rows: Iterable[dict[str, Any]], width: int, known: Iterable[Remembered]) -> tuple[Remembered, ...]:
    """Groups those of a summary's `suspect_elements` that were not already known."""
    old = {(row["band"], row["column"]) for row in listed(each.on_ground() for each in known if each.width == width)}
    found: list[Remembered] = []
    for row in (row for row in rows if (row["band"], row["column"]) not in old):
        new, last = Remembered(width, row["band"], row["column"], 1, Fault[row["kind"].upper()]), found[-1:]
        if last and (last[0].band, last[0].kind, last[0].column + last[0].columns) == (new.band, new.kind, new.column):
            found[-1] = replace(last[0], columns=last[0].columns + 1)
        else:
            found.append(new)
    return tuple(found)
