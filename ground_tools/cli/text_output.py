"""Writes a command's one text result, to a file or to standard output."""

from __future__ import annotations

import sys
from pathlib import Path

from flightsw.base.errors import require
from flightsw.base.files import replacing


def write_text(out: Path | None, text: str, signature: str, kind: str) -> None:
    """Writes the text to `out`, or to standard output.

    It replaces only an empty file, or one that begins with `signature` as the command's results do.
    """
    if out is None:
        sys.stdout.buffer.write(text.encode())
        return
    if out.exists():
        with out.open("rb") as file:
            start = file.read(len(signature.encode()))
        require(
            out.is_file() and start in (b"", signature.encode()),
            f"{out} exists and is not {kind}; choose another --out",
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as partial:
        partial.write_text(text, encoding="utf-8")
