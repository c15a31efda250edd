"""Real fires, cut from training scenes as their excess radiance, to be added to other ground."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from ground_tools.science.optical_rules import grow
from ground_tools.simulate.optical.physics import Canvas

#: What a fire adds to swir1 and swir2, shaped (2, lines, columns).
CutOut = np.ndarray
_ROLES = ("swir1", "swir2")
_MAX_SIDE = 32
_SWIR_ONLY_EXCESS = 0.1


def swir_excess(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns the plain fire pixels of a scene that has only the SWIR bands, so that the rules cannot judge it."""
    return values["swir2"] - values["swir1"] > _SWIR_ONLY_EXCESS


def probable_fires(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns the points of an unlabelled scene that rise as a small flame does: most in swir2, and not in red or NIR.

    Stubble and rubbish burn in most farmland, so these cannot be taught as fire-free.
    """
    found = np.zeros(values["swir2"].shape, bool)
    if "swir1" in values:
        excess = values["swir2"] - 0.9 * values["swir1"]
        for line, column in np.argwhere(excess > ndimage.uniform_filter(np.nan_to_num(excess), 5) + 0.05):
            box = np.s_[max(line - 1, 0) : line + 2, max(column - 1, 0) : column + 2]
            rise = {role: plane[line, column] - np.median(plane[box]) for role, plane in values.items()}
            found[line, column] = rise["swir2"] > max(0.09, 1.6 * rise["swir1"]) and rise["red"] + rise["nir"] < 0.015
    return found & (values["blue"] < 0.2)


def cut_outs(values: Mapping[str, np.ndarray], fire: np.ndarray) -> list[CutOut]:
    """Returns each fire and the pixels that touch it, less the brighter ground round it. Long fronts come in parts."""
    if not set(_ROLES) <= set(values):
        return []
    near = grow(fire)
    ring = grow(near, 2) & ~near
    found = []
    for lines, columns in ndimage.find_objects(ndimage.label(near)[0]):
        for top in range(lines.start, lines.stop, _MAX_SIDE):
            for left in range(columns.start, columns.stop, _MAX_SIDE):
                box = np.s_[top : min(top + _MAX_SIDE, lines.stop), left : min(left + _MAX_SIDE, columns.stop)]
                readings = np.stack([values[role][box] for role in _ROLES])
                ground = readings[:, ring[box] & np.isfinite(readings).all(0)]
                if ground.size and fire[box].any():
                    excess = readings - np.percentile(ground, 75, 1)[:, None, None]
                    excess[0] = np.minimum(excess[0], 2 * excess[1])  # more than a flame gives is the ground's own
                    found.append(np.nan_to_num(excess.clip(0) * near[box]).astype(np.float32))
    return found


def paste(canvas: Canvas, rng: np.random.Generator, fires: Sequence[CutOut], count: int) -> None:
    """Adds that many fires, each turned, and made fainter or a little brighter."""
    for _ in range(count):
        excess = np.rot90(fires[int(rng.integers(len(fires)))], int(rng.integers(4)), (1, 2))
        top, left = rng.integers(0, canvas.shape)
        box = np.s_[top : top + excess.shape[1], left : left + excess.shape[2]]
        height, width = canvas.glow[box].shape
        excess = excess[:, :height, :width] * math.exp(rng.uniform(-1, 0.4))
        for role, added in zip(_ROLES, excess, strict=True):
            if role in canvas.values:
                canvas.values[role][box] += added
        canvas.glow[box] += excess[1]
