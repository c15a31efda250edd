"""Finds a profile, merges the files that it extends, and applies `--set`."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any, Mapping, Sequence

from flightsw.base.errors import require, unknown
from flightsw.base.schema import build, check_version
from flightsw.base.yaml_file import parse_yaml, read_yaml
from flightsw.config.profile import BUILT_IN, DECISION_THRESHOLDS, FORMAT_VERSION, Profile
from flightsw.config.sensor import with_design_load

DEFAULT_PROFILE = "pi3-landsat"
#: The default profiles in order of preference, and the bands that each requires.
DEFAULTS = {
    DEFAULT_PROFILE: ("blue", "green", "red", "nir", "swir2"),
    "pi3-thermal": ("t4", "t11"),
    "pi3-master": ("t4", "t11"),
    "xavier-mwir": ("mwir",),
}
MAX_FILES = 32
PATH_KEYS = ("model", "costs", "link.contacts", "alerts.hot_spots", "sensor.calibration")
_SECTIONS = [field.name for field in dataclasses.fields(Profile)]


def built_in_profiles() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.yaml"))


def default_profile(roles: Sequence[str], labels: Mapping[str, str] | None = None) -> str:
    """Returns the first default profile that can fly these bands, or says what the nearest one lacks."""
    lacking = {name: [role for role in required if role not in roles] for name, required in DEFAULTS.items()}
    nearest = min(DEFAULTS, key=lambda name: len(lacking[name]) / len(DEFAULTS[name]))
    needs = f"the nearest, {nearest}, also needs {', '.join(lacking[nearest])}"
    require(not lacking[nearest], f"no built-in profile can fly {', '.join(roles)}: {needs}. Give your own --profile")
    airborne = (labels or {}).get("instrument") == "MASTER"  # which keeps the network that was published for it
    return "pi3-master" if airborne and nearest == "pi3-thermal" else nearest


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
        document = _apply(document, _nested(_full_key(str(key), value, document), value))
    if isinstance(document.get("thresholds"), dict):
        document["thresholds"] = {name: _as_threshold(value) for name, value in document["thresholds"].items()}
    return build(Profile, document, f"profile {name}")


def settings_document(sets: Sequence[str]) -> dict[str, Any]:
    """Returns settings that have been checked, as a profile's file would state them."""
    document: dict[str, Any] = {}
    for key, value in map(_parse_setting, sets):
        if key in PATH_KEYS and value and Path(value).exists():
            value = str(Path(value).absolute())
        document = _merge(document, _nested(key if key.partition(".")[0] in _SECTIONS else f"thresholds.{key}", value))
    return document


def _nested(key: str, value: Any) -> dict[str, Any]:
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def _full_key(key: str, value: Any, document: dict[str, Any]) -> str:
    """Returns the setting's key, with `thresholds.` before a threshold's bare name. A number cannot add a threshold."""
    declared = document.get("thresholds")
    names = [*(map(str, declared) if isinstance(declared, dict) else ()), *DECISION_THRESHOLDS]
    section, _, name = key.partition(".")
    if section == "thresholds" and name and "." not in name and name not in names and not isinstance(value, dict):
        raise unknown("threshold", name, names)
    if section not in _SECTIONS + names:
        raise unknown("key", key, _SECTIONS + names)
    return key if section in _SECTIONS else f"thresholds.{key}"


def _as_threshold(value: Any) -> Any:
    return value if isinstance(value, dict) else {"value": value, "source": "assumed"}


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    require(key and equals and key.count(".") < 8, f"--set takes KEY=VALUE, not {text!r}")
    if key in PATH_KEYS and value != "null":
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
    for key in PATH_KEYS:
        section, _, leaf = key.rpartition(".")
        holder = own.get(section) if section else own
        value = holder.get(leaf) if isinstance(holder, dict) else None
        is_path = isinstance(value, str) and value.isprintable()
        if holder and is_path and (key != "model" or os.sep in str(value) or (path.parent / str(value)).is_dir()):
            holder[leaf] = str((path.parent / os.path.expanduser(str(value))).absolute())  # noqa: PTH111
    parents = own.pop("extends", [])
    document: dict[str, Any] = {}
    for parent in parents if isinstance(parents, list) else [parents]:
        document = _apply(document, _read(_find(str(parent), path.parent), opened))
    return _apply(document, own)


def _apply(document: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return with_design_load(_merge(document, changes), changes)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge and anything else replaces. A bare number replaces a threshold's value, which is then assumed."""
    merged = dict(base)
    for key, value in changes.items():
        old = base.get(key)
        if isinstance(old, dict) and "value" in old and not isinstance(value, dict):
            value = _as_threshold(value)
        merged[key] = _merge(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged
