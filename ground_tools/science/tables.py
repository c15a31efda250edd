"""Writes a sensor's tables, and the profile that names them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from flightsw.base.files import replacing
from flightsw.config.calibration import FORMAT_VERSION
from flightsw.config.loading import built_in_profiles, settings_document

Offsets = Mapping[str, tuple[float, float]]
MARK = "# Written by flightsw-ground, which replaces this file and the one that it names when it is run again.\n"


class Elements(NamedTuple):
    """A corrected count is (raw - dark) x gain."""

    gain: np.ndarray
    dark: np.ndarray
    bad: np.ndarray


def is_replaceable(profile_path: Path, *beside: Path) -> bool:
    """Whether those files are absent, or were written here."""
    if profile_path.is_file():
        with profile_path.open(errors="replace") as file:
            return file.readline() == MARK
    return not any(path.exists() for path in (profile_path, *beside))


def write_tables(
    profile_path: Path,
    tables_path: Path,
    parent: str | Path,
    sets: Sequence[str],
    elements: Mapping[str, Elements],
    offsets: Offsets,
) -> None:
    """`parent` is the name or file of the profile to extend, with the settings that it was given."""
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for role, (gain, dark, bad) in elements.items():
        arrays |= {f"{role}.gain": gain.astype(np.float32), f"{role}.dark": dark.astype(np.float32), f"{role}.bad": bad}
    if str(parent) not in built_in_profiles():
        parent = os.path.relpath(Path(parent).resolve(), profile_path.parent.resolve())
    document = {"extends": str(parent), **settings_document(sets)}
    pairs = {role: [float(pixels) + 0.0 for pixels in offset] for role, offset in offsets.items()}
    document["sensor"] = {**document.get("sensor", {}), "calibration": tables_path.name, "band_offsets": pairs}
    with replacing(profile_path) as profile, replacing(tables_path) as tables, tables.open("wb") as file:
        np.savez_compressed(file, **arrays)
        profile.write_text(MARK + yaml.safe_dump(document, sort_keys=False, default_flow_style=None))
