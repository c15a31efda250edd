"""One first-in, first-out queue of packets: the oldest in a file, and the newest in memory."""

from __future__ import annotations

import collections
import os
from pathlib import Path
from typing import Iterable

from flightsw.protocol import ccsds

_CHUNK_BYTES = 64 << 10
_USUAL_PACKET_BYTES = 512


def whole_packets(file: int, start: int, limit: int) -> tuple[int, int]:
    """Returns where the last whole packet between two offsets of a file ends, and how many there are."""
    end, count = start, 0
    while end + ccsds.PRIMARY_BYTES <= limit:
        chunk, offset = os.pread(file, _CHUNK_BYTES, end), 0
        while offset + ccsds.PRIMARY_BYTES <= len(chunk):
            following = offset + ccsds.packet_bytes(chunk[offset : offset + ccsds.PRIMARY_BYTES])
            if end + following > limit:
                return end + offset, count
            offset, count = following, count + 1
        if not offset:
            break
        end += offset
    return end, count


class Queue:
    """The packets in the file lie from `start` to `end`, so a checkpoint of a queue is those two offsets."""

    def __init__(self, path: Path, start: int, end: int | None) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
        self._tail: collections.deque[bytes] = collections.deque()
        self._synced = True
        self.memory_bytes = 0
        size = os.fstat(self._file).st_size
        self.start = min(start, size)
        self.end, self._stored = whole_packets(self._file, self.start, size if end is None else min(end, size))
        self.trim()

    @property
    def packets(self) -> int:
        return self._stored + len(self._tail)

    @property
    def packets_in_memory(self) -> int:
        return len(self._tail)

    @property
    def stored_bytes(self) -> int:
        return self.end - self.start

    def extend(self, packets: Iterable[bytes], size_bytes: int) -> None:
        self._tail.extend(packets)
        self.memory_bytes += size_bytes

    def peek(self) -> bytes:
        if not self._stored:
            return self._tail[0]
        data = os.pread(self._file, _USUAL_PACKET_BYTES, self.start)
        length = ccsds.packet_bytes(data)
        return data[:length] if length <= len(data) else os.pread(self._file, length, self.start)

    def pop(self, length: int) -> None:
        """Removes the packet that `peek` gave, which is that long."""
        if self._stored:
            self.start, self._stored = self.start + length, self._stored - 1
        else:
            self.memory_bytes -= len(self._tail.popleft())

    def spill(self) -> None:
        """Moves packets from memory to the file, as many as the disk takes."""
        try:
            written = os.pwrite(self._file, b"".join(self._tail), self.end)
        except OSError:
            return
        self._synced = False
        while self._tail and len(self._tail[0]) <= written:
            length = len(self._tail.popleft())
            written, self.memory_bytes = written - length, self.memory_bytes - length
            self.end, self._stored = self.end + length, self._stored + 1
        if written:
            self.trim()

    def sync(self) -> None:
        if not self._synced:
            os.fsync(self._file)
            self._synced = True

    def forget_memory(self) -> int:
        """Drops the packets that are only in memory, and returns their number."""
        count, self.memory_bytes = len(self._tail), 0
        self._tail.clear()
        return count

    def shorten(self, size_bytes: int) -> int:
        """Drops the file's newest packets, at least that many bytes of them, and returns their number."""
        before = self._stored
        self.end, self._stored = whole_packets(self._file, self.start, self.end - size_bytes)
        return before - self._stored

    def recall(self, size_bytes: int) -> None:
        """Moves the file's newest packets, at least that many bytes of them, back to memory."""
        end, recalled = self.end, []
        self.shorten(size_bytes)
        data = memoryview(os.pread(self._file, end - self.end, self.end))
        while data:
            recalled.append(bytes(data[: ccsds.packet_bytes(bytes(data[: ccsds.PRIMARY_BYTES]))]))
            data = data[len(recalled[-1]) :]
        self._tail.extendleft(reversed(recalled))
        self.memory_bytes += end - self.end

    @property
    def can_compact(self) -> bool:
        """Whether the packets fit in the part of the file that has been sent. If so, moving them overwrites none."""
        return self.start > 0 and self.stored_bytes <= self.start

    def compact(self) -> None:
        """Copies the packets to the front of the file. The old copies stay until `trim`."""
        for offset in range(0, self.stored_bytes, _CHUNK_BYTES):
            chunk = os.pread(self._file, min(_CHUNK_BYTES, self.stored_bytes - offset), self.start + offset)
            if os.pwrite(self._file, chunk, offset) != len(chunk):
                raise OSError("the disk took only part of a write")
            self._synced = False
        self.sync()
        self.start, self.end = 0, self.stored_bytes

    def trim(self) -> None:
        """Gives the disk back whatever follows the last packet."""
        os.ftruncate(self._file, self.end)

    def close(self) -> None:
        os.close(self._file)
