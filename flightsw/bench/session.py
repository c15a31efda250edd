"""One connection to the unit: each telecommand or request is answered before the next is read."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from flightsw import telecommands
from flightsw.base.errors import InputError, require
from flightsw.base.schema import build, parse_json
from flightsw.bench.link import Channel, Frame, LinkError
from flightsw.bench.unit import PassRequest, Unit
from flightsw.protocol import ccsds, packets, reports
from flightsw.protocol.reports import Failure, RefusalError, refuse_unless
from flightsw.telecommands import SetParameter, SetThreshold, Start, TablePart, Telecommand

#: A fetch waits this long for new packets, and looks this often.
FETCH_WAIT_S, FETCH_POLL_S = 1.0, 0.01
_report_numbers = itertools.count()


@dataclass(frozen=True)
class Request:
    name: Literal["status", "hold", "fetch", "release"]
    run: str = ""
    file: str = ""
    offset: int = 0  # the bytes that the bench already has


def parse_request(data: bytes) -> Request:
    return build(Request, parse_json(data, "the request"), "the request")


def _failure_code(error: Exception) -> Failure:
    if isinstance(error, RefusalError):
        return error.code
    return Failure.DISK if isinstance(error, OSError) else Failure.MALFORMED


class Session:
    def __init__(self, unit: Unit, channel: Channel) -> None:
        self._unit, self._channel = unit, channel
        self._tables: dict[tuple[int, int], list[tuple[float, ...]]] = {}  # those partly loaded
        self._admitted: PassRequest | None = None

    def serve(self) -> None:
        """Until the link fails or a live pass, which takes the connection over, ends."""
        while not (self._admitted and self._admitted.feed):
            kind, payload = self._channel.receive()
            try:
                if kind == Frame.TELECOMMAND:
                    self._telecommand(payload)
                elif kind == Frame.REQUEST:
                    self._request(parse_request(payload))
                else:
                    raise LinkError(f"a {kind.name} frame came unasked")
            except LinkError:
                raise
            except (InputError, OSError) as error:
                self._channel.send(Frame.REFUSED, str(error).encode(errors="replace"))

    def _request(self, request: Request) -> None:
        unit = self._unit
        if request.name == "fetch":
            self._fetch(request)
            return
        if request.name == "hold":
            unit.hold(self._channel)
        elif request.name == "release":
            require(not self._flying(request.run), f"run {request.run} is still in flight")
            unit.outbox.release(request.run, request.offset)
        self._channel.send_json(Frame.REPLY, unit.status() if request.name == "status" else {})

    def _fetch(self, request: Request) -> None:
        deadline = time.monotonic() + FETCH_WAIT_S
        while True:
            flying = self._flying(request.run)
            data = self._unit.outbox.read(request.run, request.file, request.offset)
            if data or not flying or time.monotonic() > deadline:
                self._channel.send(Frame.DATA if data or flying else Frame.END, data)
                return
            time.sleep(FETCH_POLL_S)

    def _flying(self, run: str) -> bool:
        flying = self._unit.request
        return flying is not None and flying.start.run == run

    def _telecommand(self, packet: bytes) -> None:
        request_id, self._admitted = int.from_bytes(packet[:4], "big"), None
        answers, failure = b"", reports.REJECTED
        try:
            command = telecommands.parse_telecommand(packet)
            apid = self._unit.payload.profile.link.apids["link"]
            refuse_unless(
                command.apid == apid,
                Failure.WRONG_APID,
                f"the unit takes telecommands on APID {apid}, not {command.apid}",
            )
            answers, failure = self._report(reports.ACCEPTED, request_id=request_id), reports.FAILED
            answers += self._execute(command)
            answers += self._report(reports.COMPLETED, request_id=request_id)
        except (InputError, OSError) as error:
            reason = [(byte,) for byte in str(error).encode(errors="replace")]
            answers += self._report(failure, reason, request_id=request_id, failure_code=_failure_code(error))
        try:
            self._channel.send(Frame.REPORTS, answers)
        finally:
            if self._admitted:
                self._unit.launch(self._admitted)
                if self._admitted.feed:
                    self._admitted.done.wait()

    def _execute(self, command: Telecommand) -> bytes:
        arguments = command.arguments
        if command.kind == telecommands.PING:
            return self._report(reports.ALIVE)
        if isinstance(arguments, SetParameter):
            self._set_threshold(arguments)
            return self._report(reports.PARAMETERS, [tuple(arguments)])
        if isinstance(arguments, Start):
            self._admitted = self._unit.admit(arguments, self._channel)
        elif isinstance(arguments, TablePart):
            self._load(command.kind, arguments)
        else:
            refuse_unless(self._unit.abort(), Failure.WRONG_STATE, "no pass is in flight")
        return b""

    def _set_threshold(self, parameter: SetParameter) -> None:
        thresholds = self._unit.payload.thresholds
        name = {telecommands.parameter_id(name): name for name in thresholds}.get(parameter.parameter_id, "")
        refuse_unless(name, Failure.UNKNOWN_NAME, "the unit's profile has no such threshold")
        low, high = thresholds[name].range or (None, None)
        refuse_unless(
            low is not None, Failure.OUT_OF_RANGE, f"{name} declares no range, so no telecommand can change it"
        )
        refuse_unless(
            thresholds[name].allows(parameter.value),
            Failure.OUT_OF_RANGE,
            f"{name} must be {low} to {high}, not {parameter.value}",
        )
        self._unit.order(SetThreshold(name, parameter.value))

    def _load(self, kind: tuple[int, int], part: TablePart) -> None:
        """A table takes effect only once its last part has come."""
        rows = self._tables.pop(kind, []) if part.first_row else []
        require(part.first_row == len(rows), "a table's parts must come in order, on one connection")
        rows += part.rows
        if len(rows) < part.total_rows:
            self._tables[kind] = rows
        else:
            key = telecommands.TABLES[kind][0]
            self._unit.order(telecommands.read_command({"name": f"load_{key}", key: rows}, f"load_{key}"))

    def _report(self, kind: packets.Kind, items: list[Any] | None = None, **values: int) -> bytes:
        link, number, tail = self._unit.payload.profile.link, next(_report_numbers) & 0xFFFF_FFFF, b""
        values.update(format_version=packets.FORMAT_VERSION, spacecraft_id=link.spacecraft_id, product_number=number)
        if items is not None:
            items = items[: kind.capacity(link.max_packet_bytes)]
            values["count"], tail = len(items), np.array(items, kind.item_dtype).tobytes()
        fields = np.array(tuple(values.get(field.name, 0) for field in kind.fields), kind.dtype)
        time_us = max(time.time_ns() // 1000 - link.epoch_posix_s * 1_000_000, 0)
        return ccsds.encode(link.apids["link"], number, kind.service, kind.subtype, time_us, fields.tobytes() + tail)
