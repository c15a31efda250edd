"""The ground's end of a radio's serial port, which several programs may use at once.

Whichever of them reads the port adds its bytes to one log, and each takes its frames from there. So a command can be
sent while the downlink is followed, and what comes down while nobody follows it is kept for the next who does.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
import urllib.parse
from collections.abc import Callable, Iterator
from typing import BinaryIO, Literal

from flightsw.base.errors import require
from flightsw.bench.link import LinkError, state_home
from flightsw.downlink.port import SerialPort
from flightsw.protocol import ccsds, kiss
from flightsw.protocol.reports import REPORTS

_POLL_S = 0.02
_WRITE_TIMEOUT_S = 20.0
_MOST_AT_ONCE_BYTES = 1 << 20
_REPORTS = {(kind.service, kind.subtype) for kind in REPORTS}


def is_report(packet: bytes) -> bool:
    decoded = ccsds.decode(packet)
    return decoded is not None and (decoded.service, decoded.subtype) in _REPORTS


class GroundPort(contextlib.ExitStack):
    """A port has at most one follower, which takes what it hears out of the log.

    `follow` is "all" to begin with what the log already holds, "new" to leave that there, or None for a commander.
    """

    def __init__(
        self, radio: str, follow: Literal["all", "new"] | None, say: Callable[[str], object] = lambda _: None
    ) -> None:
        super().__init__()
        self._port, self._frames, self._follows = (
            SerialPort(radio, exclusive=False, say=say),
            kiss.Deframer(),
            bool(follow),
        )
        self.device = self._port.device
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.closing(self._port.open()))
            folder = state_home() / "radio" / urllib.parse.quote(os.path.abspath(self.device), safe="")  # noqa: PTH100
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._log, self._writing, self._commanders, self._follower = (
                stack.enter_context((folder / name).open("a+b", buffering=0))
                for name in ("heard.kiss", "writing.lock", "commanders.lock", "follower.lock")
            )
            if follow:
                require(_try_lock(self._follower), f"another program is following {self.device}")
            else:
                fcntl.flock(self._commanders, fcntl.LOCK_SH)
            self._floor = self._offset = 0 if follow == "all" else os.fstat(self._log.fileno()).st_size
            self.push(stack.pop_all())

    @property
    def followed(self) -> bool:
        """For a commander: whether another program is following the port."""
        free = _try_lock(self._follower)
        fcntl.flock(self._follower, fcntl.LOCK_UN)
        return not free

    def receive(self) -> list[bytes]:
        """Returns the intact packets that have come, after a short wait if there are none.

        A follower must have stored them before it calls again.
        """
        self.forget()
        if os.fstat(self._log.fileno()).st_size <= self._offset:
            self._port.wait(timeout_s=_POLL_S)
        with _locked(self._log):
            self._log.write(self._port.read())
            data = os.pread(self._log.fileno(), _MOST_AT_ONCE_BYTES, self._offset)
        self._offset += len(data)
        frames = self._frames.take(data)
        return [frame for frame in frames if ccsds.decode(frame) and ccsds.packet_bytes(frame) == len(frame)]

    def forget(self) -> None:
        """Empties the log of what a follower has had, unless a commander is still reading it."""
        if self._follows and self._offset > self._floor and _try_lock(self._commanders):
            with _locked(self._log):
                if os.fstat(self._log.fileno()).st_size == self._offset:
                    self._offset = self._log.truncate(self._floor)
            fcntl.flock(self._commanders, fcntl.LOCK_UN)

    def send(self, data: bytes) -> None:
        rest, deadline_s = kiss.frame(data), time.monotonic() + _WRITE_TIMEOUT_S
        with _locked(self._writing):
            while rest := rest[self._port.write(rest) :]:
                if time.monotonic() > deadline_s:
                    raise LinkError(f"{self.device} has not taken a frame in {_WRITE_TIMEOUT_S:g} s")


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _locked(file: BinaryIO) -> Iterator[None]:
    fcntl.flock(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)
