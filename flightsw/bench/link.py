"""The bench link: a greeting each way, then bounded frames, each authenticated under a key made for that connection."""

from __future__ import annotations

import _socket as socket  # the `socket` module would add 0.3 MiB to every pass
import contextlib
import enum
import json
import os
import re
import select
import struct
import time
from pathlib import Path
from typing import Any, Callable

from flightsw.base.errors import InputError, require
from flightsw.base.hashing import blake2b, compare_digest
from flightsw.base.schema import check_version, read_document

MAGIC = b"FSWLINK\n"
FORMAT_VERSION = 1
MAX_PAYLOAD_BYTES = 128 << 10
#: Passes and runs travel in frames of this size. The unit copies each a few times, within the pass's memory budget.
DATA_BYTES = 32 << 10
TAG_BYTES = 16
TICK_S = 0.2

_GREETING = struct.Struct(">8sH?16s")  # magic, version, a byte that is always 1, nonce
_HEAD = struct.Struct(">BI")  # kind, payload bytes


class LinkError(InputError):
    """The connection is of no further use: it dropped, stalled, or carried something that is not a frame."""


class Frame(enum.IntEnum):
    TELECOMMAND = 1  # one packet
    REPORTS = 2  # the packets that answer it
    REQUEST = 3  # JSON
    REPLY = 4  # JSON
    DATA = 5  # part of a pass or of a run's file
    END = 6  # of that pass or file
    REFUSED = 7  # the reason, in UTF-8


def parse_address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]*)):(\d{1,5})", text.strip(), re.ASCII)
    if not found or int(found[3]) > 65535:
        raise InputError(f"{text[:80]!r} is not HOST:PORT, such as 127.0.0.1:7700 or [::1]:7700")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def default_key_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "flightsw" / "key"


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "flightsw"


def read_key(path: Path | None) -> bytes:
    """Returns the key in that file, or else the user's own, which is made on first use."""
    if path is None:
        path = default_key_file()
        if not path.exists():
            _make_key(path)
        require(not path.stat().st_mode & 0o077, f"other users can open {path}; delete it, and a new key will be made")
    text = read_document(path).decode("utf-8-sig", "replace").strip()
    advice = "make one with `openssl rand -hex 32`"
    require(re.fullmatch("[0-9a-fA-F]{64}", text), f"{path} must hold a key of 64 hexadecimal digits; {advice}")
    return bytes.fromhex(text)


def _make_key(path: Path) -> None:
    """Both ends may come here at once, so the key appears whole and the first one stays."""
    partial = path.with_name(f".key-{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            try:
                print(os.urandom(32).hex(), file=file, flush=True)
                os.fsync(file.fileno())
                with contextlib.suppress(FileExistsError):
                    os.link(partial, path)
            finally:
                partial.unlink()
    except OSError as error:
        raise InputError(f"cannot make a key in {path.parent} ({error.strerror}); give --key-file") from None


def parse_greeting(data: bytes) -> None:
    if len(data) != _GREETING.size or not data.startswith(MAGIC):
        raise LinkError("the peer does not speak the bench link")
    _, version, keyed, _ = _GREETING.unpack(data)
    check_version(version, FORMAT_VERSION, "the peer's link")
    require(keyed, "the peer has no key; upgrade it")


def encode_frame(kind: Frame, payload: bytes | memoryview, key: bytes, number: int) -> bytes:
    """`number` counts the frames sent in that direction, so that none can be repeated, dropped or moved."""
    body = _HEAD.pack(kind, len(payload)) + payload
    return body + _tag(body, key, number)


def frame_bytes(head: bytes) -> int:
    """The size of the frame that starts with these five bytes."""
    kind, size = _HEAD.unpack_from(head) if len(head) >= _HEAD.size else (0, 0)
    if not min(Frame) <= kind <= max(Frame) or size > MAX_PAYLOAD_BYTES:
        raise LinkError("the peer sent something that is not a frame")
    return _HEAD.size + size + TAG_BYTES


def parse_frame(data: bytes | bytearray, key: bytes, number: int) -> tuple[Frame, bytes]:
    body = memoryview(data)[:-TAG_BYTES]
    whole = len(data) == frame_bytes(bytes(data[: _HEAD.size]))
    if not (whole and compare_digest(data[-TAG_BYTES:], _tag(body, key, number))):
        raise LinkError("a frame failed its check: the two ends have different keys, or it was damaged")
    return Frame(data[0]), bytes(body[_HEAD.size :])


def _tag(body: bytes | memoryview, key: bytes, number: int) -> bytes:
    return blake2b(body, digest_size=TAG_BYTES, key=key, salt=number.to_bytes(16, "big")).digest()


class Channel:
    """One end of a connection. A frame must pass whole within `timeout_s`; `on_wait` is called while it does not."""

    def __init__(self, connection: socket.socket, timeout_s: float) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection, self.timeout_s = connection, timeout_s
        self.on_wait: Callable[[], None] = lambda: None
        self.waited_s = 0.0
        self.sent = self.received = 0
        self._send_key = self._receive_key = b""

    def greet(self, key: bytes) -> None:
        """The key itself is never sent. Each direction's key comes from it and from both ends' fresh nonces."""
        ours, theirs = _GREETING.pack(MAGIC, FORMAT_VERSION, True, os.urandom(16)), bytearray(_GREETING.size)
        self._write(ours)
        self._fill(memoryview(theirs), time.monotonic() + self.timeout_s)
        parse_greeting(bytes(theirs))
        if ours == theirs:
            raise LinkError("the peer only echoes what it is sent")
        self._send_key = blake2b(ours + theirs, digest_size=32, key=key).digest()
        self._receive_key = blake2b(theirs + ours, digest_size=32, key=key).digest()

    def send(self, kind: Frame, payload: bytes | memoryview = b"") -> None:
        self._write(encode_frame(kind, payload, self._send_key, self.sent))
        self.sent += 1

    def send_json(self, kind: Frame, document: dict[str, Any]) -> None:
        self.send(kind, json.dumps(document).encode())

    def receive(self) -> tuple[Frame, bytes]:
        deadline, head = time.monotonic() + self.timeout_s, bytearray(_HEAD.size)
        self._fill(memoryview(head), deadline)
        data = bytearray(frame_bytes(bytes(head)))
        data[: _HEAD.size] = head
        self._fill(memoryview(data)[_HEAD.size :], deadline)
        frame = parse_frame(data, self._receive_key, self.received)
        self.received += 1
        return frame

    def _write(self, data: bytes) -> None:
        rest, deadline = memoryview(data), time.monotonic() + self.timeout_s
        while rest:
            rest = rest[self._transfer(self.connection.send, rest, deadline, writing=True) :]

    def _fill(self, rest: memoryview, deadline: float) -> None:
        while rest:
            rest = rest[self._transfer(self.connection.recv_into, rest, deadline, writing=False) :]

    def _transfer(self, move: Callable[[memoryview], int], data: memoryview, deadline: float, writing: bool) -> int:
        while True:
            try:
                moved = move(data)
            except BlockingIOError:
                self._wait(deadline, writing)
            except OSError as error:
                raise LinkError(f"the link dropped: {error.strerror}") from None
            else:
                if not moved:
                    raise LinkError("the peer closed the link")
                return moved

    def _wait(self, deadline: float, writing: bool) -> None:
        began, poll = time.monotonic(), select.poll()
        if began > deadline:
            raise LinkError(f"the peer stalled for {self.timeout_s:g} s")
        self.on_wait()
        poll.register(self.connection, select.POLLOUT if writing else select.POLLIN)
        poll.poll(TICK_S * 1000)
        self.waited_s += time.monotonic() - began
