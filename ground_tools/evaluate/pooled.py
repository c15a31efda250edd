"""Scores against users' masks, pooled over any number of scenes without keeping one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ground_tools.evaluate import metrics
from ground_tools.evaluate.flown_scene import Detections
from ground_tools.evaluate.metrics import CLASSES, FIRE, NOT_EXAMINED, Counts
from ground_tools.evaluate.results import Cell, Plot, Table


@dataclass
class _Tally:
    """One detector's counts for one class."""

    scenes: int = 0
    area: int = 0  # of labelled pixels
    pixels: Counts = field(default_factory=Counts)
    events: Counts = field(default_factory=Counts)
    false_likely: int = 0
    scores: list[np.ndarray] = field(default_factory=list)  # of each pixel that is reported or true; a peer has none
    truth: list[np.ndarray] = field(default_factory=list)

    @property
    def ranked(self) -> tuple[np.ndarray, np.ndarray] | None:
        return (np.concatenate(self.scores), np.concatenate(self.truth)) if self.scores and self.pixels.true else None


class PooledScores:
    def __init__(self) -> None:
        self._tallies: dict[str, dict[str, _Tally]] = {"fire": defaultdict(_Tally), "scar": defaultdict(_Tally)}
        self._confusion: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((3, 4), int))
        self._scenes: list[dict[str, Cell]] = []

    def add(self, scene: str, sent: Mapping[str, Detections], labels: np.ndarray) -> None:
        """Counts what each detector reported on one scene. `labels` has the values of detections.tif."""
        unknown = labels == NOT_EXAMINED
        for name, each in sent.items():
            row: dict[str, Cell] = {"scene": scene, "detector": name}
            for label in each.labels:
                tally, value = self._tallies[label][name], CLASSES[label]
                found, truth = each.detections == value, labels == value
                pixels, events = (
                    metrics.pixel_counts(found, truth, unknown),
                    metrics.event_counts(found, truth, unknown),
                )
                tally.scenes += 1
                tally.area += int(np.count_nonzero(~unknown))
                tally.pixels += pixels
                tally.events += events
                if each.confidence is not None:
                    counted = (found | truth) & ~unknown
                    tally.scores.append(np.where(found[counted], each.confidence[counted], np.nan))
                    tally.truth.append(truth[counted])
                if value == FIRE:
                    tally.false_likely += each.false_alerts(truth, unknown)[1]
                row |= {f"{label} pixels": pixels.true, f"{label} found": pixels.found, f"false {label}": pixels.false}
            if each.confidence is not None:
                self._confusion[name] += metrics.confusion(each.detections, labels)
                self._scenes.append(row)

    def tables(self, origin: str) -> list[Table]:
        note = f"{origin} What was not examined counts as missed."
        tables = [
            Table(label.capitalize(), note, [_row(label, name, tally) for name, tally in tallies.items()])
            for label, tallies in self._tallies.items()
            if tallies
        ]
        return tables + [metrics.confusion_table(f"Confusion matrix: {n}", note, m) for n, m in self._confusion.items()]

    def by_scene(self) -> Table:
        return Table("By scene", "Pixels: the true ones, those of them that were found, and false ones.", self._scenes)

    def plots(self) -> list[Plot]:
        plots = []
        for label, tallies in self._tallies.items():
            ranked = {name: tally.ranked for name, tally in tallies.items()}
            if curves := {name: metrics.precision_recall(*pair)[::-1] for name, pair in ranked.items() if pair}:
                title = f"{label.capitalize()} pixels"
                plots.append(Plot(f"{label}-precision-recall", title, "recall", "precision", curves))
        return plots


def _row(label: str, name: str, tally: _Tally) -> dict[str, Cell]:
    ranked = tally.ranked
    row: dict[str, Cell] = {"detector": name, "true pixels": tally.pixels.true}
    row |= tally.pixels.scores()
    row["AP"] = metrics.average_precision(*ranked) if ranked else np.nan
    row |= {"event F1": tally.events.f1, "false events": tally.events.false}
    row["per million pixels"] = metrics.per_million(tally.events.false, tally.area)
    if label == "fire" and tally.scores:
        row["false likely alerts"] = tally.false_likely
    return row | {"scenes": tally.scenes}
