"""Fly a day or a week of orbits through the flight loop, with its contacts, battery and storage.

  flightsw-ground mission --out day                                   the built-in example day
  flightsw-ground mission --example > mine.yaml                       a scenario to start from
  flightsw-ground mission mine.yaml --out day --set board=xavier_nx
  flightsw-ground mission --out two --set 'stations.Troll={latitude: -72.0, longitude: 2.5}'

DIR gets mission.json, report.html, the downlink, and the alerts and incidents that came down.
Exit status: 0 flown, even if passes were skipped; 2 a bad scenario; 3 some pass broke a budget.
"""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", nargs="?", type=Path, metavar="SCENARIO", help="a YAML file (default: the example)")
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--out", type=Path, metavar="DIR")
    job.add_argument("--example", action="store_true", help="print the example scenario, and fly nothing")
    about = "change a key of the scenario or its profile, such as power.battery_wh=10; null removes one"
    parser.add_argument("--set", dest="sets", metavar="KEY=VALUE", action="append", default=[], help=about)


def main(args: argparse.Namespace) -> int:
    from ground_tools.mission import mission
    from ground_tools.mission.folder import REPORT
    from ground_tools.mission.loading import EXAMPLE
    from ground_tools.mission.wording import duration, size
    from ground_tools.text import counted

    if args.example:
        print(EXAMPLE.read_text(), end="")
        return 0
    result = mission(args.scenario, args.out, args.sets)
    latency = {name: duration(seconds) for name, seconds in result["alert_latency_s"].items()}
    battery = "not assessed" if result["battery_min_wh"] is None else f"{result['battery_min_wh']:.1f} Wh at its lowest"
    passes = f"{counted(result['passes'], 'pass')} flown and {result['passes_skipped']:,} skipped"
    board, source = result["profile"]["board"], result["timing"]["source"]
    print(f"{passes} in {result['hours']:g} h on {board}, whose processing times are {source}.")
    latencies = f"median {latency['p50']}, 90th percentile {latency['p90']}, slowest {latency['max']}"
    fires = result["alerts"]["fire"]
    print(f"{counted(fires, 'fire alert')} came down. Latency: {latencies}." if fires else "No fire alert came down.")
    print(f"Battery: {battery}. Spool: {size(result['spool_peak_mib'])} at its fullest.")
    print(f"Limited by {result['limited_by']}. {result['reason']}" if result["limited_by"] else result["reason"])
    for note in result["notes"]:
        print(f"Note: {note}")
    print(f"Report: {args.out / REPORT}")
    return result["exit_status"]
