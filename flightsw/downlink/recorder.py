"""The file that stands for the ground: a packet has been sent once it is written here."""

from __future__ import annotations

import errno
import os
from pathlib import Path
from typing import Callable

from flightsw.protocol.packets import Priority

#: Frees disk space for that many bytes of a priority, and returns False once it can free no more.
MakeRoom = Callable[[Priority, int], bool]


class Recorder:
    """Appends to the first `size_bytes` of the file, or to all of it."""

    def __init__(self, path: Path, size_bytes: int | None, make_room: MakeRoom) -> None:
        self._file, self._make_room = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), make_room
        self.size_bytes = os.fstat(self._file).st_size if size_bytes is None else size_bytes
        self.filled = False  # it has had to refuse a packet
        os.ftruncate(self._file, self.size_bytes)

    def write(self, packet: bytes, priority: Priority) -> bool:
        """Writes the whole packet, or returns False if the disk has no room for it."""
        while not self._append(packet):
            os.ftruncate(self._file, self.size_bytes)
            if not self._make_room(priority, len(packet)):
                self.filled = True
                return False
        self.size_bytes += len(packet)
        return True

    def sync(self) -> None:
        os.fsync(self._file)

    def close(self) -> None:
        os.close(self._file)

    def _append(self, packet: bytes) -> bool:
        try:
            return os.pwrite(self._file, packet, self.size_bytes) == len(packet)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                return False
            raise
