"""One flight's raw samples, read from its trace."""

from __future__ import annotations

import csv
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.environment.interface import Outcome, Reading
from flightsw.executive.run_folder import DOWNLINK, TRACE
from ground_tools.bench.session import BenchResult
from ground_tools.decode import read_reception

FORMAT_VERSION = 1
#: Each pass loads its networks afresh, so this many of its first samples of each stage and each head are cold.
COLD_SAMPLES = 4
TIME, VALUE, UNITS = range(3)
#: A scheduler's, which must not fail the short last pass of a soak.
_JITTER_S = 0.01


@dataclass(frozen=True)
class Flight:
    """A series has a row for each sample: TIME in seconds into the pass, VALUE, and the UNITS of work behind it.

    The series are `stage_ms.STAGE`, `call_ms.HEAD` (with gathering and scoring), `inference_ms.HEAD`,
    `pixel_to_packet_s`, `late_s`, `feed_late_s`, `memory_mib`, and the readings that the board gives.
    """

    phase: str  # design, soak or overload
    began_s: float  # after the qualification's start
    summary: dict[str, Any]
    series: dict[str, np.ndarray]
    commands: int
    downlink_bytes: int
    packets_received: int
    block_s: float

    @classmethod
    def read(cls, phase: str, began_s: float, flown: BenchResult, folder: Path, block_lines: int) -> Flight:
        summary, rows = flown.summary, defaultdict[str, list[tuple[float, float, int]]](list)
        rate_hz, lines = summary["bench"]["line_rate_hz"], summary["pass"]["lines"]
        dues_s = (min(line + block_lines, lines) / rate_hz for line in range(0, lines, block_lines))
        time_s, commands, timed = 0.0, 0, set[str]()
        with (folder / TRACE).open("rb") as trace:
            for kind, *values in map(json.loads, trace):
                if kind == "woke":
                    time_s, timed = values[0] / 1e6, set()
                elif kind == "spent":
                    stage, units, spent_us = values  # a block that is judged in parts is still one sample
                    at_s, so_far_ms, so_far = rows[f"stage_ms.{stage}"].pop() if stage in timed else (time_s, 0, 0)
                    rows[f"stage_ms.{stage}"].append((at_s, so_far_ms + spent_us / 1e3, so_far + units))
                    timed.add(stage)
                elif kind == "calls":
                    for call in itertools.starmap(Outcome, values):
                        rows[f"inference_ms.{call.head}"].append((time_s, call.latency_us / 1e3, 1))
                        rows[f"call_ms.{call.head}"].append((time_s, call.work_us / 1e3, 1))
                elif kind == "read":
                    reading = Reading(*values)
                    time_s, due_s, commands = (
                        reading.time_us / 1e6,
                        next(dues_s, None),
                        commands + len(reading.commands),
                    )
                    late_s = None if due_s is None else time_s - due_s
                    readings = {**reading.board, "memory_mib": reading.memory_mib, "late_s": late_s}
                    for name, value in {**readings, "feed_late_s": late_s if reading.starved else None}.items():
                        if value is not None:
                            rows[name].append((time_s, value, 1))
        rows["pixel_to_packet_s"] = [(arrived_s, latency_s, 1) for arrived_s, latency_s in flown.alerts]
        series = {name: np.array(values, float) for name, values in rows.items() if values}
        passes = read_reception(folder / DOWNLINK).passes
        received = sum(len(products) for (_, number), products in passes.items() if number == summary["pass"]["number"])
        return cls(
            phase,
            began_s,
            summary,
            series,
            commands,
            (folder / DOWNLINK).stat().st_size,
            received,
            block_lines / rate_hz,
        )

    def samples(self, name: str) -> np.ndarray:
        return self.series.get(name, np.zeros((0, 3)))

    def values(self, name: str) -> np.ndarray:
        return self.samples(name)[:, VALUE]

    @property
    def line_rate_hz(self) -> float:
        return self.summary["bench"]["line_rate_hz"]

    @property
    def sensor_s(self) -> float:
        return self.summary["timing"]["sensor_s"]

    @property
    def packets_made(self) -> int:
        return self.summary["packets"]["produced"] - self.summary["packets"]["inherited"]

    @property
    def unexamined_pixels(self) -> int:
        return sum(self.summary["pixels"][why] for why in ("lost", "shed", "failed", "unread"))

    @property
    def nominal(self) -> bool:
        summary = self.summary
        return not (summary["budgets_broken"] or summary["highest_level"] != "nominal" or self.unexamined_pixels)

    @property
    def kept_up(self) -> bool:
        """Whether the flight was nominal, and not merely because the input buffer outlasted a short pass."""
        late_s = self.values("late_s")
        quarter = len(late_s) // 4 or 1
        growth_s = late_s[-quarter:].min() - late_s[:quarter].min() if len(late_s) else 0
        return self.nominal and bool(growth_s <= max(0.02 * self.sensor_s, _JITTER_S))

    @property
    def feed_delay_s(self) -> float:
        """How far a live feed fell behind the line rate while the unit waited for it.

        Even with a perfect feed a step ends up to two blocks late: one as the bench starts, and one for its own work.
        """
        late_s = self.values("feed_late_s")
        return float(late_s.max() - min(self.values("late_s").min(), 2 * self.block_s)) if len(late_s) else 0.0


def names(flights: Iterable[Flight], prefix: str) -> list[str]:
    return list(dict.fromkeys(name for flight in flights for name in flight.series if name.startswith(prefix)))


def pooled(flights: Sequence[Flight], prefix: str) -> np.ndarray:
    """Returns the values of every series whose name has this prefix."""
    return np.concatenate([[], *(flight.values(name) for name in names(flights, prefix) for flight in flights)])


def write_samples(path: Path, flights: Sequence[Flight]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["format_version", "pass", "phase", "series", "time_s", "value", "units"])
        for number, flight in enumerate(flights, 1):
            for name, rows in flight.series.items():
                writer.writerows(
                    (
                        FORMAT_VERSION,
                        number,
                        flight.phase,
                        name,
                        f"{flight.began_s + at_s:.4f}",
                        f"{value:.6g}",
                        int(units),
                    )
                    for at_s, value, units in rows.tolist()
                )
