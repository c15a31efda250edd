"""Write the XTCE 1.2 description of every packet.

flightsw-ground xtce --out flightsw.xml            for any reader, such as space_packet_parser
flightsw-ground xtce --arrays --out flightsw.xml   for Yamcs, which can also unpack a packet's items
"""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    parser.add_argument("--arrays", action="store_true", help="describe items as arrays, not as one binary value")
    parser.add_argument("--profile", help="whose thresholds the telecommands name (default: every built-in one's)")


def main(args: argparse.Namespace) -> int:
    from ground_tools.cli.text_output import write_text
    from ground_tools.mission_control.xtce import xtce

    document = xtce(args.arrays, args.profile)
    write_text(args.out, document, signature=document[: document.index("<Header")], kind="our XTCE")
    return 0
