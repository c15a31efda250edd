"""Turn a downlink into alerts, chips, incidents, detections.tif and report.html. It needs nothing else.

  flightsw-ground decode run/downlink.bin --out decoded
  flightsw-ground decode run/downlink.bin --out live --follow     a file that is still growing
  flightsw-ground decode --follow --udp 10015 --out live          datagrams to this machine, kept in live/downlink.bin
  flightsw-ground decode --radio kiss:/dev/ttyUSB0 --out live     the same from a serial port

Damage is skipped, and ground whose map did not come is not examined. With several passes, the alerts and
incidents are those of all, the map is that of the last, and DIR/passes has a folder for each.
Following ends with Ctrl-C or --idle.
"""

from __future__ import annotations

import argparse
import functools
import math
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from flightsw.base.errors import InputError
from flightsw.cli.arguments import add_radio_option
from ground_tools.text import counted

if TYPE_CHECKING:
    from ground_tools.decode import DecodedPass


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("downlink", nargs="?", type=Path, metavar="DOWNLINK", help="a downlink, or a run's folder")
    source.add_argument("--udp", metavar="[HOST:]PORT", help="follow the datagrams sent here (default host: 127.0.0.1)")
    add_radio_option(source, "follow the packets that come on this serial port")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--follow", action="store_true", help="print alerts as they come, and keep the products current"
    )
    parser.add_argument("--idle", type=float, metavar="SECONDS", help="stop following after this long with nothing new")


def main(args: argparse.Namespace) -> int:
    from ground_tools.products.folder import REPORT, decode
    from ground_tools.products.follow import follow_file, follow_radio, follow_udp

    if args.idle is not None and not (args.idle > 0 and (args.follow or args.udp or args.radio)):
        raise InputError("--idle takes a positive number of seconds, and goes with --follow")
    say = functools.partial(print, flush=True)
    if args.udp:
        passes = follow_udp(args.udp, args.out, say, args.idle)
    elif args.radio is not None:
        passes = follow_radio(args.radio, args.out, say, args.idle)
    elif args.follow:
        passes = follow_file(args.downlink, args.out, say, args.idle)
    else:
        passes = decode(args.downlink, args.out)
    for decoded in passes:
        print(_describe(decoded))
    if len(passes) > 1:
        print(f"The downlink holds {len(passes):,} passes. The alerts and incidents are those of all.")
    print(f"Open {args.out / REPORT}" if passes else "Nothing came.")
    return 0


def _describe(decoded: DecodedPass) -> str:
    from flightsw.protocol.coverage import fractions
    from flightsw.protocol.packets import PassFlag

    pixels, status = decoded.map.pixel_counts(), decoded.summary["status"] if decoded.summary else "no summary"
    examined = fractions(pixels)[0]
    parts = [status.replace("_", " ")]
    if decoded.alerts or examined:
        parts += [*_findings(decoded), f"{math.floor(1000 * examined) / 10:g}% examined and received"]
    else:
        parts.append("no ground was examined and received, so fire was not assessed")
    if PassFlag.OPEN_ENDED in decoded.flags:
        parts.append(f"its end has not come, so nothing is known past line {decoded.map.lines:,}")
    gaps = {"under cloud": pixels["cloud"], "not received": pixels["not_received"], "never read": pixels["unread"]}
    parts += [f"{counted(count, 'pixel')} {why}" for why, count in gaps.items() if count]
    parts.append(f"{counted(decoded.packets, 'packet')}, {decoded.missing_packets:,} missing")
    return f"{decoded.printable_name}: {'; '.join(parts)}"


def _findings(decoded: DecodedPass) -> list[str]:
    from flightsw.protocol.packets import AlertFlag

    fires = [alert for alert in decoded.alerts if alert.label == "fire"]
    kinds = Counter(alert.tier if alert.confirmed else "unconfirmed" for alert in fires)
    tiers = ", ".join(f"{kinds[kind]:,} {kind}" for kind in ("likely", "possible", "unconfirmed") if kinds[kind])
    doubtful = sum(AlertFlag.MAY_BE_FAULT in alert.flags for alert in fires)
    tiers += f"; {doubtful:,} may be a sensor fault" * bool(doubtful)
    scars = counted(len(decoded.alerts) - len(fires), "scar") if decoded.scars_assessed else "scars not assessed"
    return [counted(len(fires), "fire") + (f" ({tiers})" if tiers else ""), scars]
