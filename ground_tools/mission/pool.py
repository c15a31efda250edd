"""The passes that stand for what the sensor sees, and their placing under the spacecraft."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from flightsw.base.errors import require
from flightsw.config.payload import Payload
from flightsw.navigation import Errors, Navigation
from flightsw.passfile import PassHeader, PassReader
from ground_tools.ingest import IngestOptions, ingest, is_pass
from ground_tools.mission.loading import recorded_products
from ground_tools.mission.overpasses import field_of_view_deg
from ground_tools.mission.plan import Opportunity
from ground_tools.mission.scenario import Scenario
from ground_tools.mission.sky import Sky
from ground_tools.orbits import motion
from ground_tools.orbits.pointing import Pointing
from ground_tools.simulate.passes import MIN_SIDE, simulate
from ground_tools.simulate.scenes import Simulation

#: A region is imaged in passes of this length, one after another, unless the scenario gives another.
_REGION_PASS_S = 10.0


class Footage(NamedTuple):
    """One pass of the pool. A simulated one has a seed, and is written only when it is first flown."""

    path: Path
    header: PassHeader
    period_s: float
    seed: int | None = None

    @property
    def duration_s(self) -> float:
        return self.header.lines * self.period_s

    @property
    def size_bytes(self) -> int:
        return self.header.lines * self.header.line_bytes


class PassPool:
    def __init__(self, scenario: Scenario, payload: Payload, folder: Path) -> None:
        self._payload = payload
        self._errors = Errors(scenario.imaging.pointing_error_deg)
        self.footage = self._recorded(scenario, folder) if scenario.pool.recorded else self._simulated(scenario, folder)
        self.longest = max(self.footage, key=lambda footage: footage.duration_s)

    def pixel_size_m(self, footage: Footage) -> float:
        return footage.header.pixel_size_m or self._payload.profile.sensor.ground_speed_m_s * footage.period_s

    def swath_m(self, footage: Footage) -> float:
        return footage.header.width * self.pixel_size_m(footage)

    def choose(self, opportunity: Opportunity) -> Footage:
        """Returns a pass that is lit as the ground is, or any if the pool has none such."""
        alike = [one for one in self.footage if one.header.night != opportunity.daylight] or self.footage
        return alike[opportunity.scene % len(alike)]

    def open(self, footage: Footage, sky: Sky, opportunity: Opportunity, name: str) -> PassReader:
        """Opens the footage as a pass that was taken at that time and place."""
        header, start_s = footage.header, sky.start_s + opportunity.start_s
        if footage.seed is not None and not footage.path.exists():
            simulate(footage.path, self._payload.profile, footage.seed, header.lines, header.width, header.night)
        states = motion.states_at(sky.satellite, start_s, motion.sample_times_s(footage.duration_s))
        attitudes = motion.steady_attitudes(Pointing(roll_deg=opportunity.roll_deg), states)
        sight = motion.pushbroom_sight(header.width, field_of_view_deg(sky, self.swath_m(footage)))
        navigation = Navigation(start_s, footage.period_s, states, attitudes, sight, errors=self._errors)
        labels = {key: text for key, text in header.labels.items() if key not in ("path", "row")}
        moved = replace(header, start_time_s=start_s, crs=None, transform=None, labels=labels, simulated=True)
        reader = PassReader.open(footage.path)
        reader.relabel(replace(moved, name=name, line_period_s=footage.period_s), navigation)
        return reader

    def _recorded(self, scenario: Scenario, folder: Path) -> list[Footage]:
        options, footage = IngestOptions().for_profile(self._payload.profile), []
        for number, source in enumerate(recorded_products(scenario)):
            path = source if is_pass(source) else ingest(source, folder / f"recorded-{number}.pass", options)
            with PassReader.open(path) as reader:
                self._payload.roles(reader.header)
                footage.append(Footage(path, reader.header, self._payload.line_period_us(reader.header) / 1e6))
        return footage

    def _simulated(self, scenario: Scenario, folder: Path) -> list[Footage]:
        profile, pool, design = self._payload.profile, scenario.pool, self._payload.profile.design_load
        pass_s = scenario.imaging.pass_s
        if scenario.imaging.regions and not pass_s:
            pass_s = max(_REGION_PASS_S, MIN_SIDE / design.line_rate_hz)
        lines = round(pass_s * design.line_rate_hz) if pass_s else design.lines
        require(lines >= MIN_SIDE, f"imaging.pass_s gives {lines} lines; a simulated pass has at least {MIN_SIDE}")
        footage = []
        for night in (False, True):
            header, _ = Simulation(profile, pool.seed, lines, design.width, night).header_and_ties()
            for seed in range(pool.seed, pool.seed + pool.simulated):
                path = folder / f"{'night' if night else 'day'}-{seed}.pass"
                footage.append(Footage(path, header, self._payload.line_period_us(header) / 1e6, seed))
        return footage
