"""The options of a run, which `flightsw run`, `replay` and the Python API share."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from flightsw.base.errors import InputError

STANDARD_INPUT = Path("-")
#: How long a pipe's writer may stall, unless --timeout-s says otherwise.
PIPE_TIMEOUT_S = 10.0


def is_pipe(path: Path) -> bool:
    return path == STANDARD_INPUT or path.is_fifo() or path.is_char_device() or path.is_socket()


def check_timeout(timeout_s: float) -> None:
    if not 0.1 <= timeout_s <= 3600:
        raise InputError("--timeout-s must be 0.1 to 3600")


@dataclass(frozen=True)
class RunOptions:
    """With `clock="real"`, `trace` is where the readings are recorded. Otherwise it is a trace to play back."""

    profile: str | Path | None = None  # by default, the one for the pass's bands
    backend: str | None = None
    threads: int | None = None
    clock: str | None = None  # by default simulated, unless the pass comes through a pipe or there is a radio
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
        if self.clock not in (None, "simulated", "real"):
            raise InputError("--clock must be simulated or real")

    @property
    def settings(self) -> list[str]:
        """Every change to the profile, as KEY=VALUE."""
        tables = {"link.contacts": self.contacts, "alerts.hot_spots": self.hot_spots}
        return [*self.sets, *(f"{key}={path}" for key, path in tables.items() if path)]

    def arguments(self) -> list[str]:
        """The same options as a command line."""
        arguments = []
        for name, flag in FLAGS.items():
            value = getattr(self, name)
            arguments += [
                f"{flag}={item}" for item in (value if name in ("sets", "faults") else [value]) if item is not None
            ]
        return arguments


FLAGS = {
    **{field.name: "--" + field.name.replace("_", "-") for field in dataclasses.fields(RunOptions)},
    "sets": "--set",
    "faults": "--fault",
    "until_s": "--until",
}
