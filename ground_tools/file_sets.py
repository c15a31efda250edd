"""Keeps a folder's many small files current."""

from __future__ import annotations

import contextlib
import fnmatch
import os
from collections.abc import Iterable
from pathlib import Path

from flightsw.base.files import replacing


def replace_files(folder: Path, pattern: str, files: Iterable[tuple[str, bytes]]) -> None:
    """Makes `files`, each a name and its content, the only ones in the folder whose names match `pattern`.

    A file that has not changed is not touched, so a program that watches the folder sees only what is new.
    """
    folder.mkdir(exist_ok=True)
    stale = set(fnmatch.filter(os.listdir(folder), pattern))  # noqa: PTH208
    for name, content in files:
        path = folder / name
        if name not in stale or path.read_bytes() != content:
            with replacing(path) as partial:
                partial.write_bytes(content)
        stale.discard(name)
    for name in stale:
        (folder / name).unlink()
    with contextlib.suppress(OSError):
        folder.rmdir()
