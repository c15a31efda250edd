"""Plays the sensor: sends each strip when its last line is due, whatever the unit does."""

from __future__ import annotations

import contextlib
import threading
import time
from typing import BinaryIO, cast

import numpy as np

from flightsw.base.errors import InputError, require
from flightsw.bench.link import DATA_BYTES, Frame
from flightsw.passfile import PassReader, PassWriter
from ground_tools.bench.client import Client


class Sensor(threading.Thread):
    """It ends quietly if the unit hangs up: the run's outcome says why."""

    def __init__(self, client: Client, reader: PassReader, period_s: float) -> None:
        super().__init__(daemon=True)
        self.began_s = time.monotonic()  # when line 0 began
        self.sent_bytes, self.sending_s = 0, 0.0
        self.halt = threading.Event()
        self._client, self._reader, self._period_s = client, reader, period_s
        client.channel.on_wait = lambda: require(not self.halt.is_set(), "the sensor was halted")

    def run(self) -> None:
        with contextlib.suppress(InputError), self._client as client:
            writer = PassWriter(cast(BinaryIO, self), self._reader.header, self._reader.ties)
            client.expect(Frame.REPLY)
            self.began_s = time.monotonic()
            for first_line, time_us, counts, _ in self._reader.strips():
                if self.halt.wait(self.began_s + (first_line + len(counts)) * self._period_s - time.monotonic()):
                    return
                writer.write(counts, first_line, np.array([time_us / 1e6]))
                self.sending_s = time.monotonic() - self.began_s
            client.channel.send(Frame.END)
            self.halt.wait()

    def write(self, data: bytes | memoryview) -> None:
        for start in range(0, len(data), DATA_BYTES):
            self._client.channel.send(Frame.DATA, data[start : start + DATA_BYTES])
        self.sent_bytes += len(data)
