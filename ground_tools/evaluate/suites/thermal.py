"""The two-band detector beside the VIIRS contextual rule: on real scenes, on fire injected into them, and on cloud."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from flightsw.config.options import RunOptions
from ground_tools.datasets import data_folder
from ground_tools.datasets.mwir import Background, ThermalSource, as_background, load, scored_on, select
from ground_tools.evaluate import Request
from ground_tools.evaluate.flown_scene import fly
from ground_tools.evaluate.metrics import FIRE, NOT_EXAMINED, Counts, event_counts, ratio
from ground_tools.evaluate.results import Cell, Results, Table
from ground_tools.progress import track
from ground_tools.science.scene import Scene
from ground_tools.science.thermal_rules import viirs_contextual
from ground_tools.simulate.thermal.master import burning_scene
from ground_tools.simulate.thermal.mwir import FireMix, fire_truth

PROFILES = ("pi3-thermal", "xavier-thermal")
RULE = "VIIRS contextual rule"
PREVALENCE = 1e-3
#: The share of a scene under each kind of decoy.
DECOY_COVERS = {"none": 0.0, "cirrus, rock, cumulus, glint": 0.03}
I4_SATURATION_K = 367.0
CERTAIN_CLOUD_K = 255.0


def evaluate(request: Request) -> Results:
    detectors = {
        name: RunOptions(name, request.backend, threads=1, sets=request.sets) for name in request.profiles or PROFILES
    }
    sources, standing = scored_on(select(request.scenes))
    totals: dict[tuple[str, str, str], Counts] = defaultdict(Counts)
    real: list[dict[str, Cell]] = []
    for source in track(sources, "Scenes"):
        scene = load(data_folder(), source)
        if "t11" not in scene.values:
            continue
        ground = as_background(source, scene)
        real += [_real_row(source, scene, ground, name, options) for name, options in detectors.items()]
        for decoys, cover in DECOY_COVERS.items():
            for name, counts in _injected(scene, ground, cover, request.seed, detectors).items():
                totals[decoys, "night" if ground.night else "day", name] += counts
    injected: list[dict[str, Cell]] = [
        {
            "decoys": decoys,
            "time": time,
            "detector": name,
            "fires": counts.true,
            "missed": counts.true - counts.found,
            "false": counts.false,
        }
        for (decoys, time, name), counts in sorted(totals.items(), key=lambda item: item[0][:2])
    ]
    real_note = (
        f"Events in real, unaltered {standing}. The rule is another algorithm, not truth, and the other events may be "
        "fires too faint for it. The last column is the share of the pixels that are called clear."
    )
    injected_note = f"Simulated fire over the real T4 and T11 of {standing}, with no SWIR. The counts are events."
    return Results([Table("Real scenes", real_note, real), Table("Injected fire", injected_note, injected)])


def _real_row(
    source: ThermalSource, scene: Scene, ground: Background, name: str, options: RunOptions
) -> dict[str, Cell]:
    detections = fly(scene, options).detections
    counts = event_counts(detections == FIRE, ground.fire)
    cold = scene.values["t11"] < CERTAIN_CLOUD_K
    return {
        "scene": source.name,
        "detector": name,
        "rule's events": counts.true,
        "of those, found": counts.found,
        "other events": counts.false,
        "of those, away from any hot spot": event_counts(detections == FIRE, ground.fire, ground.suspect).false,
        "clear under 255 K": ratio(np.isin(detections[cold], (FIRE, NOT_EXAMINED), invert=True).sum(), cold.sum()),
    }


def _injected(
    scene: Scene, ground: Background, decoy_cover: float, seed: int, detectors: Mapping[str, RunOptions]
) -> dict[str, Counts]:
    assert ground.t11 is not None
    seed = int(np.random.default_rng([seed, *ground.name.encode()]).integers(1 << 31))
    values, excess = burning_scene(ground.t4, ground.t11, ground.night, seed, PREVALENCE, FireMix(), decoy_cover)
    t4, t11 = np.minimum(values["t4"], I4_SATURATION_K), values["t11"]
    burning = Scene(scene.name, {"t4": t4, "t11": t11}, header={**scene.header, "simulated": True}, ties=scene.ties)
    found = {name: fly(burning, options).detections == FIRE for name, options in detectors.items()}
    found[RULE] = viirs_contextual(t4, t11, ground.night)
    fire, fringe = fire_truth(excess)
    return {name: event_counts(mask, fire & ~ground.suspect, fringe | ground.suspect) for name, mask in found.items()}
