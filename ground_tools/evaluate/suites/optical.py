"""Fire, false alarms and scars on the real optical scenes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ground_tools.datasets.optical import Sample
from ground_tools.evaluate import Request, metrics
from ground_tools.evaluate.detectors import (
    NBR_ALONE,
    RULES,
    Detector,
    chosen_samples,
    flown,
    gate_alone,
    seen_warnings,
)
from ground_tools.evaluate.flown_scene import Detections
from ground_tools.evaluate.metrics import FIRE, NOT_EXAMINED, SCAR, Counts, event_counts, pixel_counts, ratio
from ground_tools.evaluate.results import Cell, Plot, Results, Table
from ground_tools.progress import track
from ground_tools.science import optical_rules

PROFILES = ("pi3-landsat", "pi3-tinyfirenet", "pi3-tinyfirenet-published")
VOTE_NOTE = (
    "Real scenes with fire or lava. The reference is the vote of at least two of the three rules: agreement among "
    "algorithms, not truth, and it favours the rules that cast it. A stray pixel is over one pixel from any rule's."
)
TIER_NOTE = (
    "Real scenes. The vote's pixels are on scenes with fire. False alerts are on all the others, and their rates are "
    "per million valid pixels."
)
Judged = Sequence[tuple[Sample, Detections]]
Row = dict[str, Cell]


@dataclass(frozen=True)
class _ScoredDetector:
    detector: Detector
    judged: Judged


def evaluate(request: Request) -> Results:
    detectors = []
    for profile in request.profiles or PROFILES:
        detector = flown(profile, request)
        detectors += [detector, *(gate_alone(profile, request, detector, label) for label in detector.labels)]
    samples = chosen_samples(request)
    entries = [_ScoredDetector(detector, judge_all(detector, samples)) for detector in (*detectors, *RULES, NBR_ALONE)]

    def table(title: str, note: str, label: str, *scorers: Callable[[Judged], Row]) -> Table:
        deciding = [entry for entry in entries if label in entry.detector.labels]
        rows = [{name: cell for score in scorers for name, cell in score(e.judged).items()} for e in deciding]
        return Table(title, note, [e.detector.heading | row for e, row in zip(deciding, rows, strict=True) if row])

    false_note = "Real scenes with no known fire. An event is an 8-connected group; rates are per million valid pixels."
    scar_note = "Real scenes. Scores are pooled over the CAL FIRE perimeters; false scar is on scenes with no burn."
    tables = [
        table("Fire", VOTE_NOTE, "fire", fire_scores),
        table("Tiers", TIER_NOTE, "fire", tiers),
        table("False fire", false_note, "fire", false_fire),
        table("Burn scars", scar_note, "scar", scar_scores, false_scar),
    ]
    ours = [entry for entry in entries if entry.detector.flown and entry.judged]
    for entry in ours:
        tables += [_confusion(entry), _by_scene(entry)]
    plots = [_curves(ours, "fire", FIRE), _curves(ours, "scar", SCAR)]
    return Results([t for t in tables if t.rows], [p for p in plots if p.curves], seen_warnings(detectors))


def judge_all(detector: Detector, samples: Sequence[Sample]) -> Judged:
    allowed = [sample for sample in samples if sample.fold in detector.folds]
    return [(sample, detector.judge(sample.scene, sample.fold)) for sample in track(allowed, detector.name)]


def fire_scores(judged: Judged) -> Row:
    judged = _of_kind(judged, "fire")
    pixels, events, stray = Counts(), Counts(), 0
    for sample, sent in judged:
        fire = sent.detections == FIRE
        pixels += pixel_counts(fire, sample.fire, sample.ignore_fire)
        events += event_counts(fire, sample.fire, sample.ignore_fire)
        stray += int(np.count_nonzero(fire & ~optical_rules.grow(optical_rules.agreement(sample.scene.values) > 0)))
    row = {"vote pixels": pixels.true, **_pixel_scores(pixels, judged, FIRE), "event F1": events.f1}
    return row | {"stray, %": 100 * ratio(stray, pixels.reported)} if judged else {}


def false_fire(judged: Judged) -> Row:
    row: Row = {}
    for name, kinds in (("countryside", ("fire-free", "scar")), ("towns and industry", ("town",))):
        if chosen := _of_kind(judged, *kinds):
            events = pixels = area = 0
            for sample, sent in chosen:
                arguments = sent.detections == FIRE, sample.fire, sample.ignore_fire
                events += event_counts(*arguments).false
                pixels += pixel_counts(*arguments).false
                area += _valid_pixels(sample)
            row |= {f"{name}: events": events, f"{name}: per million": metrics.per_million(events, area)}
            row[f"{name}: pixels"] = pixels
    return row


def tiers(judged: Judged) -> Row:
    if not judged or judged[0][1].confidence is None:  # a peer sends no alerts
        return {}
    burning, others = _of_kind(judged, "fire"), _of_kind(judged, "fire-free", "town", "scar")
    found = sum((pixel_counts(sent.detections == FIRE, s.fire) for s, sent in burning), Counts())
    likely = sum((pixel_counts(sent.likely, s.fire) for s, sent in burning), Counts())
    false = [sent.false_alerts(sample.fire, sample.ignore_fire) for sample, sent in others]
    area = sum(_valid_pixels(sample) for sample, _ in others)
    row: Row = {"vote found, %": 100 * found.recall, "in likely alerts, %": 100 * likely.recall, "other pixels": area}
    for name, count in (("false alerts", sum(each for each, _ in false)), ("likely", sum(each for _, each in false))):
        row |= {name: count, f"{name}, per million": metrics.per_million(count, area)}
    return row


def scar_scores(judged: Judged) -> Row:
    judged = _of_kind(judged, "scar")
    pixels = sum((pixel_counts(sent.detections == SCAR, sample.scar) for sample, sent in judged), Counts())
    return {"fires": len(judged), **_pixel_scores(pixels, judged, SCAR)} if judged else {}


def false_scar(judged: Judged) -> Row:
    unburnt = [pair for pair in _of_kind(judged, "fire-free", "town") if not pair[0].ignore_scar.any()]
    if not unburnt:
        return {}
    false = np.array([np.count_nonzero(sent.detections == SCAR) for _, sent in unburnt])
    areas = np.array([_valid_pixels(sample) for sample, _ in unburnt])
    return {"false scar, %": 100 * false.sum() / areas.sum(), "worst scene, %": 100 * (false / areas).max()}


def _of_kind(judged: Judged, *kinds: str) -> Judged:
    return [(sample, sent) for sample, sent in judged if sample.kind in kinds]


def _valid_pixels(sample: Sample) -> int:
    return int(np.count_nonzero(np.isfinite(sample.scene.values["swir2"])))


def _pixel_scores(pixels: Counts, judged: Judged, value: int) -> Row:
    ranked = _ranked(judged, value)
    return {**pixels.scores(), "AP": metrics.average_precision(*ranked) if ranked else np.nan}


def _ranked(judged: Judged, value: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the confidence sent for each pixel, and its truth. A peer ranks nothing."""
    if not judged or judged[0][1].confidence is None:
        return None
    scores = [sent.scores(value).ravel() for _, sent in judged]
    truth = [(sample.fire if value == FIRE else sample.scar).ravel() for sample, _ in judged]
    return np.concatenate(scores), np.concatenate(truth)


def _curves(entries: Sequence[_ScoredDetector], label: str, value: int) -> Plot:
    ranked = {entry.detector.name: _ranked(_of_kind(entry.judged, label), value) for entry in entries}
    curves = {name: metrics.precision_recall(*pair)[::-1] for name, pair in ranked.items() if pair}
    title = f"{label.capitalize()} pixels on real scenes, ranked by their alert's confidence"
    return Plot(f"{label}-precision-recall", title, "recall", "precision", curves)


def _confusion(entry: _ScoredDetector) -> Table:
    matrix = np.zeros((3, 4), int)
    for sample, sent in entry.judged:
        unknown = (sample.ignore_fire | sample.ignore_scar) & ~sample.fire
        truth = np.select([unknown, sample.fire, sample.scar], [NOT_EXAMINED, FIRE, SCAR])
        matrix += metrics.confusion(sent.detections, truth)
    note = f"Pixels of real scenes ({entry.detector.standing}), against the fire and scar labels of docs/evaluation.md."
    return metrics.confusion_table(f"Confusion matrix: {entry.detector.name}", note, matrix)


def _by_scene(entry: _ScoredDetector) -> Table:
    rows: list[Row] = []
    for sample, sent in entry.judged:
        fire = pixel_counts(sent.detections == FIRE, sample.fire, sample.ignore_fire)
        scar = pixel_counts(sent.detections == SCAR, sample.scar, sample.ignore_scar)
        row = {"scene": sample.name, "kind": sample.kind, "fold": sample.fold, "vote pixels": fire.true}
        row |= {"found": fire.found, "other fire pixels": fire.false, "scar IoU": scar.iou if scar.true else np.nan}
        rows.append(row | {"false scar pixels": scar.false})  # type: ignore[arg-type]
    return Table(f"By scene: {entry.detector.name}", f"Real scenes ({entry.detector.standing}).", rows)
