"""Keeps a folder's many small files current."""

from __future__ import annotations

import contextlib
import fnmatch
import os
from collections.abc import Iterable
from pathlib import Path


def replace_files(folder: Path, pattern: str, files: Iterable[tuple[str, bytes]]) -> None:
    """Makes `files`, each a name and its content, the only ones in the folder whose names match `pattern`.

    A file that has not changed is not touched, so a program that watches the folder sees only what is new.
    """
    folder.mkdir(exist_ok=True)
    stale = set(fnmatch.filter(os.listdir(folder), pattern))  # noqa: PTH208
    partial = folder / ".flightsw.partial"
    try:
        for name, content in files:
            if name not in stale or (folder / name).read_bytes() != content:
                partial.write_bytes(content)
                os.replace(partial, f"{folder}/{name}")  # noqa: PTH105 (making a Path takes longer than the write)
            stale.discard(name)
    except OSError as error:
        raise OSError(error.errno, error.strerror, error.filename or str(folder)) from None
    finally:
        partial.unlink(missing_ok=True)
    for name in stale:
        (folder / name).unlink()
    with contextlib.suppress(OSError):
        folder.rmdir()
