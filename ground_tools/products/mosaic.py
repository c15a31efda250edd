"""Lays the lines of a flight on one latitude-longitude grid, where a cell seen twice needs two detections.

Like every ground product it comes from the downlink alone. A line is placed by its control points, and each fire
is then shifted onto the exact position that its alert gives.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flightsw.geolocation import EARTH_RADIUS_M, degrees
from flightsw.protocol.packets import EXAMINED, Ground
from ground_tools.decode import NOT_RECEIVED, Alert, DecodedPass
from ground_tools.decode.ground_map import GroundMap
from ground_tools.decode.locator import tie_grid
from ground_tools.decode.outlines import trace
from ground_tools.products.chart import Chart, alert_properties

CELL_DEG = 0.00025  # doubled until a cell holds a pixel, and the grid fits
MAX_CELLS = 1 << 26
MAX_SAMPLES = 4  # along each side of a pixel
INSTRUMENT = "MASTER"


def is_flight(passes: Sequence[DecodedPass]) -> bool:
    """Returns whether the passes are lines of one airborne flight.

    A line whose labels were lost is taken to belong with the others.
    """
    known = {(line.labels.get("instrument"), line.labels.get("flight")) for line in passes if line.labels}
    real = not any(line.simulated for line in passes)
    return real and len(passes) > 1 and [instrument for instrument, _ in known] == [INSTRUMENT]


class _Track:
    """The latitude and longitude of any point of a line. Longitudes stay within 180 degrees of `middle`."""

    def __init__(self, line: DecodedPass, ties: np.ndarray, middle: float) -> None:
        from scipy.interpolate import RectBivariateSpline

        self.line, self.middle = line, middle
        self.corners = np.stack([degrees(ties["latitude"]), self.unwrapped(degrees(ties["longitude"]))])
        self._marks = lines, columns = ties["line"][:, 0].astype(float), ties["column"][0].astype(float)
        orders = {"kx": 1, "ky": min(3, len(columns) - 1)}  # a scan widens smoothly towards its ends
        self._splines = [RectBivariateSpline(lines, columns, plane, **orders) for plane in self.corners]

    def unwrapped(self, longitude: np.ndarray | float) -> np.ndarray:
        return (np.asarray(longitude) - self.middle + 180) % 360 - 180 + self.middle

    def locate(self, lines: np.ndarray, columns: np.ndarray, grid: bool = False) -> np.ndarray:
        return np.stack([spline(lines, columns, grid=grid) for spline in self._splines])

    def samples(self, cell_deg: float) -> list[np.ndarray]:
        """Returns offsets within a pixel, along and across the line, close enough together to miss no cell."""
        offsets = []
        for axis, marks in enumerate(self._marks):
            steps = np.hypot(*np.diff(self.corners, axis=axis + 1)).max(1 - axis) / np.diff(marks)
            count = min(math.ceil(1.5 * steps.max() / cell_deg) or 1, MAX_SAMPLES)
            offsets.append((np.arange(count) + 0.5) / count - 0.5)
        return offsets


@dataclass(frozen=True)
class _Grid:
    north: float
    west: float
    cell_deg: float
    shape: tuple[int, int]

    @classmethod
    def around(cls, tracks: Sequence[_Track]) -> _Grid:
        points = np.concatenate([track.corners.reshape(2, -1) for track in tracks], 1)
        size_m = max(track.line.described("pixel_size_m") or 0 for track in tracks)
        cell = CELL_DEG
        while cell < math.degrees(size_m / EARTH_RADIUS_M) or np.prod(np.ptp(points, axis=1) / cell + 10) > MAX_CELLS:
            cell *= 2
        (south, west), (north, east) = np.floor(points.min(1) / cell) - 4, np.ceil(points.max(1) / cell) + 4
        return cls(north * cell, west * cell, cell, (int(north - south), int(east - west)))

    def cells(self, positions: np.ndarray) -> np.ndarray:
        """Returns the cells' indices, in raster order."""
        rows, columns = (self.north - positions[0]) / self.cell_deg, (positions[1] - self.west) / self.cell_deg
        return np.ravel_multi_index((rows.astype(np.intp), columns.astype(np.intp)), self.shape, mode="clip")


def mosaic(lines: Sequence[DecodedPass]) -> Chart | None:
    """Returns the lines on one grid, or None if none can be placed.

    Every line's alerts are kept; `mosaic` says which the other lines outvoted.
    """
    grids = [(line, ties) for line in lines if (ties := tie_grid(line.ties)) is not None]
    if not grids:
        return None
    middle = float(degrees(grids[0][1]["longitude"])[0, 0])
    tracks = {line: _Track(line, ties, middle) for line, ties in grids}
    grid = _Grid.around(list(tracks.values()))
    size = math.prod(grid.shape)
    ground, looks = np.full(size, Ground.FILL, np.uint8), np.zeros(size, np.uint8)
    clear = np.zeros(size, bool)
    votes = {label: np.zeros(size, np.uint8) for label in ("scar", "fire")}
    footprints = {line: list(_footprints(track, grid)) for line, track in tracks.items()}
    for line, track in tracks.items():
        seen = _cover(track, grid, ground, clear)
        for label, tally in votes.items():
            found = zip(line.alerts, footprints[line], strict=True)
            cells = np.concatenate([np.zeros(0, int), *(c for a, c in found if a.label == label and a.confirmed)])
            tally[cells] = np.minimum(tally[cells] + 1, 2)
            seen[cells] = True
        np.minimum(looks + seen, 2, out=looks)
    ground[looks > 0] = Ground.NO_FIRE_SEEN
    ground[clear] = Ground.CLEAR
    for label, tally in votes.items():
        ground[(tally > 0) & (tally >= looks)] = Ground[label.upper()]

    alerts, places, regions = [], [], []
    for line in lines:
        for number, alert in enumerate(alert_properties(line)):
            if line in tracks:
                cells = footprints[line][number]
                kept = (ground[cells] == Ground[alert["class"].upper()]).any()
                alert["mosaic"] = "kept" if kept else "outvoted" if alert["confirmed"] else None
                rows, columns = np.divmod(cells, grid.shape[1])
                places.append((rows[0], columns[0], rows.min(), columns.min(), np.ptp(rows) + 1, np.ptp(columns) + 1))
                rows, columns = np.divmod(np.unique(cells), grid.shape[1])
                regions.append(np.column_stack([rows, columns, np.ones_like(rows)]))
            else:
                places.append((0, 0, 0, 0, 0, 0))
                regions.append(np.zeros((0, 3), int))
            alerts.append(alert)
    return Chart(
        f"Flight {next(iter(tracks)).labels.get('flight', '')}".strip(),
        GroundMap.from_plane(ground.reshape(grid.shape)),
        lines,
        alerts,
        np.array(places, np.int64).reshape(-1, 6),
        trace(regions),
        "EPSG:4326",
        (grid.cell_deg, 0.0, grid.west, 0.0, -grid.cell_deg, grid.north),
    )


def _cover(track: _Track, grid: _Grid, ground: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """Returns the cells that a line examined.

    Where it did not, `ground` gains the reason. `clear` gains the cells where it also ruled out cloud.
    """
    seen, line_map = np.zeros(len(ground), bool), track.line.map
    along, across = track.samples(grid.cell_deg)
    first, last = track.line.ties["line"].min(), track.line.ties["line"].max()
    columns = (np.arange(line_map.width)[:, None] + across).ravel()
    for band in line_map.bands(256):
        lines = (np.arange(band.start, band.stop)[:, None] + along).ravel()
        values = line_map.ground(band).repeat(len(along), 0).repeat(len(across), 1)
        values[(lines < first - 0.5) | (lines > last + 0.5)] = NOT_RECEIVED
        cells, examined = grid.cells(track.locate(lines, columns, grid=True)), np.isin(values, EXAMINED)
        seen[cells[examined]] = True
        clear[cells[examined & (values != Ground.NO_FIRE_SEEN)]] = True
        ground[cells[~examined]] = values[~examined]
    return seen


def _footprints(track: _Track, grid: _Grid) -> Iterator[np.ndarray]:
    """Yields the cells under each alert of a line, starting with that of its own position."""
    along, across = (offsets.ravel() for offsets in np.meshgrid(*track.samples(grid.cell_deg)))
    for alert in track.line.alerts:
        lines, columns = _pixels(alert)
        positions = track.locate(
            np.append(alert.line, lines[:, None] + along), np.append(alert.column, columns[:, None] + across)
        )
        if alert.latitude is not None and alert.longitude is not None:
            positions += np.array([[alert.latitude], [track.unwrapped(alert.longitude)]]) - positions[:, :1]
        yield grid.cells(positions)


def _pixels(alert: Alert) -> tuple[np.ndarray, np.ndarray]:
    line, column, length = alert.runs.T
    return np.repeat(line, length), np.repeat(column - np.cumsum(length) + length, length) + np.arange(length.sum())
