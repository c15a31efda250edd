"""A profile: sensor, gates, model, backend, board, budgets and link, merged from YAML files and settings."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict, Literal, Optional

import payload_profiles
from backends.runtimes import RUNTIMES, user_models_folder
from flightsw.base.errors import InputError, require, require_positive, unknown
from flightsw.bundle import MANIFEST
from flightsw.config.alerts import Alerts
from flightsw.config.budgets import Board, Budgets, Responses
from flightsw.config.link import Link
from flightsw.config.sensor import DesignLoad, Sensor, Source
from flightsw.config.thresholds import Threshold
from flightsw.gate.engine import Gate
from flightsw.gate.language import GateSpec

if TYPE_CHECKING:
    from flightsw.config.calibration import Calibration

FORMAT_VERSION = 1
BUILT_IN = Path(payload_profiles.__file__).parent
#: Every profile has these. Unless it states one, the value is the bundle's.
DECISION_THRESHOLDS = ("fire_confidence_percent", "scar_confidence_percent")


@dataclass(frozen=True)
class Profile:
    name: str
    sensor: Sensor
    design_load: DesignLoad
    model: str  # a bundle's name or folder
    backend: str
    board: Board
    budgets: Budgets
    responses: Responses
    link: Link
    description: str = ""
    stand_in: Optional[str] = None  # the backend for simulation on a host that lacks `backend`
    source: Source = field(default_factory=Source)
    alerts: Alerts = field(default_factory=Alerts)
    thresholds: Dict[str, Threshold] = field(default_factory=dict)
    gates: Dict[Literal["fire", "scar", "evidence", "certain", "likely", "cloud"], Optional[GateSpec]] = field(
        default_factory=dict
    )
    journal_lines: int = 1024
    costs: Optional[str] = None  # a cost table, which takes the place of the cost model's estimate
    per_backend: Dict[str, Dict[str, Any]] = field(default_factory=dict)  # settings for when that backend flies
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        require_positive(self, "journal_lines")
        for name in (self.backend, self.stand_in or self.backend, *self.per_backend):
            if name not in RUNTIMES:
                raise unknown("backend", name, RUNTIMES)
        for name in set(DECISION_THRESHOLDS) & set(self.thresholds):
            require(1 <= self.thresholds[name].value <= 100, f"{name} is a percentage, and must be 1 to 100")
        for name, gate in self.compile_gates().items():
            cell, block_lines = gate.spec.cell, self.sensor.block_lines
            require(not cell or block_lines % cell == 0, f"gates.{name}.cell must divide sensor.block_lines")
            require(gate.margin <= block_lines, f"gates.{name}.reach must be at most sensor.block_lines")
            require(not (gate.margin and cell), f"gates.{name} cannot have both cells and contextual tests")
            require(not cell or name not in ("evidence", "certain", "likely"), f"gates.{name} cannot have cells")

    def threshold_values(self) -> dict[str, float]:
        return {name: threshold.value for name, threshold in self.thresholds.items()}

    def compile_gates(self, changes: dict[str, float] | None = None) -> dict[str, Gate]:
        values = {**self.threshold_values(), **(changes or {})}
        return {name: Gate(self._with_evidence(spec), values) for name, spec in self.gates.items() if spec}

    def _with_evidence(self, spec: GateSpec) -> GateSpec:
        evidence = self.gates.get("evidence")
        steps = list(spec.steps)
        for index, step in enumerate(steps):
            if step.evidence:
                if not evidence or [(s.action, s.evidence) for s in evidence.steps] != [("require", False)]:
                    raise InputError(f"step {step.name!r} needs an evidence gate of one require step")
                steps[index] = replace(step, any=evidence.steps[0].any + step.any)
        return replace(spec, steps=tuple(steps))

    def read_calibration(self) -> Calibration | None:
        if self.sensor.calibration is None:
            return None
        from flightsw.config.calibration import Calibration  # a profile with no tables is spared its memory

        return Calibration.read(Path(self.sensor.calibration))

    def with_width_of(self, calibration: Calibration | None) -> Profile:
        """A sensor has one width, so that of its tables becomes the design load's."""
        return (
            replace(self, design_load=replace(self.design_load, width=calibration.shape[-1])) if calibration else self
        )

    def bundle_folder(self) -> Path:
        """`model` as a folder, or else by name: an installed bundle before a built-in one."""
        homes = (user_models_folder(), BUILT_IN / "models")
        if os.sep in self.model:
            return Path(self.model)
        for folder in (*(home / self.model for home in homes), Path(self.model)):
            if (folder / MANIFEST).is_file():
                return folder
        raise unknown("model", self.model, (path.parent.name for home in homes for path in home.glob(f"*/{MANIFEST}")))
