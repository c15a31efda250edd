"""Packets that wait for a contact: one first-in, first-out queue for each priority, in memory and then on disk."""

from __future__ import annotations

import dataclasses
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Tuple

from flightsw.base.errors import require
from flightsw.base.files import write_durably
from flightsw.base.schema import load_json
from flightsw.protocol import ccsds
from flightsw.protocol.packets import Priority

FORMAT_VERSION = 2
STATE_FILE = "spool.json"
QUEUED = tuple(priority for priority in Priority if priority != Priority.LINK)
FILES = (STATE_FILE, *(f"{priority.name.lower()}.queue" for priority in QUEUED))
SPILL_BYTES = 64 << 10
_VERSION_1_ORDER = (Priority.FIRE, Priority.STATUS, Priority.MARKED, Priority.SCAR, Priority.MAP, Priority.LINK)


@dataclass(frozen=True)
class SpoolState:
    owner: str = ""  # the identity of the unfinished run that is using it
    starts: Tuple[int, ...] = (0,) * len(QUEUED)  # in each file, of the first packet not yet sent
    ends: Tuple[int, ...] = (0,) * len(QUEUED)
    sequences: Tuple[int, ...] = (0,) * len(Priority)
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if self.format_version == 1:  # it had fewer queues
            require(len(self.starts) == len(self.ends) == len(self.sequences) - 1 == 5, "the spool's state is damaged")
            for name, priorities in (("starts", QUEUED), ("ends", QUEUED), ("sequences", Priority)):
                stored = dict(zip(_VERSION_1_ORDER, getattr(self, name)))
                object.__setattr__(self, name, tuple(stored.get(priority, 0) for priority in priorities))
            object.__setattr__(self, "format_version", FORMAT_VERSION)
        whole = len(self.starts) == len(self.ends) == len(QUEUED) and len(self.sequences) == len(Priority)
        require(
            whole and all(0 <= n < 1 << 62 for n in self.starts + self.ends + self.sequences),
            "the spool's state is damaged",
        )


def read_state(folder: Path) -> SpoolState:
    path = folder / STATE_FILE
    return load_json(SpoolState, path, FORMAT_VERSION) if path.exists() else SpoolState()


class Queue:
    """The file holds the oldest packets and only ever grows during a run, so that a checkpoint is two offsets."""

    def __init__(self, path: Path, start: int, end: int | None) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
        self._tail = bytearray()
        self._synced = True
        size = os.fstat(self._file).st_size
        self.start = self.end = min(start, size)
        self.packets = 0
        limit = size if end is None else min(end, size)
        while self.end + ccsds.PRIMARY_BYTES <= limit:  # a torn last packet is cut off
            length = ccsds.packet_bytes(os.pread(self._file, ccsds.PRIMARY_BYTES, self.end))
            if self.end + length > limit:
                break
            self.end, self.packets = self.end + length, self.packets + 1
        os.ftruncate(self._file, self.end)

    @property
    def memory_bytes(self) -> int:
        return len(self._tail)

    @property
    def size_bytes(self) -> int:
        return self.end - self.start + len(self._tail)

    def push(self, packet: bytes) -> None:
        self._tail += packet
        self.packets += 1

    def peek(self) -> bytes:
        if self.start == self.end:
            return bytes(self._tail[: ccsds.packet_bytes(self._tail)])
        length = ccsds.packet_bytes(os.pread(self._file, ccsds.PRIMARY_BYTES, self.start))
        return os.pread(self._file, length, self.start)

    def pop(self, length: int) -> None:
        if self.start == self.end:
            del self._tail[:length]
        else:
            self.start += length
        self.packets -= 1

    def spill(self, durably: bool = False) -> bool:
        """False if the disk refused, in which case the packets stay in memory."""
        try:
            if self._tail and os.pwrite(self._file, self._tail, self.end) != len(self._tail):
                return False
            self._synced &= not self._tail
            self.end += len(self._tail)
            self._tail.clear()
            if durably and not self._synced:
                os.fsync(self._file)
                self._synced = True
        except OSError:
            return False
        return True

    def close(self, trim: bool) -> None:
        if trim:
            os.ftruncate(self._file, self.end)
        os.close(self._file)


class Spool:
    """Opens as its last run left it, killed or not; or, to resume a run, exactly as at `checkpoint`."""

    def __init__(self, folder: Path, owner: str, checkpoint: SpoolState | None = None) -> None:
        self._folder, self._owner = folder, owner
        self._finished = False
        state = checkpoint or read_state(folder)
        self.sequences = list(state.sequences)
        self.queues = [
            Queue(folder / name, start, end if checkpoint else None)
            for name, start, end in zip(FILES[1:], state.starts, state.ends)
        ]
        if not checkpoint:
            self._write(self.state())

    @property
    def packets(self) -> int:
        return sum(queue.packets for queue in self.queues)

    @property
    def size_bytes(self) -> int:
        return sum(queue.size_bytes for queue in self.queues)

    def spill(self, durably: bool = False) -> bool:
        return all([queue.spill(durably) for queue in self.queues])  # noqa: C419 - every queue must try

    def state(self) -> SpoolState:
        starts, ends = zip(*((queue.start, queue.end) for queue in self.queues))
        return SpoolState(self._owner, starts, ends, tuple(self.sequences))

    def finish(self) -> None:
        """Records what has been sent. After this the run cannot be resumed."""
        self.spill(durably=True)
        self._owner = ""
        for queue in self.queues:
            if queue.start == queue.end:
                queue.start = queue.end = 0
        self._write(self.state())
        self._finished = True

    def close(self) -> None:
        for queue in self.queues:
            queue.close(trim=self._finished)

    def _write(self, state: SpoolState) -> None:
        write_durably(self._folder / STATE_FILE, json.dumps(dataclasses.asdict(state)).encode())
