"""Reads a small ZIP archive with no folders. `zipfile` would hold nearly 1 MiB of the unit's memory ever after."""

from __future__ import annotations

import struct
import zlib
from pathlib import Path
from typing import BinaryIO, Iterator, NamedTuple

from flightsw.base.errors import InputError, require
from flightsw.protocol.reports import Failure, refuse_unless

MAX_FILES = 64
MAX_UNPACKED_BYTES = 64 << 20
_CHUNK_BYTES = 64 << 10
_STORED, _DEFLATED = 0, 8
_END = struct.Struct("<4s6xHII2x")  # mark, files, the directory's size and offset
_ENTRY = struct.Struct("<4s6xH8xIIHHH8xI")  # mark, method, packed and whole sizes, three lengths, offset
_LOCAL = struct.Struct("<4s22xHH")  # mark, the lengths of the name and of the extra field
_DAMAGED = "it is not a whole ZIP archive, with no comment and no 64-bit sizes"


class Member(NamedTuple):
    method: int
    packed_bytes: int
    size_bytes: int
    offset: int


def read_directory(file: BinaryIO) -> dict[str, Member]:
    file.seek(max(file.seek(0, 2) - _END.size, 0))
    count, _, offset = _read(file, _END, b"PK\5\6")
    limits = f"an archive may unpack to {MAX_FILES} files and {MAX_UNPACKED_BYTES >> 20} MiB at most"
    refuse_unless(count <= MAX_FILES, Failure.TOO_LARGE, limits)
    file.seek(offset)
    members = {}
    for _ in range(count):
        method, packed_bytes, size_bytes, name_bytes, extra_bytes, comment_bytes, offset = _read(
            file, _ENTRY, b"PK\1\2"
        )
        name = file.read(name_bytes).decode(errors="replace")
        file.seek(extra_bytes + comment_bytes, 1)
        flat = name.isprintable() and name == Path(name).name and not name.startswith(".") and 0 < name_bytes < 256
        refuse_unless(flat, Failure.BAD_FILE_NAME, f"{name[:80]!r} is not a plain file's name")
        require(method in (_STORED, _DEFLATED), "an archive's files must be stored or deflated")
        members[name] = Member(method, packed_bytes, size_bytes, offset)
    refuse_unless(sum(each.size_bytes for each in members.values()) <= MAX_UNPACKED_BYTES, Failure.TOO_LARGE, limits)
    return members


def read_member(file: BinaryIO, member: Member) -> Iterator[bytes]:
    """Yields the content in parts, and never more of it than the directory declared."""
    size_bytes = 0
    for part in _packed(file, member) if member.method == _STORED else _inflated(_packed(file, member)):
        size_bytes += len(part)
        require(size_bytes <= member.size_bytes, _DAMAGED)
        yield part
    require(size_bytes == member.size_bytes, _DAMAGED)


def _packed(file: BinaryIO, member: Member) -> Iterator[bytes]:
    file.seek(member.offset)
    file.seek(sum(_read(file, _LOCAL, b"PK\3\4")), 1)
    left = member.packed_bytes
    while part := file.read(min(left, _CHUNK_BYTES)):
        left -= len(part)
        yield part


def _inflated(parts: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        for part in parts:
            while not inflater.eof and (whole := inflater.decompress(inflater.unconsumed_tail + part, _CHUNK_BYTES)):
                part = b""
                yield whole
    except zlib.error:
        raise InputError(_DAMAGED) from None


def _read(file: BinaryIO, layout: struct.Struct, mark: bytes) -> tuple[int, ...]:
    data = file.read(layout.size)
    require(len(data) == layout.size and data.startswith(mark), _DAMAGED)
    return layout.unpack(data)[1:]
