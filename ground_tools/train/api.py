"""`train` as a function. It imports torch only when called."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from flightsw.bands import UNITS
from flightsw.base.errors import require, unknown
from flightsw.config.loading import load_profile
from ground_tools.datasets import DATA_VARIABLE
from ground_tools.datasets.scene_list import SceneList
from ground_tools.ingest import IngestOptions
from ground_tools.train import require_torch


def train(
    recipe: str,
    out: Path | str,
    *,
    scenes: Path | str | None = None,
    base: Path | str | None = None,
    bands: Sequence[str] = (),
    steps: int | None = None,
    seed: int = 0,
    data: Path | str | None = None,
    fold: int | None = None,
    without: str | None = None,
    options: IngestOptions | None = None,
    profile: str | Path | None = None,
    ones: Literal["fire", "scar"] = "fire",
    threads: int = 1,
) -> Path:
    """Trains a recipe in the folder `out`, and returns that folder for `export`. The same call again resumes it.

    `scenes` is a CSV of your own scenes, read with `options`; without it the recipe reads `data`, or $FLIGHTSW_DATA.
    If they are raw, `profile` has the tables and offsets that correct them.
    `base` is the name or folder of a bundle to fine-tune, and `bands` are those that the network is to read.
    `fold` and `without` leave a split or a landscape of the built-in scenes out.
    """
    require(1 <= threads <= 1024, "--threads must be 1 to 1024")
    for role in bands:
        if role not in UNITS:
            raise unknown("band role", role, UNITS)
    require(len(set(bands)) == len(bands), "--bands names a role twice")
    require(scenes or not profile, "--profile corrects your own scenes, so it needs --scenes")
    require_torch()
    import torch

    from ground_tools.train import recipe as recipes

    imagery = None if scenes else data or os.environ.get(DATA_VARIABLE)
    options = dataclasses.replace(options or IngestOptions(), profile=load_profile(profile) if profile else None)
    listed = SceneList(Path(scenes), options, ones) if scenes else None
    start = dataclasses.replace(load_profile("pi3-landsat"), model=str(base)).bundle_folder() if base else None
    torch.set_num_threads(threads)
    folder = Path(imagery) if imagery else None
    job = recipes.TrainingRun(recipe, Path(out), folder, seed, steps, fold, listed, start, tuple(bands), without)
    recipes.train(job)
    return Path(out)
