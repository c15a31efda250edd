"""The three-band MLP beside the threshold and contextual rules, on fire injected into held-out backgrounds."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from flightsw.config.options import RunOptions
from ground_tools.datasets import data_folder
from ground_tools.datasets.mwir import as_background, load, scored_on, select
from ground_tools.evaluate import Request
from ground_tools.evaluate.flown_scene import fly
from ground_tools.evaluate.metrics import FIRE, Counts, label_events, pixel_counts
from ground_tools.evaluate.results import Cell, Results, Table
from ground_tools.progress import track
from ground_tools.science.scene import Scene
from ground_tools.science.thermal_rules import threshold_rule, viirs_contextual
from ground_tools.simulate.thermal.master import burning_scene
from ground_tools.simulate.thermal.mwir import FireMix, fire_truth

PROFILE = "pi3-master"
PREVALENCE = 1e-3
DECOY_COVER = 0.03
RULES = {"threshold rule": threshold_rule, "VIIRS contextual rule": viirs_contextual}
_BACKENDS = {"tflite": "INT8", "onnx_runtime": "float"}


def evaluate(request: Request) -> Results:
    detectors = {
        f"{profile}, {_BACKENDS.get(backend, backend)}": RunOptions(profile, backend, sets=request.sets)
        for profile in request.profiles or (PROFILE,)
        for backend in ([request.backend] if request.backend else _BACKENDS)
    }
    totals: dict[float, dict[tuple[bool, str], Counts]] = {cover: defaultdict(Counts) for cover in (DECOY_COVER, 0)}
    real: list[dict[str, Cell]] = []
    sources, standing = scored_on(select(request.scenes))
    for source in track(sources, "Scenes"):
        real_scene = load(data_folder(), source)
        ground = as_background(source, real_scene)
        if ground.t11 is None:
            continue
        for cover, total in totals.items():
            seed = int(np.random.default_rng([request.seed, *source.name.encode()]).integers(1 << 31))
            values, excess = burning_scene(ground.t4, ground.t11, ground.night, seed, PREVALENCE, FireMix(), cover)
            fire, fringe = fire_truth(excess)
            scene = Scene(source.name, values, header={**real_scene.header, "simulated": True})
            for name, found in _verdicts(scene, ground.night, detectors).items():
                total[ground.night, name] += pixel_counts(found, fire, fringe | ground.suspect)
        verdicts = _verdicts(real_scene, ground.night, detectors)
        real.append({"scene": source.name, **{name: label_events(found)[1] for name, found in verdicts.items()}})
    simulated = f"Simulated fire and SWIR over the real T4 and T11 of {standing}. The counts are pixels."
    return Results(
        [
            _table(
                "Injected fire with decoys",
                f"{simulated} Decoys: cirrus; by day also hot rock, sunlit cloud and glint.",
                totals[DECOY_COVER],
            ),
            _table("Injected fire with no decoys", simulated, totals[0]),
            Table("Real scenes", "Events in real, unaltered and unlabelled scenes.", real),
        ]
    )


def _verdicts(scene: Scene, night: bool, detectors: dict[str, RunOptions]) -> dict[str, np.ndarray]:
    flown = {name: fly(scene, options).detections == FIRE for name, options in detectors.items()}
    return flown | {name: rule(scene.values["t4"], scene.values["t11"], night) for name, rule in RULES.items()}


def _table(title: str, note: str, totals: dict[tuple[bool, str], Counts]) -> Table:
    rows: list[dict[str, Cell]] = []
    for (night, name), counts in sorted(totals.items(), key=lambda item: item[0][0]):
        cells = {"found": counts.found, "missed": counts.true - counts.found, "false": counts.false, "F1": counts.f1}
        rows.append({"time": "night" if night else "day", "detector": name, **cells})
    return Table(title, note, rows)
