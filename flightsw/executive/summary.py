"""summary.json: what a run examined, what it cost, and where each figure came from."""

from __future__ import annotations

from typing import Any

from flightsw import __version__
from flightsw.base import memory
from flightsw.base.errors import EXIT_BUDGET, EXIT_OK
from flightsw.base.memory import MIB
from flightsw.executive.loop import Flight, RunContext
from flightsw.executive.memory_plan import Plan
from flightsw.protocol.packets import Cause, Ground, Level
from flightsw.state.run_state import Ledger

FORMAT_VERSION = 1


def summarise(context: RunContext, flight: Flight, plan: Plan, runtimes: dict[str, Any], clock: str) -> dict[str, Any]:
    payload, header, ledger = context.payload, context.header, flight.ledger
    profile, heads = payload.profile, payload.bundle.heads
    pixels = {ground.name.lower(): ledger.counted("pixels", ground.name.lower()) for ground in Ground}
    pixels["unread"] = (header.lines - ledger.lines_mapped) * header.width
    examined = pixels["clear"] + pixels["fire"] + pixels["scar"]
    valid = sum(pixels.values()) - pixels["fill"]
    timed = context.real_clock or payload.costs is not None
    return {
        "format_version": FORMAT_VERSION,
        "flightsw_version": __version__,
        "status": ledger.status.name.lower(),
        "exit_status": EXIT_BUDGET if ledger.broken else EXIT_OK,
        "examined_fraction": examined / max(valid - pixels["cloud"], 1),
        "cloud_fraction": pixels["cloud"] / max(valid, 1),
        "peak_memory_mib": round(memory.memory_mib()[1], 2),
        "budgets_broken": [cause.name.lower() for cause in ledger.broken],
        "stopped_by": Cause(ledger.stopped_by).name.lower() if ledger.stopped_by else None,
        "highest_level": Level(ledger.highest_level).name.lower(),
        "notes": _notes(context, flight, runtimes, timed),
        "pass": {
            "name": header.name,
            "number": context.pass_number,
            "width": header.width,
            "lines": header.lines,
            "bands": header.roles,
            "simulated": header.simulated,
        },
        "profile": {"name": profile.name, "sha256": payload.profile_digest, "board": profile.board.name},
        "model": {"name": payload.bundle.manifest.name, "sha256": payload.bundle.digest, "bytes": payload.model_bytes},
        "backend": {
            "name": payload.backend,
            "stand_in_for": None if payload.backend == profile.backend else profile.backend,
            "workers": plan.workers,
            "heads": runtimes,
        },
        "pixels": pixels,
        "alerts": {name: getattr(ledger, name) for name in ("fire_pieces", "scar_pieces", "unconfirmed_pixels")},
        "gates": {group[5:]: tally for group, tally in ledger.counts.items() if group.startswith("gate.")},
        "memory": {
            "measure": memory.MEMORY_MEASURE,
            "model_mib": round(payload.model_bytes / MIB, 3),
            "inference_working_set_mib": round(sum(head.working_set_mib for head in heads), 2),
            "planned_mib": plan.total_mib,
            "plan_mib": plan.items_mib,
        },
        "timing": {
            "clock": clock,
            "assessed": timed,
            "source": "measured" if context.real_clock else payload.costs.source if payload.costs else None,
            "paced": profile.source.paced,
            "processing_s": ledger.peaks["processing_window"] if timed else None,
            "sensor_s": round(header.lines * payload.line_period_us(header) / 1e6, 6),
            "stages": _totals(ledger, "stage_units", "stage_us", "units"),
            "calls": _totals(ledger, "calls", "call_us", "calls"),
        },
        "budgets": _budgets(context, flight),
        "events": ledger.counts.get("events", {}),
        "packets": {**flight.telemetry.totals(), "inherited": ledger.counted("packets", "inherited")},
    }


def _totals(ledger: Ledger, amounts: str, times: str, unit: str) -> dict[str, dict[str, int]]:
    return {
        name: {unit: n, "total_us": ledger.counted(times, name)} for name, n in ledger.counts.get(amounts, {}).items()
    }


def _budgets(context: RunContext, flight: Flight) -> dict[str, dict[str, Any]]:
    profile, ledger = context.payload.profile, flight.ledger
    limits = {
        "memory": (profile.budgets.memory_mib, "MiB"),
        "inference_latency": (profile.budgets.inference_latency_ms, "ms"),
        "line_rate": (profile.source.buffer_lines, "lines of backlog"),
        "alert_latency": (profile.budgets.alert_latency_s, "s"),
        "processing_window": (flight.supervisor.window_us / 1e6, "s"),
    }
    return {
        name: {
            "allowed": allowed,
            "peak": ledger.peaks.get(name),
            "unit": unit,
            "overruns": ledger.counted("overruns", name),
        }
        for name, (allowed, unit) in limits.items()
    }


def _notes(context: RunContext, flight: Flight, runtimes: dict[str, Any], timed: bool) -> list[str]:
    ledger, error, queued = flight.ledger, flight.pipeline.tiles.last_error, flight.telemetry.totals()["queued"]
    notes = context.payload.caveats(context.header)
    notes += [f"The {role} band was dead in {n} blocks." for role, n in ledger.counts.get("dead_blocks", {}).items()]
    notes += [
        f"Part of the {name} model ran outside its accelerator."
        for name, info in runtimes.items()
        if not info["accelerated"]
    ]
    conditions = {
        "Timing was not assessed: no cost table matches this model, backend and board.": not timed,
        f"{ledger.counted('sensor', 'lost_lines')} lines were lost, and not examined.": ledger.counted(
            "sensor", "lost_lines"
        ),
        "Stuck detectors were read as fill.": ledger.counted("sensor", "stuck_pixels"),
        f"The backend failed: {error!r}": error,
        "The pass has no position, so its alerts have none.": context.ties is None,
        "The pass has no time, so its alerts have none.": context.header.start_time_s is None,
        f"{queued} packets are still in the spool.": queued,
    }
    return notes + [note for note, holds in conditions.items() if holds]
