"""The packets that answer telecommands."""

from __future__ import annotations

from flightsw.protocol.packets import (
    COUNT,
    IDENTITY,
    Field,
    Kind,
    Priority,
)

_REQUEST = (
    Field("request_id", "u4", about="the first four bytes of the telecommand"),
    *IDENTITY,
)
_FAILURE, _REASON = (*_REQUEST, COUNT), (Field("byte", "u1", about="of the reason, in UTF-8"),)
ACCEPTED = Kind("accepted", 1, 1, Priority.LINK, "A telecommand is intact and well formed.", _REQUEST)
REJECTED = Kind("rejected", 1, 2, Priority.LINK, "A telecommand is damaged or unknown.", _FAILURE, _REASON)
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
#: Answers to telecommands. They return on the bench link at once, with pass number 0, and are never in a downlink.
REPORTS = (ACCEPTED, REJECTED, COMPLETED, FAILED, ALIVE, PARAMETERS)
