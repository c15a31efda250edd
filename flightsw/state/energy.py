"""What a run remembers of the energy that it has used."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

JOULES_PER_WH = 3600


@dataclass
class EnergyState:
    """Owned by supervisor.energy."""

    used_j: Optional[float] = None  # None where it cannot be assessed
    step_j: float = 0.0  # a running mean, at the level in force
    time_us: int = 0  # up to which energy has been counted
    busy_us: int = 0  # of that time, the equivalent with the whole board at work
    metered_us: int = 0  # of that time, how much the board's meter covered

    @property
    def used_wh(self) -> float | None:
        return None if self.used_j is None else self.used_j / JOULES_PER_WH

    @property
    def source(self) -> str | None:
        """`measured` only if the meter covered the whole pass."""
        if self.used_j is None:
            return None
        return "measured" if 0 < self.time_us == self.metered_us else "assumed"
