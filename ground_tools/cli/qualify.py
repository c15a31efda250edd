"""Qualifies a unit: its design load and a soak, which are judged, and then an overload, which is reported apart.

  flightsw-ground qualify --out q --unit 192.168.1.20:7700 --key-file key    a board that runs `flightsw serve`
  flightsw-ground qualify --out q --set board.name=host --duration-s 60      this PC, as a PC
  flightsw-ground qualify scene.pass --out q --unit 127.0.0.1:7700 --feed live

DIR gets qualification.json, junit.xml, samples.csv, costs.json and report.html.
Exit status: 0 PASS, 2 bad input, 3 FAIL, 4 INCONCLUSIVE or INVALID.
"""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from flightsw.cli.arguments import add_profile_options, add_radio_option
from flightsw.config.options import RunOptions
from ground_tools.cli.ingest import add_input_options, input_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", nargs="?", type=Path, metavar="INPUT", help="the ground to fly over (default: simulated)")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--unit", metavar="HOST:PORT", help="default: one that is started here")
    add("--key-file", metavar="FILE", type=Path, help="the key shared with the unit")
    add("--duration-s", metavar="N", type=float, default=600.0, help="of the design load and soak (default: 600)")
    add("--feed", choices=("held", "live"), default="held", help="the unit loops the pass (default), or is fed it")
    add_radio_option(parser, "time the packets here, at the far end of the unit's own --radio")
    add_profile_options(parser)
    add("--threads", metavar="N", type=int, help="the most inference workers")
    add("--fault", dest="faults", metavar="NAME[:KEY=VALUE,...]", action="append", default=[], help="inject a fault")
    add_input_options(parser)


def main(args: argparse.Namespace) -> int:
    from ground_tools.qualify.options import QualifyOptions
    from ground_tools.qualify.qualification import REPORT, qualify

    run = RunOptions(args.profile, args.backend, args.threads, sets=args.sets, faults=args.faults)
    options = QualifyOptions(run, args.unit, args.key_file, args.duration_s, args.feed, args.radio)
    result = qualify(args.input, args.out, options, input_options(args), functools.partial(print, flush=True))
    sections = ", ".join(f"{name} {verdict}" for name, verdict in result["verdicts"].items())
    print(f"{result['verdict']} ({sections})", result["subject"] + ".", sep="\n")
    for reason in result["reasons"]:
        print(f"  {reason}")
    for number, step in enumerate(result["next_steps"], 1):
        print("Next:\n" * (number == 1) + f"  {number}. {step['text']}")
        if step["command"]:
            print(f"     {step['command']}")
    print(f"Open {args.out / REPORT}")
    return result["exit_status"]
