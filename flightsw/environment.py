"""Every outside reading passes through an Environment, so a run is a function of its pass, mission and readings.

Only the loop's own thread calls it. trace.py records a real one and plays it back.
"""

from __future__ import annotations

import dataclasses
import shutil
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Dict, NamedTuple, Protocol, Sequence

from flightsw import process
from flightsw.faults import Faults
from flightsw.mission import Mission
from flightsw.planner import Plan
from flightsw.ring import CALL_DEPTH
from flightsw.schema import require
from flightsw.workers import Call

if TYPE_CHECKING:
    from backends.boards import Board

#: One of {"name": "abort"}, {"name": "set_threshold", "threshold": str, "value": float},
#: {"name": "load_contacts", "contacts": [[start, end], ...]} in POSIX seconds, and
#: {"name": "load_hot_spots", "hot_spots": [[latitude, longitude, radius_m], ...]}. The sender validates it.
Command = Dict[str, Any]
Submit = Callable[[Sequence[Call]], None]
_BOARD_PERIOD_US = 1_000_000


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
    def spent(self, stage: str, units: int) -> int:
        """Ends a stage that did `units` of work, and returns the microseconds that it took."""

    def wait_until(self, time_us: int) -> int:
        """Returns the time on waking, which is the time now if that is later."""

    def launch(self, calls: Sequence[Call], submit: Submit) -> None: ...

    def collect(self, calls: Sequence[Call]) -> list[Outcome]:
        """Waits for the calls launched CALL_DEPTH steps ago. It stops after one that has hung."""

    def read(self, line: int) -> Reading: ...

    def save(self) -> tuple[int, ...]:
        """What `restore` needs to carry on after a restart."""

    def restore(self, state: Sequence[int]) -> None: ...


def _no_commands() -> list[Command]:
    return []


@dataclass(frozen=True)
class Surroundings:
    """What the simulated and the real environment both face. A bench unit supplies the last two."""

    mission: Mission
    faults: Faults
    spool_folder: Path
    stop: threading.Event = field(default_factory=threading.Event)
    commands: Callable[[], list[Command]] = _no_commands  # called once a step, so it also signals progress
    starved: Callable[[], bool] = bool

    @property
    def watchdog_us(self) -> int:
        return round(self.mission.profile.budgets.watchdog_ms * 1000)

    def pending_commands(self) -> list[Command]:
        return [*self.commands(), *([{"name": "abort"}] if self.stop.is_set() else ())]


def await_call(call: Call, watchdog_us: int) -> Outcome:
    if not call.done.wait(min(watchdog_us / 1e6, threading.TIMEOUT_MAX)) or call.latency_us > watchdog_us:
        return Outcome(call.head.name, watchdog_us, watchdog_us, hung=True)
    return Outcome(call.head.name, call.latency_us, call.work_us, failed=call.scores is None, nan=call.nan)


class SimulatedEnvironment:
    """Planned memory, and time from the cost table on the profile's cores. With no table, work takes no time.

    Only what cannot be planned away gets through: a real memory breach, a real hang, a signal.
    """

    #: A real call may be slow on a busy host without being hung.
    HOST_WATCHDOG_US = 30_000_000

    def __init__(self, surroundings: Surroundings, plan: Plan) -> None:
        self._surroundings, self._plan = surroundings, plan
        self._costs = surroundings.mission.costs
        self._spare_cores = min(plan.workers, surroundings.mission.profile.board.cores - 1)
        self._now_us = 0
        self._finish_us = [0] * CALL_DEPTH  # of each step's calls in flight

    def spent(self, stage: str, units: int) -> int:
        cost_us = round(self._costs.stage_ns[stage] * units / 1000) if self._costs else 0
        self._now_us += cost_us
        return cost_us

    def wait_until(self, time_us: int) -> int:
        self._now_us = max(self._now_us, time_us)
        return self._now_us

    def launch(self, calls: Sequence[Call], submit: Submit) -> None:
        submit(calls)
        costs_us = [min(self._cost_us(call), self._surroundings.watchdog_us) for call in calls]
        if not self._spare_cores:
            self._now_us += sum(costs_us)
        start_us, share = max(self._now_us, self._finish_us[-1]), self._spare_cores
        self._finish_us.append(start_us + (max([sum(costs_us) // share, *costs_us]) if share else 0))

    def collect(self, calls: Sequence[Call]) -> list[Outcome]:
        self.wait_until(self._finish_us.pop(0))
        outcomes = []
        for call in calls:
            cost_us = self._cost_us(call)
            if cost_us > self._surroundings.watchdog_us:
                outcome = Outcome(call.head.name, self._surroundings.watchdog_us, 0, hung=True)
            else:
                outcome = await_call(call, self.HOST_WATCHDOG_US)._replace(latency_us=cost_us)
            outcomes.append(outcome._replace(work_us=outcome.latency_us))
            if outcome.hung:
                break
        return outcomes

    def read(self, line: int) -> Reading:
        surroundings = self._surroundings
        memory = peak = self._plan.total_mib + surroundings.faults.leaked_mib(line)
        limit_mib = surroundings.mission.profile.budgets.memory_mib
        if process.may_have_peaked_over(limit_mib) and (real := process.memory_mib())[1] > limit_mib:
            memory, peak = real
        free = 0 if surroundings.faults.disk_full(line) else 1 << 60
        return Reading(self._now_us, memory, peak, free, False, surroundings.pending_commands(), {})

    def save(self) -> tuple[int, ...]:
        return (self._now_us, *self._finish_us)

    def restore(self, state: Sequence[int]) -> None:
        require(len(state) == 1 + CALL_DEPTH, "the journal is damaged; delete it to fly the pass from its start")
        self._now_us, *self._finish_us = state

    def _cost_us(self, call: Call) -> int:
        cost_us = self._costs.call_us[call.head.name] * call.batch / call.head.batch if self._costs else 0
        return round(min(cost_us + call.delay_us, 1e18))


class RealEnvironment:
    """The clock starts at the first reading. Time spent waiting for the sensor or for workers belongs to no stage."""

    def __init__(self, surroundings: Surroundings) -> None:
        from backends.boards import probe

        self._surroundings = surroundings
        self._board: Board = probe(surroundings.mission.profile.board.name)
        self._state = dataclasses.asdict(self._board.state())
        self._gpu_before_mib = self._state["gpu_memory_mib"] or 0.0
        self._gpu_peak_mib = 0.0
        self._origin_us: int | None = None
        self._lap_us = self._probed_us = 0
        self._leak: list[bytes] = []

    def spent(self, stage: str, units: int) -> int:
        began_us = self._lap_us
        return self._lap() - began_us

    def wait_until(self, time_us: int) -> int:
        self._surroundings.stop.wait(max(time_us - self._lap(), 0) / 1e6)
        return self._lap()

    def launch(self, calls: Sequence[Call], submit: Submit) -> None:
        submit(calls)
        self._lap()

    def collect(self, calls: Sequence[Call]) -> list[Outcome]:
        outcomes = []
        for call in calls:
            outcomes.append(await_call(call, self._surroundings.watchdog_us))
            if outcomes[-1].hung:
                break
        self._lap()
        return outcomes

    def read(self, line: int) -> Reading:
        surroundings = self._surroundings
        while len(self._leak) < surroundings.faults.leaked_mib(line) * 8:
            self._leak.append(b"\1" * (1 << 17))
        if self._lap_us - self._probed_us >= _BOARD_PERIOD_US:
            self._probed_us, self._state = self._lap_us, dataclasses.asdict(self._board.state())
        gpu_mib = max((self._state["gpu_memory_mib"] or 0.0) - self._gpu_before_mib, 0.0)
        self._gpu_peak_mib = max(self._gpu_peak_mib, gpu_mib)
        memory, peak = process.memory_mib()
        free = 0 if surroundings.faults.disk_full(line) else shutil.disk_usage(surroundings.spool_folder).free
        starved, commands = surroundings.starved(), surroundings.pending_commands()
        return Reading(
            self._clock_us(), memory + gpu_mib, peak + self._gpu_peak_mib, free, starved, commands, self._state
        )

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
