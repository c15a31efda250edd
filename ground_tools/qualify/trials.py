"""The flights of a qualification: the design load, the soak, and the search for the highest line rate."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from flightsw.base.errors import BudgetError, InputError
from flightsw.bench.sources import LoopedPass
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.passfile import MAX_LINES
from ground_tools.bench.far_end import FarEnd
from ground_tools.bench.session import fly, new_start
from ground_tools.qualify.samples import Flight, pooled

#: An overload trial lasts this share of the soak, within these limits.
TRIAL_SHARE, TRIAL_LIMITS_S = 0.05, (0.4, 10.0)
#: The search ends after this many trials, or once it has the highest rate to within this ratio.
SEARCH_TRIALS, SEARCH_RATIO = 6, 1.1
#: A unit that has taken twice the soak's duration, and this much more, is not flown again.
OVERDUE_S = 10.0


@dataclass
class Trials:
    address: str
    key: bytes
    payload: Payload
    options: RunOptions
    held: Path  # the unit holds a copy
    live: Path | None  # fed instead of it for the design load and the soak
    scratch: Path
    say: Callable[[str], object]
    flights: list[Flight] = field(default_factory=list)
    far_end: FarEnd | None = None
    failure: InputError | BudgetError | None = None  # what ended the soak early
    overload_failure: InputError | BudgetError | None = None
    began_s: float = field(default_factory=time.monotonic)

    @property
    def held_mib(self) -> float:
        return max((flight.summary["bench"]["held_mib"] for flight in self.flights), default=0.0)

    @property
    def highest_line_rate_hz(self) -> float | None:
        """The highest rate that was held, with none at or below it that was not."""
        missed_hz = min((flight.line_rate_hz for flight in self.flights if not flight.kept_up), default=math.inf)
        return max((flight.line_rate_hz for flight in self.flights if flight.line_rate_hz < missed_hz), default=None)

    def soak(self, duration_s: float) -> None:
        """Flies design passes, one after another, until the sensor has run for that long. The last may be cut short."""
        load = self.payload.profile.design_load
        left = math.ceil(duration_s * load.line_rate_hz)
        while left > 0:
            phase = "soak" if self.flights else "design"
            try:
                flight = self._fly(phase, min(left, load.lines), load.line_rate_hz, self.live)
            except (InputError, BudgetError) as error:
                if isinstance(error, InputError) and not self.flights:
                    raise
                self.failure = error
                return
            left -= flight.summary["pass"]["lines"]
            overdue = sum(each.summary["timing"]["processing_s"] for each in self.flights) > 2 * duration_s + OVERDUE_S
            if overdue or flight.summary["stopped_by"]:
                return

    def overload(self, duration_s: float) -> None:
        """Searches for the highest line rate that the unit holds.

        No further trial starts once it has taken as long as the soak.
        """
        if not (self.failure or self.flights[-1].summary["stopped_by"]):
            try:
                trial_s = min(max(duration_s * TRIAL_SHARE, TRIAL_LIMITS_S[0]), TRIAL_LIMITS_S[1])
                self._search(trial_s, time.monotonic() + duration_s)
            except (InputError, BudgetError) as error:
                self.overload_failure = error

    def _search(self, trial_s: float, deadline_s: float) -> None:
        """Bisects for the highest rate held.

        It starts at the rate at which the design pass would have had no rest or, if the soak fell behind, below that.
        """
        design = self.flights[0]
        busy_s = sum(pooled([design], prefix).sum() for prefix in ("stage_ms.", "call_ms.")) / 1e3
        rate_hz = design.line_rate_hz * max(design.sensor_s / busy_s, 1.25)
        low_hz, high_hz = design.line_rate_hz, math.inf
        if self.highest_line_rate_hz is None:
            low_hz, high_hz = 0.0, design.line_rate_hz
            rate_hz = high_hz * min(max(design.sensor_s / busy_s, 0.1), 0.8)
        least_lines = 8 * self.payload.profile.sensor.block_lines
        for _ in range(SEARCH_TRIALS):
            flight = self._fly(
                "overload", min(max(round(rate_hz * trial_s), least_lines), MAX_LINES // 2), rate_hz, None
            )
            low_hz, high_hz = (rate_hz, high_hz) if flight.kept_up else (low_hz, rate_hz)
            rate_hz = min((low_hz + high_hz) / 2, 2 * rate_hz)
            if time.monotonic() > deadline_s:
                return
            if high_hz <= low_hz * SEARCH_RATIO or least_lines / rate_hz > 4 * trial_s:
                break
        if high_hz < math.inf and low_hz:  # far enough past the limit, for long enough, to show how the unit sheds
            lines = min(max(round(3 * high_hz * trial_s), 3 * self.payload.profile.source.buffer_lines), MAX_LINES // 2)
            self._fly("overload", min(lines, round(12 * high_hz * trial_s) + 1), 3 * high_hz, None)

    def _fly(self, phase: str, lines: int, rate_hz: float, live: Path | None) -> Flight:
        options, began_s = self.options, time.monotonic() - self.began_s
        start = new_start(
            self.payload,
            not live,
            lines=lines,
            line_rate_hz=rate_hz,
            threads=options.threads,
            faults=(*options.faults,),
        )
        with (live or self.held).open("rb") as file:
            flown = fly(
                self.address, self.key, self.payload, start, LoopedPass(file, lines), self.scratch, far_end=self.far_end
            )
        flight = Flight.read(phase, began_s, flown, self.scratch, self.payload.profile.sensor.block_lines)
        self.flights.append(flight)
        outcome = "held" if flight.kept_up else "fell behind" if flight.nominal else "shed work or broke a budget"
        self.say(
            f"{began_s:5.0f} s  {phase:8} {flight.summary['pass']['lines']:7,} lines at {rate_hz:6,.0f} a second, "
            f"peak {flight.summary['peak_memory_mib']:.1f} MiB: {outcome}"
        )
        return flight
