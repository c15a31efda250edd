"""Runs a campaign's missing and stale jobs on Dask, and writes its table."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flightsw.base.errors import EXIT_BAD_INPUT, EXIT_OK, InputError, require
from flightsw.config.options import RunOptions
from flightsw.executive.run_folder import DOWNLINK
from ground_tools.campaign.jobs import CampaignRun, plan_jobs
from ground_tools.campaign.results import FAILED, Row, earlier_row, run_job, unflown_row, write_table
from ground_tools.decode.status import worst_exit_status
from ground_tools.incidents.archive import track_downlinks
from ground_tools.incidents.files import GEOJSON, KML, check_hot_spots, write_hot_spots, write_incidents
from ground_tools.ingest import IngestOptions
from ground_tools.progress import track

TABLE = "campaign.csv"
MARKER = ".flightsw-campaign"
CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 120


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
    require(importlib.util.find_spec("distributed"), "a campaign needs Dask: pip install 'flightsw[campaign]'")
    require(workers is None or (not scheduler and 1 <= workers <= 1024), "--workers is 1 to 1024, with no --scheduler")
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
        client = waiting and stack.enter_context(_client(scheduler, min(workers or os.cpu_count() or 1, len(waiting))))
        out.mkdir(parents=True, exist_ok=True)
        (out / MARKER).touch()
        stack.callback(lambda: write_table(out / TABLE, [rows[job.folder] for job in jobs if job.folder in rows]))
        for job, row in _run(client, waiting, report) if waiting else ():
            rows[job.folder] = row
    incidents = track_downlinks([job.folder / DOWNLINK for job in jobs if rows[job.folder].flown])
    write_incidents(out, incidents)
    write_hot_spots(out, incidents)
    return Campaign(out / TABLE, tuple(rows[job.folder] for job in jobs), len(jobs) - len(waiting))


@contextlib.contextmanager
def _client(scheduler: str | None, workers: int) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    if scheduler:
        try:
            client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the Dask scheduler {scheduler}: {error}") from None
        with client:
            try:
                client.wait_for_workers(1, WORKER_TIMEOUT_S)
            except TimeoutError:
                raise InputError(f"the Dask scheduler {scheduler} has no workers") from None
            yield client
        return
    # A Dask port runs whatever it is sent, so these listen on loopback only.
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, silence_logs=logging.CRITICAL, **private) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _run(client: Any, jobs: Sequence[CampaignRun], report: bool) -> Iterator[tuple[CampaignRun, Row]]:
    """Yields each run with its row as it finishes.

    Dask gives a lost worker's job to another, and gives up on one that has brought down several.
    """
    from distributed import as_completed

    futures = {client.submit(run_job, job, report, pure=False): job for job in jobs}
    for future in track(as_completed(futures, loop=client.loop), "Replaying", len(futures)):
        job = futures.pop(future)
        try:
            yield job, future.result()
        except Exception as error:  # one job's fault, of any kind, must not end the others
            yield job, unflown_row(job, FAILED, f"{type(error).__name__}: {str(error)[-300:]}")
