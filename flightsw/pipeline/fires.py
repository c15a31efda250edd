"""Turns runs of fire or scar into the pieces that alerts describe: extent, position, time and peak readings."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from flightsw.bands import FILL, KELVIN, RADIANCE, Band, planck_radiance
from flightsw.protocol.packets import AlertFlag, Ground
from flightsw.protocol.run_length import Runs, find_runs
from flightsw.state.block import Block
from flightsw.state.ring import Ring

#: The roles that each peak field reports. The first that the pass has is used.
PEAK_ROLES = {"peak_mwir": ("t4", "mwir"), "peak_swir": ("swir2", "swir"), "peak_thermal_k": ("tir", "t11")}
RUN = np.dtype(
    [
        *((name, "i4") for name in ("line", "column", "length", "heat")),
        *((name, "f4") for name in (*PEAK_ROLES, "power_mw")),
        ("confidence", "u1"),
        ("flags", "u1"),
    ]
)
_STEFAN_BOLTZMANN = 5.670374e-8
_BACKGROUND_REACH = 3
_AROUND = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]) * _BACKGROUND_REACH


def fire_runs(block: Block, ring: Ring, bands: dict[str, Band], pixel_size_m: float | None) -> Iterator[np.ndarray]:
    """The block's runs of confirmed and of unconfirmed fire, as RUN records. `bands` is the pass's own calibration."""
    if "fire" not in block.scores and block.unconfirmed is None:
        return
    kinds = (block.ground == np.uint8(Ground.FIRE)).view(np.uint8)
    if block.unconfirmed is not None:
        kinds = kinds | block.unconfirmed.view(np.uint8) << np.uint8(1)
    roles = {name: next((role for role in roles if role in ring.roles), None) for name, roles in PEAK_ROLES.items()}
    for runs in find_runs(kinds):
        burning = np.flatnonzero(runs.value)
        if not len(burning):
            continue
        records = select_runs(runs, burning, block.first_line)
        confirmed = runs.value[burning] == 1
        if "fire" in block.scores:
            records["confidence"] = runs.maximum(block.scores["fire"])[burning] * confirmed
        flags = ~confirmed * int(AlertFlag.UNCONFIRMED)
        if block.folded is not None:
            flags |= runs.maximum(block.folded)[burning] * int(AlertFlag.FOLDED)
        for name, role in roles.items():
            records[name] = np.nan
            if role:
                counts = runs.maximum(ring.plane(role, block))[burning]
                records[name] = bands[role].values(counts)
                records["heat"] = np.where(records["heat"], records["heat"], counts)
                flags |= (counts >= bands[role].saturation) * int(AlertFlag.SATURATED)
        records["flags"] = flags
        mwir = roles["peak_mwir"]
        records["power_mw"] = _power_mw(records, block, ring, bands[mwir], pixel_size_m) if mwir else np.nan
        yield records


def select_runs(runs: Runs, chosen: np.ndarray, first_line: int) -> np.ndarray:
    records = np.zeros(len(chosen), RUN)
    records["line"] = runs.line[chosen] + first_line
    records["column"], records["length"] = runs.column[chosen], runs.length[chosen]
    return records


def describe_pieces(runs: np.ndarray, starts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A record for each group of runs from one of `starts` to the next, placed mid-way along its run of most `heat`."""
    pieces = np.zeros(len(starts), dtype)
    line, column, length = runs["line"], runs["column"], runs["length"]
    rank = runs["heat"].astype(np.int64) * len(runs) + np.arange(len(runs))[::-1]
    anchor = len(runs) - 1 - np.maximum.reduceat(rank, starts) % len(runs)
    pieces["line"], pieces["column"] = line[anchor], column[anchor] + length[anchor] // 2
    pieces["pixels"] = np.add.reduceat(length, starts)
    pieces["top"], pieces["left"] = top, left = line[starts], np.minimum.reduceat(column, starts)
    pieces["height"] = np.maximum.reduceat(line, starts) + 1 - top
    pieces["width"] = np.maximum.reduceat(column + length, starts) - left
    pieces["confidence"] = np.maximum.reduceat(runs["confidence"], starts)
    return pieces


def _power_mw(runs: np.ndarray, block: Block, ring: Ring, band: Band, pixel_size_m: float | None) -> np.ndarray | float:
    """Wooster's MWIR radiance method, against the lower quartile of eight pixels round each burning one."""
    if not (pixel_size_m and band.wavelength_um and band.unit in (KELVIN, RADIANCE)):
        return np.nan
    counts = ring.plane(band.role, block, _BACKGROUND_REACH)
    starts = np.cumsum(runs["length"]) - runs["length"]
    first = (runs["line"] - block.first_line + _BACKGROUND_REACH) * counts.shape[1] + runs["column"]
    pixels = np.repeat(first - starts, runs["length"]) + np.arange(runs["length"].sum())
    around = np.stack([counts.take(pixels + offset, mode="wrap") for offset in _AROUND @ (counts.shape[1], 1)], 1)
    around.sort(1)
    absent = (around == FILL).sum(1)
    background = around[np.arange(len(pixels)), np.minimum(absent + (len(_AROUND) - absent) // 4, len(_AROUND) - 1)]
    fire, ambient = band.values(counts.take(pixels)), band.values(background)
    if band.unit == KELVIN:
        fire, ambient = planck_radiance(fire, band.wavelength_um), planck_radiance(ambient, band.wavelength_um)
    excess = np.add.reduceat(np.maximum(fire - ambient, 0).astype(np.float64), starts)
    return np.round(excess * (pixel_size_m**2 * _STEFAN_BOLTZMANN / _power_law(band.wavelength_um) / 1e6), 6)


def _power_law(wavelength_um: float) -> float:
    """The a of radiance = a T^4 over the temperatures of fire: 3.2e-9 near 3.9 um."""
    temperature_k = np.arange(650.0, 1301.0, 10)
    return float(f"{np.mean(planck_radiance(temperature_k, wavelength_um) / temperature_k**4):.4g}")
