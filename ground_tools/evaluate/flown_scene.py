"""Flies a scene through the real loop, and reads back only what its downlink says."""

from __future__ import annotations

import dataclasses
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightsw.api import RunOptions, run
from flightsw.base.errors import BudgetError
from ground_tools.decode import read_downlink
from ground_tools.evaluate.metrics import FIRE, SCAR
from ground_tools.science.scene import Scene

#: Scores concern the detector, so no work is shed.
_UNBOUNDED = tuple(
    f"budgets.{name}=1000000"
    for name in ("memory_mib", "inference_latency_ms", "alert_latency_s", "processing_window_s")
)


@dataclass(frozen=True, eq=False)
class Detections:
    detections: np.ndarray  # as in detections.tif
    confidence: np.ndarray | None = None  # in percent, of the alert that holds each fire or scar pixel; NaN elsewhere

    @classmethod
    def of_masks(cls, fire: np.ndarray, scar: np.ndarray | None = None) -> Detections:
        """Returns a peer's masks as detections."""
        return cls(np.where(fire, FIRE, 0 if scar is None else scar * SCAR).astype(np.uint8))

    def scores(self, value: int) -> np.ndarray:
        """Returns the confidence of one class's pixels, NaN elsewhere."""
        return np.where(self.detections == value, 100 if self.confidence is None else self.confidence, np.nan)


def fly(source: Scene | Path, options: RunOptions) -> Detections:
    """Flies a scene or a pass, and returns what its downlink reports."""
    with tempfile.TemporaryDirectory(prefix="flightsw-evaluate-") as scratch:
        folder = Path(scratch)
        path = source if isinstance(source, Path) else source.write_pass(folder / "scene.pass")
        summary = run(path, folder / "run", dataclasses.replace(options, sets=(*_UNBOUNDED, *options.sets)))
        if summary["status"] == "stopped":
            raise BudgetError(f"the flight loop stopped on {source.name}, so there is nothing to score")
        (decoded,) = read_downlink(folder / "run" / "downlink.bin")
    confidence = np.full(decoded.detections.shape, np.nan, np.float32)
    for alert in decoded.alerts:
        for line, column, length in alert.runs.tolist() if alert.confirmed else ():
            confidence[line, column : column + length] = alert.confidence
    return Detections(decoded.detections, confidence)
