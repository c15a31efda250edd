"""Scores a user's own inputs: one against a truth raster or a FIRMS CSV, or a list of them against their masks."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import require
from flightsw.config.loading import load_profile
from flightsw.config.options import RunOptions
from flightsw.geolocation import Geolocation
from flightsw.passfile import PassHeader
from flightsw.pipeline.acquisition.ground_lines import open_lines
from ground_tools.datasets import DATA_VARIABLE
from ground_tools.datasets.provenance import read_provenance
from ground_tools.datasets.scene_list import ListedScene, SceneList, fingerprint
from ground_tools.datasets.truth import MAX_PIXELS, SCAR, read_truth
from ground_tools.evaluate import Request, firms
from ground_tools.evaluate.flown_scene import Detections, fly
from ground_tools.evaluate.pooled import PooledScores
from ground_tools.evaluate.results import Results, Table
from ground_tools.ingest import IngestOptions
from ground_tools.progress import track
from ground_tools.replay.single import as_pass
from ground_tools.science import optical_rules
from ground_tools.science.scene import Scene
from ground_tools.science.thermal_rules import viirs_contextual

_BURN_RATIO = f"NBR < {optical_rules.NBR_BURNT}"


@dataclass(frozen=True, eq=False)
class _FlownInput:
    header: PassHeader
    ties: Geolocation | None
    labels: np.ndarray | None
    sent: dict[str, Detections]  # by each profile and peer
    learnt_by: list[str]  # the profiles whose bundle records that it was trained on this input


def evaluate_input(
    source: Path,
    truth: Path | None = None,
    firms_csv: Path | None = None,
    request: Request | None = None,
    ingest_options: IngestOptions | None = None,
    ones: Literal["fire", "scar"] = "fire",
) -> Results:
    """Scores one input against a truth raster, a FIRMS CSV, or both.

    `truth` has the values of detections.tif, 255 being unknown; `ones="scar"` reads a mask of scars.
    """
    require(truth or firms_csv, "give --truth RASTER or --firms CSV to score an INPUT against")
    reference = firms.read_firms(firms_csv) if firms_csv else None

    def labels_of(header: PassHeader, ties: Geolocation | None) -> np.ndarray | None:
        if reference:
            firms.check_matchable(header, ties)
        return read_truth(truth, header, ones) if truth else None

    flown = _fly_input(source, request or Request(), ingest_options or IngestOptions(), labels_of)
    origin, pool = f"{flown.header.name} ({_nature(flown.header)})", PooledScores()
    if flown.labels is not None:
        pool.add(flown.header.name, flown.sent, flown.labels)
    tables = pool.tables(f"{origin}, against the truth raster.")
    if reference:
        fire = {name: each for name, each in flown.sent.items() if "fire" in each.labels}
        matches = {
            name: firms.match(each.detections, flown.header, flown.ties, reference) for name, each in fire.items()
        }
        tables.append(_against_firms(matches, origin))
    return Results(tables, pool.plots(), list(_training_warnings(source, flown)))


def evaluate_list(scenes: SceneList, request: Request | None = None) -> Results:
    """Scores the test split of a list, or all of a list that has none, and pools the scores."""
    pool, natures = PooledScores(), set()
    warnings: list[str] = []

    def fly_row(row: ListedScene) -> _FlownInput:
        return _fly_input(row.input, request or Request(), row.options, lambda header, _: row.labels(header))

    for row in track(scenes.for_scoring, "Scoring scenes"):
        flown = fly_row(row)
        assert flown.labels is not None
        pool.add(row.name, flown.sent, flown.labels)
        warnings += _training_warnings(row.input, flown)
        natures.add(_nature(flown.header))
    which = "test scenes" if scenes.for_scoring[0].split == "test" else "scenes"
    note = f"Pooled over the {len(scenes.for_scoring)} {which} of {scenes.path.name} ({' and '.join(sorted(natures))})."
    return Results([*pool.tables(f"{note} A scene with no mask is clear."), pool.by_scene()], pool.plots(), warnings)


def _fly_input(
    source: Path,
    request: Request,
    options: IngestOptions,
    labels_of: Callable[[PassHeader, Geolocation | None], np.ndarray | None],
) -> _FlownInput:
    first = RunOptions(next(iter(request.profiles), None), request.backend, sets=request.sets)
    with (
        tempfile.TemporaryDirectory(prefix="flightsw-evaluate-") as scratch,
        as_pass(source, lambda: Path(scratch, "input.pass"), first, options, str) as (path, default),
    ):
        with open_lines(path, default) as reader:
            header, ties = reader.header, reader.ties
            require(header.lines * header.width <= MAX_PIXELS, f"{source} is over the limit of {MAX_PIXELS:,} pixels")
            labels, counts = labels_of(header, ties), reader.read_counts()
        sent, learnt_by, digest = {}, [], fingerprint(header, counts)
        profiles = request.profiles or (default.name,)
        stems = [Path(profile).stem for profile in profiles]
        for profile, stem in zip(profiles, stems, strict=True):
            name = stem if stems.count(stem) == 1 else profile
            sent[name] = fly(path, RunOptions(profile, request.backend, sets=request.sets))
            bundle = load_profile(profile, request.sets, request.backend).bundle_folder()
            if any(digest in seen for seen in read_provenance(bundle).own_scenes.values()):
                learnt_by.append(name)
    return _FlownInput(header, ties, labels, sent | _peers(header, counts), learnt_by)


def _nature(header: PassHeader) -> str:
    return "SIMULATED" if header.simulated else "real"


def _peers(header: PassHeader, counts: np.ndarray) -> dict[str, Detections]:
    """Returns the published rules that have their bands: the Landsat ones by day, or the VIIRS one."""
    if {"t4", "t11"} <= set(header.roles):
        values = Scene.from_counts(header, counts).values
        return {"VIIRS contextual": Detections.of_masks(viirs_contextual(values["t4"], values["t11"], header.night))}
    if header.night or not {"nir", "swir2"} <= set(header.roles):
        return {}

    def apply(rule: optical_rules.Rule) -> np.ndarray:
        return optical_rules.by_strips(
            rule, lambda lines: Scene.from_counts(header, counts[:, lines]).values, header.lines
        )

    fire_rules = optical_rules.FIRE_RULES if set(OPTICAL_ROLES) <= set(header.roles) else {}
    peers = {name: Detections.of_masks(apply(rule)) for name, rule in fire_rules.items()}
    return peers | {_BURN_RATIO: Detections(apply(optical_rules.nbr_scar) * np.uint8(SCAR), labels=("scar",))}


def _against_firms(matches: dict[str, firms.Match], origin: str) -> Table:
    rows = [
        {
            "detector": name,
            "events": match.events.reported,
            "matched": match.events.correct,
            "FIRMS events": match.events.true,
            "found": match.events.found,
            "missed, not examined": match.not_examined,
            "event F1": match.events.f1,
        }
        for name, match in matches.items()
    ]
    first = next(iter(matches.values()))
    note = (
        f"{origin}. Events match within {firms.MATCH_DISTANCE_M:.0f} m and {firms.MATCH_TIME_S / 60:.0f} minutes. "
        f"Rows left out: {first.other_time:,} at another time, {first.elsewhere:,} outside the image. "
        "FIRMS is another detector, not truth: an unmatched event may be a fire too small for it."
    )
    return Table("Events against FIRMS", note, rows)  # type: ignore[arg-type]


def _training_warnings(source: Path, flown: _FlownInput) -> Iterator[str]:
    data = os.environ.get(DATA_VARIABLE)
    if data and source.resolve().is_relative_to(Path(data).resolve()):
        yield f"{source.name} lies in ${DATA_VARIABLE}, so the built-in models may have been trained on it."
    if flown.learnt_by:
        yield f"The model of {', '.join(flown.learnt_by)} was trained on {source.name}, so these scores flatter it."
