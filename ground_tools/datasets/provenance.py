"""A bundle's record of the real scenes that its heads were not trained on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from flightsw.base.schema import load_json

PROVENANCE, PROVENANCE_VERSION = "provenance.json", 1


@dataclass(frozen=True)
class Provenance:
    held_out_folds: dict[str, int]  # by head; one that is not listed may have seen any scene
    format_version: int = PROVENANCE_VERSION


def held_out_folds(folder: Path) -> dict[str, int]:
    """Returns the split of real scenes that each head of a bundle never saw.

    A head that is not listed may have seen any.
    """
    path = folder / PROVENANCE
    return load_json(Provenance, path, PROVENANCE_VERSION).held_out_folds if path.exists() else {}
