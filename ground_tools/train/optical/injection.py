"""Training images: crops of real or procedural land, varied at random, with fire, scars and decoys painted in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from flightsw.base.errors import require
from flightsw.gate.engine import Gate
from ground_tools.datasets.optical import FOLDS, Sample, samples, training_folds
from ground_tools.science.candidates import candidates
from ground_tools.science.scene import Scene
from ground_tools.simulate.optical import physics, wildfire
from ground_tools.simulate.optical.landscape import Window, landscape, ramp
from ground_tools.simulate.optical.physics import Canvas
from ground_tools.train.recipe import TrainingRun

PIXEL_SIZE_M = (15.0, 60.0)
PROCEDURAL_BACKGROUNDS = 4
#: What a folded pixel reads once the flight loop has rewritten it to its band's saturation.
MENDED_FOLD = 1.6


@dataclass(frozen=True, eq=False)
class Background:
    """Land with no fire. Any pixel that may be hot is fill."""

    values: dict[str, np.ndarray]
    scar: np.ndarray
    lookalikes: np.ndarray  # the (line, column) of each pixel that the fire gate passes


@dataclass(frozen=True)
class PaintingMix:
    """The chance that an image gets each thing, and how much of it."""

    burn: float
    points: float
    decoys: float
    point_count: int
    point_glow: tuple[float, float]
    decoy_count: int
    at_lookalike: float


def backgrounds(job: TrainingRun, gate: Gate) -> list[Background]:
    """Returns every scene of the job's splits that has no real fire, and some procedural land."""
    require(job.fold is None or job.fold < FOLDS, f"the optical splits are 0 to {FOLDS - 1}")
    real: list[Sample] = samples(("fire-free", "town", "scar"), training_folds(job.fold)) if job.data else []
    images = [({role: np.where(s.ignore_fire, np.nan, v) for role, v in s.scene.values.items()}, s.scar) for s in real]
    for number in range(PROCEDURAL_BACKGROUNDS):
        images.append((landscape(Window(job.seed + 1000 + number, 256, 256)), np.zeros((256, 256), bool)))
    return [Background(values, scar, np.argwhere(optical_candidates(gate, values))) for values, scar in images]


def optical_candidates(gate: Gate, values: dict[str, np.ndarray]) -> np.ndarray:
    return candidates(gate, Scene("training image", values), ("blue", "green", "red", "nir", "swir2"))


def choose(rng: np.random.Generator, choices: Sequence[Background]) -> Background:
    """Returns a random background, weighted by the root of its area so that small scenes count too.

    Those without swir1 count a third.
    """
    weights = np.array([math.sqrt(b.scar.size) * (3 if "swir1" in b.values else 1) for b in choices])
    return choices[rng.choice(len(choices), p=weights / weights.sum())]


def paint(rng: np.random.Generator, background: Background, side: int, mix: PaintingMix) -> Canvas:
    canvas = _crop(rng, background, side, mix.at_lookalike)
    blur = rng.uniform(0.3, 0.75)
    _vary_surface(canvas, rng)
    if rng.random() < mix.decoys:
        physics.add_decoys(canvas, rng, int(rng.integers(1, mix.decoy_count + 1)), blur)
    fires, smoke = [], None
    if rng.random() < mix.burn:
        centre, radius = rng.uniform(0.15, 0.85, 2) * side, _log_uniform(rng, 4, side / 2.5)
        glow, depth = _log_uniform(rng, 0.15, 5), _log_uniform(rng, 1, 5)
        burn = wildfire.burn(canvas, rng, (centre[0], centre[1]), radius, rng.uniform(0, 2 * math.pi), glow, depth)
        physics.add_scar(canvas, burn.severity, _char(rng))
        if rng.random() < 0.7:
            fires, smoke = [burn.front], burn.smoke_depth * _log_uniform(rng, 0.05, 2.5)
    if rng.random() < mix.points:
        count = int(rng.integers(1, mix.point_count + 1))
        fires.append(wildfire.point_fires(rng, wildfire.fuel(canvas), count, mix.point_glow))
    _vary_air(canvas, rng, smoke)
    if rng.random() < 0.05:
        physics.make_night(canvas)
    for flames in fires:
        physics.add_fire(canvas, flames, blur, rng.normal(0, 0.12, 2).tolist())
    _vary_sensor(canvas, rng)
    return canvas


def turned(rng: np.random.Generator, tiles: np.ndarray) -> np.ndarray:
    """Returns channels-last tiles in one of the square's eight orientations."""
    return np.ascontiguousarray(np.rot90(tiles[:, :: rng.choice((1, -1))], int(rng.integers(4)), (1, 2)))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _crop(rng: np.random.Generator, background: Background, side: int, at_lookalike: float) -> Canvas:
    """Returns a crop, mirrored at the background's edges and turned at random."""
    shape = background.scar.shape
    centre = rng.integers(0, shape)
    if len(background.lookalikes) and rng.random() < at_lookalike:
        centre = rng.choice(background.lookalikes) + rng.integers(-side // 4, side // 4 + 1, 2)
    axes = []
    for middle, length in zip(centre, shape, strict=True):
        start = np.clip(middle - side // 2, min(0, length - side), max(0, length - side))
        axes.append(
            (length - 1 - np.abs(np.arange(start, start + side) % (2 * length - 2) - length + 1))[
                :: rng.choice((1, -1))
            ]
        )
    index = (axes[0][:, None], axes[1]) if rng.random() < 0.5 else (axes[0], axes[1][:, None])
    canvas = Canvas.over({role: plane[index] for role, plane in background.values.items()}, 90.0)
    canvas.scar |= background.scar[index]
    return canvas


def _vary_surface(canvas: Canvas, rng: np.random.Generator) -> None:
    """Simulates other soils and seasons, a sharper sensor, and bands that do not quite line up."""
    gains = np.exp(rng.normal(0, 0.15) + np.cumsum(rng.normal(0, 0.05, 6)))
    sharpening = rng.uniform(0, 0.9) * (rng.random() < 0.6)
    misregistration = rng.uniform(0, 0.2) * (rng.random() < 0.5)
    for index, plane in canvas.optical:
        down, across = rng.normal(0, misregistration, 2) / 2
        edge = -(sharpening + rng.normal(0, misregistration)) / 4
        kernel = [[0, edge + down, 0], [edge + across, 1 - 4 * edge, edge - across], [0, edge - down, 0]]
        varied = ndimage.correlate(plane, np.multiply(kernel, gains[index]))
        plane[:] = np.where(np.isnan(varied), plane * gains[index], np.maximum(varied, 0.6 * plane * gains[index]))
    if "tir" in canvas.values:
        canvas.values["tir"] += rng.normal(0, 7)


def _char(rng: np.random.Generator) -> np.ndarray:
    """Returns a colour for burnt ground, from black grass ash to pale burnt soil, whose swir2 can exceed its swir1."""
    nir = rng.uniform(0.04, 0.15)
    swir1 = nir * rng.uniform(1.0, 1.9)
    return np.array(
        [*(rng.uniform(0.4, 0.8) * nir * np.array([0.7, 0.85, 1])), nir, swir1, swir1 * rng.uniform(0.85, 1.25)]
    )


def _vary_air(canvas: Canvas, rng: np.random.Generator, smoke: np.ndarray | None) -> None:
    """Adds haze or takes it away, so that Level 1 and Level 2 both look familiar."""
    clearest = float(np.nan_to_num(canvas.values["blue"][::4, ::4], nan=1).min())
    haze = 0.3 * (rng.uniform(0, 0.13) - min(clearest, 0.1)) / 0.1
    physics.add_aerosol(canvas, haze * (rng.random() < 0.7), rng.uniform(2, 3.5), 0.25)
    if smoke is not None:
        physics.add_aerosol(canvas, smoke, rng.uniform(1.3, 2.2), rng.uniform(0.2, 0.4))
    if rng.random() < 0.08:
        puffs = Window(int(rng.integers(1 << 32)), *canvas.shape).noise("cloud", _log_uniform(rng, 5, 40))
        opacity = ramp(puffs, 0.8, 2.2)
        physics.add_cloud(canvas, opacity, np.roll(opacity, 6, 0), rng.uniform(0.4, 1))
        canvas.scar &= ~canvas.cloud


def _vary_sensor(canvas: Canvas, rng: np.random.Generator) -> None:
    physics.sense(canvas, rng, _log_uniform(rng, 0.0002, 0.002), rng.uniform(0.95, 2.0))
    if rng.random() < 0.6:
        reading = rng.choice((MENDED_FOLD, MENDED_FOLD, math.nan, 0.0, rng.uniform(0, 0.6)))
        physics.fold(canvas, rng, rng.uniform(0.2, 1), reading, rng.uniform(1.2, 3))
    if rng.random() < 0.12:
        square = rng.random() < 0.5
        angle = math.pi / 2 * rng.integers(4) if square else rng.uniform(0, 2 * math.pi)
        y, x = np.indices(canvas.shape) - canvas.shape[0] / 2
        distance = y * math.sin(angle) + x * math.cos(angle) + rng.uniform(0, 0.4) * canvas.shape[0]
        physics.cut_edge(canvas, distance, rng, 0 if square else rng.uniform(0, 12))
    for role, chance in (("swir1", 0.08), ("tir", 0.4)):
        if rng.random() < chance:
            canvas.values.pop(role, None)


def data_note(job: TrainingRun) -> str:
    """Returns a model card's sentences on the training data."""
    if not job.data:
        return "Procedural backgrounds only."
    folds = "every split" if job.fold is None else f"every split but {job.fold}"
    return (
        f"Procedural backgrounds, and the fire-free, town and scar scenes of {folds} in docs/data.md (Landsat: USGS; "
        "Sentinel-2: Copernicus; perimeters: CAL FIRE; patches: de Almeida Pereira et al. 2021)."
    )
