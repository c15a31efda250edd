"""A pass as an input, which needs no conversion."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from flightsw.passfile import MAGIC, PassReader
from ground_tools.ingest.product import Block, Found, IngestOptions, Product, single_file


def is_pass(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def find_passes(files: Sequence[Path]) -> list[Found]:
    return [single_file(path, _open_pass) for path in files if is_pass(path)]


def _open_pass(path: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    def blocks() -> Iterator[Block]:
        with PassReader.open(path) as reader:
            for first_line, time_us, counts, _ in reader.strips():
                yield Block(first_line, counts, np.full(len(counts), time_us / 1e6))

    with PassReader.open(path) as reader:
        return Product(reader.header, reader.ties, blocks)
