"""Makes the coarsest grid of tie points that is good to a quarter pixel, and says where a map grid lies."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyproj

from flightsw.geolocation import ANGLE_PLANES, EARTH_RADIUS_M, POSITION_PLANES, UNKNOWN, TiePoints, unit_vectors
from ground_tools.ingest.angles import geostationary_view_deg, sun_angles_deg

#: From arrays of lines and columns, which may lie a little outside the image, to latitude and longitude in degrees.
Locator = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
#: From lines, columns, latitude and longitude to angle planes in degrees.
Angles = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Mapping[str, np.ndarray]]

MAX_TIE_BYTES = 1 << 20  # what the flight process can spare
TOLERANCE_PIXELS = 0.25
_AXIS_TOLERANCE_PIXELS = 0.1  # the errors of the two axes add
_PROBES_ALONG, _PROBES_ACROSS = 512, 13


@dataclass(frozen=True)
class Placement:
    """Where a product lies. The default is a product whose position is unknown."""

    ties: TiePoints | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)  # fields of the pass header
    notes: tuple[str, ...] = ()


def place_swath(shape: tuple[int, ...], locate: Locator, angles: Angles | None = None, max_step: int = 64) -> Placement:
    """Returns a swath's placement.

    Refines the step of the worse axis until both are good enough or the grid fills its memory.
    """
    pixel_size_m = _pixel_size_m(shape, locate)
    if pixel_size_m is None:
        return Placement()
    max_ties = MAX_TIE_BYTES // (4 * len(POSITION_PLANES + (ANGLE_PLANES if angles else ())))
    steps = [max(1, min(max_step, size - 1)) for size in shape]
    while _tie_count(shape, steps) > max_ties:
        steps = [2 * step for step in steps]
    while True:
        ties = _sample(shape, steps, locate, None)
        errors = [_error_pixels(shape, ties, locate, axis) for axis in (0, 1)]
        ranks = sorted((0, 1), key=lambda axis: (errors[axis], steps[axis]), reverse=True)
        finer = (
            [step * 3 // 4 if index == axis else step for index, step in enumerate(steps)]
            for axis in ranks
            if errors[axis] > _AXIS_TOLERANCE_PIXELS and steps[axis] > 1
        )
        following = next((trial for trial in finer if _tie_count(shape, trial) <= max_ties), None)
        if following is None:
            break
        steps = following
    notes: tuple[str, ...] = ()
    if sum(errors) > TOLERANCE_PIXELS:
        worst = f"the worst is {sum(errors):.1f} pixels out"
        worst = "beside a gap or the Earth's limb some are unknown" if math.isinf(sum(errors)) else worst
        notes = (f"the tie points that fit in 1 MiB do not give every position to a quarter pixel: {worst}",)
    return Placement(_sample(shape, steps, locate, angles), {"pixel_size_m": pixel_size_m}, notes)


def place_grid(shape: tuple[int, ...], crs: Any, transform: tuple[float, ...], angles: Angles | None) -> Placement:
    """Returns the placement of an image on a map grid. `transform` gives pixel corners, as in a GeoTIFF."""
    crs = pyproj.CRS.from_user_input(crs)
    if not (crs.is_projected or crs.is_geographic):
        return Placement()
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    a, b, c, d, e, f = map(float, transform[:6])

    def locate(lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = columns + 0.5, lines + 0.5
        position = np.array(to_degrees.transform(a * x + b * y + c, d * x + e * y + f))
        longitude, latitude = np.where(np.isfinite(position), position, np.nan)
        return latitude, (longitude + 180) % 360 - 180

    placed = place_swath(shape, locate, angles, max_step=512)
    if placed.ties is None:
        return placed
    code = crs.to_epsg(min_confidence=90)
    facts = {**placed.facts, "crs": f"EPSG:{code}" if code else _proj_string(crs), "transform": (a, b, c, d, e, f)}
    nominal_m = math.sqrt(abs(a * e - b * d))
    if math.isclose(nominal_m, facts["pixel_size_m"], rel_tol=0.04):  # a 30 m grid stays 30 m
        facts["pixel_size_m"] = nominal_m
    return Placement(placed.ties, facts, placed.notes)


def sun_at(start_time_s: float, line_period_s: float = 0.0) -> Angles:
    def angles(lines: np.ndarray, _: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> dict[str, np.ndarray]:
        zenith, azimuth = sun_angles_deg(start_time_s + lines * line_period_s, latitude, longitude)
        return {"sun_zenith": zenith, "sun_azimuth": azimuth}

    return angles


def seen_from_geostationary(longitude_deg: float, height_m: float, sun: Angles) -> Angles:
    """Returns the sun's angles together with the view's, for a satellite that stands over the equator."""

    def angles(lines: np.ndarray, columns: np.ndarray, *position: np.ndarray) -> dict[str, np.ndarray]:
        zenith, azimuth = geostationary_view_deg(longitude_deg, height_m, *position)
        return {**sun(lines, columns, *position), "view_zenith": zenith, "view_azimuth": azimuth}

    return angles


def interpolated(latitude: np.ndarray, longitude: np.ndarray, line_step: int = 1, column_step: int = 1) -> Locator:
    """Returns a function that interpolates between, and beyond, the points of a product's own grid.

    NaN marks a point that is unknown.
    """
    return TiePoints.from_degrees(line_step, column_step, latitude=latitude, longitude=longitude).locate


def interpolated_angles(
    read: Callable[[str], np.ndarray], bodies: Sequence[str], *steps: int, sun: Angles | None = None
) -> Angles:
    """Interpolates a product's own grids of the angles of the "sun" or the "view", which `read` gives by plane name.

    `sun` serves where the product has no grid for it.
    """

    def angles(lines: np.ndarray, columns: np.ndarray, *position: np.ndarray) -> dict[str, np.ndarray]:
        planes = dict(sun(lines, columns, *position)) if sun else {}
        for body in bodies:
            zenith, azimuth = f"{body}_zenith", f"{body}_azimuth"
            elevation, bearing = interpolated(90 - read(zenith), read(azimuth), *steps)(lines, columns)
            planes |= {zenith: 90 - elevation, azimuth: bearing % 360}
        return planes

    return angles


def sun_elevation_deg(ties: TiePoints | None) -> float | None:
    """Returns the sun's median elevation over a product's tie points."""
    zenith = ties.planes.get("sun_zenith") if ties else None
    if zenith is None or (zenith == UNKNOWN).all():
        return None
    return round(90 - 1e-6 * float(np.median(zenith[zenith != UNKNOWN])), 2)


def _proj_string(crs: pyproj.CRS) -> str:
    with warnings.catch_warnings(action="ignore"):  # it warns that PROJ strings hold less than WKT
        return crs.to_proj4().removesuffix(" +type=crs")


def _ties_along(size: int, step: int) -> int:
    return max(2, math.ceil((size - 1) / step) + 1)


def _tie_count(shape: tuple[int, ...], steps: list[int]) -> int:
    return math.prod(map(_ties_along, shape, steps))


def _sample(shape: tuple[int, ...], steps: list[int], locate: Locator, angles: Angles | None) -> TiePoints:
    axes = (step * np.arange(_ties_along(size, step), dtype=float) for size, step in zip(shape, steps, strict=True))
    lines, columns = np.meshgrid(*axes, indexing="ij")
    latitude, longitude = locate(lines, columns)
    planes = angles(lines, columns, latitude, longitude) if angles else {}
    return TiePoints.from_degrees(steps[0], steps[1], latitude=latitude, longitude=longitude, **planes)


def _spread(last: int, count: int) -> np.ndarray:
    return np.unique(np.rint(np.linspace(0, last, count)))


def _spacing(locate: Locator, points: list[np.ndarray], axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each point's direction from the Earth's centre, and the angle to its neighbour along `axis`."""
    here = unit_vectors(*locate(*points))
    beside = [p + np.where(p > 0, -1, 1) * (index == axis) for index, p in enumerate(points)]
    return here, np.linalg.norm(unit_vectors(*locate(*beside)) - here, axis=-1)


def _pixel_size_m(shape: tuple[int, ...], locate: Locator) -> float | None:
    points = list(np.meshgrid(*(_spread(size - 1, _PROBES_ACROSS) for size in shape), indexing="ij"))
    area = _spacing(locate, points, 0)[1] * _spacing(locate, points, 1)[1]
    area = area[area > 0]
    return float(f"{EARTH_RADIUS_M * math.sqrt(np.median(area)):.4g}") if area.size else None


def _error_pixels(shape: tuple[int, ...], ties: TiePoints, locate: Locator, axis: int) -> float:
    """Returns the worst error of interpolating along `axis`; infinite if a known position comes out unknown."""
    step = (ties.line_step, ties.column_step)[1 - axis]
    along = _spread(shape[axis] - 1, _PROBES_ALONG)
    across = step * _spread((shape[1 - axis] - 1) // step, _PROBES_ACROSS)
    points = list(np.meshgrid(*((along, across) if axis == 0 else (across, along)), indexing="ij"))
    true, spacing = _spacing(locate, points, axis)
    known = spacing > 0
    if not known.any():
        return 0.0
    error = np.linalg.norm(unit_vectors(*ties.locate(*points)) - true, axis=-1)[known]
    error /= np.maximum(spacing[known], np.median(spacing[known]) / 2)
    return math.inf if np.isnan(error).any() else float(error.max())
