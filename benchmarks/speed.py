"""The flight loop beside its floor, the dense baseline and the NumPy rules, in one run on this host.

python benchmarks/speed.py DIR [--repeats 5] [--emulate]

DIR keeps the three full-size scenes of scenes.py (2.5 GB). Times are of whole processes, and the least of the repeats.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scenes import LINES, SCENES, WIDTH, scene_path

from flightsw.base.errors import EXIT_BUDGET
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.inference.model import HeadModel
from flightsw.passfile import PassReader
from ground_tools.science import optical_rules

EMULATOR = Path(__file__).parents[1] / "deploy/emulator/a53"
UNDER_EMULATION = ("--set", "budgets.memory_mib=4096")  # QEMU's own memory counts as the process's
BASELINE_WINDOWS = 2000
#: Starting Python with NumPy and the runtime, then reading and checksumming the pass.
FLOOR = """
import sys, ai_edge_litert.interpreter
from flightsw.passfile import PassReader
for strip in PassReader.open(sys.argv[1]).strips():
    pass
"""


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float


def timed(arguments: list[str], repeats: int) -> Cost:
    costs = []
    for _ in range(repeats):
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        result = subprocess.run([sys.executable, *arguments], capture_output=True, env=environment)
        if result.returncode != EXIT_BUDGET:  # a broken budget is a result, and is printed
            result.check_returncode()
        after, wall_s = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - began
        costs.append((after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall_s))
    return Cost(*np.min(costs, 0))


def flight(scene: Path, *options: str) -> list[str]:
    return ["-m", "flightsw", "run", str(scene), "--out", str(scene.parent / "run"), *options]


def count_instructions(arguments: list[str]) -> int:
    result = subprocess.run([EMULATOR, "--count", *arguments], check=True, capture_output=True, text=True)
    return int(result.stderr.rsplit("instructions:", 1)[1])


def dense_baseline_s() -> float:
    """TinyFireNet on every window of a scene at stride 16: the network alone, timed on a sample and scaled."""
    bundle = Payload.load(load_profile("pi3-tinyfirenet"), simulated=True).bundle
    (head,) = bundle.heads
    backend = HeadModel(bundle, head, "tflite", 1).backend
    window = backend.input.quantise(bundle.array(head.known_tiles)[:1])
    began = time.process_time()
    for _ in range(BASELINE_WINDOWS):
        backend.run(window)
    windows = ((LINES - head.span) // head.stride + 1) * ((WIDTH - head.span) // head.stride + 1)
    return (time.process_time() - began) / BASELINE_WINDOWS * windows


def rule_s(rule: optical_rules.Rule, scene: Path) -> float:
    """Reading, calibrating and one published rule, with no start-up, scars or packets."""
    began = time.process_time()
    with PassReader.open(scene) as reader:
        counts, bands = reader.read_counts(), reader.header.bands[:6]
    tables = [band.values(np.arange(65536)) for band in bands]

    def read(lines: slice) -> dict[str, np.ndarray]:
        return {band.role: table.take(plane[lines]) for band, table, plane in zip(bands, tables, counts, strict=False)}

    optical_rules.by_strips(rule, read, LINES)
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--emulate", action="store_true", help="also count the mosaic's Cortex-A53 instructions")
    args = parser.parse_args()
    scenes = {kind: scene_path(kind, args.folder) for kind in SCENES}

    def fly(kind: str, *options: str, repeats: int = args.repeats) -> Cost:
        cost = timed(flight(scenes[kind], *options), repeats)
        summary = json.loads((args.folder / "run/summary.json").read_text())
        print(
            f"{kind} {' '.join(options)}: {cost.cpu_s:.2f} core-s, {cost.wall_s:.2f} s, "
            f"{summary['peak_memory_mib']} MiB, {summary['backend']['workers']} workers, {summary['status']}; "
            f"simulated Pi {summary['timing']['processing_s']} s"
        )
        return cost

    floor = timed(["-c", FLOOR, str(scenes["quiet"])], args.repeats)
    print(f"floor: {floor.cpu_s:.2f} core-s; quiet / floor: {fly('quiet').cpu_s / floor.cpu_s:.2f}")
    mosaic, baseline_s = fly("mosaic"), dense_baseline_s()
    print(f"dense baseline: {baseline_s:.0f} core-s; baseline / mosaic: {baseline_s / mosaic.cpu_s:.0f}")
    for rule in (optical_rules.murphy, optical_rules.schroeder, optical_rules.kumar_roy):
        cpu_s = rule_s(rule, scenes["mosaic"])
        print(f"{rule.__name__}: {cpu_s:.2f} core-s; rule / mosaic: {cpu_s / mosaic.cpu_s:.1f}")
    one, two = fly("burnt", "--threads", "1"), fly("burnt", "--threads", "2")
    print(f"two threads against one: {one.wall_s / two.wall_s:.2f}")
    fly("burnt", "--threads", "4", repeats=1)
    fly("mosaic", "--set", "source.paced=true", repeats=1)
    fly("mosaic", "--profile", "pi3-tinyfirenet", "--set", "responses.processing_window.action=report", repeats=1)
    if args.emulate:
        instructions = count_instructions(flight(scenes["mosaic"], *UNDER_EMULATION))
        print(f"mosaic, emulated Cortex-A53: {instructions / 1e9:.1f} G instructions")


if __name__ == "__main__":
    main()
