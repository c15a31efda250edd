"""The sections of a profile that name the board, its budgets, and the response to each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from flightsw.base.errors import require, require_positive


@dataclass(frozen=True)
class Board:
    name: Literal["pi3", "xavier_nx", "host"]
    cores: int

    def __post_init__(self) -> None:
        require(1 <= self.cores <= 256, "cores must be 1 to 256")


@dataclass(frozen=True)
class Budgets:
    memory_mib: float
    inference_latency_ms: float
    alert_latency_s: float
    processing_window_s: float
    watchdog_ms: float
    spool_mib: float
    model_mib: float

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

    def __post_init__(self) -> None:
        require_positive(self, "recovery_blocks")
