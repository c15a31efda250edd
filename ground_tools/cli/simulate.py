"""Write a simulated pass, with fires of known truth, for a profile's sensor.

The truth goes beside it as NAME-truth.tif: 0 clear, 1 fire, 2 burn scar, 255 cloud. The sensor may have any mix of
bands. A pass can be 65,535 pixels wide and 16 million lines long, and its length costs no memory.

flightsw-ground simulate --out demo.pass
flightsw-ground simulate --lines 7801 --width 7601 --seed 3 --out scene.pass
flightsw-ground simulate --profile xavier-mwir --night --out mwir.pass
flightsw-ground simulate --profile my-sensor.yaml --set sensor.bit_depth=10 --out mine.pass
flightsw-ground simulate --raw --out raw.pass         uneven elements and offset bands; raw-profile.yaml corrects them
flightsw-ground simulate --raw --profile xavier-frames --out frames.yaml       a recording of frames, with its sidecar
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.base.errors import EXIT_OK
from flightsw.cli.arguments import add_profile_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="PASS",
        help="the pass to write, or a recording's sidecar if it ends in .yaml",
    )
    add_profile_option(parser)
    parser.set_defaults(profile="pi3-landsat")
    about = "change a profile key, such as sensor.pixel_size_m=60"
    parser.add_argument("--set", dest="sets", metavar="KEY=VALUE", action="append", default=[], help=about)
    parser.add_argument("--lines", type=int, metavar="N", help="of ground; default: 768, or four times a frame's")
    parser.add_argument("--width", type=int, metavar="N", help="default: the sensor's own, or else 1024")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    parser.add_argument("--night", action="store_true", help="with the sun below the horizon")
    parser.add_argument("--raw", action="store_true", help="before correction, with the true tables beside it")


def main(args: argparse.Namespace) -> int:
    from ground_tools.simulate import simulate, true_profile_path, truth_path

    out = simulate(args.out, args.profile, args.seed, args.lines, args.width, args.night, args.sets, args.raw)
    print(f"Wrote the simulated pass {out} and its truth {truth_path(out)}")
    if args.raw:
        print(f"With its true tables: flightsw-ground replay {out} --profile {true_profile_path(out)} --out DIR")
    return EXIT_OK
