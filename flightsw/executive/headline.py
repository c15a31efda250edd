"""A run's summary in a few lines for people."""

from __future__ import annotations

from typing import Any


def describe(summary: dict[str, Any]) -> str:
    broken = ", ".join(summary["budgets_broken"])
    parts = [
        _findings(summary),
        *_undelivered(summary),
        _coverage(summary),
        f"peak {summary['peak_memory_mib']:.1f} MiB",
    ]
    lines = [f"{summary['status']}: {'; '.join(parts)}", *([f"Budgets broken: {broken}."] if broken else ())]
    return "\n".join([*lines, *summary["notes"]])


def _findings(summary: dict[str, Any]) -> str:
    fire, scar = summary["pixels"]["fire"], summary["pixels"]["scar"]
    unconfirmed = summary["alerts"]["unconfirmed_pixels"]
    if not (summary["examined_fraction"] or unconfirmed):
        return "no ground was examined, so fire was not assessed"
    if not scar and (summary["pixels"]["shed"] or summary["pixels"]["failed"]):
        scar = None  # the ground that was not judged may have held every scar
    found = f"{fire:,} fire pixels" if scar is None else f"{fire:,} fire and {scar:,} scar pixels"
    if unconfirmed:
        found = f"{unconfirmed:,} unconfirmed fire pixels; confirmed, {found}"
    return found + ("; scars not assessed" if scar is None else "")


def _undelivered(summary: dict[str, Any]) -> list[str]:
    counts = {fate: summary["alerts"].get(fate) for fate in ("unsent", "dropped")}
    return [f"{count:,} fire alert{'s' * (count > 1)} {fate}" for fate, count in counts.items() if count]


def _coverage(summary: dict[str, Any]) -> str:
    examined = _percent(summary["examined_fraction"])
    if summary["cloud_fraction"] is None:
        return f"{examined} of valid ground examined for fire; cloud not assessed"
    return f"{examined} of valid, cloud-free ground examined; {_percent(summary['cloud_fraction'])} cloud"


def _percent(fraction: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{min(max(fraction, 0.001), 0.999) if 0 < fraction < 1 else fraction:.1%}"
