"""Install a model bundle on this unit, and build and pin its TensorRT engines here.

  flightsw install my-bundle                  check it and copy it in; a profile then names it as its model
  flightsw install --profile xavier-mwir      prepare the bundle that a profile already names
  flightsw install my-bundle --rebuild        replace engines that are already pinned

Bundles and engines go in $FLIGHTSW_MODELS (default ~/.local/share/flightsw/models).
"""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", nargs="?", type=Path, help="a bundle's folder")
    parser.add_argument("--profile", metavar="P", help="prepare for this profile's backend")
    parser.add_argument(
        "--backend", metavar="B", help="prepare for this one (default: the profile's, or the fastest here)"
    )
    parser.add_argument("--rebuild", action="store_true", help="build new engines even where good ones are pinned")


def main(args: argparse.Namespace) -> int:
    from backends.runtimes import RUNTIMES, installed
    from flightsw.base.errors import require, unknown
    from flightsw.bundle import MANIFEST, Bundle
    from flightsw.config.loading import backend_name, load_profile
    from flightsw.maintenance import install as installation

    require(args.bundle or args.profile, "give a bundle's folder, or --profile for the bundle that a profile names")
    profile = load_profile(args.profile, backend=args.backend) if args.profile else None
    folder = profile.bundle_folder() if profile and not args.bundle else args.bundle
    bundle = Bundle.load(folder.parent if folder.name == MANIFEST else folder)
    if profile is None:
        backend = backend_name(args.backend) if args.backend else installation.fastest_backend(bundle)
    elif profile.stand_in and not args.backend and not installed(profile.backend):
        backend = profile.stand_in
        print(f"{profile.backend} is not installed, so no engine is built; checking on the stand-in, {backend}")
    else:
        backend = profile.backend
    if backend not in RUNTIMES:
        raise unknown("backend", backend, RUNTIMES)

    if backend == "tensorrt":
        print("Building any engine that is missing; each can take minutes.", flush=True)
    if args.bundle:
        place = installation.install_bundle(bundle, backend, args.rebuild)
        print(f"Installed {place}. Fly it with --set model={place.name}, or as a profile's `model`.")
    else:
        installation.prepare(bundle, backend, args.rebuild)
    print(f"{bundle.manifest.name} ({bundle.digest[:12]}) passes its known answers on {backend}.")
    return 0
