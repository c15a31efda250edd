"""Telecommands and the reports that answer them, whatever link carries them."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from flightsw import telecommands
from flightsw.protocol import ccsds, packets, reports
from flightsw.protocol.reports import Failure, RefusalError
from flightsw.telecommands import Arguments, SetParameter

_REPORTS = {(kind.service, kind.subtype): kind for kind in reports.REPORTS}


class Report(NamedTuple):
    kind: packets.Kind
    fields: np.void
    items: bytes
    packet: bytes

    @property
    def text(self) -> str:
        """Its items, made safe to show on a terminal."""
        return "".join(each if each.isprintable() else "?" for each in self.items.decode(errors="replace"))


def read_reports(data: bytes) -> list[Report]:
    found, offset = [], 0
    while packet := ccsds.decode(data, offset):
        kind, end = _REPORTS.get((packet.service, packet.subtype)), offset + ccsds.OVERHEAD_BYTES + len(packet.body)
        if kind and len(packet.body) >= kind.dtype.itemsize:
            fields = np.frombuffer(packet.body, kind.dtype, 1)[0]
            found.append(Report(kind, fields, packet.body[kind.dtype.itemsize :], data[offset:end]))
        offset = end
    return found


def refusal(code: Failure, reason: str) -> RefusalError:
    return RefusalError(code, f"{reason} (failure code {code:d}, {code.name.lower()})")


def accepted(answers: list[Report]) -> list[Report]:
    for answer in answers:
        if answer.kind in (reports.REJECTED, reports.FAILED):
            raise refusal(Failure(answer.fields["failure_code"]), f"the unit refused: {answer.text}")
    return answers


class Commander(abc.ABC):
    """A refusal raises RefusalError with the unit's reason, and a link that fails raises LinkError."""

    #: The longest telecommands that carry part of an upload, and part of a table.
    max_packet_bytes, table_packet_bytes = 0, 1 << 16

    @abc.abstractmethod
    def ask(
        self, kind: tuple[int, int], arguments: Arguments = None, say: Callable[[str], object] = lambda _: None
    ) -> list[Report]:
        """Sends a telecommand, and returns its reports once it is complete. `say` is told of its progress."""

    @abc.abstractmethod
    def exchange(self, pdus: Sequence[bytes]) -> list[bytes]:
        """Sends CFDP PDUs without waiting between them, and returns those that answer them.

        With none to send, it returns those that the unit's timers have made due.
        """

    @abc.abstractmethod
    def forward(self, packet: bytes) -> Iterator[Report]:
        """Sends another program's telecommand. Its reports are yielded here, or else come from `unasked`."""

    @abc.abstractmethod
    def unasked(self) -> list[Report]:
        """Returns the reports that no call has been waiting for."""

    @abc.abstractmethod
    def reconnect(self, advice: str) -> None:
        """Connects again after a drop. If the unit does not come back, the error ends with `advice`."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def command(self, kind: tuple[int, int], arguments: Arguments = None) -> list[packets.Kind]:
        """Sends a telecommand, and returns the kinds of report that acknowledge it."""
        return [report.kind for report in self.ask(kind, arguments)]

    def set_threshold(self, name: str, value: float, keep: bool = False) -> list[packets.Kind]:
        kind = telecommands.KEEP_PARAMETER if keep else telecommands.SET_PARAMETER
        return self.command(kind, SetParameter(telecommands.parameter_id(name), value))

    def load_contacts(self, rows: Sequence[tuple[float, ...]], keep: bool = False) -> list[packets.Kind]:
        if not keep and all(len(row) == 2 for row in rows):
            return self.load_table(telecommands.LOAD_CONTACTS, rows)
        kind = telecommands.KEEP_CONTACTS if keep else telecommands.LOAD_RATED_CONTACTS
        return self.load_table(kind, [(*row, 0)[:3] for row in rows])

    def load_hot_spots(self, rows: Sequence[tuple[float, ...]], keep: bool = False) -> list[packets.Kind]:
        """Sends the rows in order of latitude, which spares the unit a sorted copy."""
        return self.load_table(telecommands.KEEP_HOT_SPOTS if keep else telecommands.LOAD_HOT_SPOTS, sorted(rows))

    def load_table(self, kind: tuple[int, int], rows: Sequence[tuple[float, ...]]) -> list[packets.Kind]:
        return [self.command(kind, part) for part in telecommands.table_parts(rows, self.table_packet_bytes)][-1]
