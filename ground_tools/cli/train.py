"""Train a detector's network. Run the same command again to resume it.

flightsw-ground train ember-fire --out runs/fire
flightsw-ground train ember-fire --fold 0 --out runs/fire-0     leave one split's scenes out, to score on them
flightsw-ground export runs/fire --out my-bundle
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from flightsw.base.errors import EXIT_OK, require
from ground_tools.train import RECIPES, require_torch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "recipes:\n" + "\n".join(f"  {name:<22}{about}" for name, (_, about) in RECIPES.items())
    parser.add_argument("recipe", metavar="RECIPE", help="one of those below")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for checkpoints and the result")
    data = os.environ.get("FLIGHTSW_DATA") or None
    parser.add_argument("--data", type=Path, default=data, metavar="DIR", help="real imagery (default: $FLIGHTSW_DATA)")
    parser.add_argument("--fold", type=int, metavar="N", help="keep this split's scenes out of training")
    parser.add_argument("--steps", type=int, metavar="N", help="batches to train on (default: the recipe's)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="default: 1, which is repeatable")


def main(args: argparse.Namespace) -> int:
    require(1 <= args.threads <= 1024, "--threads must be 1 to 1024")
    require_torch()
    import torch

    from ground_tools.train.recipe import TrainingRun, train

    if args.data is None:
        print("No real imagery: training on procedural ground alone. docs/data.md says how to add it.")
    torch.set_num_threads(args.threads)
    train(TrainingRun(args.recipe, args.out, args.data, args.seed, args.steps, args.fold))
    print(f"Trained {args.recipe}. Next: flightsw-ground export {args.out} --out BUNDLE")
    return EXIT_OK
