"""One connection to the unit: each telecommand or request is answered before the next is read."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Literal

from flightsw.base.errors import InputError, require
from flightsw.base.schema import build, parse_json
from flightsw.bench.handlers import Handlers
from flightsw.bench.link import Channel, Frame, LinkError
from flightsw.bench.unit import Unit

#: A fetch waits this long for new packets, and looks this often.
FETCH_WAIT_S, FETCH_POLL_S = 1.0, 0.01


@dataclass(frozen=True)
class Request:
    name: Literal["status", "hold", "fetch", "release", "reports"]
    run: str = ""
    file: str = ""
    offset: int = 0  # the bytes that the bench already has


def parse_request(data: bytes) -> Request:
    return build(Request, parse_json(data, "the request"), "the request")


class Session:
    def __init__(self, unit: Unit, channel: Channel) -> None:
        self._unit, self._channel = unit, channel
        self._handlers = Handlers(unit, self._send_reports, channel)

    def serve(self) -> None:
        """Answers frames until the link fails. A live pass takes the connection over, and its end ends the session."""
        while not (self._handlers.admitted and self._handlers.admitted.feed):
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
        if request.name == "reports":
            self._send_reports(self._handlers.unasked())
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

    def _send_reports(self, answers: list[bytes]) -> None:
        self._channel.send(Frame.REPORTS, b"".join(answers))

    def _flying(self, run: str) -> bool:
        flying = self._unit.request
        return flying is not None and flying.run == run

    def _telecommand(self, packet: bytes) -> None:
        handlers = self._handlers
        try:
            self._send_reports(handlers.answer(packet))
        finally:
            if handlers.admitted:
                self._unit.launch(handlers.admitted)
                if handlers.admitted.feed:
                    handlers.admitted.done.wait()
