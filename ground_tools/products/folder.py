"""Fills an output folder with the ground's products, without mixing runs or touching a user's files."""

from __future__ import annotations

import contextlib
import filecmp
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flightsw.base.errors import require
from flightsw.downlink import spool
from flightsw.executive.run_folder import DOWNLINK, GROUND_PRODUCTS, JOURNAL, MARKER, SUMMARY, TRACE, claim_folder
from ground_tools.decode import DecodedPass, Reception, decode_passes, read_reception
from ground_tools.products.chart import Chart
from ground_tools.products.mosaic import is_flight, mosaic
from ground_tools.products.report import Pictures, write_report
from ground_tools.products.writers import write_csv, write_geojson, write_geotiff

GEOJSON, CSV, GEOTIFF, REPORT = "alerts.geojson", "alerts.csv", "detections.tif", "report.html"
#: Holds a folder for each pass, where there are several.
PASSES = "passes"
#: Marks the products as ours in a folder whose downlink is the user's own.
PRODUCTS_MARKER = ".flightsw-products"
_RUN_FILES = (DOWNLINK, SUMMARY, JOURNAL, TRACE, *GROUND_PRODUCTS, *(f"spool/{name}" for name in spool.FILES))


@dataclass(frozen=True)
class ReportInputs:
    """What the report may show beside the downlink's own content."""

    reception: Reception | None = None
    summary: dict[str, Any] | None = None  # summary.json
    pictures: Pictures | None = None
    links: Sequence[tuple[str, str]] = ()  # the name and the relative address of each further report


def decode(downlink: Path | str, out: Path | str, report: bool = True) -> list[DecodedPass]:
    """Writes the products of a downlink. With several passes, `out` maps the last and `out/passes` has each."""
    downlink, out = Path(downlink), Path(out)
    reception = read_reception(downlink)
    passes = decode_passes(reception, str(downlink))
    require(passes, f"{downlink} holds no intact packet of ours; is it a downlink.bin?")
    claim_products(out, downlink)
    write_passes(out, passes, reception, report)
    return passes


def claim_products(out: Path, downlink: Path) -> None:
    if not (out / DOWNLINK).exists() and not (out / PRODUCTS_MARKER).exists():
        claim_folder(out)
        require(not (out / SUMMARY).exists(), f"{out} holds another run; choose another --out")
    elif (out / MARKER).exists():
        same = not (out / DOWNLINK).exists() or filecmp.cmp(out / DOWNLINK, downlink, shallow=False)
        require(same, f"{out} holds another run's downlink; choose another --out")
    elif not (out / PRODUCTS_MARKER).exists():
        for name in GROUND_PRODUCTS:
            require(
                not (out / name).exists(), f"{out / name} is not from an earlier run; move it or choose another --out"
            )
        (out / PRODUCTS_MARKER).touch()


def write_passes(out: Path, passes: Sequence[DecodedPass], reception: Reception, report: bool) -> None:
    flight = mosaic(passes) if is_flight(passes) else None
    charts = [Chart.of_pass(decoded) for decoded in passes]
    if (out / SUMMARY).exists() and (out / MARKER).exists():  # a run's own folder, whose passes are runs too
        links = [
            (path.parent.name, f"{PASSES}/{path.parent.name}/{REPORT}")
            for path in sorted(out.glob(f"{PASSES}/*/{REPORT}"))
        ]
    else:
        links = write_each(out, charts if len(charts) > 1 else [], report)
    alerts = flight.alerts if flight else [alert for chart in charts for alert in chart.alerts]
    write_products(out, flight or charts[-1], alerts, ReportInputs(reception, links=links) if report else None)


def write_each(out: Path, charts: Sequence[Chart], report: bool) -> list[tuple[str, str]]:
    """Gives each chart a folder under `out/passes`, in place of any earlier ones. Returns links to their reports."""
    remove_passes(out)
    links = []
    for chart in charts:
        folder = out / PASSES / f"{chart.passes[0].spacecraft_id}-{chart.passes[0].pass_number}"
        claim_folder(folder)
        write_products(folder, chart, chart.alerts, ReportInputs() if report else None)
        links.append((chart.name, f"{PASSES}/{folder.name}/{REPORT}"))
    return links


def write_products(out: Path, chart: Chart, alerts: Sequence[dict[str, Any]], context: ReportInputs | None) -> None:
    """Writes a chart's products. With no `context` there is no report."""
    write_geojson(out / GEOJSON, alerts)
    write_csv(out / CSV, alerts)
    write_geotiff(out / GEOTIFF, chart)
    if context:
        write_report(out / REPORT, chart, context.reception, context.summary, context.pictures, context.links)
    else:
        (out / REPORT).unlink(missing_ok=True)


def remove_run(folder: Path) -> None:
    """Removes what a run wrote in a folder that it claimed."""
    for name in _RUN_FILES:
        (folder / name).unlink(missing_ok=True)
    _remove_if_empty(folder / "spool")


def remove_passes(out: Path, keep: Collection[Path] = ()) -> None:
    for marker in out.glob(f"{PASSES}/*/{MARKER}"):
        if marker.parent not in keep and not marker.parent.is_symlink():
            remove_passes(marker.parent)
            remove_run(marker.parent)
            marker.unlink()
            _remove_if_empty(marker.parent)
            _remove_if_empty(out / PASSES)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
