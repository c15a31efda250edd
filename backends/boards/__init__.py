"""Each board's identity, readings and problems, from /proc and /sys. A value that cannot be read is None."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from backends import BackendError

if TYPE_CHECKING:
    from backends.boards.linux import Board

BOARDS = ("pi3", "xavier_nx", "host")  # each is a module of this package


@dataclass(frozen=True)
class BoardState:
    temperature_c: float | None = None
    power_w: float | None = None
    cpu_mhz: float | None = None
    throttled: bool | None = None  # now, or since the previous reading if the board keeps a record
    gpu_memory_mib: float | None = None  # of the whole board, not of this process


@dataclass(frozen=True)
class Identity:
    board: str
    matches: bool  # whether this machine is that board
    emulated: bool
    model: str | None
    machine: str
    kernel: str
    cores: int | None
    memory_mib: float | None
    memory_cgroup: bool | None
    power_mode: str | None
    swap: str | None  # "off", "off for the service" or "on"


@dataclass(frozen=True)
class Problem:
    what: str
    remedy: str
    invalidates: bool  # figures measured meanwhile do not describe the board as it flies

    def __str__(self) -> str:
        return f"{self.what}; {self.remedy}"


def probe(name: str, root: Path = Path("/")) -> Board:
    if name not in BOARDS:
        raise BackendError(f"unknown board {name!r}; choose from {', '.join(BOARDS)}")
    return importlib.import_module(f"backends.boards.{name}").Probe(root)
