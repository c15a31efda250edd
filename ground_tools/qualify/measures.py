"""What a qualification reports without judging: stage times, energy, the overload, and the cost table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flightsw.config.payload import Payload
from flightsw.costs import STAGE_UNITS, Costs
from ground_tools.bench.session import spread
from ground_tools.qualify.samples import COLD_SAMPLES, TIME, UNITS, VALUE, Flight, names, pooled

_NEAR_FASTEST = 0.7


def timings_ms(flights: Sequence[Flight]) -> dict[str, dict[str, Any]]:
    """Returns the times of each stage for a block, and of each head for a batch.

    Blocks that gave a stage no work are left out.
    """
    timings = {}
    for name in (*(f"stage_ms.{stage}" for stage in STAGE_UNITS), *names(flights, "inference_ms.")):
        worked = [rows[rows[:, UNITS] > 0, VALUE] for rows in (flight.samples(name) for flight in flights)]
        timings[name.replace("stage_ms.", "").replace("_ms.", ".")] = {
            "cold": spread(np.concatenate([[], *(values[:COLD_SAMPLES] for values in worked)])),
            "warm": spread(np.concatenate([[], *(values[COLD_SAMPLES:] for values in worked)])),
        }
    return timings


def energy_per_scene_j(flights: Sequence[Flight], payload: Payload) -> float | None:
    """Returns the board's mean power over the time of a design pass. None if it has no power sensor."""
    power_w, load = pooled(flights, "power_w"), payload.profile.design_load
    return float(power_w.mean()) * load.lines / load.line_rate_hz if len(power_w) else None


def describe_flight(flight: Flight) -> dict[str, Any]:
    summary, memory_mib = flight.summary, flight.values("memory_mib")
    return {
        "phase": flight.phase,
        "began_s": round(flight.began_s, 2),
        "lines": summary["pass"]["lines"],
        "line_rate_hz": flight.line_rate_hz,
        "kept_up": flight.kept_up,
        **{key: summary[key] for key in ("highest_level", "budgets_broken", "examined_fraction", "peak_memory_mib")},
        "median_memory_mib": float(np.median(memory_mib)),
        "lost_lines": summary["pixels"]["lost"] // summary["pass"]["width"],
        "fire_pieces": summary["alerts"]["fire_pieces"],
    }


def measured_costs(flights: Sequence[Flight], payload: Payload, board: dict[str, Any]) -> Costs | None:
    """Returns the measured costs.

    Another machine's times are filed under `host`, never under the profile's board. An emulator's are not filed.

    The table is of the fastest held passes that shed nothing: a processor that rests between blocks runs each of them
    slower, from cold caches, and costs matter where there is no rest. There is no table if a head never ran.
    """
    held = [flight for flight in flights if flight.nominal and flight.summary["bench"]["feed"] == "held"]
    fastest_hz = max((flight.line_rate_hz for flight in held), default=0.0)
    flights = [flight for flight in held if flight.line_rate_hz >= _NEAR_FASTEST * fastest_hz]
    calls_ms = {head.name: _rows(flights, f"call_ms.{head.name}")[:, VALUE] for head in payload.bundle.heads}
    if board["emulated"] or not all(map(len, calls_ms.values())):
        return None
    stages = {stage: _rows(flights, f"stage_ms.{stage}") for stage in STAGE_UNITS}
    stage_ms = {name: rows[:, VALUE].sum() / max(rows[:, UNITS].sum(), 1) for name, rows in stages.items()}
    for name in ("tile_loop", "packetiser"):  # each has a cost for every block, which is filed with the supervisor's
        times_ms, units = stages[name][:, VALUE], stages[name][:, UNITS]
        if len(units) and np.ptp(units):
            stage_ms[name] = float(np.clip(np.polyfit(units, times_ms, 1)[0], 0, stage_ms[name]))
        stage_ms["supervisor"] += (times_ms.sum() - stage_ms[name] * units.sum()) / len(stages["supervisor"])
    lines = sum(flight.summary["pass"]["lines"] for flight in flights)
    costs = Costs(
        model_sha256=payload.bundle.digest,
        backend=payload.backend,
        board=board["board"] if board["matches"] else "host",
        source="measured",
        method=f"flightsw-ground qualify on {board['model'] or board['machine']}: means over {lines:,} lines",
        stage_ns={name: 1e6 * cost_ms for name, cost_ms in stage_ms.items()},
        call_us={name: 1e3 * float(values.mean()) for name, values in calls_ms.items()},
    )
    return replace(costs, error_percent=round(100 * max(_error(costs, flight) for flight in held), 1))


def _error(costs: Costs, flight: Flight) -> float:
    """Returns how far the table is from the core time that a flight took, as a share of that time."""
    stages, calls = flight.summary["timing"]["stages"], flight.summary["timing"]["calls"]
    charged_us = sum(costs.stage_ns[name] / 1000 * stage["units"] for name, stage in stages.items())
    charged_us += sum(costs.call_us[name] * head["calls"] for name, head in calls.items())
    return abs(charged_us / sum(part["total_us"] for part in (*stages.values(), *calls.values())) - 1)


def over_time(flights: Sequence[Flight], name: str) -> np.ndarray:
    """Returns a series through all the flights, with TIME from the qualification's start."""
    rows = _rows(flights, name)
    rows[:, TIME] += np.repeat([flight.began_s for flight in flights], [len(f.samples(name)) for f in flights])
    return rows


def _rows(flights: Sequence[Flight], name: str) -> np.ndarray:
    return np.concatenate([np.zeros((0, 3)), *(flight.samples(name) for flight in flights)])
