"""Gathers the alerts of one pass that lie close together, and places each such group on Earth."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from flightsw.protocol.packets import AlertFlag
from ground_tools.decode import Alert, DecodedPass
from ground_tools.decode.alerts import merge_pairs
from ground_tools.decode.locator import Locator, SwathLocator
from ground_tools.incidents.planes import POLAR_DEG, Planes, from_polar_plane, on_polar_plane, valid
from ground_tools.incidents.shapes import gathered, metres_per_degree, perimeters, whole_turns
from ground_tools.text import iso_time

#: Outlines are joined across a gap of this many metres, or of this many pixels if that is more.
LINK_M, LINK_PIXELS = 1000.0, 2.0
MAX_LINK_M = 20_000.0
#: A perimeter follows the bays that are wider than this many links.
SPAN_LINKS = 2
MAX_PROBES = 16
_MAX_REACH_DEG = 10
_LONGEST_EDGE_PIXELS = 64
_TIERS = ("likely", "possible")


class Source(NamedTuple):
    """The pass that a sighting came from."""

    spacecraft_id: int
    pass_number: int
    name: str
    start_s: float | None  # POSIX
    simulated: bool
    glint_assessed: bool

    @classmethod
    def of(cls, decoded: DecodedPass) -> Source:
        facts = decoded.name, decoded.acquired_s, bool(decoded.simulated), decoded.glint_assessed
        return cls(decoded.spacecraft_id, decoded.pass_number, *facts)


class Anchor(NamedTuple):
    """A pixel of an alert. However much more of its pass comes down, it stays in one sighting."""

    label: str
    spacecraft_id: int
    pass_number: int
    line: int
    column: int


class Sighting(NamedTuple):
    """Alerts of one class and one pass that lie within a link of each other. Whatever is unknown is None."""

    id: str  # of the incident, if this is its first sighting
    label: str
    source: Source
    alerts: list[int]  # their numbers within the pass
    seen_s: float | None
    tier: str | None
    confirmed: bool
    glint: bool | None  # every alert may be the sun's reflection
    footprint_m2: float | None
    power_mw: float | None
    pixel_m: float
    uncertainty_m: float
    probes: list[tuple[float, float]]  # the latitude and longitude of its largest alerts, the largest first
    shape: shapely.Geometry | None  # a fire's perimeter or a scar's outline
    anchor: Anchor
    pixels: list[tuple[int, int, np.ndarray]]  # each alert's line, column and runs

    def holds(self, line: int, column: int) -> bool:
        return any(
            (line, column) == (its_line, its_column)
            or ((runs[:, 0] == line) & (runs[:, 1] <= column) & (column < runs[:, 1] + runs[:, 2])).any()
            for its_line, its_column, runs in self.pixels
        )

    @property
    def link_m(self) -> float:
        return min(max(LINK_M, LINK_PIXELS * self.pixel_m, 3 * self.uncertainty_m), MAX_LINK_M)


def find_sightings(decoded: DecodedPass) -> list[Sighting]:
    source, sightings = Source.of(decoded), []
    link = link_pixels(decoded.alerts)
    for label in ("fire", "scar"):
        numbers = np.array([number for number, alert in enumerate(decoded.alerts) if alert.label == label], int)
        if not len(numbers):
            continue
        outlines = decoded.outlines[numbers]
        groups = _groups(outlines, link)
        members: list[list[int]] = [[] for _ in range(groups.max() + 1)]
        for number, group in zip(numbers.tolist(), groups.tolist(), strict=True):
            members[group].append(number)
        shapes = gathered(outlines, groups)
        if label == "fire":
            shapes = perimeters(shapes, SPAN_LINKS * link)
        elif unmapped := [not len(decoded.alerts[number].runs) for number in numbers]:
            for group in np.unique(groups[unmapped]).tolist():  # their boxes may overlap
                shapes[group] = shapely.union_all(outlines[groups == group])
        alerts = [sorted((decoded.alerts[n] for n in some), key=lambda alert: -alert.pixels) for some in members]
        placed = _on_earth(decoded, shapes, alerts)
        sightings += [_sighting(source, *each) for each in zip(members, alerts, placed, strict=True)]
    return sightings


def link_pixels(alerts: Iterable[Alert]) -> float:
    """Returns the widest gap that is joined within a pass."""
    sizes = [size_m for alert in alerts if (size_m := _pixel_m(alert))]
    return max(LINK_PIXELS, LINK_M / max(statistics.median(sizes), 1)) if sizes else LINK_PIXELS


def best_tier(tiers: Iterable[str | None]) -> str | None:
    present = set(tiers)
    return next((tier for tier in _TIERS if tier in present), None)


def all_glint(sightings: Iterable[Sighting]) -> bool | None:
    """Returns whether every alert may be glint, or None if none of their passes could tell."""
    marks = {sighting.glint for sighting in sightings}
    return None if marks == {None} else marks == {True}


def total(values: Iterable[float | None]) -> float | None:
    """Returns the sum of the values that are known, or None if none is."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _pixel_m(alert: Alert) -> float:
    return min(math.sqrt((alert.footprint_m2 or 0) / max(alert.pixels, 1)), MAX_LINK_M)


def _position(alert: Alert) -> tuple[float, float] | None:
    if alert.latitude is None or alert.longitude is None or abs(alert.latitude) > 90 or abs(alert.longitude) > 360:
        return None
    return alert.latitude, alert.longitude


def _groups(outlines: np.ndarray, link: float) -> np.ndarray:
    """Returns a number for each outline, shared by those that a chain of gaps of at most `link` joins."""
    reach = shapely.box(*(shapely.bounds(outlines) + np.array([-link, -link, link, link])).T)
    one, other = shapely.STRtree(outlines).query(reach)
    # Each pair is kept once, with the more detailed outline first, since only that one is indexed.
    points, owner = shapely.get_coordinates(outlines, return_index=True)
    detail = np.bincount(owner)
    kept = (detail[one] > detail[other]) | ((detail[one] == detail[other]) & (one < other))
    one, other, corner = one[kept], other[kept], points[np.cumsum(detail) - 1]
    linked = np.hypot(*(corner[one] - corner[other]).T) <= link
    roots = merge_pairs(len(outlines), one[linked], other[linked])
    one, other = (side[roots[one] != roots[other]] for side in (one, other))
    shapely.prepare(outlines)
    linked = shapely.dwithin(outlines[one], outlines[other], link)
    shapely.destroy_prepared(outlines)
    roots = merge_pairs(len(outlines), roots[one[linked]], roots[other[linked]])[roots]
    return np.unique(roots, return_inverse=True)[1]


@np.errstate(invalid="ignore")
def _on_earth(decoded: DecodedPass, shapes: np.ndarray, groups: Sequence[Sequence[Alert]]) -> np.ndarray:
    """Returns the shapes in longitude and latitude, or None for a group whose largest alert has no position."""
    leads = [alerts[0] for alerts in groups]
    anchors = np.array([_position(alert) or (np.nan, np.nan) for alert in leads])[:, ::-1]
    placed, sound = np.full(len(shapes), None, object), np.zeros(len(shapes), bool)
    if locator := decoded.locator:
        coarse = shapely.length(shapes) > _LONGEST_EDGE_PIXELS * shapely.get_num_coordinates(shapes)
        shapes[coarse] = shapely.segmentize(shapes[coarse], _LONGEST_EDGE_PIXELS)
        polar = np.abs(anchors[:, 1]) > POLAR_DEG
        for number in np.flatnonzero(polar).tolist():
            placed[number] = _near_pole(locator, shapes[number], leads[number])
        corners, owner = shapely.get_coordinates(shapes, return_index=True)
        points = np.column_stack(locator.locate(corners[:, 1] - 0.5, corners[:, 0] - 0.5)[::-1])
        if isinstance(locator, SwathLocator):  # an alert's own position is more exact than the control points
            lines, columns = np.array([(alert.line, alert.column) for alert in leads], float).T
            points += (anchors - np.column_stack(locator.locate(lines, columns)[::-1]))[owner]
        points[:, 0] += whole_turns(points[:, 0], anchors[owner, 0])
        near = (np.abs(points - anchors[owner]) <= (180, _MAX_REACH_DEG)).all(1)
        sound = np.bincount(owner, ~near, len(shapes)) == 0
        sound &= ~polar
        placed[sound] = shapely.set_coordinates(shapes[sound], points[sound[owner]])
    for number in np.flatnonzero(shapely.is_missing(placed) & np.isfinite(anchors[:, 0])).tolist():
        placed[number] = _from_positions(groups[number])
    return placed


def _near_pole(locator: Locator, shape: shapely.Geometry, lead: Alert) -> shapely.Geometry | None:
    """Places a shape by way of a plane round the pole, where its edges stay straight."""

    def on_plane(corners: np.ndarray) -> np.ndarray:
        return on_polar_plane(np.column_stack(locator.locate(corners[:, 1] - 0.5, corners[:, 0] - 0.5)[::-1]))

    shift = on_polar_plane(np.array([(lead.longitude, lead.latitude)], float))
    shift -= on_plane(np.array([(lead.column, lead.line)]) + 0.5)
    shape = shapely.segmentize(shape, max(shape.length / 400, 1))
    points = on_plane(shapely.get_coordinates(shape)) + shift * isinstance(locator, SwathLocator)
    if not (np.abs(points) < 2e6).all():
        return None
    placed = from_polar_plane(valid(shapely.set_coordinates(shape, points)), lead.latitude or 0)
    return placed if placed.area else None


def _from_positions(alerts: Sequence[Alert]) -> shapely.Geometry:
    """Returns the hull of a square of each alert's footprint at its position, for a map that cannot be placed."""
    known = [(*position, max(alert.footprint_m2 or 0, 1)) for alert in alerts if (position := _position(alert))]
    latitude, longitude, area_m2 = np.array(known).T
    points = np.column_stack([longitude + whole_turns(longitude, longitude[0]), latitude])
    polar = abs(latitude[0]) > POLAR_DEG
    near = (np.abs(points - points[0]) < (360 if polar else _MAX_REACH_DEG, _MAX_REACH_DEG)).all(1)
    centres = on_polar_plane(points) if polar else points * metres_per_degree(latitude[0])
    half = np.minimum(np.sqrt(area_m2)[:, None] / 2, 1e5)
    hull = shapely.convex_hull(shapely.multipolygons(shapely.box(*np.hstack([centres - half, centres + half])[near].T)))
    return Planes(latitude[:1], longitude[:1]).restore(np.array([hull]))[0]


def _sighting(source: Source, numbers: list[int], alerts: list[Alert], shape: shapely.Geometry | None) -> Sighting:
    lead, first = alerts[0], min(alerts, key=_sending_order)
    return Sighting(
        _id(source, first),
        lead.label,
        source,
        numbers,
        source.start_s if lead.acquired_s is None else lead.acquired_s,
        best_tier(alert.tier for alert in alerts),
        any(alert.confirmed for alert in alerts),
        all(AlertFlag.GLINT in alert.flags for alert in alerts) if source.glint_assessed else None,
        total(alert.footprint_m2 for alert in alerts),
        total(alert.power_mw for alert in alerts),
        _pixel_m(lead),
        min(lead.uncertainty_m or 0, MAX_LINK_M),
        [position for alert in alerts[:MAX_PROBES] if shape is not None and (position := _position(alert))],
        shape,
        Anchor(lead.label, source.spacecraft_id, source.pass_number, first.line, first.column),
        [(alert.line, alert.column, alert.runs) for alert in alerts],
    )


def _sending_order(alert: Alert) -> tuple[bool, int, int]:
    """Sorts alerts as the unit sends them. The first names its sighting."""
    return alert.tier == "possible", alert.top, alert.left


def _id(source: Source, alert: Alert) -> str:
    """Returns a name made of when and where it was seen, or else of its pass and pixel."""
    label, position = ("test-" if source.simulated else "") + alert.label, _position(alert)
    seen = iso_time(alert.acquired_s)
    if seen is None or position is None:
        return f"{label}-{source.spacecraft_id}-{source.pass_number}-{alert.line}-{alert.column}"
    latitude, longitude = position
    when = seen[:16].replace("-", "").replace(":", "") + "Z"
    return f"{label}-{when}-{abs(latitude):.4f}{'NS'[latitude < 0]}-{abs(longitude):.4f}{'EW'[longitude < 0]}"
