"""Regions as shapes in longitude and latitude: read from GeoJSON, and sampled evenly by area."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from flightsw.base.errors import InputError, require
from flightsw.base.schema import parse_json
from flightsw.geolocation import unit_vectors
from ground_tools.mission.scenario import Region

MAX_GEOJSON_MIB = 16
#: Mending an outline takes time for each place where it crosses itself.
MAX_CROSSINGS = 10_000
_SAMPLED_EDGES = 200
_SIMPLIFIED_DEG = 0.005  # about 500 m


def read_outlines(path: Path) -> dict[str, shapely.Geometry]:
    """Returns the area of each feature by its name. Features that share a name are one region."""
    require(path.stat().st_size <= MAX_GEOJSON_MIB << 20, f"{path} is over the limit of {MAX_GEOJSON_MIB} MiB")
    document = parse_json(path.read_bytes(), str(path))
    features = document.get("features", [document]) if isinstance(document, dict) else None
    require(features and isinstance(features, list), f"{path} holds no GeoJSON feature or geometry")
    parts = defaultdict(list)
    for number, feature in enumerate(features or (), 1):
        where = f"{path} feature {number}"
        try:
            geometry = shapely.from_geojson(json.dumps(feature))
        except (shapely.errors.GEOSException, ValueError) as error:
            raise InputError(f"{where} is not valid GeoJSON: {str(error)[:200]}") from None
        parts[_name(feature) or f"{path.stem} {number}"].append(_area_of(geometry, where))
    return {name: shapely.union_all(areas) for name, areas in parts.items()}


def outline(region: Region, name: str) -> shapely.Geometry:
    """Returns the region's shape. Where it crosses the antimeridian, its longitudes may go on past 180."""
    if region.wkt:
        return _area_of(shapely.from_wkt(region.wkt, on_invalid="ignore"), f"imaging.regions.{name}")
    assert region.west is not None and region.east is not None
    width_deg = (region.east - region.west) % 360 or 360
    return shapely.box(region.west, region.south, region.west + width_deg, region.north)


def points_within(shape: shapely.Geometry, draws: np.ndarray) -> np.ndarray:
    """Returns the vertical of a point for each row of three numbers from 0 to 1. Even draws are even by area."""

    def equal_area(degrees: np.ndarray) -> np.ndarray:
        return np.column_stack([degrees[:, 0], np.sin(np.radians(degrees[:, 1]))])

    flat = shapely.make_valid(shapely.transform(shapely.segmentize(shape, 1.0), equal_area), method="structure")
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(flat))
    areas = np.cumsum(shapely.area(triangles))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[np.searchsorted(areas, draws[:, 0] * areas[-1]), :3]
    weights = np.diff(np.sort(draws[:, 1:]), prepend=0, append=1)
    longitude, sine = np.einsum("pc,pcx->xp", weights, corners)
    return unit_vectors(np.degrees(np.arcsin(sine.clip(-1, 1))), longitude)


def _name(feature: dict[str, Any]) -> str:
    properties = feature.get("properties")
    named = {key.lower(): value for key, value in properties.items()} if isinstance(properties, dict) else {}
    return "".join(filter(str.isprintable, " ".join(str(named.get("name") or feature.get("id") or "").split())))


def _area_of(geometry: shapely.Geometry | None, where: str) -> shapely.Geometry:
    no_area = f"{where} has no area; a region is a Polygon or a MultiPolygon"
    require(geometry is not None and not geometry.is_empty, no_area)
    longitude, latitude = np.abs(shapely.get_coordinates(geometry)).max(0)
    require(longitude <= 360 and latitude <= 90, f"{where} must be in degrees, with longitude before latitude")
    tangled = f"{where} crosses itself over {MAX_CROSSINGS:,} times; its points must follow its outline in order"
    require(shapely.is_valid(geometry) or _crossings(geometry) <= MAX_CROSSINGS, tangled)
    parts = shapely.get_parts(shapely.make_valid(shapely.force_2d(geometry), method="structure"))
    area = shapely.union_all(parts[shapely.area(parts) > 0])
    require(area.area > 1e-12, no_area)
    return shapely.simplify(area, _SIMPLIFIED_DEG)


def _crossings(geometry: shapely.Geometry) -> float:
    """Estimates how often the rings cross, from a sample of their edges."""
    polygons = shapely.get_parts(shapely.get_parts(geometry))
    points, rings = shapely.get_coordinates(shapely.get_rings(polygons), return_index=True)
    edges = shapely.linestrings(np.stack([points[:-1], points[1:]], 1)[rings[:-1] == rings[1:]])
    tree, step, crossings = shapely.STRtree(edges), len(edges) // _SAMPLED_EDGES + 1, 0.0
    for edge in edges[::step]:
        crossings += len(tree.query(edge, "crosses")) * step / 2
        if crossings > MAX_CROSSINGS:
            break
    return crossings
