"""A connection to a unit: telecommands with their acknowledgements, and the files of its runs."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from flightsw import telecommands
from flightsw.base.errors import InputError, require
from flightsw.base.schema import check_version, parse_json
from flightsw.bench.link import MAX_PAYLOAD_BYTES, Channel, Frame, LinkError, parse_address, read_key
from flightsw.bench.outbox import FILES, FORMAT_VERSION, OUTCOME
from flightsw.bench.sources import MAX_HELD_BYTES
from flightsw.executive.run_folder import DOWNLINK, JOURNAL, SUMMARY, TRACE, clear_spool, remove_ground_products
from flightsw.protocol import ccsds, packets, reports
from flightsw.protocol.reports import Failure, RefusalError
from flightsw.telecommands import Arguments, SetParameter, Telecommand

CONNECT_TIMEOUT_S = 10.0
REPLY_TIMEOUT_S = 60.0
#: A fetch or an upload whose link has dropped keeps trying for this long.
RECONNECT_S = 10.0
_RETRY_S = 0.2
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
        kind, end = _REPORTS[packet.service, packet.subtype], offset + ccsds.OVERHEAD_BYTES + len(packet.body)
        fields = np.frombuffer(packet.body, kind.dtype, 1)[0]
        found.append(Report(kind, fields, packet.body[kind.dtype.itemsize :], data[offset:end]))
        offset = end
    return found


def refusal(code: Failure, reason: str) -> RefusalError:
    return RefusalError(code, f"{reason} (failure code {code:d}, {code.name.lower()})")


def _accepted(answers: list[Report]) -> list[Report]:
    for answer in answers:
        if answer.kind in (reports.REJECTED, reports.FAILED):
            raise refusal(Failure(answer.fields["failure_code"]), f"the unit refused: {answer.text}")
    return answers


class Client:
    """A refusal raises InputError with the unit's reason. `greeting` is the unit's status on connecting."""

    def __init__(self, address: str, key: bytes | None = None) -> None:
        """With no `key`, it uses the user's own."""
        self.address, self.key = address, read_key(None) if key is None else key
        self.received = False  # `collect` has begun to write
        self._connect()

    def _connect(self) -> None:
        host, port = parse_address(self.address)
        try:
            connection = socket.create_connection((host, port), CONNECT_TIMEOUT_S)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise LinkError(f"no unit answers at {self.address} ({cause}); start one with `flightsw serve`") from None
        self.channel = Channel(connection, CONNECT_TIMEOUT_S)
        try:
            self.channel.greet(self.key)
            self.channel.timeout_s = REPLY_TIMEOUT_S
            self.greeting = self._request("status")
        except InputError as error:
            self.close()
            hint = "; do both ends have the same key?" if self.key and self.channel.sent else ""
            raise type(error)(f"{self.address}: {error}{hint}") from None

    def close(self) -> None:
        self.channel.connection.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reconnect(self, advice: str) -> None:
        """Connects again after a drop. If the unit does not come back, the error ends with `advice`."""
        deadline = time.monotonic() + RECONNECT_S
        while True:
            self.close()
            time.sleep(_RETRY_S)
            try:
                self._connect()
                return
            except LinkError as error:
                if time.monotonic() > deadline:
                    raise LinkError(f"{error}. {advice}") from None

    def command(self, kind: tuple[int, int], arguments: Arguments = None) -> list[packets.Kind]:
        """Sends a telecommand, and returns the kinds of report that acknowledge it."""
        return [report.kind for report in self.ask(kind, arguments)]

    def ask(
        self, kind: tuple[int, int], arguments: Arguments = None, say: Callable[[str], object] = lambda _: None
    ) -> list[Report]:
        """Sends a telecommand, and returns its reports once it is complete. `say` is told of its progress."""
        self._send(kind, arguments)
        answers: list[Report] = []
        while not answers or answers[-1].kind is reports.PROGRESS:
            answers += _accepted(read_reports(self.expect(Frame.REPORTS)[1]))
            require(answers, "the unit did not acknowledge the telecommand")
            if answers[-1].kind is reports.PROGRESS and answers[-1].items:
                say(answers[-1].text)
        require(answers[-1].kind is reports.COMPLETED, "the unit did not acknowledge the telecommand")
        return [answer for answer in answers if answer.kind is not reports.PROGRESS]

    def exchange(self, pdus: Sequence[bytes]) -> list[bytes]:
        """Sends CFDP PDUs without waiting between them, and returns those that answer them."""
        for pdu in pdus:
            self._send(telecommands.CFDP, pdu)
        answers = read_reports(b"".join(self.expect(Frame.REPORTS)[1] for _ in pdus))
        return [answer.items for answer in _accepted(answers)]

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
        return [self.command(kind, part) for part in telecommands.table_parts(rows)][-1]

    def hold(self, pass_path: Path) -> None:
        """Gives the unit a pass to loop."""
        limit = f"{pass_path} is over the limit of {MAX_HELD_BYTES >> 20} MiB for a held pass"
        require(pass_path.stat().st_size <= MAX_HELD_BYTES, limit)
        self._request("hold")
        with pass_path.open("rb") as file:
            while data := file.read(MAX_PAYLOAD_BYTES):
                self.channel.send(Frame.DATA, data)
        self.channel.send(Frame.END)
        self.expect(Frame.REPLY)

    def collect(self, run: str, out: Path, on_packets: Callable[[bytes], object] = lambda _: None) -> dict[str, Any]:
        """Follows a run to its end, saves its files and returns its outcome.

        An earlier run in `out` stays until the first bytes come. The unit forgets the run once they are all on disk.
        """
        parts = ((name, data) for name in FILES if name != OUTCOME for data in self._fetch(run, name))
        with contextlib.ExitStack() as stack:
            files: dict[str, BinaryIO] = {}
            for name, data in parts:
                if name == DOWNLINK:
                    on_packets(data)
                if not files:
                    _clear(out)
                    self.received = True
                if name not in files:
                    (out / name).parent.mkdir(exist_ok=True)
                    files[name] = stack.enter_context((out / name).open("wb"))
                files[name].write(data)
                files[name].flush()
            for file in files.values():
                os.fsync(file.fileno())
            acknowledged = files[DOWNLINK].tell() if DOWNLINK in files else 0
        text = b"".join(self._fetch(run, OUTCOME))
        require(text, "the unit could not record how the pass ended; is its disk full?")
        outcome = parse_json(text, "the unit's outcome")
        check_version(outcome.get("format_version"), FORMAT_VERSION, "the unit's outcome")
        self._request("release", run=run, offset=acknowledged)
        return outcome

    def expect(self, *kinds: Frame) -> tuple[Frame, bytes]:
        kind, payload = self.channel.receive()
        if kind == Frame.REFUSED:
            raise InputError(f"the unit refused: {payload.decode(errors='replace')}")
        if kind not in kinds:
            raise LinkError(f"the unit sent a {kind.name} frame out of turn")
        return kind, payload

    def _send(self, kind: tuple[int, int], arguments: Arguments) -> None:
        command = Telecommand(self.greeting["command_apid"], kind, arguments)
        self.channel.send(Frame.TELECOMMAND, telecommands.encode_telecommand(command, self.channel.sent))

    def _request(self, name: str, **fields: object) -> dict[str, Any]:
        self.channel.send_json(Frame.REQUEST, {"name": name, **fields})
        return parse_json(self.expect(Frame.REPLY)[1], "the unit's reply")

    def _fetch(self, run: str, name: str) -> Iterator[bytes]:
        offset = 0
        while True:
            try:
                self.channel.send_json(Frame.REQUEST, {"name": "fetch", "run": run, "file": name, "offset": offset})
                kind, data = self.expect(Frame.DATA, Frame.END)
            except LinkError:
                self.reconnect("The unit keeps the run's packets for `flightsw-ground command fetch`")
                continue
            if kind == Frame.END:
                return
            offset += len(data)
            if data:
                yield data


def _clear(out: Path) -> None:
    clear_spool(out)
    remove_ground_products(out)
    for name in (DOWNLINK, SUMMARY, TRACE, JOURNAL):
        (out / name).unlink(missing_ok=True)
