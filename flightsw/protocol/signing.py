"""Signed telecommands, for a link that anyone can hear and send on.

A signature holds only under the nonce that the unit drew when it started, and only with a counter above the last that
it took. So no command can be used twice, and the unit needs neither a clock nor a disk to tell.
"""

from __future__ import annotations

import os

from flightsw.base.hashing import blake2b, compare_digest
from flightsw.protocol import ccsds
from flightsw.protocol.reports import Failure, refuse_unless

NONCE_BYTES, TAG_BYTES, _COUNTER_BYTES = 16, 16, 8
SIGNATURE_BYTES = _COUNTER_BYTES + TAG_BYTES


def sign(packet: bytes, key: bytes, nonce: bytes, counter: int) -> bytes:
    counted = packet + counter.to_bytes(_COUNTER_BYTES, "big")
    return counted + _tag(counted, key, nonce, b"command")


def challenge(frame: bytes, key: bytes, nonce: bytes, counter: int) -> bytes:
    """Returns the nonce, and proof that the unit gave it and its counter in answer to that frame."""
    return nonce + _tag(frame + counter.to_bytes(_COUNTER_BYTES, "big"), key, nonce, b"challenge")


def packet_in(frame: bytes) -> bytes | None:
    """Returns the intact telecommand with which a frame starts, signed or not. Anything else is noise or an echo."""
    packet = frame[: ccsds.packet_bytes(frame)]
    whole = len(packet) == ccsds.packet_bytes(frame) and len(frame) - len(packet) in (0, SIGNATURE_BYTES)
    return packet if whole and packet[0] >> 4 == 1 and not ccsds.crc16(packet) else None


class Verifier:
    def __init__(self, key: bytes) -> None:
        self.counter, self._key, self._nonce = 0, key, os.urandom(NONCE_BYTES)

    def check(self, frame: bytes) -> None:
        """Refuses a frame unless it is signed and new."""
        counted, counter = frame[:-TAG_BYTES], int.from_bytes(frame[-SIGNATURE_BYTES:-TAG_BYTES], "big")
        signed = compare_digest(frame[-TAG_BYTES:], _tag(counted, self._key, self._nonce, b"command"))
        refuse_unless(signed, Failure.UNAUTHENTICATED, "it is not signed with the unit's key and nonce")
        refuse_unless(counter > self.counter, Failure.REPLAYED, "the unit has already had this telecommand")
        self.counter = counter

    def challenge(self, frame: bytes) -> bytes:
        return challenge(frame, self._key, self._nonce, self.counter)


def _tag(data: bytes, key: bytes, nonce: bytes, purpose: bytes) -> bytes:
    return blake2b(data, digest_size=TAG_BYTES, key=key, salt=nonce, person=purpose).digest()
