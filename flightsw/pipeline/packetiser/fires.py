"""Measures each run of fire while its block is still in the ring: score, peak readings, power and surroundings."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from flightsw.bands import Band
from flightsw.base.runs import Runs, overlaps
from flightsw.pipeline.classify.stage import Judged
from flightsw.pipeline.packetiser import fire_kernel
from flightsw.pipeline.packetiser.pieces import run_table
from flightsw.pipeline.packetiser.power import PowerMeter, measures_power
from flightsw.state.ring import Ring

#: The roles that each peak field reports. The first that the pass has is used.
PEAK_ROLES = {"peak_mwir": ("t4", "mwir"), "peak_swir": ("swir2", "swir"), "peak_thermal_k": ("tir", "t11")}
#: What is known of each run, beside its peak counts and its `weight`, which counts its pixels with good readings.
FACTS = (
    "score",  # its highest, plus one, or 0 if it has none
    "networked",  # the network confirmed a pixel of it
    "certain",  # it confirmed none, but the `certain` gate did
    "folded",
    "strong",  # a pixel of it passes the `likely` gate
    "obscured",  # it lies near cloud, fill or lost lines
    "continues",  # it touches a likely fire that has been sent
)


class FireRuns(NamedTuple):
    table: np.ndarray  # as `run_table` makes it, with the meter's `facts`
    density_mw_per_m2: np.ndarray  # each one's power, over the footprint of one pixel


class FireMeter:
    def __init__(self, bands: Sequence[Band], ring: Ring, clear_pixels: int) -> None:
        """`bands` is the pass's own calibration. A run within `clear_pixels` of cloud or fill is obscured."""
        known = {band.role: band for band in bands if band.role in ring.roles}
        firsts = {name: [known[role] for role in roles if role in known] for name, roles in PEAK_ROLES.items()}
        self.peak_bands = {name: found[0] for name, found in firsts.items() if found}
        self.facts = (*FACTS, *self.peak_bands)
        mwir = self.peak_bands.get("peak_mwir")
        self._power = PowerMeter(mwir) if mwir and measures_power(mwir) else None
        self._ring, self._reach = ring, min(clear_pixels, ring.geometry.block_lines)
        self._peak_indices = [ring.roles.index(band.role) for band in self.peak_bands.values()]

    def confirmed(self, runs: Runs, judged: Judged, obscuring: Runs, continued: Runs) -> FireRuns:
        """Measures some of a block's fire. `obscuring` is the cloud and fill in it and in the blocks beside it."""
        measured, rows = self._measure(runs, judged)
        fire, gates, width = judged.fire, judged.screened.rules.gates, self._ring.geometry.width
        rows["score"][:] = judged.scores["fire"].highest(runs) + np.uint8(1)  # NO_VERDICT, 255, wraps round to 0
        rows["networked"][:] = 1
        if fire.certain:
            rows["certain"][:] = overlaps(runs, fire.certain) == rows["length"]
            rows["networked"] -= rows["certain"]
        strong = runs - fire.doubtful
        if "likely" in gates:
            strong = gates["likely"].screen(self._ring.planes(judged.screened.conditioned.block), strong).passed
        near = (obscuring & runs.grown(self._reach, width)).grown(self._reach, width) if self._reach else None
        for name, others in (("strong", strong), ("obscured", near), ("continues", continued)):
            if others:
                rows[name][:] = overlaps(runs, others) > 0
        return measured

    def unconfirmed(self, runs: Runs, judged: Judged) -> FireRuns:
        """Measures runs that only the gate saw."""
        return self._measure(runs, judged)[0]

    def _measure(self, runs: Runs, judged: Judged) -> tuple[FireRuns, dict[str, np.ndarray]]:
        conditioned = judged.screened.conditioned
        planes = self._ring.planes(conditioned.block)
        table, rows = run_table(runs.table(), conditioned.block.first_line, self.facts)
        if self.peak_bands:
            peaks = table[len(table) - len(self.peak_bands) :]
            fire_kernel.highest_counts(planes.counts, planes.first_line, self._peak_indices, runs.edges, peaks)
            rows["heat"][:] = peaks[0]
        rows["weight"][:] = rows["length"] - overlaps(runs, judged.fire.doubtful)
        if conditioned.folded:
            rows["folded"][:] = overlaps(runs, conditioned.folded) > 0
        density = self._power.density_mw_per_m2(runs, planes) if self._power else np.full(len(runs), np.nan)
        return FireRuns(table, density), rows
