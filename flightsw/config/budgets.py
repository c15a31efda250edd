"""The sections of a profile that name the board, its budgets, and the response to each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, Optional

from flightsw.base.errors import require, require_positive
from flightsw.base.schema import added


class Watts(NamedTuple):
    idle: float
    busy: float  # with every core, or the GPU, at work


#: Assumed: a Pi 3B with no peripherals, and a Xavier NX module in a 10 W mode.
ASSUMED_WATTS = {"pi3": Watts(1.4, 3.7), "xavier_nx": Watts(3.0, 10.0)}


@dataclass(frozen=True)
class Board:
    name: Literal["pi3", "xavier_nx", "host"]
    cores: int
    idle_w: Optional[float] = added(None)  # by default, each is that of ASSUMED_WATTS
    busy_w: Optional[float] = added(None)

    def __post_init__(self) -> None:
        require(1 <= self.cores <= 256, "cores must be 1 to 256")
        require(all(0 <= power <= 1e6 for power in (self.idle_w or 0, self.busy_w or 0)), "watts must be 0 to 1e6")
        watts = self.watts
        require(watts or self.idle_w is self.busy_w is None, f"a {self.name} needs both idle_w and busy_w, or neither")
        if watts:
            require(watts.idle <= watts.busy, f"idle_w, {watts.idle:g}, must be at most busy_w, {watts.busy:g}")

    @property
    def watts(self) -> Watts | None:
        """The power that is assumed where no meter can be read. A host has none unless the profile gives it."""
        idle, busy = ASSUMED_WATTS.get(self.name, (None, None))
        idle, busy = idle if self.idle_w is None else self.idle_w, busy if self.busy_w is None else self.busy_w
        return None if idle is None or busy is None else Watts(idle, busy)


#: These are judged when a unit is installed, checked or qualified. No run depends on them.
JUDGED_OUTSIDE_FLIGHT = ("engine_mib", "power_w")


@dataclass(frozen=True)
class Budgets:
    memory_mib: float
    inference_latency_ms: float
    alert_latency_s: float
    processing_window_s: float
    watchdog_ms: float
    spool_mib: float
    model_mib: float
    energy_wh: Optional[float] = added(None)  # for a pass
    engine_mib: Optional[float] = added(None)  # of each engine that is built on the unit
    power_w: Optional[float] = added(None)

    def __post_init__(self) -> None:
        require_positive(self)


@dataclass(frozen=True)
class Response:
    """What happens once a budget has been over its limit `persistence` times running."""

    persistence: int
    action: Literal["report", "degrade", "stop"]

    def __post_init__(self) -> None:
        require_positive(self, "persistence")


@dataclass(frozen=True)
class Responses:
    memory: Response
    inference_latency: Response
    line_rate: Response
    alert_latency: Response
    processing_window: Response
    recovery_blocks: int  # calm blocks before each step back down the ladder
    energy: Response = added(Response(2, "degrade"))

    def __post_init__(self) -> None:
        require_positive(self, "recovery_blocks")
