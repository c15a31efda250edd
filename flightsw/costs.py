"""Cost tables: how long each piece of work takes on a board, for the simulated clock."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Dict, Literal, Mapping, NamedTuple, Optional, Sequence, Tuple

from flightsw.base.errors import require
from flightsw.base.schema import added
from flightsw.gate.language import GateSpec

FORMAT_VERSION = 1
#: The loop's own stages, and the unit in which the work of each is counted.
STAGE_UNITS = {
    "acquisition": "pixel",
    "conditioning": "pixel",
    "gate": "pixel",
    "tile_loop": "call",
    "combine": "pixel of a block with candidates, once for each label",
    "packetiser": "four runs of the map, or as much other work",
    "supervisor": "block",
}
#: Work that depends on the ground or on the sensor's faults, beyond those units. A table may price each kind.
DETAILS = {
    "distrusted_run": "a run of one band's readings that are estimated or missing",
    "valid_run": "a run of pixels that have every required band",
    "speck": "some columns of 16 lines that stand out from those beside them",
    "witness": "a speck that may be a fault, which the health monitor weighs",
    "finding": "an element, or some side by side, newly found faulty",
    "search": "a line of a patch that is searched for the displacement of two bands",
    "rough_sum": "one sum of one pixel in the gate's first look",
    "exact_test": "one test of one pixel that the gate's first look left",
    "gate_run": "a run of cloud or of candidates",
    "candidate": "a pixel that is given a score",
    "verdict_run": "a run of those, or of what the map is made from",
}


class Workload(NamedTuple):
    """What a profile asks of the loop's own stages."""

    bands: int
    corrected: int  # bands that pass through tables or delay lines
    interpolated: int  # offsets, along or across, that are not whole pixels
    looks: float  # frames that see each place; 0 for a line scanner
    self_calibrated: int
    gates: Sequence[GateSpec]  # those that every block meets
    thresholds: Mapping[str, float]


@dataclass(frozen=True)
class Costs:
    model_sha256: str  # Bundle.digest
    backend: str
    board: str
    source: Literal["measured", "estimated"]
    method: str
    stage_ns: Dict[str, float]  # per unit of STAGE_UNITS
    call_us: Dict[str, float]  # by head: one batch on one worker, with gathering and scoring
    error_percent: Optional[float] = added(None)  # the worst that its method has shown
    part_tiles: Optional[Dict[str, int]] = added(None)  # by head: a short batch costs whole parts of this many tiles
    detail_ns: Optional[Dict[str, float]] = added(None)  # by the kinds of DETAILS; without it, stage_ns covers them

    def __post_init__(self) -> None:
        require(set(self.stage_ns) == set(STAGE_UNITS), f"stage_ns must list exactly {', '.join(STAGE_UNITS)}")
        costs = (*self.stage_ns.values(), *self.call_us.values(), *(self.detail_ns or {}).values())
        require(all(0 <= cost <= 1e12 for cost in costs), "a cost must be 0 to 1e12")
        require((self.error_percent or 0) >= 0, "error_percent cannot be negative")
        require(min((self.part_tiles or {}).values(), default=1) >= 1, "part_tiles must be at least 1")

    def stage_us(self, stage: str, units: int, details: Mapping[str, int]) -> int:
        total_ns = self.stage_ns[stage] * units
        for kind in details if self.detail_ns else ():
            total_ns += (self.detail_ns or {}).get(kind, 0) * details[kind]
        return round(total_ns / 1000)

    def charged_tiles(self, head: str, tiles: int, batch: int) -> int:
        """Returns the tiles' worth of time that a call takes, if it holds `tiles` in a batch of that size."""
        part = (self.part_tiles or {}).get(head, batch)
        return min(-(-tiles // part) * part, batch)


@dataclass(frozen=True)
class CostTable:
    entries: Tuple[Costs, ...]
    format_version: int = FORMAT_VERSION
