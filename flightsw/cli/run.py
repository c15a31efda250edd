"""Flies a pass, and writes downlink.bin and summary.json. After a kill, the same command resumes a file.

  flightsw run scene.pass --out run
  flightsw run scene.pass --out run --set source.paced=true --fault backend-slow:ms=200
  flightsw run scene.pass --out real --clock real --trace real.trace
  flightsw run scene.pass --out again --trace real.trace
  ./camera | flightsw run - --out live --radio kiss:/dev/ttyUSB0

A pipe or a radio is flown on the real clock.
Exit status: 0 within budget, 2 bad input, 3 a budget was broken or the feed failed, 4 one could not be judged.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from flightsw.cli.arguments import add_radio_option, add_run_options, run_options
from flightsw.config.options import PIPE_TIMEOUT_S, check_timeout, is_pipe
from flightsw.executive.headline import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pass_path",
        metavar="PASS",
        type=Path,
        help="a file from `flightsw-ground ingest` or `simulate`, a FIFO, or - for standard input",
    )
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    add_run_options(parser)
    add_radio_option(parser, "send the packets over this serial port, and take telecommands from it")
    parser.add_argument("--key-file", metavar="FILE", type=Path, help="for --radio (default: ~/.config/flightsw/key)")
    about = "end the pass if a pipe's writer stalls this long (default: %(default)g)"
    parser.add_argument("--timeout-s", metavar="N", type=float, default=PIPE_TIMEOUT_S, help=about)
    parser.add_argument("--json", action="store_true", help="print the summary as one line of JSON")


def main(args: argparse.Namespace) -> int:
    options = run_options(args)
    check_timeout(args.timeout_s)
    if args.radio is not None:
        from flightsw.bench.radio_run import run_with_radio

        summary = run_with_radio(args.pass_path, args.out, options, args.radio, args.key_file, args.timeout_s)
    elif is_pipe(args.pass_path):
        from flightsw.executive.piped import run_pipe

        summary = run_pipe(args.pass_path, args.out, options, args.timeout_s)
    else:
        from flightsw.executive.startup import run_file

        summary = run_file(args.pass_path, args.out, options)
    print(json.dumps(summary) if args.json else describe(summary))
    return summary["exit_status"]
