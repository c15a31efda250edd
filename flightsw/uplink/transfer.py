"""One file on its way up: the bytes so far, and a record of which they are. Both outlast a power cut."""

from __future__ import annotations

import bisect
import errno
import os
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Optional, Tuple

import numpy as np

from flightsw.base.errors import require
from flightsw.base.files import write_durably
from flightsw.base.packed_table import json_pieces
from flightsw.base.schema import load_json
from flightsw.protocol import cfdp
from flightsw.uplink.staging import check_name_and_size

FORMAT_VERSION = 2
#: Data that would open more gaps than this is passed over, and asked for again.
MAX_GAPS = 2048
_SAVE_BYTES = 256 << 10
_CHUNK_BYTES = 64 << 10


@dataclass(frozen=True)
class Record:
    name: str
    size_bytes: int
    checksum_type: int
    checksum: Optional[int] = None  # known once the end of the file has been announced
    edges: Tuple[int, ...] = ()  # the start and end of each stretch that has come, in order
    end_pdu: Optional[bytes] = None  # which announced it, so that the timers can go on after a restart
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        check_name_and_size(self.name, self.size_bytes)
        bounded = [0, *self.edges, self.size_bytes]
        require(len(self.edges) % 2 == 0 and bounded == sorted(bounded), "the record of a transfer is damaged")


class Transfer:
    """`stem` is the path of both its files, less their endings."""

    def __init__(self, stem: Path, record: Record) -> None:
        self.record, self.data_path, self._record_path = record, stem.with_suffix(".part"), stem.with_suffix(".json")
        self._edges, self._unsaved_bytes = list(record.edges), 0

    @classmethod
    def begin(cls, stem: Path, metadata: cfdp.Metadata) -> Transfer:
        transfer = cls(stem, Record(*metadata[:3]))
        transfer.discard()
        transfer.data_path.touch()
        transfer.save()
        return transfer

    @classmethod
    def load(cls, stem: Path) -> Transfer:
        transfer = cls(stem, load_json(Record, stem.with_suffix(".json"), FORMAT_VERSION))
        require(transfer.data_path.stat().st_size >= transfer.reach, "the transfer has lost its data")
        return transfer

    @property
    def reach(self) -> int:
        """Where the furthest data so far ends."""
        return self._edges[-1] if self._edges else 0

    @property
    def received_bytes(self) -> int:
        return sum(self._edges[1::2]) - sum(self._edges[::2])

    @property
    def whole(self) -> bool:
        return self.record.checksum is not None and len(self._edges) <= 2 and not self.gaps()[1]

    def gaps(self) -> tuple[int, list[tuple[int, int]]]:
        """Returns how far the file is known to have been sent, and what is missing before there."""
        end = self.reach if self.record.checksum is None else self.record.size_bytes
        edges = [0, *self._edges, end]
        return end, [(start, stop) for start, stop in zip(edges[::2], edges[1::2]) if start < stop]

    def write(self, offset: int, data: bytes) -> None:
        end = offset + len(data)
        first, last = bisect.bisect_left(self._edges, offset), bisect.bisect_right(self._edges, end)
        joined = [offset] * (first % 2 == 0) + [end] * (last % 2 == 0)  # an even place lies in a gap
        if not data or (len(self._edges) >= 2 * MAX_GAPS and len(joined) > last - first):
            return
        file = os.open(self.data_path, os.O_WRONLY)
        try:
            written = os.pwrite(file, data, offset)
        finally:
            os.close(file)
        if written < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._edges[first:last] = joined
        self._unsaved_bytes += len(data)
        if self._unsaved_bytes >= _SAVE_BYTES:
            self.save()

    def end(self, checksum: int, pdu: bytes) -> None:
        if (checksum, pdu) != (self.record.checksum, self.record.end_pdu):
            self.record = replace(self.record, checksum=checksum, end_pdu=pdu, format_version=FORMAT_VERSION)
            self.save()

    def flush(self) -> None:
        if self._unsaved_bytes:
            self.save()

    def save(self) -> None:
        """The data reaches the disk before the record that claims it."""
        with self.data_path.open("rb") as file:
            os.fsync(file.fileno())
        write_durably(self._record_path, json_pieces(replace(self.record, edges=tuple(self._edges))))
        self._unsaved_bytes = 0

    def checksum_holds(self) -> bool:
        total = 0
        with self.data_path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                if self.record.checksum_type == cfdp.CRC_32:
                    total = zlib.crc32(chunk, total)
                else:
                    total += int(np.frombuffer(chunk + bytes(-len(chunk) % 4), ">u4").sum(dtype=np.uint64))
        return total % (1 << 32) == self.record.checksum

    def discard(self) -> None:
        self._record_path.unlink(missing_ok=True)
        self.data_path.unlink(missing_ok=True)
