"""Listens at the ground's end of a unit's radio, and notes when each packet arrives."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ground_tools.decode.records import packet_numbers
from ground_tools.mission_control.radio import GroundPort

#: After a unit has sent its last packet, those still missing are waited for until this long passes with none.
SILENCE_S = 5.0


class FarEnd:
    def __init__(self) -> None:
        self._heard: list[tuple[float, bytes]] = []

    @classmethod
    @contextlib.contextmanager
    def listening(cls, radio: str) -> Iterator[FarEnd]:
        far_end, done = cls(), threading.Event()

        def listen() -> None:
            while not done.is_set():
                packets = port.receive()
                far_end._heard += [(time.monotonic(), packet) for packet in packets]
            port.forget()

        with GroundPort(radio, follow="new") as port, ThreadPoolExecutor(1) as pool:
            listener = pool.submit(listen)
            try:
                yield far_end
            finally:
                done.set()
                listener.result()

    def take(self, pass_number: int, expected: int) -> list[tuple[float, bytes]]:
        """Returns the first arrival of each of a pass's packets, on the monotonic clock, and forgets all else."""
        arrivals: dict[int, tuple[float, bytes]] = {}
        heard_s = time.monotonic()
        while len(arrivals) < expected and time.monotonic() < heard_s + SILENCE_S:
            count = len(self._heard)
            batch, self._heard[:count] = self._heard[:count], []
            for arrival in batch:
                if (numbers := packet_numbers(arrival[1])) and numbers[0] == pass_number:
                    arrivals.setdefault(numbers[1], arrival)
                    heard_s = time.monotonic()
            time.sleep(0.01)
        return list(arrivals.values())
