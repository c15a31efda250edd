"""A unit's own link to the ground: its one spool, the transmitter that empties it, and telecommands from a radio."""

from __future__ import annotations

import contextlib
import threading
from pathlib import Path
from typing import Callable, Iterator

from flightsw.base.errors import InputError
from flightsw.bench.handlers import Handlers
from flightsw.bench.unit import Unit, log
from flightsw.downlink.port import FilePort, SerialPort
from flightsw.downlink.schedule import Table
from flightsw.downlink.transmitter import Transmitter
from flightsw.executive.run_folder import DOWNLINK
from flightsw.protocol import kiss, signing
from flightsw.protocol.reports import RefusalError

#: A stranger gets no answer while this many others wait to be sent.
_MOST_ANSWERS_WAITING = 8


@contextlib.contextmanager
def opened_radio(radio: str | None, may_be_missing: bool) -> Iterator[SerialPort | None]:
    if radio is None:
        yield None
        return
    with contextlib.closing(SerialPort(radio, exclusive=True, say=log)) as port:
        yield port.open(may_be_missing)


@contextlib.contextmanager
def on_the_air(unit: Unit, spool: Path, port: SerialPort | None, key: bytes) -> Iterator[Transmitter]:
    """Gives the unit its transmitter. With no port, packets go to downlink.bin in its state folder."""

    def contacts() -> Table | None:
        kept = unit.store.kept.contacts
        return unit.payload.contacts if kept is None else kept

    sink = port or FilePort(unit.outbox.folder / DOWNLINK)
    with Transmitter(sink, spool, lambda: unit.payload.profile.link, contacts) as transmitter:
        unit.transmitter, unit.has_radio = transmitter, port is not None
        ended = threading.Event()
        if port:
            uplink = Uplink(unit, transmitter.answer, lambda: len(transmitter.answers), key)
            threading.Thread(target=_listen, args=(port, uplink, ended), name="uplink", daemon=True).start()
        try:
            yield transmitter
        finally:
            ended.set()


def _listen(port: SerialPort, uplink: Uplink, ended: threading.Event) -> None:
    """It has a thread of its own, so that a long telecommand holds up no packet."""
    while not ended.is_set():
        port.wait()
        uplink.hear(port.read())


class Uplink:
    """Carries out the signed telecommands in a radio's bytes. `waiting` counts the answers that are not yet sent."""

    def __init__(self, unit: Unit, answer: Callable[[bytes], None], waiting: Callable[[], int], key: bytes) -> None:
        self._unit, self._answer, self._waiting = unit, answer, waiting
        self._handlers = Handlers(unit, self._send, channel=None)
        self.verifier, self._frames = signing.Verifier(key), kiss.Deframer()

    def hear(self, data: bytes) -> None:
        """Call it often, even with no bytes, since it also runs an upload's timers."""
        for frame in self._frames.take(data):
            if packet := signing.packet_in(frame):
                self._take(frame, packet)
        if not self._waiting():
            with contextlib.suppress(InputError, OSError):
                self._send(self._handlers.unasked())

    def _take(self, frame: bytes, packet: bytes) -> None:
        handlers, verifier = self._handlers, self.verifier
        try:
            verifier.check(frame)
        except RefusalError as refusal:
            if self._waiting() < _MOST_ANSWERS_WAITING:
                self._send(handlers.reject(packet, refusal, verifier.counter, verifier.challenge(frame)))
            return
        self._send(handlers.answer(packet))
        if handlers.admitted:
            self._unit.launch(handlers.admitted)

    def _send(self, answers: list[bytes]) -> None:
        for answer in answers:
            self._answer(answer)
