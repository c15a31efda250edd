"""`export` as a function. It imports torch only when called."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from flightsw.bundle import Bundle
from ground_tools.train import require_torch


def export(runs: Path | str | Sequence[Path | str], out: Path | str, name: str | None = None) -> Bundle:
    """Turns one or more training folders into the heads of the bundle `out`, which may already hold others."""
    require_torch()
    import torch

    from ground_tools.models.export import trained

    torch.set_num_threads(1)  # on a busy machine, more threads mostly wait for each other
    return trained.export([Path(run) for run in ([runs] if isinstance(runs, Path | str) else runs)], Path(out), name)
