"""A trace is a real environment's readings, one JSON array a line. Played back, it reproduces the run byte for byte."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any, BinaryIO, Mapping, Sequence, Tuple

from flightsw import __version__
from flightsw.base.errors import InputError, require
from flightsw.base.packed_table import json_pieces
from flightsw.base.schema import build, check_version, parse_json
from flightsw.costs import STAGE_UNITS
from flightsw.environment.interface import Environment, Outcome, Reading, Submit, await_call
from flightsw.environment.simulated import SimulatedEnvironment
from flightsw.inference.model import NO_VERDICT
from flightsw.inference.workers import Call
from flightsw.telecommands import Opening, command_record, read_command

FORMAT_VERSION = 3
MAX_LINE_BYTES = 4 << 20
_MOST_PARTS = 1024  # of a block, each of which is timed
_BUFFER_BYTES = 16 << 10
_SHAPES: dict[str, Any] = {
    "spent": Tuple[str, int, int],  # stage, units, microseconds
    "woke": Tuple[int],
    "calls": Tuple[Tuple[str, int, int, bool, bool, bool], ...],  # Outcome
    "read": Tuple[int, float, float, int, bool, Tuple[Any, ...], Any],  # Reading
}


def is_trace(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9) in (b'["trace",', b"")


class RecordingEnvironment:
    """`file` is unbuffered. If its disk fills the recording ends, and the run goes on."""

    def __init__(self, real: Environment, file: BinaryIO, identity: str, opening: Opening) -> None:
        self._real, self._file = real, file
        self._buffer, self._whole = bytearray(), True
        if not file.tell():
            self._write("trace", FORMAT_VERSION, identity, vars(opening), __version__)

    def spent(self, stage: str, units: int, details: Mapping[str, int]) -> int:
        spent_us = self._real.spent(stage, units, details)
        self._write("spent", stage, units, spent_us)
        return spent_us

    def wait_until(self, time_us: int) -> int:
        woke_us = self._real.wait_until(time_us)
        self._write("woke", woke_us)
        return woke_us

    def launch(self, calls: Sequence[Call], submit: Submit) -> None:
        self._real.launch(calls, submit)

    def collect(self, calls: Sequence[Call]) -> list[Outcome]:
        outcomes = self._real.collect(calls)
        self._write("calls", *outcomes)
        return outcomes

    def read(self, line: int) -> Reading:
        reading = self._real.read(line)
        fields = {**reading._asdict(), "commands": [command_record(command) for command in reading.commands]}
        self._write("read", *fields.values())
        return reading

    def save(self) -> tuple[int, ...]:
        if self.flush():
            os.fsync(self._file.fileno())
        return (self._file.tell(), *self._real.save())

    def restore(self, state: Sequence[int]) -> None:
        self._file.truncate(state[0])
        self._file.seek(state[0])
        self._real.restore(state[1:])

    def flush(self) -> bool:
        """Returns whether the file holds every reading so far."""
        try:
            self._whole = self._whole and self._file.write(self._buffer) == len(self._buffer)
        except OSError:
            self._whole = False
        self._buffer.clear()
        return self._whole

    def _write(self, *record: object) -> None:
        for piece in json_pieces(record):
            self._buffer += piece
            if len(self._buffer) > _BUFFER_BYTES:
                self.flush()
        self._buffer += b"\n"


class TraceEnvironment:
    """Another release ran other stages and calls, so its trace gives only its clock, memory, outcomes and commands."""

    def __init__(self, file: BinaryIO, identity: str) -> None:
        self._file = file
        record = self._record()
        require(len(record) >= 3 and record[0] == "trace", f"{file.name} is not a trace")
        check_version(record[1], FORMAT_VERSION, file.name)
        require(record[2] == identity, f"{file.name} was recorded with another pass, profile, bundle or options")
        self.opening = build(Opening, record[3] if record[3:] else {}, file.name)  # version 1 had none
        self.format_version: int = record[1]
        self.from_another_release = record[4:] != [__version__]
        self._step: dict[str, list[list[Any]]] = {}  # its records, by stage or else by kind

    def spent(self, stage: str, units: int, details: Mapping[str, int]) -> int:
        if not self._step.get(stage) and self.from_another_release:
            return 0
        return self._next("spent", stage)[2]

    def wait_until(self, time_us: int) -> int:
        """Begins a step, whose last record is the supervisor's time."""
        self._step = {}
        while "supervisor" not in self._step:
            record = self._record()
            name = str(record[1] if record[0] == "spent" and record[1:] else record[0])
            self._step.setdefault(name, []).append(record)
            require(len(self._step[name]) <= _MOST_PARTS and name in (*_SHAPES, *STAGE_UNITS), self._diverged)
        return self._next("woke")[0]

    def launch(self, calls: Sequence[Call], submit: Submit) -> None:
        submit(calls)

    def collect(self, calls: Sequence[Call]) -> list[Outcome]:
        outcomes = [Outcome(*outcome) for outcome in self._next("calls")]
        hung = bool(outcomes) and outcomes[-1].hung
        ended = calls[: len(outcomes) - 1] if hung else calls
        for call in ended:
            if call.delay_us < math.inf:
                await_call(call, SimulatedEnvironment.HOST_WATCHDOG_US)
        if not self.from_another_release:
            heads = [call.head.name for call in calls[: len(outcomes) if hung else None]]
            require([outcome.head for outcome in outcomes] == heads, self._diverged)
            for call, outcome in zip(ended, outcomes):
                if outcome.failed:
                    call.scores.fill(NO_VERDICT)
        return outcomes

    def read(self, line: int) -> Reading:
        reading = Reading(*self._next("read"))
        require(isinstance(reading.board, dict), self._diverged)
        numbers = [value for value in reading.board.values() if value is not None]
        require(all(isinstance(value, (int, float)) and abs(value) < 1e30 for value in numbers), self._diverged)
        require(reading.board.get("throttled") in (None, False, True), self._diverged)
        return reading._replace(commands=[read_command(command, self._file.name) for command in reading.commands])

    def save(self) -> tuple[int, ...]:
        return (self._file.tell(),)

    def restore(self, state: Sequence[int]) -> None:
        self._file.seek(state[0])

    @property
    def _diverged(self) -> str:
        return f"{self._file.name} does not fit this run: it is damaged, or from another runtime"

    def _record(self) -> list[Any]:
        line = self._file.readline(MAX_LINE_BYTES)
        require(line.endswith(b"\n"), f"{self._file.name} is truncated, or has a line over the limit of 4 MiB")
        record = parse_json(line, self._file.name)
        if not (isinstance(record, list) and record):
            raise InputError(f"{self._file.name} is not a trace")
        return record

    def _next(self, kind: str, stage: str | None = None) -> Any:
        found, *values = (self._step.get(stage or kind) or [[None]]).pop(0)
        require(found == kind, self._diverged)
        values = build(_SHAPES[kind], values, self._file.name)
        flat = [item for value in values for item in (value if kind == "calls" else (value,))]
        require(all(0 <= item <= 1 << 60 for item in flat if isinstance(item, (int, float))), self._diverged)
        return values
