"""The real imagery that docs/data.md describes. None of it ships with the project."""

from __future__ import annotations

import os
from pathlib import Path

from flightsw.schema import require

DATA_VARIABLE = "FLIGHTSW_DATA"


def data_folder() -> Path:
    folder = os.environ.get(DATA_VARIABLE, "")
    require(folder, f"set {DATA_VARIABLE} to the folder of real imagery; docs/data.md lists its sources")
    require(Path(folder).is_dir(), f"{DATA_VARIABLE} is {folder}, which is not a folder")
    return Path(folder)
