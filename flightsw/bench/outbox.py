"""The unit's runs on disk. Each stays until the bench has fetched its files and released it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from flightsw.base.errors import EXIT_BUDGET, require
from flightsw.base.files import locked_folder, replacing, write_durably
from flightsw.bench.link import MAX_PAYLOAD_BYTES
from flightsw.downlink.spool import Spool
from flightsw.executive.run_folder import DOWNLINK, SUMMARY, TRACE
from flightsw.telecommands import RUN_PATTERN

FORMAT_VERSION = 1
OUTCOME = "outcome.json"
UNSENT = "spool/unsent.bin"
FILES = (DOWNLINK, OUTCOME, SUMMARY, TRACE, UNSENT)
MAX_RUNS = 256
_PREFIX = "run-"


class Outbox:
    def __init__(self, folder: Path) -> None:
        require(not folder.is_file(), f"{folder} is a file; --state-dir needs a folder")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._lock = contextlib.ExitStack()  # held for as long as this object lives
        in_use = f"{folder} is in use by another unit; give this one its own --state-dir"
        self._lock.enter_context(locked_folder(folder, in_use))
        for run in self.runs():
            if not (self.path(run) / OUTCOME).exists():
                self.seal(run, {"error": "the unit died during this pass", "exit_status": EXIT_BUDGET})

    def runs(self) -> list[str]:
        names = sorted(path.name[len(_PREFIX) :] for path in self._folder.glob(f"{_PREFIX}*"))
        return [name for name in names if re.fullmatch(RUN_PATTERN, name)]

    def path(self, run: str) -> Path:
        known = re.fullmatch(RUN_PATTERN, run) and (self._folder / (_PREFIX + run)).is_dir()
        require(known, f"the unit has no run {run[:20]!r}")
        return self._folder / (_PREFIX + run)

    def create(self, run: str) -> None:
        runs = self.runs()
        require(run not in runs, f"run {run} exists")
        require(len(runs) < MAX_RUNS, f"{MAX_RUNS} runs await collection; use `flightsw-ground command fetch`")
        (self._folder / (_PREFIX + run)).mkdir()

    def seal(self, run: str, outcome: dict[str, Any]) -> None:
        """Ends a run. What its spool still holds, for want of a contact or because the unit died, goes in one file."""
        folder = self.path(run)
        if (folder / UNSENT).parent.is_dir():
            spool = Spool((folder / UNSENT).parent, owner="")
            with replacing(folder / UNSENT) as partial, partial.open("wb") as file:
                for queue in spool.queues:
                    while queue.packets:
                        queue.pop(file.write(queue.peek()))
            spool.close()
        write_durably(folder / OUTCOME, json.dumps({"format_version": FORMAT_VERSION, **outcome}).encode())

    def read(self, run: str, name: str, offset: int) -> bytes:
        require(name in FILES and 0 <= offset < 1 << 60, "a run has no such file or offset")
        try:
            with (self.path(run) / name).open("rb", buffering=0) as file:
                return os.pread(file.fileno(), MAX_PAYLOAD_BYTES, offset)
        except FileNotFoundError:
            return b""

    def release(self, run: str, downlink_bytes: int) -> None:
        require(not self.read(run, DOWNLINK, downlink_bytes), f"run {run} has packets that were not acknowledged")
        shutil.rmtree(self.path(run))
