"""Where a transmitter's bytes go: a serial port that may come and go, or else a file."""

from __future__ import annotations

import contextlib
import os
import re
import select
import termios
import threading
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Protocol

from flightsw.base.errors import InputError, require
from flightsw.protocol import kiss

DEFAULT_BAUD = 115_200
#: No call waits for longer, and a missing port is looked for this often.
TICK_S = 0.1
_READ_BYTES = 4096


class Port(Protocol):
    losses: int  # how often it has vanished, perhaps with bytes that it had taken

    def frame(self, packet: bytes) -> bytes: ...

    def backlog_bytes(self) -> int | None:
        """What it has taken and not yet sent, as far as it can tell; None while it is missing."""

    def write(self, data: bytes) -> int:
        """Returns how many of the bytes it took."""


class SerialPort:
    """`radio` is kiss:DEVICE or kiss:DEVICE@BAUD. One thread may read while another writes.

    Whenever the device is missing, it is opened again by its name. `say` is told when it goes and when it returns.
    """

    def __init__(self, radio: str, exclusive: bool, say: Callable[[str], object] = lambda _: None) -> None:
        found = re.fullmatch(r"kiss:(.+?)(?:@(\d{2,8}))?", radio)
        if not found:
            raise InputError(f"{radio[:80]!r} is not kiss:DEVICE or kiss:DEVICE@BAUD, such as kiss:/dev/ttyUSB0@57600")
        self.device, self.losses = found[1], 0
        self._serial = _unopened(self.device, int(found[2] or DEFAULT_BAUD), exclusive)
        self._lock, self._tried_s, self._say = threading.Lock(), 0.0, say

    def open(self, may_be_missing: bool = False) -> SerialPort:
        if may_be_missing and not Path(self.device).exists():
            self._say(f"{self.device} is missing, so packets wait for it")
            return self
        require(Path(self.device).exists(), f"there is no serial port {self.device}")
        require(Path(self.device).is_char_device(), f"{self.device} is not a serial port")
        try:
            self._serial.open()
        except (OSError, ValueError, termios.error) as error:
            raise InputError(f"cannot use {self.device} as a serial port: {error.args[-1]}") from None
        return self

    def frame(self, packet: bytes) -> bytes:
        return kiss.frame(packet)

    def backlog_bytes(self) -> int | None:
        with self._in_use() as descriptor:
            return None if descriptor is None else self._serial.out_waiting
        return None

    def write(self, data: bytes) -> int:
        self.wait(writing=True)
        with self._in_use() as descriptor:
            return 0 if descriptor is None else os.write(descriptor, data)
        return 0

    def read(self) -> bytes:
        """Returns what has come, without waiting."""
        with self._in_use() as descriptor:
            if descriptor is not None and self._serial.in_waiting:  # asking fails once the device has gone
                return os.read(descriptor, _READ_BYTES)
        return b""

    def wait(self, writing: bool = False, timeout_s: float = TICK_S) -> None:
        """Waits until it is worth reading or writing."""
        descriptor = self._serial.fd if self._serial.is_open else None
        watched = [] if descriptor is None else [descriptor]
        with contextlib.suppress(OSError):  # the other thread has just closed it
            select.select(*(([], watched) if writing else (watched, [])), [], timeout_s)

    def close(self) -> None:
        with self._lock:
            self._tried_s = float("inf")
            self._serial.close()

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[int | None]:
        """Yields the descriptor, or None while there is none. Any failure within means that the device has gone."""
        with self._lock:
            if not self._serial.is_open and time.monotonic() > self._tried_s + TICK_S:
                self._tried_s = time.monotonic()
                with contextlib.suppress(InputError, OSError):
                    self.open()
                    self._say(f"{self.device} is there")
            try:
                yield self._serial.fd if self._serial.is_open else None
            except BlockingIOError:
                pass
            except OSError:
                self.losses += 1
                self._say(f"{self.device} has gone")
                with contextlib.suppress(OSError):
                    self._serial.close()


def _unopened(device: str, baud: int, exclusive: bool) -> Any:
    import serial  # only a radio needs it

    class Serial(serial.Serial):
        def _reset_input_buffer(self) -> None:
            """Opening would otherwise throw away the packets that have already come."""

    port = Serial(baudrate=baud, timeout=0, exclusive=exclusive or None)
    port.port = device
    return port


class FilePort:
    """Stands for the ground where there is no radio. The file may be moved away at any time, and another is begun."""

    losses = 0

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch()

    def frame(self, packet: bytes) -> bytes:
        return packet

    def backlog_bytes(self) -> int | None:
        return 0

    def write(self, data: bytes) -> int:
        try:
            with self._path.open("ab", buffering=0) as file:
                return file.write(data)
        except OSError:
            time.sleep(TICK_S)
            return 0
