"""What the report's script draws: the map's layers and outlines, and a column for each figure in its two tables."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from flightsw.geolocation import unit_vectors
from ground_tools.decode import GROUND_NAMES
from ground_tools.decode.locator import find_locator
from ground_tools.decode.outlines import trace
from ground_tools.incidents import Incident
from ground_tools.incidents.layers import properties
from ground_tools.incidents.shapes import gathered, perimeters
from ground_tools.incidents.sightings import SPAN_LINKS, link_pixels
from ground_tools.products.chart import Chart
from ground_tools.products.report.details import CELL
from ground_tools.products.report.layers import TILE, Layer, MaskLayer, data_address
from ground_tools.products.report.pictures import CELLS_ACROSS, Pictures
from ground_tools.products.report.terms import LATENCY_PARTS, MARKS, SHADES

#: Positions are interpolated between this many points along each side of the map.
POSITION_POINTS = 33
MAX_CHIPS = 20_000
_PLACES = ("line", "column", "top", "left", "height", "width")
_ALERT_COLUMNS = (
    *("class", "tier", "pixels", "area_ha", "confidence", "latitude", "longitude", "uncertainty_m", "frp_mw"),
    *("latency_s", "unit_delay_s", "contact_wait_s", "link_s"),
)
_INCIDENT_COLUMNS = (
    *("id", "class", "tier", "state", "standing", "confirmed", "passes", "alerts", "area_ha", "growth_ha", "frp_mw"),
    *("latitude", "longitude", "first_seen", "last_seen", "merged_from"),
)


def script_data(
    mapped: Chart, charts: Sequence[Chart], incidents: Sequence[Incident], pictures: Pictures | None
) -> dict[str, Any]:
    """Returns what the report's script draws. The map's own alerts come first, and only they have outlines."""
    charts = [mapped, *(chart for chart in charts if chart is not mapped)]
    survivors = [incident for incident in incidents if not incident.merged_into]
    numbers = {incident.id: number for number, incident in enumerate(survivors)}
    numbers |= {incident.id: numbers[incident.track.survivor().id] for incident in incidents}
    alerts = [alert for chart in charts for alert in chart.alerts]
    members = [numbers[alert["incident"]] for alert in alerts]
    chips = [chip for chart in charts for decoded in chart.passes for chip in decoded.chips][:MAX_CHIPS]
    chip_numbers = {chip.path: number for number, chip in enumerate(chips)}
    described = [properties(incident) for incident in survivors]
    return {
        "lines": mapped.map.lines,
        "width": mapped.map.width,
        "tile": TILE,
        "pixel_size_m": mapped.passes[0].described("pixel_size_m"),
        "positions": _positions(mapped),
        "views": [[name, dataclasses.asdict(layer)] for name, layer in pictures.views.items()] if pictures else [],
        "gate": dataclasses.asdict(pictures.gate) if pictures else None,
        "unexamined": dataclasses.asdict(_shades(mapped)),
        "cell": {"size": CELL, "across": CELLS_ACROSS},
        "details": [dataclasses.asdict(details) for details in pictures.details] if pictures else [],
        "chips": [[data_address(chip.png, "png"), chip.left, chip.top, chip.width, chip.height] for chip in chips],
        "in_chips": _packed(_in_chips(charts)),
        "mapped_chips": len(mapped.passes[0].chips) if len(mapped.passes) == 1 else 0,
        "passes": [chart.name for chart in charts],
        "meanings": MARKS,
        "latency_parts": list(LATENCY_PARTS.items()),
        "alerts": {
            **{name: [alert[name] for alert in alerts] for name in _ALERT_COLUMNS},
            **dict(zip(_PLACES, np.concatenate([chart.places for chart in charts]).T.tolist(), strict=True)),
            "peak_k": [max(alert["peak_mwir_k"] or 0, alert["peak_thermal_k"] or 0) or None for alert in alerts],
            "marks": [marks(alert) for alert in alerts],
            "chip": [chip_numbers.get(alert["chip"]) for alert in alerts],
            "pass": [number for number, chart in enumerate(charts) for _ in chart.alerts],
            "incident": members,
        },
        "outlines": _packed(mapped.outlines),
        "incidents": {name: [each[name] for each in described] for name in _INCIDENT_COLUMNS},
        "perimeters": _packed(_perimeters(mapped, np.array(members[: len(mapped.alerts)], int), len(survivors))),
    }


def marks(alert: dict[str, Any]) -> list[str]:
    own = {
        "unconfirmed": not alert["confirmed"],
        "certain": alert["basis"] == "certain",
        "outvoted": alert.get("mosaic") == "outvoted",
    }
    return [name for name in MARKS if own.get(name) or alert.get(name.replace(" ", "_"))]


def _in_chips(charts: Sequence[Chart]) -> np.ndarray:
    """Returns the outline of each alert's own pixels within its chip, or None."""
    regions = []
    for decoded in (decoded for chart in charts for decoded in chart.passes):
        chips = {chip.path: chip for chip in decoded.chips}
        for alert in decoded.alerts:
            runs = alert.runs[:0]
            if chip := chips.get(alert.chip or ""):
                line, start, length = (alert.runs - (chip.top, chip.left, 0)).T
                start, stop = start.clip(0, chip.width), (start + length).clip(0, chip.width)
                runs = np.column_stack([line, start, stop - start])[(line >= 0) & (line < chip.height) & (stop > start)]
            regions.append(runs)
    return trace(regions)


def _perimeters(chart: Chart, members: np.ndarray, count: int) -> np.ndarray:
    """Returns the perimeter of each incident's fires on this map, or None."""
    fires = np.array([alert["class"] == "fire" for alert in chart.alerts], bool) & ~shapely.is_missing(chart.outlines)
    found, (present, groups) = np.full(count, None, object), np.unique(members[fires], return_inverse=True)
    if len(present):
        span = SPAN_LINKS * link_pixels(chart.passes[0].alerts)
        found[present] = perimeters(gathered(chart.outlines[fires], groups), span)
    return found


def _packed(shapes: np.ndarray) -> dict[str, list[int]]:
    """Returns the steps from corner to corner, with where each ring ends among them and each shape among the rings."""
    if shapely.is_missing(shapes).all():
        return {"steps": [], "rings": [0], "shapes": [0] * (len(shapes) + 1)}
    _, corners, (rings, ends, *multiple) = shapely.to_ragged_array(shapes)
    steps = np.diff(np.rint(corners).astype(np.int64), axis=0, prepend=[[0, 0]])
    return {
        "steps": steps.ravel().tolist(),
        "rings": rings.tolist(),
        "shapes": (ends[multiple[0]] if multiple else ends).tolist(),
    }


def _positions(chart: Chart) -> dict[str, Any] | None:
    """Returns directions from the Earth's centre, on an even grid from one corner of the map to the other."""
    locator = find_locator(chart.crs, chart.transform, chart.ties)
    if not locator:
        return None
    sides = (np.linspace(0, size, POSITION_POINTS) - 0.5 for size in (chart.map.lines, chart.map.width))
    with np.errstate(invalid="ignore"):
        directions = unit_vectors(*locator.locate(*(grid.ravel() for grid in np.meshgrid(*sides, indexing="ij"))))
    known = np.isfinite(directions).all(1).tolist()
    rows = [row if sound else None for row, sound in zip(directions.round(8).tolist(), known, strict=True)]
    return {"across": POSITION_POINTS, "directions": rows}


def _shades(chart: Chart) -> Layer:
    ranks = np.array([[*SHADES].index(name) + 1 if name in SHADES else 0 for name in GROUND_NAMES], np.uint8)
    colours = {rank: shade.colour for rank, shade in enumerate(SHADES.values(), 1)}
    layer = MaskLayer(chart.map.lines, chart.map.width, colours)
    for lines in chart.map.bands(TILE):
        layer.add(chart.map.coded(lines, ranks))
    return layer.finish()
