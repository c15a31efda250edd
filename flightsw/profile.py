"""A profile: sensor, gates, model, backend, board, budgets and link, merged from YAML files and settings."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Dict, Literal, Optional, Sequence

import payload_profiles
from backends import RUNTIMES, user_models_folder
from flightsw.bands import OPTICAL_ROLES
from flightsw.bundle import MANIFEST
from flightsw.errors import InputError, unknown
from flightsw.gate import Gate
from flightsw.gate_language import GateSpec
from flightsw.profile_sections import (
    Alerts,
    Board,
    Budgets,
    DesignLoad,
    Link,
    Responses,
    Sensor,
    Source,
    Threshold,
    require_positive,
)
from flightsw.schema import build, check_version, require
from flightsw.yamlfile import parse_yaml, read_yaml

FORMAT_VERSION = 1
BUILT_IN = Path(payload_profiles.__file__).parent
DEFAULT_PROFILE = "pi3-landsat"
_DEFAULT_FOR_ROLES = {DEFAULT_PROFILE: OPTICAL_ROLES, "pi3-master": ("t4", "t11"), "xavier-mwir": ("mwir",)}
MAX_FILES = 32
_PATH_KEYS = ("model", "costs", "link.contacts", "alerts.hot_spots")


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
    gates: Dict[Literal["fire", "scar", "evidence", "certain", "cloud"], Optional[GateSpec]] = field(
        default_factory=dict
    )
    journal_lines: int = 1024
    costs: Optional[str] = None  # a cost table that is consulted before the built-in one
    per_backend: Dict[str, Dict[str, Any]] = field(default_factory=dict)  # settings for when that backend flies
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        require_positive(self, "journal_lines")
        for name in (self.backend, self.stand_in or self.backend, *self.per_backend):
            if name not in RUNTIMES:
                raise unknown("backend", name, RUNTIMES)
        for name, gate in self.compile_gates().items():
            cell, block_lines = gate.spec.cell, self.sensor.block_lines
            require(not cell or block_lines % cell == 0, f"gates.{name}.cell must divide sensor.block_lines")
            require(gate.margin <= block_lines, f"gates.{name}.reach must be at most sensor.block_lines")
            require(not (gate.margin and cell), f"gates.{name} cannot have both cells and contextual tests")
            alone = name not in ("evidence", "certain") or not (gate.margin or cell)
            require(alone, f"gates.{name} must judge each pixel alone")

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

    def bundle_folder(self) -> Path:
        """`model` as a folder, or else by name: an installed bundle before a built-in one."""
        homes = (user_models_folder(), BUILT_IN / "models")
        if os.sep in self.model:
            return Path(self.model)
        for folder in (*(home / self.model for home in homes), Path(self.model)):
            if (folder / MANIFEST).is_file():
                return folder
        raise unknown("model", self.model, (path.parent.name for home in homes for path in home.glob(f"*/{MANIFEST}")))


def built_in_profiles() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.yaml"))


def default_profile(roles: Sequence[str]) -> str:
    """The default profile for an input's bands; where none fits, the nearest, which will name what is missing."""
    for name, its_roles in _DEFAULT_FOR_ROLES.items():
        if set(its_roles) & set(roles):
            return name
    raise InputError(f"no built-in profile reads only {', '.join(roles)}")


def backend_name(spelling: str) -> str:
    return {"onnx": "onnx_runtime", "onnxruntime": "onnx_runtime"}.get(spelling, spelling.replace("-", "_"))


def load_profile(name: str | Path = DEFAULT_PROFILE, sets: Sequence[str] = (), backend: str | None = None) -> Profile:
    """A built-in profile or a YAML file, then the settings of its backend, then `sets` as KEY=VALUE."""
    path = _find(str(name), Path())
    document = {**_read(path, []), "name": path.stem}
    settings = [_parse_setting(text) for text in sets]
    if backend:
        settings.append(("backend", backend_name(backend)))
    chosen = [document.get("backend"), *(value for key, value in settings if key == "backend")][-1]
    special = document.get("per_backend")
    special = special.get(str(chosen)) if isinstance(special, dict) else None
    for key, value in [*(special.items() if isinstance(special, dict) else ()), *settings]:
        for part in reversed(str(key).split(".")):
            value = {part: value}
        document = _merge(document, value)
    return build(Profile, document, f"profile {name}")


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    require(key and equals and key.count(".") < 8, f"--set takes KEY=VALUE, not {text!r}")
    if key in _PATH_KEYS and value != "null":
        return key, os.path.expanduser(value)  # noqa: PTH111
    return key, backend_name(value) if key == "backend" else parse_yaml(value, f"--set {key}")


def _find(name: str, beside: Path) -> Path:
    require(name.isprintable(), f"{name!r} is not a profile's name")
    for path in (BUILT_IN / f"{name}.yaml", beside / name):
        if path.is_file():
            return path
    require(not name.endswith((".yaml", ".yml")), f"there is no profile file {beside / name}")
    raise unknown("profile", name, built_in_profiles())


def _read(path: Path, opened: list[Path]) -> dict[str, Any]:
    opened.append(path)
    require(len(opened) <= MAX_FILES, f"{opened[0]} extends itself, or over {MAX_FILES} files")
    own = read_yaml(path)
    check_version(own.get("format_version", FORMAT_VERSION), FORMAT_VERSION, str(path))
    for key in _PATH_KEYS:
        section, _, leaf = key.rpartition(".")
        holder = own.get(section) if section else own
        value = holder.get(leaf) if isinstance(holder, dict) else None
        is_path = isinstance(value, str) and value.isprintable()
        if holder and is_path and (key != "model" or os.sep in str(value) or (path.parent / str(value)).is_dir()):
            holder[leaf] = str((path.parent / os.path.expanduser(str(value))).absolute())  # noqa: PTH111
    parents = own.pop("extends", [])
    document: dict[str, Any] = {}
    for parent in parents if isinstance(parents, list) else [parents]:
        document = _merge(document, _read(_find(str(parent), path.parent), opened))
    return _merge(document, own)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge and anything else replaces. A bare number replaces a threshold's value, which is then assumed."""
    merged = dict(base)
    for key, value in changes.items():
        old = base.get(key)
        if isinstance(old, dict) and "value" in old and not isinstance(value, dict):
            value = {"value": value, "source": "assumed"}
        merged[key] = _merge(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged
