"""A model bundle as one file for the uplink: a flat ZIP archive of its manifest and the files that it lists."""

from __future__ import annotations

import os
from pathlib import Path

from flightsw.base.errors import require
from flightsw.base.files import sync_folders
from flightsw.base.hashing import sha256
from flightsw.base.schema import MAX_DOCUMENT_BYTES, build, check_version, parse_json
from flightsw.bundle import FORMAT_VERSION, MANIFEST, Bundle, Manifest
from flightsw.flat_zip import read_directory, read_member


def pack(bundle: Bundle, path: Path) -> None:
    """The same bundle always gives the same bytes, so that an interrupted upload of it can go on."""
    import zipfile  # only the ground packs

    with zipfile.ZipFile(path, "w") as archive:
        for name in (MANIFEST, *sorted(bundle.manifest.sha256)):
            archive.writestr(zipfile.ZipInfo(name), (bundle.folder / name).read_bytes(), zipfile.ZIP_DEFLATED)


def read_manifest(path: Path) -> Manifest:
    with path.open("rb") as file:
        members = read_directory(file)
        require(MANIFEST in members, f"the archive has no {MANIFEST}")
        require(members[MANIFEST].size_bytes <= MAX_DOCUMENT_BYTES, f"{MANIFEST} is over the limit of 1 MiB")
        data = parse_json(b"".join(read_member(file, members[MANIFEST])), MANIFEST)
    require(isinstance(data, dict), f"{MANIFEST} must hold a JSON object")
    check_version(data.get("format_version"), FORMAT_VERSION, MANIFEST)
    return build(Manifest, data, MANIFEST)


def unpacked_bytes(path: Path) -> int:
    with path.open("rb") as file:
        return sum(member.size_bytes for member in read_directory(file).values())


def unpack(path: Path, folder: Path | None) -> Manifest:
    """Checks every file against its hash. With a `folder`, it writes them there."""
    manifest = read_manifest(path)
    with path.open("rb") as file:
        members = read_directory(file)
        for name in (*manifest.sha256, MANIFEST):
            require(name in members, f"{name} is missing from the archive")
            digest = sha256()
            with (folder / name if folder else Path(os.devnull)).open("wb") as copy:
                for part in read_member(file, members[name]):
                    digest.update(part)
                    copy.write(part)
                if folder:
                    copy.flush()
                    os.fsync(copy.fileno())
            require(name == MANIFEST or digest.hexdigest() == manifest.sha256[name], f"{name} fails its SHA-256 hash")
    if folder:
        sync_folders(folder)
    return manifest
