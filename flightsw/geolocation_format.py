"""How a pass's header stores its tie points or its navigation: a layout in the JSON, and arrays after it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Optional, Tuple

import numpy as np

from flightsw.base.errors import InputError, require
from flightsw.geolocation import FOOTPRINT_PLANE, Geolocation, TiePoints
from flightsw.navigation import COLUMNS, Errors, Navigation


@dataclass(frozen=True)
class TieLayout:
    line_step: int
    column_step: int
    shape: Tuple[int, int]
    planes: Tuple[str, ...]
    accuracy_m: Optional[float] = None


@dataclass(frozen=True)
class NavigationLayout:
    start_time_s: float
    line_period_s: float
    rows: Tuple[int, int, int, int]  # of each table, in the order of navigation.COLUMNS
    ground_height_m: float
    errors: Errors
    streamed: bool = False  # the samples come among the strips, so only `sight` has rows here


def encode_geolocation(ties: Geolocation | None) -> tuple[int, dict[str, Any], bytes]:
    """Returns the earliest version of the pass format that can hold it, its keys of the JSON, and its arrays."""
    if isinstance(ties, Navigation):
        rows: Any = tuple(map(len, ties.tables.values()))
        navigation = NavigationLayout(ties.start_time_s, ties.line_period_s, rows, ties.ground_height_m, ties.errors)
        data = b"".join(table.astype("<f8").tobytes() for table in ties.tables.values())
        stated = {**dataclasses.asdict(navigation), "streamed": True}
        if not ties.streamed:
            del stated["streamed"]
        return 3 if ties.streamed else 2, {"navigation": stated}, data
    if not isinstance(ties, TiePoints):
        return 1, {"ties": None}, b""
    layout = {
        "line_step": ties.line_step,
        "column_step": ties.column_step,
        "shape": ties.shape,
        "planes": [*ties.planes],
    }
    data = b"".join(plane.astype("<i4").tobytes() for plane in ties.planes.values())
    if ties.accuracy_m is None and FOOTPRINT_PLANE not in ties.planes:
        return 1, {"ties": layout}, data
    return 2, {"ties": {**layout, "accuracy_m": ties.accuracy_m}}, data


def decode_geolocation(
    ties: TieLayout | None, navigation: NavigationLayout | None, data: bytes, source: str
) -> Geolocation | None:
    try:
        require(not (ties and navigation), "a pass has tie points or navigation, not both")
        return _tie_points(ties, data) if ties else _navigation(navigation, data) if navigation else None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _tie_points(layout: TieLayout, data: bytes) -> TiePoints:
    rows, columns = layout.shape
    whole = min(rows, columns) > 0 and 0 < len(data) == 4 * rows * columns * len(layout.planes)
    require(whole, "the tie points do not match their stated shape")
    planes = np.frombuffer(data, "<i4").reshape(-1, rows, columns)
    return TiePoints(layout.line_step, layout.column_step, dict(zip(layout.planes, planes)), layout.accuracy_m)


def _navigation(layout: NavigationLayout, data: bytes) -> Navigation:
    sizes = [rows * columns for rows, columns in zip(layout.rows, COLUMNS.values())]
    require(min(sizes) >= 0 and len(data) == 8 * sum(sizes), "the navigation does not match its stated size")
    parts = np.split(np.frombuffer(data, "<f8"), np.cumsum(sizes)[:-1])
    states, attitudes, sight, times_s = (part.reshape(-1, columns) for part, columns in zip(parts, COLUMNS.values()))
    if layout.streamed:
        from flightsw.navigation_stream import StreamedNavigation

        require(len(sight) == sum(layout.rows), "streamed navigation has only `sight` in the header")
        return StreamedNavigation(
            layout.start_time_s, layout.line_period_s, sight, layout.ground_height_m, layout.errors
        )
    return Navigation(
        layout.start_time_s,
        layout.line_period_s,
        states,
        attitudes,
        sight,
        times_s,
        layout.ground_height_m,
        layout.errors,
    )
