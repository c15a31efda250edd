"""Training images: crops of real or procedural land, varied at random, with fire, scars and decoys painted in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from flightsw.bands import OPTICAL_ROLES, planck_radiance
from flightsw.gate.engine import Gate
from ground_tools.datasets.landscapes import RAYLEIGH_PATH, through_air
from ground_tools.datasets.optical import Sample, swir_only_fires
from ground_tools.science.candidates import candidates
from ground_tools.science.optical_rules import grow
from ground_tools.science.scene import Scene
from ground_tools.simulate.optical import physics, wildfire
from ground_tools.simulate.optical.landscape import Window, landscape, ramp
from ground_tools.simulate.optical.physics import Canvas, Flames
from ground_tools.train import imperfections
from ground_tools.train.optical import lookalikes, real_fire, scar_tiles
from ground_tools.train.recipe import TrainingRun

PROCEDURAL_BACKGROUNDS = 4
#: What a folded pixel reads once the flight loop has rewritten it to its band's saturation.
MENDED_FOLD = 1.6
#: How far the fire head sees round a pixel.
CONTEXT_PIXELS = 6
_REAL_GLOW = 0.5  # stands for that of any real fire pixel, which is not known
_CLOUD_BLUE, _CLOUD_SWIR2, _CLEAR_BLUE = 0.3, 0.15, 0.18
_LEAST_CLOUD_EDGE = 400  # pixels; fewer are more likely roofs


@dataclass(frozen=True, eq=False)
class Background:
    """Land to paint on. Unless it has a `glow`, it has no fire, and any pixel that may be hot is fill."""

    values: dict[str, np.ndarray]
    scar: np.ndarray
    places: np.ndarray  # the (line, column) of each pixel worth a closer look, such as those that the fire gate passes
    glow: np.ndarray | None = None  # of real fire; NaN where it is unknown

    @cached_property
    def land(self) -> np.ndarray:
        """The (line, column) of every fourth pixel, each way, that has a reading."""
        return 4 * np.argwhere(np.isfinite(self.values["swir2"][::4, ::4]))

    @cached_property
    def cloud_edges(self) -> np.ndarray:
        blue = next(iter(self.values.values()))
        cloud = (blue > _CLOUD_BLUE) & (self.values["swir2"] > _CLOUD_SWIR2)
        return np.argwhere(cloud & grow(blue < _CLEAR_BLUE, 3))


@dataclass(frozen=True)
class PaintingMix:
    """The chance that an image gets each thing, and how much of it."""

    burn: float = 0
    points: float = 0
    point_count: int = 1
    point_glow: tuple[float, float] = (0.1, 1.5)
    sheet: float = 0  # a straight front, or an area that burns evenly
    faint_front: float = 0  # an even line of cool or weak fire along the edge of its scar
    smoke: float = 0  # over the whole image
    real_fire: float = 0
    real_decoys: float = 0
    decoys: float = 0
    decoy_count: int = 1
    cloud: float = 0
    shifted_bands: float = 0
    aircraft: float = 0
    glint: float = 0
    night: float = 0
    at_place: float = 1  # that the image is centred near one of its background's `places`


@dataclass(frozen=True, eq=False)
class Palette:
    """All the real material of a training run."""

    lands: Sequence[Background]
    burning: Sequence[Background]
    fires: Sequence[real_fire.CutOut]

    @cached_property
    def decoys(self) -> list[np.ndarray]:
        """The real fire-free candidates of each land that has any, as `lookalikes.cut_decoys` gives them."""
        cut = (lookalikes.cut_decoys(land.values, land.places) for land in self.lands)
        return [decoys for decoys in cut if len(decoys)]

    @cached_property
    def cloudy(self) -> list[Background]:
        return [land for land in self.lands if len(land.cloud_edges) >= _LEAST_CLOUD_EDGE]


def palette(
    job: TrainingRun, samples: Sequence[Sample], gate: Gate, roles: Sequence[str] = (*OPTICAL_ROLES, "tir")
) -> Palette:
    """Returns the real scenes and some procedural land, in those bands."""
    images, burning, fires = [], [], []
    for sample in samples:
        values = {role: sample.scene.values[role] for role in roles if role in sample.scene.values}
        if sample.fire.any():
            burning.append(_burning(sample, values))
            fires += real_fire.cut_outs(burning[-1].values, sample.fire)
        if sample.kind != "fire" or sample.fire_mask is not None:  # the rules miss faint fire; a user's mask is trusted
            hot = sample.ignore_fire | grow(sample.fire, 2)
            if not sample.fingerprint:
                hot |= grow(real_fire.probable_fires(sample.scene.values))
            images.append(({role: np.where(hot, np.nan, plane) for role, plane in values.items()}, sample.scar))
    if job.data and not job.scenes:
        swir = swir_only_fires().values
        fires += real_fire.cut_outs(swir, real_fire.swir_excess(swir))
    for number in range(1 if job.scenes else PROCEDURAL_BACKGROUNDS):
        values = landscape(Window(job.seed + 1000 + number, 256, 256))
        images.append(({role: values[role] for role in roles}, np.zeros((256, 256), bool)))
    lands = [Background(values, scar, np.argwhere(optical_candidates(gate, values))) for values, scar in images]
    return Palette([land for land in lands if len(land.land)], burning, fires)


def _burning(sample: Sample, values: dict[str, np.ndarray]) -> Background:
    """Returns a scene with real fire as the flight loop shows it to a network, with its folded pixels mended."""
    folded = grow(sample.fire, 2) & np.isfinite(values["nir"])
    mended = {
        role: np.where(folded & np.isnan(values[role]), MENDED_FOLD, values[role])
        for role in values
        if role in ("swir1", "swir2")
    }
    glow = np.where(sample.fire, np.float32(_REAL_GLOW), np.nan)
    return Background(values | mended, sample.scar, np.argwhere(sample.fire), glow)


def optical_candidates(gate: Gate, values: dict[str, np.ndarray]) -> np.ndarray:
    required = [role for role in values if role not in ("swir1", "tir")]
    return candidates(gate, Scene("training image", values), required)


def choose(rng: np.random.Generator, choices: Sequence[Background]) -> Background:
    """Returns a random background, weighted by the root of its area so that small scenes count too.

    Those without swir1 count a third.
    """
    weights = np.array([math.sqrt(len(b.land)) * (3 if "swir1" in b.values else 1) for b in choices])
    return choices[rng.choice(len(choices), p=weights / weights.sum())]


def paint(
    rng: np.random.Generator, material: Palette, side: int, mix: PaintingMix, background: Background | None = None
) -> Canvas:
    """Returns a painted crop of `background`, or of any of the palette's lands."""
    shift_bands = rng.random() < mix.shifted_bands
    if shift_bands and material.cloudy and rng.random() < 0.7:
        canvas = _cloudy_crop(rng, material, side)
    else:
        background = background or choose(rng, material.lands)
        at_place = len(background.places) and rng.random() < mix.at_place
        canvas = _crop(rng, background, side, background.places if at_place else background.land)
    blur = rng.uniform(0.3, 0.75) * (rng.random() < 0.88)
    _vary_surface(canvas, rng)
    if rng.random() < mix.decoys:
        physics.add_decoys(canvas, rng, int(rng.integers(1, mix.decoy_count + 1)), max(blur, 0.3))
    if rng.random() < mix.real_decoys and material.decoys:
        lookalikes.paste_real_decoys(canvas, rng, material.decoys, int(rng.integers(1, mix.decoy_count // 2 + 2)))
    if shift_bands:
        lookalikes.shift_bands(canvas, rng)
    fires, smoke = [], None
    if rng.random() < mix.burn:
        centre, radius = rng.uniform(0.15, 0.85, 2) * side, _log_uniform(rng, 4, side / 2.5)
        glow, depth = _log_uniform(rng, 0.15, 5), _log_uniform(rng, 1, 5)
        burn = wildfire.burn(canvas, rng, (centre[0], centre[1]), radius, rng.uniform(0, 2 * math.pi), glow, depth)
        physics.add_scar(canvas, burn.severity, char_colour(rng))
        if rng.random() < 0.7:
            fires, smoke = [burn.front], burn.smoke_depth * _log_uniform(rng, 0.05, 2.5)
    if rng.random() < mix.faint_front:
        fires += _faint_front(canvas, rng)
    if rng.random() < mix.smoke:
        thickness = Window(int(rng.integers(1 << 32)), side, side).noise("smoke", _log_uniform(rng, 10, 100), 3)
        smoke = _log_uniform(rng, 0.3, 4) * np.exp(rng.uniform(0, 0.6) * thickness)
    if rng.random() < mix.glint:
        lookalikes.add_specular_glint(canvas, rng, int(rng.integers(1, 6)), blur)
    if rng.random() < mix.cloud:
        lookalikes.add_parallax_cloud(canvas, rng, _cloud_opacity(rng, material, side))
    if rng.random() < mix.aircraft:
        lookalikes.add_aircraft(canvas, rng, int(rng.integers(4, 25)), blur, CONTEXT_PIXELS)
    if rng.random() < mix.points:
        count = int(rng.integers(1, mix.point_count + 1))
        fires.append(wildfire.point_fires(rng, wildfire.fuel(canvas) & ~canvas.cloud, count, mix.point_glow))
    if rng.random() < mix.sheet:
        fires.append(_sheet(rng, side))
    _vary_air(canvas, rng, smoke)
    if rng.random() < mix.night:
        physics.make_night(canvas)
    for flames in fires:
        physics.add_fire(canvas, flames, blur, rng.normal(0, 0.12, 2).tolist())
    if material.fires and rng.random() < mix.real_fire:
        real_fire.paste(canvas, rng, material.fires, int(rng.integers(1, 7)))
    _vary_sensor(canvas, rng)
    return canvas


def turned(rng: np.random.Generator, tiles: np.ndarray) -> np.ndarray:
    """Returns channels-last tiles in one of the square's eight orientations."""
    return np.ascontiguousarray(np.rot90(tiles[:, :: rng.choice((1, -1))], int(rng.integers(4)), (1, 2)))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _sheet(rng: np.random.Generator, side: int) -> Flames:
    """Returns flames of one strength over a rectangle: a line, a band or an area, lying in any direction."""
    angle = math.pi / 4 * rng.integers(4) if rng.random() < 0.5 else rng.uniform(0, math.pi)
    y, x = np.indices((side, side)) - rng.integers(side // 4, 3 * side // 4, (2, 1, 1))
    along, across = y * math.sin(angle) + x * math.cos(angle), y * math.cos(angle) - x * math.sin(angle)
    depth = _log_uniform(rng, 0.5, side / 3)
    lines, columns = np.nonzero((np.abs(along) < _log_uniform(rng, depth, side)) & (np.abs(across) < depth))
    glow = _log_uniform(rng, 0.2, 1.0 if rng.random() < 0.55 else 3000)
    kelvin = rng.uniform(500, 1500)
    share = glow * physics.WHITE_RADIANCE["swir2"] / planck_radiance(kelvin, physics.WAVELENGTH_UM["swir2"])
    area_m2 = min(float(share), 1) * physics.PIXEL_AREA_M2
    return Flames(lines, columns, np.full(len(lines), area_m2), np.full(len(lines), kelvin))


def _faint_front(canvas: Canvas, rng: np.random.Generator) -> list[Flames]:
    """Paints a field or a blob of char. Most burn evenly along one side, and the rest show what a cold edge is like."""
    side, angle = canvas.shape[0], math.pi / 4 * rng.integers(8) if rng.random() < 0.4 else rng.uniform(0, 2 * math.pi)
    burnt = scar_tiles.patch_shape(rng, side) & wildfire.fuel(canvas)
    physics.add_scar(canvas, burnt * np.float32(rng.uniform(0.8, 1)), char_colour(rng))
    behind = np.rint(rng.uniform(0.8, 3.4) * np.array([math.sin(angle), math.cos(angle)])).astype(int)
    lines, columns = np.nonzero(burnt & ~np.roll(burnt, behind, (0, 1)))
    if rng.random() < 0.25:
        return []
    glow = _log_uniform(rng, 0.08, 0.5) * np.exp(rng.normal(0, rng.uniform(0, 0.4), len(lines)))
    kelvin = _log_uniform(rng, 400, 1100)
    down, across = rng.uniform(-0.5, 0.5, 2) * (rng.random() < 0.6)
    return [wildfire.flames_glowing(rng, lines + down, columns + across, glow, (kelvin, 1.1 * kelvin))]


def _cloudy_crop(rng: np.random.Generator, material: Palette, side: int) -> Canvas:
    background = material.cloudy[rng.integers(len(material.cloudy))]
    return _crop(rng, background, side, background.cloud_edges)


def _cloud_opacity(rng: np.random.Generator, material: Palette, side: int) -> np.ndarray:
    """Returns the shape of a real cloud, or of invented puffs with soft or sharp edges."""
    if material.cloudy and rng.random() < 0.35:
        visible = np.nan_to_num(_cloudy_crop(rng, material, side).optical[0][1])
        return ramp(visible, rng.uniform(0.12, 0.25), rng.uniform(0.35, 0.8))
    world = Window(int(rng.integers(1 << 32)), side, side)
    puffs, start = world.noise("cloud", _log_uniform(rng, 3, 30), int(rng.integers(1, 4))), rng.uniform(0.3, 1.5)
    return ramp(puffs, start, start + _log_uniform(rng, 0.05, 1.5)).astype(np.float32)


def _crop(rng: np.random.Generator, background: Background, side: int, places: np.ndarray) -> Canvas:
    """Returns a crop round one of `places`, mirrored at the background's edges and turned at random."""
    shape, slack = background.scar.shape, max(min(side // 4, side // 2 - CONTEXT_PIXELS - 4), 0)
    centre = places[rng.integers(len(places))] + rng.integers(-slack, slack + 1, 2)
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
    if background.glow is not None:
        canvas.glow[:] = background.glow[index]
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


def char_colour(rng: np.random.Generator) -> np.ndarray:
    """Returns a colour for burnt ground, under any of the haze that its scene may have."""
    return through_air(scar_tiles.char_spectrum(rng), rng.uniform(0, 0.06) * RAYLEIGH_PATH)


def _vary_air(canvas: Canvas, rng: np.random.Generator, smoke: np.ndarray | None) -> None:
    """Adds haze or takes it away, so that Level 1 and Level 2 both look familiar."""
    clearest = float(np.nan_to_num(canvas.optical[0][1][::4, ::4], nan=1).min())
    haze = 0.3 * (rng.uniform(0, 0.13) - min(clearest, 0.1)) / 0.1
    physics.add_aerosol(canvas, haze * (rng.random() < 0.7), rng.uniform(2, 3.5), 0.25)
    if smoke is not None:
        physics.add_aerosol(canvas, smoke, rng.uniform(1.3, 2.4), rng.uniform(0.2, 0.45))


def _vary_sensor(canvas: Canvas, rng: np.random.Generator) -> None:
    physics.sense(canvas, rng, _log_uniform(rng, 0.0002, 0.003), rng.uniform(0.95, 2.0))
    others = [plane for role, plane in canvas.values.items() if role != "swir2"]
    if rng.random() < 0.08:
        imperfections.misregister(others, rng)
    if rng.random() < 0.06:
        imperfections.interpolate_columns(others, rng, 0.04)
        canvas.glow[:, imperfections.interpolate_columns([canvas.values["swir2"]], rng, 0.04)] = np.nan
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
