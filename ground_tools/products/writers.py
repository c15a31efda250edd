"""The files that GIS tools and spreadsheets read: GeoJSON, a FIRMS-style CSV, a GeoTIFF and the chips."""

from __future__ import annotations

import contextlib
import csv
import itertools
import json
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import CRSError, NotGeoreferencedWarning
from rasterio.windows import Window

from flightsw.base.files import replacing
from flightsw.geolocation import degrees
from ground_tools.decode.chips import CHIPS, Chip
from ground_tools.decode.ground_map import NOT_EXAMINED
from ground_tools.file_sets import replace_files
from ground_tools.products.chart import Chart
from ground_tools.spreadsheet import spreadsheet_text

FORMAT_VERSION = 1
GEOJSON, CSV, GEOTIFF = "alerts.geojson", "alerts.csv", "detections.tif"
POLAR_LATITUDE_DEG = 80
_TILE = 512
_COLOURS = {0: (245, 245, 240), 1: (230, 40, 20), 2: (130, 70, 170), 3: (215, 225, 235), NOT_EXAMINED: (150, 150, 150)}
_LEGEND = "0 clear, 1 fire, 2 burn scar, 3 no fire seen (cloud not assessed), 255 not examined"
_FIRMS_COLUMNS = (
    *("latitude", "longitude", "path", "row", "scan", "track", "acq_date", "acq_time", "satellite", "instrument"),
    *("confidence", "bright_ti4", "bright_ti5", "frp", "daynight"),
)
_OWN_COLUMNS = (
    *("class", "pixels", "confirmed", "area_ha", "saturated", "folded", "glint", "standing_source", "line", "column"),
    *("latency_s", "unit_delay_s", "contact_wait_s", "mosaic", "simulated", "pass"),
    *("tier", "basis", "score", "uncertainty_m", "chip", "incident", "may_be_fault"),
)


@contextlib.contextmanager
def alert_files(out: Path) -> Iterator[Callable[[Iterable[dict[str, Any]]], None]]:
    """Yields a function that adds alerts to the GeoJSON and the CSV, which replace any earlier ones at the end.

    The GeoJSON has one feature a line. The CSV has FIRMS's columns, then ours, and what is not measured is blank.
    """
    columns, numbers = _FIRMS_COLUMNS + _OWN_COLUMNS, itertools.count(1)
    with (
        replacing(out / GEOJSON) as partial_geojson,
        replacing(out / CSV) as partial_csv,
        partial_geojson.open("w", encoding="utf-8") as features,
        partial_csv.open("w", encoding="utf-8", newline="") as table,
    ):
        writer = csv.writer(table)

        def add(alerts: Iterable[dict[str, Any]]) -> None:
            for alert in alerts:
                number, cells = next(numbers), map(_with_firms_names(alert).get, columns)
                features.write((",\n" if number > 1 else "\n") + json.dumps(_feature(number, alert), allow_nan=False))
                writer.writerow([spreadsheet_text(cell) if type(cell) is str else cell for cell in cells])

        features.write(f'{{"type": "FeatureCollection", "format_version": {FORMAT_VERSION}, "features": [')
        writer.writerow(columns)
        yield add
        features.write("\n]}\n")


def _feature(number: int, alert: dict[str, Any]) -> dict[str, Any]:
    position = [alert["longitude"], alert["latitude"]]
    geometry = None if None in position else {"type": "Point", "coordinates": position}
    return {"type": "Feature", "id": number, "geometry": geometry, "properties": alert}


def write_chips(out: Path, chips: Iterable[Chip]) -> None:
    """Writes the chips at their paths, in place of any earlier ones."""
    replace_files(out / CHIPS, "chip-*.png", ((Path(chip.path).name, chip.png) for chip in chips))


def _with_firms_names(alert: dict[str, Any]) -> dict[str, Any]:
    time = alert["acquired"] or ""
    size_km = (
        round(math.sqrt(alert["area_ha"] / alert["pixels"]) / 10, 4) if alert["area_ha"] and alert["pixels"] else None
    )
    return alert | {
        "scan": size_km,
        "track": size_km,
        "confidence": _firms_confidence(alert),
        "score": alert["confidence"],
        "acq_date": time[:10],
        "acq_time": time[11:13] + time[14:16],
        "bright_ti4": alert["peak_mwir_k"],
        "bright_ti5": alert["peak_thermal_k"],
        "frp": alert["frp_mw"],
    }


def _firms_confidence(alert: dict[str, Any]) -> str | int | None:
    """Returns FIRMS's word for the alert's tier, or its score if it has no tier. As in FIRMS, high is saturated."""
    if alert["tier"] == "likely":
        return "high" if alert["saturated"] else "nominal"
    return "low" if alert["tier"] else alert["confidence"]


def geotiff(chart: Chart) -> bytes:
    ground = chart.map
    layout = {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "compress": "deflate", "zlevel": 3}
    size = {"width": ground.width, "height": ground.lines, "count": 1, "dtype": "uint8", "nodata": NOT_EXAMINED}
    with rasterio.MemoryFile() as memory, rasterio.Env(GDAL_CACHEMAX=64 << 20), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with memory.open(driver="GTiff", **size, **layout, **_georeferencing(chart)) as file:
            file.write_colormap(1, _COLOURS)
            file.set_band_description(1, _LEGEND)
            file.update_tags(FLIGHTSW_FORMAT_VERSION=FORMAT_VERSION)
            for lines in ground.bands(_TILE):
                file.write(ground.detections(lines), 1, window=Window.from_slices(lines, (0, ground.width)))
        return memory.read()


def _georeferencing(chart: Chart) -> dict[str, Any]:
    if chart.transform:
        try:
            crs = CRS.from_string(chart.crs) if chart.crs else None
        except CRSError:
            crs = None
        return {"crs": crs, "transform": rasterio.Affine(*chart.transform)}
    if chart.ties is None:
        return {}
    crs, x, y = _continuous(degrees(chart.ties["latitude"]), degrees(chart.ties["longitude"]))
    rows = zip(chart.ties["line"] + 0.5, chart.ties["column"] + 0.5, x, y, strict=True)
    return {"crs": crs, "gcps": [GroundControlPoint(*row, id=str(number)) for number, row in enumerate(rows, 1)]}


def _continuous(latitude: np.ndarray, longitude: np.ndarray) -> tuple[CRS, np.ndarray, np.ndarray]:
    """Returns control points with no jump: polar stereographic near a pole, or past 180 east if need be."""
    if POLAR_LATITUDE_DEG < np.abs(latitude).max() <= 90:
        from pyproj import Transformer

        code = 3995 if latitude.mean() > 0 else 3031
        return CRS.from_epsg(code), *Transformer.from_crs(4326, code).transform(latitude, longitude)
    straddles = np.ptp(longitude % 360) + 1 < np.ptp(longitude)
    return CRS.from_epsg(4326), longitude % 360 if straddles else longitude, latitude
