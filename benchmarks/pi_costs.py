"""Estimates the Pi profiles' cost table, payload_profiles/costs.json, from Cortex-A53 instruction counts.

python benchmarks/pi_costs.py DIR

Each head's calls are counted alone. The loop's stages are timed on this host, and scaled by the instructions that they
take together on part of the mosaic. Run it whenever a bundle changes.
"""

from __future__ import annotations

import dataclasses
import json
import sys
from pathlib import Path

from scenes import scene_path
from speed import UNDER_EMULATION, count_instructions, flight

from flightsw.api import RunOptions, run
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.config.profile import BUILT_IN
from flightsw.costs import STAGE_UNITS, Costs, CostTable
from ground_tools.simulate import simulate

INSTRUCTIONS_PER_S = 0.7e9  # 1.4 GHz at an assumed 0.5 instructions a cycle
METHOD = "Cortex-A53 instructions counted under QEMU, at an assumed 0.7 G a second on each core"
CALLS = """
import sys, numpy as np
from flightsw.config.payload import Payload
from flightsw.inference.model import HeadModel
from flightsw.passfile import PassReader
from flightsw.config.loading import load_profile
from flightsw.state.ring import Geometry, Ring
bundle = Payload.load(load_profile(sys.argv[1]), True).bundle
head, header = bundle.heads[int(sys.argv[2])], PassReader.open(sys.argv[3]).header
network, ring = HeadModel(bundle, head, "tflite", head.batch), Ring(Geometry.of(header.width, 16, [head]), header.roles)
cells, bands = np.zeros(head.batch, np.int32), {band.role: band for band in header.bands}
for _ in range(int(sys.argv[4])):
    network.scores(network.backend.run(network.encode(ring.tiles(head, cells, cells), bands, head.batch)))
"""


def call_instructions(profile: str, scene: Path) -> dict[str, float]:
    counts = {}
    for index, head in enumerate(Payload.load(load_profile(profile), simulated=True).bundle.heads):
        few, more = (count_instructions(["-c", CALLS, profile, str(index), str(scene), n]) for n in ("1", "6"))
        counts[head.name] = (more - few) / 5
    return counts


def host_timing(profile: str, scene: Path) -> dict:
    scene.read_bytes()  # a cold disk would count as acquisition
    return run(scene, scene.parent / "run", RunOptions(profile, threads=1, clock="real"))["timing"]


def main() -> None:
    folder = Path(sys.argv[1])
    short, mosaic = scene_path("mosaic", folder, 16), scene_path("mosaic", folder, 1024)
    master = simulate(folder / "master.pass", "pi3-master", lines=2736, width=716)
    scenes = {"pi3-landsat": mosaic, "pi3-tinyfirenet": mosaic, "pi3-master": master}
    timings = {profile: host_timing(profile, scene) for profile, scene in scenes.items()}
    calls = {profile: call_instructions(profile, scene) for profile, scene in scenes.items()}

    start_up, whole = (
        count_instructions(flight(scene, "--threads", "1", *UNDER_EMULATION)) for scene in (short, mosaic)
    )
    timing = timings["pi3-landsat"]
    loop = whole - start_up - sum(calls["pi3-landsat"][name] * head["calls"] for name, head in timing["calls"].items())
    instructions_per_host_us = loop / sum(stage["total_us"] for stage in timing["stages"].values())

    def seconds(instructions: float, per: float) -> float:
        return float(f"{per * instructions / INSTRUCTIONS_PER_S:.3g}")

    entries = []
    for profile, timing in timings.items():
        host_us = {name: stage["total_us"] / max(stage["units"], 1) for name, stage in timing["stages"].items()}
        stage_ns = {name: seconds(host_us[name] * instructions_per_host_us, 1e9) for name in STAGE_UNITS}
        call_us = {name: seconds(count, 1e6) for name, count in calls[profile].items()}
        entries.append(
            Costs(
                Payload.load(load_profile(profile), True).bundle.digest,
                "tflite",
                "pi3",
                "estimated",
                METHOD,
                stage_ns,
                call_us,
            )
        )
    (BUILT_IN / "costs.json").write_text(json.dumps(dataclasses.asdict(CostTable(tuple(entries))), indent=2) + "\n")


if __name__ == "__main__":
    main()
