"""The real ground from which scar tiles are cut, as surface reflectance, sorted by what each pixel shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from flightsw.bands import OPTICAL_ROLES
from ground_tools.datasets import optical
from ground_tools.datasets.landscapes import surface_reflectance
from ground_tools.science import optical_rules
from ground_tools.science.scene import Scene

#: The channels of a tile: six bands, then the label, which is 1 at scar, 0 at unburnt ground and NaN where unknown.
BLUE, GREEN, RED, NIR, SWIR1, SWIR2, LABEL = range(7)
_LOOK_ALIKE_NBR, _BARE_SWIR2, _WATER_SWIR2 = 0.15, 0.1, 0.04
#: A perimeter holds unburnt islands, which are greener than this, and leaves out other burns, which are darker.
_ISLAND_NBR, _OTHER_BURN_NBR, _OTHER_BURN_NIR = 0.3, -0.2, 0.15
_LEAST_SCENE_PIXELS, _MOST_PLACES = 10_000, 20_000


@dataclass(frozen=True, eq=False)
class _Places:
    pixels: np.ndarray  # of a whole scene
    where: np.ndarray
    landscape: str

    @property
    def weight(self) -> float:
        """Grows with the root of the count. A small chip counts as a larger one, or it would hardly be seen."""
        return (min(len(self.where), _MOST_PLACES) * max(1, _LEAST_SCENE_PIXELS / self.pixels[..., 0].size)) ** 0.5


class ScarGround:
    """The landscape `without` lends its scars to other ground, and is otherwise never seen."""

    def __init__(self, samples: Sequence[optical.Sample], without: str | None = None) -> None:
        self._places: dict[str, list[_Places]] = {}
        for sample in samples:
            for scene, scar, unknown in _views(sample):
                pixels, masks = _sorted_pixels(scene, scar, unknown, sample.kind == "scar" and not sample.fingerprint)
                for kind, mask in masks.items():
                    if mask.any() and (sample.landscape != without or kind == "movable scar"):
                        self._places.setdefault(kind, []).append(_Places(pixels, np.argwhere(mask), sample.landscape))
        self._odds = {kind: _cumulative_odds(places) for kind, places in self._places.items()}

    def has(self, kind: str) -> bool:
        return kind in self._places

    def cut(self, rng: np.random.Generator, kind: str, side: int, step_pixels: float) -> np.ndarray:
        """Returns a turned tile with a pixel of that kind near its middle, or else with any land there."""
        kind = kind if self.has(kind) else "land" if self.has("land") else next(iter(self._places))
        places = self._places[kind][np.searchsorted(self._odds[kind], rng.random())]
        row, column = places.where[rng.integers(len(places.where))]
        step = step_pixels * np.exp(2j * np.pi * rng.random())
        along, across = np.arange(side) - side * rng.uniform(0.25, 0.75, (2, 1))
        along, across = row + 1j * column + along * step, across * step * (1j if rng.random() < 0.5 else -1j)
        lines, width, _ = places.pixels.shape
        rows = _mirror(np.rint(along.real[:, None] + across.real).astype(np.intp), lines)
        columns = _mirror(np.rint(along.imag[:, None] + across.imag).astype(np.intp), width)
        return places.pixels.reshape(lines * width, -1).take(rows * width + columns, 0)


def _views(sample: optical.Sample) -> Iterable[tuple[Scene, np.ndarray, np.ndarray]]:
    yield sample.scene, sample.scar, sample.ignore_scar
    if sample.landscape == "california" and sample.kind == "scar":
        fire = sample.name.removeprefix("calfire-")
        native = optical.calfire_chip(fire, pixel_m=None)
        yield native, *optical.calfire_perimeter(fire, native)


def _sorted_pixels(
    scene: Scene, scar: np.ndarray, unknown: np.ndarray, perimeter: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Returns a scene in a tile's channels, and the mask of each kind of pixel."""
    values = dict(scene.values)
    for index in (RED, GREEN, BLUE):  # the next band stands in for one that the camera lacks, and no head will read
        values.setdefault(OPTICAL_ROLES[index], values[OPTICAL_ROLES[index + 1]])
    bands, ratio = surface_reflectance(values), optical_rules.nbr(values)
    nir, swir2 = bands[..., NIR], bands[..., SWIR2]
    apart = ~optical_rules.grow(scar, 3)
    if perimeter:
        unknown = unknown | (scar & (ratio > _ISLAND_NBR))
        unknown |= apart & (ratio < _OTHER_BURN_NBR) & (nir < _OTHER_BURN_NIR)
    known = ~unknown & ~np.isnan(nir + swir2)
    burnt, unburnt = known & scar, known & ~scar
    look_alike = unburnt & apart & (ratio < _LOOK_ALIKE_NBR) & (swir2 > _WATER_SWIR2)
    masks = {
        "scar": burnt,
        "movable scar": burnt,
        "land": unburnt & (swir2 > _WATER_SWIR2) & (bands[..., RED] < 0.35),
        "anywhere": unburnt,
        "water": unburnt & (nir < _WATER_SWIR2),
        "look-alike": look_alike,
        "strong look-alike": look_alike & ((ratio < -0.03) | (nir < 0.13)),
        "bare": look_alike & (swir2 > _BARE_SWIR2) & ~np.isnan(bands[..., SWIR1]),
    }
    return np.dstack([bands, np.where(known, scar, np.nan)]).astype(np.float32), masks


def _cumulative_odds(places: Sequence[_Places]) -> np.ndarray:
    """Weighs each landscape by the root of its scenes' weights, so that a rare one is still well known."""
    totals: Counter[str] = Counter()
    for each in places:
        totals[each.landscape] += round(each.weight)
    odds = np.cumsum([each.weight / totals[each.landscape] ** 0.5 for each in places])
    return odds / odds[-1]


def _mirror(index: np.ndarray, size: int) -> np.ndarray:
    return np.abs((index + size - 1) % max(2 * size - 2, 1) - size + 1)
