"""The unit's runs on disk. Each stays until the bench has fetched its files and released it.

Handing a run over needs no free space, so a full disk can always be emptied from the ground.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from flightsw.base.errors import EXIT_BUDGET, require
from flightsw.base.files import locked_folder, remove_tree, write_durably
from flightsw.bench.link import DATA_BYTES
from flightsw.downlink.spool_state import unsent_spans
from flightsw.executive.run_folder import DOWNLINK, RESERVE, SPOOL, SUMMARY, TRACE, UNSENT
from flightsw.protocol.reports import Failure, refuse_unless
from flightsw.telecommands import RUN_PATTERN

FORMAT_VERSION = 1
OUTCOME = "outcome.json"
FILES = (DOWNLINK, OUTCOME, SUMMARY, TRACE, UNSENT)
MAX_RUNS = 256
_PREFIX = "run-"


class Outbox:
    def __init__(self, folder: Path) -> None:
        require(not folder.is_file(), f"{folder} is a file; --state-dir needs a folder")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._lock = contextlib.ExitStack()  # held for as long as this object lives
        in_use = f"{folder} is in use by another unit; give this one its own --state-dir"
        self._lock.enter_context(locked_folder(folder, in_use))
        self._unwritten: dict[str, bytes] = {}  # the outcomes that the disk refused
        self._spans: dict[str, list[tuple[Path, int, int]]] = {}
        for run in self.runs():
            (self.path(run) / RESERVE).unlink(missing_ok=True)
            if not (self.path(run) / OUTCOME).exists():
                died = {"error": "the unit died during this pass", "exit_status": EXIT_BUDGET, "died": True}
                ended = {"error": None, "held_mib": None, "feed_failure": None}
                self.seal(run, ended if (self.path(run) / SUMMARY).exists() else died)

    def runs(self) -> list[str]:
        names = sorted(path.name[len(_PREFIX) :] for path in self.folder.glob(f"{_PREFIX}*"))
        return [name for name in names if re.fullmatch(RUN_PATTERN, name)]

    def path(self, run: str) -> Path:
        known = re.fullmatch(RUN_PATTERN, run) and (self.folder / (_PREFIX + run)).is_dir()
        require(known, f"the unit has no run {run[:20]!r}")
        return self.folder / (_PREFIX + run)

    def create(self, run: str) -> None:
        runs = self.runs()
        refuse_unless(run not in runs, Failure.WRONG_STATE, f"run {run} exists")
        waiting = f"{MAX_RUNS} runs await collection; use `flightsw-ground command fetch`"
        refuse_unless(len(runs) < MAX_RUNS, Failure.DISK, waiting)
        (self.folder / (_PREFIX + run)).mkdir()

    def seal(self, run: str, outcome: dict[str, Any]) -> None:
        """Records how a run ended, after which its unsent packets can be fetched."""
        data = json.dumps({"format_version": FORMAT_VERSION, **outcome}).encode()
        self._spans.pop(run, None)
        try:
            write_durably(self.path(run) / OUTCOME, data)
        except OSError:
            self._unwritten[run] = data

    def read(self, run: str, name: str, offset: int) -> bytes:
        require(name in FILES and 0 <= offset < 1 << 60, "a run has no such file or offset")
        if name == OUTCOME and run in self._unwritten:
            return self._unwritten[run][offset:]
        data = b""
        for path, start, end in self._unsent(run) if name == UNSENT else [(self.path(run) / name, 0, 1 << 61)]:
            if offset < end - start:
                with contextlib.suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
                    size = min(end - start - offset, DATA_BYTES - len(data))
                    data += os.pread(file.fileno(), size, start + offset)
            offset = max(offset - (end - start), 0)
        return data

    def release(self, run: str, downlink_bytes: int) -> None:
        require(not self.read(run, DOWNLINK, downlink_bytes), f"run {run} has packets that were not acknowledged")
        remove_tree(self.path(run))
        self._unwritten.pop(run, None)
        self._spans.pop(run, None)

    def _unsent(self, run: str) -> list[tuple[Path, int, int]]:
        """The parts of the spool's files that go down as one, highest priority first."""
        folder = self.path(run)
        if not ((folder / OUTCOME).exists() or run in self._unwritten):
            return []
        if run not in self._spans:
            # If the power failed, a packet that counts as sent may never have reached the disk in the downlink.
            spans = unsent_spans(folder / SPOOL, sent_too=not (folder / SUMMARY).exists())
            self._spans[run] = [span[:3] for span in spans]
        return self._spans[run]
