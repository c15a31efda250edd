"""The files of one run. A matching unfinished run resumes; anything else that we wrote before is replaced."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from flightsw.base.errors import require
from flightsw.base.files import locked_folder, write_durably
from flightsw.downlink import spool
from flightsw.executive.journal import Checkpoint, append_checkpoint, last_checkpoint
from flightsw.state.run_state import RunState

DOWNLINK = "downlink.bin"
SUMMARY = "summary.json"
JOURNAL = "journal.log"
TRACE = "trace.jsonl"
#: The ground's products describe the downlink beside them, so they go when it does.
GROUND_PRODUCTS = ("alerts.geojson", "alerts.csv", "detections.tif", "report.html")
MARKER = ".flightsw-run"


def claim_folder(folder: Path) -> None:
    """Marks a folder as holding a run. It refuses one where files that no run wrote have the names of a run's."""
    require(not folder.is_file(), f"{folder} is a file; --out needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / MARKER).exists():
        for name in (DOWNLINK, SUMMARY, JOURNAL, TRACE, *GROUND_PRODUCTS, f"spool/{spool.STATE_FILE}"):
            require(
                not (folder / name).exists(),
                f"{folder / name} is not from an earlier run; move it or choose another --out",
            )
        (folder / MARKER).touch()


class RunFolder(contextlib.ExitStack):
    """Nothing in the folder changes until `begin`, so a run that is refused leaves the earlier one whole."""

    def __init__(self, folder: Path, shared_spool: Path | None) -> None:
        super().__init__()
        self.path = folder
        self.spool_folder = shared_spool or folder / "spool"
        self._shared = shared_spool is not None
        self._identity = ""

    def begin(self, identity: str, keep: Path | None) -> Checkpoint | None:
        """Opens the spool and the downlink, as they were at the checkpoint if there is one to resume from."""
        claim_folder(self.path)
        self.spool_folder.mkdir(parents=True, exist_ok=True)
        for folder in {self.path.resolve(), self.spool_folder.resolve()}:
            self.enter_context(locked_folder(folder, f"{folder} is in use by another run"))
        self._identity = identity
        checkpoint = self._resumable()
        stale = [self.path / name for name in (SUMMARY, *GROUND_PRODUCTS)]
        if not checkpoint:
            stale += [self.path / name for name in (JOURNAL, DOWNLINK, TRACE)]
            stale += [] if self._shared else [self.spool_folder / name for name in spool.FILES]
        for path in stale:
            if not (keep and path.resolve() == keep.resolve()):
                path.unlink(missing_ok=True)
        self.spool = spool.Spool(self.spool_folder, identity, checkpoint.spool if checkpoint else None)
        self.callback(self.spool.close)
        self.downlink = self.enter_context((self.path / DOWNLINK).open("ab"))
        self.downlink.seek(self.downlink.truncate(checkpoint.downlink_bytes if checkpoint else 0))
        return checkpoint

    def checkpoint(self, state: RunState, environment: tuple[int, ...]) -> None:
        """A checkpoint that the disk refuses is skipped: the run goes on, and the one before still holds."""
        with contextlib.suppress(OSError):
            if self.spool.spill(durably=True):
                self._sync_downlink()
                record = Checkpoint(self._identity, state, environment, self.spool.state(), self.downlink.tell())
                append_checkpoint(self.path / JOURNAL, record)

    def finish(self, summary: dict[str, Any]) -> None:
        self._sync_downlink()
        write_durably(self.path / SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
        self.spool.finish()
        (self.path / JOURNAL).unlink(missing_ok=True)

    def _resumable(self) -> Checkpoint | None:
        journal, downlink = self.path / JOURNAL, self.path / DOWNLINK
        checkpoint = last_checkpoint(journal) if journal.exists() and downlink.exists() else None
        if not checkpoint or not checkpoint.identity == self._identity == spool.read_state(self.spool_folder).owner:
            return None
        files = (downlink, *(self.spool_folder / name for name in spool.FILES[1:]))
        sizes = (checkpoint.downlink_bytes, *checkpoint.spool.ends)
        return (
            checkpoint
            if all(0 <= size <= (path.stat().st_size if path.exists() else 0) for path, size in zip(files, sizes))
            else None
        )

    def _sync_downlink(self) -> None:
        self.downlink.flush()
        os.fsync(self.downlink.fileno())
