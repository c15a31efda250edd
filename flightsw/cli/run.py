"""Flies a recorded pass, and writes downlink.bin and summary.json. After a kill, the same command resumes.

  flightsw run scene.pass --out run
  flightsw run scene.pass --out run --set source.paced=true --fault backend-slow:ms=200
  flightsw run scene.pass --out real --clock real --trace real.trace
  flightsw run scene.pass --out again --trace real.trace

Exit status: 0 within budget, 2 bad input, 3 a budget was broken, 4 one could not be judged.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from flightsw.cli.arguments import add_run_options, run_options
from flightsw.executive.headline import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pass_path", metavar="PASS", type=Path, help="from `flightsw-ground ingest` or `simulate`")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    add_run_options(parser)
    parser.add_argument("--json", action="store_true", help="print the summary as one line of JSON")


def main(args: argparse.Namespace) -> int:
    from flightsw.executive.startup import run_file

    summary = run_file(args.pass_path, args.out, run_options(args))
    print(json.dumps(summary) if args.json else describe(summary))
    return summary["exit_status"]
