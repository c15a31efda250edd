"""Unpacks the files that a reader needs from a tar, tar.gz or zip into a temporary folder.

A TIFF in a plain tar is not copied. Its name links to the archive, and a hidden file beside it gives its span of bytes.
"""

from __future__ import annotations

import gzip
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from flightsw.base.errors import InputError, require
from ground_tools.progress import track

ARCHIVE_NAME = re.compile(r"(?P<stem>.+?)\.(tar|tar\.gz|tgz|zip)$", re.IGNORECASE)
MAX_UNPACKED_BYTES = 16 << 30
MAX_MEMBERS = 10_000
#: The paths of what is never read, which is most of the bytes.
_UNUSED = re.compile(
    r"""(.*/)?(
        L[^/]*_(B[189]|B11|BQA|QA_(?!RADSAT)\w+|ST_(?!B10)\w+|[SV][AZ]A)\.TIF  # Landsat's other bands and images
        | \w+_[abc][no]\.nc  # SLSTR's reflective grids
        | ([^/]*_)?(B0[15679]|B10|AOT|WVP|SCL|TCI|PVI)(_\d+m)?\.jp2  # Sentinel-2's other bands
        | (QI_DATA|AUX_DATA|DATASTRIP|HTML|rep_info)/.*  # and its reports, whose names repeat
        | \.[^/]* |
    )""",
    re.IGNORECASE | re.VERBOSE,
)
#: Some archives tell Sentinel-2's resolutions apart by folder alone.
_BY_RESOLUTION = re.compile(r"R(\d0m)/(B\w\w)\.jp2$")
_CHUNK_BYTES = 1 << 20


class _Member(NamedTuple):
    name: str
    size: int
    content: IO[bytes] | None  # None unless it is a regular file
    offset: int | None = None  # of its bytes, if they lie in the archive as they are


def gdal_path(path: Path) -> str:
    """Returns the path that GDAL must open to read a file, which may be one that `unpack` left in its archive."""
    if path.is_symlink() and _span_file(path).exists():
        offset, size = map(int, _span_file(path).read_text().split())
        return f"/vsisubfile/{offset}_{size},{path.absolute()}"
    return str(path.absolute())


def _span_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.flightsw-span")


def unpack(archive: Path, folder: Path) -> None:
    """Unpacks an archive.

    Only regular files come out, and only under their last names, so nothing lands outside `folder`.
    """
    members = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
    total_bytes = 0
    try:
        for count, (name, size, content, offset) in enumerate(track(members(archive), f"Unpacking {archive.name}")):
            total_bytes += size
            within = total_bytes <= MAX_UNPACKED_BYTES and count < MAX_MEMBERS
            require(within, f"{archive} is over the limit of 16 GiB or {MAX_MEMBERS:,} files")
            used = not _UNUSED.fullmatch(name)
            name = PurePosixPath(_BY_RESOLUTION.sub(r"\2_\1.jp2", name)).name
            if content and used and name:
                require(not (folder / name).exists(), f"{archive} holds two files named {name}; unpack it and name one")
                if offset is not None and size and name.lower().endswith((".tif", ".tiff")):
                    (folder / name).symlink_to(archive.absolute())
                    _span_file(folder / name).write_text(f"{offset} {size}")
                else:
                    with (folder / name).open("wb") as file:
                        shutil.copyfileobj(content, file, _CHUNK_BYTES)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{archive} is truncated or corrupt: {error}") from None


def _tar_members(archive: Path) -> Iterator[_Member]:
    with archive.open("rb") as file:
        compressed = file.peek(2)[:2] == b"\x1f\x8b"  # a browser may unzip a download and keep its name
        stream = gzip.GzipFile(fileobj=file) if compressed else file
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for member in tar:
                offset = None if compressed or member.issparse() else member.offset_data
                yield _Member(member.name, member.size, tar.extractfile(member) if member.isfile() else None, offset)
            # tarfile stops without complaint at a cut or damaged header, and gzip checks its CRC only at the end
            if stream.tell() < tar.offset + tarfile.BLOCKSIZE or any(stream.read(_CHUNK_BYTES)):
                raise EOFError("it has no end mark")


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as file:
        for member in file.infolist():
            with file.open(member) as content:
                yield _Member(member.filename, member.file_size, None if member.is_dir() else content)
