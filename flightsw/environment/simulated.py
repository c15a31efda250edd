"""The simulated environment: planned memory, and time from a cost table."""

from __future__ import annotations

from typing import Mapping, Sequence

from backends.runtimes import RUNTIMES
from flightsw.base import memory
from flightsw.base.errors import require
from flightsw.environment.interface import Outcome, Reading, RunInputs, Submit
from flightsw.inference.workers import Call


class SimulatedEnvironment:
    """Planned memory, and time from the cost table on the profile's cores. With no table, work takes no time.

    Only what cannot be planned away gets through: a real memory breach, a real hang, a signal.
    """

    #: A real call may be slow on a busy host without being hung.
    HOST_WATCHDOG_US = 30_000_000

    def __init__(
        self, inputs: RunInputs, planned_mib: float, workers: int, call_depth: int, own_process: bool = True
    ) -> None:
        """A run that shares its process with other work says so, since the real memory is then not its own."""
        self._inputs, self._planned_mib, self._own_process = inputs, planned_mib, own_process
        self._costs = inputs.payload.costs
        profile = inputs.payload.profile
        self._spare_cores = 1 if RUNTIMES[profile.backend].on_gpu else min(workers, profile.board.cores - 1)
        self._now_us, self._watchdog_us = 0, inputs.watchdog_us
        self._call_costs_us: dict[tuple[str, int, int, float], int] = {}
        self._finish_us = [0] * call_depth  # of each step's calls in flight

    def spent(self, stage: str, units: int, details: Mapping[str, int]) -> int:
        cost_us = self._costs.stage_us(stage, units, details) if self._costs else 0
        self._now_us += cost_us
        return cost_us

    def wait_until(self, time_us: int) -> int:
        self._now_us = max(self._now_us, time_us)
        return self._now_us

    def launch(self, calls: Sequence[Call], submit: Submit) -> None:
        submit(calls)
        costs_us = [min(self._cost_us(call), self._watchdog_us) for call in calls]
        if not self._spare_cores:
            self._now_us += sum(costs_us)
        start_us, share = max([self._now_us, *self._finish_us]), self._spare_cores
        self._finish_us.append(start_us + (max([sum(costs_us) // share, *costs_us]) if share else 0))

    def collect(self, calls: Sequence[Call]) -> list[Outcome]:
        self.wait_until(self._finish_us.pop(0))
        outcomes: list[Outcome] = []
        for call in calls:
            cost_us = self._cost_us(call)
            if cost_us > self._watchdog_us:
                return [*outcomes, Outcome(call.head.name, self._watchdog_us, self._watchdog_us, hung=True)]
            if not call.done.wait(self.HOST_WATCHDOG_US / 1e6):
                return [*outcomes, Outcome(call.head.name, cost_us, cost_us, hung=True)]
            outcomes.append(Outcome(call.head.name, cost_us, cost_us, call.error is not None, False, call.nan))
        return outcomes

    def read(self, line: int) -> Reading:
        inputs = self._inputs
        now = peak = self._planned_mib + inputs.faults.leaked_mib(line)
        limit_mib = inputs.payload.profile.budgets.memory_mib
        if (
            self._own_process
            and memory.may_have_peaked_over(limit_mib)
            and (real := memory.memory_mib())[1] > limit_mib
        ):
            now, peak = real
        free = 0 if inputs.faults.disk_full(line) else 1 << 60
        return Reading(self._now_us, now, peak, free, False, inputs.pending_commands(), {})

    def save(self) -> tuple[int, ...]:
        return (self._now_us, *self._finish_us)

    def restore(self, state: Sequence[int]) -> None:
        whole = len(state) == 1 + len(self._finish_us)
        require(whole, "the journal is damaged; delete it to fly the pass from its start")
        self._now_us, *self._finish_us = state

    def _cost_us(self, call: Call) -> int:
        key = call.head.name, call.stop - call.start, call.batch, call.delay_us
        if key not in self._call_costs_us:
            costs, head = self._costs, call.head
            cost_us = costs.call_us[head.name] * costs.charged_tiles(*key[:3]) / head.batch if costs else 0
            self._call_costs_us[key] = round(min(cost_us + call.delay_us, 1e18))
        return self._call_costs_us[key]
