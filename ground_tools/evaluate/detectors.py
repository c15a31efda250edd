"""The rows of an optical comparison: flown profiles, kept to scenes that they never saw, and their peers."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightsw.base.errors import require
from flightsw.bundle import Bundle
from flightsw.config.loading import load_profile
from flightsw.config.options import RunOptions
from ground_tools.datasets import optical
from ground_tools.datasets.provenance import read_provenance
from ground_tools.evaluate import Request
from ground_tools.evaluate.flown_scene import Detections, fly
from ground_tools.evaluate.metrics import CLASSES
from ground_tools.science import optical_rules
from ground_tools.science.candidates import candidates
from ground_tools.science.scene import Scene

EVERY_FOLD = tuple(range(optical.FOLDS))
SEEN = "SEEN in training"


@dataclass(frozen=True)
class Detector:
    """`judge` takes a scene and its split. `standing` says whether it learnt from the scenes of `folds`."""

    name: str
    judge: Callable[[Scene, int], Detections]
    labels: tuple[str, ...] = ("fire",)
    folds: tuple[int, ...] = EVERY_FOLD
    standing: str = "any"
    flown: bool = False

    @property
    def heading(self) -> dict[str, str]:
        return {"detector": self.name, "scenes": self.standing}


def chosen_samples(request: Request, kinds: Iterable[optical.Kind] = ()) -> list[optical.Sample]:
    return list(map(optical.load, _chosen_names(request, kinds)))


def _chosen_names(request: Request, kinds: Iterable[optical.Kind] = ()) -> list[str]:
    kinds = set(kinds)
    names = [
        name
        for name, source in optical.SOURCES.items()
        if request.fold in (None, source.fold)
        and (not kinds or source.kind in kinds)
        and any(fnmatch.fnmatchcase(name, pattern) for pattern in request.scenes or ("*",))
    ]
    require(names, "no scene of this suite matches --scenes and --fold; docs/evaluation.md names the scenes")
    return names


def flown(profile: str, request: Request, name: str = "", sets: Sequence[str] = ()) -> Detector:
    """Returns a detector that flies each split with a bundle that never saw it, and leaves the other splits out.

    Only where there is no such bundle for any chosen scene does the profile's own fly everywhere, marked as `SEEN`.
    """
    sets = (*request.sets, *sets)
    loaded = load_profile(profile, sets, request.backend)
    own = loaded.bundle_folder()
    require(not request.folds or request.folds.is_dir(), f"--folds {request.folds} is not a folder")
    bundles = {}
    for fold in EVERY_FOLD:
        rotated = [request.folds / f"{own.name}-fold{fold}"] if request.folds else []
        if blind := [folder for folder in (*rotated, own) if folder.exists() and _never_saw(folder, fold)]:
            bundles[fold] = blind[0]
    asked = {optical.SOURCES[name].fold for name in _chosen_names(request)}
    bundles = {fold: folder for fold, folder in bundles.items() if fold in asked}
    standing = "held out" if len(bundles) == len(EVERY_FOLD) else f"held out, fold {' and '.join(map(str, bundles))}"
    if not bundles:
        bundles, standing = dict.fromkeys(EVERY_FOLD, own), SEEN

    def judge(scene: Scene, fold: int) -> Detections:
        model = f"model={bundles[fold].absolute()}"
        return fly(scene, RunOptions(profile, request.backend, threads=1, sets=(*sets, model)))

    labels = tuple(target.label for head in Bundle.load(next(iter(bundles.values()))).heads for target in head.targets)
    return Detector(name or loaded.name, judge, labels, tuple(bundles), standing, flown=True)


def _never_saw(folder: Path, fold: int) -> bool:
    held_out = read_provenance(folder).held_out_folds
    return all(held_out.get(head.name) == fold for head in Bundle.load(folder).heads)


def gate_alone(profile: str, request: Request, beside: Detector, label: str = "fire") -> Detector:
    """Returns a detector that reports every candidate, on the same scenes as the flown profile."""
    loaded = load_profile(profile, request.sets, request.backend)

    def judge(scene: Scene, _: int) -> Detections:
        passed = candidates(loaded.compile_gates().get(label), scene, loaded.sensor.required_bands)
        return Detections(passed * np.uint8(CLASSES[label]))

    standing = "any" if beside.folds == EVERY_FOLD else beside.standing.removeprefix("held out, ")
    return Detector(f"{loaded.name}, gate alone", judge, (label,), beside.folds, standing)


def _rule(name: str, rule: optical_rules.Rule) -> Detector:
    return Detector(name, lambda scene, _: Detections.of_masks(rule(scene.values)))


RULES = tuple(_rule(name, rule) for name, rule in optical_rules.FIRE_RULES.items())
NBR_ALONE = Detector(
    f"NBR < {optical_rules.NBR_BURNT}",
    lambda scene, _: Detections.of_masks(np.zeros(scene.shape, bool), optical_rules.nbr_scar(scene.values)),
    ("scar",),
)


def seen_warnings(detectors: Iterable[Detector]) -> list[str]:
    names = ", ".join(detector.name for detector in detectors if detector.standing == SEEN)
    advice = "those rows flatter it. docs/evaluation.md says which scenes a bundle is blind to."
    return [f"The model of {names} may have been trained on these scenes, so {advice}"] if names else []
