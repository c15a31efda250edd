"""Write a simulated pass, with fires of known truth, for a profile's sensor.

The truth goes beside it as NAME-truth.tif: 0 clear, 1 fire, 2 burn scar, 255 cloud. The sensor may have any mix of
bands. A pass can be 65,535 pixels wide and 16 million lines long, and its length costs no memory.

flightsw-ground simulate --out demo.pass
flightsw-ground simulate --lines 7801 --width 7601 --seed 3 --out scene.pass
flightsw-ground simulate --profile xavier-mwir --night --out mwir.pass
flightsw-ground simulate --profile my-sensor.yaml --set sensor.bit_depth=10 --out mine.pass
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.base.errors import EXIT_OK
from flightsw.cli.arguments import add_profile_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="PASS", help="the pass file to write")
    add_profile_option(parser)
    parser.set_defaults(profile="pi3-landsat")
    about = "change a profile key, such as sensor.pixel_size_m=60"
    parser.add_argument("--set", dest="sets", metavar="KEY=VALUE", action="append", default=[], help=about)
    parser.add_argument("--lines", type=int, default=768, metavar="N", help="default: %(default)s")
    parser.add_argument("--width", type=int, metavar="N", help="default: the sensor's swath_km, or else 1024")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    parser.add_argument("--night", action="store_true", help="with the sun below the horizon")


def main(args: argparse.Namespace) -> int:
    from ground_tools.simulate import simulate, truth_path

    out = simulate(args.out, args.profile, args.seed, args.lines, args.width, args.night, args.sets)
    print(f"Wrote the simulated pass {out} and its truth {truth_path(out)}")
    return EXIT_OK
