"""A whole simulated Landsat-like pass, painted tile by tile so that its length costs no memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from flightsw.bands import OPTICAL_ROLES, Band
from ground_tools.science.scene import STANDARD_BANDS, Scene
from ground_tools.simulate.optical import physics, wildfire
from ground_tools.simulate.optical.landscape import ROLES, Window, landscape, ramp
from ground_tools.simulate.optical.physics import Canvas
from ground_tools.simulate.placement import placed

CLEAR, FIRE, SCAR, HIDDEN = 0, 1, 2, 255
#: A pixel is truly fire where flames add this much reflectance to swir2.
TRUE_FIRE_GLOW = 0.05
TILE = 512
BURNING_TILE_SHARE = 0.06
SUN_ELEVATION_DEG = 58.0
LINE_PERIOD_S = 0.00424
_SUNLIGHT = math.sin(math.radians(SUN_ELEVATION_DEG))
#: Counts as in a Level-1 product.
BANDS = {
    **{role: Band(role, 2e-5 / _SUNLIGHT, -0.1 / _SUNLIGHT) for role in OPTICAL_ROLES},
    "tir": STANDARD_BANDS["tir"],
}


def demo_scene(seed: int = 0, lines: int = 768, width: int = 1024, night: bool = False) -> tuple[Scene, np.ndarray]:
    """Returns a pass in memory, and its truth in the codes of detections.tif: 255 is cloud."""
    blocks = list(strips(seed, lines, width, night))
    counts, truth = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    values = {role: BANDS[role].values(counts[:, index]) for index, role in enumerate(ROLES)}
    header, ties = placed((lines, width), facts(night))
    return Scene(name(seed), values, BANDS, header, ties), truth


def name(seed: int) -> str:
    return f"simulated-landsat-{seed}"


def facts(night: bool) -> dict[str, float]:
    """Returns fields of the pass header."""
    return {
        "pixel_size_m": 30.0,
        "line_period_s": LINE_PERIOD_S,
        "sun_elevation_deg": -25.0 if night else SUN_ELEVATION_DEG,
    }


def strips(seed: int, lines: int, width: int, night: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields counts shaped (lines, bands, width) and their truth, for each row of tiles in turn."""
    rows, columns = (np.linspace(0, size, math.ceil(size / TILE) + 1).astype(int).tolist() for size in (lines, width))
    tiles = (len(rows) - 1) * (len(columns) - 1)
    count = max(min(tiles, 3), round(BURNING_TILE_SHARE * tiles))
    burning = set(np.random.default_rng(seed).choice(tiles, count, replace=False).tolist())
    numbers = itertools.count()
    for top, bottom in itertools.pairwise(rows):
        counts, truth = (
            np.empty((bottom - top, len(ROLES), width), np.uint16),
            np.empty((bottom - top, width), np.uint8),
        )
        for left, right in itertools.pairwise(columns):
            canvas = _paint(Window(seed, bottom - top, right - left, top, left), next(numbers) in burning, night)
            for index, role in enumerate(ROLES):
                counts[:, index, left:right] = BANDS[role].counts(canvas.values[role])
            classes = [canvas.glow >= TRUE_FIRE_GLOW, canvas.cloud, canvas.scar]
            truth[:, left:right] = np.select(classes, [FIRE, HIDDEN, SCAR], CLEAR)
        yield counts, truth


def _paint(window: Window, burning: bool, night: bool) -> Canvas:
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
        physics.add_fire(canvas, flames)
    if not night:
        _add_clouds(canvas, window, open_sky)
    physics.sense(canvas, rng, 0.0008, math.inf)
    physics.fold(canvas, rng, share=0.5, above=3.0)
    return canvas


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
