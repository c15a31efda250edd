"""Detection probability against fire area: simulated fires of known size on real backgrounds."""

from __future__ import annotations

import dataclasses
from collections import defaultdict

import numpy as np

from flightsw.base.errors import require
from ground_tools.datasets.optical import Sample
from ground_tools.evaluate import Request
from ground_tools.evaluate.detectors import RULES, chosen_samples, flown, gate_alone, seen_warnings
from ground_tools.evaluate.metrics import FIRE, half_detection_area
from ground_tools.evaluate.results import Plot, Results, Table
from ground_tools.evaluate.suites.optical import Row, false_fire, judge_all
from ground_tools.progress import track
from ground_tools.science import optical_rules
from ground_tools.science.scene import Scene
from ground_tools.simulate.optical.physics import Canvas, Flames, add_fire
from ground_tools.simulate.optical.wildfire import fuel

BLUR_PIXELS = 0.5
SPACING_PIXELS = 24
#: By temperature, in steps of the square root of two.
AREAS_M2 = {kelvin: least * 2 ** (np.arange(12) / 2) for kelvin, least in ((600, 6.0), (800, 0.4), (1000, 0.08))}
_OPAQUE_BLUE = 0.3  # no fire is put on cloud or snow
_UNKNOWN_SUN_ELEVATION_DEG = 55.0


def evaluate(request: Request) -> Results:
    samples = [s for s in chosen_samples(request, ("fire-free", "town")) if "swir1" in s.scene.values]
    require(samples, "the rules need swir1, which none of the chosen scenes has")
    detectors = []
    for profile in request.profiles or ("pi3-landsat",):
        detector = flown(profile, request)
        detectors += [detector, gate_alone(profile, request, detector)]
    detectors += RULES
    rows: dict[str, Row] = {detector.name: dict(detector.heading) for detector in detectors}
    plots, fires = [], 0
    for kelvin, areas_m2 in AREAS_M2.items():
        tallies: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, len(AREAS_M2[800]))))
        for sample in track(samples, f"Injecting fire at {kelvin} K"):
            rng = np.random.default_rng([request.seed, kelvin, *sample.name.encode()])
            scene, sites, sizes = inject(sample, kelvin, areas_m2, rng)
            fires += len(sizes)
            for detector in (detector for detector in detectors if sample.fold in detector.folds):
                found = optical_rules.grow(detector.judge(scene, sample.fold).detections == FIRE)[sites]
                tallies[detector.name] += [np.bincount(sizes, weights, len(areas_m2)) for weights in (found, None)]
        curves = {name: (areas_m2, found / np.maximum(tried, 1)) for name, (found, tried) in tallies.items()}
        for name, curve in curves.items():
            rows[name][f"{kelvin} K, m2"] = half_detection_area(*curve)
        title = f"Simulated fire at {kelvin} K on real backgrounds"
        plots.append(Plot(f"detection-{kelvin}k", title, "fire area, m2", "detection probability", curves, log_x=True))
    for detector in detectors:
        false = false_fire(judge_all(detector, samples))
        rows[detector.name] |= {name: cell for name, cell in false.items() if name.endswith("events")}
    note = (
        f"SIMULATED: {fires:,} fires on {len(samples)} real scenes, each centred on a pixel and blurred by "
        f"{BLUR_PIXELS} pixel. A fire is found if a pixel within one of it is reported. "
        "The events are false ones, on the same scenes with no fire added."
    )
    return Results([Table("Fire area found half the time", note, list(rows.values()))], plots, seen_warnings(detectors))


def inject(
    sample: Sample, temperature_k: float, areas_m2: np.ndarray, rng: np.random.Generator
) -> tuple[Scene, tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Returns the scene with fires on a lattice over its land; their lines and columns; and each one's index in
    `areas_m2`.
    """
    scene = sample.scene
    canvas = Canvas.over(scene.values, scene.header.get("sun_elevation_deg") or _UNKNOWN_SUN_ELEVATION_DEG)
    lattice = np.zeros(scene.shape, bool)
    first_line, first_column = rng.integers(SPACING_PIXELS, size=2)
    lattice[first_line::SPACING_PIXELS, first_column::SPACING_PIXELS] = True
    lines, columns = np.nonzero(lattice & fuel(canvas) & (scene.values["blue"] < _OPAQUE_BLUE) & ~sample.ignore_fire)
    sizes = (rng.permutation(len(lines)) + rng.integers(len(areas_m2))) % len(areas_m2)
    add_fire(canvas, Flames(lines, columns, areas_m2[sizes], np.full(len(lines), temperature_k)), BLUR_PIXELS)
    return dataclasses.replace(scene, values=canvas.values), (lines, columns), sizes
