"""Pixel and event scores. Counts add up, so a pooled score is that of the sum over scenes."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ground_tools.evaluate.results import Series, Table
from ground_tools.science.optical_rules import grow

CLEAR, FIRE, SCAR, NO_FIRE_SEEN, NOT_EXAMINED = 0, 1, 2, 3, 255
CLASSES = {"clear": CLEAR, "fire": FIRE, "scar": SCAR, "not examined": NOT_EXAMINED}


def ratio(part: float, whole: float) -> float:
    """Returns the quotient, or NaN where there is nothing to divide by."""
    return part / whole if whole else math.nan


@dataclass(frozen=True)
class Counts:
    """Of pixels or of events. One reported event may cover several true ones, so `correct` and `found` can differ."""

    reported: int = 0
    correct: int = 0  # of those reported
    true: int = 0
    found: int = 0  # of the true ones

    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)))

    @property
    def false(self) -> int:
        return self.reported - self.correct

    @property
    def precision(self) -> float:
        return ratio(self.correct, self.reported)

    @property
    def recall(self) -> float:
        return ratio(self.found, self.true)

    @property
    def f1(self) -> float:
        if not self.found or not self.correct:
            return ratio(0, self.reported + self.true)
        return 2 / (1 / self.precision + 1 / self.recall)

    @property
    def iou(self) -> float:
        return ratio(self.found, self.true + self.false)

    def scores(self) -> dict[str, float]:
        return {"precision": self.precision, "recall": self.recall, "F1": self.f1, "IoU": self.iou}


def pixel_counts(detected: np.ndarray, truth: np.ndarray, ignore: np.ndarray | None = None) -> Counts:
    if ignore is not None:
        detected, truth = detected & ~ignore, truth & ~ignore
    both = int(np.count_nonzero(detected & truth))
    return Counts(int(np.count_nonzero(detected)), both, int(np.count_nonzero(truth)), both)


def label_events(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Numbers the events of a mask. An event is an 8-connected group of pixels."""
    return ndimage.label(mask, np.ones((3, 3)))


def event_counts(detected: np.ndarray, truth: np.ndarray, ignore: np.ndarray | None = None, reach: int = 1) -> Counts:
    """Counts the true, false and missed events.

    Events match when they lie within `reach` pixels. An unmatched event that touches `ignore` is not counted.
    """
    unknown = np.zeros_like(truth) if ignore is None else ignore
    reported, correct = _matched(detected, grow(truth, reach), unknown)
    true, found = _matched(truth, grow(detected, reach), unknown)
    return Counts(reported, correct, true, found)


def _matched(mask: np.ndarray, other: np.ndarray, unknown: np.ndarray) -> tuple[int, int]:
    labels, count = label_events(mask)
    matched = np.unique(labels[mask & other])
    return count - len(np.setdiff1d(labels[mask & unknown], matched)), len(matched)


def per_million(events: int, pixels: int) -> float:
    return ratio(1e6 * events, pixels)


def precision_recall(scores: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns one point for each distinct score, from the highest down.

    A NaN score is a pixel that is never reported.
    """
    scored = ~np.isnan(scores)
    _, level = np.unique(-scores[scored].astype(np.float64), return_inverse=True)
    found = np.cumsum(np.bincount(level, truth[scored]))
    return found / np.cumsum(np.bincount(level)), found / max(int(np.count_nonzero(truth)), 1)


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """Returns the sum of precision times the step in recall, with no interpolation."""
    precision, recall = precision_recall(scores, truth)
    return float(precision @ np.diff(recall, prepend=0)) if truth.any() else math.nan


def confusion(detections: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Returns the confusion matrix.

    Rows are true clear, fire and scar; columns are `CLASSES` as reported. Other values of `truth` are left out.
    Ground where no fire was seen, but cloud was not assessed, counts as clear.
    """
    detections = np.where(detections == NO_FIRE_SEEN, np.uint8(CLEAR), detections)
    reported = [detections[truth == true] for true in (CLEAR, FIRE, SCAR)]
    return np.array([[np.count_nonzero(row == value) for value in CLASSES.values()] for row in reported])


def confusion_table(title: str, note: str, matrix: np.ndarray) -> Table:
    pairs = zip(CLASSES, matrix.tolist(), strict=False)
    return Table(title, note, [{"truth": name, **dict(zip(CLASSES, row, strict=True))} for name, row in pairs])


def half_detection_area(areas: Series, probabilities: Series) -> float:
    """Returns the area at which the curve first reaches one half, interpolated in log area, or NaN if that lies outside
    `areas`.
    """
    above = np.flatnonzero(np.asarray(probabilities) >= 0.5)
    if not len(above) or not above[0]:
        return math.nan
    span = slice(above[0] - 1, above[0] + 1)
    return float(np.exp(np.interp(0.5, probabilities[span], np.log(areas[span]))))
