"""The real thermal scenes, split by scene. They serve as backgrounds, so their own hot spots are marked."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import ndimage

from flightsw.bands import brightness_temperature_k
from flightsw.base.errors import require, unknown
from ground_tools.ingest import IngestOptions, load_scene
from ground_tools.science.optical_rules import grow

Split = Literal["train", "test"]


@dataclass(frozen=True)
class ThermalSource:
    name: str
    folder: str
    split: Split
    night: bool
    has_t11: bool = True
    hot_spots: tuple[tuple[int, int], ...] = ()  # (row, column), for a scene with no 11 um band
    burning: bool = False  # it holds hundreds of real fires, many too faint for the fixed thresholds


#: The four pixels of NOAA's fire mask for the GOES-16 scene, and model-labelled points in it that look the same.
NOAA_FIRES = ((711, 574), (1103, 1517), (1204, 1721), (1275, 2051))
_WARM_POINTS = ((1250, 938), (1264, 940), (667, 812), (712, 851))
#: No date is on both sides of the split, and SLSTR and GOES-17 are never trained on.
SOURCES = (
    ThermalSource("viirs-winter-day", "viirs-belarus/A2022020.0924", "train", False),
    ThermalSource("viirs-winter-night", "viirs-belarus/A2022020.2312", "train", True),
    ThermalSource("viirs-29-august-night", "viirs-belarus/A2023241.0130", "train", True),
    ThermalSource("viirs-29-august-day", "viirs-belarus/A2023241.1118", "train", False),
    ThermalSource("goes16-night", "goes16-conus-night", "train", True, False, NOAA_FIRES + _WARM_POINTS),
    ThermalSource("viirs-30-august-day", "viirs-belarus/A2023242.0918", "test", False),
    ThermalSource("viirs-30-august-night", "viirs-belarus/A2023242.2312", "test", True),
    ThermalSource("slstr-day", "slstr-africa", "test", False, burning=True),
    ThermalSource("goes17-night", "goes17-meso-night", "test", True),
)


@dataclass(frozen=True, eq=False)
class Background:
    """Brightness temperatures, NaN at fill. `suspect` covers what may be real fire, which no loss or score counts."""

    name: str
    night: bool
    t4: np.ndarray
    t11: np.ndarray | None
    suspect: np.ndarray


def select(patterns: Sequence[str]) -> list[ThermalSource]:
    """Returns the scenes that match any of some shell-style patterns; with none, every scene."""
    names = [source.name for source in SOURCES]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise unknown("thermal scene", pattern, names)
    return [source for source in SOURCES if any(fnmatch.fnmatch(source.name, pattern) for pattern in patterns or "*")]


def backgrounds(data: Path, split: Split) -> list[Background]:
    return [load_background(data, source) for source in SOURCES if source.split == split]


def source_path(data: Path, source: ThermalSource) -> Path:
    folder = data / "mwir" / source.folder
    require(folder.is_dir(), f"{folder} is missing; docs/data.md lists the sources of the thermal scenes")
    return folder


def load_background(data: Path, source: ThermalSource) -> Background:
    t4, t11 = _temperatures_k(source_path(data, source), source.has_t11)
    suspect = np.zeros(t4.shape, bool)
    for place in source.hot_spots:
        suspect[place] = True
    if t11 is not None:
        difference = t4 - t11
        rise = _rise(difference)
        if source.burning:  # hotter at 4 um alone, and not for being a cold, sunlit cloud
            suspect |= (rise > 6) & (_rise(t4) > 6) & (t11 > 290)
        if source.night:
            suspect |= ((t4 > 295) & (difference > 10)) | ((t4 > 288) & (t11 > 280) & (rise > 5))
        else:
            suspect |= (t4 > 325) & (difference > 25)
    return Background(source.name, source.night, t4, t11, grow(suspect, 2))


def _rise(kelvin: np.ndarray) -> np.ndarray:
    """Returns each pixel's rise over the mean of the readings in the 7 x 7 round it."""
    total, count = (ndimage.uniform_filter(plane, 7) for plane in (np.nan_to_num(kelvin), 1.0 * ~np.isnan(kelvin)))
    return kelvin - total / np.maximum(count, 1e-3)


def _temperatures_k(folder: Path, has_t11: bool) -> tuple[np.ndarray, np.ndarray | None]:
    if has_t11:
        values = load_scene(folder, IngestOptions(roles=("t4", "t11"))).values
        return values["t4"], values["t11"]
    scene = load_scene(folder, IngestOptions(roles=("mwir",)))
    radiance = scene.values["mwir"]
    kelvin = brightness_temperature_k(radiance, scene.band("mwir").wavelength_um or 3.9)
    return kelvin.astype(np.float32), None
