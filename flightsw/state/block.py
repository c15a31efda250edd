"""One block of lines, and what each stage has found in it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping

import numpy as np

from flightsw.bands import Band
from flightsw.gate.engine import Gate, Tally
from flightsw.protocol.packets import Level


@dataclass(eq=False)
class Block:
    """Planes are (block_lines, pitch). Lines past `lines` lie beyond the pass."""

    first_line: int
    lines: int
    bands: Mapping[str, Band]
    times_us: np.ndarray
    lost: np.ndarray  # by line
    level: Level = Level.NOMINAL
    gates: Mapping[str, Gate] = field(default_factory=dict)
    thresholds: Mapping[str, float] = field(default_factory=dict)
    folded: np.ndarray | None = None
    dead_bands: list[str] = field(default_factory=list)
    stuck_columns: int = 0
    ground: np.ndarray = field(init=False)  # of packets.Ground
    candidates: dict[str, np.ndarray] = field(default_factory=dict)  # by label, where there are any
    tallies: dict[str, Tally] = field(default_factory=dict)
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    unconfirmed: np.ndarray | None = None
