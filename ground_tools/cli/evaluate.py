"""Score what the flight loop really sends, beside its peers.

flightsw-ground evaluate scene.tif --truth labels.tif --out scores     your own input against your own truth
flightsw-ground evaluate LC08_scene.tar --firms fires.csv              its events against a FIRMS CSV
flightsw-ground evaluate --suite optical --folds bundles --out scores  the real scenes in $FLIGHTSW_DATA
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.base.errors import EXIT_OK, require
from flightsw.cli.arguments import add_profile_options
from ground_tools.cli.ingest import add_input_options, input_options
from ground_tools.evaluate import SUITES, Request, run_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "suites:\n" + "\n".join(f"  {name:<12}{about}" for name, (_, about) in SUITES.items())
    add = parser.add_argument
    add("input", type=Path, nargs="?", metavar="INPUT", help="a pass, a product or a GeoTIFF; with none, a suite runs")
    add("--out", type=Path, metavar="DIR", help="also write scores.md, scores.json and plots there")
    add_profile_options(parser, default="the suite's own, or the input's", repeat=True)
    add = parser.add_argument_group("with an INPUT").add_argument
    add("--truth", type=Path, metavar="RASTER", help="a GeoTIFF: 0 clear, 1 fire, 2 scar, 255 unknown")
    add("--ones", choices=("fire", "scar"), default="fire", help="what 1 means in the truth (default: fire)")
    add("--firms", type=Path, metavar="CSV", help="match events within 10 minutes and 800 m")
    add = parser.add_argument_group("with a suite").add_argument
    add("--suite", metavar="NAME", help="one of those below (default: optical)")
    add("--folds", type=Path, metavar="DIR", help="holds bundles MODEL-fold0, MODEL-fold1..., each blind to that split")
    add("--fold", type=int, metavar="N", help="score only this split's scenes")
    add("--scenes", action="append", default=[], metavar="PATTERN", help="score only these, such as 'calfire-*'")
    add("--seed", type=int, default=0, metavar="N", help="of the injected fires (default: 0)")
    add_input_options(parser)


def main(args: argparse.Namespace) -> int:
    from ground_tools.evaluate.results import earlier_files

    require(0 <= args.seed < 1 << 32, "--seed must be 0 to 4294967295")
    if args.out:
        earlier_files(args.out)
    request = Request(
        tuple(args.profile), args.backend, tuple(args.sets), args.folds, tuple(args.scenes), args.fold, args.seed
    )
    if args.input:
        from ground_tools.evaluate.own_input import evaluate_input

        for_suites = args.suite or args.folds or args.scenes or args.fold is not None
        require(not for_suites, "--suite, --folds, --fold and --scenes take no INPUT")
        results = evaluate_input(args.input, args.truth, args.firms, request, input_options(args), args.ones)
    else:
        require(not (args.truth or args.firms), "--truth and --firms need an INPUT")
        results = run_suite(args.suite or "optical", request)
    print(results.markdown())
    if args.out:
        results.write(args.out)
    return EXIT_OK
