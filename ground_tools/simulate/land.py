"""Paints land with wildfires, scars, smoke, roofs and cloud, in optical and thermal bands that agree."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from flightsw.bands import OPTICAL_ROLES, planck_radiance
from ground_tools.simulate.instrument import WAVELENGTH_UM
from ground_tools.simulate.optical import physics, wildfire
from ground_tools.simulate.optical.landscape import Window, landscape, ramp
from ground_tools.simulate.optical.physics import Canvas
from ground_tools.simulate.thermal import master
from ground_tools.simulate.thermal.mwir import fire_truth
from ground_tools.simulate.tiles import CLEAR, FIRE, HIDDEN, SCAR, Painting

#: A pixel is truly fire where flames add this much reflectance to swir2.
TRUE_FIRE_GLOW = 0.05
BURNING_TILE_SHARE = 0.06
SUN_ELEVATION_DEG = 58.0
SUNLIGHT = math.sin(math.radians(SUN_ELEVATION_DEG))
#: The reflectance of land and water cloud near 3.9 um, as a share of that at 2.2 um. An assumed figure.
_MWIR_PER_SWIR2 = 0.35
_BLUR_PIXELS = 0.5


def burning_tiles(seed: int, tiles: int) -> set[int]:
    count = max(min(tiles, 3), round(BURNING_TILE_SHARE * tiles))
    return set(np.random.default_rng(seed).choice(tiles, count, replace=False).tolist())


def paint(window: Window, roles: Sequence[str], night: bool, burning: bool) -> Painting:
    rng = np.random.default_rng([window.seed, window.top, window.left])
    canvas = Canvas.over(landscape(window), SUN_ELEVATION_DEG)
    physics.add_decoys(canvas, rng, canvas.glow.size // 20_000)
    fires, open_sky = [], np.zeros(canvas.shape, np.float32)
    if burning:
        inside = np.outer(*(ramp(np.minimum(np.arange(n), np.arange(n)[::-1]), 0, n / 6) for n in canvas.shape))
        open_sky = inside.astype(np.float32)
        fires = _add_wildfire(canvas, rng, open_sky, wind_rad=float(np.random.default_rng(window.seed).uniform(0, 7)))
    if night:
        physics.make_night(canvas)
    for flames in fires:
        physics.add_fire(canvas, flames, _BLUR_PIXELS)
    if not night:
        _add_clouds(canvas, window, open_sky)

    sunlight, fire = 1.0 if night else SUNLIGHT, canvas.glow >= TRUE_FIRE_GLOW
    signals = {}
    for role in roles:
        if role in OPTICAL_ROLES:
            signals[role] = canvas.values[role].copy()
        elif role == "swir":
            signals[role] = canvas.values["swir2"] * (physics.WHITE_RADIANCE["swir2"] * sunlight)
        elif role in ("tir", "t11"):
            signals[role] = planck_radiance(canvas.values["tir"], WAVELENGTH_UM[role])
        else:
            excess = _flame_radiance(canvas, fires, WAVELENGTH_UM[role])
            signals[role] = _mid_wave_background(canvas, sunlight, WAVELENGTH_UM[role]) + excess
            fire |= fire_truth(excess)[0]
    truth = np.select([fire, canvas.cloud, canvas.scar], [FIRE, HIDDEN, SCAR], CLEAR)
    if burning:
        physics.fold(canvas, rng, share=0.5, above=3.0)
    return Painting(signals, truth, rng, {role: np.isnan(canvas.values[role]) for role in ("swir1", "swir2")})


def _mid_wave_background(canvas: Canvas, sunlight: float, wavelength_um: float) -> np.ndarray:
    """Returns what the ground and cloud emit, with the sunlight that they reflect."""
    reflectance = _MWIR_PER_SWIR2 * np.maximum(canvas.values["swir2"] - canvas.glow, 0)
    emitted = np.maximum(1 - reflectance, 0) * planck_radiance(canvas.values["tir"], wavelength_um)
    return emitted + reflectance * (sunlight * master.WHITE_RADIANCE["t4"])


def _flame_radiance(canvas: Canvas, fires: Sequence[physics.Flames], wavelength_um: float) -> np.ndarray:
    excess = np.zeros(canvas.shape, np.float32)
    for flames in fires:
        radiance = flames.area_m2 / physics.PIXEL_AREA_M2 * planck_radiance(flames.temperature_k, wavelength_um)
        excess += canvas.spread(flames.lines, flames.columns, radiance, _BLUR_PIXELS)
    return excess * ~canvas.cloud


def _add_wildfire(
    canvas: Canvas, rng: np.random.Generator, inside: np.ndarray, wind_rad: float
) -> list[physics.Flames]:
    """Paints a burn's scar and smoke, which fades out within the tile, and returns its front and some spot fires."""
    burnable, shape = wildfire.fuel(canvas), np.array(canvas.shape)
    places = rng.uniform(0.36, 0.64, (8, 2)) * shape
    line, column = max(
        places.astype(int), key=lambda p: burnable[max(p[0] - 30, 0) : p[0] + 30, max(p[1] - 30, 0) : p[1] + 30].sum()
    )
    radius = max(shape.min() * rng.uniform(0.08, 0.15), 2)
    burn = wildfire.burn(canvas, rng, (line, column), radius, wind_rad + rng.normal(0, 0.2), glow=1.1, front_pixels=1.6)
    physics.add_scar(canvas, burn.severity)
    physics.add_aerosol(canvas, 0.9 * burn.smoke_depth * inside, angstrom=1.3)
    spots = burnable & (inside > 0.9) & (burn.severity == 0)
    return [burn.front, wildfire.point_fires(rng, spots, 1 + spots.size // 80_000, (0.6, 5.0))]


def _add_clouds(canvas: Canvas, window: Window, open_sky: np.ndarray) -> None:
    """Paints fair-weather cumulus, which keeps clear of `open_sky`."""
    cast = 9  # pixels from a cloud to its shadow, up and to the left
    sky = Window(window.seed, window.lines + cast, window.width + cast, window.top, window.left)
    puffs = sky.noise("cloud", 46, 5, 0.6) + 0.6 * sky.noise("weather", 400, 1)
    above, sunward = puffs[:-cast, :-cast] - 3 * open_sky, puffs[cast:, cast:] - 3 * open_sky
    physics.add_cloud(
        canvas, ramp(above, 2.1, 2.6), ramp(sunward, 2.1, 2.6), 0.62 + 0.1 * np.clip(above - sunward, -1, 1)
    )
