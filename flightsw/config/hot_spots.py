"""Standing heat sources, such as flares and steelworks. An alert near one is marked and sent later, never deleted."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

import numpy as np

from flightsw.base.csv_table import read_table
from flightsw.base.errors import require
from flightsw.base.packed_table import PackedTable
from flightsw.geolocation import EARTH_RADIUS_M, degrees
from flightsw.telecommands import MAX_HOT_SPOTS

DEFAULT_RADIUS_M = 500.0
_COLUMNS = {"latitude": ("lat", "latitude_deg"), "longitude": ("lon", "long", "longitude_deg"), "radius_m": ("radius",)}


def read_hot_spots(path: Path) -> list[tuple[float, float, float]]:
    """Returns each row's latitude, longitude and radius in metres."""
    return list(_rows(path))


def pack_hot_spots(path: Path) -> PackedTable:
    """Returns the same rows, packed and in order of latitude."""
    return PackedTable(_by_latitude(PackedTable.of(_rows(path)).rows))


def _by_latitude(rows: np.ndarray) -> np.ndarray:
    """Makes no copy of rows that are already in order."""
    in_order = (rows[:-1, 0] <= rows[1:, 0]).all()
    return rows if in_order else rows[np.argsort(rows[:, 0], kind="stable")]


def _rows(path: Path) -> Iterator[tuple[float, float, float]]:
    for number, row in enumerate(read_table(path, _COLUMNS, ("latitude", "longitude"))):
        require(number < MAX_HOT_SPOTS, f"{path} is over the limit of {MAX_HOT_SPOTS:,} hot spots")
        radius_m = row.number("radius_m", 0, 100_000, DEFAULT_RADIUS_M)
        yield row.number("latitude", -90, 90), row.number("longitude", -180, 360), radius_m


class HotSpots:
    def __init__(self, spots: PackedTable | None = None) -> None:
        self.table = _by_latitude(spots.rows) if spots else np.empty((0, 3))

    @classmethod
    def read(cls, path: Path) -> HotSpots:
        return cls(pack_hot_spots(path))

    def near(self, latitude: np.ndarray, longitude: np.ndarray, pixel_size_m: float) -> np.ndarray:
        """Which positions, in microdegrees, lie within a pixel of a source's radius."""
        found = np.zeros(len(latitude), bool)
        if not len(self.table):
            return found
        from flightsw.config.hot_spot_kernel import mark_near  # spares other flights its memory

        latitude, longitude = degrees(latitude), degrees(longitude)
        reach = np.degrees((self.table[:, 2].max() + pixel_size_m) / EARTH_RADIUS_M)
        first, last = np.searchsorted(self.table[:, 0], [latitude - reach, latitude + reach])
        mark_near(self.table, latitude, longitude, first, last, pixel_size_m, EARTH_RADIUS_M, found.view(np.uint8))
        return found
