"""Fly a satellite or a constellation, and say how soon after they start its fires are alerted.

  flightsw-ground mission --out day                                   the built-in example day
  flightsw-ground mission constellation --out nine                    the other example: nine satellites and a relay
  flightsw-ground mission --example > mine.yaml                       a scenario to start from
  flightsw-ground mission mine.yaml --out day --set board=xavier_nx
  flightsw-ground mission mine.yaml --out trade --vary constellation.satellites=1,4,16

DIR gets mission.json, report.html and fires.csv, or with --vary trade.csv, report.html and a folder for each design.
Exit status: 0 flown, even if passes were skipped; 2 a bad scenario; 3 some pass broke a budget.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flightsw.base.errors import EXIT_BAD_INPUT, EXIT_OK, require, unknown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenario", nargs="?", metavar="SCENARIO", help="a YAML file, or an example: day (default) or constellation")
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--out", type=Path, metavar="DIR")
    job.add_argument("--example", nargs="?", const="", metavar="NAME", help="print an example, and fly nothing")
    about = "change a key of the scenario or its profile, such as power.battery_wh=10; null removes one"
    add("--set", dest="sets", metavar="KEY=VALUE", action="append", default=[], help=about)
    add("--vary", metavar="KEY=A,B,C", action="append", default=[], help="fly each value, or each combination")
    add("--scheduler", metavar="ADDRESS", help="with --vary, a Dask cluster (default: this machine)")
    add("--workers", type=int, metavar="N", help="with --vary, processes on this machine (default: one a core)")


def main(args: argparse.Namespace) -> int:
    from ground_tools.mission import mission, trade
    from ground_tools.mission.folder import REPORT
    from ground_tools.mission.loading import DEFAULT_EXAMPLE, EXAMPLES

    if args.example is not None:
        name = args.example or args.scenario or DEFAULT_EXAMPLE
        if name not in EXAMPLES:
            raise unknown("example", name, EXAMPLES)
        print(EXAMPLES[name].read_text(), end="")
        return EXIT_OK
    require(args.vary or not (args.scheduler or args.workers), "--scheduler and --workers go with --vary")
    if args.vary:
        rows = trade(args.scenario, args.out, args.vary, args.sets, scheduler=args.scheduler, workers=args.workers)
        lines, statuses = _trade_lines(rows, len(args.vary)), [row["exit_status"] for row in rows]
    else:
        result = mission(args.scenario, args.out, args.sets)
        lines, statuses = _mission_lines(result), [result["exit_status"]]
    print(*lines, f"Report: {args.out / REPORT}", sep="\n")
    return EXIT_BAD_INPUT if EXIT_BAD_INPUT in statuses else max(statuses)


def _headline(share: float | None, median_s: float | None, p90_s: float | None) -> str:
    from ground_tools.mission.wording import duration, percent

    if share is None:
        return "Ignition to alert: not assessed."
    times = f"median {duration(median_s, 'never')}, 90th percentile {duration(p90_s, 'never')}"
    return f"Ignition to alert: {times}; {percent(share)} of the fires were alerted."


def _mission_lines(result: dict[str, Any]) -> Iterator[str]:
    from ground_tools.mission.wording import PARTS, duration, percent, size
    from ground_tools.text import counted

    yield _headline(result["fires_alerted_share"], *result["ignition_to_alert_s"].values())
    if fires := result["fires"]:
        if parts_s := fires["mean_parts_s"]:
            yield "  Of those, on average: " + ", ".join(f"{duration(parts_s[p])} {PARTS[p]}" for p in PARTS) + "."
        bound = "over " * any(place["imaged_share"] < 1 for place in result["places"].values())
        mean, longest = (bound + duration(seconds) for seconds in result["revisit_s"].values())
        yield f"Revisit: mean {mean}, longest {longest}."
    if result["alerts"]["fire"]:
        median, p90, slowest = (duration(seconds, "never") for seconds in result["alert_latency_s"].values())
        within = f"{percent(result['alerts_within_budget_share'])} within {duration(result['alert_budget_s'])}"
        yield f"Overpass to ground: median {median}, 90th percentile {p90}, slowest {slowest}; {within}."
    else:
        yield "No fire alert of the pool's passes came down."
    passes = f"{counted(result['passes'], 'pass')} flown and {result['passes_skipped']:,} skipped"
    fleet = f"{counted(len(result['satellites']), 'satellite')} in {result['hours']:g} h"
    yield f"{passes} by {fleet}, on {result['profile']['board']}, whose times are {result['timing']['source']}."
    battery = "not assessed" if result["battery_min_wh"] is None else f"{result['battery_min_wh']:.1f} Wh at its lowest"
    yield f"Battery: {battery}. Spool: {size(result['spool_peak_mib'])} at its fullest."
    limit = result["limited_by"]
    yield f"Limited by {limit.replace('_', ' ')}. {result['reason']}" if limit else result["reason"]
    yield from (f"Note: {note}" for note in result["notes"])


def _trade_lines(rows: list[dict[str, Any]], keys: int) -> Iterator[str]:
    from ground_tools.mission.wording import duration

    for row in rows:
        yield ", ".join(f"{key}={value}" for key, value in list(row.items())[1 : 1 + keys])
        if row["passes"] is None:
            yield f"  Not flown: {row['note']}"
            continue
        times_s = (row[f"ignition_to_alert_s_{rank}"] for rank in ("p50", "p90"))
        yield "  " + _headline(row["fires_alerted_share"], *times_s)
        limit = (row["limited_by"] or "nothing that was found").replace("_", " ")
        yield f"  Overpass to ground: 90th percentile {duration(row['alert_latency_s_p90'])}. Limited by {limit}."
