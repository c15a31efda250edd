"""The single-band detectors: injected fire over held-out backgrounds, a change of gain, and unaltered real scenes."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flightsw.bands import planck_radiance
from flightsw.config.loading import load_profile
from flightsw.config.options import RunOptions
from flightsw.pipeline.conditioning.self_calibration.block import condition_block
from ground_tools.datasets import data_folder
from ground_tools.datasets.mwir import NOAA_FIRES, Background, ThermalSource, as_background, load, scored_on, select
from ground_tools.evaluate import Request
from ground_tools.evaluate.flown_scene import fly
from ground_tools.evaluate.metrics import FIRE, Counts, average_precision, event_counts, label_events, ratio
from ground_tools.evaluate.results import Cell, Results, Table
from ground_tools.progress import track
from ground_tools.science.scene import Scene
from ground_tools.science.thermal_rules import median_excess, robust_deviation
from ground_tools.simulate.thermal.microbolometer import Microbolometer
from ground_tools.simulate.thermal.mwir import WAVELENGTH_UM, FireMix, fire_truth, fires_at_prevalence, glint

PROFILE = "xavier-mwir"
PREVALENCE = 1.8e-4
PIXELS_A_LAKE = 50_000
#: (gain, offset in counts), none of which clips.
SENSOR_CHANGES = ((0.5, 1500), (0.8, 40000), (1.3, 9000), (2.0, 20000))
DETECTORS = {
    PROFILE: RunOptions(PROFILE),
    "DenseMAE 64 + DW-Res + HR": RunOptions("xavier-densemae"),
    "DenseMAE 32 + TRT-Head": RunOptions("xavier-densemae", sets=("model=densemae-32-trt",)),
}
_LOW_THRESHOLD = "fire_confidence_percent=5"
_PEER_THRESHOLDS = np.geomspace(1, 64, 37)


@dataclass(frozen=True, eq=False)
class InjectedScene:
    """One background with fire in it, before the sensor."""

    name: str
    radiance: np.ndarray
    fire: np.ndarray
    ignore: np.ndarray
    has_glint: bool
    seed: Sequence[int]

    @classmethod
    def inject(cls, background: Background, with_glint: bool, seed: Sequence[int]) -> InjectedScene:
        rng, radiance = np.random.default_rng(seed), planck_radiance(background.t4, WAVELENGTH_UM).astype(np.float32)
        excess = fires_at_prevalence(~np.isnan(radiance) & ~background.suspect, PREVALENCE, FireMix(), rng)
        has_glint = with_glint and not background.night
        radiance += excess + glint(radiance.shape, has_glint * radiance.size // PIXELS_A_LAKE, rng)
        fire, fringe = fire_truth(excess)
        return cls(background.name, radiance, fire, fringe | background.suspect, has_glint, (*seed, 1))

    def scene(self, sensor: Microbolometer | None = None) -> Scene:
        sensor = sensor or Microbolometer()
        counts = sensor.counts(self.radiance, np.random.default_rng(self.seed))
        return Scene(self.name, {"mwir": sensor.band.values(counts)}, {"mwir": sensor.band}, {"simulated": True})

    def events(self, detected: np.ndarray) -> Counts:
        return event_counts(detected, self.fire, self.ignore)


def evaluate(request: Request) -> Results:
    data, chosen = data_folder(), {name: RunOptions(name) for name in request.profiles}
    detectors = {
        name: dataclasses.replace(options, backend=request.backend, threads=1, sets=(*options.sets, *request.sets))
        for name, options in (chosen or DETECTORS).items()
    }
    scenes = {source: load(data, source) for source in select(request.scenes)}
    sources, standing = scored_on(list(scenes))
    # Self-calibration would take the chips in a sheet for one scene, so only whole scenes are flown.
    grounds = [as_background(source, scenes[source]) for source in sources if not source.series]
    trials = [
        InjectedScene.inject(ground, with_glint, (request.seed, with_glint, *ground.name.encode()))
        for ground in grounds
        for with_glint in (False, True)
    ]
    first = next(iter(detectors))
    tables = [_injected(trials, detectors, standing), _invariance(trials, first, detectors[first])] if trials else []
    return Results([*tables, _real(scenes, detectors)])


def _injected(trials: Sequence[InjectedScene], detectors: Mapping[str, RunOptions], standing: str) -> Table:
    scenes, rows = [trial.scene() for trial in trials], []
    largest = np.argmax([trial.radiance.size for trial in trials])
    for name, options in detectors.items():
        found, core_s = zip(*(_timed_flight(scene, options) for scene in track(scenes, name)), strict=True)
        loose = dataclasses.replace(options, sets=(*options.sets, _LOW_THRESHOLD))
        scores = [fly(scene, loose).scores(FIRE) for scene in track(scenes, f"{name}, low threshold")]
        rows.append({"detector": name, **_scores(trials, found, scores), "core-seconds": core_s[largest]})
    for name, scores in _peer_scores(scenes).items():
        best = max(_PEER_THRESHOLDS, key=lambda limit: _pooled(trials, [plane > limit for plane in scores], 1e-3).f1)
        rows.append({"detector": f"{name}, over {best:.1f}", **_scores(trials, [s > best for s in scores], scores)})
    pixels = sum(np.count_nonzero(~np.isnan(trial.radiance)) for trial in trials)
    note = (
        f"Simulated: {sum(label_events(trial.fire)[1] for trial in trials):,} fires, "
        f"{sum(trial.fire.sum() for trial in trials) / pixels:.4%} of {pixels:,} pixels, through the microbolometer "
        "model. Each background is flown twice, by day once with glint. The peers get the same conditioned blocks, and "
        "the threshold that is best on these very scenes. For AP, a network's pixel has its alert's confidence. "
        "Core-seconds are those of flying and decoding the largest scene, on this host."
    )
    return Table(f"Injected fire on {standing}", note, rows)


def _scores(
    trials: Sequence[InjectedScene], found: Sequence[np.ndarray], scores: Sequence[np.ndarray]
) -> dict[str, Cell]:
    events = [trial.events(mask) for trial, mask in zip(trials, found, strict=True)]
    total = sum(events, Counts())
    plain = sum((counts for trial, counts in zip(trials, events, strict=True) if not trial.has_glint), Counts())
    kept = [~trial.ignore & (trial.fire | (plane > 0.5)) for trial, plane in zip(trials, scores, strict=True)]
    ranked, truth = (
        np.concatenate([plane[mask] for plane, mask in zip(planes, kept, strict=True)])
        for planes in (scores, [trial.fire for trial in trials])
    )
    return {
        "pixel AP": average_precision(ranked, truth),
        "event F1": total.f1,
        "missed": total.true - total.found,
        "false": total.false,
        "F1 with no glint": plain.f1,
    }


def _pooled(trials: Sequence[InjectedScene], found: Sequence[np.ndarray], most_share: float) -> Counts:
    """Returns the counts over all scenes.

    If over `most_share` of all pixels were found, it counts none as found, which saves labelling a hopeless threshold.
    """
    if sum(map(np.count_nonzero, found)) > most_share * sum(mask.size for mask in found):
        return Counts(true=1)
    return sum((trial.events(mask) for trial, mask in zip(trials, found, strict=True)), Counts())


def _peer_scores(scenes: Sequence[Scene]) -> dict[str, list[np.ndarray]]:
    """Returns the counts less their 7 x 7 median, divided by each of two readings of "the scene's robust deviation"."""
    block_lines = load_profile(PROFILE).sensor.block_lines
    of_contrast, of_counts = [], []
    for scene in track(scenes, "Median contrast"):
        band = scene.band("mwir")
        counts = band.counts(scene.values["mwir"])
        for start in range(0, len(counts), block_lines):
            condition_block(counts[start : start + block_lines], band)
        image = band.values(counts)
        excess = median_excess(image)
        of_contrast.append(excess / robust_deviation(excess))
        of_counts.append(excess / robust_deviation(image))
    return {
        "median contrast in its own deviations": of_contrast,
        "median contrast in the counts' deviations": of_counts,
    }


def _invariance(trials: Sequence[InjectedScene], name: str, options: RunOptions) -> Table:
    usual, rows = Microbolometer(), []
    before = [fly(trial.scene(), options).detections == FIRE for trial in trials]
    for gain, offset in track(SENSOR_CHANGES, "Gain and offset"):
        sensor = dataclasses.replace(usual, counts_per_radiance=gain * usual.counts_per_radiance, offset_counts=offset)
        after = [fly(trial.scene(sensor), options).detections == FIRE for trial in trials]
        counts = sum((event_counts(new, old, reach=0) for new, old in zip(after, before, strict=True)), Counts())
        changes = {"events": counts.true, "lost": counts.true - counts.found, "new": counts.false}
        rows.append(
            {
                "gain": gain,
                "offset": offset,
                **changes,
                "share the same": ratio(counts.found, counts.true + counts.false),
            }
        )
    return Table("Gain and offset", f"Simulated: the same scenes and sensor faults, flown by {name}.", rows)


def _real(scenes: Mapping[ThermalSource, Scene], detectors: Mapping[str, RunOptions]) -> Table:
    rows: list[dict[str, Cell]] = []
    for source, scene in track([item for item in scenes.items() if not item[0].series], "Real scenes"):
        ground = as_background(source, scene)
        reference = ground.fire.copy()
        if ground.t11 is None:
            reference[tuple(np.transpose(NOAA_FIRES))] = True
        one_band = dataclasses.replace(scene, values={role: scene.values[role] for role in ("mwir", "t4")})
        for name, options in detectors.items():
            counts = event_counts(fly(one_band, options).detections == FIRE, reference)
            found = {"reference events": counts.true, "of those, found": counts.found, "other events": counts.false}
            rows.append({"scene": source.name, "split": source.split, "detector": name, **found})
    note = (
        "Real, unaltered and unlabelled, and flown with their 4 um band alone. The reference is the two-band VIIRS "
        "contextual rule with no cloud mask, or NOAA's fire mask for GOES-16. It is another algorithm, not truth."
    )
    return Table("Real scenes", note, rows)


def _timed_flight(scene: Scene, options: RunOptions) -> tuple[np.ndarray, float]:
    before = time.process_time()
    return fly(scene, options).detections == FIRE, time.process_time() - before
