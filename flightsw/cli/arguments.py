"""The command-line options that several commands share, declared once for both programs."""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.config.options import FLAGS, RunOptions


def add_profile_option(parser: argparse.ArgumentParser, default: str = "pi3-landsat", repeat: bool = False) -> None:
    """Adds --profile. `default` tells the help what happens without it. With `repeat`, its value is a list."""
    about = (
        f"a built-in profile or a YAML file{'; repeat it to compare several' if repeat else ''} (default: {default})"
    )
    if repeat:
        parser.add_argument("--profile", metavar="P", action="append", default=[], help=about)
    else:
        parser.add_argument("--profile", metavar="P", help=about)


def add_profile_options(parser: argparse.ArgumentParser, default: str = "pi3-landsat", repeat: bool = False) -> None:
    """Adds --profile, --backend and --set."""
    add_profile_option(parser, default, repeat)
    add = parser.add_argument
    add("--backend", metavar="B", help="tflite, onnx_runtime or tensorrt (default: the profile's)")
    about = "change a profile key, such as budgets.memory_mib=96"
    add("--set", dest="sets", metavar="KEY=VALUE", action="append", default=[], help=about)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Adds an option for each field of RunOptions."""

    def add(name: str, metavar: str, about: str, **more: object) -> None:
        parser.add_argument(FLAGS[name], dest=name, metavar=metavar, help=about, **more)  # type: ignore[arg-type]

    add_profile_options(parser, default="the one for the input's bands")
    add("threads", "N", "the most inference workers; with 1, the loop and the network take turns on one core", type=int)
    add("clock", "simulated|real", "planned time and memory, or measured ones (default: simulated, for a file)")
    add("trace", "FILE", "with --clock real, where to record the readings; otherwise, a trace to play back", type=Path)
    add(
        "faults",
        "NAME[:KEY=VALUE,...]",
        "inject a fault, such as backend-slow:line=500,ms=200",
        action="append",
        default=[],
    )
    add("spool", "DIR", "a spool to share between runs (default: an empty one)", type=Path)
    add(
        "until_s",
        "SECONDS",
        "stop sending this long after the pass's start, and keep the rest in the spool",
        type=float,
    )
    add("contacts", "CSV", "a contact table (default: the profile's nominal contacts)", type=Path)
    add("hot_spots", "CSV", "standing heat sources; alerts near them are marked", type=Path)


def add_radio_option(parser: argparse._ActionsContainer, about: str) -> None:
    parser.add_argument("--radio", metavar="kiss:DEVICE[@BAUD]", help=about)


def run_options(args: argparse.Namespace) -> RunOptions:
    return RunOptions(**{name: getattr(args, name) for name in FLAGS})
