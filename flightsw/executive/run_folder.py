"""The files of one run. A matching unfinished run resumes; anything else that we wrote before is replaced."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

from flightsw.base.errors import BudgetError, InputError, require
from flightsw.base.files import Reserve, free_bytes, locked_folder, write_durably
from flightsw.downlink import spool
from flightsw.downlink.packet_queue import whole_packets
from flightsw.downlink.recorder import Recorder
from flightsw.downlink.spool_state import QUEUE_FILES, STATE_FILE, read_state, unsent_spans
from flightsw.executive.journal import Checkpoint, EarlierCheckpoint, append_checkpoint, last_checkpoint
from flightsw.protocol.packets import Priority
from flightsw.state.run_state import RunState

if TYPE_CHECKING:
    from flightsw.downlink.transmitter import PassRadio

DOWNLINK = "downlink.bin"
SUMMARY = "summary.json"
JOURNAL = "journal.log"
TRACE = "trace.jsonl"
SPOOL = "spool"
#: What a unit's spool still held at the end of a run, as the bench stores it.
UNSENT = f"{SPOOL}/unsent.bin"
RESERVE = ".reserve"
#: The ground's products describe the downlink beside them, so they go when it does.
GROUND_PRODUCTS = ("alerts.geojson", "alerts.csv", "detections.tif", "report.html")
MARKER = ".flightsw-run"

_ADMITS = ".flightsw-admits-"  # an empty file, whose name ends in a process's number
_PRODUCT_PATTERNS = (*GROUND_PRODUCTS, "incidents.geojson", "incidents.kml", "chips/chip-*.png", "cap/flightsw-*.xml")
#: A run holds this much of its disk, or half of what is free, for its alerts, its summary and its products.
_RESERVE_BYTES = 1 << 20
#: To hold this much, it drops low-priority packets from a spool on the same disk.
_ALERT_RESERVE_BYTES = 128 << 10
_SUMMARY_RESERVE_BYTES = 32 << 10


class CutShortError(BudgetError):
    """A unit died or went silent in mid-pass. The folder holds its downlink so far, and this `summary`."""

    def __init__(self, reason: str, summary: dict[str, Any]) -> None:
        super().__init__(reason)
        self.summary = summary


def claim_folder(folder: Path) -> None:
    """Marks a folder as holding a run. It refuses one where files that no run wrote have the names of a run's."""
    require(not folder.is_file(), f"{folder} is a file; --out needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / MARKER).exists():
        for pattern in (DOWNLINK, SUMMARY, JOURNAL, TRACE, *_PRODUCT_PATTERNS, f"{SPOOL}/{STATE_FILE}"):
            for path in folder.glob(pattern):
                raise InputError(f"{path} is not from an earlier run; move it or choose another --out")
        (folder / MARKER).touch()


@contextlib.contextmanager
def held_folder(folder: Path) -> Iterator[None]:
    """Claims a folder and keeps every other run out of it, unless its holder has let this process in."""
    claim_folder(folder)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked_folder(folder / MARKER, f"{folder} is in use by another run"))
        except InputError:
            if not any((folder / f"{_ADMITS}{process}").exists() for process in (os.getpid(), os.getppid())):
                raise
        else:
            for stale in folder.glob(f"{_ADMITS}*"):
                stale.unlink()
        yield


@contextlib.contextmanager
def own_flight_let_in(folder: Path) -> Iterator[None]:
    """For the holder of a folder: lets this process or its child fly into it."""
    admission = folder / f"{_ADMITS}{os.getpid()}"
    admission.touch()
    try:
        yield
    finally:
        admission.unlink()


def remove_ground_products(folder: Path) -> None:
    for pattern in _PRODUCT_PATTERNS:
        for path in list(folder.glob(pattern)):
            path.unlink()
            if path.parent != folder:
                with contextlib.suppress(OSError):
                    path.parent.rmdir()


def clear_spool(folder: Path) -> Path | None:
    """Empties a run folder's own spool. If packets still wait there it moves them aside, and returns where to."""
    own, names = folder / SPOOL, (*QUEUE_FILES, STATE_FILE, Path(UNSENT).name)
    try:
        waiting = bool(unsent_spans(own)) or (folder / UNSENT).exists()
    except InputError:  # its state cannot be read, so any packet may be unsent
        waiting = True
    if not waiting:
        for name in names:
            (own / name).unlink(missing_ok=True)
        return None
    aside = next(path for path in (own / f"earlier-{number}" for number in itertools.count(1)) if not path.exists())
    aside.mkdir()
    for name in names:
        if (own / name).exists():
            (own / name).rename(aside / name)
    return aside


class RunFolder(contextlib.ExitStack):
    """Nothing in the folder changes until `begin`, so a run that is refused leaves the earlier one whole.

    A real `radio` brings its own spool, which is already open.
    """

    def __init__(self, folder: Path, shared_spool: Path | None, radio: PassRadio | None = None) -> None:
        super().__init__()
        self.path, self.radio = folder, radio
        shared_spool = radio.spool.folder if radio else shared_spool
        self.spool_folder = shared_spool or folder / SPOOL
        self.set_aside: Path | None = None  # where an earlier run's unsent packets went
        self.took_over = False  # the spool is that of a run which an earlier release left unfinished
        self.pass_number = 0  # for the checkpoints
        self._shared = shared_spool is not None
        self._identity = ""

    def begin(self, identity: str, repeatable: bool, keep: Path | None) -> Checkpoint | None:
        """Opens the spool and the downlink, as they were at the checkpoint if a run of that `identity` left one.

        A `repeatable` run makes the same packets every time, so it may replace those that it left unsent before.
        """
        self.enter_context(held_folder(self.path))
        self.spool_folder.mkdir(parents=True, exist_ok=True)
        for folder in () if self.radio else {self.path.resolve(), self.spool_folder.resolve()}:
            self.enter_context(locked_folder(folder, f"{folder} is in use by another run"))
        unfinished = (self.path / DOWNLINK).exists() and (self.path / JOURNAL).exists()
        last = last_checkpoint(self.path / JOURNAL) if unfinished else None
        checkpoint = last if isinstance(last, Checkpoint) and self._resumable(last, identity) else None
        downlink_bytes = checkpoint.downlink_bytes if checkpoint else 0 if self.radio else self._undelivered_bytes(last)
        self._identity, self.took_over = identity, isinstance(last, EarlierCheckpoint)
        if not (checkpoint or self._shared or self.took_over):
            self._clear_own_spool(repeatable)
        as_at = checkpoint.spool if checkpoint else None
        self.spool = self.radio.spool if self.radio else spool.Spool(self.spool_folder, identity, self._shared, as_at)
        if not self.radio:
            self.callback(self.spool.close)
        remove_ground_products(self.path)
        stale = [*(() if checkpoint else (JOURNAL, TRACE)), *(() if downlink_bytes else (DOWNLINK,)), SUMMARY]
        for name in stale:
            if not (keep and (self.path / name).resolve() == keep.resolve()):
                (self.path / name).unlink(missing_ok=True)
        self.downlink = Recorder(self.path / DOWNLINK, downlink_bytes, self._make_room)
        self.callback(self.downlink.close)
        if self.radio:
            self.callback(self.radio.end)
        self._hold_reserve()
        return checkpoint

    def checkpoint(self, state: RunState, environment: tuple[int, ...], resumable: bool) -> None:
        """Forces the packets to the disk, and if the run is `resumable` its state too.

        A checkpoint that the disk refuses is skipped: the run goes on, and the one before still holds.
        """
        with contextlib.suppress(OSError):
            spilled = self.spool.spill()
            self.spool.sync()
            self.downlink.sync()
            if spilled and resumable:
                sizes = self.spool.state(), self.downlink.size_bytes
                append_checkpoint(
                    self.path / JOURNAL, Checkpoint(self._identity, state, environment, *sizes, self.pass_number)
                )

    def finish(self, summary: dict[str, Any]) -> None:
        self.downlink.sync()
        self._reserve.close()
        write_durably(self.path / SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
        self.spool.finish()
        (self.path / JOURNAL).unlink(missing_ok=True)

    def _resumable(self, checkpoint: Checkpoint, identity: str) -> bool:
        if checkpoint.identity != identity:
            return False
        stored = read_state(self.spool_folder)
        if (stored.owner, stored.generation) != (checkpoint.identity, checkpoint.spool.generation):
            return False
        files = (self.path / DOWNLINK, *(self.spool_folder / name for name in QUEUE_FILES))
        sizes = (checkpoint.downlink_bytes, *checkpoint.spool.ends)
        return all(0 <= size <= (path.stat().st_size if path.exists() else 0) for path, size in zip(files, sizes))

    def _undelivered_bytes(self, last: Checkpoint | EarlierCheckpoint | None) -> int:
        """How much of the downlink to keep. What a killed run sent from a shared spool is now nowhere else."""
        downlink, shared = self.path / DOWNLINK, last.spool.shared if last else self._shared
        if not (shared and downlink.exists()) or (self.path / SUMMARY).exists():
            return 0
        with downlink.open("rb") as file:
            return whole_packets(file.fileno(), 0, downlink.stat().st_size)[0]

    def _clear_own_spool(self, repeatable: bool) -> None:
        with contextlib.suppress(InputError):
            stored = read_state(self.spool_folder)
            if repeatable and stored.owner == self._identity and not stored.shared:
                for name in spool.FILES:
                    (self.spool_folder / name).unlink(missing_ok=True)
        self.set_aside = clear_spool(self.path)

    def _hold_reserve(self) -> None:
        self._one_disk = self.path.stat().st_dev == self.spool_folder.stat().st_dev
        self._reserve = self.enter_context(contextlib.closing(Reserve(self.path / RESERVE)))
        wanted_bytes = max(min(free_bytes(self.path) // 2, _RESERVE_BYTES), _ALERT_RESERVE_BYTES)
        while self._reserve.grow(wanted_bytes) < _ALERT_RESERVE_BYTES and self._one_disk:
            if not self.spool.free_disk(Priority(spool.BULK - 1), _ALERT_RESERVE_BYTES):
                break
        require(
            self._reserve.size_bytes >= _SUMMARY_RESERVE_BYTES,
            f"the disk that holds {self.path} is full, so the pass was not flown; free some space, or choose another",
        )

    def _make_room(self, priority: Priority, size_bytes: int) -> bool:
        """For the downlink: alerts and status take the reserve, and any packet takes the room of lower ones."""
        if self.radio:  # the downlink is then only a copy
            return False
        if priority < spool.BULK and self._reserve.give(size_bytes, keep_bytes=_SUMMARY_RESERVE_BYTES):
            return True
        return self._one_disk and self.spool.free_disk(priority, size_bytes)
