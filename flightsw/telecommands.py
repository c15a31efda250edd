"""Telecommands: CCSDS packets with a PUS-C header, and the commands that a running pass obeys."""

from __future__ import annotations

import dataclasses
import json
import re
import struct
import zlib
from dataclasses import dataclass
from typing import Any, Dict, NamedTuple, Optional, Sequence, Tuple, Union

from flightsw.base.errors import require
from flightsw.base.packed_table import PackedTable
from flightsw.base.schema import build, parse_json
from flightsw.passfile import MAX_LINES
from flightsw.protocol import ccsds
from flightsw.protocol.reports import Failure, RefusalError
from flightsw.suspects import Remembered

#: Service and subtype.
PING, SET_PARAMETER, CFDP = (17, 1), (20, 3), (133, 1)
BARE_CFDP = (133, 3)  # the same as CFDP, but with no length before the PDU
START, ABORT, LOAD_CONTACTS, LOAD_HOT_SPOTS, LOAD_RATED_CONTACTS = ((132, subtype) for subtype in range(1, 6))
KEEP_PARAMETER, KEEP_CONTACTS, KEEP_HOT_SPOTS = ((132, subtype) for subtype in range(6, 9))
GET, RESET, ACTIVATE, ROLLBACK = ((132, subtype) for subtype in range(9, 13))
#: These outlast the pass, and the unit's restarts.
KEPT = (KEEP_PARAMETER, KEEP_CONTACTS, KEEP_HOT_SPOTS)
#: The key of each table in its command, and the layout of a row. A rate of 0 is the profile's.
TABLES = {
    LOAD_CONTACTS: ("contacts", struct.Struct(">2d")),
    **dict.fromkeys((LOAD_RATED_CONTACTS, KEEP_CONTACTS), ("contacts", struct.Struct(">3d"))),
    **dict.fromkeys((LOAD_HOT_SPOTS, KEEP_HOT_SPOTS), ("hot_spots", struct.Struct(">3d"))),
}
MAX_CONTACTS, MAX_HOT_SPOTS = 10_000, 20_000
RUN_PATTERN = "[0-9a-f]{16}"

_HEADER = struct.Struct(">HHHBBBH")  # primary header; PUS version and acknowledgement flags, service, subtype, source
_TELECOMMAND_WITH_SECONDARY_HEADER, _UNSEGMENTED = 0x1800, 0xC000
_PUS_C, _ACKNOWLEDGE_ACCEPTANCE_AND_COMPLETION = 0x20, 0x09
_PARAMETER = struct.Struct(">HId")  # how many, which is 1; its number; its value
_PART = struct.Struct(">HH")  # first row, rows in the whole table
_PART_ROWS = 256
_PDU_LENGTH = struct.Struct(">H")
#: A telecommand that carries a PDU is this much longer than the PDU.
PDU_OVERHEAD_BYTES = _HEADER.size + _PDU_LENGTH.size + 2


@dataclass(frozen=True)
class Abort:
    """Stop reading lines, and send what is in hand."""


@dataclass(frozen=True)
class SetThreshold:
    threshold: str
    value: float


@dataclass(frozen=True)
class LoadContacts:
    contacts: Tuple[Tuple[float, ...], ...]  # start and end in POSIX seconds, and perhaps a rate in bits a second

    def __post_init__(self) -> None:
        require(len(self.contacts) <= MAX_CONTACTS, "the table is too long")
        for row in self.contacts:
            require(len(row) in (2, 3) and 0 <= row[0] < row[1] < 1e10, "a contact must end after it starts")
            require(all(0 <= rate_bps < 1 << 32 for rate_bps in row[2:]), "a contact's rate is out of range")


@dataclass(frozen=True)
class LoadHotSpots:
    hot_spots: PackedTable  # latitude, longitude and radius in metres

    def __post_init__(self) -> None:
        require(len(self.hot_spots) <= MAX_HOT_SPOTS, "the table is too long")
        for column, (low, high) in zip(self.hot_spots.rows.T, ((-90, 90), (-360, 360), (0, 1e5))):
            require(((low <= column) & (column <= high)).all(), "a hot spot is out of range")


def check_tables(contacts: tuple[tuple[float, ...], ...] | None, hot_spots: PackedTable | None) -> None:
    """Refuses stored tables that no telecommand could have loaded."""
    LoadContacts(contacts or ())
    if hot_spots:
        LoadHotSpots(hot_spots)


#: What a running pass obeys, and the name under which a trace stores each.
Command = Union[Abort, SetThreshold, LoadContacts, LoadHotSpots]
COMMANDS = {
    "abort": Abort,
    "set_threshold": SetThreshold,
    "load_contacts": LoadContacts,
    "load_hot_spots": LoadHotSpots,
}


def command_record(command: Command) -> dict[str, Any]:
    """Returns the command as a trace stores it."""
    name = next(name for name, kind in COMMANDS.items() if isinstance(command, kind))
    return {"name": name, **vars(command)}


def read_command(record: Any, source: str) -> Command:
    """The inverse of `command_record`. A record may also hold other commands' fields, which are passed over."""
    require(isinstance(record, dict) and str(record.get("name")) in COMMANDS, f"{source} holds an unknown command")
    kind: Any = COMMANDS[record["name"]]
    return build(kind, {field.name: record.get(field.name) for field in dataclasses.fields(kind)}, source)


@dataclass(frozen=True)
class Opening:
    """What a flight starts with beyond its pass and its profile. A trace stores it."""

    flight: str = ""  # tells this flight from others of the same pass
    profile_sha256: Optional[str] = None  # of the unit's profile, before the bench paced it
    thresholds: Dict[str, float] = dataclasses.field(default_factory=dict)  # these three are the kept settings
    contacts: Optional[Tuple[Tuple[float, ...], ...]] = None
    hot_spots: Optional[PackedTable] = None
    notes: Tuple[str, ...] = ()  # what the unit has to tell the ground, such as that it rolled back
    live: bool = False  # a camera of the unit's own sets the pace
    suspects: Tuple[Remembered, ...] = ()

    def __post_init__(self) -> None:
        require(re.fullmatch("[0-9a-f]{64}", self.profile_sha256 or "0" * 64), "profile_sha256 is not a hash")
        check_tables(self.contacts, self.hot_spots)


@dataclass(frozen=True)
class Start:
    run: str  # chosen by the bench, which fetches the run's files by it
    profile_sha256: str  # as the unit's status gives it, or flightsw.bench.pacing.shared_digest
    model_sha256: str
    held: bool  # fly the pass that the unit holds; otherwise one follows on this connection
    lines: Optional[int] = None  # loop the held pass to this length
    line_rate_hz: Optional[float] = None
    threads: Optional[int] = None
    faults: Tuple[str, ...] = ()
    checksums: Optional[Tuple[int, int]] = None  # of the bench's file, so that the trace plays back against it
    as_activated: bool = False  # the hashes may be the unit's original ones, and it flies whatever is in force

    def __post_init__(self) -> None:
        require(re.fullmatch(RUN_PATTERN, self.run), "run must be 16 hexadecimal digits")
        require(self.lines is None or 1 <= self.lines <= MAX_LINES, f"lines must be 1 to {MAX_LINES:,}")


class SetParameter(NamedTuple):
    parameter_id: int
    value: float


class TablePart(NamedTuple):
    first_row: int
    total_rows: int
    rows: list[tuple[float, ...]]


#: Text is a name, and bytes are a PDU.
Arguments = Union[Start, SetParameter, TablePart, str, bytes, None]


class Telecommand(NamedTuple):
    apid: int
    kind: tuple[int, int]
    arguments: Arguments


def parameter_id(threshold: str) -> int:
    return zlib.crc32(threshold.encode())


def table_parts(rows: Sequence[tuple[float, ...]], max_packet_bytes: int = 1 << 16) -> list[TablePart]:
    each = min((max_packet_bytes - _HEADER.size - _PART.size - 2) // TABLES[KEEP_CONTACTS][1].size, _PART_ROWS)
    return [TablePart(first, len(rows), list(rows[first : first + each])) for first in range(0, len(rows) or 1, each)]


def encode_telecommand(command: Telecommand, sequence: int) -> bytes:
    arguments, body = command.arguments, b""
    if isinstance(arguments, Start):
        body = json.dumps(dataclasses.asdict(arguments)).encode()
    elif isinstance(arguments, SetParameter):
        body = _PARAMETER.pack(1, *arguments)
    elif isinstance(arguments, TablePart):
        body = _PART.pack(*arguments[:2]) + b"".join(TABLES[command.kind][1].pack(*row) for row in arguments.rows)
    elif isinstance(arguments, str):
        body = arguments.encode(errors="replace") + b"\0"
    elif isinstance(arguments, bytes):
        body = _PDU_LENGTH.pack(len(arguments)) + arguments
    require(len(body) <= 65_000, "the telecommand is over the limit of 65,000 bytes")
    header = _HEADER.pack(
        _TELECOMMAND_WITH_SECONDARY_HEADER | command.apid,
        _UNSEGMENTED | sequence % ccsds.SEQUENCE_MODULUS,
        _HEADER.size + len(body) + 1 - ccsds.PRIMARY_BYTES,
        _PUS_C | (0 if command.kind == CFDP else _ACKNOWLEDGE_ACCEPTANCE_AND_COMPLETION),
        *command.kind,
        0,
    )
    return header + body + ccsds.crc16(header + body).to_bytes(2, "big")


def parse_telecommand(data: bytes) -> Telecommand:
    """One whole packet. Anything else raises InputError."""
    require(_HEADER.size + 2 <= len(data) == ccsds.packet_bytes(data), "the telecommand has the wrong length")
    require(not ccsds.crc16(data), "the telecommand fails its CRC")
    identity, control, _, pus, service, subtype, _ = _HEADER.unpack_from(data)
    fixed = (identity & 0xF800, control & _UNSEGMENTED, pus & 0xF0)
    require(fixed == (_TELECOMMAND_WITH_SECONDARY_HEADER, _UNSEGMENTED, _PUS_C), "it is not a PUS-C telecommand")
    if (service, subtype) == BARE_CFDP:
        return Telecommand(identity & 0x7FF, CFDP, data[_HEADER.size : -2])
    return Telecommand(identity & 0x7FF, (service, subtype), _arguments((service, subtype), data[_HEADER.size : -2]))


def _arguments(kind: tuple[int, int], body: bytes) -> Arguments:
    malformed = f"telecommand {kind} has malformed arguments"
    if kind in (PING, ABORT, ROLLBACK):
        require(not body, malformed)
        return None
    if kind == START:
        return build(Start, parse_json(body.rstrip(b"\0"), "start"), "start")
    if kind in (GET, RESET, ACTIVATE):
        return body.rstrip(b"\0").decode(errors="replace")
    if kind == CFDP:
        require(body[: _PDU_LENGTH.size] == _PDU_LENGTH.pack(max(len(body) - _PDU_LENGTH.size, 0)), malformed)
        return body[_PDU_LENGTH.size :]
    if kind in (SET_PARAMETER, KEEP_PARAMETER):
        require(len(body) == _PARAMETER.size and body.startswith(b"\0\1"), malformed)
        return SetParameter(*_PARAMETER.unpack(body)[1:])
    if kind not in TABLES:
        raise RefusalError(Failure.UNKNOWN_COMMAND, f"telecommand {kind} is unknown")
    row = TABLES[kind][1]
    require(len(body) % row.size == _PART.size, malformed)
    first_row, total_rows = _PART.unpack_from(body)
    rows = list(row.iter_unpack(body[_PART.size :]))
    require(first_row + len(rows) <= total_rows <= max(MAX_CONTACTS, MAX_HOT_SPOTS), malformed)
    return TablePart(first_row, total_rows, rows)
