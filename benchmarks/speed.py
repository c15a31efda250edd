"""The flight loop beside its floor, the dense baseline and the NumPy rules, in one run on this host.

python benchmarks/speed.py DIR [--repeats 3] [--no-emulation]

DIR keeps the full-size scenes of scenes.py (4.2 GB). Times are of whole processes, and the least of the repeats.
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
from typing import Any, NamedTuple

import numpy as np
from scenes import LINES, SCENES, WIDTH, raw_scene, scene_path

from flightsw.base.errors import EXIT_BUDGET
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.inference.model import HeadModel
from flightsw.passfile import PassReader
from ground_tools.science import optical_rules
from ground_tools.simulate import simulate

EMULATOR = Path(__file__).parents[1] / "deploy/emulator/a53"
UNDER_EMULATION = ("--set", "budgets.memory_mib=4096")  # QEMU's own memory counts as the process's
BASELINE_WINDOWS = 1000
MWIR_SHAPE = 8192, 2048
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


def fly(scene: Path, *options: str, repeats: int = 1) -> tuple[Cost, dict[str, Any]]:
    """Prints and returns the least cost of some flights, and the summary of the last."""
    summary_path = scene.parent / "run/summary.json"
    summary_path.unlink(missing_ok=True)  # a flight that is refused writes none
    cost = timed(flight(scene, *options), repeats)
    summary = json.loads(summary_path.read_text())
    print(
        f"{scene.stem} {' '.join(options)}: {cost.cpu_s:.2f} core-s, {cost.wall_s:.2f} s, "
        f"{summary['peak_memory_mib']} MiB of {summary['memory']['planned_mib']} planned, "
        f"{summary['backend']['workers']} workers, {summary['status']}, {summary['pixels']['shed']} pixels shed; "
        f"{summary['timing']['processing_s']} s on the {summary['timing']['clock']} clock",
        flush=True,
    )
    return cost, summary


def mwir_loop_s(folder: Path, repeats: int) -> float:
    """The time of the loop's own stages, without the network or start-up, on a simulated MWIR pass."""
    scene = folder / "mwir.pass"
    if not scene.exists():
        simulate(scene, "xavier-mwir", 0, *MWIR_SHAPE)
    options = "--profile", "xavier-mwir", "--backend", "onnx_runtime", "--clock", "real", "--threads", "1"
    stages = (fly(scene, *options)[1]["timing"]["stages"].values() for _ in range(repeats))
    return min(sum(stage["total_us"] for stage in each) for each in stages) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-emulation", action="store_true", help="skip the count of Cortex-A53 instructions")
    args = parser.parse_args()
    scenes, repeats = {kind: scene_path(kind, args.folder) for kind in SCENES}, args.repeats

    floor = timed(["-c", FLOOR, str(scenes["quiet"])], repeats)
    (quiet, _), (mosaic, _) = (fly(scenes[kind], repeats=repeats) for kind in ("quiet", "mosaic"))
    (one, _), (two, _) = (fly(scenes["burnt"], "--threads", threads, repeats=repeats) for threads in "12")
    fly(scenes["burnt"], "--threads", "4")
    fly(scenes["mosaic"], "--set", "source.paced=true")
    fly(scenes["mosaic"], "--profile", "pi3-tinyfirenet", "--threads", "2")
    raw = [raw_scene(scenes["mosaic"], whole_offsets) for whole_offsets in (True, False)]
    for path, profile in raw:
        fly(path, "--profile", str(profile), repeats=repeats)
    mwir_s, baseline_s = mwir_loop_s(args.folder, repeats), dense_baseline_s()
    rules = optical_rules.murphy, optical_rules.schroeder, optical_rules.kumar_roy
    rules_s = {rule.__name__: round(min(rule_s(rule, scenes["mosaic"]) for _ in range(repeats)), 2) for rule in rules}
    print(f"floor: {floor.cpu_s:.2f} core-s; dense baseline: {baseline_s:.0f}; rules: {rules_s}\n")

    print(f"the cheapest rule's time over mosaic's: {min(rules_s.values()) / mosaic.cpu_s:.2f}")
    print(f"the dense baseline's time over mosaic's: {baseline_s / mosaic.cpu_s:.0f}")
    print(f"quiet over the floor: {quiet.cpu_s / floor.cpu_s:.2f}")
    print(f"two threads against one, on burnt: {one.wall_s / two.wall_s:.2f}")
    print(f"xavier-mwir, the loop on 2,048 x 8,192: {mwir_s:.3f} s", flush=True)
    counted = [*((path, "pi3-landsat") for path in scenes.values()), *raw]
    for path, name in () if args.no_emulation else counted:
        instructions = count_instructions(flight(path, "--profile", str(name), *UNDER_EMULATION))
        print(f"{path.stem}: {instructions / 1e9:.2f} G Cortex-A53 instructions, emulated", flush=True)


if __name__ == "__main__":
    main()
