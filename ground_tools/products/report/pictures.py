"""The input as a backdrop: natural colour, false colour, the gate's candidates, and a chip for each alert."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightsw.bands import FILL, KELVIN, MAX_COUNT, REFLECTANCE, Band
from flightsw.config.profile import Profile
from flightsw.passfile import PassReader
from flightsw.pipeline.wiring import screened_blocks
from flightsw.state.block import Block
from flightsw.state.ring import Geometry, Ring
from ground_tools.products.report.layers import Layer, MaskLayer, jpeg, overview_step
from ground_tools.progress import track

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


class PassSurvey:
    """Reads a pass through the flight's conditioning and gates. It needs no alerts, so it can run during the flight."""

    def __init__(self, pass_path: Path, profile: Profile, cancelled: Callable[[], bool] = bool) -> None:
        self._path, self._profile = pass_path, profile
        with PassReader.open(pass_path) as reader:
            self._header = header = reader.header
        relative = profile.sensor.self_calibrate
        self._bands = {b.role: Band(b.role, 0.01, -100) if b.role in relative else b for b in header.bands}
        roles = [role for role in header.roles if role in profile.sensor.roles]
        self._ring = Ring(Geometry.of(header.width, profile.sensor.block_lines, ()), roles)
        views = {name: next((c for c in choices if set(c) <= set(roles)), None) for name, choices in _VIEWS.items()}
        shown = {name: colours for name, colours in views.items() if colours} or {roles[0]: (roles[0],) * 3}
        self._chip_roles, self._step = next(iter(shown.values())), overview_step(header.lines, header.width)

        overview, self._gate = self._scan({role for colours in shown.values() for role in colours}, cancelled)
        self._tables = {role: stretch(self._bands[role], counts[::3, ::3]) for role, counts in overview.items()}
        self._views = {name: Layer(jpeg(self._colour(overview, roles)), self._step) for name, roles in shown.items()}

    def pictures(self, places: np.ndarray) -> Pictures:
        """Returns the pictures, with a chip for each row of `places`, which starts with a line and a column."""
        wanted = self._step > 1 and len(places)
        return Pictures(self._views, self._gate, self._sheets(places[:MAX_CHIPS, :2] - CHIP // 2) if wanted else [])

    def _scan(self, roles: set[str], cancelled: Callable[[], bool]) -> tuple[dict[str, np.ndarray], Layer]:
        header, step = self._header, self._step
        overview = {role: np.zeros((-(-header.lines // step), -(-header.width // step)), np.uint16) for role in roles}
        gate = MaskLayer(header.lines, header.width, dict(GATE_COLOURS.values()))
        labels = ["fire", "scar"] if self._profile.gates.get("scar") and not header.night else ["fire"]
        for block in self._blocks(labels, 0, header.lines):
            if cancelled():
                break
            for role, plane in overview.items():
                sampled = self._counts(role, block)[-block.first_line % step :: step, : header.width : step]
                plane[-(-block.first_line // step) :][: len(sampled)] = sampled
            mask = np.zeros((block.lines, header.width), np.uint8)
            for label, candidates in block.candidates.items():
                part = candidates[: block.lines, : header.width].view(np.uint8)
                np.maximum(mask, part * np.uint8(GATE_COLOURS[label][0]), out=mask)
            gate.add(mask)
        return overview, gate.finish()

    def _sheets(self, corners: np.ndarray) -> list[str]:
        chips = {role: np.zeros((len(corners), CHIP, CHIP), np.uint16) for role in self._chip_roles}
        tops, width = corners[:, 0], self._header.width
        for block in self._blocks([], int(tops.min()), int(tops.max()) + CHIP):
            near = np.flatnonzero((tops < block.first_line + block.lines) & (tops + CHIP > block.first_line))
            lines = tops[near, None] + np.arange(CHIP) - block.first_line
            chip, row = np.nonzero((lines >= 0) & (lines < block.lines))
            columns = corners[near[chip], 1, None] + np.arange(CHIP)
            columns[(columns < 0) | (columns > width)] = width  # the ring has fill there
            for role in chips if len(near) else ():
                chips[role][near[chip], row] = self._counts(role, block)[lines[chip, row, None], columns]
        sheets = []
        for start in range(0, len(corners), CHIPS_ACROSS**2):
            some = self._colour({r: c[start : start + CHIPS_ACROSS**2] for r, c in chips.items()}, self._chip_roles)
            rows = np.pad(some, [(0, -len(some) % CHIPS_ACROSS), *[(0, 0)] * 3]).reshape(
                -1, CHIPS_ACROSS, CHIP, CHIP, 3
            )
            sheets.append(jpeg(rows.swapaxes(1, 2).reshape(-1, CHIPS_ACROSS * CHIP, 3)))
        return sheets

    def _blocks(self, labels: Sequence[str], start: int, stop: int) -> Iterable[Block]:
        step = self._ring.geometry.block_lines
        firsts = range(max(start // step - 1, 0) * step, min(stop, self._header.lines), step)
        with PassReader.open(self._path) as reader:
            blocks = screened_blocks(reader, self._profile, self._ring, labels, firsts.start)
            yield from track(itertools.islice(blocks, len(firsts)), "Drawing", len(firsts))

    def _counts(self, role: str, block: Block) -> np.ndarray:
        counts = self._ring.plane(role, block)[: block.lines]
        if role in self._profile.sensor.self_calibrate:  # each block has a scale of its own
            return self._bands[role].counts(block.bands[role].values(counts))
        return counts

    def _colour(self, counts: Mapping[str, np.ndarray], roles: Sequence[str]) -> np.ndarray:
        return np.stack([self._tables[role][counts[role]] for role in roles], -1)


def stretch(band: Band, sample: np.ndarray) -> np.ndarray:
    """Returns a table from counts to brightness."""
    values = band.values(np.arange(MAX_COUNT + 1))
    if band.unit == REFLECTANCE:
        low, high = _REFLECTANCE_RANGE.get(band.role, _VISIBLE_RANGE)
    else:
        seen = values[sample[sample != FILL]]
        low, high = np.percentile(seen, [1, 99]) if seen.size else (0, 1)
        spread = max(high - low, 10 if band.unit == KELVIN else 1e-6)
        low, high = low - 0.1 * spread, low + 2.2 * spread  # ground stays dark, leaving room for fire
    return np.nan_to_num(255 * np.clip((values - low) / (high - low), 0, 1) ** _GAMMA).astype(np.uint8)
