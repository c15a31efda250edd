"""Scores what the flight loop sends, beside its peers. This module only names the suites, so it imports at once."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from flightsw.base.errors import unknown

if TYPE_CHECKING:
    from ground_tools.evaluate.results import Results

#: Name: the function in `suites` that takes a `Request` and gives `Results`, and what it scores.
SUITES = {
    "optical": ("optical:evaluate", "fire, false alarms and scars on the real optical scenes"),
    "landscapes": ("landscapes:evaluate", "real scars moved onto each landscape, and false scar there"),
    "injected": ("injected:evaluate", "detection probability against the area of fire injected into real scenes"),
    "ablation": ("ablation:evaluate", "TinyFireNet as the published gate gains its steps one by one"),
    "mwir": ("mwir:evaluate", "the single-band detectors on injected fire, under a change of gain, and on real scenes"),
    "thermal": ("thermal:evaluate", "the two-band detector against the VIIRS contextual rule"),
    "master": ("master:evaluate", "the three-band MLP beside the threshold and contextual rules"),
}


@dataclass(frozen=True)
class Request:
    """With no `profiles`, a suite flies its own. `folds` holds bundles named MODEL-foldN or MODEL-without-LAND."""

    profiles: tuple[str, ...] = ()
    backend: str | None = None
    sets: tuple[str, ...] = ()
    folds: Path | None = None
    scenes: tuple[str, ...] = ()  # shell-style patterns; none means every scene
    fold: int | None = None  # score only this one
    seed: int = 0


def run_suite(name: str, request: Request | None = None) -> Results:
    if name not in SUITES:
        raise unknown("suite", name, SUITES)
    module, function = SUITES[name][0].split(":")
    return getattr(importlib.import_module(f"{__name__}.suites.{module}"), function)(request or Request())
