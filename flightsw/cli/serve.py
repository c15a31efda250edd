"""Makes this machine a unit: passes and telecommands in, packets out. SIGTERM flushes and stops it.

  flightsw serve                                             on loopback, port 7700
  flightsw serve --listen 127.0.0.1:0                        on any free port, which it prints
  flightsw serve --listen 192.168.1.20:7700 --key-file key   any other address needs --key-file
  flightsw serve --camera camera --radio kiss:/dev/ttyUSB0   with its own camera and radio

Drive it with `flightsw-ground replay --unit`, `qualify --unit` and `command`.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.cli.arguments import add_profile_options, add_radio_option
from flightsw.config.options import RunOptions

DEFAULT_ADDRESS = "127.0.0.1:7700"
ANNOUNCEMENT = "Listening on "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_profile_options(parser)
    add = parser.add_argument
    add("--threads", metavar="N", type=int, help="the most inference workers")
    add("--listen", metavar="HOST:PORT", default=DEFAULT_ADDRESS, help="default: %(default)s")
    add("--key-file", metavar="FILE", type=Path, help="shared with the ground (default: ~/.config/flightsw/key)")
    add(
        "--state-dir",
        metavar="DIR",
        type=Path,
        help="for runs and uploads (default: ~/.local/state/flightsw/unit-PORT)",
    )
    add("--camera", metavar="FIFO", type=Path, help="make this FIFO, and fly each pass that is written to it")
    add_radio_option(parser, "send every pass's packets over this serial port, and take telecommands from it")
    add(
        "--timeout-s",
        metavar="N",
        type=float,
        default=20.0,
        help="drop a peer or a camera that stalls this long (default: 20)",
    )


def main(args: argparse.Namespace) -> int:
    from flightsw.bench.server import serve
    from flightsw.config.loading import DEFAULT_PROFILE, load_profile

    threads = RunOptions(threads=args.threads).threads
    profile = load_profile(args.profile or DEFAULT_PROFILE, args.sets, args.backend)
    serve(
        profile, args.listen, args.key_file, args.state_dir, threads, args.timeout_s, _announce, args.camera, args.radio
    )
    return 0


def _announce(address: str) -> None:
    print(ANNOUNCEMENT + address, flush=True)
