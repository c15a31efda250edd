"""Replay many inputs against many profiles, and compare them in DIR/campaign.csv.

flightsw-ground campaign scenes --out study                      each product in scenes/ under its default profile
flightsw-ground campaign scenes --profile pi3-landsat --profile pi3-tinyfirenet --out study
flightsw-ground campaign --list inputs.yaml --scheduler tcp://10.0.0.5:8786 --out /shared/study

Run the same command again to resume. A bad input gets a row that names the cause, and the rest still run.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path

from flightsw.cli.arguments import add_profile_options
from ground_tools.cli.ingest import add_input_options, input_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", type=Path, nargs="*", metavar="INPUT", help="a product, or a folder to search for products")
    add("--out", type=Path, required=True, metavar="DIR", help="gets each run's folder, the table and the incidents")
    add("--list", type=Path, metavar="YAML", help="further inputs, each with its own bands, sun elevation or scale")
    add_profile_options(parser, default="each input's own", repeat=True)
    add("--scheduler", metavar="ADDRESS", help="a Dask cluster that sees the same paths (default: this machine)")
    add("--workers", type=int, metavar="N", help="worker processes on this machine (default: one a core)")
    add("--report", action="store_true", help="also write each run's report.html")
    add("--threads", type=int, metavar="N", help="as for replay")
    add_input_options(parser)


def main(args: argparse.Namespace) -> int:
    from flightsw.base.errors import EXIT_BAD_INPUT
    from flightsw.config.options import RunOptions
    from ground_tools.campaign import campaign, read_input_list
    from ground_tools.text import counted

    inputs = dict.fromkeys(args.inputs, input_options(args)) | (read_input_list(args.list) if args.list else {})
    options = RunOptions(backend=args.backend, threads=args.threads, sets=args.sets)
    result = campaign(
        inputs, args.out, args.profile, options, scheduler=args.scheduler, workers=args.workers, report=args.report
    )
    for profile in dict.fromkeys(row.profile for row in result.rows if row.flown):
        rows = [row for row in result.rows if row.profile == profile]
        statuses = ", ".join(f"{count} {status}" for status, count in Counter(row.status for row in rows).items())
        totals = ("fire_alerts", "likely_alerts", "fire_pixels")
        alerts, likely, pixels = (sum(getattr(row, name) or 0 for row in rows) for name in totals)
        found = f"{counted(alerts, 'fire alert')} ({likely:,} likely), {counted(pixels, 'fire pixel')}"
        print(f"{profile}: {statuses}; {found}")
    print(f"Wrote {result.table}: {counted(len(result.rows), 'row')}, {result.reused} from earlier runs.")
    if result.exit_status == EXIT_BAD_INPUT:
        first, *others = [row for row in result.rows if not row.flown]
        print(f"{1 + len(others)} did not fly; the table has each cause. {first.input}: {first.note}", file=sys.stderr)
    return result.exit_status
