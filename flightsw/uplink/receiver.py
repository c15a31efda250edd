"""The receiving end of CFDP, class 2.

It answers an EOF or a Prompt with what is missing, or with how the transfer finished. Once it has acknowledged the EOF
the sender only listens, so the receiver's timers repeat its NAK until the file is whole, and its Finished until that is
acknowledged. At their limit they stop, and the transfer waits for the sender's next PDU. So the end of a contact
costs nothing.
"""

from __future__ import annotations

import contextlib
import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

from flightsw.base.errors import InputError
from flightsw.protocol import cfdp
from flightsw.protocol.cfdp import Condition, Header
from flightsw.protocol.reports import Failure, RefusalError
from flightsw.uplink.staging import Staging, check_name_and_size, require_disk
from flightsw.uplink.transfer import Transfer

#: One more transfer than this displaces the one that has been idle longest.
MAX_TRANSFERS = 4
#: A timer repeats its PDU this often with nothing heard.
TIMER_LIMIT = 30
_DISK_CHECK_BYTES = 256 << 10  # passes may fill the disk while a transfer waits, so it is looked at this often
_MAX_NAKS = 16  # in one answer


class Answer(NamedTuple):
    pdus: list[bytes]
    refusal: RefusalError | None = None


class _FaultError(RefusalError):
    def __init__(self, condition: Condition, code: Failure, reason: str) -> None:
        super().__init__(code, reason)
        self.condition = condition


@dataclass
class _Timer:
    """Repeats a NAK or a Finished to a sender that only listens."""

    header: Header
    route: str | None  # by which the sender was last heard; None after a restart
    began_s: float
    expiries: int = 0
    verdict: Answer | None = None  # until the sender acknowledges it
    early_end: bytes | None = None  # an EOF that came before its metadata


class Receiver:
    def __init__(self, staging: Staging) -> None:
        self._staging, self._folder = staging, staging.folder / "partial"
        self._transfers: dict[str, Transfer] = {}  # the most recently used is last
        self._timers: dict[str, _Timer] = {}
        self._lock = threading.Lock()
        for path in sorted(self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns):
            with contextlib.suppress(InputError, OSError):
                self._transfers[path.stem] = transfer = Transfer.load(path)
                if transfer.record.end_pdu:
                    self._timer(cfdp.parse_pdu(transfer.record.end_pdu)[0])
        for path in self._folder.glob("*"):
            if path.stem not in self._transfers:
                path.unlink()

    def progress(self) -> list[dict[str, object]]:
        with self._lock:
            return [
                {"name": each.record.name, "bytes": each.record.size_bytes, "received_bytes": each.received_bytes}
                for each in self._transfers.values()
            ]

    def receive(self, pdu: bytes, max_pdu_bytes: int, route: str = "") -> Answer:
        """Takes one PDU. One that is malformed raises InputError and changes nothing."""
        header, body = cfdp.parse_pdu(pdu)
        acks = [cfdp.eof_ack(header, body.condition)] if isinstance(body, cfdp.EndOfFile) else []
        with self._lock:
            try:
                answer = self._take(header, body, pdu, max_pdu_bytes)
            except RefusalError as error:
                answer = self._finish(header, error)
            except OSError as error:
                answer = self._finish(header, RefusalError(Failure.DISK, f"the unit's disk failed: {error.strerror}"))
            if timer := self._timers.get(header.transaction):
                timer.route, timer.began_s, timer.expiries = route, time.monotonic(), 0
        return Answer(acks + answer.pdus, answer.refusal)

    def due(self, max_pdu_bytes: int, timer_s: float, route: str = "") -> list[bytes]:
        """Returns the PDUs to repeat to the senders on that route, whose timers have run for that long."""
        pdus, now_s = [], time.monotonic()
        with self._lock:
            for name, timer in self._timers.items():
                if timer.route in (route, None) and timer.expiries < TIMER_LIMIT and now_s >= timer.began_s + timer_s:
                    timer.began_s, timer.expiries = now_s, timer.expiries + 1
                    transfer = self._transfers.get(name)
                    pdus += timer.verdict.pdus if timer.verdict else _naks(timer.header, transfer, max_pdu_bytes)
        return pdus

    def _take(self, header: Header, body: cfdp.Body, pdu: bytes, max_pdu_bytes: int) -> Answer:
        name, asks = header.transaction, isinstance(body, (cfdp.EndOfFile, cfdp.Prompt))
        timer = self._timers.get(name)
        if isinstance(body, cfdp.Metadata):
            self._begin(header, body)
            end = timer.early_end if timer else None
            return self._take(header, cfdp.parse_pdu(end)[1], end, max_pdu_bytes) if end else Answer([])
        if isinstance(body, cfdp.EndOfFile) and body.condition:
            self._discard(name)
            return Answer([])
        if timer and timer.verdict:
            if isinstance(body, cfdp.FinishedAck):
                del self._timers[name]
            return timer.verdict if asks else Answer([])
        if name not in self._transfers:
            if isinstance(body, cfdp.EndOfFile):
                self._timer(header).early_end = pdu
            return Answer(_naks(header, None, max_pdu_bytes) if asks else [])
        transfer = self._transfers[name] = self._transfers.pop(name)
        if isinstance(body, cfdp.FileData):
            self._add(transfer, body)
        elif isinstance(body, cfdp.EndOfFile):
            _check_size(body.size_bytes == transfer.record.size_bytes)
            transfer.end(body.checksum, pdu)
            self._timer(header)
        if transfer.whole:
            return self._complete(header, transfer)
        if not asks:
            return Answer([])
        transfer.flush()
        if isinstance(body, cfdp.Prompt) and body.keep_alive:
            return Answer([cfdp.keep_alive(header, transfer.reach)])
        return Answer(_naks(header, transfer, max_pdu_bytes))

    def _timer(self, header: Header) -> _Timer:
        """Starts the transaction's timer afresh."""
        self._timers.pop(header.transaction, None)
        while len(self._timers) >= 2 * MAX_TRANSFERS:
            del self._timers[next(iter(self._timers))]
        return self._timers.setdefault(header.transaction, _Timer(header, None, time.monotonic()))

    def _begin(self, header: Header, metadata: cfdp.Metadata) -> None:
        known = self._transfers.get(header.transaction)
        if known and (known.record.name, known.record.size_bytes, known.record.checksum_type) == metadata[:3]:
            return
        if not header.acknowledged:
            raise _FaultError(Condition.INVALID_TRANSMISSION_MODE, Failure.MALFORMED, "an upload must be of class 2")
        if metadata.checksum_type not in (cfdp.CRC_32, cfdp.MODULAR_CHECKSUM):
            reason = "an upload's checksum must be CRC-32 or modular"
            raise _FaultError(Condition.UNSUPPORTED_CHECKSUM_TYPE, Failure.MALFORMED, reason)
        if metadata.has_filestore_request:
            raise RefusalError(Failure.MALFORMED, "the unit takes no filestore requests")
        check_name_and_size(metadata.name, metadata.size_bytes)
        self._discard(header.transaction)
        self._folder.mkdir(parents=True, exist_ok=True)
        require_disk(self._folder, metadata.size_bytes)
        while len(self._transfers) >= MAX_TRANSFERS:
            self._discard(next(iter(self._transfers)))
        self._transfers[header.transaction] = Transfer.begin(self._folder / header.transaction, metadata)

    def _add(self, transfer: Transfer, body: cfdp.FileData) -> None:
        end = body.offset + len(body.data)
        _check_size(end <= transfer.record.size_bytes)
        if end // _DISK_CHECK_BYTES != transfer.reach // _DISK_CHECK_BYTES:
            require_disk(self._folder, len(body.data))
        transfer.write(body.offset, body.data)

    def _complete(self, header: Header, transfer: Transfer) -> Answer:
        transfer.flush()
        if not transfer.checksum_holds():
            reason = f"{transfer.record.name} fails its checksum"
            raise _FaultError(Condition.FILE_CHECKSUM_FAILURE, Failure.CORRUPT, reason)
        self._staging.admit(transfer.data_path, transfer.record.name)
        return self._finish(header, None)

    def _finish(self, header: Header, refusal: RefusalError | None) -> Answer:
        self._discard(header.transaction)
        condition = getattr(refusal, "condition", Condition.FILESTORE_REJECTION) if refusal else Condition.NO_ERROR
        self._timer(header).verdict = verdict = Answer([cfdp.finished(header, condition)], refusal)
        return verdict

    def _discard(self, name: str) -> None:
        self._timers.pop(name, None)
        if name in self._transfers:
            self._transfers.pop(name).discard()


def _check_size(holds: bool) -> None:
    if not holds:
        raise _FaultError(Condition.FILE_SIZE_ERROR, Failure.CORRUPT, "the file is not of the size announced")


def _naks(header: Header, transfer: Transfer | None, max_pdu_bytes: int) -> list[bytes]:
    """The gaps, in as many PDUs as they need. Their scopes follow on. With no transfer, the metadata."""
    if transfer is None:
        return [cfdp.nak(header, (0, 0), [(0, 0)])]
    end, gaps = transfer.gaps()
    each = (max_pdu_bytes - cfdp.MAX_OVERHEAD_BYTES) // (16 if header.large_file else 8) - 1
    groups = [gaps[first : first + each] for first in range(0, len(gaps) or 1, each)]
    edges = [0, *(group[0][0] for group in groups[1:]), end]
    return [cfdp.nak(header, (edges[n], edges[n + 1]), group) for n, group in enumerate(groups[:_MAX_NAKS])]
