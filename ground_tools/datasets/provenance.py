"""A bundle's record of which real scenes its heads were trained on, and which not."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from flightsw.base.schema import load_json

PROVENANCE, PROVENANCE_VERSION = "provenance.json", 1


@dataclass(frozen=True)
class Provenance:
    held_out_folds: dict[str, int]  # by head; one that is not listed may have seen any scene
    own_scenes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by head, the user's that it learnt from
    left_out_landscapes: dict[str, str] = field(default_factory=dict)  # by head
    format_version: int = PROVENANCE_VERSION


def read_provenance(folder: Path) -> Provenance:
    path = folder / PROVENANCE
    return load_json(Provenance, path, PROVENANCE_VERSION) if path.exists() else Provenance({})
