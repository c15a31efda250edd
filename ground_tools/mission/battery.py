"""The spacecraft's energy: what the array makes, what each load takes, and what the battery holds."""

from __future__ import annotations

import bisect
import itertools
import math
from typing import NamedTuple

import numpy as np

from ground_tools.mission.scenario import Power

USES = ("bus", "computer_idle", "processing", "sensor", "radio")


class _Load(NamedTuple):
    use: str
    start_s: float
    end_s: float
    watts: float


class Battery:
    """Charges and discharges with no loss. What it cannot hold is `unused_wh`, and what it cannot give `unmet_wh`."""

    def __init__(self, power: Power, idle_w: float, eclipses: np.ndarray) -> None:
        self._power, self._edges_s = power, eclipses.ravel().tolist()
        self._loads = [_Load("bus", 0, math.inf, power.bus_w), _Load("computer_idle", 0, math.inf, idle_w)]
        self._time_s = 0.0
        self.initial_wh = self.charge_wh = power.initial_share * power.battery_wh
        self.solar_wh = self.unused_wh = self.unmet_wh = 0.0
        self.used_wh = dict.fromkeys(USES, 0.0)
        self.history = [(0.0, self.charge_wh)]  # straight lines between these give the charge at any time

    def add_load(self, use: str, start_s: float, end_s: float, watts: float) -> None:
        """Adds a load that starts no earlier than the time that the battery has reached."""
        self._loads.append(_Load(use, start_s, end_s, watts))

    def ledger(self) -> dict[str, float]:
        """Returns the watt-hours so far. initial + solar + unmet = all the USES + unused + final."""
        given = {"initial": self.initial_wh, "solar": self.solar_wh, "unmet": self.unmet_wh}
        return {**given, **self.used_wh, "unused": self.unused_wh, "final": self.charge_wh}

    def flat_spells_s(self) -> list[list[float]]:
        runs = itertools.groupby(self.history, key=lambda point: point[1] == 0)
        spells = ([time_s for time_s, _ in points] for flat, points in runs if flat)
        return [[times_s[0], times_s[-1]] for times_s in spells if times_s[-1] > times_s[0]]

    def advance(self, until_s: float) -> None:
        first, last = (bisect.bisect(self._edges_s, time_s) for time_s in (self._time_s, until_s))
        changes_s = {*self._edges_s[first:last], *(edge for load in self._loads for edge in (load.start_s, load.end_s))}
        within_s = sorted(time_s for time_s in changes_s if self._time_s < time_s < until_s)
        for start_s, end_s in itertools.pairwise([self._time_s, *within_s, until_s]):
            if end_s > start_s:
                self._hold(start_s, end_s)
        self._time_s = max(self._time_s, until_s)
        self._loads = [load for load in self._loads if load.end_s > until_s]

    def _hold(self, start_s: float, end_s: float) -> None:
        """Accounts for a time in which neither the sunlight nor any load changes."""
        hours, sunlit = (end_s - start_s) / 3600, bisect.bisect(self._edges_s, start_s) % 2 == 0
        net_wh = sunlit * self._power.solar_w * hours
        self.solar_wh += net_wh
        for load in self._loads:
            if load.start_s <= start_s < load.end_s:
                self.used_wh[load.use] += load.watts * hours
                net_wh -= load.watts * hours
        unbounded_wh = self.charge_wh + net_wh
        charge_wh = min(max(unbounded_wh, 0.0), self._power.battery_wh)
        self.unused_wh += max(unbounded_wh - charge_wh, 0)
        self.unmet_wh += max(charge_wh - unbounded_wh, 0)
        if unbounded_wh != charge_wh != self.charge_wh:
            self.history.append((start_s + (end_s - start_s) * (charge_wh - self.charge_wh) / net_wh, charge_wh))
        self.charge_wh = charge_wh
        self.history.append((end_s, charge_wh))
