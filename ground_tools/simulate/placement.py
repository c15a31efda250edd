"""Where and when a simulated pass is said to be."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flightsw.geolocation import TiePoints
from ground_tools.ingest.ties import place_grid

_CRS, _CORNER_M = "EPSG:32610", (640_000.0, 4_440_000.0)  # the northern Sierra Nevada, though the land is invented
_START_TIME_S = 1_721_068_800.0  # 2024-07-15 18:40 UTC, late morning there


def placed(shape: tuple[int, int], facts: Mapping[str, Any]) -> tuple[dict[str, Any], TiePoints | None]:
    """Returns header fields and tie points that put a simulated pass on the map and the calendar."""
    size_m, night = facts["pixel_size_m"], facts["sun_elevation_deg"] < 0
    placement = place_grid(shape, _CRS, (size_m, 0, _CORNER_M[0], 0, -size_m, _CORNER_M[1]), None)
    start_time_s = _START_TIME_S + night * 11 * 3600
    return {**placement.facts, **facts, "simulated": True, "start_time_s": start_time_s}, placement.ties
