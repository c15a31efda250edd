"""Sends a telecommand to a bench unit, and prints its acknowledgements.

  flightsw-ground command ping --unit 127.0.0.1:7700
  flightsw-ground command status
  flightsw-ground command set point_rise 0.05            within the threshold's declared range
  flightsw-ground command contacts contacts.csv
  flightsw-ground command hot-spots flares.csv
  flightsw-ground command start scene.pass --lines 8000  the unit holds the pass and loops it
  flightsw-ground command abort
  flightsw-ground command fetch --out runs               every run that no bench has collected

A change holds to the end of the pass in flight, or else of the next one. A refusal exits with 2 and its reason.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from flightsw.cli.arguments import add_profile_options
from flightsw.cli.serve import DEFAULT_ADDRESS

if TYPE_CHECKING:
    from flightsw.protocol.packets import Kind
    from ground_tools.bench import Client

_OPERANDS = {
    "ping": (),
    "status": (),
    "set": ("THRESHOLD", "VALUE"),
    "contacts": ("CSV",),
    "hot-spots": ("CSV",),
    "start": ("PASS",),
    "abort": (),
    "fetch": (),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=_OPERANDS)
    add("operands", nargs="*", metavar="OPERAND")
    add("--unit", metavar="HOST:PORT", default=DEFAULT_ADDRESS, help="default: %(default)s")
    add("--key-file", metavar="FILE", type=Path, help="the unit's key (default: ~/.config/flightsw/key)")
    add("--out", metavar="DIR", type=Path, help="for fetch: gets a folder for each run")
    add("--lines", metavar="N", type=int, help="for start: loop the pass to this length")
    add("--line-rate", metavar="HZ", type=float, help="for start (default: the pass's own)")
    add_profile_options(parser)


def main(args: argparse.Namespace) -> int:
    from flightsw.base.errors import require
    from flightsw.bench.link import read_key
    from ground_tools.bench import Client

    operands = _OPERANDS[args.action]
    require(len(args.operands) == len(operands), f"{args.action} takes {' '.join(operands) or 'no operand'}")
    require(args.action != "fetch" or args.out, "fetch needs --out DIR")
    with Client(args.unit, read_key(args.key_file)) as client:
        if args.action == "status":
            print(json.dumps(client.greeting, indent=2))
        elif args.action == "fetch":
            _fetch(client, args.out)
        else:
            print(", ".join(f"{kind.name} ({kind.service},{kind.subtype})" for kind in _send(client, args)))
    return 0


def _send(client: Client, args: argparse.Namespace) -> list[Kind]:
    from flightsw import telecommands
    from flightsw.base.schema import build
    from flightsw.config.contacts import read_contacts
    from flightsw.config.hot_spots import read_hot_spots

    match args.action, args.operands:
        case "set", [name, value]:
            return client.set_threshold(name, build(float, value, "the value"))
        case "contacts", [path]:
            return client.load_table(telecommands.LOAD_CONTACTS, read_contacts(Path(path)))
        case "hot-spots", [path]:
            return client.load_table(telecommands.LOAD_HOT_SPOTS, read_hot_spots(Path(path)))
        case "start", [path]:
            return _start(client, Path(path), args)
    return client.command(telecommands.PING if args.action == "ping" else telecommands.ABORT)


def _start(client: Client, path: Path, args: argparse.Namespace) -> list[Kind]:
    from flightsw import telecommands
    from flightsw.config.loading import default_profile, load_profile
    from flightsw.config.payload import Payload
    from flightsw.passfile import PassReader
    from ground_tools.bench.session import new_start

    with PassReader.open(path) as reader:
        profile = load_profile(
            args.profile or default_profile(reader.header.roles, reader.header.labels), args.sets, args.backend
        )
        checksums = None if args.lines else (reader.header_checksum, reader.content_checksum)
    payload = Payload.load(profile, simulated=False)
    rate_hz = profile.source.line_rate_hz if args.line_rate is None else args.line_rate
    start = new_start(payload, held=True, lines=args.lines, line_rate_hz=rate_hz, checksums=checksums)
    client.hold(path)
    reports = client.command(telecommands.START, start)
    print(f"Started run {start.run}.")
    return reports


def _fetch(client: Client, out: Path) -> None:
    from flightsw.executive.run_folder import held_folder

    for run in client.greeting["runs"]:
        with held_folder(out / run):
            outcome = client.collect(run, out / run)
        print(f"{out / run}: {outcome['error'] or outcome['feed_failure'] or 'complete'}")
    if not client.greeting["runs"]:
        print("The unit has no run waiting.")
