"""A pass that arrives as it is flown: what every live feed shares, and the one that comes through a pipe."""

from __future__ import annotations

import contextlib
import fcntl
import io
import math
import os
import select
import stat
import struct
import termios
import time
from typing import Any, Callable, Iterator

import numpy as np

from flightsw.base.errors import InputError
from flightsw.base.memory import LINUX
from flightsw.passfile import End, PassReader, Strip

_TICK_S = 0.2
_ABORT_GRACE_S = 3.0
_AWAY_S = 0.001  # after a longer gap between reads, the pipe is checked for being full
_SET_PIPE_SIZE, _GET_PIPE_SIZE = 1031, 1032  # Python 3.8's fcntl has no names for them
_PIPE_BYTES = 1 << 20  # the most that Linux gives an ordinary user
_PAGES_WASTED_BYTES = 8192  # at most, of a pipe's room, by each strip


class FeedError(InputError):
    """No more of the pass will come."""


class Feed(io.RawIOBase):
    """The loop's own thread reads it, so lines that the loop has not asked for wait outside the process.

    If it fails the stream ends, and `failure` says why.
    """

    #: Whether a sensor at its far end sets the pace, with nothing between.
    live = False
    #: How long its writer may have been kept waiting; None if that is not measured.
    full_s: float | None = None

    def __init__(self) -> None:
        self.failure: str | None = None
        self.waited_s = 0.0
        self.whole = False  # its writer has said that the pass is over
        self.stopping: Callable[[], bool] = bool
        self.on_wait: Callable[[], None] = lambda: None
        self._reader: PassReader | None = None
        self._block_s = self._behind_s = 0.0
        self._abort_deadline_s = math.inf
        self._step: tuple[float, float] | None = None  # the time, and the time waited, at this step's first read

    def open(self, source: str) -> PassReader:
        """Waits for the header."""
        try:
            self._reader = PassReader(io.BufferedReader(self, 1), source)  # reading ahead would hide a step's waiting
        except InputError as error:
            raise InputError(f"{error}; {self.failure}" if self.failure else str(error)) from None
        return self._reader

    def expect_strips(self, block_s: float, strip_s: float) -> None:
        self._block_s, self._step = block_s, None

    def end(self, lines: PassReader) -> Iterator[Strip]:
        """To follow the strips of `lines`, which may be corrected ones: yields an End, if one is needed."""
        assert self._reader
        if self._reader.end_line is None and not self.whole:
            self.failure = self.failure or "its writer closed it before the end mark"
        if self.failure or lines.header.open_ended:
            yield End(lines.end_line or lines.next_line, 0, np.zeros((0, 0, 0), np.uint16))

    def report(self) -> dict[str, Any]:
        """Returns the summary's account of it."""
        refused_samples = self._reader.refused_samples if self._reader else 0
        return {
            "failure": self.failure,
            "full_s": self.full_s and round(self.full_s, 3),
            "refused_samples": refused_samples,
        }

    def starved(self) -> bool:
        """Returns whether this step waited for the feed, and would have been on time with a perfect one.

        A unit that is behind also finds the feed empty now and then, which must not excuse its backlog.
        """
        if self._step is None:
            return False
        (began_s, waited_before_s), self._step = self._step, None
        waited_s = self.waited_s - waited_before_s
        self._behind_s = max(self._behind_s + time.monotonic() - began_s - waited_s - self._block_s, 0)
        return waited_s > 0 and self._behind_s < self._block_s

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._step = self._step or (time.monotonic(), self.waited_s)
        try:
            return 0 if self.failure else self._read(buffer)
        except InputError as error:
            self.failure = str(error)
            return 0

    def _read(self, buffer: Any) -> int:
        raise NotImplementedError

    def _tick(self) -> None:
        """Limits an aborted pass's wait. The block in hand gets time to come, or the trace would not fit the pass."""
        self.on_wait()
        if self.stopping():
            self._abort_deadline_s = min(self._abort_deadline_s, time.monotonic() + self._block_s + _ABORT_GRACE_S)
            if time.monotonic() > self._abort_deadline_s:
                raise FeedError("it had stalled when the pass was aborted")


class PipeFeed(Feed):
    """Reads one pass from a descriptor, which stays open.

    Its writer may take any time to begin. After that it has stalled if the loop waits `timeout_s` longer than a strip
    should take, whether in silence or among bytes that are not strips.
    """

    def __init__(self, descriptor: int, timeout_s: float) -> None:
        super().__init__()
        mode = os.fstat(descriptor).st_mode
        self.live = not stat.S_ISREG(mode)
        self._descriptor, self._timeout_s, self._strip_s = descriptor, timeout_s, 0.0
        self._first, self._line, self._deadline_s = b"", 0, math.inf
        self._pipe_bytes, self._full_bytes, self._read_s = 0, math.inf, 0.0
        if LINUX and stat.S_ISFIFO(mode):
            with contextlib.suppress(OSError):
                fcntl.fcntl(descriptor, _SET_PIPE_SIZE, _PIPE_BYTES)
            self._pipe_bytes, self.full_s = fcntl.fcntl(descriptor, _GET_PIPE_SIZE), 0.0

    def expect_strips(self, block_s: float, strip_s: float) -> None:
        super().expect_strips(block_s, strip_s)
        self._strip_s = strip_s
        if self._pipe_bytes and self._reader:
            usable = max(1 - _PAGES_WASTED_BYTES / self._reader.header.line_bytes, 0.5)
            self._full_bytes = usable * self._pipe_bytes - _PAGES_WASTED_BYTES

    def has_more(self) -> bool:
        """Waits for the first byte of a pass, and returns False if the writer has gone without one."""
        select.select([self._descriptor], [], [])
        self._first = os.read(self._descriptor, 1)
        return bool(self._first)

    def read_end_mark(self) -> None:
        """The loop leaves it unread if it knew the pass's length."""
        if self._reader and self._reader.end_line is None and not self.failure:
            self._step = None
            for _ in self._reader.strips():
                pass

    def readinto(self, buffer: Any) -> int:
        now_s, line = time.monotonic(), self._reader.next_line if self._reader else 0
        away = now_s - self._read_s > _AWAY_S and self._full_bytes < math.inf
        if away and self._waiting_bytes() >= self._full_bytes:
            self.full_s = (self.full_s or 0) + now_s - self._read_s
        if self._step is None or line != self._line:
            self._line, self._deadline_s = line, now_s + self._strip_s + self._timeout_s
        size = super().readinto(buffer)
        self._read_s = time.monotonic()
        return size

    def _read(self, buffer: Any) -> int:
        if self._first:
            buffer[:1], self._first = self._first, b""
            return 1
        ready = select.select([self._descriptor], [], [], 0)[0]
        while True:
            self._tick()
            began_s = time.monotonic()
            if began_s > self._deadline_s:
                raise FeedError(f"its writer stalled for {self._timeout_s:g} s")
            if ready:
                return os.readv(self._descriptor, [buffer])
            ready = select.select([self._descriptor], [], [], _TICK_S)[0]
            self.waited_s += time.monotonic() - began_s

    def _waiting_bytes(self) -> int:
        return struct.unpack("i", fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4)))[0]
