"""The commands that a running pass obeys."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, Tuple

from flightsw.contacts import MAX_CONTACTS
from flightsw.hot_spots import MAX_HOT_SPOTS
from flightsw.schema import build, require


@dataclass(frozen=True)
class _Command:
    name: Literal["abort", "set_threshold", "load_contacts", "load_hot_spots"]
    threshold: str = ""
    value: float = 0.0
    contacts: Tuple[Tuple[float, float], ...] = ()  # start and end in POSIX seconds
    hot_spots: Tuple[Tuple[float, float, float], ...] = ()  # latitude, longitude and radius in metres

    def __post_init__(self) -> None:
        require(len(self.contacts) <= MAX_CONTACTS and len(self.hot_spots) <= MAX_HOT_SPOTS, "the table is too long")
        require(all(0 <= start < end < 1e10 for start, end in self.contacts), "a contact must end after it starts")
        for latitude, longitude, radius_m in self.hot_spots:
            require(
                abs(latitude) <= 90 and abs(longitude) <= 360 and 0 <= radius_m <= 1e5, "a hot spot is out of range"
            )


def check_command(command: Any, source: str) -> dict[str, Any]:
    """The command with every field present and of its type."""
    return dataclasses.asdict(build(_Command, command, source))
