"""The kinds of ground in the optical scenes, and how a real scar is moved from one to another."""

from __future__ import annotations

import fnmatch
from collections.abc import Mapping

import numpy as np

from flightsw.bands import OPTICAL_ROLES

#: The scenes of each landscape, as patterns. The first match counts, and a user's own scenes have none.
LANDSCAPES = {
    "california": ("calfire-*",),
    "savanna": ("corumba*", "kakadu"),
    "town": ("amazon-city", "elkton", "liverpool", "manaus"),
    "forest": (
        *("alabama", "amazon-mine", "bigearthnet-89_18", "congo", "momotombo-*", "myanmar", "sundarbans"),
        "terramind-282D",
    ),
    "dryland": (
        *(f"pereira-p00{patch}" for patch in (312, 570, 767, 794, 910)),
        *("pilbara", "red-clover-*", "terramind-38D", "texas"),
    ),
    "snow-and-water": ("eurosat-SeaLake", "hydro-*", "montana", "terramind-609U"),
    "farmland": (
        *("aquileia", "bigearthnet-*", "brandenburg", "eurosat-*", "hls-*", "ireland", "mendoza", "pereira-*"),
        *("punjab-*", "spain-flood", "terramind-*", "thailand"),
    ),
}
#: What clear air adds to each band from blue to SWIR2, relative to blue.
RAYLEIGH_PATH = np.array([1, 0.55, 0.3, 0.1, 0.01, 0], np.float32)
#: The share of the ground's light that is lost for each unit of path reflectance.
PATH_EXTINCTION = 2.5
_GROUND_BLUE_PER_RED = 0.55
_MOST_HAZE = 0.13


def landscape_of(scene: str) -> str:
    matching = (name for name, patterns in LANDSCAPES.items() if any(fnmatch.fnmatchcase(scene, p) for p in patterns))
    return next(matching, "")


def haze_of(values: Mapping[str, np.ndarray]) -> float:
    """Estimates a scene's path reflectance in blue: about 0.06 at Level 1, and 0 for surface reflectance."""
    if not {"blue", "red"} <= values.keys():
        return 0.0
    excess = values["blue"] - _GROUND_BLUE_PER_RED * values["red"]
    haze = np.nanpercentile(excess, 25) / (1 - _GROUND_BLUE_PER_RED * RAYLEIGH_PATH[2])
    return float(np.clip(np.nan_to_num(haze), 0, _MOST_HAZE))


def surface_reflectance(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns a scene's six optical bands, channels last, with its haze removed. An absent band is NaN."""
    absent, path = np.full(values["swir2"].shape, np.nan, np.float32), haze_of(values) * RAYLEIGH_PATH
    bands = np.stack([values.get(role, absent) for role in OPTICAL_ROLES], -1)
    return ((bands - path) / (1 - PATH_EXTINCTION * path)).astype(np.float32)


def through_air(surface: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Returns channels-last surface reflectance as seen through air of that path reflectance in each band."""
    return surface * (1 - PATH_EXTINCTION * path) + path
