"""Elements of the sensor that were found faulty in flight."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable, Tuple

from flightsw.protocol.packets import Fault

#: These hold one count, so their readings show when the fault is present. The others are distrusted throughout.
STILL_FAULTS = (Fault.STUCK, Fault.DEAD)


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
