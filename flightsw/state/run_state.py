"""Everything that a run counts or must remember. The journal stores it, and the summary is drawn from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Dict, Optional, Tuple

from flightsw.protocol.packets import Cause, Level, Status


@dataclass(frozen=True)
class Orders:
    """What the supervisor tells the stages for one step. With the pass, recent orders rebuild the pipeline."""

    end_line: int
    level: int = Level.NOMINAL
    discard: bool = False  # the input buffer has overrun
    shrunk: bool = False
    thresholds: Dict[str, float] = field(default_factory=dict)  # those changed by telecommand


@dataclass
class Ledger:
    orders: Tuple[Orders, ...]  # of the most recent steps; the last is for the next one
    step: int = 0
    time_us: int = 0  # the clock's reading, but never before the newest line was acquired
    next_housekeeping_us: int = 0
    slip_us: int = 0  # how late a live feed has run
    step_us: int = 0  # a running mean, at the level in force
    calm_blocks: int = 0
    floor: int = Level.NOMINAL  # the ladder does not recover past this
    highest_level: int = Level.NOMINAL
    stopped_by: int = Cause.NONE
    backlog_lines: int = 0
    lines_mapped: int = 0
    fire_pieces: int = 0
    scar_pieces: int = 0
    scar_edge: Tuple[Tuple[int, int], ...] = ()  # the first and end columns of each run of scar on the last line mapped
    unconfirmed_pixels: int = 0
    next_product: int = 0
    link_free_us: int = 0
    link_busy: bool = False
    peaks: Dict[str, float] = field(default_factory=dict)  # by budget, in its unit
    counts: Dict[str, Dict[str, int]] = field(default_factory=dict)
    contacts: Optional[Tuple[Tuple[float, float], ...]] = None  # as uploaded by telecommand
    hot_spots: Optional[Tuple[Tuple[float, float, float], ...]] = None

    def count(self, group: str, name: str, amount: int = 1) -> int:
        counts = self.counts.setdefault(group, {})
        counts[name] = counts.get(name, 0) + amount
        return counts[name]

    def counted(self, group: str, name: str) -> int:
        return self.counts.get(group, {}).get(name, 0)

    @property
    def broken(self) -> list[Cause]:
        return [cause for cause in Cause if self.counted("broken", cause.name.lower())]

    @property
    def status(self) -> Status:
        if self.stopped_by:
            return Status.STOPPED
        impaired = self.counted("pixels", "lost") or self.counted("sensor", "blind_blocks")
        return Status.DEGRADED if self.broken or impaired else Status.NOMINAL
