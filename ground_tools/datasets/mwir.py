"""The real thermal scenes, split by scene. They serve as backgrounds, so their own hot spots are marked."""

from __future__ import annotations

import fnmatch
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import ndimage

from flightsw.base.errors import require, unknown
from ground_tools.datasets.held_out import TEST_SET
from ground_tools.ingest import IngestOptions, load_scene
from ground_tools.science.optical_rules import grow
from ground_tools.science.scene import Scene
from ground_tools.science.thermal_rules import viirs_contextual

Split = Literal["train", "test"]
#: The fill between the chips of a series, which is more than any detector's context.
_GUTTER = 16
_CHIP_SIDE, _SUMMIT_REACH = 70, 4


@dataclass(frozen=True)
class ThermalSource:
    name: str
    folder: str
    night: bool
    hot_spots: tuple[tuple[int, int], ...] = ()  # (row, column), for a scene with no 11 um band
    burning: bool = False  # it holds hundreds of real fires, many too faint for the fixed thresholds
    series: str = ""  # for a folder of small chips with a volcano in the middle: its name in the test set's table
    days: range = range(0)  # of the month, which the series covers

    @property
    def split(self) -> Split:
        return "test" if (self.series or self.name) in TEST_SET else "train"


#: The four pixels of NOAA's fire mask for the GOES-16 scene, and model-labelled points in it that look the same.
NOAA_FIRES = ((711, 574), (1103, 1517), (1204, 1721), (1275, 2051))
_WARM_POINTS = ((1250, 938), (1264, 940), (667, 812), (712, 851))
#: No date is on both sides of the split.
SOURCES = (
    ThermalSource("viirs-winter-day", "viirs-belarus/A2022020.0924", False),
    ThermalSource("viirs-winter-night", "viirs-belarus/A2022020.2312", True),
    ThermalSource("viirs-29-august-night", "viirs-belarus/A2023241.0130", True),
    ThermalSource("viirs-29-august-day", "viirs-belarus/A2023241.1118", False),
    ThermalSource("goes16-night", "goes16-conus-night", True, NOAA_FIRES + _WARM_POINTS),
    ThermalSource("slstr-day", "slstr-africa", False, burning=True),
    ThermalSource("viirs-30-august-day", "viirs-belarus/A2023242.0918", False),
    ThermalSource("viirs-30-august-night", "viirs-belarus/A2023242.2312", True),
    ThermalSource("goes17-night", "goes17-meso-night", True),
    *(
        ThermalSource(f"{series}-{time}", "viirs-shishaldin", time == "night", series=series, days=days)
        for series, days in (("shishaldin-early", range(1, 11)), ("shishaldin-late", range(11, 21)))
        for time in ("day", "night")
    ),
)


@dataclass(frozen=True, eq=False)
class Background:
    """Brightness temperatures, NaN at fill.

    `fire` is real fire that training may learn from: a user's mask, or else what the VIIRS contextual rule finds.
    `suspect` covers that and whatever else may be real fire. No loss or score counts it as ground.
    """

    name: str
    night: bool
    t4: np.ndarray
    t11: np.ndarray | None
    fire: np.ndarray
    suspect: np.ndarray


def select(patterns: Sequence[str]) -> list[ThermalSource]:
    """Returns the scenes that match any of some shell-style patterns; with none, every scene."""
    names = [source.name for source in SOURCES]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise unknown("thermal scene", pattern, names)
    return [source for source in SOURCES if any(fnmatch.fnmatch(source.name, pattern) for pattern in patterns or "*")]


def scored_on(sources: Sequence[ThermalSource]) -> tuple[list[ThermalSource], str]:
    """Returns the test scenes among `sources`, or all of them if there is none, and words that say which."""
    held_out = [source for source in sources if source.split == "test"]
    return (held_out, "test scenes") if held_out else (list(sources), "scenes SEEN in training")


def backgrounds(data: Path, split: Split) -> list[Background]:
    return [as_background(source, load(data, source)) for source in SOURCES if source.split == split]


def load(data: Path, source: ThermalSource) -> Scene:
    """Returns a scene with every thermal band that it has. A series comes as a sheet of its day or night chips."""
    folder = data / "mwir" / source.folder
    require(folder.is_dir(), f"{folder} is missing; docs/evaluation.md lists the sources of the thermal scenes")
    options = IngestOptions(roles=("mwir", "t4"), optional_roles=("t11", "swir"))
    if not source.series:
        return load_scene(folder, options)
    paths = [path for day in source.days for path in sorted(folder.glob(f"I04_??????{day:02}_*.tif"))]
    chips = [load_scene(path, options) for path in paths]
    chips = [chip for chip in chips if (chip.header["sun_elevation_deg"] < 0) == source.night]
    require(chips, f"{folder} has no chip of {source.name}")
    values = {role: _sheet([chip.values[role] for chip in chips]) for role in chips[0].values}
    header = {key: chips[0].header[key] for key in ("pixel_size_m", "labels")}
    return Scene(source.name, values, chips[0].bands, {**header, "sun_elevation_deg": -10.0 if source.night else 40.0})


def as_background(source: ThermalSource, scene: Scene) -> Background:
    t4, t11 = scene.values["t4"], scene.values.get("t11")
    fire, suspect = np.zeros((2, *t4.shape), bool)
    for place in source.hot_spots:
        suspect[place] = True
    if t11 is not None:
        fire, difference = viirs_contextual(t4, t11, source.night), t4 - t11
        rise = _rise(difference)
        if source.burning:  # hotter at 4 um alone, and not for being a cold, sunlit cloud
            suspect |= (rise > 6) & (_rise(t4) > 6) & (t11 > 290)
        if source.night:
            suspect |= ((t4 > 295) & (difference > 10)) | ((t4 > 288) & (t11 > 280) & (rise > 5))
        else:
            suspect |= (t4 > 325) & (difference > 25)
    if source.series:
        suspect |= _summits(t4)
    return Background(source.name, source.night, t4, t11, fire, grow(suspect, 2))


def _sheet(chips: Sequence[np.ndarray]) -> np.ndarray:
    """Returns square chips of one size laid out in rows, with fill between them."""
    across, pitch = math.ceil(math.sqrt(len(chips))), len(chips[0]) + _GUTTER
    sheet = np.full((across * pitch, across * pitch), np.nan, np.float32)
    for index, chip in enumerate(chips):
        top, left = (pitch * place for place in divmod(index, across))
        sheet[top : top + len(chip), left : left + len(chip)] = chip
    return sheet


def _summits(sheet: np.ndarray) -> np.ndarray:
    """Returns the middle of each chip of Shishaldin, where lava may show."""
    near = np.abs(np.arange(len(sheet)) % (_CHIP_SIDE + _GUTTER) - (_CHIP_SIDE - 1) / 2) < _SUMMIT_REACH
    return np.outer(near, near)


def _rise(kelvin: np.ndarray) -> np.ndarray:
    """Returns each pixel's rise over the mean of the readings in the 7 x 7 round it."""
    total, count = (ndimage.uniform_filter(plane, 7) for plane in (np.nan_to_num(kelvin), 1.0 * ~np.isnan(kelvin)))
    return kelvin - total / np.maximum(count, 1e-3)
