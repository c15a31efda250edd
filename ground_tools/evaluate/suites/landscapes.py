"""The scar head on each landscape apart: real scars moved there from other ground, and false scar on its own."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import require
from flightsw.config.loading import load_profile
from flightsw.config.options import RunOptions
from ground_tools.datasets import optical
from ground_tools.datasets.landscapes import LANDSCAPES, RAYLEIGH_PATH, haze_of, surface_reflectance, through_air
from ground_tools.datasets.optical import Sample
from ground_tools.datasets.provenance import read_provenance
from ground_tools.evaluate import Request
from ground_tools.evaluate.detectors import chosen_samples
from ground_tools.evaluate.flown_scene import fly
from ground_tools.evaluate.metrics import SCAR, ratio
from ground_tools.evaluate.results import Cell, Results, Table
from ground_tools.progress import track
from ground_tools.science.scene import Scene

SIDE, PLACES_PER_SCAR = 160, 4
_LEAST_LAND = 4000
_FOUND, _FOUND_BY_RATIO = "perimeters found, %", "burn-ratio labels found, %"
_FALSE, _WORST_SCENE = "false scar, %", "worst scene, %"


def evaluate(request: Request) -> Results:
    fold = optical.TEST_FOLD if request.fold is None else request.fold
    samples = chosen_samples(Request(scenes=request.scenes))
    scars = [sample for sample in samples if sample.fold == fold and sample.scar.any()]
    require(scars, f"no chosen scene of split {fold} has a scar to move")
    tables, warnings = [], []
    for profile in request.profiles or ("pi3-landsat",):
        own, rows = load_profile(profile, request.sets, request.backend).bundle_folder(), []
        for landscape in track(LANDSCAPES, profile):
            bundle = _blind_to(landscape, own, request.folds)
            scenes = [s for s in samples if s.landscape == landscape and (bundle or s.fold == fold)]
            options = RunOptions(profile, request.backend, threads=1, sets=(*request.sets, f"model={bundle or own}"))
            if fold not in read_provenance(bundle or own).held_out_folds.values():
                warnings.append(f"{(bundle or own).name} may have been trained on the scars of split {fold}.")
            if scenes:
                row = {"landscape": landscape, "in training": "left out" if bundle else "other scenes"}
                moved = [scar for scar in scars if scar.landscape != landscape]
                rows.append(row | _moved(moved, scenes, options, request.seed) | _false(scenes, options))
        note = (
            f"Real scenes. Each scar of split {fold} is laid on {PLACES_PER_SCAR} places of every other landscape, in "
            "that scene's haze. False scar is on the landscape's own unburnt ground, outside the scenes of a perimeter."
        )
        tables.append(Table(f"Scars by landscape: {profile}", note, [*rows, *_mean_and_worst(rows)]))
    return Results(tables, [], list(dict.fromkeys(warnings)))


def _blind_to(landscape: str, own: Path, folder: Path | None) -> Path | None:
    """Returns a bundle whose scar head was trained without that landscape."""
    bundles = [*([folder / f"{own.name}-without-{landscape}"] if folder else []), own]
    return next((b.absolute() for b in bundles if landscape in read_provenance(b).left_out_landscapes.values()), None)


def moved_scar(donor: Sample, host: Sample, rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
    """Returns a crop of `host` with part of the donor's scar laid on its clear land, and where that lies."""
    source, target = (
        tuple(slice(start, start + SIDE) for start in np.maximum(rng.choice(np.argwhere(mask)) - SIDE // 2, 0))
        for mask in (donor.scar, _clear_land(host))
    )
    roles = [role for role in OPTICAL_ROLES if role in donor.scene.values and role in host.scene.values]
    values = {role: host.scene.values[role][target].copy() for role in roles}
    burnt = through_air(surface_reflectance(donor.scene.values)[source], haze_of(host.scene.values) * RAYLEIGH_PATH)
    land, scar = _clear_land(host)[target], np.argwhere(donor.scar[source] & ~donor.fire[source])
    places = scar + np.array(land.shape) // 2 - scar.mean(0).astype(int)
    kept = ((places >= 0) & (places < land.shape)).all(1)
    kept[kept] = land[tuple(places[kept].T)]
    where = np.zeros_like(land)
    where[tuple(places[kept].T)] = True
    for role in roles:
        values[role][where] = burnt[..., OPTICAL_ROLES.index(role)][tuple(scar[kept].T)]
    return Scene(f"{donor.name} on {host.name}", values), where


def _clear_land(sample: Sample) -> np.ndarray:
    return (sample.scene.values["swir2"] > 0.025) & (sample.scene.values["blue"] < 0.25) & ~sample.scar


def _moved(scars: Sequence[Sample], scenes: Sequence[Sample], options: RunOptions, seed: int) -> dict[str, Cell]:
    hosts = [scene for scene in scenes if np.count_nonzero(_clear_land(scene)) >= _LEAST_LAND]
    rng, counts = np.random.default_rng(seed), {_FOUND: np.zeros(2, int), _FOUND_BY_RATIO: np.zeros(2, int)}
    for donor in list(scars) * PLACES_PER_SCAR if hosts else ():
        scene, where = moved_scar(donor, hosts[rng.integers(len(hosts))], rng)
        found = fly(scene, options).detections[where] == SCAR
        counts[_FOUND if donor.kind == "scar" else _FOUND_BY_RATIO] += found.sum(), found.size
    return {name: 100 * ratio(*count) for name, count in counts.items()}


def _false(scenes: Sequence[Sample], options: RunOptions) -> dict[str, Cell]:
    counts = []
    for sample in (sample for sample in scenes if sample.kind != "scar"):
        unburnt = np.isfinite(sample.scene.values["swir2"]) & ~sample.scar & ~sample.ignore_scar
        if unburnt.any():
            counts.append((np.count_nonzero(fly(sample.scene, options).detections[unburnt] == SCAR), unburnt.sum()))
    false, areas = np.reshape(counts, (-1, 2)).T
    worst = 100 * float((false / areas).max()) if counts else np.nan
    return {"unburnt pixels": int(areas.sum()), _FALSE: 100 * ratio(false.sum(), areas.sum()), _WORST_SCENE: worst}


def _mean_and_worst(rows: Sequence[dict[str, Cell]]) -> list[dict[str, Cell]]:
    mean: dict[str, Cell] = {"landscape": "mean"}
    worst: dict[str, Cell] = {"landscape": "worst"}
    for name, pick in ((_FOUND, min), (_FOUND_BY_RATIO, min), (_FALSE, max), (_WORST_SCENE, max)):
        if known := [float(row[name]) for row in rows if not np.isnan(float(row[name]))]:
            mean[name], worst[name] = float(np.mean(known)), pick(known)
    return [mean, worst]
