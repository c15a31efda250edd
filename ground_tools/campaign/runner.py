"""Runs a campaign's missing and stale jobs on Dask, and writes its table."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from flightsw.base.errors import EXIT_BAD_INPUT, EXIT_OK, require
from flightsw.config.options import RunOptions
from flightsw.executive.run_folder import DOWNLINK
from ground_tools.campaign.cluster import check_cluster, cluster_client, run_jobs
from ground_tools.campaign.jobs import plan_jobs
from ground_tools.campaign.results import FAILED, Row, earlier_row, run_job, unflown_row, write_table
from ground_tools.decode.status import worst_exit_status
from ground_tools.incidents.archive import track_downlinks
from ground_tools.incidents.files import GEOJSON, KML, check_hot_spots, write_hot_spots, write_incidents
from ground_tools.ingest import IngestOptions

TABLE = "campaign.csv"
MARKER = ".flightsw-campaign"


@dataclass(frozen=True)
class Campaign:
    table: Path
    rows: tuple[Row, ...]
    reused: int  # runs that an earlier call had finished

    @property
    def exit_status(self) -> int:
        """2 if a run failed or an input flew under no profile, and otherwise the worst of the runs' own."""
        flown = {row.input for row in self.rows if row.flown}
        if any(row.status == FAILED or row.input not in flown for row in self.rows):
            return EXIT_BAD_INPUT
        return worst_exit_status(row.exit_status or EXIT_OK for row in self.rows)


def campaign(
    inputs: Sequence[Path | str] | Mapping[Path, IngestOptions],
    out: Path | str,
    profiles: Sequence[str] = (),
    options: RunOptions | None = None,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    report: bool = False,
) -> Campaign:
    """Writes a folder for each run, `campaign.csv` and the incidents of all the runs under `out`.

    Called again, it runs only what is missing or stale. Folders among `inputs` are searched for products. With no
    `scheduler` it starts worker processes on this machine, so a script must call it under `if __name__ == "__main__"`.
    """
    out = Path(out)
    check_cluster(scheduler, workers)
    sources = inputs if isinstance(inputs, Mapping) else dict.fromkeys(map(Path, inputs), IngestOptions())
    jobs = plan_jobs(sources, out, profiles, options or RunOptions())
    for name in () if (out / MARKER).exists() else (TABLE, GEOJSON, KML):
        require(
            not (out / name).exists(), f"{out / name} is not from an earlier campaign; move it or choose another --out"
        )
    check_hot_spots(out)
    rows = {job.folder: row for job in jobs if (row := earlier_row(job, report))}
    waiting = [job for job in jobs if job.folder not in rows]
    with contextlib.ExitStack() as stack:
        client = waiting and stack.enter_context(cluster_client(scheduler, workers, len(waiting)))
        out.mkdir(parents=True, exist_ok=True)
        (out / MARKER).touch()
        stack.callback(lambda: write_table(out / TABLE, [rows[job.folder] for job in jobs if job.folder in rows]))
        run = functools.partial(run_job, report=report)
        for job, outcome in run_jobs(client, run, waiting, "Replaying") if waiting else ():
            if isinstance(outcome, Exception):
                outcome = unflown_row(job, FAILED, f"{type(outcome).__name__}: {str(outcome)[-300:]}")
            rows[job.folder] = outcome
    incidents = track_downlinks([job.folder / DOWNLINK for job in jobs if rows[job.folder].flown])
    write_incidents(out, incidents)
    write_hot_spots(out, incidents)
    return Campaign(out / TABLE, tuple(rows[job.folder] for job in jobs), len(jobs) - len(waiting))
