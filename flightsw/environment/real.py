"""The real environment: the clock, the process's memory and the board's sensors."""

from __future__ import annotations

import dataclasses
import time
from typing import Mapping, Sequence

from backends.boards import probe
from flightsw.base import memory
from flightsw.base.files import free_bytes
from flightsw.environment.interface import Outcome, Reading, RunInputs, Submit, await_call
from flightsw.inference.workers import Call

_BOARD_PERIOD_US = 1_000_000


class RealEnvironment:
    """The clock starts at the first reading. Time spent waiting for the sensor or for workers belongs to no stage."""

    def __init__(self, inputs: RunInputs) -> None:
        self._inputs = inputs
        self._board = probe(inputs.payload.profile.board.name)
        self._state = dataclasses.asdict(self._board.state())
        self._gpu_before_mib = self._state["gpu_memory_mib"]
        self._gpu_mib = self._gpu_peak_mib = 0.0
        self._origin_us: int | None = None
        self._lap_us = self._probed_us = 0
        self._waited_us = round(inputs.feed.waited_s * 1e6) if inputs.feed else 0
        self._leak: list[bytes] = []

    def spent(self, stage: str, units: int, details: Mapping[str, int]) -> int:
        began_us, waited_us = self._lap_us, self._waited_us
        self._waited_us = round(self._inputs.feed.waited_s * 1e6) if self._inputs.feed else 0
        return max(self._lap() - began_us - (self._waited_us - waited_us), 0)

    def wait_until(self, time_us: int) -> int:
        self._inputs.stop.wait(max(time_us - self._lap(), 0) / 1e6)
        return self._lap()

    def launch(self, calls: Sequence[Call], submit: Submit) -> None:
        submit(calls)
        self._lap()

    def collect(self, calls: Sequence[Call]) -> list[Outcome]:
        outcomes = []
        for call in calls:
            outcomes.append(await_call(call, self._inputs.watchdog_us))
            if outcomes[-1].hung:
                break
        self._lap()
        return outcomes

    def read(self, line: int) -> Reading:
        inputs = self._inputs
        while len(self._leak) < inputs.faults.leaked_mib(line) * 8:
            self._leak.append(b"\1" * (1 << 17))
        if self._lap_us - self._probed_us >= _BOARD_PERIOD_US:
            self._probed_us, self._state = self._lap_us, dataclasses.asdict(self._board.state())
        gpu_mib = self._count_gpu_memory(self._state["gpu_memory_mib"])
        now, peak = memory.memory_mib()
        free = 0 if inputs.faults.disk_full(line) else free_bytes(inputs.spool_folder)
        starved, commands = bool(inputs.feed and inputs.feed.starved()), inputs.pending_commands()
        return Reading(self._clock_us(), now + gpu_mib, peak + self._gpu_peak_mib, free, starved, commands, self._state)

    def _count_gpu_memory(self, board_mib: float | None) -> float:
        """Returns the growth of the board's GPU memory. While that cannot be read, the last reading stands."""
        if board_mib is not None:
            self._gpu_before_mib = board_mib if self._gpu_before_mib is None else self._gpu_before_mib
            self._gpu_mib = max(board_mib - self._gpu_before_mib, 0.0)
            self._gpu_peak_mib = max(self._gpu_peak_mib, self._gpu_mib)
        return self._gpu_mib

    def save(self) -> tuple[int, ...]:
        return (self._clock_us(),)

    def restore(self, state: Sequence[int]) -> None:
        self._origin_us = time.monotonic_ns() // 1000 - state[0]
        self._lap()

    def _clock_us(self) -> int:
        if self._origin_us is None:
            self._origin_us = time.monotonic_ns() // 1000
        return time.monotonic_ns() // 1000 - self._origin_us

    def _lap(self) -> int:
        self._lap_us = self._clock_us()
        return self._lap_us
