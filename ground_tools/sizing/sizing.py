"""Sizes a profile: the smallest fire that it finds, and one simulated flight of its design load on each board."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flightsw.base.errors import InputError
from flightsw.base.memory import MIB
from flightsw.config.boards import TYPICAL_PROFILES, on_board
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.passfile import PassReader
from flightsw.state.energy import JOULES_PER_WH
from ground_tools.ingest import IngestOptions
from ground_tools.qualify.load import design_ground, write_load
from ground_tools.science.intervals import percentile_interval, rank_at
from ground_tools.sizing.sample import Sample, fly_sample, unbounded
from ground_tools.sizing.sensitivity import measure_sensitivity

FORMAT_VERSION = 1
#: Of a longer input, the middle lines that fit in this are flown.
MAX_LOAD_BYTES = 256 * MIB
FIRE_TEMPERATURES_K = (600, 800, 1000)
_FIGURES = (
    *("max_line_rate_hz", "limited_by", "bottleneck", "holds_design_load", "broken_at_design_load", "memory_mib"),
    *("workers", "energy_j_per_mpx", "energy_wh_per_pass", "energy_source", "downlink_bytes_per_pass"),
    *("downlink_s_per_pass", "processing_s_per_pass", "alert_latency_s", "call_ms", "work_s_per_pass"),
    *("candidate_share", "source", "error_percent", "method"),
)


def size(
    profile: str | Path | None = None,
    sets: Sequence[str] = (),
    *,
    source: Path | str | None = None,
    backend: str | None = None,
    ingest_options: IngestOptions | None = None,
    say: Callable[[str], object] = lambda _: None,
) -> dict[str, Any]:
    """Returns the figures for the profile's own board, with those for each other board under `boards`.

    The ground is `source`, which is anything that `replay` reads, or else simulated. A figure that cannot be had is
    None, and `notes` says why.
    """
    options = RunOptions(profile, backend, sets=sets)
    with tempfile.TemporaryDirectory(prefix="flightsw-") as name:
        scratch = Path(name)
        with design_ground(Path(source) if source else None, scratch, options, ingest_options, say) as ground:
            own, width = ground.profile, ground.profile.design_load.width
            load = write_load(ground.path, scratch / "load.pass", width, MAX_LOAD_BYTES, ground.span, exact_width=True)
        with PassReader.open(load) as reader:
            smallest = _smallest_fires(own, own.sensor.pixel_size_m or reader.header.pixel_size_m)
        figures, others = _size_on_board(own, load, scratch / "own"), {}
        for board in TYPICAL_PROFILES.keys() - {own.board.name}:
            try:
                others[board] = _size_on_board(on_board(own, board), load, scratch / board)
            except InputError as error:  # what one board lacks must not hide the answer for the profile's own
                others[board] = _unsized(board, None, str(error))
    design = {**vars(own.design_load), "ground": str(source) if source else "simulated"}
    about = {"format_version": FORMAT_VERSION, "profile": own.name, "design_load": design}
    return {**about, **smallest, **figures, "boards": dict(sorted(others.items()))}


def _smallest_fires(profile: Profile, pixel_size_m: float | None) -> dict[str, Any]:
    """Returns the area found half the time, and its interval, by light and then by the fire's temperature."""
    measured = {str(kelvin): measure_sensitivity(profile, kelvin, pixel_size_m) for kelvin in FIRE_TEMPERATURES_K}
    by_light = {
        "smallest_fire": {kelvin: one.day_m2 for kelvin, one in measured.items()},
        "smallest_night_fire": {kelvin: one.night_m2 for kelvin, one in measured.items()},
    }
    figures: dict[str, Any] = {"pixel_size_m": _rounded(measured["800"].pixel_size_m)}
    for name, areas_m2 in by_light.items():
        figures[f"{name}_m2"] = {k: _rounded(ranked[rank_at(50, len(ranked))]) for k, ranked in areas_m2.items()}
        figures[f"{name}_interval_m2"] = {
            k: list(map(_rounded, percentile_interval(ranked, 50))) for k, ranked in areas_m2.items()
        }
    return figures


def _unsized(board: str, backend: str | None, why: str) -> dict[str, Any]:
    return {"board": board, "backend": backend, **dict.fromkeys(_FIGURES), "notes": [f"Not sized: {why}."]}


def _size_on_board(profile: Profile, load: Path, folder: Path) -> dict[str, Any]:
    payload = Payload.load(unbounded(profile), simulated=True)
    if payload.costs is None:
        return _unsized(profile.board.name, profile.backend, payload.why_untimed)
    sample, design = fly_sample(payload, load, profile.budgets.memory_mib, folder), profile.design_load
    top_rate_hz, megapixels = design.lines / sample.busy_s, design.lines * design.width / 1e6
    broken_at_best = _broken_budgets(profile, sample, top_rate_hz)
    broken_at_design = _broken_budgets(profile, sample, design.line_rate_hz)
    return {
        "board": profile.board.name,
        "backend": profile.backend,
        "max_line_rate_hz": 0.0 if broken_at_best else _rounded(top_rate_hz),
        "limited_by": next(iter(broken_at_best), "line_rate"),
        "bottleneck": _bottleneck(sample),
        "holds_design_load": not broken_at_design,
        "broken_at_design_load": list(broken_at_design),
        "memory_mib": sample.plan.total_mib,
        "workers": sample.plan.workers,
        "energy_j_per_mpx": _rounded(sample.busy_wh and sample.busy_wh * JOULES_PER_WH / megapixels),
        "energy_wh_per_pass": _rounded(_energy_wh(profile, sample, design.line_rate_hz)),
        "energy_source": sample.summary["energy"]["source"],
        "downlink_bytes_per_pass": sample.downlink_bytes,
        "downlink_s_per_pass": _rounded(8 * sample.downlink_bytes / profile.link.rate_bps),
        "processing_s_per_pass": _rounded(sample.busy_s),
        "alert_latency_s": _rounded(_alert_latency_s(profile, sample, design.line_rate_hz)),
        "call_ms": {name: _rounded(cost_us / 1000) for name, cost_us in payload.costs.call_us.items()},
        "work_s_per_pass": {name: _rounded(work_s) for name, work_s in sample.work_s.items()},
        "candidate_share": _rounded(sample.candidate_share),
        "source": payload.costs.source,
        "error_percent": payload.costs.error_percent,
        "method": payload.costs.method,
        "notes": [*broken_at_design.values(), *_caveats(profile, sample, top_rate_hz, bool(broken_at_best))],
    }


def _broken_budgets(profile: Profile, sample: Sample, rate_hz: float) -> dict[str, str]:
    """Returns a sentence for each budget that a design pass breaks at that line rate, by the budget's name."""
    budgets, lines, costs = profile.budgets, profile.design_load.lines, sample.payload.costs
    call_ms = max(costs.call_us.values()) / 1000 if costs else 0
    needs = {
        "memory": (sample.plan.needed_mib, "memory_mib"),
        "model_size": (sample.payload.model_bytes / MIB, "model_mib"),
        "inference_latency": (call_ms, "inference_latency_ms"),
        "watchdog": (call_ms, "watchdog_ms"),
        "processing_window": (max(lines / rate_hz, sample.busy_s), "processing_window_s"),
        "alert_latency": (_alert_latency_s(profile, sample, rate_hz), "alert_latency_s"),
        "energy": (_energy_wh(profile, sample, rate_hz) or 0, "energy_wh"),
        "spool": (sample.downlink_bytes / MIB, "spool_mib"),
    }
    broken = {
        name: f"It needs {need:,.4g}, over budgets.{key} of {getattr(budgets, key):,g}."
        for name, (need, key) in needs.items()
        if need > (getattr(budgets, key) or math.inf)
    }
    if rate_hz > lines / sample.busy_s:
        broken["line_rate"] = f"The sensor makes {rate_hz:,g} lines a second, which is more than it can process."
    return broken


def _energy_wh(profile: Profile, sample: Sample, rate_hz: float) -> float | None:
    """Returns the energy of a design pass at that line rate, with the time spent waiting for the sensor."""
    if sample.busy_wh is None or profile.board.watts is None:
        return None
    waiting_s = max(profile.design_load.lines / rate_hz - sample.busy_s, 0)
    return sample.busy_wh + profile.board.watts.idle * waiting_s / JOULES_PER_WH


def _alert_latency_s(profile: Profile, sample: Sample, rate_hz: float) -> float:
    """Returns the longest time from a pixel to its alert in the spool.

    Its event must close and the pipeline's blocks must arrive. One more block's time is allowed for sending the event,
    and a board that falls behind adds its backlog.
    """
    lines, geometry = profile.design_load.lines, sample.plan.geometry
    waited_lines = min(sample.payload.event_lines + (geometry.lag + 1) * geometry.block_lines, lines)
    behind_s = max(sample.busy_s - lines / rate_hz, 0)
    return waited_lines / rate_hz + sample.busy_s * geometry.block_lines / lines + behind_s


def _bottleneck(sample: Sample) -> str:
    """Returns the costliest part of whichever sets the pace: the loop's own core, or the networks on the others."""
    networks = {name: work_s for name, work_s in sample.work_s.items() if name.endswith(" network")}
    stages = {name: work_s for name, work_s in sample.work_s.items() if name not in networks}
    slowest = networks if networks and sum(stages.values()) < sample.busy_s / 2 else stages
    return max(slowest, key=slowest.__getitem__)


def _caveats(profile: Profile, sample: Sample, top_rate_hz: float, broken_at_best: bool) -> list[str]:
    design, called = profile.design_load, sample.summary["timing"]["calls"]
    uncalled = [head.name for head in sample.payload.bundle.heads if head.name not in called]
    notes = [f"The ground never called the {name} network, so its time is left out." for name in uncalled]
    if sample.candidate_share < design.candidate_share:
        shares = f"{sample.candidate_share:.2%} of the pixels, under the design's {design.candidate_share:.2%}"
        notes.append(f"Fire candidates were {shares}, so the load was lighter than the design's.")
    if broken_at_best:
        notes.append(f"With its budgets raised, it would process {_rounded(top_rate_hz):,g} lines a second.")
    return notes


def _rounded(figure: float | None) -> float | None:
    return None if figure is None or math.isinf(figure) else float(f"{figure:.3g}")
