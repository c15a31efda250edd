"""The staging folder: the only place where an upload can land, and the checks that a file passes to stay there."""

from __future__ import annotations

import contextlib
import re
from collections import deque
from pathlib import Path

from flightsw.base.errors import InputError, require
from flightsw.base.files import free_bytes, sync_folders
from flightsw.base.memory import MIB
from flightsw.base.yaml_file import read_yaml
from flightsw.config.contacts import read_contacts
from flightsw.config.hot_spots import pack_hot_spots
from flightsw.config.loading import built_in_profiles, load_profile
from flightsw.config.profile import Profile
from flightsw.flat_zip import read_directory, read_member
from flightsw.protocol.reports import Failure, RefusalError, refuse_unless
from flightsw.telecommands import LoadContacts, LoadHotSpots
from flightsw.uplink import archive

BUNDLE, PROFILE, TABLE, CALIBRATION = ".zip", ".yaml", ".csv", ".npz"
MAX_FILE_BYTES = {BUNDLE: 32 << 20, PROFILE: 1 << 20, TABLE: 4 << 20, CALIBRATION: 32 << 20}
MAX_STAGED_BYTES = 128 << 20
MAX_STAGED_FILES = 32
#: An upload must leave this much of the disk for the passes.
DISK_RESERVE_BYTES = 16 << 20
NAME_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_ .+-]{0,63}"


def check_name_and_size(name: str, size_bytes: int) -> None:
    stem, suffix = name.rpartition(".")[0], "." + name.rpartition(".")[2]
    refuse_unless(
        re.fullmatch(NAME_PATTERN, stem) and suffix in MAX_FILE_BYTES,
        Failure.BAD_FILE_NAME,
        f"{name[:70]!r} must be up to 64 letters, digits, spaces and _.+- and then {', '.join(MAX_FILE_BYTES)}",
    )
    limit = f"{name} is {size_bytes / MIB:,.1f} MiB, over the limit of {MAX_FILE_BYTES[suffix] >> 20} MiB"
    refuse_unless(size_bytes <= MAX_FILE_BYTES[suffix], Failure.TOO_LARGE, limit)


def check_content(path: Path, name: str) -> None:
    """Refuses a file that is not whole and well formed for the kind that its name gives. It runs no model."""
    try:
        if name.endswith(BUNDLE):
            _check_model_name(archive.unpack(path, None).name)
        elif name.endswith(PROFILE):
            read_profile(path)
        elif name.endswith(CALIBRATION):
            _check_archive(path)
        else:
            read_table(path)
    except RefusalError:
        raise
    except InputError as error:
        reason = str(error).replace(str(path), name)
        raise RefusalError(Failure.CORRUPT, reason if name in reason else f"{name}: {reason}") from None


def read_profile(path: Path) -> Profile:
    """Loads an uploaded profile. It may extend built-in ones and name a model, but no file except uploaded tables."""
    document = read_yaml(path)
    parents, sensor = document.get("extends", []), document.get("sensor")
    built_in = all(parent in built_in_profiles() for parent in (parents if isinstance(parents, list) else [parents]))
    refuse_unless(built_in, Failure.BAD_FILE_NAME, "an uploaded profile may extend only built-in profiles")
    profile = load_profile(path.absolute())
    refuse_unless(
        not (profile.costs or profile.link.contacts or profile.alerts.hot_spots),
        Failure.BAD_FILE_NAME,
        "an uploaded profile cannot name a table's file; upload contacts and hot spots by themselves",
    )
    tables = str(sensor.get("calibration")) if isinstance(sensor, dict) else ""
    refuse_unless(
        not profile.sensor.calibration or re.fullmatch(NAME_PATTERN + re.escape(CALIBRATION), tables),
        Failure.BAD_FILE_NAME,
        "an uploaded profile's sensor.calibration must be the name of an uploaded .npz file",
    )
    _check_model_name(profile.model)
    return profile


def read_table(path: Path) -> LoadContacts | LoadHotSpots:
    """Reads contacts or hot spots, whichever the table's header says that it holds."""
    try:
        return LoadContacts(tuple(read_contacts(path)))
    except InputError as error:
        require("needs a header row" in str(error), str(error))
    try:
        return LoadHotSpots(pack_hot_spots(path))
    except InputError as error:
        either = ", or start, end for contacts" if "needs a header row" in str(error) else ""
        raise InputError(f"{error}{either}") from None


def _check_archive(path: Path) -> None:
    """Only that it unpacks, since a pass may be in flight. Its arrays are read apart, when it is activated."""
    with path.open("rb") as file:
        for member in read_directory(file).values():
            deque(read_member(file, member), maxlen=0)


def _check_model_name(name: str) -> None:
    refuse_unless(re.fullmatch(NAME_PATTERN, name), Failure.BAD_FILE_NAME, f"a model cannot be named {name[:80]!r}")


def require_disk(folder: Path, size_bytes: int) -> None:
    room_bytes = free_bytes(folder)
    refuse_unless(
        room_bytes - size_bytes >= DISK_RESERVE_BYTES,
        Failure.DISK,
        f"the unit has {room_bytes / MIB:.1f} MiB of disk free, and keeps {DISK_RESERVE_BYTES >> 20} for its passes",
    )


class Staging:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def files(self) -> list[Path]:
        """The whole, checked uploads, newest first."""
        found = [path for suffix in MAX_FILE_BYTES for path in self.folder.glob(f"*{suffix}")]
        return sorted(found, key=lambda path: path.stat().st_mtime_ns, reverse=True)

    def find(self, name: str) -> Path | None:
        """Returns the newest upload of that name, with or without its ending, or else the newest model of that name."""
        for path in self.files():
            if name in (path.name, path.stem):
                return path
        return self.find_model(name)

    def find_model(self, name: str) -> Path | None:
        for path in self.files():
            if path.suffix == BUNDLE:
                with contextlib.suppress(InputError):
                    if archive.read_manifest(path).name == name:
                        return path
        return None

    def admit(self, path: Path, name: str) -> None:
        """Checks a file that has come whole and gives it its name. The oldest uploads make way for it."""
        check_content(path, name)
        path.touch()
        path.replace(self.folder / name)
        total_bytes = 0
        for number, staged in enumerate(self.files(), 1):
            total_bytes += staged.stat().st_size
            if staged.name != name and (number > MAX_STAGED_FILES or total_bytes > MAX_STAGED_BYTES):
                staged.unlink()
        sync_folders(self.folder)
