"""Recognises the products in a folder, or the one to which a file belongs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from flightsw.base.errors import InputError, require
from flightsw.executive.run_folder import MARKER
from flightsw.passfile import MAGIC, PassReader
from ground_tools.ingest.archives import ARCHIVE_NAME, unpack
from ground_tools.ingest.netcdf import open_netcdf
from ground_tools.ingest.product import Block, Found, IngestOptions, Product
from ground_tools.ingest.rasters import is_tiff, open_raster
from ground_tools.ingest.readers.geotiff import described_roles, open_geotiff
from ground_tools.ingest.readers.goes import find_goes
from ground_tools.ingest.readers.landsat.files import LandsatFiles, find_landsat, product_of
from ground_tools.ingest.readers.landsat.mtl import MTL_NAME
from ground_tools.ingest.readers.landsat.reader import open_landsat
from ground_tools.ingest.readers.master import find_master
from ground_tools.ingest.readers.recording import SIDECAR_SUFFIXES, find_recordings, open_recording
from ground_tools.ingest.readers.slstr import find_slstr
from ground_tools.ingest.readers.viirs import find_viirs

KNOWN_INPUTS = "a pass, a GeoTIFF, a YAML sidecar, or a Landsat, GOES ABI L1b, SLSTR, VIIRS or MASTER product"
#: In order of their claim to a file.
FINDERS = (find_recordings, find_slstr, find_goes, find_viirs, find_master)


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
    names = ", ".join(str(item.files[0].relative_to(path)) for item in found[:3]) + ", ..." * (len(found) > 3)
    require(len(found) == 1, f"{path} holds {len(found)} products; name one of them:\n{names}")
    return found[0]


def find_below(folder: Path) -> list[Found]:
    """The products in a folder or, if it has none of its own, in the folders inside it."""
    return find_in(folder)[0] or [item for inner in subfolders(folder) for item in find_below(inner)]


def find_in(folder: Path) -> tuple[list[Found], list[Found]]:
    """The folder's own products, and then the files beside them that are probably copies, masks or results."""
    files = _files(folder)
    products: list[Found] = []
    for finder in FINDERS:
        products += (found := finder(files))
        files = [path for path in files if not any(path in item.files for item in found)]
    landsat = find_landsat(files)
    products += [_landsat(item) for item in landsat if item.bands]
    files = [path for path in files if not product_of(path, landsat) or not is_tiff(path)]
    passes = [path for path in files if is_pass(path)]
    truths = {f"{path.stem}-truth.tif" for path in passes}  # which `simulate` writes beside a pass
    singles = [_single(path, _open_archive) for path in files if ARCHIVE_NAME.fullmatch(path.name)]
    singles += [_single(path, open_geotiff) for path in files if is_tiff(path) and path.name not in truths]
    singles += [_single(path, _open_pass) for path in passes]
    ranks = [products, singles, [_landsat(item) for item in landsat if not item.bands]]
    first, *rest = [rank for rank in ranks if rank] or [[]]
    return first, [item for rank in rest for item in rank]


def subfolders(folder: Path) -> list[Path]:
    """Without those that hold a run, whose map is a GeoTIFF too."""
    folders = (path for path in _entries(folder) if path.is_dir() and not path.is_symlink())
    return [path for path in folders if not (path / MARKER).exists()]


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _files(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_file() and os.access(path, os.R_OK)]


def _single(path: Path, reader: Callable[[Path, IngestOptions, contextlib.ExitStack], Product]) -> Found:
    return Found((path,), functools.partial(reader, path))


def _landsat(files: LandsatFiles) -> Found:
    return Found(tuple(files.files), functools.partial(open_landsat, files))


def _from_file(path: Path, options: IngestOptions) -> Found:
    if is_pass(path):
        return _single(path, _open_pass)
    if ARCHIVE_NAME.fullmatch(path.name):
        return _single(path, _open_archive)
    if path.suffix.lower() in SIDECAR_SUFFIXES:
        return _single(path, open_recording)
    files = _files(path.parent)
    if is_tiff(path) and options.bands and not (options.bands == ("mwir",) and find_viirs([path])):
        return _single(path, open_geotiff)
    if found := _claimant(path, files):
        return found
    if not (is_tiff(path) and _stands_alone(path)) and (landsat := product_of(path, find_landsat(files))):
        return _landsat(dataclasses.replace(landsat, mtl=path) if MTL_NAME.fullmatch(path.name) else landsat)
    if path.suffix == ".nc":
        with contextlib.ExitStack() as stack:
            open_netcdf(path, stack)  # a damaged file gets its own message
    hint = "; describe a recording in a sidecar" if path.suffix.lower() in (".npy", ".raw", ".bin", ".dat") else ""
    require(is_tiff(path), f"{path} is not {KNOWN_INPUTS}{hint}")
    return _single(path, open_geotiff)


def _claimant(path: Path, files: Sequence[Path]) -> Found | None:
    return next((found for finder in FINDERS for found in finder(files) if path in found.files), None)


def _stands_alone(path: Path) -> bool:
    with contextlib.ExitStack() as stack:
        dataset = open_raster(path, stack)
        return dataset.count > 2 or described_roles(dataset) == ("mwir",)


def _open_archive(path: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    name = ARCHIVE_NAME.sub(r"\g<stem>", path.name).lstrip(".") or "archive"
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flightsw-"))) / name
    folder.mkdir()
    unpack(path, folder)
    try:
        found = find_one(folder, options)
        require(not ARCHIVE_NAME.fullmatch(found.files[0].name), f"{path} holds another archive; unpack it first")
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
