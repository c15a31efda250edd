"""Recognises the files of products that satpy reads, and opens them with it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from flightsw.base.errors import InputError, require
from ground_tools.ingest.product import Found, IngestOptions, Product


class Kind(NamedTuple):
    title: str
    reader: str  # satpy's name for it
    pattern: str  # of its files' names; those with the same groups are one granule


KINDS = (
    Kind("VIIRS Level 1B", "viirs_l1b", r"V(NP|J\d)0[23](?:IMG|MOD)(?:_NRT)?\.(A\d{7}\.\d{4})\..*\.nc"),
    Kind("VIIRS SDR", "viirs_sdr", r"(?:(?:SV[IM]\d\d|G[IM][A-Z]{2}O)[-_])+(npp|j0\d)_(d\d{8}_t\d{7})_.*\.h5"),
    Kind("MODIS Level 1B", "modis_l1b", r"M([OY])D0(?:2[1HQ](?:KM|km)|3)[._](A\d+[._]\d+)[._].*hdf"),
    Kind("Himawari AHI", "ahi_hsd", r"HS_(H0\d_\d{8}_\d{4})_B\d\d_(\w{4})_R\d\d_S\d{4}\.DAT(?:\.bz2)?"),
    Kind("Meteosat SEVIRI", "seviri_l1b_native", r"(MSG\d-SEVI-MSG15-.*)\.nat"),
)
#: By default this reader masks saturated pixels, which are the hottest fires.
_READER_OPTIONS = {"modis_l1b": {"mask_saturated": False}}


def find_granules(files: Sequence[Path]) -> list[Found]:
    granules: dict[tuple[Kind, tuple[str, ...]], list[Path]] = {}
    for kind in KINDS:
        for path in files:
            if match := re.fullmatch(kind.pattern, path.name):
                granules.setdefault((kind, match.groups()), []).append(path)
    return [_found(kind, paths) for (kind, _), paths in granules.items()]


def with_named_reader(path: Path, reader: str) -> Found:
    """Returns the files in a folder, or a file and the rest of its granule, as a product of one of satpy's readers."""
    _require_satpy(f"--reader {reader}")
    from satpy.readers.core.config import configs_for_reader
    from satpy.readers.core.grouping import group_files
    from satpy.readers.core.loading import load_reader

    with satpy_errors(path):
        folder = path if path.is_dir() else path.parent
        beside = sorted(str(file) for file in folder.iterdir() if file.is_file())
        known = list(load_reader(next(configs_for_reader(reader))).filter_selected_filenames(beside))
        groups = [group[reader] for group in group_files(known, reader=reader)] if known else []
    groups = [sorted(map(Path, names)) for names in groups if path.is_dir() or str(folder / path.name) in names]
    require(groups, f"satpy's reader {reader} does not know {'any file in ' * path.is_dir()}{path} by its name")
    require(len(groups) == 1, f"{path} holds {len(groups)} granules; name a file of one, such as {groups[0][0].name}")
    return _found(Kind(f"{reader} data", reader, ""), groups[0])


def _found(kind: Kind, paths: Sequence[Path]) -> Found:
    return Found(tuple(paths), functools.partial(_open, kind, paths))


def _require_satpy(what: str) -> None:
    require(importlib.util.find_spec("satpy"), f"{what} needs satpy; install it with: pip install 'flightsw[satpy]'")


def _open(kind: Kind, paths: Sequence[Path], options: IngestOptions, _: contextlib.ExitStack) -> Product:
    _require_satpy(f"{paths[0].name} is {kind.title}, which")
    import satpy

    with satpy_errors(paths[0]):
        if kind.reader.startswith("fci"):
            add_compression_filters()
        scene = satpy.Scene(
            filenames=[str(path) for path in paths], reader=kind.reader, reader_kwargs=_READER_OPTIONS.get(kind.reader)
        )
    return open_scene(scene, options, paths[0])


def add_compression_filters() -> None:
    """Lets netCDF4 read FCI's compressed files. Importing hdf5plugin is not enough, as netCDF4 has its own HDF5."""
    import hdf5plugin
    from netCDF4 import _netCDF4

    ctypes.CDLL(_netCDF4.__file__).H5PLappend(hdf5plugin.PLUGIN_PATH.encode())


def open_scene(scene: Any, options: IngestOptions, source: Path | None = None) -> Product:
    from ground_tools.ingest.readers.via_satpy.scene import scene_product

    with satpy_errors(source or "the Scene"):
        return scene_product(scene, options, source.stem if source else None)


@contextlib.contextmanager
def satpy_errors(source: Path | str) -> Iterator[None]:
    """Keeps satpy from downloading or logging, and turns whatever its many readers raise into one message."""
    import satpy

    logger = logging.getLogger("satpy")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with satpy.config.set(download_aux=False):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"satpy cannot read {source}: {' '.join(str(error).split())[:300] or repr(error)}") from None
    finally:
        logger.setLevel(level)
