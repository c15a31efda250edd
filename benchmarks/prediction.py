"""How well the simulated clock, given a cost table measured on one pass, predicts this host's real runs of others.

python benchmarks/prediction.py DIR [--cores 1] [--repeats 3] [--duration-s 34] [--lines 7801]

It qualifies this host on the mosaic of scenes.py, then flies the other scenes under both clocks. DIR keeps the scenes.
Run it on a quiet machine. It exits with 1 if a prediction is off by more than 15%.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from dataclasses import replace
from pathlib import Path

from scenes import LINES, SCENES, scene_path

from flightsw import api
from flightsw.config.options import RunOptions
from ground_tools.qualify import QualifyOptions, qualify

MEASURED_ON, TOLERANCE = "mosaic", 0.15


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--cores", type=int, default=1, help="with 1, the loop and the network take turns")
    parser.add_argument("--repeats", type=int, default=3, help="of each real run; the median counts")
    parser.add_argument("--duration-s", type=float, default=34.0, help="of the qualification")
    parser.add_argument("--lines", type=int, default=LINES)
    args = parser.parse_args()

    passes = {kind: scene_path(kind, args.folder, args.lines) for kind in SCENES}
    host = RunOptions(threads=args.cores, sets=("board.name=host", f"board.cores={args.cores}"))
    qualified, run = args.folder / "prediction-costs", args.folder / "prediction-run"
    qualify(passes.pop(MEASURED_ON), qualified, QualifyOptions(host, duration_s=args.duration_s))
    simulated = replace(host, sets=(*host.sets, f"costs={qualified / 'costs.json'}"))

    print("| pass | predicted (s) | real (s) | error |\n|---|---|---|---|")
    errors = []
    for kind, path in passes.items():
        predicted_s = api.run(path, run, simulated)["timing"]["processing_s"]
        real = (api.run(path, run, replace(host, clock="real")) for _ in range(args.repeats))
        real_s = statistics.median(summary["timing"]["processing_s"] for summary in real)
        errors.append(predicted_s / real_s - 1)
        print(f"| {kind} | {predicted_s:.2f} | {real_s:.2f} | {errors[-1]:+.1%} |", flush=True)
    return int(max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
