"""Writes files so that a crash leaves the old one or the whole new one, locks folders, and reserves disk space."""

from __future__ import annotations

import contextlib
import fcntl
import os
from pathlib import Path
from typing import Iterator

from flightsw.base.errors import InputError

_RESERVE_STEP_BYTES = 16 << 10


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path beside `path`, which takes its place if the block succeeds."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.strerror and not error.filename:  # a failed write does not name its file
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_durably(path: Path, data: bytes | Iterator[bytes]) -> None:
    """Replaces the file, and waits until its content is on the disk."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(data if isinstance(data, Iterator) else [data])
        file.flush()
        os.fsync(file.fileno())


def sync_folders(*folders: Path) -> None:
    """Waits until the folders' lists of files are on the disk."""
    for folder in folders:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def free_bytes(path: Path) -> int:
    """Returns the room on the disk that holds the path. Importing `shutil` for this would cost 0.7 MiB."""
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize


def remove_tree(folder: Path) -> None:
    """Removes a folder and all within it, if it exists. It follows no link."""
    if folder.is_dir() and not folder.is_symlink():
        for path in list(folder.iterdir()):
            remove_tree(path)
        folder.rmdir()
    else:
        folder.unlink(missing_ok=True)


@contextlib.contextmanager
def locked_folder(folder: Path, message: str) -> Iterator[None]:
    """Holds the folder's lock, or raises InputError(message) if it is taken. A file can be locked too."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(message) from None
        yield
    finally:
        os.close(descriptor)


class Reserve:
    """A file that only holds disk space, to be given back when the disk is full."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.write_bytes(b"")

    @property
    def size_bytes(self) -> int:
        return self._path.stat().st_size

    def grow(self, size_bytes: int) -> int:
        """Grows to about that size, or as far as the disk allows, and returns the size that it reached."""
        with contextlib.suppress(OSError), self._path.open("ab", buffering=0) as file:
            while file.tell() < size_bytes:
                file.write(bytes(_RESERVE_STEP_BYTES))
        return self.size_bytes

    def give(self, size_bytes: int, keep_bytes: int) -> bool:
        """Gives back at least that much, if it can. Returns False once it is down to `keep_bytes`."""
        before = self.size_bytes
        if before > keep_bytes:
            os.truncate(self._path, max(before - size_bytes - _RESERVE_STEP_BYTES, keep_bytes))
        return before > keep_bytes

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
