"""summary.json: what a run examined, what it cost, and where each figure came from."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

from flightsw import __version__
from flightsw.base import memory
from flightsw.base.errors import EXIT_BUDGET, EXIT_NO_VERDICT, EXIT_OK
from flightsw.base.memory import MIB
from flightsw.config.profile import Profile
from flightsw.downlink.settings_report import settings_in_force
from flightsw.executive.context import RunContext
from flightsw.executive.memory_plan import Plan
from flightsw.protocol.coverage import fractions
from flightsw.protocol.packets import Cause, Ground
from flightsw.state.run_state import BudgetState, RunState
from flightsw.supervisor.sensor_health import health_notes
from flightsw.suspects import listed

FORMAT_VERSION = 1
_TIMED = (Cause.INFERENCE_LATENCY, Cause.LINE_RATE, Cause.ALERT_LATENCY, Cause.PROCESSING_WINDOW)


class Ending(NamedTuple):
    """What a finished run knows beyond its state."""

    window_us: int | None
    packets: dict[str, int]
    backend_error: Exception | None


def summarise(
    context: RunContext, state: RunState, ending: Ending, plan: Plan, runtimes: dict[str, Any]
) -> dict[str, Any]:
    payload, header = context.payload, context.header
    ladder, budgets, mapped = state.ladder, state.budgets, state.packetiser
    profile, heads = payload.profile, payload.bundle.heads
    scars_sought = "scar" in payload.labels(header)
    pixels: dict[str, int | None] = {ground.name.lower(): mapped.pixels[ground] for ground in Ground}
    lines = state.orders.end_line if header.open_ended else header.lines
    pixels["unread"] = (lines - mapped.lines_mapped) * header.width
    pixels["scar"] = pixels["scar"] if scars_sought else None
    examined_fraction, cloud_fraction = fractions(pixels)
    costs, watts = None if context.real_clock else payload.costs, profile.board.watts
    # The kernel can report a peak a little under an earlier reading of it.
    measured_mib = budgets.peaks.get(Cause.MEMORY, 0.0) if context.clock == "real" else 0.0
    timed = context.real_clock or payload.costs is not None
    failed = budgets.broken or ladder.stopped_by == Cause.SENSOR
    return {
        "format_version": FORMAT_VERSION,
        "flightsw_version": __version__,
        "status": state.status.name.lower(),
        "exit_status": EXIT_BUDGET if failed else EXIT_NO_VERDICT if budgets.unassessed else EXIT_OK,
        "examined_fraction": examined_fraction,
        "cloud_fraction": cloud_fraction,
        "peak_memory_mib": round(max(memory.memory_mib()[1], measured_mib), 2),
        "budgets_broken": [cause.name.lower() for cause in budgets.broken],
        "budgets_not_assessed": [cause.name.lower() for cause in budgets.unassessed],
        "stopped_by": ladder.stopped_by.name.lower() if ladder.stopped_by else None,
        "highest_level": ladder.highest_level.name.lower(),
        "notes": _notes(context, state, ending, runtimes, timed),
        "pass": {
            "name": header.name,
            "number": context.pass_number,
            "width": header.width,
            "lines": lines,
            "bands": header.roles,
            "simulated": header.simulated,
        },
        "profile": {"name": profile.name, "sha256": context.profile_sha256, "board": profile.board.name},
        "model": {"name": payload.bundle.manifest.name, "sha256": payload.bundle.digest, "bytes": payload.model_bytes},
        "settings": settings_in_force(payload, context.opening, state),
        "backend": {
            "name": payload.backend,
            "stand_in_for": None if payload.backend == profile.backend else profile.backend,
            "workers": plan.workers,
            "heads": runtimes,
        },
        "pixels": pixels,
        "alerts": {
            "fire_pieces": mapped.fire_pieces,
            "likely_pieces": mapped.likely_pieces,
            "scar_pieces": mapped.scar_pieces if scars_sought else None,
            "unconfirmed_pixels": mapped.unconfirmed_pixels,
            "chips": state.chips.chips,
        },
        "suspect_elements": listed(state.health.suspects, profile.sensor.band_offsets),
        "gates": {label: dict(tally) for label, tally in state.loop.gates.items()},
        "memory": {
            "measure": memory.MEMORY_MEASURE,
            "model_mib": round(payload.model_bytes / MIB, 3),
            "inference_working_set_mib": round(sum(head.working_set_mib for head in heads), 2),
            "planned_mib": plan.total_mib,
            "plan_mib": plan.items_mib,
        },
        "timing": {
            "clock": context.clock,
            "assessed": timed,
            "source": "measured" if context.real_clock else costs and costs.source,
            "error_percent": costs and costs.error_percent,
            "method": costs and costs.method,
            "paced": context.paced,
            "processing_s": budgets.peaks[Cause.PROCESSING_WINDOW] if timed else None,
            "sensor_s": round(lines * payload.line_period_us(header) / 1e6, 6),
            "stages": _totals(state.loop.stage_units, state.loop.stage_us, "units"),
            "details": dict(state.loop.details),
            "calls": _totals(budgets.calls, budgets.call_us, "calls"),
        },
        "energy": {
            "used_wh": budgets.energy.used_wh,
            "source": budgets.energy.source,
            "idle_w": watts and watts.idle,
            "busy_w": watts and watts.busy,
        },
        "budgets": _budgets(profile, budgets, ending.window_us, timed),
        "events": dict(state.telemetry.events),
        "packets": {**ending.packets, "inherited": state.telemetry.inherited},
    }


def _totals(amounts: Mapping[str, int], times_us: Mapping[str, int], unit: str) -> dict[str, dict[str, int]]:
    return {name: {unit: amount, "total_us": times_us[name]} for name, amount in amounts.items()}


def _budgets(profile: Profile, state: BudgetState, window_us: int | None, timed: bool) -> dict[str, dict[str, Any]]:
    """Returns a row for each budget. Its peak is None where it was not assessed."""
    limits = {
        Cause.MEMORY: (profile.budgets.memory_mib, "MiB"),
        Cause.INFERENCE_LATENCY: (profile.budgets.inference_latency_ms, "ms"),
        Cause.LINE_RATE: (profile.source.buffer_lines, "lines of backlog"),
        Cause.ALERT_LATENCY: (profile.budgets.alert_latency_s, "s"),
        Cause.PROCESSING_WINDOW: (None if window_us is None else window_us / 1e6, "s"),
        Cause.ENERGY: (profile.budgets.energy_wh, "Wh"),
        Cause.WATCHDOG: (profile.budgets.watchdog_ms, "ms"),
        Cause.SPOOL: (0, "packets dropped"),
        Cause.BACKEND: (0, "calls failed"),
    }
    peaks: dict[Cause, float | None] = {Cause.SPOOL: 0, **state.peaks, Cause.BACKEND: state.breaches[Cause.BACKEND]}
    hung = state.breaches[Cause.WATCHDOG]
    if not timed:
        peaks = {cause: peak for cause, peak in peaks.items() if cause not in _TIMED or state.overruns[cause]}
    peaks[Cause.WATCHDOG] = profile.budgets.watchdog_ms if hung else peaks.get(Cause.INFERENCE_LATENCY)
    return {
        cause.name.lower(): {
            "allowed": allowed,
            "peak": peaks.get(cause),
            "unit": unit,
            "overruns": max(state.overruns[cause], state.breaches[cause]),
        }
        for cause, (allowed, unit) in limits.items()
    }


def _notes(context: RunContext, state: RunState, ending: Ending, runtimes: dict[str, Any], timed: bool) -> list[str]:
    sensor, queued = state.sensor, ending.packets["queued"]
    notes = context.payload.caveats(context.header)
    notes += health_notes(state, context.payload.profile.sensor.band_offsets)
    notes += [
        f"Part of the {name} model ran outside its accelerator."
        for name, info in runtimes.items()
        if not info["accelerated"]
    ]
    if not timed:
        notes.append(f"Timing was not assessed: {context.payload.why_untimed}.")
    conditions = {
        "budgets.energy_wh was not judged: that needs timing, and a meter or board.idle_w and board.busy_w.": (
            Cause.ENERGY in state.budgets.unassessed
        ),
        f"{sensor.lost_lines} lines were lost, and not examined.": sensor.lost_lines,
        f"The backend failed: {ending.backend_error!r}": ending.backend_error,
        "The pass has no position, so its alerts have none.": context.ties is None and context.header.crs is None,
        "The pass has no time, so its alerts have none.": context.header.start_time_s is None,
        f"{queued} packets are still in the spool.": queued,
    }
    return notes + [note for note, holds in conditions.items() if holds]
