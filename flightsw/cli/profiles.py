"""Lists the built-in profiles, or prints one in full with everything that it extends.

flightsw profiles
flightsw profiles pi3-landsat
"""

from __future__ import annotations

import argparse
import dataclasses
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("profile", nargs="?", help="a built-in profile or a YAML file")


def main(args: argparse.Namespace) -> int:
    import yaml

    from flightsw.config.loading import built_in_profiles, load_profile

    if args.profile:
        document = json.loads(json.dumps(dataclasses.asdict(load_profile(args.profile))))  # tuples become lists
        print(yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=120), end="")
    else:
        for name in built_in_profiles():
            print(f"{name:27}{load_profile(name).description}")
    return 0
