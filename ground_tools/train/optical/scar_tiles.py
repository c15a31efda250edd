"""Training tiles for a scar network: real ground, turned, scaled, mixed, and seen through other air."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ground_tools.datasets import optical
from ground_tools.science import optical_rules
from ground_tools.science.scene import Scene
from ground_tools.simulate.optical import physics, wildfire
from ground_tools.train.optical.injection import char_colour

ROLES = ("blue", "green", "red", "nir", "swir2")
#: Path reflectance in each band, relative to blue: clear air (Rayleigh), then smoke and dust.
_PATH_SPECTRA = np.array([[1, 0.55, 0.3, 0.1, 0], [1, 0.8, 0.62, 0.38, 0.04]], np.float32)
#: How a change of soil or season that lowers the burn ratio moves the logarithm of each band.
_BURN_RATIO_SHIFT = np.array([0, 0, 0.3, -0.8, 1.2])
#: The share of tiles that are centred on each kind of pixel. A look-alike is unburnt, with a low burn ratio.
_SHARES = {
    "perimeter": 0.29,
    "other scar": 0.06,
    "beside perimeter": 0.12,
    "look-alike beside perimeter": 0.19,
    "look-alike": 0.17,
    "bare field": 0.09,
    "unburnt": 0.08,
}
_LOOK_ALIKE_NBR = 0.12
_STRONG_LOOK_ALIKE_NBR = -0.035
_BARE_NBR, _BARE_SWIR2 = 0.2, 0.08
_PAINTED_SIDE = 384
_LEAST_SCENE_PIXELS = 10_000  # a smaller chip counts as one of this size, or its ground would hardly be seen
_EDGE_SHARE, _SMALL_CHIP_SHARE = 0.35, 0.1
_MIXED_SHARE = 0.14
_SHADOW_SHARE = 0.1
#: What share of each band a cloud's shadow takes away. The sky still lights it in blue.
_SHADOW_DEPTH = np.array([0.3, 0.42, 0.52, 0.72, 0.8], np.float32)
#: Deviations of a whole tile's log reflectance. Wide ones make the network judge a place against its inputs.
_BAND_SPREAD, _BURN_RATIO_SPREAD = 0.055, 0.08


@dataclass(frozen=True, eq=False)
class _Centres:
    pixels: np.ndarray  # reflectance, then the label: 1 scar, 0 unburnt, NaN unknown
    where: np.ndarray
    darkest_blue: float
    kind: str


class ScarTiles:
    def __init__(self, samples: Sequence[optical.Sample]) -> None:
        if not any(sample.scar.any() for sample in samples):
            samples = [*samples, *map(_with_painted_scar, samples)]
        self._centres: list[_Centres] = []
        kinds, weights = [], []
        for sample in samples:
            for scene, scar, unknown in _views(sample):
                label = np.where(unknown, np.nan, scar)
                pixels = np.stack([*_planes(scene), label], -1).astype(np.float32)
                darkest_blue = float(np.nanpercentile(pixels[..., 0], 2))
                unburnt = (label == 0) & ~np.isnan(pixels[..., 0])
                mapped, nbr = sample.kind == "scar", optical_rules.nbr(scene.values)
                apart = unburnt & ~optical_rules.grow(scar, 4)
                for kind, mask in {
                    "perimeter" if mapped else "other scar": label == 1,
                    "beside perimeter" if mapped else "unburnt": unburnt,
                    "look-alike beside perimeter": apart & (nbr < _STRONG_LOOK_ALIKE_NBR) & mapped,
                    "look-alike": unburnt & (nbr < _LOOK_ALIKE_NBR) & (not mapped),
                    "bare field": unburnt & (nbr < _BARE_NBR) & (pixels[..., 4] > _BARE_SWIR2) & (not mapped),
                }.items():
                    if mask.any():
                        self._centres.append(_Centres(pixels, np.argwhere(mask), darkest_blue, kind))
                        kinds.append(kind)
                        weights.append(np.sqrt(mask.sum() * max(1, _LEAST_SCENE_PIXELS / mask.size)))
        totals = {kind: sum(w for k, w in zip(kinds, weights, strict=True) if k == kind) for kind in kinds}
        odds = np.array([_SHARES[kind] * weight / totals[kind] for kind, weight in zip(kinds, weights, strict=True)])
        self._odds = odds / odds.sum()

    def draw(self, rng: np.random.Generator, count: int, side: int, scale: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns reflectance (count, side, side, band) at every `scale`-th pixel, and labels that are NaN where
        unknown.
        """
        chosen = [self._centres[i] for i in rng.choice(len(self._odds), count, p=self._odds)]
        tiles = np.stack([_cut(rng, centres, side, scale) for centres in chosen])
        darkest_blue = np.array([centres.darkest_blue for centres in chosen])
        for tile, centres in zip(tiles, chosen, strict=True):
            if centres.kind == "bare field":
                _darken_soil(rng, tile, centres.darkest_blue)
            if rng.random() < _SHADOW_SHARE:
                tile[_blob(rng, side), :-1] *= 1 - rng.uniform(0.4, 1) * _SHADOW_DEPTH
        for index in np.flatnonzero(rng.random(count) < _MIXED_SHARE):
            other = rng.integers(count)
            scar = tiles[index, ..., -1] == 1
            keep = scar if scar.any() and rng.random() < 0.5 else (_blob, _rectangle)[rng.integers(2)](rng, side)
            same_air = tiles[other].copy()
            same_air[..., :-1] += (darkest_blue[index] - darkest_blue[other]) * 0.5 * _PATH_SPECTRA[0]
            tiles[index] = np.where(keep[..., None], tiles[index], same_air)
        # A chip's own edge is far from its scar, which a network would learn. So chips are mirrored, and cut anywhere.
        for tile in (tiles[index] for index in np.flatnonzero(rng.random(count) < _EDGE_SHARE)):
            for _ in range(rng.integers(1, 3)):
                turned = np.rot90(tile, int(rng.integers(4)))
                turned[: rng.choice([side // 4, int(rng.integers(1, side * 5 // 8))])] = np.nan
        for index in np.flatnonzero(rng.random(count) < _SMALL_CHIP_SHARE):
            (top, left), (height, width) = (
                rng.integers(side // 8, side // 2, 2),
                rng.integers(side // 4, side * 2 // 3, 2),
            )
            outside = np.ones((side, side), bool)
            outside[top : top + height, left : left + width] = False
            tiles[index][outside] = np.nan
        return _relight(rng, tiles[..., :-1], darkest_blue), tiles[..., -1]


def _views(sample: optical.Sample) -> Iterable[tuple[Scene, np.ndarray, np.ndarray]]:
    yield sample.scene, sample.scar, sample.ignore_scar
    if sample.name.startswith("calfire-") and sample.kind == "scar" and not sample.fingerprint:
        fire = sample.name.removeprefix("calfire-")
        native = optical.calfire_chip(fire, pixel_m=None)
        yield native, *optical.calfire_perimeter(fire, native)


def _planes(scene: Scene) -> list[np.ndarray]:
    """Returns the image of each of `ROLES`. The next band stands in for one that is absent, which no head will read."""
    return [next(scene.values[role] for role in ROLES[index:] if role in scene.values) for index in range(len(ROLES))]


def _with_painted_scar(sample: optical.Sample) -> optical.Sample:
    """Returns the middle of a scene with simulated scars, so that a network can learn from backgrounds alone."""
    rng = np.random.default_rng(list(sample.name.encode()))
    top, left = (max(size - _PAINTED_SIDE, 0) // 2 for size in sample.scene.shape)
    box = np.s_[top : top + _PAINTED_SIDE, left : left + _PAINTED_SIDE]
    canvas = physics.Canvas.over({role: plane[box] for role, plane in sample.scene.values.items()})
    for line, column in rng.uniform(0, canvas.shape, (8, 2)):
        burn = wildfire.burn(canvas, rng, (line, column), rng.uniform(6, 30), rng.uniform(0, 2 * np.pi))
        physics.add_scar(canvas, burn.severity, char_colour(rng))
    scene = dataclasses.replace(sample.scene, values=canvas.values)
    return dataclasses.replace(sample, kind="scar", scene=scene, scar=canvas.scar, ignore_scar=sample.ignore_scar[box])


def _darken_soil(rng: np.random.Generator, tile: np.ndarray, darkest_blue: float) -> None:
    """Makes a tile's bare ground as dark as black earth, freshly tilled or wet. Crops stay as they are."""
    nir, swir2 = tile[..., 3], tile[..., 4]
    bareness = np.clip((0.35 * (nir + swir2) - (nir - swir2)) / (0.2 * (nir + swir2).clip(0.01)), 0, 1)
    darkness, wetness = rng.uniform(0.1, 0.55), rng.uniform(-0.15, 0.25)
    loss = darkness + (1 - darkness) * wetness * np.array([0, 0, 0, 0.2, 1])
    surface = tile[..., :-1] - 0.8 * darkest_blue * _PATH_SPECTRA[0]
    tile[..., :-1] -= bareness[..., None] * loss * surface


def _cut(rng: np.random.Generator, centres: _Centres, side: int, scale: int) -> np.ndarray:
    step = scale * np.exp(rng.uniform(-0.5, 0.3) + 2j * np.pi * rng.random())
    row, column = centres.where[rng.integers(len(centres.where))]
    along, across = np.arange(side) - side * rng.uniform(0.25, 0.75, (2, 1))
    along, across = row + 1j * column + along * step, across * step * rng.choice((1j, -1j))
    lines, width, _ = centres.pixels.shape
    rows = np.rint(along.real[:, None] + across.real).astype(np.intp)
    columns = np.rint(along.imag[:, None] + across.imag).astype(np.intp)
    return centres.pixels.reshape(lines * width, -1).take(_mirror(rows, lines) * width + _mirror(columns, width), 0)


def _mirror(index: np.ndarray, size: int) -> np.ndarray:
    return (size - 1 - np.abs(size - 1 - np.abs(index))).clip(0)


def _blob(rng: np.random.Generator, side: int) -> np.ndarray:
    first, second = np.sin(np.arange(side) * rng.uniform(0.05, 0.3, (2, 1)) + rng.uniform(0, 7, (2, 1)))
    return first[:, None] + second > rng.uniform(-0.5, 0.7)


def _rectangle(rng: np.random.Generator, side: int) -> np.ndarray:
    """Returns a mask with straight edges, like those of a burnt field."""
    (top, left), (bottom, right) = rng.integers(0, side // 2, 2), rng.integers(side // 2 + 2, side + 1, 2)
    mask = np.zeros((side, side), bool)
    mask[top:bottom, left:right] = True
    return mask


def _relight(rng: np.random.Generator, reflectance: np.ndarray, darkest_blue: np.ndarray) -> np.ndarray:
    """Varies the haze. Surface reflectance gains that of Level 1, and a hazy scene may lose some."""
    count = len(reflectance)
    haze = rng.uniform(-0.6 * darkest_blue.clip(0, 0.1), (0.13 - darkest_blue).clip(0.03)) * (rng.random(count) < 0.6)
    smoke = rng.random((count, 1)) ** 2
    path = haze[:, None] * ((1 - smoke) * _PATH_SPECTRA[0] + smoke * _PATH_SPECTRA[1])
    gain = np.exp(rng.normal(0, 0.13, (count, 1)) + rng.normal(0, _BAND_SPREAD, path.shape))
    gain *= np.exp(rng.normal(0, _BURN_RATIO_SPREAD, (count, 1)) * _BURN_RATIO_SHIFT)
    transmission = 1 - path * rng.uniform(1.5, 4, (count, 1)) - haze[:, None] * rng.uniform(0, 0.8, (count, 1))
    return (
        reflectance * (gain * transmission).astype(np.float32)[:, None, None] + path.astype(np.float32)[:, None, None]
    )
