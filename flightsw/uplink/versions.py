"""The unit's own copies of the uploads that have been activated. Each lies in a folder named by its hash."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable, Iterator

from flightsw.base.files import remove_tree, sync_folders, write_durably
from flightsw.base.hashing import sha256
from flightsw.uplink import archive
from flightsw.uplink.staging import BUNDLE, require_disk

FOLDER = "versions"


def keep_version(state: Path, staged: Path) -> str:
    """Copies a staged bundle, profile or calibration, and returns its path within the state folder."""
    digest = sha256(staged.name.encode())
    for part in _parts(staged):
        digest.update(part)
    version = Path(FOLDER, digest.hexdigest()[:16])
    if not (state / version).exists():
        partial = state / FOLDER / "partial"
        remove_tree(partial)
        partial.mkdir(parents=True)
        if staged.suffix == BUNDLE:
            require_disk(state, archive.unpacked_bytes(staged))
            archive.unpack(staged, partial)
        else:
            require_disk(state, staged.stat().st_size)
            write_durably(partial / staged.name, _parts(staged))
            sync_folders(partial)
        partial.rename(state / version)
        sync_folders(state / FOLDER, state)
    return str(version if staged.suffix == BUNDLE else version / staged.name)


def _parts(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while part := file.read(64 << 10):
            yield part


def remove_others(state: Path, needed: Iterable[str]) -> None:
    """Removes every version in which none of those paths lies. Each is renamed first, so none is left half deleted."""
    paths = [(state / path).resolve() for path in needed]
    trash = state / FOLDER / "partial"
    remove_tree(trash)
    for version in list((state / FOLDER).glob("*")):
        if not any(version.resolve() in (path, path.parent) for path in paths):
            remove_tree(version.rename(trash))
