"""Matches fire events against a FIRMS CSV, as the DenseMAE paper does against VIIRS."""

from __future__ import annotations

import csv
import itertools
import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from flightsw.base.errors import InputError, require
from flightsw.geolocation import EARTH_RADIUS_M, Geolocation, unit_vectors
from flightsw.passfile import PassHeader
from ground_tools.evaluate.metrics import FIRE, NOT_EXAMINED, Counts, label_events

MATCH_DISTANCE_M = 800.0
MATCH_TIME_S = 600.0
MAX_FILE_BYTES = 256 << 20
_COLUMNS = ("latitude", "longitude", "acq_date", "acq_time")
_MAX_TITLE_LINES = 20
_COARSE_PIXELS = 250_000


@dataclass(frozen=True, eq=False)
class Reference:
    places_m: np.ndarray  # from the Earth's centre
    times_s: np.ndarray  # POSIX


@dataclass(frozen=True)
class Match:
    events: Counts
    other_time: int  # reference rows that are over ten minutes from the pass
    elsewhere: int  # of the others, those outside the image
    not_examined: int  # unmatched reference events on ground that we did not examine; they count as missed


def read_firms(path: Path) -> Reference:
    """Returns the reference points of a FIRMS CSV. Columns are found by name, and times are UTC."""
    require(path.stat().st_size <= MAX_FILE_BYTES, f"{path} is over the limit of 256 MiB; keep only the pass's day")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(itertools.islice(file, _MAX_TITLE_LINES))
            title_lines, delimiter, columns = _find_header(head, path)
            reader = csv.reader(
                itertools.chain(head[title_lines + 1 :], file), delimiter=delimiter, skipinitialspace=True
            )
            rows = [
                _parse_row(cells, columns, f"{path}, line {title_lines + 1 + reader.line_num}")
                for cells in reader
                if any(map(str.strip, cells))
            ]
    except (UnicodeDecodeError, csv.Error):
        raise InputError(f"{path} is not a CSV file in UTF-8; save it as one") from None
    latitude, longitude, times_s = np.reshape(rows, (-1, 3)).T
    return Reference(unit_vectors(latitude, longitude) * EARTH_RADIUS_M, times_s)


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[int]]:
    for (number, line), delimiter in itertools.product(enumerate(lines), ",;\t"):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        names = [cell.strip().lower().replace(" ", "_") for cell in cells]
        if set(_COLUMNS) <= set(names):
            return number, delimiter, [names.index(name) for name in _COLUMNS]
    raise InputError(f"{path} is not a FIRMS CSV: no header row names {', '.join(_COLUMNS)}")


def _parse_row(cells: list[str], columns: list[int], where: str) -> tuple[float, float, float]:
    require(len(cells) > max(columns), f"{where} has {len(cells)} cells, too few for its header")
    latitude, longitude, date, time = (cells[column].strip() for column in columns)
    day = re.fullmatch(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T]0?0:00(?::00)?)?", date)
    clock = re.fullmatch(r"(\d\d?):(\d\d)(?::\d\d)?", time) or re.fullmatch(r"(\d\d)(\d\d)", time and time.zfill(4))
    try:
        moment = datetime(*map(int, day.groups() + clock.groups()), tzinfo=UTC)  # type: ignore[union-attr, misc, arg-type]
    except (AttributeError, ValueError):
        raise InputError(
            f"{where}: write the date {date[:30]!r} and time {time[:30]!r} as YYYY-MM-DD and HHMM"
        ) from None
    return (
        _degrees(latitude, 90, f"{where}: latitude"),
        _degrees(longitude, 360, f"{where}: longitude"),
        moment.timestamp(),
    )


def _degrees(text: str, limit: float, what: str) -> float:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    require(abs(value) <= limit, f"{what} {text[:30]!r} is not a number of degrees within {limit} of zero")
    return value


def check_matchable(header: PassHeader, ties: Geolocation | None) -> None:
    require(ties, f"{header.name} has no position, so it cannot be matched against FIRMS")
    require(header.start_time_s is not None, f"{header.name} has no time, so it cannot be matched against FIRMS")


def match(detections: np.ndarray, header: PassHeader, ties: Geolocation | None, reference: Reference) -> Match:
    """Matches our events with the reference's.

    Reference points within 800 m of each other are one event, and ours is an 8-connected group of fire pixels.
    """
    check_matchable(header, ties)
    assert ties and header.start_time_s is not None
    start_s, period_s = header.start_time_s, header.line_period_s or 0
    middle_s = period_s * header.lines / 2
    timely = np.abs(reference.times_s - start_s - middle_s) <= MATCH_TIME_S + middle_s
    places_m, times_s = reference.places_m[timely], reference.times_s[timely]

    labels, reported = label_events(detections == FIRE)
    lines, columns = np.nonzero(labels)
    fire_m = _places_m(ties, lines, columns)
    located = np.flatnonzero(np.isfinite(fire_m[:, 0]))
    pairs = KDTree(fire_m[located]).sparse_distance_matrix(KDTree(places_m), MATCH_DISTANCE_M, output_type="ndarray")
    ours, theirs = located[pairs["i"]], pairs["j"]
    together = np.abs(start_s + period_s * lines[ours] - times_s[theirs]) <= MATCH_TIME_S
    ours, theirs = ours[together], theirs[together]

    pixel, inside = _nearest_pixels(ties, detections.shape, places_m)
    counted = inside & (np.abs(start_s + period_s * pixel[0] - times_s) <= MATCH_TIME_S)
    counted[theirs] = True
    event = np.full(len(places_m), -1)
    true, event[counted] = _clusters(places_m[counted])
    examined = np.union1d(event[counted & (detections[pixel] != NOT_EXAMINED)], event[theirs])
    correct = len(np.unique(labels[lines[ours], columns[ours]]))
    elsewhere = int(np.count_nonzero(~inside & ~counted))
    other_time = len(timely) - int(np.count_nonzero(counted)) - elsewhere
    return Match(
        Counts(reported, correct, true, len(np.unique(event[theirs]))), other_time, elsewhere, true - len(examined)
    )


def _places_m(ties: Geolocation, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return unit_vectors(*ties.locate(lines, columns)) * EARTH_RADIUS_M


def _nearest_pixels(
    ties: Geolocation, shape: tuple[int, ...], places_m: np.ndarray
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Returns the pixel nearest each point, and whether it lies in the image.

    It takes one Newton step from the nearest of a coarse grid of pixels.
    """
    step = math.ceil(math.sqrt(math.prod(shape) / _COARSE_PIXELS))
    grid = np.mgrid[: shape[0] : step, : shape[1] : step].reshape(2, -1)
    grid_m = _places_m(ties, *grid)
    known = np.isfinite(grid_m[:, 0])
    require(known.any(), "the pass's tie points are all unknown, so it cannot be matched against FIRMS")
    distance_m, nearest = KDTree(grid_m[known]).query(places_m)
    pixel, here_m = grid[:, known][:, nearest], grid_m[known][nearest]
    axes_m = np.nan_to_num(np.stack([_places_m(ties, *(pixel + d[:, None])) - here_m for d in np.eye(2)], -1))
    moved = np.rint(pixel + (np.linalg.pinv(axes_m) @ (places_m - here_m)[..., None])[..., 0].T).astype(int)
    clipped = moved.clip(0, np.array(shape)[:, None] - 1)
    near = distance_m <= step * np.linalg.norm(axes_m, axis=1).sum(1)
    return (clipped[0], clipped[1]), near & (moved == clipped).all(0)


def _clusters(places_m: np.ndarray) -> tuple[int, np.ndarray]:
    first, second = KDTree(places_m).query_pairs(MATCH_DISTANCE_M, output_type="ndarray").T
    return csgraph.connected_components(coo_array((np.ones(len(first)), (first, second)), (len(places_m),) * 2))
