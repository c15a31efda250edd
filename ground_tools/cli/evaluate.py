"""Score what the flight loop really sends, beside its peers.

flightsw-ground evaluate scene.tif --truth labels.tif --out scores     your own input against your own truth
flightsw-ground evaluate LC08_scene.tar --firms fires.csv              its events against a FIRMS CSV
flightsw-ground evaluate --scenes scenes.csv --set model=my-bundle     a list of your own, with pooled scores
flightsw-ground evaluate --suite optical --out scores                  the test set in $FLIGHTSW_DATA
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.base.errors import EXIT_OK, require
from flightsw.cli.arguments import add_profile_options
from ground_tools.cli.ingest import add_input_options, input_options
from ground_tools.evaluate import SUITES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "suites:\n" + "\n".join(f"  {name:<12}{about}" for name, (_, about) in SUITES.items())
    add = parser.add_argument
    add("input", type=Path, nargs="?", metavar="INPUT", help="a pass, a product or a GeoTIFF; with none, a suite runs")
    add("--out", type=Path, metavar="DIR", help="also write scores.md, scores.json and plots there")
    scenes = "a CSV of your own (input, mask, split); or a pattern that narrows a suite, such as 'calfire-*'"
    add("--scenes", action="append", default=[], metavar="LIST.csv", help=scenes)
    add_profile_options(parser, default="the suite's own, or the input's", repeat=True)
    add = parser.add_argument_group("with an INPUT").add_argument
    add("--truth", type=Path, metavar="RASTER", help="a GeoTIFF: 0 clear, 1 fire, 2 scar, 255 unknown")
    add("--ones", choices=("fire", "scar"), default="fire", help="what 1 means in the truth (default: fire)")
    add("--firms", type=Path, metavar="CSV", help="match events within 10 minutes and 800 m")
    add = parser.add_argument_group("with a suite").add_argument
    add("--suite", metavar="NAME", help="one of those below (default: optical)")
    add("--folds", type=Path, metavar="DIR", help="holds bundles named MODEL-foldN or MODEL-without-LANDSCAPE")
    add("--fold", type=int, metavar="N", help="score only this split's scenes")
    add("--seed", type=int, default=0, metavar="N", help="of the injected fires (default: 0)")
    add_input_options(parser)


def main(args: argparse.Namespace) -> int:
    from ground_tools.evaluate.api import evaluate

    lists = [name for name in args.scenes if name.lower().endswith(".csv") or Path(name).is_file()]
    require(len(lists) <= 1, "give one --scenes LIST.csv")
    results = evaluate(
        args.input,
        truth=args.truth,
        firms=args.firms,
        scenes=next(iter(lists), None),
        suite=args.suite,
        patterns=[name for name in args.scenes if name not in lists],
        fold=args.fold,
        folds=args.folds,
        profiles=args.profile,
        backend=args.backend,
        sets=args.sets,
        options=input_options(args),
        ones=args.ones,
        seed=args.seed,
        out=args.out,
    )
    print(results.markdown())
    return EXIT_OK
