"""Everything that a run counts or must remember. The journal stores it, and the summary is drawn from it.

Each part has one owner, which alone writes it. Anything may read it.
"""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Counter, Dict, Optional, Tuple

from flightsw.base.packed_table import PackedTable
from flightsw.base.runs import Edge
from flightsw.costs import STAGE_UNITS
from flightsw.protocol.packets import Cause, Ground, Level, Status
from flightsw.state.energy import EnergyState
from flightsw.state.sensor import HealthState, SensorState


@dataclass(frozen=True)
class Orders:
    """What the supervisor tells the stages for one step. With the pass, recent orders rebuild the pipeline."""

    end_line: int
    level: Level = Level.NOMINAL
    discard: bool = False  # the input buffer has overrun
    shrunk: bool = False  # memory is low, so batches are small and one worker runs
    thresholds: Dict[str, float] = field(default_factory=dict)  # those changed by telecommand


@dataclass
class LoopState:
    """Owned by executive.loop."""

    step: int = 0
    time_us: int = 0  # the clock's reading, but never before the newest line was acquired
    next_housekeeping_us: int = 0
    stage_units: Dict[str, int] = field(default_factory=lambda: dict.fromkeys(STAGE_UNITS, 0))
    stage_us: Dict[str, int] = field(default_factory=lambda: dict.fromkeys(STAGE_UNITS, 0))
    details: Counter[str] = field(default_factory=collections.Counter)  # the work of each kind in costs.DETAILS
    gates: Dict[str, Counter[str]] = field(default_factory=dict)  # pixels, by label and then by the gate's step


@dataclass
class UploadState:
    """The tables that telecommands have loaded. Owned by executive.commands."""

    contacts: Optional[Tuple[Tuple[float, ...], ...]] = None  # a row may end in its own rate
    hot_spots: Optional[PackedTable] = None


@dataclass
class LadderState:
    """Owned by supervisor.degradation."""

    orders: Tuple[Orders, ...]  # of the most recent steps; the last is for the next one
    calm_blocks: int = 0
    floor: Level = Level.NOMINAL  # the ladder does not recover past this
    highest_level: Level = Level.NOMINAL
    stopped_by: Cause = Cause.NONE


@dataclass
class BudgetState:
    """Owned by supervisor.limits."""

    slip_us: int = 0  # how late a live feed has run
    step_us: int = 0  # a running mean, at the level in force
    backlog_lines: int = 0
    peaks: Dict[Cause, float] = field(default_factory=dict)  # in each budget's unit
    overruns: Counter[Cause] = field(default_factory=collections.Counter)
    streaks: Counter[Cause] = field(default_factory=collections.Counter)  # overruns in a row
    breaches: Counter[Cause] = field(default_factory=collections.Counter)
    calls: Counter[str] = field(default_factory=collections.Counter)  # by head
    call_us: Counter[str] = field(default_factory=collections.Counter)
    energy: EnergyState = field(default_factory=EnergyState)
    unassessed: Tuple[Cause, ...] = ()  # budgets that bind in this run, but could not be judged

    @property
    def broken(self) -> list[Cause]:
        return [cause for cause in Cause if self.breaches[cause]]


@dataclass(frozen=True)
class Border:
    """The last line of the map so far, since what lies on it may go on. Each is its runs' first and end columns."""

    scar: Edge = ()
    unexamined: Edge = ()


@dataclass
class MapState:
    """Owned by pipeline.classify."""

    lines: int = 0
    border: Border = Border()


@dataclass
class PacketiserState:
    """Owned by pipeline.packetiser."""

    lines_mapped: int = 0
    fire_pieces: int = 0
    scar_pieces: int = 0
    likely_edge: Edge = ()  # likely fire on the line above `likely_end_line`
    likely_end_line: int = 0
    likely_pieces: int = 0
    unconfirmed_pixels: int = 0
    pixels: Counter[Ground] = field(default_factory=collections.Counter)


@dataclass(frozen=True)
class Chip:
    """A picture that waits to be sent, unless one of a fire that matters more takes its place."""

    likely: bool
    pixels: int  # of its fire
    line: int
    column: int
    top: int
    left: int
    png: bytes


@dataclass
class ChipState:
    """Owned by pipeline.packetiser.chips."""

    chips: int = 0  # sent
    sent_bytes: int = 0
    least: Tuple[bool, int] = (False, -1)  # the tier and size that a fire must beat, once the budget is full
    waiting: Tuple[Chip, ...] = ()  # the most important first


@dataclass
class TelemetryState:
    """Owned by downlink.telemetry."""

    next_product: int = 0
    produced: int = 0
    inherited: int = 0  # packets that earlier runs left in a shared spool
    dropped: int = 0
    transmitted: int = 0  # by a real radio
    messages: Counter[str] = field(default_factory=collections.Counter)  # by the kind of packet
    events: Counter[str] = field(default_factory=collections.Counter)  # by event and cause


@dataclass
class RadioState:
    """Owned by downlink.radio."""

    free_us: int = 0  # when the link can next start a packet
    busy: bool = False  # a packet ends at that moment, so the next needs no burst packet
    sent: int = 0


@dataclass(frozen=True)
class RunState:
    ladder: LadderState
    loop: LoopState = field(default_factory=LoopState)
    uploads: UploadState = field(default_factory=UploadState)
    budgets: BudgetState = field(default_factory=BudgetState)
    health: HealthState = field(default_factory=HealthState)
    sensor: SensorState = field(default_factory=SensorState)
    map: MapState = field(default_factory=MapState)
    packetiser: PacketiserState = field(default_factory=PacketiserState)
    chips: ChipState = field(default_factory=ChipState)
    telemetry: TelemetryState = field(default_factory=TelemetryState)
    radio: RadioState = field(default_factory=RadioState)

    @classmethod
    def at_start(cls, lines: int) -> RunState:
        return cls(LadderState((Orders(lines),)))

    @property
    def orders(self) -> Orders:
        """The orders in force."""
        return self.ladder.orders[-1]

    @property
    def status(self) -> Status:
        if self.ladder.stopped_by:
            return Status.STOPPED
        impaired = self.packetiser.pixels[Ground.LOST] or self.sensor.faulty_lines or self.health.suspects
        if self.budgets.broken or impaired:
            return Status.DEGRADED
        return Status.NOT_ASSESSED if self.budgets.unassessed else Status.NOMINAL
