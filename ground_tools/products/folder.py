"""Fills an output folder with the ground's products, without mixing runs or touching a user's files."""

from __future__ import annotations

import contextlib
import filecmp
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from flightsw.base.errors import require
from flightsw.base.files import locked_folder, replacing
from flightsw.executive.run_folder import (
    DOWNLINK,
    GROUND_PRODUCTS,
    JOURNAL,
    MARKER,
    SPOOL,
    SUMMARY,
    TRACE,
    claim_folder,
    clear_spool,
    held_folder,
    remove_ground_products,
)
from ground_tools.decode import DecodedPass, Reception, decode_passes, downlink_of, read_reception
from ground_tools.incidents import Tracker
from ground_tools.incidents import files as incident_files
from ground_tools.incidents.issued import RECORD
from ground_tools.products.chart import Chart
from ground_tools.products.mosaic import is_flight, mosaic
from ground_tools.products.report import ReportInputs, write_report
from ground_tools.products.writers import GEOTIFF, alert_files, geotiff, write_chips
from ground_tools.progress import track

REPORT = "report.html"
#: Holds a folder for each pass, where there are several.
PASSES = "passes"
#: Marks the products as ours in a folder whose downlink is the user's own.
PRODUCTS_MARKER = ".flightsw-products"


def decode(downlink: Path | str, out: Path | str, report: bool = True) -> list[DecodedPass]:
    """Writes the products of a downlink.

    With several passes, `out` has the alerts and incidents of all and the map of the last, and `out/passes` has each.
    """
    downlink, out = downlink_of(Path(downlink)), Path(out)
    reception = read_reception(downlink)
    passes = decode_passes(reception, str(downlink))
    require(passes, f"{downlink} holds no intact packet of ours; is it a downlink.bin?")
    with held_for_products(out, downlink):
        write_passes(out, passes, reception, report)
    return passes


@contextlib.contextmanager
def held_for_products(out: Path, downlink: Path) -> Iterator[None]:
    """Keeps every run out of the folder. It refuses one where the products would mix with others or replace them."""
    beside_own_downlink = not (out / MARKER).exists() and any(
        (out / name).exists() for name in (DOWNLINK, PRODUCTS_MARKER)
    )
    with locked_folder(out, f"{out} is in use by another run") if beside_own_downlink else held_folder(out):
        if not beside_own_downlink:
            if (out / DOWNLINK).exists():
                same = filecmp.cmp(out / DOWNLINK, downlink, shallow=False)
                require(same, f"{out} holds another run's downlink; choose another --out")
            else:
                require(not (out / SUMMARY).exists(), f"{out} holds another run; choose another --out")
        elif not (out / PRODUCTS_MARKER).exists():
            for path in (out / name for name in (*GROUND_PRODUCTS, incident_files.GEOJSON, incident_files.KML)):
                require(not path.exists(), f"{path} is not from an earlier run; move it or choose another --out")
            (out / PRODUCTS_MARKER).touch()
        yield


def write_passes(out: Path, passes: Sequence[DecodedPass], reception: Reception, report: bool) -> None:
    flight = mosaic(passes) if is_flight(passes) else None
    charts = [Chart.of_pass(decoded) for decoded in passes]
    if any(out.glob(f"{PASSES}/*/{SUMMARY}")) and (out / SUMMARY).exists():  # a flight's own folder: its lines are runs
        links = _own_links(out, passes)
    else:
        links = write_each(out, charts if len(charts) > 1 else [], report)
    context = ReportInputs(reception, links=links) if report else None
    write_folder(out, flight or charts[-1], [flight] if flight else charts, context, may_grow=True)


def write_each(out: Path, charts: Sequence[Chart], report: bool) -> list[tuple[DecodedPass, str]]:
    """Gives each chart a folder under `out/passes`, in place of any earlier ones. Returns links to their reports."""
    remove_passes(out)
    links = []
    for chart in track(charts, "Writing each pass", len(charts)) if charts else ():
        folder = out / PASSES / f"{chart.passes[0].spacecraft_id}-{chart.passes[0].pass_number}"
        claim_folder(folder)
        write_folder(folder, chart, [chart], ReportInputs() if report else None)
        links.append((chart.passes[0], f"{PASSES}/{folder.name}/{REPORT}"))
    return links


def _own_links(out: Path, passes: Sequence[DecodedPass]) -> list[tuple[DecodedPass, str]]:
    """Returns links to the reports of a flight's lines, which lie in order under `out/passes`."""
    reports = sorted(out.glob(f"{PASSES}/*/{REPORT}"))
    return [(decoded, f"{PASSES}/{path.parent.name}/{REPORT}") for decoded, path in zip(passes, reports, strict=False)]


def write_folder(
    out: Path, mapped: Chart, charts: Sequence[Chart], context: ReportInputs | None, may_grow: bool = False
) -> None:
    """Writes the alerts, chips and incidents of `charts`, and the map of one of them.

    With no `context` there is no report. The alerts go first, in case the disk fills. If the downlink `may_grow`, the
    folder keeps its record of ids and messages for the next call.
    """
    passes, tracker = [decoded for chart in charts for decoded in chart.passes], Tracker()
    with ThreadPoolExecutor(1) as pool:  # GDAL compresses the map without holding the interpreter
        compressed = pool.submit(geotiff, mapped)
        in_order = sorted(passes, key=lambda each: (each.acquired_s or 0, each.spacecraft_id, each.pass_number))
        joined = {decoded: tracker.add(decoded) for decoded in in_order}
        issued, incidents = incident_files.carry_on(out, tracker.incidents())
        ids = {incident.track.first_id: incident.id for incident in reversed(incidents)}
        alerts = [alert for chart in charts for alert in chart.alerts]
        for alert, incident_id in zip(alerts, (each for decoded in passes for each in joined[decoded]), strict=True):
            alert["incident"] = ids[incident_id]
        with alert_files(out) as add:
            add(alerts)
        write_chips(out, (chip for decoded in passes for chip in decoded.chips))
        incident_files.publish(out, incidents, issued)
        if not may_grow:
            (out / RECORD).unlink()
        with replacing(out / GEOTIFF) as partial:
            partial.write_bytes(compressed.result())
    if context:
        write_report(out / REPORT, mapped, charts, incidents, context)
    else:
        (out / REPORT).unlink(missing_ok=True)


def remove_run(folder: Path) -> None:
    """Removes what a run wrote in a folder that it claimed."""
    remove_ground_products(folder)
    for name in (DOWNLINK, SUMMARY, JOURNAL, TRACE, RECORD):
        (folder / name).unlink(missing_ok=True)
    clear_spool(folder)
    _remove_if_empty(folder / SPOOL)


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
