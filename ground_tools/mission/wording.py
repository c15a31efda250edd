"""Durations and sizes in the unit that suits them."""

from __future__ import annotations


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if 0 < seconds < 0.1:
        return f"{seconds:.2g} s"
    if seconds < 120:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def size(mib: float) -> str:
    return f"{mib * 1024:,.0f} KiB" if mib < 1 else f"{mib:,.1f} MiB" if mib < 1024 else f"{mib / 1024:,.1f} GiB"
