"""Turn trained networks into a bundle: ONNX, INT8 TFLite, known answers, hashes and a model card.

Export fails if INT8 strays from float, or if XNNPACK cannot run all of it. In a bundle that exists, each new head
takes the place of the one that decides the same class, and the others stay.

flightsw-ground export runs/fire runs/scar --out my-bundle
flightsw-ground export runs/better-scar --out my-bundle
flightsw-ground replay --set model=my-bundle --out run
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.base.errors import EXIT_OK


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a folder that `train` wrote")
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="the bundle's folder")
    parser.add_argument("--name", help="the bundle's name (default: its folder's)")


def main(args: argparse.Namespace) -> int:
    from ground_tools.models.api import export

    bundle = export(args.runs, args.out, args.name)
    print(f"Wrote bundle {bundle.manifest.name} to {args.out}; heads: {', '.join(head.name for head in bundle.heads)}")
    return EXIT_OK
