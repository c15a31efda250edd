"""Counts the energy of a pass: by the board's meter while that can be read, and otherwise from assumed watts."""

from __future__ import annotations

from backends.runtimes import RUNTIMES
from flightsw.config.profile import Profile
from flightsw.environment.interface import Reading
from flightsw.state.run_state import RunState


class EnergyCounter:
    def __init__(self, profile: Profile, timed: bool, state: RunState) -> None:
        self._board, self._timed, self._state, self._own = profile.board, timed, state, state.budgets.energy
        self._calls_at_once = 1 if RUNTIMES[profile.backend].on_gpu else profile.board.cores

    def count(self, reading: Reading, samples: int) -> None:
        """Adds the energy since the last reading. `samples` is the number of steps that show the level in force."""
        own, watts, power_w = self._own, self._board.watts, reading.board.get("power_w")
        elapsed_us, busy_us = max(reading.time_us - own.time_us, 0), max(self._busy_us(reading.time_us), own.busy_us)
        if power_w is not None and (own.used_j is not None or not own.time_us):
            step_j = power_w * elapsed_us / 1e6
            own.metered_us += elapsed_us
        elif watts and self._timed:
            step_j = (watts.idle * elapsed_us + (watts.busy - watts.idle) * (busy_us - own.busy_us)) / 1e6
        else:
            own.used_j, own.time_us = None, reading.time_us
            return
        own.used_j, own.time_us, own.busy_us = (own.used_j or 0.0) + step_j, reading.time_us, busy_us
        own.step_j = own.step_j + (step_j - own.step_j) / min(samples, 8) if samples > 0 else 0.0

    def _busy_us(self, now_us: int) -> int:
        """Each core at work draws an equal share of the busy watts. A GPU at work draws them all."""
        loop_us, calls_us = sum(self._state.loop.stage_us.values()), sum(self._state.budgets.call_us.values())
        return min(loop_us // self._board.cores + calls_us // self._calls_at_once, now_us)
