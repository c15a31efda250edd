"""What a recipe is, and the training folder in which its result waits for export."""

from __future__ import annotations

import dataclasses
import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

import numpy as np
import torch

from flightsw.base.errors import InputError, require, unknown
from flightsw.base.files import replacing, write_durably
from flightsw.base.schema import load_json
from flightsw.bundle import Bundle, Head
from ground_tools.datasets import using_data
from ground_tools.datasets.landscapes import LANDSCAPES
from ground_tools.datasets.provenance import read_provenance
from ground_tools.datasets.scene_list import SceneList
from ground_tools.train import load_recipe

FORMAT_VERSION = 1
RECORD = "training.json"
RESULT = "trained.pt"
_OPTIONS = {"scenes": "--scenes", "base": "--from", "bands": "--bands", "without": "--without"}


@dataclass(frozen=True)
class TrainingRun:
    """One training run. A recipe never reads the test set; with `fold`, it leaves that split's scenes out too."""

    recipe: str
    out: Path
    data: Path | None = None
    seed: int = 0
    steps: int | None = None  # None is the recipe's own number
    fold: int | None = None
    scenes: SceneList | None = None  # the user's own, in place of `data`
    base: Path | None = None  # a bundle to fine-tune
    bands: tuple[str, ...] = ()  # none means the recipe's own
    without: str | None = None  # a landscape of the built-in scenes to leave out

    def __post_init__(self) -> None:
        require(0 <= self.seed < 1 << 32, "the seed must be 0 to 4294967295")
        require(self.steps is None or self.steps >= 1, "steps must be at least 1")
        require(self.fold is None or self.fold >= 0, "splits count from 0")
        require(self.data is None or self.data.is_dir(), f"the data folder {self.data} does not exist")
        require(
            self.scenes is None or self.fold is None, "--fold is for the built-in scenes; a list has its own splits"
        )
        if self.without and self.without not in LANDSCAPES:
            raise unknown("landscape", self.without, LANDSCAPES)
        require(not (self.without and (self.scenes or self.base)), "--without goes with neither --scenes nor --from")


@dataclass(frozen=True, eq=False)
class Trained:
    """A network, and what export needs besides.

    The network takes torch's layout, (n, c, tile, tile) or (n, c), and gives logits: (n, k, s, s) or (n, k).
    Tiles are normalised and channels-last, and must include the brightest fires.
    """

    network: torch.nn.Module
    head: Head
    calibration: np.ndarray  # tiles that set the INT8 ranges: 256 patches, or some thousands of pixels
    checks: np.ndarray  # other tiles, on which each exported file must agree with the network
    card: str  # Markdown: the data and the recipe
    pixel_size_m: tuple[float, float] | None = None
    own_scenes: tuple[str, ...] = ()  # the fingerprints of the user's scenes that it learnt from


@dataclass(frozen=True)
class Recipe:
    """`network` builds the untrained form of the network that `train` returns.

    If the recipe takes `bands`, then `network` takes the number of input channels.
    """

    network: Callable[..., torch.nn.Module]
    train: Callable[[TrainingRun], Trained]
    formats: tuple[str, ...] = ("onnx", "tflite")
    options: tuple[str, ...] = ()  # those of `scenes`, `base`, `bands` and `without` that it takes
    test_fold: int | None = None  # the split of optical scenes that it never reads


@dataclass(frozen=True)
class _TrainingRecord:
    recipe: str
    settings: dict[str, Any]
    heads: tuple[Head, ...] = ()  # empty until training has finished
    card: str = ""
    pixel_size_m: tuple[float, ...] = ()
    held_out_fold: Optional[int] = None  # noqa: UP045 - the schema reads this spelling
    own_scenes: tuple[str, ...] = ()
    format_version: int = FORMAT_VERSION

    def write(self, folder: Path) -> None:
        write_durably(folder / RECORD, json.dumps(dataclasses.asdict(self), indent=1).encode())


def train(job: TrainingRun) -> Trained:
    """Runs a recipe and saves its result in `job.out`. The same job, run again, resumes from its checkpoints."""
    recipe = load_recipe(job.recipe)
    for option, flag in _OPTIONS.items():
        require(option in recipe.options or not getattr(job, option), f"the recipe {job.recipe} does not take {flag}")
    record = _TrainingRecord(job.recipe, _settings(job))
    if (job.out / RECORD).exists():
        earlier = _read_record(job.out)
        same = (earlier.recipe, earlier.settings) == (record.recipe, record.settings)
        unstarted = [path.name for path in job.out.iterdir()] == [RECORD]  # as after a refused input
        require(
            same or unstarted,
            f"{job.out} holds another training run ({earlier.recipe}, {earlier.settings}); use a new folder",
        )
    else:
        job.out.mkdir(parents=True, exist_ok=True)
        require(not any(job.out.iterdir()), f"{job.out} is neither empty nor a training folder; use a new one")
    record.write(job.out)
    torch.manual_seed(job.seed)
    with using_data(job.data):
        trained = recipe.train(job)
    tiles = [torch.tensor(tiles, dtype=torch.float32) for tiles in (trained.calibration, trained.checks)]
    save_tensors({"weights": trained.network.state_dict(), "tiles": tiles}, job.out / RESULT)
    result = dataclasses.replace(
        record,
        heads=(trained.head,),
        card=trained.card,
        pixel_size_m=trained.pixel_size_m or (),
        held_out_fold=recipe.test_fold if job.fold is None else job.fold,
        own_scenes=trained.own_scenes,
    )
    (_inherited(result, job.base) if job.base else result).write(job.out)
    return trained


def _settings(job: TrainingRun) -> dict[str, Any]:
    """Returns what a run must share with the one that it resumes."""
    settings: dict[str, Any] = {"seed": job.seed, "steps": job.steps, "fold": job.fold}
    settings["real_data"] = bool(job.data and not job.scenes)
    if job.scenes:
        settings["scenes"] = job.scenes.digest()
    if job.base:
        settings |= {"from": str(job.base.resolve()), "from_digest": Bundle.load(job.base).digest}
    if job.bands:
        settings["bands"] = list(job.bands)
    if job.without:
        settings["without"] = job.without
    return settings


def _inherited(record: _TrainingRecord, base: Path) -> _TrainingRecord:
    """Returns the record of a fine-tuned head, which has also seen whatever its base saw."""
    earlier, name = read_provenance(base), record.heads[0].name
    blind = earlier.held_out_folds.get(name) == record.held_out_fold
    own_scenes = (*earlier.own_scenes.get(name, ()), *record.own_scenes)
    return dataclasses.replace(record, held_out_fold=record.held_out_fold if blind else None, own_scenes=own_scenes)


def _read_record(folder: Path) -> _TrainingRecord:
    require((folder / RECORD).is_file(), f"{folder} is not a training folder: it has no {RECORD}")
    return load_json(_TrainingRecord, folder / RECORD, FORMAT_VERSION)


def held_out_fold(folder: Path) -> int | None:
    """Returns the split of scenes that a training run left out."""
    record = _read_record(folder)
    recorded = record.held_out_fold is not None or "from" in record.settings
    return record.held_out_fold if recorded else record.settings.get("fold")


def left_out_landscape(folder: Path) -> str | None:
    return _read_record(folder).settings.get("without")


def base_bundle(folder: Path) -> Path | None:
    """Returns the bundle that a training run fine-tuned."""
    base = _read_record(folder).settings.get("from")
    return Path(base) if base else None


def load_trained(folder: Path) -> tuple[Recipe, Trained]:
    record = _read_record(folder)
    require(record.heads, f"the training in {folder} has not finished; run the same `train` command to resume it")
    recipe = load_recipe(record.recipe)
    network = recipe.network(len(record.heads[0].channels)) if "bands" in recipe.options else recipe.network()
    saved = load_tensors(folder / RESULT)
    try:
        network.load_state_dict(saved["weights"])
    except (KeyError, RuntimeError):
        raise InputError(f"{folder / RESULT} does not hold the network of recipe {record.recipe}") from None
    size_m = (min(record.pixel_size_m), max(record.pixel_size_m)) if record.pixel_size_m else None
    calibration, checks = (tiles.numpy() for tiles in saved["tiles"])
    return recipe, Trained(network.eval(), record.heads[0], calibration, checks, record.card, size_m, record.own_scenes)


def save_tensors(content: dict[str, Any], path: Path) -> None:
    with replacing(path) as partial:
        torch.save(content, partial)


def load_tensors(path: Path) -> dict[str, Any]:
    try:
        return torch.load(path, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        raise InputError(f"{path} is corrupt, or holds more than tensors") from None
