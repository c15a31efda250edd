"""Sends one file by CFDP, class 2. cfdp-py is the sender, driven in rounds that end with a Prompt or the EOF."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cfdppy import CfdpState, CfdpUserBase, PutRequest
from cfdppy.exceptions import PduIgnoredForSource
from cfdppy.handler.source import SourceHandler
from cfdppy.mib import (
    CheckTimerProvider,
    DefaultFaultHandlerBase,
    IndicationConfig,
    LocalEntityConfig,
    RemoteEntityConfig,
    RemoteEntityConfigTable,
)
from spacepackets.cfdp import ChecksumType, ConditionCode, TransmissionMode
from spacepackets.cfdp.pdu import EofPdu, FileDataPdu, FinishedPdu, NakPdu, PduFactory
from spacepackets.cfdp.pdu.prompt import ResponseRequired
from spacepackets.seqcount import SeqCountProvider
from spacepackets.util import ByteFieldU8

from flightsw.base.errors import InputError, require

#: Carries PDUs to the unit, and returns those that answer them. It may lose, repeat or reorder either.
Exchange = Callable[[Sequence[bytes]], Sequence[bytes]]
#: Is told the bytes that the unit has, and the file's size.
Progress = Callable[[int, int], object]
GROUND_ENTITY, UNIT_ENTITY = 1, 2
_ROUND_BYTES = 48 << 10  # little enough to sit in a socket's buffers
_MAX_IDLE_ROUNDS = 3000
_NEVER_S = 1e6  # the rounds repeat the EOF, so cfdp-py's timer need not


def send_file(path: Path, name: str, exchange: Exchange, max_pdu_bytes: int, progress: Progress) -> None:
    """The transaction's number comes from the name and the content, so a second attempt goes on from the first."""
    number = int.from_bytes(hashlib.sha256(name.encode(errors="replace") + path.read_bytes()).digest()[:4], "big")
    _Transaction(path, name, number, max_pdu_bytes, progress).run(exchange)


def _unheard(base: type) -> Any:
    """An instance of one of cfdp-py's interfaces that does nothing. The PDUs themselves tell us all that it would."""
    return type(base.__name__, (base,), dict.fromkeys(base.__abstractmethods__, lambda *_, **__: None))()  # type: ignore[attr-defined]


class _Transaction:
    def __init__(self, path: Path, name: str, number: int, max_pdu_bytes: int, progress: Progress) -> None:
        unit, numbers = ByteFieldU8(UNIT_ENTITY), SeqCountProvider(32)
        numbers.count = number
        remote = RemoteEntityConfig(
            unit,
            max_file_segment_len=None,
            max_packet_len=max_pdu_bytes,
            closure_requested=False,
            crc_on_transmission=False,  # the telecommand has one
            default_transmission_mode=TransmissionMode.ACKNOWLEDGED,
            crc_type=ChecksumType.CRC_32,
            positive_ack_timer_interval_seconds=_NEVER_S,
        )
        local = LocalEntityConfig(ByteFieldU8(GROUND_ENTITY), IndicationConfig(), _unheard(DefaultFaultHandlerBase))
        remotes = RemoteEntityConfigTable([remote])
        self._sender = SourceHandler(local, _unheard(CfdpUserBase), remotes, _unheard(CheckTimerProvider), numbers)
        self._sender.user.vfs = _OneFile(path)
        self._sender.put_request(PutRequest(unit, Path("upload"), Path(name), None, None))
        self._size_bytes, self._progress = path.stat().st_size, progress
        self._per_round = max(_ROUND_BYTES // max_pdu_bytes, 1)
        self._outgoing: collections.deque[Any] = collections.deque()
        self._end: EofPdu | None = None
        self._heard, self._received_bytes = False, 0

    def run(self, exchange: Exchange) -> None:
        idle_rounds = 0
        self._step()
        while self._sender.state != CfdpState.IDLE:
            before, pdus = self._received_bytes, self._next_round()
            answers = [PduFactory.from_raw(answer) for answer in dict.fromkeys(exchange(pdus))]
            for answer in answers:
                self._take(answer)
            self._count([answer for answer in answers if isinstance(answer, NakPdu)])
            idle_rounds = 0 if self._received_bytes > before else idle_rounds + 1
            require(idle_rounds < _MAX_IDLE_ROUNDS, "the upload has stalled; send it again to go on")
        exchange([bytes(pdu.pack()) for pdu in self._outgoing if not isinstance(pdu, FileDataPdu)])
        self._progress(self._size_bytes, self._size_bytes)

    def _next_round(self) -> list[bytes]:
        """No data goes until the unit has said what it already has."""
        while self._heard and len(self._outgoing) < self._per_round and self._step():
            pass
        pdus = [self._outgoing.popleft() for _ in range(min(len(self._outgoing), self._per_round))]
        ends = [pdu for pdu in pdus if isinstance(pdu, EofPdu)]
        self._end = ends[0] if ends else self._end
        if not (self._outgoing or ends):  # an EOF draws the same answer, and serves a unit that has forgotten it
            pdus.append(self._end or self._sender.create_prompt_pdu(ResponseRequired.NAK))
        return [bytes(pdu.pack()) for pdu in pdus]

    def _take(self, answer: Any) -> None:
        if self._sender.state == CfdpState.IDLE:
            return
        if isinstance(answer, FinishedPdu) and answer.condition_code != ConditionCode.NO_ERROR:
            raise InputError(f"the unit refused the upload: {answer.condition_code.name.lower()}")
        if not (isinstance(answer, NakPdu) and (0, 0) in answer.segment_requests):
            self._heard = True
        if isinstance(answer, NakPdu):
            self._skip_to(answer.end_of_scope)
        with contextlib.suppress(PduIgnoredForSource):  # it has come early or twice
            self._step(answer)

    def _skip_to(self, offset: int) -> None:
        """Passes over what an earlier attempt sent. The unit asks for whatever part of that it lacks."""
        while self._sender.progress < offset and self._step():
            if isinstance(self._outgoing[-1], FileDataPdu) and self._sender.progress <= offset:
                self._outgoing.pop()

    def _count(self, naks: list[NakPdu]) -> None:
        had = sum(nak.end_of_scope - nak.start_of_scope - sum(b - a for a, b in nak.segment_requests) for nak in naks)
        if self._size_bytes > had > self._received_bytes:
            self._received_bytes = had
            self._progress(had, self._size_bytes)

    def _step(self, answer: Any = None) -> bool:
        """Runs the sender once, and returns whether it had anything to send."""
        self._sender.state_machine(answer)
        before = len(self._outgoing)
        self._outgoing.extend(holder.pdu for holder in iter(self._sender.get_next_packet, None))
        return len(self._outgoing) > before


class _OneFile:
    """The sender's filestore. It reads the file once, and keeps the ground's paths out of the metadata."""

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        self._checksum = zlib.crc32(self._data).to_bytes(4, "big")

    def file_exists(self, _: Path) -> bool:
        return True

    def file_size(self, _: Path) -> int:
        return len(self._data)

    def read_data(self, file: Path, offset: int, read_len: int) -> bytes:
        return self._data[offset : offset + read_len]

    def calculate_checksum(self, **_: object) -> bytes:
        return self._checksum
