"""Measures each run of fire while its block is still in the ring: score, peak readings, power and surroundings."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from flightsw.bands import Band
from flightsw.pipeline import fire_kernel
from flightsw.pipeline.power import PowerMeter, measures_power
from flightsw.protocol.packets import NO_SCORE, Basis, Ground
from flightsw.protocol.run_length import Runs
from flightsw.state.block import Block
from flightsw.state.ring import Ring

#: The roles that each peak field reports. The first that the pass has is used.
PEAK_ROLES = {"peak_mwir": ("t4", "mwir"), "peak_swir": ("swir2", "swir"), "peak_thermal_k": ("tir", "t11")}
FIRE_RUN = np.dtype(
    [
        ("density_mw_per_m2", "f8"),  # its power, over the footprint of one pixel
        *((name, "i4") for name in ("line", "column", "length")),
        *((name, "u2") for name in PEAK_ROLES),  # in counts
        ("heat", "u2"),  # the first of those that the pass has
        ("confidence", "u1"),
        ("basis", "u1"),
        ("folded", "?"),
        ("strong", "?"),  # a pixel of it passes the `likely` gate
        ("obscured", "?"),  # it lies near cloud, fill or lost lines
    ],
    align=True,
)
_OBSCURING = sum(1 << ground for ground in (Ground.CLOUD, Ground.FILL, Ground.LOST))


class FireMeter:
    def __init__(self, bands: Sequence[Band], ring: Ring, clear_pixels: int) -> None:
        """`bands` is the pass's own calibration. A run within `clear_pixels` of cloud or fill is obscured."""
        known = {band.role: band for band in bands if band.role in ring.roles}
        firsts = {name: [known[role] for role in roles if role in known] for name, roles in PEAK_ROLES.items()}
        self.peak_bands = {name: found[0] for name, found in firsts.items() if found}
        mwir = self.peak_bands.get("peak_mwir")
        self._power = PowerMeter(mwir) if mwir and measures_power(mwir) else None
        self._ring, self._reach = ring, min(clear_pixels, ring.geometry.block_lines)

    def confirmed(self, runs: Runs, block: Block, neighbours: Sequence[Block]) -> np.ndarray:
        """Returns FIRE_RUN records for runs that are fire on the block's map."""
        records = self._measure(runs, block)
        if "fire" in block.scores:
            fire_kernel.highest_bytes(block.scores["fire"], *runs[:3], records["confidence"])
        records["basis"] = Basis.NETWORK
        if block.certain is not None:
            records["basis"][_pixels_set(block.certain, runs) == runs.length] = Basis.CERTAIN
        records["strong"] = True
        if "likely" in block.gates:
            strong = block.gates["likely"].apply(self._ring.planes(block), block.ground == np.uint8(Ground.FIRE))
            records["strong"] = _pixels_set(strong, runs) > 0
        width = self._ring.geometry.width
        for each in (block, *neighbours) if self._reach else ():
            ground, top = each.ground[: each.lines], each.first_line - block.first_line
            fire_kernel.mark_near(ground, top, width, _OBSCURING, self._reach, *runs[:3], records["obscured"])
        return records

    def unconfirmed(self, runs: Runs, block: Block) -> np.ndarray:
        """Returns FIRE_RUN records for runs that only the gate saw."""
        records = self._measure(runs, block)
        records["basis"] = Basis.GATE
        return records

    def _measure(self, runs: Runs, block: Block) -> np.ndarray:
        records = np.zeros(len(runs.line), FIRE_RUN)
        records["line"], records["column"], records["length"] = runs.line + block.first_line, runs.column, runs.length
        records["confidence"] = NO_SCORE
        for name, band in self.peak_bands.items():
            fire_kernel.highest_counts(self._ring.plane(band.role, block), *runs[:3], records[name])
        if self.peak_bands:
            records["heat"] = records[next(iter(self.peak_bands))]
        if block.folded is not None:
            records["folded"] = _pixels_set(block.folded, runs) > 0
        records["density_mw_per_m2"] = self._power.density_mw_per_m2(runs, block, self._ring) if self._power else np.nan
        return records


def _pixels_set(mask: np.ndarray, runs: Runs) -> np.ndarray:
    counts = np.empty(len(runs.line), np.int32)
    fire_kernel.count_set(mask, *runs[:3], counts)
    return counts
