"""The shapes of fires: scattered points, and a wind-driven burn with its scar, ragged front, embers and smoke."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from flightsw.bands import planck_radiance
from ground_tools.simulate.optical.landscape import Window, ramp
from ground_tools.simulate.optical.physics import PIXEL_AREA_M2, WAVELENGTH_UM, WHITE_RADIANCE, Canvas, Flames

TEMPERATURE_RANGE_K = (600.0, 1200.0)


@dataclass(frozen=True, eq=False)
class Burn:
    severity: np.ndarray  # for add_scar
    front: Flames
    smoke_depth: np.ndarray  # for add_aerosol


def flames_glowing(
    rng: np.random.Generator,
    lines: np.ndarray,
    columns: np.ndarray,
    glow: np.ndarray,
    range_k: tuple[float, float] = TEMPERATURE_RANGE_K,
) -> Flames:
    """Returns flames of random temperature, each of the area that adds `glow` to swir2 under an overhead sun.

    That is before blur. One that is too cool for it fills its pixel.
    """
    temperature_k = rng.uniform(*range_k, len(glow))
    area_m2 = glow * WHITE_RADIANCE["swir2"] * PIXEL_AREA_M2 / planck_radiance(temperature_k, WAVELENGTH_UM["swir2"])
    return Flames(lines, columns, np.minimum(area_m2, PIXEL_AREA_M2), temperature_k)


def point_fires(rng: np.random.Generator, where: np.ndarray, count: int, glow: tuple[float, float]) -> Flames:
    """Returns small fires among the true pixels of `where`, half of them at a pixel's centre. Glow is log-uniform."""
    places = np.flatnonzero(where)
    lines, columns = np.divmod(rng.choice(places, min(count, len(places)), replace=False), where.shape[1])
    down, across = rng.uniform(-0.5, 0.5, (2, len(lines))) * (rng.random(len(lines)) < 0.5)
    return flames_glowing(
        rng, lines + down, columns + across, np.exp(rng.uniform(math.log(glow[0]), math.log(glow[1]), len(lines)))
    )


def fuel(canvas: Canvas) -> np.ndarray:
    """Returns the pixels that can burn: those that are neither fill nor water."""
    return canvas.values["nir"] + canvas.values["swir2"] > 0.1


def burn(
    canvas: Canvas,
    rng: np.random.Generator,
    centre: tuple[float, float],
    radius_pixels: float,
    wind_rad: float,
    glow: float = 0.8,
    front_pixels: float = 1.2,
) -> Burn:
    """Returns a burn that stretches downwind and flames, in patches, along its leading edge.

    `glow` is the front's median.
    """
    lines, width = canvas.shape
    window = Window(int(rng.integers(1 << 32)), lines, width)
    y, x = (np.arange(n, dtype=np.float32) - np.float32(c) for n, c in zip(canvas.shape, centre, strict=True))
    downwind = y[:, None] * math.sin(wind_rad) + x * math.cos(wind_rad)
    crosswind = y[:, None] * math.cos(wind_rad) - x * math.sin(wind_rad)
    ragged, patchy = window.noise("edge", 0.7 * radius_pixels, 4), window.noise("patches", 9, 3, 0.7)
    depth = radius_pixels * (1 + 0.17 * ragged) - np.hypot(downwind / 1.3, crosswind * 1.15)
    burnable = fuel(canvas)
    severity = ramp(depth, -0.5, 1.5) * np.clip(0.86 + 0.08 * patchy, 0, 1) * burnable
    active = downwind / radius_pixels + 0.55 * patchy > 0.25
    rows, columns = np.nonzero((np.abs(depth - 0.5) < front_pixels / 2) & active & burnable)
    strength = glow * np.exp(0.6 * patchy[rows, columns] + rng.normal(-0.4, 0.7, len(rows)))
    reach = np.maximum(downwind / radius_pixels - 0.5, 0)
    plume = reach * np.exp(
        1 - reach - ((crosswind / radius_pixels + 0.15 * reach * ragged) / (0.45 + 0.2 * reach)) ** 2
    )
    smoke = plume * np.exp(0.35 * ragged + 0.15 * patchy)
    return Burn(severity.astype(np.float32), flames_glowing(rng, rows, columns, strength), smoke.astype(np.float32))
