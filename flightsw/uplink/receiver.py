"""The receiving end of CFDP, class 2.

It has no timers, so the end of a contact costs nothing. It speaks only in answer: to an EOF or a Prompt it says what is
missing, or how the transfer finished.
"""

from __future__ import annotations

import contextlib
import threading
from typing import NamedTuple

from flightsw.base.errors import InputError
from flightsw.protocol import cfdp
from flightsw.protocol.cfdp import Condition, Header
from flightsw.protocol.reports import Failure, RefusalError
from flightsw.uplink.staging import Staging, check_name_and_size, require_disk
from flightsw.uplink.transfer import Transfer

#: One more transfer than this displaces the one that has been idle longest.
MAX_TRANSFERS = 4
_DISK_CHECK_BYTES = 256 << 10  # passes may fill the disk while a transfer waits, so it is looked at this often
_MAX_NAKS = 16  # in one answer


class Answer(NamedTuple):
    pdus: list[bytes]
    refusal: RefusalError | None = None


class _FaultError(RefusalError):
    def __init__(self, condition: Condition, code: Failure, reason: str) -> None:
        super().__init__(code, reason)
        self.condition = condition


class Receiver:
    def __init__(self, staging: Staging) -> None:
        self._staging, self._folder = staging, staging.folder / "partial"
        self._transfers: dict[str, Transfer] = {}  # the most recently used is last
        self._verdict: tuple[str, Answer] | None = None  # of the last to finish, until the sender acknowledges it
        self._lock = threading.Lock()
        for path in sorted(self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns):
            with contextlib.suppress(InputError, OSError):
                self._transfers[path.stem] = Transfer.load(path)
        for path in self._folder.glob("*"):
            if path.stem not in self._transfers:
                path.unlink()

    def progress(self) -> list[dict[str, object]]:
        with self._lock:
            return [
                {"name": each.record.name, "bytes": each.record.size_bytes, "received_bytes": each.received_bytes}
                for each in self._transfers.values()
            ]

    def receive(self, pdu: bytes, max_pdu_bytes: int) -> Answer:
        """Takes one PDU. One that is malformed raises InputError and changes nothing."""
        header, body = cfdp.parse_pdu(pdu)
        acks = [cfdp.eof_ack(header, body.condition)] if isinstance(body, cfdp.EndOfFile) else []
        with self._lock:
            try:
                answer = self._take(header, body, max_pdu_bytes)
            except RefusalError as error:
                answer = self._finish(header, error)
            except OSError as error:
                answer = self._finish(header, RefusalError(Failure.DISK, f"the unit's disk failed: {error.strerror}"))
            if answer is None:  # with no acknowledgement, the sender will repeat its EOF
                return Answer([cfdp.nak(header, (0, 0), [(0, 0)])])
        return Answer(acks + answer.pdus, answer.refusal)

    def _take(self, header: Header, body: cfdp.Body, max_pdu_bytes: int) -> Answer | None:
        """Returns None if the transfer's metadata must be asked for."""
        name, asks = header.transaction, isinstance(body, (cfdp.EndOfFile, cfdp.Prompt))
        if isinstance(body, cfdp.Metadata):
            self._begin(header, body)
            return Answer([])
        if isinstance(body, cfdp.EndOfFile) and body.condition:
            self._discard(name)
            return Answer([])
        if self._verdict and self._verdict[0] == name:
            answer = self._verdict[1]
            self._verdict = None if isinstance(body, cfdp.FinishedAck) else self._verdict
            return answer if asks else Answer([])
        if name not in self._transfers:
            return None if asks else Answer([])
        transfer = self._transfers[name] = self._transfers.pop(name)
        self._add(transfer, body)
        if transfer.whole:
            return self._complete(header, transfer)
        if not asks:
            return Answer([])
        transfer.flush()
        if isinstance(body, cfdp.Prompt) and body.keep_alive:
            return Answer([cfdp.keep_alive(header, transfer.reach)])
        return Answer(_naks(header, transfer, max_pdu_bytes))

    def _begin(self, header: Header, metadata: cfdp.Metadata) -> None:
        self._verdict, known = None, self._transfers.get(header.transaction)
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

    def _add(self, transfer: Transfer, body: cfdp.Body) -> None:
        if isinstance(body, cfdp.FileData):
            end = body.offset + len(body.data)
            _check_size(end <= transfer.record.size_bytes)
            if end // _DISK_CHECK_BYTES != transfer.reach // _DISK_CHECK_BYTES:
                require_disk(self._folder, len(body.data))
            transfer.write(body.offset, body.data)
        elif isinstance(body, cfdp.EndOfFile):
            _check_size(body.size_bytes == transfer.record.size_bytes)
            transfer.end(body.checksum)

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
        self._verdict = header.transaction, Answer([cfdp.finished(header, condition)], refusal)
        return self._verdict[1]

    def _discard(self, name: str) -> None:
        if name in self._transfers:
            self._transfers.pop(name).discard()


def _check_size(holds: bool) -> None:
    if not holds:
        raise _FaultError(Condition.FILE_SIZE_ERROR, Failure.CORRUPT, "the file is not of the size announced")


def _naks(header: Header, transfer: Transfer, max_pdu_bytes: int) -> list[bytes]:
    """The gaps, in as many PDUs as they need. Their scopes follow on from each other."""
    end, gaps = transfer.gaps()
    each = (max_pdu_bytes - cfdp.MAX_OVERHEAD_BYTES) // (16 if header.large_file else 8) - 1
    groups = [gaps[first : first + each] for first in range(0, len(gaps) or 1, each)]
    edges = [0, *(group[0][0] for group in groups[1:]), end]
    return [cfdp.nak(header, (edges[n], edges[n + 1]), group) for n, group in enumerate(groups[:_MAX_NAKS])]
