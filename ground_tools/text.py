"""Turns values into the text of the ground's files."""

from __future__ import annotations

import html
import re
from datetime import UTC, datetime, timedelta

_POSIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def iso_time(posix_s: float | None) -> str | None:
    if posix_s is None or not 0 <= posix_s < 1e11:
        return None
    return (_POSIX_EPOCH + timedelta(seconds=posix_s)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 pass" or "1,200 passes"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def xml_text(text: str) -> str:
    """Returns text that stays text in XML. A character that XML cannot hold becomes the replacement character."""
    return html.escape(_NOT_XML.sub("\ufffd", text))
