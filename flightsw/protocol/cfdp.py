"""The PDUs of CFDP (CCSDS 727.0-B-5) that the receiver of an acknowledged transfer reads and writes."""

from __future__ import annotations

import enum
import struct
from typing import NamedTuple, Sequence, Union

from flightsw.base.errors import InputError, require
from flightsw.protocol.ccsds import crc16

MODULAR_CHECKSUM, CRC_32 = 0, 3
#: The longest header, a directive's code and a CRC.
MAX_OVERHEAD_BYTES = 4 + 3 * 8 + 1 + 2

_VERSION = 0x20
_FILE_DATA, _TOWARD_SENDER, _UNACKNOWLEDGED, _HAS_CRC, _LARGE_FILE = 0x10, 0x08, 0x04, 0x02, 0x01
_SEGMENT_METADATA = 0x08
_EOF, _FINISHED, _ACK, _METADATA, _NAK, _PROMPT, _KEEP_ALIVE = 4, 5, 6, 7, 8, 9, 12
_FILESTORE_REQUEST, _ENTITY_ID = 0, 6  # types of option
_ACTIVE = 1
_COMPLETE_AND_RETAINED, _INCOMPLETE_AND_DISCARDED = 0b010, 0b100


class Condition(enum.IntEnum):
    NO_ERROR = 0
    INVALID_TRANSMISSION_MODE = 3
    FILESTORE_REJECTION = 4
    FILE_CHECKSUM_FAILURE = 5
    FILE_SIZE_ERROR = 6
    UNSUPPORTED_CHECKSUM_TYPE = 11


class Header(NamedTuple):
    source: bytes
    sequence: bytes
    destination: bytes
    acknowledged: bool
    has_crc: bool
    large_file: bool

    @property
    def transaction(self) -> str:
        """A name for the transfer, which is safe in a path."""
        return f"{int.from_bytes(self.source, 'big'):x}-{int.from_bytes(self.sequence, 'big'):x}"

    @property
    def offset_code(self) -> str:
        return "Q" if self.large_file else "I"


class Metadata(NamedTuple):
    name: str  # of the destination, not yet checked
    size_bytes: int
    checksum_type: int
    has_filestore_request: bool


class FileData(NamedTuple):
    offset: int
    data: bytes


class EndOfFile(NamedTuple):
    condition: int  # other than 0, the sender has cancelled
    checksum: int
    size_bytes: int


class Prompt(NamedTuple):
    keep_alive: bool  # otherwise it asks for a NAK


class FinishedAck(NamedTuple):
    pass


Body = Union[Metadata, FileData, EndOfFile, Prompt, FinishedAck]


def parse_pdu(data: bytes) -> tuple[Header, Body]:
    """Reads one whole PDU that is meant for a receiver. Anything else raises InputError."""
    try:
        flags, length, widths = struct.unpack_from(">BHB", data)
        require(flags & 0xE8 == _VERSION, "it is not a version 2 CFDP PDU for a receiver")
        entity, sequence = (widths >> 4 & 7) + 1, (widths & 7) + 1
        layout = struct.Struct(f">4x{entity}s{sequence}s{entity}s")
        source, number, destination = layout.unpack_from(data)
        has_crc = bool(flags & _HAS_CRC)
        header = Header(source, number, destination, not flags & _UNACKNOWLEDGED, has_crc, bool(flags & _LARGE_FILE))
        require(len(data) == layout.size + length, "the PDU has the wrong length")
        require(not (has_crc and crc16(data)), "the PDU fails its CRC")
        body = data[layout.size : len(data) - 2 * has_crc]
        if not flags & _FILE_DATA:
            return header, _directive(header, body[0], body[1:])
        skipped = 1 + (body[0] & 0x3F) if widths & _SEGMENT_METADATA else 0
        offset = struct.Struct(f">{skipped}x{header.offset_code}")
        return header, FileData(offset.unpack_from(body)[0], body[offset.size :])
    except (struct.error, IndexError):
        raise InputError("the PDU is cut short") from None


def _directive(header: Header, code: int, body: bytes) -> Body:
    if code == _METADATA:
        return _metadata(header, body)
    if code == _EOF:
        condition, checksum, size_bytes = struct.unpack_from(">BI" + header.offset_code, body)
        return EndOfFile(condition >> 4, checksum, size_bytes)
    if code == _PROMPT:
        return Prompt(bool(body[0] & 0x80))
    require(code == _ACK and body[0] >> 4 == _FINISHED, f"a receiver has no use for CFDP directive {code}")
    return FinishedAck()


def _metadata(header: Header, body: bytes) -> Metadata:
    fixed = struct.Struct(">B" + header.offset_code)
    flags, size_bytes = fixed.unpack_from(body)
    at = fixed.size + 1 + body[fixed.size]  # past the source's name
    (name,) = struct.unpack_from(f"x{body[at]}s", body, at)
    at, options = at + 1 + len(name), set()
    while at < len(body):
        options.add(body[at])
        at += 2 + body[at + 1]
    return Metadata(name.decode(errors="replace"), size_bytes, flags & 0xF, _FILESTORE_REQUEST in options)


def eof_ack(header: Header, condition: int) -> bytes:
    return _answer(header, bytes([_ACK, _EOF << 4, condition << 4 | _ACTIVE]))


def nak(header: Header, scope: tuple[int, int], gaps: Sequence[tuple[int, int]]) -> bytes:
    """Asks again for the gaps within the scope. The gap (0, 0) stands for the metadata."""
    return _answer(header, bytes([_NAK]) + b"".join(struct.pack(">2" + header.offset_code, *p) for p in (scope, *gaps)))


def keep_alive(header: Header, progress_bytes: int) -> bytes:
    return _answer(header, struct.pack(">B" + header.offset_code, _KEEP_ALIVE, progress_bytes))


def finished(header: Header, condition: Condition) -> bytes:
    body = bytes([_FINISHED, condition << 4 | (_INCOMPLETE_AND_DISCARDED if condition else _COMPLETE_AND_RETAINED)])
    if condition not in (Condition.NO_ERROR, Condition.UNSUPPORTED_CHECKSUM_TYPE):
        body += bytes([_ENTITY_ID, len(header.destination)]) + header.destination  # where the fault arose
    return _answer(header, body)


def _answer(header: Header, body: bytes) -> bytes:
    flags = _VERSION | _TOWARD_SENDER | _HAS_CRC * header.has_crc | _LARGE_FILE * header.large_file
    widths = (len(header.source) - 1) << 4 | len(header.sequence) - 1
    pdu = struct.pack(">BHB", flags, len(body) + 2 * header.has_crc, widths) + b"".join(header[:3]) + body
    return pdu + crc16(pdu).to_bytes(2, "big") if header.has_crc else pdu
