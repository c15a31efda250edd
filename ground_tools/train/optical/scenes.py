"""The real scenes that an optical recipe may learn from: the user's own list, or the training splits of ours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ground_tools.datasets import optical
from ground_tools.train.recipe import TrainingRun

#: Our scenes have pixels of 20 to 60 m, and training sharpens and rescales them.
PIXEL_SIZE_M = (10.0, 60.0)
_CREDIT = "Landsat: USGS; HLS: NASA; Sentinel-2: Copernicus; perimeters: CAL FIRE; de Almeida Pereira et al. 2021"


@dataclass(frozen=True)
class TrainingScenes:
    samples: Sequence[optical.Sample]
    note: str  # a model card's sentence

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return tuple(sample.fingerprint for sample in self.samples if sample.fingerprint)

    @property
    def pixel_size_m(self) -> tuple[float, float]:
        """The range that a network trained on these scenes suits."""
        own = [sample.scene.header.get("pixel_size_m") for sample in self.samples if sample.fingerprint]
        sizes = [*PIXEL_SIZE_M, *filter(None, own)]
        return min(sizes), max(sizes)


def training_scenes(job: TrainingRun, required_roles: Sequence[str]) -> TrainingScenes:
    if job.scenes:
        samples = job.scenes.training_samples(required_roles, job.bands)
        return TrainingScenes(samples, f"The {len(samples)} training scenes of `{job.scenes.path.name}`.")
    folds = optical.training_folds(job.fold)
    if not job.data:
        return TrainingScenes([], "No real scene.")
    samples = optical.samples(folds=folds)
    left_out = "the test set" if job.fold in (None, optical.TEST_FOLD) else f"the test set or split {job.fold}"
    note = f"The {len(samples)} optical scenes of docs/evaluation.md that are not in {left_out}\n  ({_CREDIT})."
    return TrainingScenes(samples, note)


def recipe_note(job: TrainingRun, steps: int) -> str:
    """Returns the start of a model card's sentence on the recipe."""
    start = f", from the weights of `{job.base.name}`" if job.base else ""
    return f"`{job.recipe}`, seed {job.seed}{start}: {steps:,} batches"
