"""Join the alerts of many passes into incidents: incidents.geojson, incidents.kml, cap/ and hot-spots.csv.

  flightsw-ground incidents monday tuesday/downlink.bin --out fires
  flightsw-ground incidents wednesday --out fires                   adds to those that fires/ already holds

DIR keeps a copy of each downlink, so runs may be added at any time and in any order. For a fresh start, name a new DIR.
An id or a message never changes once it is written, so forward each new file in cap/.
"""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a run's folder, a downlink, another folder of incidents, or a folder to search for runs"
    parser.add_argument("sources", nargs="+", type=Path, metavar="RUN_OR_DOWNLINK", help=about)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    group = parser.add_argument_group("new CAP messages (DIR remembers these)")
    group.add_argument("--sender", metavar="NAME", help="such as fires@example.org (default: flightsw)")
    group.add_argument("--scope", metavar="SCOPE", help="Public (the default), Restricted or Private")
    group.add_argument("--restriction", metavar="TEXT", help="who may have a Restricted message")
    group.add_argument("--addresses", metavar="TEXT", help="the recipients of a Private message, with spaces between")
    about = "how long after its pass a message holds (default: 24)"
    group.add_argument("--expires", dest="expires_hours", type=float, metavar="HOURS", help=about)


def main(args: argparse.Namespace) -> int:
    from ground_tools.incidents import incidents
    from ground_tools.incidents.archive import DOWNLINKS
    from ground_tools.incidents.files import GEOJSON, HOT_SPOTS

    settings = {key: getattr(args, key) for key in ("sender", "scope", "restriction", "addresses", "expires_hours")}
    found = [incident for incident in incidents(args.sources, args.out, **settings) if not incident.merged_into]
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
