"""Send a stored downlink over UDP, one packet a datagram, to mission control or to `decode --follow`.

flightsw-ground send run/downlink.bin --udp 127.0.0.1:10015
"""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("downlink", type=Path, metavar="DOWNLINK")
    parser.add_argument("--udp", required=True, metavar="[HOST:]PORT", help="where to (default host: 127.0.0.1)")
    parser.add_argument("--rate-bps", type=float, metavar="N", help="bits a second (default: 2000000)")


def main(args: argparse.Namespace) -> int:
    from flightsw.base.errors import require
    from ground_tools.mission_control.udp import DEFAULT_RATE_BPS, send_downlink

    sent = send_downlink(args.downlink, args.udp, DEFAULT_RATE_BPS if args.rate_bps is None else args.rate_bps)
    require(sent, f"{args.downlink} holds no intact packet; is it a downlink.bin?")
    print(f"Sent {sent:,} packets to {args.udp}.")
    return 0
