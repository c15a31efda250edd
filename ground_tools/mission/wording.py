"""The words for a mission's figures, and durations and sizes in the unit that suits them."""

from __future__ import annotations

PARTS = {
    "growth": "growing large enough",
    "overpass": "waiting for an overpass",
    "cloud": "hidden by cloud",
    "processing": "being processed",
    "link": "waiting for a link",
}
LATENCY_PARTS = {
    "queue": "waiting behind earlier passes",
    "processing": "being processed",
    "contact_wait": "waiting for a station",
    "link": "on the link",
}
FATES = {
    "not_imaged": "were not imaged once they had started",
    "too_small": "were too small at every look",
    "cloud": "were hidden by cloud",
    "shed": "lay in ground that the unit shed",
    "not_delivered": "had alerts that never came down",
    "alerted": "were alerted",
}


def percent(share: float | None) -> str:
    """It reads 0% or 100% only if it is so."""
    if share is None:
        return "not assessed"
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def duration(seconds: float | None, otherwise: str = "unknown") -> str:
    if seconds is None:
        return otherwise
    if 0 < seconds < 0.1:
        return f"{seconds:.2g} s"
    if seconds < 120:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def size(mib: float) -> str:
    return f"{mib * 1024:,.0f} KiB" if mib < 1 else f"{mib:,.1f} MiB" if mib < 1024 else f"{mib / 1024:,.1f} GiB"
