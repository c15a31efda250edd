"""A connection to a unit over the bench link: telecommands with their acknowledgements, and the files of its runs."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from flightsw import telecommands
from flightsw.base.errors import InputError, require
from flightsw.base.schema import check_version, parse_json
from flightsw.bench.link import MAX_PAYLOAD_BYTES, Channel, Frame, LinkError, parse_address, read_key
from flightsw.bench.outbox import FILES, FORMAT_VERSION, OUTCOME
from flightsw.bench.sources import MAX_HELD_BYTES
from flightsw.executive.run_folder import DOWNLINK, JOURNAL, SUMMARY, TRACE, clear_spool, remove_ground_products
from flightsw.protocol import reports
from flightsw.telecommands import Arguments, Telecommand
from ground_tools.bench.commander import Commander, Report, accepted, read_reports

CONNECT_TIMEOUT_S = 10.0
REPLY_TIMEOUT_S = 60.0
#: A fetch or an upload whose link has dropped keeps trying for this long.
RECONNECT_S = 10.0
_RETRY_S = 0.2


class Client(Commander):
    """`greeting` is the unit's status on connecting."""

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
            self.max_packet_bytes = self.greeting["max_packet_bytes"]
        except InputError as error:
            self.close()
            hint = "; do both ends have the same key?" if self.channel.sent else ""
            raise type(error)(f"{self.address}: {error}{hint}") from None

    def close(self) -> None:
        self.channel.connection.close()

    def reconnect(self, advice: str) -> None:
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

    def ask(
        self, kind: tuple[int, int], arguments: Arguments = None, say: Callable[[str], object] = lambda _: None
    ) -> list[Report]:
        self._send(kind, arguments)
        answers: list[Report] = []
        while not answers or answers[-1].kind is reports.PROGRESS:
            answers += accepted(read_reports(self.expect(Frame.REPORTS)[1]))
            require(answers, "the unit did not acknowledge the telecommand")
            if answers[-1].kind is reports.PROGRESS and answers[-1].items:
                say(answers[-1].text)
        require(answers[-1].kind is reports.COMPLETED, "the unit did not acknowledge the telecommand")
        return [answer for answer in answers if answer.kind is not reports.PROGRESS]

    def exchange(self, pdus: Sequence[bytes]) -> list[bytes]:
        for pdu in pdus:
            self._send(telecommands.CFDP, pdu)
        answers = read_reports(b"".join(self.expect(Frame.REPORTS)[1] for _ in pdus)) if pdus else self.unasked()
        return [answer.items for answer in accepted(answers)]

    def forward(self, packet: bytes) -> Iterator[Report]:
        self.channel.send(Frame.TELECOMMAND, packet)
        while answers := read_reports(self.expect(Frame.REPORTS)[1]):
            yield from answers
            if answers[-1].kind is not reports.PROGRESS:
                return

    def unasked(self) -> list[Report]:
        self.channel.send_json(Frame.REQUEST, {"name": "reports"})
        return read_reports(self.expect(Frame.REPORTS)[1])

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
                    files[DOWNLINK] = stack.enter_context((out / DOWNLINK).open("wb"))  # even if all is still on board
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
