"""Every outside reading passes through an Environment, so a run is a function of its pass, payload and readings.

Only the loop's own thread calls it. trace.py records a real one and plays it back.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Dict, Mapping, NamedTuple, Protocol, Sequence

from flightsw.config.payload import Payload
from flightsw.environment.faults import Faults
from flightsw.inference.workers import Call
from flightsw.telecommands import Abort, Command

if TYPE_CHECKING:
    from flightsw.environment.feed import Feed

Submit = Callable[[Sequence[Call]], None]


class Outcome(NamedTuple):
    head: str
    latency_us: int  # of the backend alone
    work_us: int
    failed: bool = False  # it raised
    hung: bool = False
    nan: bool = False


class Reading(NamedTuple):
    """Taken once a step."""

    time_us: int
    memory_mib: float
    peak_memory_mib: float
    disk_free_bytes: int
    starved: bool  # the step had to wait for a live feed, so nothing was queued behind it
    commands: Sequence[Command]
    board: Dict[str, Any]  # the fields of backends.boards.BoardState


class Environment(Protocol):
    def spent(self, stage: str, units: int, details: Mapping[str, int]) -> int:
        """Ends a stage that did `units` of work and those `details`, and returns the microseconds that it took."""

    def wait_until(self, time_us: int) -> int:
        """Returns the time on waking, which is the time now if that is later."""

    def launch(self, calls: Sequence[Call], submit: Submit) -> None: ...

    def collect(self, calls: Sequence[Call]) -> list[Outcome]:
        """Waits for the calls launched `call_depth` steps ago. It stops after one that has hung."""

    def read(self, line: int) -> Reading: ...

    def save(self) -> tuple[int, ...]:
        """What `restore` needs to carry on after a restart."""

    def restore(self, state: Sequence[int]) -> None: ...


@dataclass(frozen=True)
class RunInputs:
    """What the simulated and the real environment both face. A serving unit supplies the commands."""

    payload: Payload
    faults: Faults
    spool_folder: Path
    stop: threading.Event = field(default_factory=threading.Event)
    commands: Callable[[], list[Command]] = list  # called once a step, so it also signals progress
    feed: Feed | None = None

    @property
    def watchdog_us(self) -> int:
        return round(self.payload.profile.budgets.watchdog_ms * 1000)

    def pending_commands(self) -> list[Command]:
        return [*self.commands(), *([Abort()] if self.stop.is_set() else ())]


def await_call(call: Call, watchdog_us: int) -> Outcome:
    if not call.done.wait(min(watchdog_us / 1e6, threading.TIMEOUT_MAX)) or call.latency_us > watchdog_us:
        return Outcome(call.head.name, watchdog_us, watchdog_us, hung=True)
    return Outcome(call.head.name, call.latency_us, call.work_us, failed=call.error is not None, nan=call.nan)
