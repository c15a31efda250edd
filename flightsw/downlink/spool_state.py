"""spool.json: where each queue's unsent packets lie. It is rewritten in place, so a full disk cannot refuse it."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Tuple

from flightsw.base.errors import require
from flightsw.base.files import write_durably
from flightsw.base.schema import load_json
from flightsw.downlink.packet_queue import whole_packets
from flightsw.protocol.packets import Priority

FORMAT_VERSION = 2
STATE_FILE = "spool.json"
QUEUED = tuple(priority for priority in Priority if priority != Priority.LINK)
QUEUE_FILES = tuple(f"{priority.name.lower()}.queue" for priority in QUEUED)

_SECTOR_BYTES = 512  # a disk writes this much whole or not at all
_VERSION_1_ORDER = (Priority.FIRE, Priority.STATUS, Priority.MARKED, Priority.SCAR, Priority.MAP, Priority.LINK)


@dataclass(frozen=True)
class SpoolState:
    owner: str = ""  # the identity of the run that last used it
    starts: Tuple[int, ...] = (0,) * len(QUEUED)  # in each file, of the first packet not yet sent
    ends: Tuple[int, ...] = (0,) * len(QUEUED)
    exact: bool = False  # nothing after `ends` counts; otherwise the files may have grown since
    sequences: Tuple[int, ...] = (0,) * len(Priority)
    generation: int = 0  # rises whenever earlier checkpoints stop describing the files, and never repeats
    shared: bool = False
    lost_alerts: int = 0  # fire alerts that are in no file, and that no summary has yet counted as dropped
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if self.format_version == 1:  # it had fewer queues
            require(len(self.starts) == len(self.ends) == len(self.sequences) - 1 == 5, "the spool's state is damaged")
            for name, priorities in (("starts", QUEUED), ("ends", QUEUED), ("sequences", Priority)):
                stored = dict(zip(_VERSION_1_ORDER, getattr(self, name)))
                object.__setattr__(self, name, tuple(stored.get(priority, 0) for priority in priorities))
            object.__setattr__(self, "generation", 1)
            object.__setattr__(self, "format_version", FORMAT_VERSION)
        whole = len(self.starts) == len(self.ends) == len(QUEUED) and len(self.sequences) == len(Priority)
        numbers = (*self.starts, *self.ends, *self.sequences, self.generation, self.lost_alerts)
        require(whole and all(0 <= number < 1 << 62 for number in numbers), "the spool's state is damaged")


def read_state(folder: Path) -> SpoolState:
    path = folder / STATE_FILE
    return load_json(SpoolState, path, FORMAT_VERSION) if path.exists() else SpoolState()


def write_state(folder: Path, state: SpoolState, durably: bool) -> bool:
    """Returns False if the disk refused, which a full one does only when the file is new."""
    data = json.dumps(vars(state), separators=(",", ":")).encode().ljust(_SECTOR_BYTES)
    try:
        try:
            with (folder / STATE_FILE).open("r+b", buffering=0) as file:
                file.write(data.ljust(os.fstat(file.fileno()).st_size))
                if durably:
                    os.fsync(file.fileno())
        except FileNotFoundError:
            write_durably(folder / STATE_FILE, data)
    except OSError:
        return False
    return True


class Span(NamedTuple):
    """The part of a queue's file that has not been sent."""

    path: Path
    start: int
    end: int
    packets: int


def unsent_spans(folder: Path, sent_too: bool = False) -> list[Span]:
    """Returns what waits in a spool that is not in use, highest priority first. It changes nothing."""
    state, spans = read_state(folder), []
    for name, start, end in zip(QUEUE_FILES, state.starts, state.ends):
        start = 0 if sent_too and not state.exact else start
        if (folder / name).exists():
            with (folder / name).open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                found = whole_packets(file.fileno(), start, min(end, size) if state.exact else size)
            spans.append(Span(folder / name, start, *found))
    return [span for span in spans if span.packets]
