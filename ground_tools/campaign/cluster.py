"""Runs jobs on Dask: on worker processes of this machine, or on a scheduler's."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from flightsw.base.errors import InputError, require
from ground_tools.progress import track

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 120
Job = TypeVar("Job")
Result = TypeVar("Result")


def check_cluster(scheduler: str | None, workers: int | None) -> None:
    require(importlib.util.find_spec("distributed"), "running in parallel needs Dask: pip install 'flightsw[campaign]'")
    require(workers is None or (not scheduler and 1 <= workers <= 1024), "--workers is 1 to 1024, with no --scheduler")


@contextlib.contextmanager
def cluster_client(scheduler: str | None, workers: int | None, jobs: int) -> Iterator[Any]:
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
    workers = min(workers or os.cpu_count() or 1, jobs)
    # A Dask port runs whatever it is sent, so these listen on loopback only.
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, silence_logs=logging.CRITICAL, **private) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def run_jobs(
    client: Any, run: Callable[[Job], Result], jobs: Sequence[Job], description: str
) -> Iterator[tuple[Job, Result | Exception]]:
    """Yields each job as it finishes, with its result or with what it raised.

    Dask gives a lost worker's job to another, and gives up on one that has brought down several.
    """
    from distributed import as_completed

    futures = {client.submit(functools.partial(run, job), pure=False): job for job in jobs}
    for future in track(as_completed(futures, loop=client.loop), description, len(futures)):
        job = futures.pop(future)
        try:
            yield job, future.result()
        except Exception as error:  # one job's fault, of any kind, must not end the others
            yield job, error
