"""Counts instructions for cost_fit.py. It runs under `deploy/emulator/a53 --count`, with that count as its clock.

cost_counter.py JOBS.json      prints one line of JSON for each job
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from backends.runtimes import RUNTIMES, open_backend
from flightsw.bundle import Bundle
from flightsw.config.options import RunOptions
from flightsw.environment.interface import Outcome
from flightsw.environment.real import RealEnvironment
from flightsw.executive.startup import run_file
from flightsw.inference.workers import Call

CLOCK_FILE = 1000  # see deploy/emulator/tally.c
#: Emulated time means nothing, and the emulator's own memory counts as the process's.
UNBOUNDED = [f"budgets.{name}=1e9" for name in ("memory_mib", "model_mib", "inference_latency_ms", "watchdog_ms")]
_COLLECT = RealEnvironment.collect


def instructions() -> int:
    return int.from_bytes(os.pread(CLOCK_FILE, 8, 8 * threading.get_native_id()), "little")


def network(bundle: str, head: int, backend: str) -> int:
    """Returns the instructions of one full batch, after a first that sets the runtime up."""
    loaded = Bundle.load(Path(bundle))
    chosen = loaded.heads[head]
    path = loaded.folder / loaded.model(chosen, RUNTIMES[backend].model_format).path
    with contextlib.closing(open_backend(backend, path, chosen.batch)) as model:
        batch = model.input.quantise(np.ones((chosen.batch, *model.input.shape)))
        model.run(batch)
        began = instructions()
        model.run(batch)
        return instructions() - began


def flight(scene: str, profile: str, sets: list[str], backend: str) -> dict[str, Any]:
    """Returns the units and instructions of each stage, and of each call: all, the runtime's, and its tiles.

    The real clock gives handing calls to a worker, and taking them back, to no stage. Here they go to the tile loop.
    """
    calls: dict[str, list[tuple[int, int, int]]] = {}

    def collect(environment: RealEnvironment, due: Sequence[Call]) -> list[Outcome]:
        outcomes, warm = _COLLECT(environment, due), set(calls)  # a head's first calls also make its tables
        for call in due:
            counted = [(1000 * call.work_us, 1000 * call.latency_us, len(call.places))] * (call.head.name in warm)
            calls.setdefault(call.head.name, []).extend(counted)
        return outcomes

    with tempfile.TemporaryDirectory() as out, mock.patch.object(RealEnvironment, "collect", collect):
        summary = run_file(Path(scene), Path(out), RunOptions(profile, backend, 1, "real", sets=[*sets, *UNBOUNDED]))
    units = {name: stage["units"] for name, stage in summary["timing"]["stages"].items()}
    spent = {name: 1000 * stage["total_us"] for name, stage in summary["timing"]["stages"].items()}
    spent["tile_loop"] += max(round(1e9 * summary["timing"]["processing_s"]) - sum(spent.values()), 0)
    details = summary["timing"]["details"]
    return {"units": units, "details": details, "instructions": spent, "calls": calls, "status": summary["status"]}


def main() -> None:
    time.monotonic_ns = time.perf_counter_ns = instructions
    for job in json.loads(Path(sys.argv[1]).read_text()):
        print(json.dumps((flight if "scene" in job else network)(**job)), flush=True)


if __name__ == "__main__":
    main()
