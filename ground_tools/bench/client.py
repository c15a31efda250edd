"""A connection to a unit: telecommands with their acknowledgements, and the files of its runs."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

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
#: A fetch whose link has dropped keeps trying for this long.
RECONNECT_S = 10.0
_REPORTS = {(kind.service, kind.subtype): kind for kind in reports.REPORTS}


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

    def command(self, kind: tuple[int, int], arguments: Arguments = None) -> list[packets.Kind]:
        """Sends a telecommand, and returns the reports that acknowledge it."""
        command = Telecommand(self.greeting["command_apid"], kind, arguments)
        self.channel.send(Frame.TELECOMMAND, telecommands.encode_telecommand(command, self.channel.sent))
        data, offset, answers = self.expect(Frame.REPORTS)[1], 0, []
        while packet := ccsds.decode(data, offset):
            offset += ccsds.OVERHEAD_BYTES + len(packet.body)
            answers.append(report := _REPORTS[packet.service, packet.subtype])
            if report in (reports.REJECTED, reports.FAILED):
                code = Failure(np.frombuffer(packet.body, report.dtype, 1)["failure_code"][0])
                reason = packet.body[report.dtype.itemsize :].decode(errors="replace")
                raise RefusalError(code, f"the unit refused: {reason} (failure code {code:d}, {code.name.lower()})")
        require(reports.COMPLETED in answers, "the unit did not acknowledge the telecommand")
        return answers

    def set_threshold(self, name: str, value: float) -> list[packets.Kind]:
        return self.command(telecommands.SET_PARAMETER, SetParameter(telecommands.parameter_id(name), value))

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
            raise _refusal(payload)
        if kind not in kinds:
            raise LinkError(f"the unit sent a {kind.name} frame out of turn")
        return kind, payload

    def _request(self, name: str, **fields: object) -> dict[str, Any]:
        self.channel.send_json(Frame.REQUEST, {"name": name, **fields})
        return parse_json(self.expect(Frame.REPLY)[1], "the unit's reply")

    def _fetch(self, run: str, name: str) -> Iterator[bytes]:
        offset, deadline = 0, None
        while True:
            try:
                if deadline:
                    self._connect()
                self.channel.send_json(Frame.REQUEST, {"name": "fetch", "run": run, "file": name, "offset": offset})
                kind, data = self.expect(Frame.DATA, Frame.END)
            except LinkError as error:
                self.close()
                deadline = deadline or time.monotonic() + RECONNECT_S
                if time.monotonic() > deadline:
                    advice = "The unit keeps the run's packets for `flightsw-ground command fetch`"
                    raise LinkError(f"{error}. {advice}") from None
                time.sleep(0.2)
                continue
            if kind == Frame.END:
                return
            offset, deadline = offset + len(data), None
            if data:
                yield data


def _clear(out: Path) -> None:
    clear_spool(out)
    remove_ground_products(out)
    for name in (DOWNLINK, SUMMARY, TRACE, JOURNAL):
        (out / name).unlink(missing_ok=True)


def _refusal(reason: bytes) -> InputError:
    return InputError(f"the unit refused: {reason.decode(errors='replace')}")
