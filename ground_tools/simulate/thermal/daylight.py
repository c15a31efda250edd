"""What the sun makes look like fire at 3.9 um: desert, fields of small cumulus, and panels. Figures are assumed."""

from __future__ import annotations

import numpy as np

from flightsw.bands import brightness_temperature_k
from ground_tools.simulate.optical.landscape import Window, ramp
from ground_tools.simulate.thermal.master import WAVELENGTHS_UM, WHITE_RADIANCE, Radiances, cover_with
from ground_tools.simulate.thermal.mwir import FireMix, add_fire, log_uniform


def add_desert(bands: Radiances, window: Window, rng: np.random.Generator) -> None:
    """Adds hot, bare ground over any share of a scene, with a smooth or a ragged edge and outlying patches."""
    outline = window.noise("desert", log_uniform(rng, 20, 200), 3)
    outline += rng.uniform(0, 0.6) * window.noise("desert edge", rng.uniform(2.5, 9), 2)
    edge = rng.uniform(-1.5, 1.2)
    share = ramp(outline, edge, edge + log_uniform(rng, 0.001, 0.4))
    skin_k = rng.uniform(310, 342) + rng.uniform(0.5, 4) * window.noise("dunes", log_uniform(rng, 4, 30), 2)
    albedo = rng.uniform(0.05, 0.33) * np.exp(rng.uniform(0, 0.15) * window.noise("sand", log_uniform(rng, 4, 30), 2))
    t11_k = skin_k - rng.uniform(1, 14)  # quartz and water vapour both hide heat at 11 um
    cover_with(bands, share, skin_k, t11_k, albedo, rng.uniform(0.7, 1), rng.uniform(1.1, 2.4))


def add_cumulus_field(bands: Radiances, window: Window, rng: np.random.Generator) -> None:
    """Adds puffs a few pixels wide, colder than the ground, whose sunward sides are the brightest at 3.9 um."""
    puffs = window.noise("puffs", log_uniform(rng, 2.2, 10), 2, 0.7) + 0.6 * window.noise("cloud field", 60, 1)
    edge = rng.uniform(0, 2)
    share = ramp(puffs, edge, edge + rng.uniform(0.2, 1.5))
    ground_k = brightness_temperature_k(bands["t11"], WAVELENGTHS_UM["t11"])
    top_k = ground_k - rng.uniform(4, 25) - rng.uniform(0, 3) * (puffs - edge).clip(0)
    sunward = (puffs - np.roll(puffs, rng.choice([-1, 1]), rng.integers(2))).clip(-1.5, 1.5)
    sun = rng.uniform(0.3, 1) * np.exp(rng.uniform(0.1, 0.5) * sunward)
    cover_with(bands, share, top_k, top_k, rng.uniform(0.12, 0.35), sun.clip(0, 1.2), rng.uniform(1.1, 2.4))


def add_panel_glint(bands: Radiances, rng: np.random.Generator) -> None:
    """Adds points and patches of mirrored sun. Only SWIR tells them from fire, by being several times too bright."""
    for _ in range(rng.integers(1, 12)):
        shine = np.zeros(bands["t4"].shape, np.float32)
        add_fire(shine, FireMix((0.4, 15), rng.uniform(0.1, 0.7), 0.4, 0.05), rng)
        shine *= min(1, 20 / max(shine.max(), 1))
        bands["t4"] += shine
        bands["swir"] += shine * rng.uniform(0.65, 2) * WHITE_RADIANCE["swir"] / WHITE_RADIANCE["t4"]


def add_any(bands: Radiances, window: Window, rng: np.random.Generator, with_swir: bool) -> None:
    """Adds each of the three to some scenes, for training."""
    if rng.random() < 0.3:
        add_desert(bands, window, rng)
    if rng.random() < 0.25:
        add_cumulus_field(bands, window, rng)
    if with_swir and rng.random() < 0.5:
        add_panel_glint(bands, rng)
