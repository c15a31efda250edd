"""A camera's end of a live pass."""

from __future__ import annotations

import collections
import contextlib
import io
import math
import os
import sys
import threading
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Sequence

import numpy as np

from flightsw.bands import Band
from flightsw.base.errors import InputError, require
from flightsw.navigation import SAMPLED, Errors
from flightsw.navigation_stream import KEPT_ROWS, StreamedNavigation, fault_in
from flightsw.passfile import Frames, PassHeader, PassWriter

_SAMPLE_BYTES = 1 << 20  # by which samples may overfill the buffer


class Camera:
    """Writes one open-ended pass, which begins with the first lines and ends with `close`.

    `to` is "-" for standard output, a binary stream, or a path: a serving unit's FIFO, another FIFO, or a new file.
    Opening a FIFO waits for its reader. `header` takes any further field of PassHeader. Times are POSIX seconds.

    With `sight`, the pass is placed by the samples given to `position` and `attitude`. It has a row for each column:
    its direction in the sensor's axes, and optionally how long after its line's time it is read.

    A thread does the writing, from a buffer of `buffer_lines`. If that fills, `write` waits only for as long as it is
    ahead of `line_period_s`. After that it drops lines, which the unit counts as lost.
    """

    def __init__(
        self,
        to: str | Path | BinaryIO,
        width: int,
        bands: Sequence[Band | str],
        line_period_s: float,
        frames: Frames | None = None,
        sight: np.ndarray | None = None,
        errors: Errors | None = None,
        ground_height_m: float = 0.0,
        buffer_lines: int = 1024,
        **header: Any,
    ) -> None:
        require(line_period_s > 0, "line_period_s must be positive")
        fields = {"name": "camera", **header, **({"strip_lines": frames.lines} if frames else {})}
        named = tuple(Band(band) if isinstance(band, str) else band for band in bands)
        self._header = PassHeader(
            width=width, lines=0, bands=named, line_period_s=line_period_s, frames=frames, open_ended=True, **fields
        )
        self._navigation: StreamedNavigation | None = None
        if sight is not None:
            sight = np.asarray(sight, float)
            require(sight.shape in ((width, 3), (width, 4)), f"sight must be shaped ({width}, 3), not {sight.shape}")
            sight = np.column_stack([sight, np.zeros(width)])[:, :4]
            self._navigation = StreamedNavigation(0, line_period_s, sight, ground_height_m, errors)
        self.lines = self.dropped_lines = 0
        self._period_s, self._began_s = line_period_s, 0.0
        self._slip_s = 0.0  # how much later the lines are than an even period would make them
        self._sampled_s = dict.fromkeys(SAMPLED, -math.inf)
        self._early: dict[str, collections.deque[list[float]]] = {
            table: collections.deque(maxlen=KEPT_ROWS) for table in SAMPLED
        }
        self._writer: PassWriter | None = None
        self._encoded = io.BytesIO()
        self._outlet = _Outlet(to, max(buffer_lines, self._header.strip_lines) * self._header.line_bytes)

    def write(self, counts: np.ndarray, time_s: float | None = None) -> None:
        """Takes uint16 counts shaped (lines, bands, width), or (lines, width) for one band. Frames must be whole.

        `time_s` is when the first of them was read. Without it, they follow the lines before at the even period.
        """
        header, counts = self._header, np.asarray(counts)
        counts = counts[:, None] if counts.ndim == 2 and len(header.bands) == 1 else counts
        shape = (len(header.bands), header.width)
        require(counts.shape[1:] == shape, f"counts must be shaped (lines, {shape[0]}, {shape[1]}), not {counts.shape}")
        require(counts.dtype == np.uint16, f"counts must be uint16, not {counts.dtype}")
        require(not header.frames or len(counts) % header.strip_lines == 0, f"a frame has {header.strip_lines} lines")
        writer = self._writer or self._begin(time.time() - len(counts) * self._period_s if time_s is None else time_s)
        if time_s is not None:
            self._slip_s = time_s - (writer.header.start_time_s or 0) - self.lines * self._period_s
        while len(counts):  # a strip that ends where a block does is read straight into the unit's ring
            size = min(header.strip_lines - self.lines % header.strip_lines, len(counts))
            self._write_strip(writer, counts[:size])
            counts = counts[size:]

    def position(self, time_s: float, position_m: Sequence[float], velocity_m_s: Sequence[float]) -> None:
        """Takes a sample in Earth-fixed axes, on WGS 84."""
        self._sample("states", [time_s, *position_m, *velocity_m_s])

    def attitude(self, time_s: float, quaternion: Sequence[float]) -> None:
        """Takes the quaternion (w, x, y, z) that turns the sensor's axes to the Earth's."""
        self._sample("attitudes", [time_s, *quaternion])

    def close(self, whole: bool = True) -> None:
        """Ends the pass, and waits until its reader has taken it all. One that is not `whole` gets no end mark."""
        writer, self._writer = self._writer, None
        try:
            if writer and whole:
                writer.finish(self.lines)
                self._flush()
        finally:
            self._outlet.close()

    def __enter__(self) -> Camera:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with contextlib.suppress(*([InputError] if kind else [])):
            self.close(whole=kind in (None, KeyboardInterrupt))

    def _begin(self, start_s: float) -> PassWriter:
        start_s = start_s if self._header.start_time_s is None else self._header.start_time_s
        if self._navigation:
            self._navigation.start_time_s = start_s
        self._writer = PassWriter(self._encoded, replace(self._header, start_time_s=start_s), self._navigation)
        self._began_s = time.monotonic()
        self._flush()
        for table, rows in self._early.items():
            while rows:
                self._write_sample(self._writer, table, rows.popleft())
        return self._writer

    def _write_strip(self, writer: PassWriter, counts: np.ndarray) -> None:
        due_s = self._began_s + (self.lines + len(counts)) * self._period_s
        if self._outlet.has_room(counts.nbytes, due_s):
            writer.write(counts, self.lines, np.array([max(self._slip_s + self.lines * self._period_s, 0)]))
            self._flush()
        else:
            if not self.dropped_lines:
                warnings.warn("the unit is not keeping up, so lines are being dropped", RuntimeWarning, stacklevel=3)
            self.dropped_lines += len(counts)
        self.lines += len(counts)

    def _sample(self, table: str, row: list[float]) -> None:
        require(self._navigation, "position and attitude need the camera's `sight`")
        fault = fault_in(table, row, self._sampled_s[table])
        require(not fault, f"the sample at {row[0]} was not taken: {fault}")
        self._sampled_s[table] = row[0]
        if self._writer is None:
            self._early[table].append(row)
        elif self._outlet.has_room(-_SAMPLE_BYTES, 0):
            self._write_sample(self._writer, table, row)

    def _write_sample(self, writer: PassWriter, table: str, row: list[float]) -> None:
        writer.write_sample(table, [row[0] - (writer.header.start_time_s or 0), *row[1:]])
        self._flush()

    def _flush(self) -> None:
        data = self._encoded.getvalue()
        self._encoded.seek(0)
        self._encoded.truncate()
        self._outlet.put(data)


class _Outlet:
    """A bounded buffer, and the thread that writes it out."""

    def __init__(self, to: str | Path | BinaryIO, limit_bytes: int) -> None:
        self._stream: BinaryIO
        self._own = isinstance(to, (str, Path)) and to != "-"
        if isinstance(to, (str, Path)) and self._own:
            flags = os.O_WRONLY | (0 if Path(to).exists() and not Path(to).is_file() else os.O_CREAT | os.O_EXCL)
            self._stream = os.fdopen(os.open(to, flags, 0o666), "wb")
        else:
            self._stream = sys.stdout.buffer if isinstance(to, (str, Path)) else to
        self._waiting: collections.deque[bytes] = collections.deque()
        self._bytes, self._limit_bytes, self._changed = 0, limit_bytes, threading.Condition()
        self._closed, self._error = False, ""
        self._thread = threading.Thread(target=self._write, name="camera", daemon=True)
        self._thread.start()

    def has_room(self, size_bytes: int, deadline_s: float) -> bool:
        """Waits for it until that time on the monotonic clock."""
        with self._changed:
            return self._changed.wait_for(
                lambda: bool(self._error) or not self._bytes or self._bytes + size_bytes <= self._limit_bytes,
                deadline_s - time.monotonic(),
            )

    def put(self, data: bytes) -> None:
        with self._changed:
            require(not self._error, self._error)
            require(not self._closed, "the camera's pass has ended")
            self._waiting.append(data)
            self._bytes += len(data)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()
        if self._own:
            with contextlib.suppress(OSError):
                self._stream.close()
        require(not self._error, self._error)

    def _write(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
                data = self._waiting.popleft()
            try:
                self._stream.write(data)
                self._stream.flush()
            except (OSError, ValueError) as error:
                self._error = f"the pass is no longer being taken ({error}); see the unit's messages"
            with self._changed:
                self._bytes -= len(data)
                self._changed.notify_all()
                if self._error:
                    return
