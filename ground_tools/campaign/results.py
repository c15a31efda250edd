"""What a worker does with one job, and the row of the comparison table that comes back."""

# ruff: noqa: UP045 (flightsw.schema knows an optional value only as typing.Optional)
from __future__ import annotations

import contextlib
import csv
import dataclasses
import hashlib
import io
import json
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from backends import BackendError
from flightsw.base.errors import BudgetError, InputError, require
from flightsw.base.files import replacing, write_durably
from flightsw.base.schema import load_json
from flightsw.executive.run_folder import DOWNLINK
from ground_tools.campaign.jobs import FORMAT_VERSION, CampaignRun
from ground_tools.products.folder import REPORT
from ground_tools.replay import replay
from ground_tools.spreadsheet import spreadsheet_text
from ground_tools.text import rounded

RECORD = "campaign-result.json"
REFUSED, FAILED = "refused", "failed"
ORPHAN_WAIT_S = 600
_ONE_AT_A_TIME = threading.Lock()  # the NetCDF and HDF libraries are not thread-safe


@dataclass(frozen=True)
class Row:
    input: str
    profile: str
    status: str  # the run's own; or "refused" for bad input, or "failed"
    exit_status: Optional[int] = None
    fire_alerts: Optional[int] = None
    fire_pixels: Optional[int] = None
    scar_pixels: Optional[int] = None
    examined_fraction: Optional[float] = None
    cloud_fraction: Optional[float] = None
    peak_memory_mib: Optional[float] = None
    downlink_bytes: Optional[int] = None
    downlink_sha256: str = ""
    folder: str = ""  # below the campaign's
    note: str = ""
    likely_alerts: Optional[int] = None  # of the fire alerts; the rest are possible
    unconfirmed_alerts: Optional[int] = None

    @property
    def flown(self) -> bool:
        return self.exit_status is not None


@dataclass(frozen=True)
class _FinishedRun:
    identity: str
    row: Row
    format_version: int = FORMAT_VERSION


def earlier_row(job: CampaignRun, report: bool) -> Row | None:
    """Returns the row of a finished run of this very job, if its folder still holds that run."""
    with contextlib.suppress(InputError, OSError):
        record = load_json(_FinishedRun, job.folder / RECORD, FORMAT_VERSION)
        intact = _sha256(job.folder / DOWNLINK) == record.row.downlink_sha256
        if record.identity == job.identity and intact and (not report or (job.folder / REPORT).exists()):
            return dataclasses.replace(record.row, input=job.name)
    return None


def unflown_row(job: CampaignRun, status: str, cause: object) -> Row:
    return Row(job.name, _profile_name(job, ""), status, note=" ".join(str(cause).split())[:500])


def run_job(job: CampaignRun, report: bool) -> Row:
    try:
        with _ONE_AT_A_TIME, contextlib.redirect_stderr(io.StringIO()):  # so that it draws no progress bars
            (job.folder / RECORD).unlink(missing_ok=True)
            summary = _replay(job, report)
    except (InputError, BudgetError, BackendError) as error:
        return unflown_row(job, REFUSED, error)
    features = json.loads((job.folder / "alerts.geojson").read_bytes())["features"]
    fires = [feature["properties"] for feature in features if feature["properties"]["class"] == "fire"]
    row = Row(
        job.name,
        _profile_name(job, summary["profile"]["name"]),
        summary["status"],
        summary["exit_status"],
        len(fires),
        summary["pixels"]["fire"],
        summary["pixels"]["scar"],
        round(summary["examined_fraction"], 6),
        rounded(summary["cloud_fraction"], 6),
        summary["peak_memory_mib"],
        (job.folder / DOWNLINK).stat().st_size,
        _sha256(job.folder / DOWNLINK),
        "/".join(job.folder.parts[-3:]),
        _note(summary),
        sum(fire["tier"] == "likely" for fire in fires),
        sum(not fire["confirmed"] for fire in fires),
    )
    if summary.get("stopped_by") != "operator":
        write_durably(job.folder / RECORD, json.dumps(dataclasses.asdict(_FinishedRun(job.identity, row))).encode())
    return row


def _note(summary: dict[str, Any]) -> str:
    """Returns whatever keeps a run's counts from being taken at face value."""
    budgets = {"broken": summary["budgets_broken"], "not assessed": summary["budgets_not_assessed"]}
    notes = [
        f"budgets {verdict}: {', '.join(names)}"
        for verdict, names in budgets.items()
        if names and summary["exit_status"]
    ]
    if not summary["examined_fraction"]:
        notes.append("no ground was examined")
    if summary["status"] == "degraded" and not summary["budgets_broken"]:
        notes += summary["notes"]
    return "; ".join(note.removesuffix(".") for note in notes)


def _replay(job: CampaignRun, report: bool) -> dict[str, Any]:
    """Replays the run, waiting first if a lost worker's flight process still holds the folder."""
    require(not job.source.is_file() or job.source.stat().st_size, f"{job.source} is empty")
    deadline_s = time.monotonic() + ORPHAN_WAIT_S
    while True:
        try:
            return replay(job.source, job.folder, job.options, job.ingest_options, report=report)
        except InputError as error:
            if not str(error).endswith("is in use by another run") or time.monotonic() > deadline_s:
                raise
        time.sleep(1)


def _profile_name(job: CampaignRun, default: str) -> str:
    profile = job.options.profile or default
    return profile.name if isinstance(profile, Path) else profile


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_table(path: Path, rows: Sequence[Row]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(field.name for field in dataclasses.fields(Row))
        for row in rows:
            writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in vars(row).values())
