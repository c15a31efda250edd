"""Make a contact table from an orbit and a list of stations. It needs no network.

  flightsw-ground contacts landsat8.tle stations.csv --start 2019-08-25T13:00Z --out contacts.csv
  flightsw-ground replay scene.tar --contacts contacts.csv --out run

ORBIT holds two-line elements, or an OMM as CSV, JSON or XML. Of several sets, the nearest to the interval is used.
STATIONS is a CSV file with latitude and longitude in degrees, and if you like name, altitude_m, min_elevation_deg and
rate_bps.
"""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("orbit", type=Path, metavar="ORBIT")
    parser.add_argument("stations", type=Path, metavar="STATIONS")
    parser.add_argument("--out", type=Path, metavar="CSV", help="default: standard output")
    parser.add_argument(
        "--start", metavar="TIME", help="ISO 8601, in UTC unless it says (default: the elements' epoch)"
    )
    parser.add_argument("--hours", type=float, default=24, help="the table's length (default: 24)")
    parser.add_argument("--satellite", metavar="NAME", help="a name or catalogue number, if ORBIT holds several")
    about = "for stations with none of their own (default: 5)"
    parser.add_argument("--min-elevation", type=float, default=5, metavar="DEG", help=about)


def main(args: argparse.Namespace) -> int:
    from datetime import UTC, datetime

    from flightsw.base.errors import require
    from ground_tools.cli.text_output import write_text
    from ground_tools.ingest.product import posix_time_s
    from ground_tools.mission_control import contacts
    from ground_tools.orbits.elements import read_satellite
    from ground_tools.text import counted

    start_s = posix_time_s(args.start, "--start") if args.start else None
    require(0 <= (start_s or 0) < 4e9, "--start must be in 1970-2096")
    start = None if start_s is None else datetime.fromtimestamp(start_s, UTC)
    contacts.check_hours(args.hours)
    satellite = read_satellite(args.orbit, args.satellite, None if start_s is None else start_s + 1800 * args.hours)
    found = contacts.find_contacts(
        satellite, contacts.read_stations(args.stations, args.min_elevation), start, args.hours
    )
    write_text(args.out, contacts.contact_table(found), ",".join(contacts.COLUMNS), "a table from this command")
    if args.out:
        print(f"{args.out}: {counted(len(found), 'contact')}")
    return 0
