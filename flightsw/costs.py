"""Cost tables: how long each piece of work takes on a board, for the simulated clock."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Dict, Literal, Tuple

from flightsw.profile import BUILT_IN, Profile
from flightsw.schema import load_json, require

FORMAT_VERSION = 1
#: The loop's own stages, and the unit in which the work of each is counted.
STAGE_UNITS = {
    "acquisition": "pixel",
    "conditioning": "pixel",
    "gate": "pixel",
    "tile_loop": "call",
    "combine": "pixel of a block with candidates, once for each label",
    "packetiser": "run",
    "supervisor": "block",
}


@dataclass(frozen=True)
class Costs:
    model_sha256: str  # Bundle.digest
    backend: str
    board: str
    source: Literal["measured", "estimated"]
    method: str
    stage_ns: Dict[str, float]  # per unit of STAGE_UNITS
    call_us: Dict[str, float]  # by head: one batch on one worker, with gathering and scoring

    def __post_init__(self) -> None:
        require(set(self.stage_ns) == set(STAGE_UNITS), f"stage_ns must list exactly {', '.join(STAGE_UNITS)}")
        costs = (*self.stage_ns.values(), *self.call_us.values())
        require(all(0 <= cost <= 1e12 for cost in costs), "a cost must be 0 to 1e12")


@dataclass(frozen=True)
class CostTable:
    entries: Tuple[Costs, ...]
    format_version: int = FORMAT_VERSION


def find_costs(profile: Profile, model_sha256: str) -> Costs | None:
    """For the profile's own backend, whatever stands in for it on this host."""
    for path in (*([Path(profile.costs)] if profile.costs else ()), BUILT_IN / "costs.json"):
        for costs in load_json(CostTable, path, FORMAT_VERSION).entries:
            if (costs.model_sha256, costs.backend, costs.board) == (model_sha256, profile.backend, profile.board.name):
                return costs
    return None
