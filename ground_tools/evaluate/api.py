"""`evaluate` as a function: one input, a list of scenes, or a suite."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from flightsw.base.errors import require
from ground_tools.datasets.scene_list import SceneList
from ground_tools.evaluate import Request, run_suite
from ground_tools.evaluate.own_input import evaluate_input, evaluate_list
from ground_tools.evaluate.results import Results, earlier_files
from ground_tools.ingest import IngestOptions


def evaluate(
    source: Path | str | None = None,
    *,
    truth: Path | str | None = None,
    firms: Path | str | None = None,
    scenes: Path | str | None = None,
    suite: str | None = None,
    patterns: Sequence[str] = (),
    fold: int | None = None,
    folds: Path | str | None = None,
    profiles: Sequence[str] = (),
    backend: str | None = None,
    sets: Sequence[str] = (),
    options: IngestOptions | None = None,
    ones: Literal["fire", "scar"] = "fire",
    seed: int = 0,
    out: Path | str | None = None,
) -> Results:
    """Scores what the flight loop sends, and with `out` also writes the scores there.

    Give a `source` with its `truth` raster or `firms` CSV, or a CSV of `scenes`, or else a `suite` runs on the
    built-in scenes that match `patterns` and `fold`.
    """
    require(0 <= seed < 1 << 32, "--seed must be 0 to 4294967295")
    require(not (source and scenes), "give an INPUT or --scenes LIST.csv, not both")
    require(source or not (truth or firms), "--truth and --firms need an INPUT")
    for_suites = suite or folds or patterns or fold is not None
    require(
        not (for_suites and (source or scenes)), "--suite, --folds, --fold and --scenes PATTERN take no INPUT or list"
    )
    if out:
        earlier_files(Path(out))
    request = Request(tuple(profiles), backend, tuple(sets), _path(folds), tuple(patterns), fold, seed)
    if source:
        results = evaluate_input(Path(source), _path(truth), _path(firms), request, options, ones)
    elif scenes:
        results = evaluate_list(SceneList(Path(scenes), options or IngestOptions(), ones), request)
    else:
        results = run_suite(suite or "optical", request)
    if out:
        results.write(Path(out))
    return results


def _path(name: Path | str | None) -> Path | None:
    return Path(name) if name else None
