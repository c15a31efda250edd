"""Recognises products by their files' names, and picks the reader for one."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flightsw.errors import InputError
from flightsw.passfile import MAGIC, PassReader
from flightsw.schema import require
from ground_tools.ingest.archives import ARCHIVE_NAME, unpack
from ground_tools.ingest.geotiff import described_roles, open_geotiff
from ground_tools.ingest.landsat import open_landsat
from ground_tools.ingest.landsat_files import find_landsat, product_of
from ground_tools.ingest.mtl import MTL_NAME
from ground_tools.ingest.product import Block, IngestOptions, Product
from ground_tools.ingest.rasters import is_tiff, open_raster

KNOWN_INPUTS = "a pass, a Landsat, GOES, SLSTR, VIIRS or MASTER product, a GeoTIFF or a YAML sidecar"


class Found(NamedTuple):
    path: Path  # names this product and no other
    open: Callable[[IngestOptions, contextlib.ExitStack], Product]


def is_pass(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def find_one(path: Path, options: IngestOptions) -> Found:
    require(path.exists(), f"{path} does not exist")
    if not path.is_dir():
        require(path.is_file(), f"{path} is not a regular file")
        return _from_file(path, options)
    found = find_below(path)
    require(found, f"{path} holds no product; give {KNOWN_INPUTS}")
    names = ", ".join(str(item.path.relative_to(path)) for item in found[:3]) + ", ..." * (len(found) > 3)
    require(len(found) == 1, f"{path} holds {len(found)} products; name one of them:\n{names}")
    return found[0]


def find_below(folder: Path) -> list[Found]:
    """The products in a folder or, if it has none of its own, in the folders inside it."""
    return find_in(folder) or [item for inner in subfolders(folder) for item in find_below(inner)]


def subfolders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir() and not path.is_symlink()]


def find_in(folder: Path) -> list[Found]:
    """Products of several files come first. Lone files count only where there are none: they are often extras."""
    files = [path for path in _entries(folder) if path.is_file()]
    landsat = find_landsat(files)
    found = [Found(item.files[0], _landsat_opener(item, folder)) for item in landsat if item.bands]
    singles = (path for path in files if is_tiff(path) or ARCHIVE_NAME.fullmatch(path.name))
    found = found or [Found(path, functools.partial(_open_single, path)) for path in singles]
    found = found or [Found(path, functools.partial(_open_pass, path)) for path in files if is_pass(path)]
    return found or [Found(item.files[0], _landsat_opener(item, folder)) for item in landsat]


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _landsat_opener(files, folder):
    return functools.partial(open_landsat, files, folder.absolute().name)


def _from_file(path: Path, options: IngestOptions) -> Found:
    if is_pass(path):
        return Found(path, functools.partial(_open_pass, path))
    if ARCHIVE_NAME.fullmatch(path.name) or (is_tiff(path) and (options.bands or _stands_alone(path))):
        return Found(path, functools.partial(_open_single, path))
    files = [file for file in _entries(path.parent) if file.is_file()]
    if landsat := product_of(path, find_landsat(files)):
        if MTL_NAME.fullmatch(path.name):
            landsat = dataclasses.replace(landsat, mtl=path)
        return Found(path, _landsat_opener(landsat, path.parent))
    require(is_tiff(path), f"{path} is not {KNOWN_INPUTS}")
    return Found(path, functools.partial(_open_single, path))


def _stands_alone(path: Path) -> bool:
    with contextlib.ExitStack() as stack:
        dataset = open_raster(path, stack)
        return dataset.count > 2 or described_roles(dataset) == ("mwir",)


def _open_single(path: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    match = ARCHIVE_NAME.fullmatch(path.name)
    if not match:
        return open_geotiff(path, options, stack)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flightsw-"))) / match["stem"]
    folder.mkdir()
    unpack(path, folder)
    try:
        found = find_one(folder, options)
        require(not ARCHIVE_NAME.fullmatch(found.path.name), f"{path} holds another archive; unpack it first")
        return found.open(options, stack)
    except InputError as error:
        raise InputError(str(error).replace(str(folder), str(path))) from None


def _open_pass(path: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    def blocks() -> Iterator[Block]:
        with PassReader.open(path) as reader:
            for first_line, time_us, counts in reader.strips():
                yield Block(first_line, counts, np.full(len(counts), time_us / 1e6))

    with PassReader.open(path) as reader:
        return Product(reader.header, reader.ties, blocks)
