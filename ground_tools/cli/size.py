"""Says how small a fire a payload finds and, on each board, the highest line rate held and what a pass costs.

  flightsw-ground size
  flightsw-ground size --profile xavier-mwir --set design_load.width=4096 --json
  flightsw-ground size scene.pass --set costs=q/costs.json      over your own ground, with measured costs

Exit status: 0 sized, whether or not it keeps up; 2 bad input; 4 the profile's own board cannot be timed.
"""

from __future__ import annotations

import argparse
import functools
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from flightsw.base.errors import EXIT_NO_VERDICT, EXIT_OK
from flightsw.cli.arguments import add_profile_options
from ground_tools.cli.ingest import add_input_options, input_options

_ROWS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "backend": ("runtime", str),
    "holds_design_load": ("holds the design load", lambda holds: "yes" if holds else "NO"),
    "max_line_rate_hz": ("highest line rate held", "{:,g} a second".format),
    "limited_by": ("limited by", lambda name: name.replace("_", " ")),
    "bottleneck": ("costliest part", lambda name: name.replace("_", " ")),
    "memory_mib": ("memory, planned", "{:,.1f} MiB".format),
    "alert_latency_s": ("pixel to alert, on board", "{:,g} s".format),
    "energy_j_per_mpx": ("energy a million pixels", "{:,g} J".format),
    "energy_wh_per_pass": ("energy a pass", "{:,g} Wh".format),
    "downlink_bytes_per_pass": ("downlink a pass", "{:,} bytes".format),
    "downlink_s_per_pass": ("contact a pass", "{:,g} s".format),
    "source": ("times are", str),
    "error_percent": ("their error", "up to {:.0f}%".format),
    "energy_source": ("watts are", str),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", type=Path, metavar="INPUT", help="the ground (default: simulated)")
    add_profile_options(parser)
    parser.add_argument("--json", action="store_true", help="print the figures as one line of JSON")
    add_input_options(parser)


def main(args: argparse.Namespace) -> int:
    from ground_tools.sizing import size

    say, options = functools.partial(print, file=sys.stderr, flush=True), input_options(args)
    result = size(args.profile, args.sets, source=args.input, backend=args.backend, ingest_options=options, say=say)
    print(json.dumps(result) if args.json else "\n".join(_lines(result)))
    return EXIT_OK if result["source"] else EXIT_NO_VERDICT


def _lines(result: dict[str, Any]) -> Iterator[str]:
    load, boards = result["design_load"], [result, *result["boards"].values()]
    yield (
        f"{result['profile']}: passes of {load['width']:,} x {load['lines']:,} pixels at {load['line_rate_hz']:,g} "
        f"lines a second, over {load['ground']} ground.\n"
    )
    yield _row("", (board["board"] for board in boards))
    for key, (title, written) in _ROWS.items():
        yield _row(title, ("not assessed" if board[key] is None else written(board[key]) for board in boards))
    yield f"\nFlaming area found half the time, in m2, with {result['pixel_size_m']:g} m pixels (95% interval):"
    yield _row("", (f"at {kelvin} K" for kelvin in result["smallest_fire_m2"]))
    for title, key in (("by day", "smallest_fire"), ("by night", "smallest_night_fire")):
        yield _row(title, map(_area, result[f"{key}_m2"].values(), result[f"{key}_interval_m2"].values()))
    yield "The fires are simulated, at nadir, on simulated land with no smoke or cloud.\n"
    for board in boards:
        method = [f"Times are from {board['method']}."] if board["method"] else []
        yield from (f"{board['board']}: {note}" for note in (*board["notes"], *method))


def _row(title: str, cells: Iterable[str]) -> str:
    return f"{title:26}" + "".join(f"{cell:23} " for cell in cells).rstrip()


def _area(area_m2: float | None, interval_m2: list[float | None]) -> str:
    if area_m2 is None:
        return "over a whole pixel"
    low, high = interval_m2
    return f"{area_m2:,g} ({low:,g} " + ("or more)" if high is None else f"to {high:,g})")
