"""The ground on which the thermal recipes burn their fires: crops of real scenes, and procedural ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flightsw.bands import RADIANCE, Band, brightness_temperature_k, planck_radiance
from flightsw.passfile import NIGHT_SUN_ELEVATION_DEG
from flightsw.pipeline.conditioning.self_calibration.block import condition_block
from ground_tools.datasets.mwir import Background, backgrounds
from ground_tools.datasets.optical import Sample
from ground_tools.science.optical_rules import grow
from ground_tools.simulate.optical.landscape import Window
from ground_tools.simulate.thermal.mwir import WAVELENGTH_UM, procedural_ground
from ground_tools.train.recipe import TrainingRun

PROCEDURAL_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Ground:
    """The real scenes of one training run: the user's own, or else the built-in ones, or else none."""

    scenes: list[Background]
    description: str
    own_scenes: tuple[str, ...] = ()  # their fingerprints

    @classmethod
    def of(cls, job: TrainingRun, roles: Sequence[str]) -> Ground:
        """Reads the scenes that have `roles`, which is either `mwir`, or `t4` and `t11`."""
        if job.scenes:
            samples = job.scenes.training_samples(roles, roles)
            description = f"procedural ground and the {len(samples)} scenes of {job.scenes.path.name}"
            return cls(list(map(_own_background, samples)), description, tuple(s.fingerprint for s in samples))
        if not job.data:
            return cls([], "procedural ground alone")
        scenes = [scene for scene in backgrounds(job.data, "train") if scene.t11 is not None or "t11" not in roles]
        sensors = "VIIRS and SLSTR" if "t11" in roles else "VIIRS, SLSTR and GOES-16"
        marks = "whose own fires it learnt as the VIIRS contextual rule marks them"
        return cls(scenes, f"procedural ground and the real {sensors} training scenes, {marks}")


def _own_background(sample: Sample) -> Background:
    scene, values = sample.scene, sample.scene.values
    night = (scene.header.get("sun_elevation_deg") or 0) < NIGHT_SUN_ELEVATION_DEG
    t4 = values["t4"] if "t4" in values else _as_kelvin(values["mwir"], scene.band("mwir"))
    return Background(scene.name, night, t4, values.get("t11"), sample.fire, grow(sample.fire) | sample.ignore_fire)


def _as_kelvin(values: np.ndarray, band: Band) -> np.ndarray:
    """Returns the temperature of an MWIR band. Uncalibrated counts are placed round 305 K, at 1 K a deviation."""
    if band.unit != RADIANCE:
        counts = band.counts(values)
        middle, warmer = planck_radiance(np.array([305, 306]), WAVELENGTH_UM)
        values = middle + (warmer - middle) * condition_block(counts, band).values(counts)
    return brightness_temperature_k(np.maximum(values, 1e-3), band.wavelength_um or WAVELENGTH_UM).astype(np.float32)


def random_crop(
    scenes: Sequence[Background], shape: tuple[int, int], rng: np.random.Generator, fire_share: float = 0
) -> Background:
    """Returns a piece of a scene, turned and sometimes thinned to half its resolution, or else procedural ground.

    `fire_share` of the pieces of a scene are placed over one of its real fires.
    """
    if not scenes or rng.random() < PROCEDURAL_SHARE:
        night, nowhere = bool(rng.random() < 0.5), np.zeros(shape, bool)
        t4, t11 = procedural_ground(Window(int(rng.integers(1 << 31)), *shape), night)
        return Background("procedural", night, t4, t11, nowhere, nowhere)
    weights = np.array([np.sqrt(scene.t4.size) * (1 if scene.night else 2) for scene in scenes])
    scene = scenes[rng.choice(len(scenes), p=weights / weights.sum())]
    turns = int(rng.integers(4))
    every = rng.choice([1, 1, 2]) if min(scene.t4.shape) >= 2 * max(shape) else 1

    def cut(plane: np.ndarray, corner: np.ndarray) -> np.ndarray:
        piece = np.rot90(plane, turns)[::every, ::every][corner[0] :, corner[1] :][: shape[0], : shape[1]]
        missing = [(0, side - has) for side, has in zip(shape, piece.shape, strict=True)]
        return np.pad(piece, missing, constant_values=0 if plane.dtype == bool else np.nan)

    fire = np.rot90(scene.fire, turns)[::every, ::every]
    room = np.maximum(np.subtract(fire.shape, shape), 0)
    fires = np.argwhere(fire) if fire_share and rng.random() < fire_share else ()
    for _ in range(10):
        corner = np.clip(rng.choice(fires) - rng.integers(shape), 0, room) if len(fires) else rng.integers(room + 1)
        t4 = cut(scene.t4, corner)
        if np.isnan(t4).mean() < 0.4:
            break
    thermal = None if scene.t11 is None else cut(scene.t11, corner)
    return Background(scene.name, scene.night, t4, thermal, cut(scene.fire, corner), cut(scene.suspect, corner))


def cut_edges(image: np.ndarray, fill: float, rng: np.random.Generator) -> None:
    """Sets pixels to `fill`, as beyond the swath's edge, where lines were lost, and in the holes of a regridding."""
    for view in (image, image.T, image[::-1], image.T[::-1]):
        if rng.random() < 0.2:
            view[: rng.integers(1, 40)] = fill
    if rng.random() < 0.1:
        first = rng.integers(len(image))
        image[first : first + rng.integers(1, 17)] = fill
    for _ in range(rng.integers(1, 60) if rng.random() < 0.15 else 0):
        (top, left), (height, width) = rng.integers(image.shape), rng.integers(1, 6, 2)
        image[top : top + height, left : left + width] = fill
