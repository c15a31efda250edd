"""CCSDS Space Packets (133.0-B-2) with a PUS-C telemetry header, a CUC time code and a CRC-16."""

from __future__ import annotations

import binascii
import struct
from typing import NamedTuple

PRIMARY_BYTES = 6
SEQUENCE_MODULUS = 1 << 14
#: CUC P-field: an agency-defined epoch, four bytes of seconds and two of fraction.
CUC_PREAMBLE = 0x2E
_TELEMETRY_WITH_SECONDARY_HEADER = 0x0800
_UNSEGMENTED = 0xC000
_PUS_C = 0x20

# primary header; PUS version, service, subtype, message count, destination; P-field, seconds, fraction
_HEADER = struct.Struct(">HHHBBBHHBIH")
HEADER_BYTES = _HEADER.size
OVERHEAD_BYTES = HEADER_BYTES + 2


class Telemetry(NamedTuple):
    apid: int
    sequence: int
    service: int
    subtype: int
    time_us: int  # after the epoch, to the time code's 15 microseconds
    body: bytes


def crc16(data: bytes) -> int:
    """Zero over a whole intact packet."""
    return binascii.crc_hqx(data, 0xFFFF)


def packet_bytes(primary_header: bytes | bytearray) -> int:
    return int.from_bytes(primary_header[4:6], "big") + PRIMARY_BYTES + 1


def encode(
    apid: int, sequence: int, service: int, subtype: int, time_us: int, body: bytes, message_count: int = 0
) -> bytes:
    seconds, fraction_us = divmod(time_us, 1_000_000)
    packet = (
        _HEADER.pack(
            _TELEMETRY_WITH_SECONDARY_HEADER | apid,
            _UNSEGMENTED | sequence % SEQUENCE_MODULUS,
            OVERHEAD_BYTES + len(body) - PRIMARY_BYTES - 1,
            _PUS_C,
            service,
            subtype,
            message_count & 0xFFFF,
            0,
            CUC_PREAMBLE,
            seconds & 0xFFFF_FFFF,
            (fraction_us << 16) // 1_000_000,
        )
        + body
    )
    return packet + crc16(packet).to_bytes(2, "big")


def decode(data: bytes, offset: int = 0) -> Telemetry | None:
    """The intact packet that starts at `offset`, if one does. It takes OVERHEAD_BYTES + len(body)."""
    if len(data) - offset < OVERHEAD_BYTES:
        return None
    identity, control, length, pus, service, subtype, _, _, preamble, seconds, fraction = _HEADER.unpack_from(
        data, offset
    )
    fixed = (identity & 0xF800, control & _UNSEGMENTED, pus & 0xF0, preamble)
    size = length + PRIMARY_BYTES + 1
    if fixed != (_TELEMETRY_WITH_SECONDARY_HEADER, _UNSEGMENTED, _PUS_C, CUC_PREAMBLE) or size < OVERHEAD_BYTES:
        return None
    packet = data[offset : offset + size]
    if len(packet) < size or crc16(packet):
        return None
    time_us = seconds * 1_000_000 + (fraction * 1_000_000 >> 16)
    return Telemetry(identity & 0x7FF, control % SEQUENCE_MODULUS, service, subtype, time_us, packet[HEADER_BYTES:-2])
