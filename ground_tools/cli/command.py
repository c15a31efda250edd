"""Operates a unit: sends a telecommand, and prints the answer.

  flightsw-ground command ping --unit 127.0.0.1:7700
  flightsw-ground command ping --radio kiss:/dev/ttyUSB0  over a radio: all but status, start and fetch
  flightsw-ground command status
  flightsw-ground command get [NAME]                     values, ranges and origins; `get model` names the bundle
  flightsw-ground command set fire_confidence_percent 98 --keep
  flightsw-ground command contacts contacts.csv [--keep]
  flightsw-ground command hot-spots flares.csv [--keep]
  flightsw-ground command reset [NAME]                   back to the profile's
  flightsw-ground command upload tuned                   a bundle's folder, a profile or a table; it resumes
  flightsw-ground command activate tuned                 checks it, and flies it from the next pass
  flightsw-ground command rollback
  flightsw-ground command start scene.pass --lines 8000  the unit holds the pass and loops it
  flightsw-ground command abort
  flightsw-ground command fetch --out runs               every run that no bench has collected
  flightsw-ground command relay                          carries telecommands from mission control

Without --keep, a change holds to the end of the pass in flight, or else of the next one.
A refusal exits with 2, and gives its reason and failure code.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flightsw.cli.arguments import add_profile_options, add_radio_option
from flightsw.cli.serve import DEFAULT_ADDRESS
from ground_tools.text import counted

if TYPE_CHECKING:
    from flightsw.protocol.packets import Kind
    from ground_tools.bench import Client, Setting
    from ground_tools.bench.commander import Commander

_OPERANDS = {
    "ping": (),
    "status": (),
    "get": ("[NAME]",),
    "set": ("THRESHOLD", "VALUE"),
    "contacts": ("CSV",),
    "hot-spots": ("CSV",),
    "reset": ("[NAME]",),
    "upload": ("PATH",),
    "activate": ("NAME",),
    "rollback": (),
    "start": ("PASS",),
    "abort": (),
    "fetch": (),
    "relay": (),
}
_ORIGINS = {"profile": "from the profile", "command": "for one pass"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=_OPERANDS)
    add("operands", nargs="*", metavar="OPERAND")
    link = parser.add_mutually_exclusive_group()
    link.add_argument("--unit", metavar="HOST:PORT", default=DEFAULT_ADDRESS, help="default: %(default)s")
    add_radio_option(link, "reach the unit over this serial port")
    add("--key-file", metavar="FILE", type=Path, help="the unit's key (default: ~/.config/flightsw/key)")
    add("--keep", action="store_true", help="for set, contacts and hot-spots: hold across passes and restarts")
    add("--json", action="store_true", help="for get: print JSON")
    add("--loss", metavar="SHARE", type=float, default=0.0, help="for upload: drop this share of packets each way")
    add("--out", metavar="DIR", type=Path, help="for fetch: gets a folder for each run")
    add("--lines", metavar="N", type=int, help="for start: loop the pass to this length")
    add("--line-rate", metavar="HZ", type=float, help="for start (default: the pass's own)")
    add("--listen", metavar="PORT", type=int, default=10025, help="for relay: TCP, on loopback (default: 10025)")
    add("--udp", metavar="HOST:PORT", default="10015", help="for relay: where the reports go (default: 10015)")
    add_profile_options(parser)


def main(args: argparse.Namespace) -> int:
    from flightsw.base.errors import require
    from ground_tools.bench import Client, RemoteUnit

    operands = _OPERANDS[args.action]
    fitting = sum(not operand.startswith("[") for operand in operands) <= len(args.operands) <= len(operands)
    require(fitting, f"{args.action} takes {' '.join(operands) or 'no operand'}")
    require(args.action != "fetch" or args.out, "fetch needs --out DIR")
    require(args.action in ("set", "contacts", "hot-spots") or not args.keep, f"--keep does not go with {args.action}")
    unit = RemoteUnit(args.radio or args.unit, args.key_file)
    require(unit.by_radio or args.radio is None, "--radio takes kiss:DEVICE or kiss:DEVICE@BAUD")
    if args.action == "relay":
        from ground_tools.bench.relay import relay

        relay(unit, args.listen, args.udp, lambda line: print(line, flush=True))
        return 0
    with unit.connect_bench() if args.action in ("status", "fetch", "start") else unit.connect() as client:
        if isinstance(client, Client) and args.action != "status" and client.greeting["notice"]:
            print(f"The unit says: {client.greeting['notice']}", file=sys.stderr)
        try:
            _act(client, args)
        finally:
            if kept := getattr(client, "kept_packets", 0):
                print(f"{kept:,} packets came down meanwhile. The next `decode --radio` gets them.", file=sys.stderr)
    return 0


def _act(client: Any, args: argparse.Namespace) -> None:
    from ground_tools.bench.remote import read_settings

    if args.action == "status":
        print(json.dumps(client.greeting, indent=2))
    elif args.action == "fetch":
        _fetch(client, args.out)
    elif args.action == "get":
        _get(client, "".join(args.operands), args.json)
    elif args.action == "upload":
        _upload(client, Path(args.operands[0]), args.loss)
    else:
        kinds = _start(client, Path(args.operands[0]), args) if args.action == "start" else _send(client, args)
        print(", ".join(f"{kind.name} ({kind.service},{kind.subtype})" for kind in kinds))
    if args.action in ("activate", "rollback"):
        model, profile = (read_settings(client, name)[name].value for name in ("model", "profile"))
        print(f"The next pass flies model {model}, with profile {profile}.")


def _send(client: Commander, args: argparse.Namespace) -> list[Kind]:
    from flightsw import telecommands
    from flightsw.base.schema import build
    from flightsw.config.contacts import read_contacts
    from flightsw.config.hot_spots import read_hot_spots

    match args.action, args.operands:
        case "set", [name, value]:
            return _set(client, name, build(float, value, "the value"), args.keep)
        case "contacts", [path]:
            return client.load_contacts(read_contacts(Path(path)), args.keep)
        case "hot-spots", [path]:
            return client.load_hot_spots(read_hot_spots(Path(path)), args.keep)
        case "reset", names:
            return client.command(telecommands.RESET, "".join(names))
        case "activate", [name]:
            answers = client.ask(telecommands.ACTIVATE, name.rstrip("/"), lambda line: print(line, flush=True))
            return [answer.kind for answer in answers]
    plain = {"ping": telecommands.PING, "abort": telecommands.ABORT, "rollback": telecommands.ROLLBACK}
    return client.command(plain[args.action])


def _set(client: Commander, name: str, value: float, keep: bool) -> list[Kind]:
    from ground_tools.bench.remote import set_threshold

    reports = set_threshold(client, name, value, keep)
    print(f"{name} is {value:.12g} {'until it is reset' if keep else 'for one pass; --keep makes it last'}.")
    return reports


def _get(client: Commander, name: str, as_json: bool) -> None:
    from ground_tools.bench.remote import read_settings

    settings = read_settings(client, name)
    if as_json:
        print(json.dumps({name: vars(setting) for name, setting in settings.items()}, indent=2))
        return
    rows = [(setting.name, _value(setting), _about(setting)) for setting in settings.values()]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    print("\n".join(f"{name:{widths[0]}}  {value:{widths[1]}}  {about}" for name, value, about in rows))


def _value(setting: Setting) -> str:
    if setting.value is None or isinstance(setting.value, str):
        return setting.value or "none"
    return counted(round(setting.value), "row") if setting.profile_value is None else f"{setting.value:.12g}"


def _about(setting: Setting) -> str:
    about = [_ORIGINS.get(setting.origin, setting.origin)]
    if setting.profile_value is not None:
        about += [f"the profile has {setting.profile_value:.12g}"] * (setting.origin != "profile")
        about.append("range {:.12g} to {:.12g}".format(*setting.range) if setting.range else "fixed")
    return "; ".join(about)


def _upload(client: Commander, path: Path, loss: float) -> None:
    import shlex

    from ground_tools.bench.upload import upload

    shown = -1

    def progress(done_bytes: int, total_bytes: int) -> None:
        """Rewrites one line on a terminal, and elsewhere prints one for every tenth."""
        nonlocal shown
        percent, live = 100 * done_bytes // max(total_bytes, 1), sys.stdout.isatty()
        if percent // (1 if live else 10) > shown:
            shown, end = percent // (1 if live else 10), "\r" if live and percent < 100 else "\n"
            print(f"{percent:3}% of {total_bytes:,} bytes", end=end, flush=True)

    name = upload(client, path, loss, progress)
    print(f"Staged. To put it in force: flightsw-ground command activate {shlex.quote(name)}")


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
    start = new_start(
        payload, held=True, lines=args.lines, line_rate_hz=rate_hz, checksums=checksums, as_activated=True
    )
    client.hold(path)
    reports = client.command(telecommands.START, start)
    print(f"Started run {start.run}.")
    return reports


def _fetch(client: Client, out: Path) -> None:
    from flightsw.executive.run_folder import SUMMARY, held_folder

    for run in client.greeting["runs"]:
        with held_folder(out / run):
            outcome = client.collect(run, out / run)
        print(f"{out / run}: {outcome['error'] or outcome['feed_failure'] or _ending(out / run / SUMMARY)}")
    if client.greeting["runs"]:
        print("To make a run's alerts and map: flightsw-ground decode RUN/downlink.bin --out RUN")
    else:
        print("The unit has no run waiting.")


def _ending(summary_path: Path) -> str:
    """Returns the line that says how a run went."""
    from flightsw.executive.headline import describe

    return describe(json.loads(summary_path.read_bytes())).splitlines()[0]
