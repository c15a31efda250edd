"""Join the alerts of many passes into incidents: incidents.geojson, incidents.kml, cap/ and hot-spots.csv.

  flightsw-ground incidents monday tuesday/downlink.bin --out fires
  flightsw-ground incidents wednesday --out fires                   adds to those that fires/ already holds

DIR keeps a copy of each downlink, so runs may be added at any time and in any order. For a fresh start, name a new DIR.
"""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a run's folder, a downlink, another folder of incidents, or a folder to search for runs"
    parser.add_argument("sources", nargs="+", type=Path, metavar="RUN_OR_DOWNLINK", help=about)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")


def main(args: argparse.Namespace) -> int:
    from ground_tools.incidents import incidents
    from ground_tools.incidents.archive import DOWNLINKS
    from ground_tools.incidents.files import GEOJSON, HOT_SPOTS

    found = [incident for incident in incidents(args.sources, args.out) if not incident.merged_into]
    for label in ("fire", "scar"):
        if states := Counter(incident.state for incident in found if incident.label == label):
            counts = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
            print(f"{label.capitalize()} incidents: {counts}.")
    if not found:
        print("No alert came down, so there is no incident.")
    if standing := sum(incident.standing for incident in found):
        print(f"Standing sources: {standing:,}, listed in {args.out / HOT_SPOTS}.")
    if loose := sum(None in (incident.state_s, incident.latitude) for incident in found):
        print(f"Incidents with no time or no position, which no other pass can join: {loose:,}.")
    print(f"Wrote {args.out / GEOJSON}. Downlinks so far: {len(list(args.out.glob(f'{DOWNLINKS}/*.bin'))):,}.")
    return 0
