"""A named number of a profile, with its source and the range within which it may be changed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Optional, Tuple

from flightsw.base.errors import require


@dataclass(frozen=True)
class Threshold:
    """A telecommand can move it only within `range`."""

    value: float
    source: Literal["published", "measured", "assumed"]
    range: Optional[Tuple[float, float]] = None

    def __post_init__(self) -> None:
        require(self.range is None or self.allows(self.value), f"{self.value} is outside its range, {self.range}")

    def allows(self, value: float) -> bool:
        return self.range is not None and self.range[0] <= value <= self.range[1]
