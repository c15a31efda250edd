"""A model bundle as one file for the uplink: a flat ZIP archive of its manifest and the files that it lists."""

from __future__ import annotations

import contextlib
import hashlib
import os
import zipfile
import zlib
from pathlib import Path
from typing import Iterator

from flightsw.base.errors import InputError, require
from flightsw.base.files import sync_folders
from flightsw.base.schema import MAX_DOCUMENT_BYTES, build, check_version, parse_json
from flightsw.bundle import FORMAT_VERSION, MANIFEST, Bundle, Manifest
from flightsw.protocol.reports import Failure, refuse_unless

MAX_UNPACKED_BYTES = 64 << 20
MAX_FILES = 64
_MAX_DIRECTORY_BYTES = 64 << 10
_CHUNK_BYTES = 64 << 10


def pack(bundle: Bundle, path: Path) -> None:
    """The same bundle always gives the same bytes, so that an interrupted upload of it can go on."""
    with zipfile.ZipFile(path, "w") as archive:
        for name in (MANIFEST, *sorted(bundle.manifest.sha256)):
            archive.writestr(zipfile.ZipInfo(name), (bundle.folder / name).read_bytes(), zipfile.ZIP_DEFLATED)


def read_manifest(path: Path) -> Manifest:
    with _opened(path) as archive:
        return _manifest(archive)


def unpacked_bytes(path: Path) -> int:
    with _opened(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def unpack(path: Path, folder: Path | None) -> Manifest:
    """Checks every file against its hash. With a `folder`, it writes them there."""
    with _opened(path) as archive:
        manifest = _manifest(archive)
        for name in (*manifest.sha256, MANIFEST):
            digest = hashlib.sha256()
            with archive.open(name) as member, (folder / name if folder else Path(os.devnull)).open("wb") as file:
                while chunk := member.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    file.write(chunk)
                if folder:
                    file.flush()
                    os.fsync(file.fileno())
            require(name == MANIFEST or digest.hexdigest() == manifest.sha256[name], f"{name} fails its SHA-256 hash")
    if folder:
        sync_folders(folder)
    return manifest


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    _check_directory_size(path)
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            small = len(members) <= MAX_FILES and sum(member.file_size for member in members) <= MAX_UNPACKED_BYTES
            limits = f"a bundle may unpack to {MAX_FILES} files and {MAX_UNPACKED_BYTES >> 20} MiB at most"
            refuse_unless(small, Failure.TOO_LARGE, limits)
            for member in members:
                flat = member.filename == Path(member.filename).name and not member.filename.startswith(".")
                refuse_unless(flat, Failure.BAD_FILE_NAME, f"{member.filename[:80]!r} is not a plain file's name")
                plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) and member.header_offset >= 0
                require(plain, "an archive's files must be stored or deflated")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"it is not a whole archive of a bundle: {error}") from None


def _check_directory_size(path: Path) -> None:
    """zipfile reads an archive's whole list of files into memory, so a long one is refused first."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 42, 0))
        tail = file.read()
    plain_end = tail[-22:].startswith(b"PK\5\6") and not tail.startswith(b"PK\6\7")
    require(plain_end, "it is not a ZIP archive, or it has a comment or 64-bit sizes")
    listed_bytes = int.from_bytes(tail[-10:-6], "little")
    refuse_unless(listed_bytes <= _MAX_DIRECTORY_BYTES, Failure.TOO_LARGE, "the archive lists too many files")


def _manifest(archive: zipfile.ZipFile) -> Manifest:
    require(archive.getinfo(MANIFEST).file_size <= MAX_DOCUMENT_BYTES, f"{MANIFEST} is over the limit of 1 MiB")
    with archive.open(MANIFEST) as member:
        data = parse_json(member.read(MAX_DOCUMENT_BYTES), MANIFEST)
    require(isinstance(data, dict), f"{MANIFEST} must hold a JSON object")
    check_version(data.get("format_version"), FORMAT_VERSION, MANIFEST)
    return build(Manifest, data, MANIFEST)
