"""Install a model bundle on this unit, and build and pin its TensorRT engines here.

  flightsw install my-bundle                  check it and copy it in; a profile then names it as its model
  flightsw install --profile xavier-mwir      prepare the bundle that a profile already names
  flightsw install my-bundle --rebuild        replace engines that are already pinned, timing afresh

With neither --profile nor --backend, the bundle is prepared for the fastest runtime that is installed.
With --profile, an engine over budgets.engine_mib is refused with exit status 3.
Bundles and engines go in $FLIGHTSW_MODELS (default ~/.local/share/flightsw/models).
"""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from flightsw.cli.arguments import add_profile_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", nargs="?", type=Path, help="a bundle's folder")
    add_profile_options(parser, default="none")
    parser.add_argument("--rebuild", action="store_true", help="build new engines even where good ones are pinned")


def main(args: argparse.Namespace) -> int:
    from flightsw.base.errors import EXIT_OK, require
    from flightsw.config.loading import load_profile
    from flightsw.maintenance.install import install

    require(args.profile or not args.sets, "--set changes a profile, so it needs --profile")
    profile = load_profile(args.profile, args.sets, args.backend) if args.profile else None
    install(args.bundle, profile, args.backend, args.rebuild, functools.partial(print, flush=True))
    return EXIT_OK
