"""Flies a scene through the real loop, and reads back only what its downlink says."""

from __future__ import annotations

import dataclasses
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightsw.base.errors import BudgetError
from flightsw.config.options import RunOptions
from flightsw.executive.startup import run_file
from ground_tools.decode import read_downlink
from ground_tools.evaluate.metrics import FIRE, SCAR
from ground_tools.science.optical_rules import grow
from ground_tools.science.scene import Scene

#: Scores concern the detector, so no work is shed.
_UNBOUNDED = tuple(
    f"budgets.{name}=1000000"
    for name in ("memory_mib", "model_mib", "inference_latency_ms", "alert_latency_s", "processing_window_s")
)


@dataclass(frozen=True, eq=False)
class FireAlert:
    likely: bool
    pixels: tuple[np.ndarray, np.ndarray]  # lines and columns


@dataclass(frozen=True, eq=False)
class Detections:
    detections: np.ndarray  # as in detections.tif
    confidence: np.ndarray | None = None  # in percent, of the alert that holds each fire or scar pixel; NaN elsewhere
    alerts: tuple[FireAlert, ...] = ()
    labels: tuple[str, ...] = ("fire",)  # the classes that were looked for
    status: str | None = None  # of the run

    @classmethod
    def of_masks(cls, fire: np.ndarray, scar: np.ndarray | None = None) -> Detections:
        """Returns a peer's masks as detections."""
        return cls(np.where(fire, FIRE, 0 if scar is None else scar * SCAR).astype(np.uint8))

    @property
    def likely(self) -> np.ndarray:
        """The pixels of the likely fire alerts."""
        mask = np.zeros(self.detections.shape, bool)
        for alert in self.alerts:
            mask[alert.pixels] = alert.likely
        return mask

    def false_alerts(self, fire: np.ndarray, unknown: np.ndarray) -> tuple[int, int]:
        """Counts the fire alerts over one pixel from `fire` that do not touch `unknown`: all, and the likely ones."""
        excused = grow(fire) | unknown
        false = [alert for alert in self.alerts if not excused[alert.pixels].any()]
        return len(false), sum(alert.likely for alert in false)

    def scores(self, value: int) -> np.ndarray:
        """Returns the confidence of one class's pixels, NaN elsewhere."""
        return np.where(self.detections == value, 100 if self.confidence is None else self.confidence, np.nan)


def fly(source: Scene | Path, options: RunOptions) -> Detections:
    """Flies a scene or a pass, and returns what its downlink reports."""
    with tempfile.TemporaryDirectory(prefix="flightsw-evaluate-") as scratch:
        folder = Path(scratch)
        path = source if isinstance(source, Path) else source.write_pass(folder / "scene.pass")
        summary = run_file(path, folder / "run", dataclasses.replace(options, sets=(*_UNBOUNDED, *options.sets)))
        if summary["status"] == "stopped":
            raise BudgetError(f"the flight loop stopped on {source.name}, so there is nothing to score")
        (decoded,) = read_downlink(folder / "run" / "downlink.bin")
    confidence = np.full(decoded.detections.shape, np.nan, np.float32)
    fires = []
    for alert in decoded.alerts:
        lines, columns, lengths = alert.runs.astype(int).T
        within_run = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        pixels = np.repeat(lines, lengths), np.repeat(columns, lengths) + within_run
        if alert.confirmed:
            confidence[pixels] = alert.confidence or 0
        if alert.label == "fire":
            fires.append(FireAlert(alert.tier == "likely", pixels))
    labels = ("fire", "scar") if decoded.scars_assessed else ("fire",)
    return Detections(decoded.detections, confidence, tuple(fires), labels, summary["status"])
