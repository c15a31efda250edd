"""The command-line options that several commands share, declared once for both programs."""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.config.options import _FLAGS, RunOptions


def add_run_options(parser: argparse.ArgumentParser) -> None:
    def add(name: str, metavar: str, about: str, **more: object) -> None:
        parser.add_argument(_FLAGS[name], dest=name, metavar=metavar, help=about, **more)  # type: ignore[arg-type]

    add("profile", "P", "a built-in profile or a YAML file (default: the one for the input's bands)")
    add("backend", "B", "tflite, onnx_runtime or tensorrt (default: the profile's)")
    add("threads", "N", "the most inference workers; with 1, the loop and the network take turns on one core", type=int)
    add(
        "clock", "simulated|real", "planned time and memory, or measured ones (default: simulated)", default="simulated"
    )
    add("trace", "FILE", "with --clock real, where to record the readings; otherwise, a trace to play back", type=Path)
    add("sets", "KEY=VALUE", "change a profile key, such as budgets.memory_mib=96", action="append", default=[])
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


def run_options(args: argparse.Namespace) -> RunOptions:
    return RunOptions(**{name: getattr(args, name) for name in _FLAGS})
