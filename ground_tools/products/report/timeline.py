"""The geometry of the report's timelines, as fractions of each plot. The template draws it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from flightsw.protocol.packets import Level, PassFlag
from ground_tools.decode import DecodedPass

MAX_POINTS = 600
MAX_CONTACTS = 200
_LEVELS = [level.name.lower() for level in Level]
#: Title, unit, the housekeeping fields drawn and quoted, the description's budget, and the flag that it depends on.
_SERIES = (
    ("Backlog", "lines", "backlog_lines", "peak_backlog_lines", "buffer_lines", PassFlag.PACED),
    ("Memory", "MiB", "memory_mib", "peak_memory_mib", "memory_budget_mib", None),
    ("Slowest inference so far", "ms", "peak_inference_ms", "peak_inference_ms", "inference_budget_ms", PassFlag.TIMED),
)
_UNBOUND = {PassFlag.PACED: "not paced: a file waits", PassFlag.TIMED: "timing was not assessed"}


class Plot(NamedTuple):
    title: str
    caption: str
    points: list[tuple[float, float]]  # each holds until the next
    budget: float | None = None
    over: bool = False


class Span(NamedTuple):
    label: str
    start: float
    end: float
    about: str


def duration(seconds: float) -> str:
    if abs(seconds) < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.1f} min" if abs(seconds) < 7200 else f"{seconds / 3600:.1f} h"


def timeline(decoded: DecodedPass) -> dict[str, Any] | None:
    start_s = decoded.start_s
    times = [record["generated_s"] - start_s for record in decoded.housekeeping]
    if not times:
        return None
    busy_s = max(*times, *(event["generated_s"] - start_s for event in decoded.events), 1e-3)
    plots = [_series(decoded, [time / busy_s for time in times], *row) for row in _SERIES]
    changes = sorted(decoded.housekeeping + decoded.events, key=lambda record: record["product_number"])
    levels = [
        ((r["generated_s"] - start_s) / busy_s, _LEVELS.index(r["level"])) for r in changes if r["level"] in _LEVELS
    ]
    highest = max((level for _, level in levels), default=0)
    ladder = _thinned([(x, level / (len(Level) - 1)) for x, level in levels])
    plots.append(Plot("Degradation", f"highest: {_LEVELS[highest].replace('_', ' ')}", ladder, over=highest > 0))

    window_s = decoded.described("window_s")
    contacts = [(c.opened_s - start_s, c.last_receipt_s - start_s, c.packets) for c in decoded.contacts[:MAX_CONTACTS]]
    whole_s = 1.04 * max(busy_s, window_s or 0, *(end for _, end, _ in contacts))
    spans = [Span("On board", 0, busy_s / whole_s, f"acquired and processed in {duration(busy_s)}")]
    for opened, end, count in contacts:
        about = f"opened at {duration(opened)}; {count:,} packets down by {duration(end - opened)} into it"
        spans.append(Span("Contact", max(opened, 0) / whole_s, end / whole_s, about))
    return {
        "plots": plots,
        "ticks": [duration(busy_s * quarter / 4) for quarter in range(5)],
        "spans": spans,
        "window": window_s and (window_s / whole_s, duration(window_s)),
        "long_ticks": [duration(whole_s * quarter / 4) for quarter in range(5)],
    }


def _series(
    decoded: DecodedPass,
    xs: Sequence[float],
    title: str,
    unit: str,
    field: str,
    peak_field: str,
    budget_field: str,
    needs: PassFlag | None,
) -> Plot:
    values = [record[field] or 0 for record in decoded.housekeeping]
    peak, budget = max(record[peak_field] or 0 for record in decoded.housekeeping), decoded.described(budget_field)
    top = 1.12 * max(peak, *values, budget or 0, 1e-9)
    caption = f"peak {peak:,.4g}" + (f" of {budget:,g}" if budget else "") + f" {unit}"
    if needs and decoded.description and needs not in decoded.flags:
        caption = _UNBOUND[needs]
    elif not needs and decoded.description and PassFlag.REAL_CLOCK not in decoded.flags:
        caption = f"planned {caption}"
    elif all(record[peak_field] is None for record in decoded.housekeeping):
        caption = "none was measured"
    points = _thinned([(x, value / top) for x, value in zip(xs, values, strict=True)])
    return Plot(title, caption, points, budget and budget / top, bool(budget and peak > budget))


def _thinned(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Keeps the highest of each group, so that no peak is lost."""
    size = len(points) // MAX_POINTS + 1
    return [max(points[start : start + size], key=lambda point: point[1]) for start in range(0, len(points), size)]
