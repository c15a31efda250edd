"""Make a sensor's tables and band offsets from its own raw passes.

It writes profile.yaml, calibration.npz and report.html. A few hundred lines over varied land by day are enough, and
more passes, or dark and flat recordings, make the tables better. Offsets are from the profile's first required band.

flightsw-ground calibrate monday.yaml tuesday.yaml --profile imager.yaml --out tables
flightsw-ground calibrate raw.pass --dark shutter.yaml --flat diffuser.yaml --out tables
flightsw-ground replay raw.pass --profile tables/profile.yaml --out run
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.base.errors import EXIT_OK
from flightsw.cli.arguments import add_profile_option
from ground_tools.cli.ingest import add_input_options, input_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="raw passes or recordings of the ground")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--dark", type=Path, metavar="INPUT", help="a recording with no light, or of the shutter")
    parser.add_argument("--flat", type=Path, metavar="INPUT", help="a recording of an evenly lit target")
    add_profile_option(parser)
    add_input_options(parser)


def main(args: argparse.Namespace) -> int:
    from ground_tools.calibrate import calibrate

    options = input_options(args)
    result = calibrate(
        args.inputs, args.out, dark=args.dark, flat=args.flat, profile=args.profile, ingest_options=options
    )
    print(f"{'band':<7}{'gain spread':>12}{'bad elements':>14}  offset in lines, columns")
    for role, band in result["bands"].items():
        offset = "{:g}, {:g}".format(*(pixels + 0.0 for pixels in band["offset"])) if band["offset"] else "not found"
        print(f"{role:<7}{band['gain_spread']:>12.1%}{len(band['bad_elements']):>14,}  {offset}")
    print(*result["notes"], f"Open {args.out / 'report.html'}, and fly with --profile {result['profile']}", sep="\n")
    return EXIT_OK
