"""Train a detector's network. Run the same command again to resume it.

flightsw-ground train ember-fire --out runs/fire
flightsw-ground train ember-fire --scenes scenes.csv --from embernet --out runs/fire     fine-tune on your own scenes
flightsw-ground train ember-fire --bands green,red,nir,swir1,swir2 --out runs/fire       for a camera with no blue
flightsw-ground export runs/fire --out my-bundle
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from flightsw.base.errors import EXIT_OK
from ground_tools.train import RECIPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "recipes:\n" + "\n".join(f"  {name:<26} {about}" for name, (_, about) in RECIPES.items())
    parser.add_argument("recipe", metavar="RECIPE", help="one of those below")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for checkpoints and the result")
    data = os.environ.get("FLIGHTSW_DATA") or None
    parser.add_argument("--data", type=Path, default=data, metavar="DIR", help="real imagery (default: $FLIGHTSW_DATA)")
    parser.add_argument("--fold", type=int, metavar="N", help="keep this split of --data out too, like the test set")
    parser.add_argument("--without", metavar="LANDSCAPE", help="for ember-scar: keep this landscape's ground out")
    parser.add_argument("--from", dest="base", metavar="BUNDLE", help="fine-tune this bundle's head: a name or folder")
    parser.add_argument("--bands", metavar="A,B,C", help="the bands that the network reads (default: the recipe's)")
    parser.add_argument("--steps", type=int, metavar="N", help="batches to train on (default: the recipe's)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="default: 1, which is repeatable")
    add = parser.add_argument_group("your own scenes, in place of --data").add_argument
    add("--scenes", type=Path, metavar="LIST.csv", help="a CSV with the columns input, mask and split")
    add("--profile", metavar="FILE", help="correct raw scenes with this profile's tables and offsets")
    add("--ones", choices=("fire", "scar"), default="fire", help="what 1 means in a mask (default: fire)")
    add("--sun-elevation", type=float, metavar="DEG", help="for Landsat counts with no MTL")
    add("--scale", type=float, help="reflectance = SCALE * stored + OFFSET, such as 0.0001")
    add("--offset", type=float, help="see --scale")


def main(args: argparse.Namespace) -> int:
    from ground_tools.ingest import IngestOptions
    from ground_tools.train.api import train

    if args.data is None and args.scenes is None:
        print("No real imagery: training on procedural ground alone. Give --scenes, or see docs/evaluation.md.")
    given = {"sun_elevation_deg": args.sun_elevation, "scale": args.scale, "offset": args.offset}
    train(
        args.recipe,
        args.out,
        scenes=args.scenes,
        base=args.base,
        bands=args.bands.lower().replace(",", " ").split() if args.bands else (),
        steps=args.steps,
        seed=args.seed,
        data=args.data,
        fold=args.fold,
        without=args.without,
        options=IngestOptions(**{name: value for name, value in given.items() if value is not None}),
        profile=args.profile,
        ones=args.ones,
        threads=args.threads,
    )
    print(f"Trained {args.recipe}. Next: flightsw-ground export {args.out} --out BUNDLE")
    return EXIT_OK
