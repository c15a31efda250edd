"""Estimates the Pi profiles' cost table, payload_profiles/costs.json, from Cortex-A53 instruction counts.

python benchmarks/pi_costs.py DIR

Calls are counted alone. The rest of a run's instructions, less start-up, is shared among the loop's stages in
proportion to their times on this host. Run it whenever a bundle changes.
"""

from __future__ import annotations

import dataclasses
import json
import sys
from pathlib import Path

from scenes import scene_path
from speed import count_instructions, flight

from flightsw.api import RunOptions, run
from flightsw.costs import STAGE_UNITS, Costs, CostTable
from flightsw.mission import Mission
from flightsw.profile import BUILT_IN, load_profile
from ground_tools.simulate import simulate

INSTRUCTIONS_PER_S = 0.7e9  # 1.4 GHz at an assumed 0.5 instructions a cycle
METHOD = "Cortex-A53 instructions counted under QEMU, at an assumed 0.7 G a second on each core"
CALLS = """
import sys, numpy as np
from flightsw.mission import Mission
from flightsw.network import Network
from flightsw.passfile import PassReader
from flightsw.profile import load_profile
from flightsw.ring import Geometry, Ring
bundle = Mission.load(load_profile(sys.argv[1]), True).bundle
head, header = bundle.heads[int(sys.argv[2])], PassReader.open(sys.argv[3]).header
network, ring = Network(bundle, head, "tflite", head.batch), Ring(Geometry.of(header.width, 16, [head]), header.roles)
cells, bands = np.zeros(head.batch, np.int32), {band.role: band for band in header.bands}
for _ in range(int(sys.argv[4])):
    network.scores(network.backend.run(network.encode(ring.tiles(head, cells, cells), bands, head.batch)))
"""


def estimate(profile: str, short: Path, long: Path) -> Costs:
    """From the difference between a short pass and a longer one."""
    bundle = Mission.load(load_profile(profile), simulated=True).bundle
    per_call = {}
    for index, head in enumerate(bundle.heads):
        few, more = (count_instructions(["-c", CALLS, profile, str(index), str(short), n]) for n in ("1", "21"))
        per_call[head.name] = (more - few) / 20
    counts, timings = [], []
    for scene in (short, long):
        counts.append(count_instructions(flight(scene, "--profile", profile, "--threads", "1")))
        options = RunOptions(profile, threads=1, clock="real")
        timings.append(run(scene, scene.parent / "run", options)["timing"])

    def added(group: str, name: str, key: str) -> int:
        before, after = (timing[group].get(name, {}).get(key, 0) for timing in timings)
        return after - before

    loop = counts[1] - counts[0] - sum(cost * added("calls", name, "calls") for name, cost in per_call.items())
    stages = timings[1]["stages"]
    loop_ns = 1e9 * loop / INSTRUCTIONS_PER_S
    host_us = {name: stages[name]["total_us"] / max(stages[name]["units"], 1) for name in STAGE_UNITS}
    scale = loop_ns / sum(cost_us * added("stages", name, "units") for name, cost_us in host_us.items())
    stage_ns = {name: float(f"{cost_us * scale:.3g}") for name, cost_us in host_us.items()}
    call_us = {name: float(f"{1e6 * cost / INSTRUCTIONS_PER_S:.3g}") for name, cost in per_call.items()}
    return Costs(bundle.digest, "tflite", "pi3", "estimated", METHOD, stage_ns, call_us)


def main() -> None:
    folder = Path(sys.argv[1])
    flights = [simulate(folder / f"master-{n}.pass", "pi3-master", lines=n, width=716) for n in (64, 2736)]
    entries = (
        estimate("pi3-landsat", scene_path("mosaic", folder, 16), scene_path("mosaic", folder, 1024)),
        estimate("pi3-tinyfirenet", scene_path("quiet", folder, 16), scene_path("quiet", folder, 128)),
        estimate("pi3-master", *flights),
    )
    (BUILT_IN / "costs.json").write_text(json.dumps(dataclasses.asdict(CostTable(entries)), indent=2) + "\n")


if __name__ == "__main__":
    main()
