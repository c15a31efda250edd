"""kept.json: all that a unit remembers between passes. It is one file, so each change is all or nothing."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Dict, Literal, Optional, Tuple

from flightsw.base.errors import InputError, require
from flightsw.base.files import sync_folders, write_durably
from flightsw.base.packed_table import PackedTable, json_pieces
from flightsw.base.schema import build, check_version, parse_json
from flightsw.suspects import Remembered
from flightsw.telecommands import check_tables

FORMAT_VERSION = 2
FILE = "kept.json"
_MAX_BYTES = 4 << 20


@dataclass(frozen=True)
class Selection:
    """A profile, a model and tables that fly together. Paths are absolute, or within the state folder."""

    profile: str = ""  # a file, or a built-in profile's name; empty for the one that the unit was started with
    model: str = ""  # a bundle's folder, or its name if it is built in; empty for the profile's own
    origin: Literal["original", "activated", "installed"] = "original"
    proven: bool = True  # its networks have been through a pass
    calibration: str = ""  # the sensor's tables; empty for the profile's own


@dataclass(frozen=True)
class Kept:
    thresholds: Dict[str, float] = field(default_factory=dict)
    contacts: Optional[Tuple[Tuple[float, ...], ...]] = None
    hot_spots: Optional[PackedTable] = None
    suspects: Tuple[Remembered, ...] = ()
    started_with: str = ""  # the profile and model to which `history` belongs
    history: Tuple[Selection, ...] = (Selection(),)  # the original first, and the one in force last
    restarts: int = 0  # while the one in force has been unproven
    links: Dict[str, str] = field(default_factory=dict)  # where each link of `flightsw install` last pointed
    notice: str = ""  # what the unit last did by itself
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        require(self.history, "history cannot be empty")
        check_tables(self.contacts, self.hot_spots)


class Store:
    """Hold `lock` from reading `kept` to changing it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lock = folder, threading.RLock()
        self.kept = _read(folder / FILE)

    def save(self, **changes: Any) -> None:
        """Returns once the change is on the disk. If the disk refuses it, nothing changes."""
        with self.lock:
            kept = dataclasses.replace(self.kept, format_version=FORMAT_VERSION, **changes)
            write_durably(self.folder / FILE, json_pieces(kept))
            self.kept = kept
            sync_folders(self.folder)

    def save_best_effort(self, **changes: Any) -> None:
        """For the unit's own decisions, which hold until it restarts even if the disk refuses them."""
        with self.lock:
            with contextlib.suppress(OSError):
                self.save(**changes)
            self.set_in_memory(**changes)

    def set_in_memory(self, **changes: Any) -> None:
        """For what need not reach the disk until something else does."""
        with self.lock:
            self.kept = dataclasses.replace(self.kept, **changes)


def _read(path: Path) -> Kept:
    """Nobody can mend a file in orbit, so a damaged one is set aside and the unit flies as it was installed."""
    if not path.exists():
        return Kept()
    version = None
    try:
        with path.open("rb") as file:
            data = parse_json(file.read(_MAX_BYTES), FILE)
        version = data.get("format_version") if isinstance(data, dict) else None
        check_version(version, FORMAT_VERSION, str(path))
        return build(Kept, data, FILE)
    except InputError:
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise
        path.replace(path.with_suffix(".damaged"))
        return Kept(notice=f"{FILE} was damaged, so the unit has gone back to its original model and settings.")
