"""The packets that answer telecommands."""

from __future__ import annotations

import enum

from flightsw.base.errors import InputError
from flightsw.protocol.packets import COUNT, IDENTITY, Field, Kind, Priority


class Failure(enum.IntEnum):
    """Why a telecommand was refused."""

    MALFORMED = 1  # its length, CRC, header or arguments are wrong
    WRONG_APID = 2
    UNKNOWN_COMMAND = 3
    UNKNOWN_NAME = 4  # of a setting, a model or a staged file
    OUT_OF_RANGE = 5
    BUSY = 6
    WRONG_STATE = 7  # there is nothing to abort, to fly or to roll back
    MISMATCH = 8  # the bench has another profile or model
    DISK = 9  # it is full, or it failed
    BAD_FILE_NAME = 10
    TOO_LARGE = 11
    CORRUPT = 12  # an upload fails its checksum or its hashes, or cannot be read
    CHECK_FAILED = 13  # a model or a profile would not fly
    UNAUTHENTICATED = 14  # over a radio: it is not signed with the unit's key and nonce
    REPLAYED = 15  # over a radio: its counter is not above the last


class Origin(enum.IntEnum):
    """Where a setting's value, or the model in force, comes from."""

    PROFILE = 0
    KEPT = 1
    COMMAND = 2  # for the pass in flight, or else the next one
    ACTIVATED = 3
    INSTALLED = 4


class RefusalError(InputError):
    """A telecommand was refused, for the reason in its message."""

    def __init__(self, code: Failure, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def refuse_unless(condition: object, code: Failure, reason: str) -> None:
    if not condition:
        raise RefusalError(code, reason)


_REQUEST_ID = Field("request_id", "u4", about="the first four bytes of the telecommand")
_REQUEST = (_REQUEST_ID, *IDENTITY)
_FAILURE = (_REQUEST_ID, Field("failure_code", "u2", names=Failure), *IDENTITY, COUNT)
_REASON = (Field("byte", "u1", about="of the reason, in UTF-8"),)
ACCEPTED = Kind("accepted", 1, 1, Priority.LINK, "A telecommand is intact and well formed.", _REQUEST)
REJECTED = Kind("rejected", 1, 2, Priority.LINK, "A telecommand is damaged or unknown.", _FAILURE, _REASON)
PROGRESS = Kind(
    "progress",
    1,
    5,
    Priority.LINK,
    "A step of an activation. One with no text only shows that it goes on.",
    (_REQUEST_ID, Field("step", "u2"), *IDENTITY, COUNT),
    (Field("byte", "u1", about="of what was done, in UTF-8"),),
)
COMPLETED = Kind("completed", 1, 7, Priority.LINK, "A telecommand was carried out.", _REQUEST)
FAILED = Kind("failed", 1, 8, Priority.LINK, "A telecommand was not carried out.", _FAILURE, _REASON)
ALIVE = Kind("alive", 17, 2, Priority.LINK, "The answer to a ping.", IDENTITY)
PARAMETERS = Kind(
    "parameters",
    20,
    2,
    Priority.LINK,
    "The thresholds that a telecommand has just set.",
    (*IDENTITY, COUNT),
    (Field("parameter_id", "u4", about="the CRC-32 of the threshold's name"), Field("value", "f8")),
)
SETTING = Kind(
    "setting",
    132,
    129,
    Priority.LINK,
    "One setting, in answer to `get`.",
    (
        *IDENTITY,
        Field("origin", "u1", names=Origin),
        Field("value", "f8", about="a table's is its number of rows; NaN if it has none, as are those below"),
        Field("low", "f8", about="of its range"),
        Field("high", "f8"),
        Field("profile_value", "f8"),
        COUNT,
    ),
    (Field("byte", "u1", about="of its name in UTF-8, or of NAME=VALUE where the value is a text"),),
)
CFDP = Kind(
    "cfdp", 133, 2, Priority.LINK, "A PDU from the receiver of an upload.", (*IDENTITY, COUNT), (Field("byte", "u1"),)
)
CHALLENGE = Kind(
    "challenge",
    132,
    130,
    Priority.LINK,
    "What the ground needs to sign telecommands for the radio. It follows the rejection of one that was not signed.",
    (
        *IDENTITY,
        Field("counter", "u8", about="of the last telecommand that the unit took"),
        Field("rate_bps", "u4", "bit/s"),
        Field("max_packet_bytes", "u2", "byte"),
        COUNT,
    ),
    (Field("byte", "u1", about="of the nonce, and then of a tag"),),
)
#: Answers to telecommands. They return the way that those came, with pass number 0, and are never in a downlink.bin.
REPORTS = (ACCEPTED, REJECTED, PROGRESS, COMPLETED, FAILED, ALIVE, PARAMETERS, SETTING, CFDP, CHALLENGE)
