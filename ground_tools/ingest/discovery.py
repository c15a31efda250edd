"""Recognises the products in a folder, or the one to which a file belongs."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from flightsw.base.errors import InputError, require
from flightsw.executive.run_folder import MARKER
from ground_tools.ingest.archives import ARCHIVE_NAME, unpack
from ground_tools.ingest.netcdf import open_netcdf
from ground_tools.ingest.product import Found, IngestOptions, Product, Rank, single_file
from ground_tools.ingest.readers.band_files import find_band_files
from ground_tools.ingest.readers.geotiff import (
    claim_geotiff,
    find_geotiffs,
    geotiff_with_named_bands,
)
from ground_tools.ingest.readers.goes import find_goes
from ground_tools.ingest.readers.landsat.finder import claim_landsat, find_landsat
from ground_tools.ingest.readers.master import find_master
from ground_tools.ingest.readers.pass_file import find_passes
from ground_tools.ingest.readers.recording import find_recordings, named_sidecar
from ground_tools.ingest.readers.sentinel2.files import files_below
from ground_tools.ingest.readers.sentinel2.reader import claim_sentinel2, find_sentinel2
from ground_tools.ingest.readers.slstr import find_slstr
from ground_tools.ingest.readers.unsupported import OTHER_PRODUCTS, describe_unsupported
from ground_tools.ingest.readers.via_satpy.files import find_granules, with_named_reader
from ground_tools.ingest.readers.viirs import find_viirs

KNOWN_INPUTS = (
    "a pass, a GeoTIFF, a sidecar, or the bands of Landsat, Sentinel-2, HLS, GOES, SLSTR, VIIRS, MODIS or MASTER"
)


@dataclasses.dataclass(frozen=True)
class Reader:
    """How one kind of input is recognised. Each `Found` that it returns can open itself."""

    #: Returns its products among the files of one folder.
    find: Callable[[Sequence[Path]], list[Found]]
    #: Returns a file that the user named, if that file is read alone whatever lies beside it.
    alone: Callable[[Path, IngestOptions], Found | None] | None = None
    #: Returns the product of a named file, given the files of its folder. By default, `find` decides.
    claim: Callable[[Path, Sequence[Path]], Found | None] | None = None
    #: Returns the files in a folder's subfolders that `find` should see too.
    below: Callable[[Path], list[Path]] = lambda folder: []

    def product_of(self, path: Path, files: Sequence[Path]) -> Found | None:
        if self.claim:
            return self.claim(path, files)
        return next((found for found in self.find(files) if path in found.files), None)


def _find_archives(files: Sequence[Path]) -> list[Found]:
    return [single_file(path, _open_archive) for path in files if ARCHIVE_NAME.fullmatch(path.name)]


#: Every kind of input, in order of its claim to a file.
READERS = (
    Reader(find_recordings, alone=named_sidecar),
    Reader(find_slstr),
    Reader(find_goes),
    Reader(find_viirs),
    Reader(find_granules),
    Reader(find_master),
    Reader(find_band_files),
    Reader(find_sentinel2, claim=claim_sentinel2, below=files_below),
    Reader(find_landsat, claim=claim_landsat),
    Reader(_find_archives, alone=lambda path, _: next(iter(_find_archives([path])), None)),
    Reader(find_geotiffs, alone=geotiff_with_named_bands, claim=claim_geotiff),
    Reader(find_passes, alone=lambda path, _: next(iter(find_passes([path])), None)),
)


def find_one(path: Path, options: IngestOptions) -> Found:
    require(path.exists(), f"{path} does not exist")
    require(path.is_dir() or path.is_file(), f"{path} is not a regular file")
    if options.reader and not ARCHIVE_NAME.fullmatch(path.name):
        return with_named_reader(path, options.reader)
    if path.is_file():
        return _from_file(path, options)
    found = find_below(path)
    if not found:
        unsupported = describe_unsupported([path, *_entries(path)])
        raise InputError(unsupported or f"{path} holds no product; give {KNOWN_INPUTS}.\n{OTHER_PRODUCTS}")
    names = ", ".join(str(item.files[0].relative_to(path)) for item in found[:3]) + ", ..." * (len(found) > 3)
    require(len(found) == 1, f"{path} holds {len(found)} products; name one of them:\n{names}")
    return found[0]


def find_below(folder: Path) -> list[Found]:
    """Returns the products in a folder or, if it has none of its own, in the folders inside it."""
    return find_in(folder)[0] or without_strays([item for inner in subfolders(folder) for item in find_below(inner)])


def without_strays(products: list[Found]) -> list[Found]:
    """Leaves out metadata that seemed to have no images, but belongs to a product in another folder."""
    used = {path.absolute() for found in products if found.rank < Rank.INCOMPLETE for path in found.files}
    return [found for found in products if found.rank < Rank.INCOMPLETE or found.files[0].absolute() not in used]


def find_in(folder: Path) -> tuple[list[Found], list[Found]]:
    """Returns the folder's own products, and then the files beside them that are probably copies, masks or results."""
    files = _files(folder)
    found: list[Found] = []
    for reader in READERS:
        found += reader.find([*files, *reader.below(folder)])
        taken = {path for item in found for path in (*item.files, *item.companions)}
        files = [path for path in files if path not in taken]
    ranks = [[item for item in found if item.rank == rank] for rank in Rank]
    first, *rest = [rank for rank in ranks if rank] or [[]]
    return first, [item for rank in rest for item in rank]


def subfolders(folder: Path) -> list[Path]:
    """Returns the folders inside `folder`, apart from those that hold a run, whose map is a GeoTIFF too."""
    folders = (path for path in _entries(folder) if path.is_dir() and not path.is_symlink())
    return [path for path in folders if not (path / MARKER).exists()]


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _files(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_file() and os.access(path, os.R_OK)]


def _from_file(path: Path, options: IngestOptions) -> Found:
    for reader in reversed(READERS):  # passes first, since one is known by its content whatever its name
        if reader.alone and (found := reader.alone(path, options)):
            return found
    files = _files(path.parent)
    for reader in READERS:
        if found := reader.product_of(path, files):
            return found
    if unsupported := describe_unsupported([path]):
        raise InputError(unsupported)
    if path.suffix == ".nc":
        with contextlib.ExitStack() as stack:
            open_netcdf(path, stack)  # a damaged file gets its own message
    recording = path.suffix.lower() in (".npy", ".raw", ".bin", ".dat")
    hint = "For your own recording, describe it in a sidecar." if recording else OTHER_PRODUCTS
    raise InputError(f"{path} is not supported; give {KNOWN_INPUTS}.\n{hint}")


def _open_archive(path: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    if unsupported := describe_unsupported([path]):
        raise InputError(unsupported)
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
