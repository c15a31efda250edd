"""The input as a backdrop: natural colour, false colour, the gate's candidates, and a chip for each alert."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightsw.bands import FILL, KELVIN, MAX_COUNT, REFLECTANCE, Band
from flightsw.passfile import PassHeader, PassReader
from flightsw.profile import Profile
from flightsw.ring import Block, Geometry, Ring
from ground_tools.progress import track
from ground_tools.report.layers import Layer, MaskLayer, jpeg, overview_step
from ground_tools.rescreen import screened_blocks

CHIP = 32
CHIPS_ACROSS = 32  # a sheet holds this many squared
MAX_CHIPS = 20_000
#: The gate mask's values. Fire is highest, so that it survives shrinking.
GATE_COLOURS = {"scar": (1, (90, 200, 250, 150)), "fire": (2, (255, 235, 60, 255))}

#: Each view's roles for red, green and blue. The first that the pass has is the one with chips.
_VIEWS = {
    "SWIR false colour": (("swir2", "swir1", "red"), ("swir2", "nir", "red")),
    "Natural colour": (("red", "green", "blue"),),
    "Thermal false colour": (("t4", "t11", "t11"),),
    "MWIR": (("mwir",) * 3, ("t4",) * 3),
    "11 µm": (("t11",) * 3,),
    "SWIR": (("swir",) * 3,),
}
#: Black and white in reflectance. Fire outshines the range, and other roles are stretched to the scene.
_REFLECTANCE_RANGE = {"swir2": (0.0, 0.55), "swir1": (0.0, 0.6), "nir": (0.0, 0.6)}
_VISIBLE_RANGE = (0.02, 0.34)
_GAMMA = 0.75


@dataclass(frozen=True)
class Pictures:
    views: dict[str, Layer]
    gate: Layer
    chip_sheets: list[str]  # none where the first view already has every pixel


def take_pictures(pass_path: Path, profile: Profile, places: np.ndarray) -> Pictures:
    """Reads the pass once, through the flight's conditioning and gates. `places` starts with line and column."""
    with PassReader.open(pass_path) as reader:
        header = reader.header
        roles = [role for role in header.roles if role in profile.sensor.roles]
        views = {name: next((c for c in choices if set(c) <= set(roles)), None) for name, choices in _VIEWS.items()}
        shown = {name: colours for name, colours in views.items() if colours} or {roles[0]: (roles[0],) * 3}
        ring = Ring(Geometry.of(header.width, profile.sensor.block_lines, ()), roles)
        camera = _Camera(header, ring, list(shown.values()), places[:MAX_CHIPS], profile.sensor.self_calibrate)
        gate = MaskLayer(header.lines, header.width, dict(GATE_COLOURS.values()))
        labels = [
            label for label in GATE_COLOURS if label == "fire" or (profile.gates.get("scar") and not header.night)
        ]
        count = -(-header.lines // ring.geometry.block_lines)
        for block in track(itertools.islice(screened_blocks(reader, profile, ring, labels), count), "Drawing", count):
            camera.add(block)
            mask = np.zeros((block.lines, header.width), np.uint8)
            for label, candidates in block.candidates.items():
                part = candidates[: block.lines, : header.width].view(np.uint8)
                np.maximum(mask, part * np.uint8(GATE_COLOURS[label][0]), out=mask)
            gate.add(mask)
    images = {name: Layer(jpeg(camera.overview(colours)), camera.step) for name, colours in shown.items()}
    return Pictures(images, gate.finish(), camera.chip_sheets())


class _Camera:
    """Keeps the counts of an overview and of the chips, so that one stretch suits both."""

    def __init__(
        self,
        header: PassHeader,
        ring: Ring,
        views: Sequence[Sequence[str]],
        places: np.ndarray,
        relative: Sequence[str],
    ) -> None:
        self.step = step = overview_step(header.lines, header.width)
        self._ring, self._width, self._chip_roles, self._relative = ring, header.width, views[0], relative
        self._bands = {b.role: Band(b.role, 0.01, -100) if b.role in relative else b for b in header.bands}
        shape = -(-header.lines // step), -(-header.width // step)
        self._overview = {role: np.zeros(shape, np.uint16) for view in views for role in view}
        self._corners = places[: None if step > 1 else 0, :2] - CHIP // 2
        self._chips = {role: np.zeros((len(self._corners), CHIP, CHIP), np.uint16) for role in views[0]}

    def add(self, block: Block) -> None:
        first, step, tops = block.first_line, self.step, self._corners[:, 0]
        near = np.flatnonzero((tops < first + block.lines) & (tops + CHIP > first))
        lines = tops[near, None] + np.arange(CHIP) - first
        chip, row = np.nonzero((lines >= 0) & (lines < block.lines))
        columns = self._corners[near[chip], 1, None] + np.arange(CHIP)
        columns[(columns < 0) | (columns > self._width)] = self._width  # the ring has fill there
        for role, overview in self._overview.items():
            counts = self._ring.plane(role, block)[: block.lines]
            if role in self._relative:  # each block has a scale of its own
                counts = self._bands[role].counts(block.bands[role].values(counts))
            sampled = counts[-first % step :: step, : self._width : step]
            overview[-(-first // step) :][: len(sampled)] = sampled
            if role in self._chips:
                self._chips[role][near[chip], row] = counts[lines[chip, row, None], columns]

    def overview(self, roles: Sequence[str]) -> np.ndarray:
        return self._colour(self._overview, roles)

    def chip_sheets(self) -> list[str]:
        sheets = []
        for start in range(0, len(self._corners), CHIPS_ACROSS**2):
            chips = self._colour(
                {r: c[start : start + CHIPS_ACROSS**2] for r, c in self._chips.items()}, self._chip_roles
            )
            rows = np.pad(chips, [(0, -len(chips) % CHIPS_ACROSS), *[(0, 0)] * 3]).reshape(
                -1, CHIPS_ACROSS, CHIP, CHIP, 3
            )
            sheets.append(jpeg(rows.swapaxes(1, 2).reshape(-1, CHIPS_ACROSS * CHIP, 3)))
        return sheets

    def _colour(self, counts: Mapping[str, np.ndarray], roles: Sequence[str]) -> np.ndarray:
        return np.stack([self._tables[role][counts[role]] for role in roles], -1)

    @functools.cached_property
    def _tables(self) -> dict[str, np.ndarray]:
        return {role: stretch(self._bands[role], counts[::3, ::3]) for role, counts in self._overview.items()}


def stretch(band: Band, sample: np.ndarray) -> np.ndarray:
    """A table from counts to brightness."""
    values = band.values(np.arange(MAX_COUNT + 1))
    if band.unit == REFLECTANCE:
        low, high = _REFLECTANCE_RANGE.get(band.role, _VISIBLE_RANGE)
    else:
        seen = values[sample[sample != FILL]]
        low, high = np.percentile(seen, [1, 99]) if seen.size else (0, 1)
        spread = max(high - low, 10 if band.unit == KELVIN else 1e-6)
        low, high = low - 0.1 * spread, low + 2.2 * spread  # ground stays dark, leaving room for fire
    return np.nan_to_num(255 * np.clip((values - low) / (high - low), 0, 1) ** _GAMMA).astype(np.uint8)
