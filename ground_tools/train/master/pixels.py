"""The MLP's pixels, split by scene or by flight. It learns only those that pass the gate, as it sees no others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from flightsw.base.errors import require
from flightsw.config.loading import load_profile
from flightsw.gate.engine import Gate
from flightsw.passfile import NIGHT_SUN_ELEVATION_DEG
from ground_tools.datasets.mwir import Background, backgrounds
from ground_tools.ingest import IngestOptions, load_scene, open_product
from ground_tools.ingest.readers.master import is_line
from ground_tools.progress import track
from ground_tools.science.candidates import candidates
from ground_tools.science.scene import Scene
from ground_tools.science.thermal_rules import threshold_rule
from ground_tools.simulate.optical.landscape import Window
from ground_tools.simulate.thermal import daylight
from ground_tools.simulate.thermal.master import Radiances, burning_scene
from ground_tools.simulate.thermal.mwir import FireMix, fire_truth, log_uniform, procedural_ground
from ground_tools.train.recipe import TrainingRun

ROLES = ("t4", "t11", "swir")
CROP = 160
MAX_CLEAR_PIXELS_A_LINE = 200_000


@dataclass(frozen=True, eq=False)
class Pixels:
    """An image, or a list of pixels from several."""

    values: dict[str, np.ndarray]
    fire: np.ndarray
    night: np.ndarray

    def __getitem__(self, mask: np.ndarray) -> Pixels:
        return Pixels({role: plane[mask] for role, plane in self.values.items()}, self.fire[mask], self.night[mask])

    @classmethod
    def join(cls, parts: Iterable[Pixels]) -> Pixels:
        parts = list(parts)
        values = {role: np.concatenate([part.values[role] for part in parts]) for role in ROLES}
        return cls(
            values, np.concatenate([part.fire for part in parts]), np.concatenate([part.night for part in parts])
        )


@dataclass(frozen=True, eq=False)
class Split:
    training: Pixels
    held_out: Pixels
    picture: Pixels  # a held-out image, for the maps
    picture_candidates: np.ndarray
    description: str


def _passed(gate: Gate, image: Pixels) -> np.ndarray:
    return candidates(gate, Scene("training image", {role: image.values[role] for role in ROLES}), ("t4", "t11"))


def injected(job: TrainingRun, crops: int) -> Split:
    """Returns pixels with injected fire. Without `job.data` all of the ground is procedural."""
    gate, parts = _gate(), []
    for number, count in enumerate((crops, max(crops // 8, 4))):
        split: Literal["train", "test"] = "test" if number else "train"
        scenes = [scene for scene in backgrounds(job.data, split) if scene.t11 is not None] if job.data else []
        rngs = [np.random.default_rng([job.seed, number, index]) for index in range(count)]
        images = [_burning_crop(scenes, rng) for rng in track(rngs, "Simulating fire")]
        parts.append(Pixels.join(image[judged & _passed(gate, image)] for image, judged in images))
    picture = max((image for image, _ in images), key=lambda image: np.count_nonzero(image.values["swir"] > 4))
    ground = "real VIIRS and SLSTR scenes and procedural ground" if job.data else "procedural ground alone"
    description = (
        f"Trained on {len(parts[0].fire):,} pixels: fire, desert, hot rock, sunlit cloud and glint injected into "
        f"{ground}. All SWIR is simulated. It has seen no real fire and no MASTER data."
    )
    return Split(parts[0], parts[1], picture, _passed(gate, picture), description)


def _burning_crop(scenes: Sequence[Background], rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
    """Returns an image, and the pixels of it whose truth is known."""
    seed = int(rng.integers(1 << 31))
    if scenes and rng.random() < 0.75:
        scene = scenes[int(rng.integers(len(scenes)))]
        assert scene.t11 is not None
        crop = tuple(slice(start, start + CROP) for start in rng.integers(np.subtract(scene.t4.shape, CROP)))
        t4, t11, night, suspect = scene.t4[crop], scene.t11[crop], scene.night, scene.suspect[crop]
    else:
        night, suspect = bool(rng.random() < 0.5), np.zeros((CROP, CROP), bool)
        t4, t11 = procedural_ground(Window(seed, CROP, CROP), night)
    climate_k = rng.uniform(-5, 12)
    mix = FireMix((0.3, log_uniform(rng, 3, 100)), rng.uniform(0.2, 0.7), 0.4, 0.01)
    with_swir = rng.random() >= 0.15
    decoys = partial(daylight.add_any, with_swir=True) if with_swir else _some_desert
    values, excess = burning_scene(t4 + climate_k, t11 + climate_k, night, seed, 0.012, mix, 0.04, decoys)
    np.minimum(values["t4"], rng.choice([367, 411, 500, 900]), out=values["t4"])  # where sensors saturate
    if not with_swir:
        values["swir"][:] = np.nan
    fire, fringe = fire_truth(excess)
    return Pixels(values, fire, np.full(fire.shape, night)), ~(fringe | suspect)


def _some_desert(bands: Radiances, window: Window, rng: np.random.Generator) -> None:
    """With no SWIR, one pixel of sunlit cumulus or glint is just like fire, so only desert is taught."""
    if rng.random() < 0.3:
        daylight.add_desert(bands, window, rng)


def pseudo_labelled(job: TrainingRun) -> Split:
    """Returns the pixels of every MASTER line below `job.data`, labelled by the threshold rule.

    `job.fold` picks the flight to hold out.
    """
    require(job.data, "give --data, a folder of MASTER Level 1B files from two flights or more")
    flights = _flights(Path(job.data or ""))
    names, rng, gate = sorted(flights), np.random.default_rng(job.seed), _gate()
    require(len(names) >= 2, f"{job.data} holds MASTER lines of {len(names)} flights; a split by flight needs two")
    fold = len(names) - 1 if job.fold is None else job.fold
    require(0 <= fold < len(names), f"--fold must be 0 to {len(names) - 1}, for flights {', '.join(names)}")
    training, held_out, picture = [], [], None
    lines = [(name, path) for name in names for path in flights[name]]
    for name, path in track(lines, "Reading flight lines"):
        image = _labelled_line(path)
        passed = _passed(gate, image)
        if name == names[fold]:
            held_out.append(image[passed])
            picture = image if picture is None or image.fire.sum() > picture.fire.sum() else picture
        else:
            draw = rng.random(passed.shape) * int(passed.sum())
            stopped_too = (rng.random(passed.shape) < 0.01) & ~np.isnan(image.values["t4"] + image.values["t11"])
            training.append(image[image.fire | (passed & (draw < MAX_CLEAR_PIXELS_A_LINE)) | stopped_too])
    assert picture is not None
    pixels = Pixels.join(training)
    require(
        0 < pixels.fire.sum() < len(pixels.fire),
        "the threshold rule must find fire and clear ground in the training flights",
    )
    description = (
        f"Trained on {len(names) - 1} MASTER flights, with flight {fold} of {len(names)} held out (from 0). The labels "
        "come from the threshold rule, so the scores measure agreement with that rule and not with real fire."
    )
    return Split(pixels, Pixels.join(held_out), picture, _passed(gate, picture), description)


def _flights(folder: Path) -> dict[str, list[Path]]:
    flights: dict[str, list[Path]] = {}
    for path in sorted(filter(is_line, folder.rglob("[!.]*"))):
        with open_product(path) as product:
            require("flight" in product.header.labels, f"{path} has no FlightNumber, so it cannot be split by flight")
            flights.setdefault(product.header.labels["flight"], []).append(path)
    return flights


def _labelled_line(path: Path) -> Pixels:
    scene = load_scene(path, IngestOptions(roles=ROLES))
    sun_deg = scene.header["sun_elevation_deg"]
    require(sun_deg is not None, f"{path} does not say whether it is day or night")
    night = sun_deg < NIGHT_SUN_ELEVATION_DEG
    fire = threshold_rule(scene.values["t4"], scene.values["t11"], night)
    return Pixels(dict(scene.values), fire, np.full(fire.shape, night))


def _gate() -> Gate:
    return load_profile("pi3-master").compile_gates()["fire"]
