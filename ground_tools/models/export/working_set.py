"""Prints the resident memory, in MiB, that each further worker's copy of a model takes on this host."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import psutil

from backends.runtimes import open_backend

WORKERS = 4


def working_set_mib(backend: str, model: Path, batch: int) -> float:
    workers, resident = [], []
    for _ in range(WORKERS):
        worker = open_backend(backend, model, batch)
        inputs = np.ones((batch, *worker.input.shape), worker.input.dtype)
        workers.append((worker, inputs, worker.run(inputs)))
        resident.append(psutil.Process().memory_info().rss)
    return (resident[-1] - resident[0]) / (WORKERS - 1) / 2**20


if __name__ == "__main__":
    print(working_set_mib(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])))
