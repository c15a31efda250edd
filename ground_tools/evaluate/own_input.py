"""Scores a user's own input against a truth raster, a FIRMS CSV, or both."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.warp import reproject

from flightsw.base.errors import InputError, require
from flightsw.config.options import RunOptions
from flightsw.passfile import PassHeader, PassReader
from ground_tools.datasets import DATA_VARIABLE
from ground_tools.evaluate import Request, firms, metrics
from ground_tools.evaluate.flown_scene import Detections, fly
from ground_tools.evaluate.metrics import CLASSES, FIRE, NOT_EXAMINED, SCAR
from ground_tools.evaluate.results import Plot, Results, Table
from ground_tools.ingest import IngestOptions
from ground_tools.replay.single import as_pass
from ground_tools.science import optical_rules
from ground_tools.science.scene import Scene

MAX_PIXELS = 100_000_000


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
    request = request or Request()
    require(truth or firms_csv, "give --truth RASTER or --firms CSV to score an INPUT against")
    reference = firms.read_firms(firms_csv) if firms_csv else None
    first = RunOptions(next(iter(request.profiles), None), request.backend, sets=request.sets)
    with (
        tempfile.TemporaryDirectory(prefix="flightsw-evaluate-") as scratch,
        as_pass(source, lambda: Path(scratch, "input.pass"), first, ingest_options or IngestOptions(), str) as opened,
    ):
        path, default = opened
        with PassReader.open(path) as reader:
            header, ties = reader.header, reader.ties
        require(header.lines * header.width <= MAX_PIXELS, f"{source} is over the limit of {MAX_PIXELS:,} pixels")
        if reference:
            firms.check_matchable(header, ties)
        labels = read_truth(truth, header, ones) if truth else None
        sent = {
            Path(profile).stem: fly(path, RunOptions(profile, request.backend, sets=request.sets))
            for profile in request.profiles or (default.name,)
        }
        sent |= _peers(path, header)
    origin = f"{header.name} ({'SIMULATED' if header.simulated else 'real'})"
    tables, plots = ([], []) if labels is None else _against_truth(sent, labels, origin)
    if reference:
        matches = {name: firms.match(each.detections, header, ties, reference) for name, each in sent.items()}
        tables.append(_against_firms({n: m for n, m in matches.items() if not n.startswith("NBR")}, origin))
    return Results(tables, plots, list(_training_warnings(source)))


def read_truth(path: Path, header: PassHeader, ones: str = "fire") -> np.ndarray:
    """Returns the truth on the input's grid.

    A georeferenced raster is placed by its position, and what it does not cover is unknown.
    """
    require(path.is_file(), f"there is no truth raster {path}")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(path.absolute(), driver="GTiff") as file,
        ):
            require(file.count == 1, f"{path} has {file.count} bands; a truth raster has one")
            require(file.width * file.height <= MAX_PIXELS, f"{path} is over the limit of {MAX_PIXELS:,} pixels")
            stored, crs, transform = file.read(1), file.crs, file.transform
            unknown = np.isnan(stored) | ((stored == file.nodata) & (file.nodata != 0))  # GIS masks often hide 0
    except RasterioError as error:
        raise InputError(f"{path} is not a readable GeoTIFF: {error}") from None
    stray = ~unknown & ~np.isin(stored, list(CLASSES.values()))
    if stray.any():
        raise InputError(f"{path} holds {stored[stray][0]}; use 0 clear, 1 fire, 2 scar and 255 unknown")
    labels = np.where(unknown, np.uint8(NOT_EXAMINED), stored).astype(np.uint8)
    labels[labels == 1] = CLASSES[ones]
    if crs and header.transform:
        placed = np.full((header.lines, header.width), NOT_EXAMINED, np.uint8)
        grid = {"dst_transform": rasterio.Affine(*header.transform), "dst_crs": header.crs}
        labels = reproject(labels, placed, src_transform=transform, src_crs=crs, src_nodata=NOT_EXAMINED, **grid)[0]
    sizes = f"{labels.shape[1]} x {labels.shape[0]} pixels, and the input {header.width} x {header.lines}"
    require(labels.shape == (header.lines, header.width), f"{path} is {sizes}")
    require((labels != NOT_EXAMINED).any(), f"{path} labels no pixel of the input")
    return labels


def _peers(path: Path, header: PassHeader) -> dict[str, Detections]:
    """Returns the Landsat rules, where there is daytime reflectance."""
    if header.night or not {"nir", "swir2"} <= set(header.roles):
        return {}
    with PassReader.open(path) as reader:
        counts = reader.read_counts()

    def apply(rule: optical_rules.Rule) -> np.ndarray:
        return optical_rules.by_strips(
            rule, lambda lines: Scene.from_counts(header, counts[:, lines]).values, header.lines
        )

    fire_rules = optical_rules.FIRE_RULES if "swir1" in header.roles else {}
    scar = apply(optical_rules.nbr_scar)
    peers = {name: Detections.of_masks(apply(rule)) for name, rule in fire_rules.items()}
    return peers | {f"NBR < {optical_rules.NBR_BURNT}": Detections.of_masks(np.zeros_like(scar), scar)}


def _against_truth(sent: dict[str, Detections], labels: np.ndarray, origin: str) -> tuple[list[Table], list[Plot]]:
    unknown = labels == NOT_EXAMINED
    note = f"{origin}, against the truth raster. What was not examined counts as missed."
    tables, plots = [], []
    for label, value in (("fire", FIRE), ("scar", SCAR)):
        truth, rows, curves = labels == value, [], {}
        for name, each in sent.items():
            if each.confidence is None and name.startswith("NBR") != (value == SCAR):
                continue
            found = each.detections == value
            pixels, events = metrics.pixel_counts(found, truth, unknown), metrics.event_counts(found, truth, unknown)
            ranked = each.confidence is not None and truth.any()
            if ranked:
                curves[name] = metrics.precision_recall(each.scores(value)[~unknown], truth[~unknown])[::-1]
            rows.append(
                {"detector": name, "true pixels": pixels.true, **pixels.scores()}
                | {"AP": metrics.average_precision(each.scores(value)[~unknown], truth[~unknown]) if ranked else np.nan}
                | {"event F1": events.f1, "false events": events.false}
                | {"per million pixels": metrics.per_million(events.false, int(np.count_nonzero(~unknown)))}
            )
        tables.append(Table(label.capitalize(), note, rows))  # type: ignore[arg-type]
        if curves:
            plots.append(
                Plot(f"{label}-precision-recall", f"{label.capitalize()} pixels", "recall", "precision", curves)
            )
    for name, each in sent.items():
        if each.confidence is not None:
            matrix = metrics.confusion(each.detections, labels)
            tables.append(metrics.confusion_table(f"Confusion matrix: {name}", note, matrix))
    return tables, plots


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


def _training_warnings(source: Path) -> Iterator[str]:
    data = os.environ.get(DATA_VARIABLE)
    if data and source.resolve().is_relative_to(Path(data).resolve()):
        yield f"{source.name} lies in ${DATA_VARIABLE}, so the built-in models may have been trained on it."
