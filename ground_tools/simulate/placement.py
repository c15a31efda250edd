"""Where and when a simulated pass is said to be."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from flightsw.geolocation import EARTH_RADIUS_M, TiePoints, latitude_longitude_deg, unit_vectors
from ground_tools.ingest.ties import Placement, place_grid, place_swath

_CRS, _CORNER_M = "EPSG:32610", (640_000.0, 4_440_000.0)  # the northern Sierra Nevada, though the land is invented
_CORNER_DEG = (40.1, -121.4)
_START_TIME_S = 1_721_068_800.0  # 2024-07-15 18:40 UTC, late morning there
#: A pass that is longer or wider than this would leave its map projection, so it is placed as a swath.
_MAX_GRID_M = (4_000_000, 1_000_000)


def placed(shape: tuple[int, int], facts: Mapping[str, Any]) -> tuple[dict[str, Any], TiePoints | None]:
    """Returns header fields and tie points that put a simulated pass on the map and the calendar."""
    size_m, night = facts["pixel_size_m"], facts["sun_elevation_deg"] < 0
    if all(pixels * size_m <= limit_m for pixels, limit_m in zip(shape, _MAX_GRID_M, strict=True)):
        placement = place_grid(shape, _CRS, (size_m, 0, _CORNER_M[0], 0, -size_m, _CORNER_M[1]), None)
    else:
        placement = _southward_swath(shape, size_m)
    start_time_s = _START_TIME_S + night * 11 * 3600
    return {**placement.facts, **facts, "simulated": True, "start_time_s": start_time_s}, placement.ties


def _southward_swath(shape: tuple[int, int], size_m: float) -> Placement:
    """Returns a swath that follows a meridian, round the Earth as often as its length needs."""
    latitude, longitude = _CORNER_DEG
    step = size_m / EARTH_RADIUS_M
    east = unit_vectors(np.array(0.0), np.array(longitude + 90))

    def locate(lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        track = unit_vectors(latitude - np.degrees(lines * step), np.full(np.shape(lines), longitude))
        across = ((columns - shape[1] / 2) * step)[..., None]
        return latitude_longitude_deg(track * np.cos(across) + east * np.sin(across))

    return place_swath(shape, locate, max_step=512)
