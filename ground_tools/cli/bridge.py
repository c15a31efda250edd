"""Takes packets over UDP on one address, and serves them on a loopback TCP port. deploy/yamcs/run.sh runs it.

flightsw-ground bridge --udp 10015        prints the TCP port, and runs until SIGTERM
"""

from __future__ import annotations

import argparse
import os
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--udp", metavar="HOST:PORT", required=True, help="a port alone is on 127.0.0.1")
    parser.add_argument("--while-running", metavar="PID", type=int, default=os.getpid(), help="end with that process")


def main(args: argparse.Namespace) -> int:
    import psutil

    from flightsw.base import signals
    from ground_tools.mission_control.bridge import bridge

    def announce(port: int) -> None:
        print(port, flush=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # so that a shell's $(... &) returns

    with signals.stop_signal() as stop:
        bridge(args.udp, announce, lambda: stop.is_set() or not psutil.pid_exists(args.while_running))
    return 0
