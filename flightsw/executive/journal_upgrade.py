"""Recognises a version 1 checkpoint, which kept all of a run's state in one flat record, and turns it into today's."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Dict

from flightsw.base.errors import require
from flightsw.base.schema import build, parse_json, read_document
from flightsw.config.payload import Payload, digest
from flightsw.costs import STAGE_UNITS
from flightsw.protocol.packets import Cause, Ground

#: The flat record's fields, by the part of the state that now holds them.
_FIELDS = {
    "loop": ("step", "time_us", "next_housekeeping_us"),
    "uploads": ("contacts", "hot_spots"),
    "ladder": ("orders", "calm_blocks", "floor", "highest_level", "stopped_by"),
    "budgets": ("slip_us", "step_us", "backlog_lines"),
    "packetiser": ("lines_mapped", "fire_pieces", "scar_pieces", "scar_edge", "unconfirmed_pixels"),
    "telemetry": ("next_product",),
}

_VERSION_1_RELEASE = "0.1.0"
#: The built-in cost table of that release, which went into the identity of each of its runs.
_VERSION_1_COSTS = Path(__file__).with_name("version_1_costs.json")


def version_1_identities(trace_identity: str, clock: str, payload: Payload) -> list[str]:
    """Returns each identity that the first release could have given a run. They differ in the costs that it found."""
    candidates: list[Any] = [None]
    for path in (_VERSION_1_COSTS, *([Path(payload.profile.costs)] if payload.profile.costs else ())):
        for entry in parse_json(read_document(path), str(path))["entries"]:
            numbers = {
                table: {name: float(cost) for name, cost in entry.get(table, {}).items()}
                for table in ("stage_ns", "call_us")
            }
            candidates.append({**entry, **numbers})
    return [digest(trace_identity, clock, payload.backend, costs, _VERSION_1_RELEASE) for costs in candidates]


@dataclass(frozen=True)
class _Tables:
    counts: Dict[str, Dict[str, int]]
    peaks: Dict[str, float]


def upgrade_version_1(record: dict[str, Any], source: str) -> dict[str, Any]:
    ledger = record.pop("ledger", None)
    require(isinstance(ledger, dict), f"{source} is not a journal")
    tables = build(_Tables, {name: ledger.get(name) for name in ("counts", "peaks")}, source)
    state = {part: {name: ledger.get(name) for name in names} for part, names in _FIELDS.items()}

    def counts(group: str) -> dict[str, int]:
        return tables.counts.get(group, {})

    def numbered(kind: Any, by_name: dict[str, Any]) -> dict[int, Any]:
        return {member.value: by_name[member.name.lower()] for member in kind if member.name.lower() in by_name}

    packets, no_stages = counts("packets"), dict.fromkeys(STAGE_UNITS, 0)
    state["loop"].update(
        {name: {**no_stages, **counts(name)} for name in ("stage_units", "stage_us")},
        gates={label: counts(f"gate.{label}") for label in ("fire", "scar") if counts(f"gate.{label}")},
    )
    state["budgets"].update(
        peaks=numbered(Cause, tables.peaks),
        overruns=numbered(Cause, counts("overruns")),
        streaks=numbered(Cause, counts("streaks")),
        breaches=numbered(Cause, counts("broken")),
        calls=counts("calls"),
        call_us=counts("call_us"),
    )
    state["sensor"] = {**counts("sensor"), "dead_blocks": counts("dead_blocks")}
    state["packetiser"]["pixels"] = numbered(Ground, counts("pixels"))
    state["telemetry"].update(
        {name: packets.get(name, 0) for name in ("produced", "inherited", "dropped")},
        messages=counts("messages"),
        events=counts("events"),
    )
    state["radio"] = {
        "free_us": ledger.get("link_free_us"),
        "busy": ledger.get("link_busy"),
        "sent": packets.get("sent", 0),
    }
    return {**record, "state": state}
