"""The options of a run, which `flightsw run`, `replay` and the Python API share."""

from __future__ import annotations

import argparse
import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from flightsw.errors import InputError


@dataclass(frozen=True)
class RunOptions:
    """With `clock="real"`, `trace` is where the readings are recorded. Otherwise it is a trace to play back."""

    profile: str | Path | None = None  # by default, the one for the pass's bands
    backend: str | None = None
    threads: int | None = None
    clock: str = "simulated"
    trace: Path | None = None
    sets: Sequence[str] = ()
    faults: Sequence[str] = ()
    spool: Path | None = None
    until_s: float | None = None
    contacts: Path | None = None
    hot_spots: Path | None = None

    def __post_init__(self) -> None:
        if self.threads is not None and not 1 <= self.threads <= 1024:
            raise InputError("--threads must be 1 to 1024")
        if self.until_s is not None and not 0 <= self.until_s <= 1e9:
            raise InputError("--until must be 0 to 1e9 seconds")
        if self.clock not in ("simulated", "real"):
            raise InputError("--clock must be simulated or real")

    @property
    def settings(self) -> list[str]:
        """Every change to the profile, as KEY=VALUE."""
        tables = {"link.contacts": self.contacts, "alerts.hot_spots": self.hot_spots}
        return [*self.sets, *(f"{key}={path}" for key, path in tables.items() if path)]

    def arguments(self) -> list[str]:
        """The same options as a command line."""
        arguments = []
        for name, flag in _FLAGS.items():
            value = getattr(self, name)
            arguments += [
                f"{flag}={item}" for item in (value if name in ("sets", "faults") else [value]) if item is not None
            ]
        return arguments


_FLAGS = {
    **{field.name: "--" + field.name.replace("_", "-") for field in dataclasses.fields(RunOptions)},
    "sets": "--set",
    "faults": "--fault",
    "until_s": "--until",
}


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
