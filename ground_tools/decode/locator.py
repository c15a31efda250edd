"""Where a map lies on Earth: from its pixels to latitude and longitude, and back."""

from __future__ import annotations

import functools
from typing import Protocol

import numpy as np
from pyproj import Transformer
from pyproj.exceptions import ProjError

from flightsw.geolocation import degrees, latitude_longitude_deg, unit_vectors

_NEWTON_STEPS = 6


class Locator(Protocol):
    """A whole line and column is a pixel's centre. What cannot be placed is not finite."""

    def locate(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns latitudes and longitudes."""

    def pixels(self, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns lines and columns, which may lie outside the map."""


def find_locator(crs: str | None, transform: tuple[float, ...] | None, ties: np.ndarray | None) -> Locator | None:
    """Returns None if neither a projection nor enough control points came down."""
    if crs and transform and (projection := _projection(crs)):
        a, b, _, d, e, _ = transform
        return GridLocator(projection, transform) if 0 < abs(a * e - b * d) < np.inf else None
    grid = None if ties is None else tie_grid(ties)
    return None if grid is None else SwathLocator(grid)


@functools.lru_cache(maxsize=256)
def _projection(crs: str) -> Transformer | None:
    try:
        return Transformer.from_crs(crs, 4326, always_xy=True)
    except (ProjError, UnicodeError):
        return None


class GridLocator:
    def __init__(self, projection: Transformer, transform: tuple[float, ...]) -> None:
        self._projection, self._transform = projection, transform

    @np.errstate(all="ignore")
    def locate(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, c, d, e, f = self._transform
        across, down = columns + 0.5, lines + 0.5
        longitude, latitude = self._project(a * across + b * down + c, d * across + e * down + f, "FORWARD")
        return latitude, longitude

    @np.errstate(all="ignore")
    def pixels(self, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, c, d, e, f = self._transform
        x, y = self._project(longitude, latitude, "INVERSE")
        x, y = x - c, y - f
        if self._in_degrees:  # such a grid may run past 180 degrees
            x = x % 360 if a > 0 else -(-x % 360)
        return (a * y - d * x) / (a * e - b * d) - 0.5, (e * x - b * y) / (a * e - b * d) - 0.5

    @functools.cached_property
    def _in_degrees(self) -> bool:
        source = self._projection.source_crs
        return bool(source and source.is_geographic)

    def _project(self, x: np.ndarray, y: np.ndarray, direction: str) -> tuple[np.ndarray, np.ndarray]:
        if len(x) == 1:  # pyproj would take an array of one for a number
            one, other = self._projection.transform(x[0], y[0], direction=direction)
            return np.array([one]), np.array([other])
        return self._projection.transform(x, y, direction=direction)


class SwathLocator:
    """Interpolates control points as directions from the Earth's centre, so no meridian or pole is a special case."""

    def __init__(self, grid: np.ndarray) -> None:
        self._grid = grid
        self._directions = unit_vectors(degrees(grid["latitude"]), degrees(grid["longitude"]))

    def locate(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return latitude_longitude_deg(self._direction(lines, columns))

    @np.errstate(all="ignore")
    def pixels(self, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solves for each position by Newton's method, from the nearest of some control points."""
        wanted, some = unit_vectors(latitude, longitude), np.s_[::3, ::3]
        nearest = self._grid[some].ravel()[(wanted @ self._directions[some].reshape(-1, 3).T).argmax(1)]
        lines, columns = nearest["line"].astype(float), nearest["column"].astype(float)
        for _ in range(_NEWTON_STEPS):
            here = self._direction(lines, columns)
            down, across = self._direction(lines + 0.1, columns) - here, self._direction(lines, columns + 0.1) - here
            scale = 0.1 / (np.cross(down, across) * wanted).sum(1)
            down_by = (np.cross(across, here) * wanted).sum(1) * scale
            across_by = (np.cross(here, down) * wanted).sum(1) * scale
            lines, columns = np.nan_to_num(lines + down_by), np.nan_to_num(columns + across_by)
        solved = (np.hypot(down_by, across_by) < 0.5) & ((here * wanted).sum(1) > 0)
        return np.where(solved, lines, np.nan), np.where(solved, columns, np.nan)

    def _direction(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Interpolates linearly along the track, and by a cubic across it, since a scan widens towards its ends."""
        rows, row_weights = _lagrange(self._grid["line"][:, 0], lines, 2)
        cells, cell_weights = _lagrange(self._grid["column"][0], columns, 4)
        around = self._directions[rows[:, :, None], cells[:, None, :]]
        return np.einsum("ni,nj,nijk->nk", row_weights, cell_weights, around)


def _lagrange(marks: np.ndarray, positions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of the `count` marks round each position, and their weights in a polynomial through them."""
    marks, count = marks.astype(float), min(count, len(marks))
    index = np.clip(np.searchsorted(marks, positions) - count // 2, 0, len(marks) - count)[:, None] + np.arange(count)
    near, weights = marks[index], np.ones(index.shape)
    for one in range(count):
        for other in set(range(count)) - {one}:
            weights[:, one] *= (positions - near[:, other]) / (near[:, one] - near[:, other])
    return index, weights


def tie_grid(ties: np.ndarray) -> np.ndarray | None:
    """Returns the rows of control points that came whole, if there are two or more."""
    ties = ties[np.unique(ties[["line", "column"]], return_index=True)[1]]
    columns = len(np.unique(ties["column"]))
    rows, counts = np.unique(ties["line"], return_counts=True)
    whole = ties[np.isin(ties["line"], rows[counts == columns])]
    return whole.reshape(-1, columns) if columns > 1 and len(whole) > columns else None
