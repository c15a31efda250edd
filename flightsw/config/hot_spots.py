"""Standing heat sources, such as flares and steelworks. An alert near one is marked and sent later, never deleted."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from flightsw.base.csv_table import read_table
from flightsw.base.errors import require
from flightsw.geolocation import EARTH_RADIUS_M, degrees, unit_vectors
from flightsw.telecommands import MAX_HOT_SPOTS

DEFAULT_RADIUS_M = 500.0
_COLUMNS = {"latitude": ("lat", "latitude_deg"), "longitude": ("lon", "long", "longitude_deg"), "radius_m": ("radius",)}


def read_hot_spots(path: Path) -> list[tuple[float, float, float]]:
    """Latitude, longitude and radius in metres."""
    return list(_rows(path))


def _rows(path: Path) -> Iterator[tuple[float, float, float]]:
    for number, row in enumerate(read_table(path, _COLUMNS, ("latitude", "longitude"))):
        require(number < MAX_HOT_SPOTS, f"{path} is over the limit of {MAX_HOT_SPOTS:,} hot spots")
        radius_m = row.number("radius_m", 0, 100_000, DEFAULT_RADIUS_M)
        yield row.number("latitude", -90, 90), row.number("longitude", -180, 360), radius_m


class HotSpots:
    def __init__(self, spots: Sequence[Sequence[float]] | np.ndarray = ()) -> None:
        table = np.array(spots, float).reshape(-1, 3)
        self.table = table[np.argsort(table[:, 0], kind="stable")]
        self._vectors = unit_vectors(self.table[:, 0], self.table[:, 1])

    @classmethod
    def read(cls, path: Path) -> HotSpots:
        """Makes no list of the rows, whose scraps would hold 3 MiB of the budget for good."""
        return cls(np.fromiter(itertools.chain.from_iterable(_rows(path)), float))

    def near(self, latitude: np.ndarray, longitude: np.ndarray, pixel_size_m: float) -> np.ndarray:
        """Which positions, in microdegrees, lie within a pixel of a source's radius."""
        found = np.zeros(len(latitude), bool)
        if not len(self.table):
            return found
        latitude, longitude = degrees(latitude), degrees(longitude)
        reach = np.degrees((self.table[:, 2].max() + pixel_size_m) / EARTH_RADIUS_M)
        first, last = np.searchsorted(self.table[:, 0], [latitude - reach, latitude + reach])
        vectors = unit_vectors(latitude, longitude)
        for index in np.flatnonzero(last > first):
            band = slice(first[index], last[index])
            chords, radii = self._vectors[band] - vectors[index], (self.table[band, 2] + pixel_size_m) / EARTH_RADIUS_M
            found[index] = (np.einsum("ij,ij->i", chords, chords) <= radii**2).any()
        return found
