"""Training tiles for a scar network, in which no label is tied to a landscape.

Scars and their unburnt look-alikes are laid on every kind of ground in the same shapes, and seen through other air.
"""

from __future__ import annotations

import numpy as np

from ground_tools.datasets.landscapes import RAYLEIGH_PATH, through_air
from ground_tools.progress import track
from ground_tools.simulate.optical.landscape import Window
from ground_tools.train import imperfections
from ground_tools.train.optical.scar_ground import LABEL, NIR, SWIR1, SWIR2, ScarGround

#: The share of tiles that show real ground where it lies, by the kind of pixel in their middle.
IN_PLACE = {"scar": 0.22, "strong look-alike": 0.12, "look-alike": 0.08, "anywhere": 0.03, "water": 0.04}
#: The share of tiles that show each thing laid on other ground.
LAID = {"real scar": 0.34, "char": 0.1, "look-alike": 0.1, "dark soil": 0.05, "panels": 0.04}
_CUMULATIVE_SHARES = np.cumsum([*IN_PLACE.values(), *LAID.values()])
_CHANCES = {
    "thin cloud": 0.05,
    "shadow": 0.1,
    "edge": 0.25,
    "small chip": 0.05,
    "misregistered": 0.2,
    "bad columns": 0.1,
}
_HOSTS = ("land", "land", "land", "land", "look-alike", "look-alike", "strong look-alike", "anywhere")
_NO_SWIR1_SHARE, _PALE_SHARE, _SAME_SOIL_SHARE, _DRY_NBR = 0.25, 0.25, 0.6, 0.25
#: The mean and deviation of log(swir1 / swir2) where NIR equals swir2, for ground whose scene lacks swir1. They follow
#: the real scars of Corumba and British Columbia, and the real soils.
_BURNT_SWIR1, _UNBURNT_SWIR1 = (0.11, 0.06), (0.25, 0.06)
#: The label of panels and the darkest soil. Without swir1 they look just like ash, and are then left out.
_UNBURNT_BY_SWIR1 = -1
_SMOKE_PATH = np.array([1, 0.8, 0.62, 0.38, 0.1, 0.04], np.float32)
#: What share of each band a cloud's shadow takes away. The sky still lights it in blue.
_SHADOW_DEPTH = np.array([0.55, 0.62, 0.68, 0.76, 0.82, 0.83], np.float32)
#: Deviations of a whole tile's log reflectance: in all bands together, and in each.
GAIN_SPREAD, BAND_SPREAD, BURN_RATIO_SPREAD = 0.12, 0.035, 0.04
#: How a change of soil or season that lowers the burn ratio moves the logarithm of each band.
_BURN_RATIO_SHIFT = np.array([0, 0, 0.3, -0.8, 0.7, 1.2])


def compose_tiles(ground: ScarGround, rng: np.random.Generator, count: int, side: int, scale: int) -> np.ndarray:
    tiles = np.empty((count, side, side, LABEL + 1), np.float16)
    for index in track(range(count), "Laying scars"):
        tiles[index] = compose_tile(ground, rng, side, scale)
    return tiles


def compose_tile(ground: ScarGround, rng: np.random.Generator, side: int, scale: int) -> np.ndarray:
    """Returns surface reflectance and labels at about every `scale`-th pixel, for `draw_tiles`."""
    choice = int(np.searchsorted(_CUMULATIVE_SHARES, rng.uniform(0, _CUMULATIVE_SHARES[-1])))
    kind, step = (*IN_PLACE, *LAID)[choice], scale * np.exp(rng.uniform(-0.5, 0.3))
    if choice < len(IN_PLACE) and ground.has(kind):
        tile = ground.cut(rng, kind, side, step)
    else:
        tile = ground.cut(rng, _HOSTS[rng.integers(len(_HOSTS))], side, step)
        for _ in range(1 + (rng.random() < 0.25)):
            patch, where = _patch(ground, rng, kind, side, step)
            if kind == "real scar" and rng.random() < _SAME_SOIL_SHARE:
                _match_soil(patch, tile, rng)
            _lay(tile, patch, where, rng)
            kind = list(LAID)[rng.integers(len(LAID))]
    _spoil(tile, rng, scale, cloudy=kind == "water")
    return tile


def draw_tiles(tiles: np.ndarray, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns some of those tiles, turned and seen through new air, and their labels."""
    drawn = np.rot90(tiles[rng.integers(len(tiles), size=count)], int(rng.integers(4)), (1, 2))
    drawn = drawn.astype(np.float32, order="C")
    drawn[rng.random(count) < _NO_SWIR1_SHARE, ..., SWIR1] = np.nan
    labels = drawn[..., LABEL]
    labels[(labels == _UNBURNT_BY_SWIR1) & np.isnan(drawn[..., SWIR1])] = np.nan
    return _relit(drawn[..., :LABEL], rng), labels.clip(0)


def _patch(
    ground: ScarGround, rng: np.random.Generator, kind: str, side: int, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a tile of that kind, and the part of it to lay on other ground."""
    if "scar" in kind and ground.has("movable scar"):
        patch = ground.cut(rng, "movable scar", side, step * np.exp(rng.uniform(-0.7, 1.0)))
        _estimate_swir1(patch, _BURNT_SWIR1, rng)
        burnt = patch[..., LABEL] == 1
        if burnt.any() and rng.random() < _PALE_SHARE:
            _make_pale(patch, burnt, rng)
        return patch, burnt & patch_shape(rng, side) if burnt.mean() > 0.5 or rng.random() < 0.15 else burnt
    if "look-alike" in kind:
        patch = ground.cut(rng, "strong look-alike" if rng.random() < 0.6 else "look-alike", side, 0.7 * step)
        _estimate_swir1(patch, _UNBURNT_SWIR1, rng)
        return patch, patch_shape(rng, side) & (patch[..., LABEL] == 0)
    patch = ground.cut(rng, "bare", side, step)
    if kind == "dark soil":
        gain, unburnt = rng.uniform(0.5, 0.95), patch[..., LABEL] == 0
        patch[..., :LABEL] *= gain * (1 - rng.uniform(0, 0.2) * np.array([0, 0, 0, 0.2, 0.7, 1]))
        patch[..., LABEL] = _UNBURNT_BY_SWIR1 if gain < 0.65 else 0
        return patch, patch_shape(rng, side) & unburnt
    texture = np.nan_to_num(patch[..., SWIR2] / patch[side // 2, side // 2, SWIR2].clip(0.05), nan=1).clip(0.5, 2)
    spectrum = _panel_spectrum(rng) if kind == "panels" else char_spectrum(rng)
    patch[..., :LABEL] = spectrum * texture[..., None] ** rng.uniform(0, 0.6)
    patch[..., LABEL] = _UNBURNT_BY_SWIR1 if kind == "panels" else 1
    return patch, patch_shape(rng, side)


def char_spectrum(rng: np.random.Generator) -> np.ndarray:
    """Returns the surface reflectance of burnt ground, from black grass ash to pale burnt soil."""
    nir = rng.uniform(0.04, 0.14)
    swir2 = np.clip(nir * np.exp(rng.uniform(-0.1, 1.0)), 0.075, 0.27)
    red = nir * rng.uniform(0.5, 0.85)
    blue = red * rng.uniform(0.55, 1)
    return np.array([blue, (blue + red) / 2, red, nir, _swir1(nir, swir2, _BURNT_SWIR1, rng), swir2], np.float32)


def _panel_spectrum(rng: np.random.Generator) -> np.ndarray:
    """Returns that of a solar farm: cells that are grey or blue and brightest in swir1, over some soil or grass."""
    cells = rng.uniform(0.04, 0.09) * np.array([rng.uniform(1, 1.3), 1, rng.uniform(0.85, 1.05), 0, 0, 0])
    cells[NIR] = cells[1] * rng.uniform(1.0, 1.6)
    cells[SWIR1] = cells[NIR] * rng.uniform(1.5, 2.6)
    cells[SWIR2] = cells[SWIR1] * rng.uniform(0.7, 0.88)
    between = np.array([0.1, 0.14, 0.19, 0.28, 0.36, 0.28]) * rng.uniform(0.6, 1.1)
    return cells + rng.uniform(0, 0.55) ** 2 * (between - cells)


def _swir1(
    nir: np.ndarray | float, swir2: np.ndarray, level: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    return swir2 * np.exp(rng.normal(*level)) * (np.maximum(nir, 0.01) / np.maximum(swir2, 0.01)) ** 0.32


def _estimate_swir1(patch: np.ndarray, level: tuple[float, float], rng: np.random.Generator) -> None:
    estimate = _swir1(patch[..., NIR], patch[..., SWIR2], level, rng)
    np.copyto(patch[..., SWIR1], estimate, where=np.isnan(patch[..., SWIR1]))


def _make_pale(patch: np.ndarray, burnt: np.ndarray, rng: np.random.Generator) -> None:
    """Mixes a scar with bright soil, as in a desert, if its burn ratio is then still lower than bare soil's."""
    soil = rng.uniform(0.25, 0.38) * np.array([0.45, 0.6, 0.8, 1, 1.45, 1.35], np.float32)
    pale = patch[..., :LABEL] + rng.uniform(0.2, 0.8) * (soil - patch[..., :LABEL])
    if pale[burnt, SWIR2].sum() > 1.35 * pale[burnt, NIR].sum():
        patch[..., :LABEL] = pale


def _match_soil(patch: np.ndarray, tile: np.ndarray, rng: np.random.Generator) -> None:
    """Gives a scar some of the colour of the dry ground on which it is to lie, since the soil shows through char."""
    around, host = (image[image[..., LABEL] == 0, :LABEL] for image in (patch, tile))
    if min(len(around), len(host)) > 20:
        around, host = around.mean(0), host.mean(0)
        if all(mean[NIR] - mean[SWIR2] < _DRY_NBR * (mean[NIR] + mean[SWIR2]) for mean in (around, host)):
            ratios = (host.clip(0) + 0.02) / (around.clip(0) + 0.02)
            ratios[SWIR1] = ratios[NIR] ** 0.32 * ratios[SWIR2] ** 0.68
            patch[..., :LABEL] *= ratios.clip(0.6, 1.8) ** rng.uniform(0.3, 1)


def _lay(tile: np.ndarray, patch: np.ndarray, where: np.ndarray, rng: np.random.Generator) -> None:
    """Lays part of a patch on a tile, with a sharp or a soft edge. If either lacks swir1, the result does."""
    where = where & ~np.isnan(tile[..., NIR] + patch[..., NIR])
    if not where.any():
        return
    if np.isnan(patch[where, SWIR1]).any() or np.isnan(tile[where, SWIR1]).any():
        tile[..., SWIR1] = np.nan
        patch[..., SWIR1] = np.nan
    share = where.astype(np.float32)
    if rng.random() < 0.5:
        imperfections.misregister([share], rng)
    np.copyto(tile[..., LABEL], patch[..., LABEL], where=where)
    tile[..., :LABEL] += share[..., None] * np.nan_to_num(patch[..., :LABEL] - tile[..., :LABEL])


def patch_shape(rng: np.random.Generator, side: int) -> np.ndarray:
    """Returns a field or a ragged blob, from a few pixels across to larger than the tile."""
    y, x = np.arange(side, dtype=np.float32) - side * rng.uniform(0.2, 0.8, (2, 1))
    angle = rng.uniform(0, np.pi) * (rng.random() < 0.7)
    radii = np.exp(rng.uniform(0.7, np.log(side)) + rng.normal(0, 0.3, 2))
    along = (y[:, None] * np.cos(angle) + x * np.sin(angle)) / radii[0]
    across = (y[:, None] * np.sin(angle) - x * np.cos(angle)) / radii[1]
    if rng.random() < 0.4:
        return np.maximum(np.abs(along), np.abs(across)) < 1
    first, second = np.sin(np.arange(side) * rng.uniform(0.15, 0.9, (2, 1)) + rng.uniform(0, 7, (2, 1)))
    return along**2 + across**2 < 1 + 0.35 * (first[:, None] + second)


def _spoil(tile: np.ndarray, rng: np.random.Generator, scale: int, cloudy: bool) -> None:
    """Adds thin cloud, which over water is as grey and dark as ash, and shadow, a sensor's faults and fill."""
    side, planes = len(tile), np.moveaxis(tile[..., :LABEL], -1, 0)
    happens = {name for name, chance in _CHANCES.items() if rng.random() < chance}
    if cloudy or "thin cloud" in happens:
        puffs = Window(int(rng.integers(1 << 31)), side, side).noise("cloud", rng.uniform(5, 40), 3)
        opacity = np.clip(rng.uniform(0.05, 0.3) * np.exp(rng.uniform(0.3, 1.3) * puffs) - rng.uniform(0, 0.08), 0, 1)
        swir = rng.uniform(0.7, 1.1) * np.array([1, rng.uniform(0.8, 1.05)])
        cloud = rng.uniform(0.4, 0.7) * np.array([1, 1, 1, rng.uniform(1, 1.12), *swir])
        tile[..., :LABEL] += opacity[..., None] * (cloud - tile[..., :LABEL])
        tile[(opacity > 0.1) & (tile[..., LABEL] == 1), LABEL] = np.nan
    if "shadow" in happens:
        shaded = patch_shape(rng, side)
        tile[shaded, :LABEL] *= 1 - rng.uniform(0.4, 1) * _SHADOW_DEPTH
        tile[shaded & (tile[..., LABEL] == 1), LABEL] = np.nan
    if "misregistered" in happens:
        imperfections.misregister(planes, rng, 0.5 / scale)
    if "bad columns" in happens:
        imperfections.interpolate_columns(planes, rng, 0.03)
    # A chip's own edge is far from its scar, which a network would learn. So chips are mirrored, and cut anywhere.
    for _ in range(rng.integers(1, 3) if "edge" in happens else 0):
        np.rot90(tile, int(rng.integers(4)))[: rng.choice([side // 4, int(rng.integers(1, side * 5 // 8))])] = np.nan
    for turn in range(4 if "small chip" in happens else 0):
        np.rot90(tile, turn)[: rng.integers(side // 8, side * 3 // 8)] = np.nan


def _relit(surface: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Varies the calibration, and gives most tiles the haze of Level 1 or some smoke."""
    count = len(surface)
    gain = rng.normal(0, GAIN_SPREAD, (count, 1)) + rng.normal(0, BAND_SPREAD, (count, LABEL))
    gain += rng.normal(0, BURN_RATIO_SPREAD, (count, 1)) * _BURN_RATIO_SHIFT
    haze = np.where(rng.random(count) < 0.55, rng.uniform(0.03, 0.13, count), rng.uniform(-0.015, 0.025, count))
    smoke = rng.random((count, 1)) ** 3
    path = haze[:, None] * ((1 - smoke) * RAYLEIGH_PATH + smoke * _SMOKE_PATH)
    return through_air(surface * np.exp(gain).astype(np.float32)[:, None, None], path.astype(np.float32)[:, None, None])
