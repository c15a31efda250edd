"""The real imagery that docs/evaluation.md describes. None of it ships with the project."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from flightsw.base.errors import require

DATA_VARIABLE = "FLIGHTSW_DATA"
_chosen: ContextVar[Path | None] = ContextVar("data folder", default=None)


@contextlib.contextmanager
def using_data(folder: Path | None) -> Iterator[None]:
    """Uses `folder`, if given, in place of $FLIGHTSW_DATA inside the block."""
    token = _chosen.set(folder)
    try:
        yield
    finally:
        _chosen.reset(token)


def data_folder() -> Path:
    folder = _chosen.get() or os.environ.get(DATA_VARIABLE, "")
    require(folder, f"set {DATA_VARIABLE} to the folder of real imagery; docs/evaluation.md lists its sources")
    require(Path(folder).is_dir(), f"{DATA_VARIABLE} is {folder}, which is not a folder")
    return Path(folder)
