"""Where a unit's lines come from: a live feed on the link, or a pass that it holds and loops."""

from __future__ import annotations

import contextlib
import math
import os
from dataclasses import replace
from typing import Any, BinaryIO, Iterator

from flightsw.base.errors import require
from flightsw.base.memory import MIB
from flightsw.bench.link import Channel, Frame, LinkError
from flightsw.environment.feed import Feed
from flightsw.passfile import MAX_LINES, PassReader

MAX_HELD_BYTES = 128 * MIB


class LinkFeed(Feed):
    """A pass that comes as DATA frames."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel, self._rest, self._announced = channel, memoryview(b""), True
        channel.on_wait = self._tick

    def expect_strips(self, block_s: float, strip_s: float) -> None:
        """The bench starts its sensor when the loop first asks for a strip."""
        super().expect_strips(block_s, strip_s)
        self._announced = False
        self._channel.timeout_s += strip_s

    def _read(self, buffer: Any) -> int:
        if not self._announced:
            self._announced = True
            with contextlib.suppress(LinkError):  # reading will fail too
                self._channel.send_json(Frame.REPLY, {})
        while not (self._rest or self.whole):
            before_s = self._channel.waited_s
            try:
                kind, payload = self._channel.receive()
            finally:
                self.waited_s += self._channel.waited_s - before_s
            if kind not in (Frame.DATA, Frame.END):
                raise LinkError(f"a {kind.name} frame came in the middle of a pass")
            self._rest, self.whole = memoryview(payload), kind == Frame.END
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def receive_held(channel: Channel) -> BinaryIO:
    """Keeps a pass in a file in memory, which is read and never mapped, so it is no part of the resident size."""
    file = _nameless_file()
    try:
        kind, payload = channel.receive()
        while kind == Frame.DATA and file.tell() + len(payload) <= MAX_HELD_BYTES:
            file.write(payload)
            kind, payload = channel.receive()
        require(kind == Frame.END, f"a held pass must be whole, and at most {MAX_HELD_BYTES // MIB} MiB")
        return file
    except BaseException:
        file.close()
        raise


def _nameless_file() -> BinaryIO:
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("held.pass"), "w+b")
    import tempfile  # which a board is spared the memory of

    return tempfile.TemporaryFile()


class LoopedPass(PassReader):
    """A pass repeated end to end, for `lines` rounded up to a whole strip."""

    def __init__(self, stream: BinaryIO, lines: int | None, source: str = "the held pass") -> None:
        stream.seek(0)
        super().__init__(stream, source)
        if self.header.open_ended or self._samples:
            self._look_ahead(source)
        self._first_record, self._once = stream.tell(), self.header
        if lines and (frames := self._once.frames) and frames.step_lines:  # they are lines of ground
            lines = (
                min(math.ceil(max(lines - frames.lines, 0) / frames.step_lines + 1), MAX_LINES // frames.lines)
                * frames.lines
            )
        loops, rest = divmod(lines or self._once.lines, self._once.lines)
        rest = min(rest + -rest % self._once.strip_lines, self._once.lines)
        self.header = replace(self._once, lines=loops * self._once.lines + rest)

    def _records(self) -> Iterator[tuple[int, int, int, int]]:
        for offset in range(0, self.header.lines, self._once.lines):
            self._stream.seek(self._first_record)
            shift_us = round(offset * (self._once.line_period_s or 0) * 1e6)
            for first_line, lines, time_us, checksum in super()._records():
                if not lines or offset + first_line + lines > self.header.lines:
                    break
                yield offset + first_line, lines, shift_us + time_us, checksum
