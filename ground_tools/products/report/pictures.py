"""The input as a backdrop: natural colour, false colour, the gate's candidates, and details round each alert."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightsw.bands import FILL, KELVIN, MAX_COUNT, REFLECTANCE, Band
from flightsw.config.profile import Profile
from flightsw.pipeline.acquisition.ground_lines import open_lines
from flightsw.pipeline.gating import Screened
from flightsw.pipeline.wiring import screened_blocks
from flightsw.state.block import Block
from flightsw.state.ring import Geometry, Ring
from ground_tools.products.report.details import CELL, DetailCells
from ground_tools.products.report.layers import Layer, MaskLayer, jpeg, overview_step, png
from ground_tools.progress import track

CELLS_ACROSS = 64  # a sheet of details holds this many squared
_EXACT_REACH = 4  # pixels round an alert that lose nothing
#: The gate mask's values. Fire is highest, so that it survives shrinking.
GATE_COLOURS = {"scar": (1, (90, 200, 250, 150)), "fire": (2, (255, 235, 60, 255))}

#: Each view's roles for red, green and blue. The first that the pass has lies under the detections.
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
class Details:
    """Cells of one view at full size, packed on sheets."""

    view: str
    sheets: list[str]
    places: list[list[int]]  # the row and column of each cell


@dataclass(frozen=True)
class Pictures:
    views: dict[str, Layer]
    gate: Layer
    details: list[Details]  # in the order that they are drawn


class PassSurvey:
    """Reads a pass through the flight's conditioning and gates. It needs no alerts, so it can run during the flight."""

    def __init__(self, pass_path: Path, profile: Profile, cancelled: Callable[[], bool] = bool) -> None:
        self._path, self._profile = pass_path, profile
        with open_lines(pass_path, profile) as reader:
            self._header = header = reader.header
        relative = profile.sensor.self_calibrate
        self._bands = {b.role: Band(b.role, 0.01, -100) if b.role in relative else b for b in header.bands}
        roles = [role for role in header.roles if role in profile.sensor.roles]
        self._ring = Ring(Geometry.of(header.width, profile.sensor.block_lines, ()), roles)
        views = {name: next((c for c in choices if set(c) <= set(roles)), None) for name, choices in _VIEWS.items()}
        shown = {name: colours for name, colours in views.items() if colours} or {roles[0]: (roles[0],) * 3}
        self._step = overview_step(header.lines, header.width)
        self._fiery = {name: roles for name, roles in shown.items() if name != "Natural colour" or len(shown) == 1}
        self._detailed = sorted({role for roles in self._fiery.values() for role in roles})

        used = {role for colours in shown.values() for role in colours}
        overview, self._gate, (self._cell_places, self._cells) = self._scan(used, cancelled)
        self._tables = {role: stretch(self._bands[role], counts[::3, ::3]) for role, counts in overview.items()}
        bright = {role: self._tables[role][counts] for role, counts in overview.items()}
        self._views = {name: Layer(jpeg([bright[role] for role in roles]), self._step) for name, roles in shown.items()}

    def pictures(self, places: np.ndarray) -> Pictures:
        """Returns the pictures, with the details round each row of `places`, as in `Chart.places`."""
        exact, first = self._cells_near(places, _EXACT_REACH), next(iter(self._fiery))
        details = [
            self._details(view, exact, png) for view in self._fiery
        ]  # JPEG gives a small fire its ground's colour
        if self._step > 1:
            details.insert(0, self._details(first, self._cells_near(places, CELL) & ~exact, jpeg))
        return Pictures(self._views, self._gate, details)

    def _cells_near(self, places: np.ndarray, reach: int) -> np.ndarray:
        near = np.zeros((self._header.lines // CELL + 1, self._header.width // CELL + 1), bool)
        for top, left, height, width in places[:, 2:].tolist() if len(self._cell_places) else ():
            rows = slice(max(top - reach, 0) // CELL, (top + height - 1 + reach) // CELL + 1)
            near[rows, max(left - reach, 0) // CELL : (left + width - 1 + reach) // CELL + 1] = True
        return near[tuple(self._cell_places.T)]

    def _details(self, view: str, wanted: np.ndarray, encode: Callable[[list[np.ndarray]], str]) -> Details:
        chosen, sheets = np.flatnonzero(wanted), []
        for start in range(0, len(chosen), CELLS_ACROSS**2):
            cells = self._cells[:, chosen[start : start + CELLS_ACROSS**2]]
            cells = np.pad(cells, [(0, 0), (0, -cells.shape[1] % CELLS_ACROSS), (0, 0), (0, 0)])
            cells = cells.reshape(len(cells), -1, CELLS_ACROSS, CELL, CELL).swapaxes(2, 3)
            planes = dict(zip(self._detailed, cells.reshape(len(cells), -1, CELLS_ACROSS * CELL), strict=True))
            sheets.append(encode([self._tables[role].take(planes[role]) for role in self._fiery[view]]))
        return Details(view, sheets, self._cell_places[chosen].tolist())

    def _scan(
        self, roles: set[str], cancelled: Callable[[], bool]
    ) -> tuple[dict[str, np.ndarray], Layer, tuple[np.ndarray, np.ndarray]]:
        """Returns each role's overview, the gate mask, and the cells of detail."""
        header, step = self._header, self._step
        overview = {role: np.zeros((-(-header.lines // step), -(-header.width // step)), np.uint16) for role in roles}
        gate = MaskLayer(header.lines, header.width, dict(GATE_COLOURS.values()))
        details = DetailCells(len(self._detailed), header.width)
        for screened in self._blocks():
            if cancelled():
                break
            block = screened.conditioned.block
            counts = {role: self._counts(role, block) for role in roles}
            for role, plane in overview.items():
                sampled = counts[role][-block.first_line % step :: step, : header.width : step]
                plane[-(-block.first_line // step) :][: len(sampled)] = sampled
            mask = np.zeros((block.lines, header.width), np.uint8)
            for label, candidates in screened.candidates.items():
                part = candidates.mask(block.lines, header.width).view(np.uint8)
                np.maximum(mask, part * np.uint8(GATE_COLOURS[label][0]), out=mask)
            gate.add(mask)
            details.add([counts[role] for role in self._detailed], mask == GATE_COLOURS["fire"][0])
        return overview, gate.finish(), details.finish()

    def _blocks(self) -> Iterable[Screened]:
        labels = ["fire", "scar"] if self._profile.gates.get("scar") and not self._header.night else ["fire"]
        count = -(-self._header.lines // self._ring.geometry.block_lines)
        with open_lines(self._path, self._profile) as reader:
            blocks = screened_blocks(reader, self._profile, self._ring, labels)
            yield from track(blocks, "Drawing", count)

    def _counts(self, role: str, block: Block) -> np.ndarray:
        counts = self._ring.block(block.first_line)[: block.lines, self._ring.roles.index(role)]
        if role in self._profile.sensor.self_calibrate:  # each block has a scale of its own
            return self._bands[role].counts(block.bands[role].values(counts))
        return counts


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
