"""Ingest an input, fly it, decode its downlink and write the report. After a kill, the same command resumes.

  flightsw-ground replay --out run                          a simulated pass
  flightsw-ground replay LC08_L1TP_227074_20190825.tar --out run
  flightsw-ground replay patch.tif --bands blue,green,red,nir,swir1,swir2 --out run
  flightsw-ground replay master-flight --out run            line by line, then a mosaic
  flightsw-ground replay scene.pass --out run --unit 192.168.1.20:7700    on a unit that runs `flightsw serve`
  flightsw-ground replay scene.pass --out run --udp 127.0.0.1:10015       and on to mission control

DIR gets downlink.bin, summary.json, alerts.geojson, alerts.csv, detections.tif and report.html.
Exit status: 0 within budget, 2 bad input, 3 a budget was broken (every file is still written).
"""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from flightsw.base.errors import InputError
from flightsw.cli.arguments import add_run_options, run_options
from flightsw.executive.headline import describe
from ground_tools.cli.ingest import add_input_options, input_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a pass, a product, a GeoTIFF or a recording's sidecar (default: a simulated pass)"
    parser.add_argument("input", nargs="?", type=Path, metavar="INPUT", help=about)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--unit", metavar="HOST:PORT", help="fly on this bench unit instead of here")
    parser.add_argument("--key-file", type=Path, metavar="FILE", help="with --unit: its key (default: your own)")
    parser.add_argument("--line-rate", type=float, metavar="HZ", help="with --unit: the feed's (default: the pass's)")
    parser.add_argument("--udp", metavar="HOST:PORT", help="also send the packets there, one a datagram")
    parser.add_argument("--no-report", action="store_true", help="leave out report.html")
    add_run_options(parser)
    add_input_options(parser)


def main(args: argparse.Namespace) -> int:
    from flightsw import api
    from flightsw.executive.run_folder import DOWNLINK
    from ground_tools.mission_control.udp import resolve, send_downlink
    from ground_tools.replay import replay
    from ground_tools.replay.single import Fly

    fly: Fly = api.run
    if args.unit:
        from ground_tools.bench import fly_on_unit

        fly = functools.partial(fly_on_unit, unit=args.unit, key_file=args.key_file, line_rate_hz=args.line_rate)
    elif args.key_file or args.line_rate is not None:
        raise InputError("--key-file and --line-rate go with --unit")
    if args.udp:
        resolve(args.udp)
    say = functools.partial(print, flush=True)
    options = run_options(args), input_options(args)
    summary = replay(args.input, args.out, *options, report=not args.no_report, say=say, fly=fly)
    print(describe(summary))
    if args.udp:
        print(f"Sent {send_downlink(args.out / DOWNLINK, args.udp):,} packets to {args.udp}.")
    print(f"Wrote {args.out}" if args.no_report else f"Open {args.out / 'report.html'}")
    return summary["exit_status"]
