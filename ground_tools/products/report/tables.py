"""The rows of the tables below the map: budgets, gate steps, settings and events."""

from __future__ import annotations

import math
import zlib
from typing import Any, NamedTuple

from flightsw.protocol.packets import PassFlag
from ground_tools.decode import DecodedPass
from ground_tools.products.report.terms import NOT_ASSESSED

MAX_EVENTS = 200
#: Each budget's unit, its field in the description and its peak's in housekeeping, for a report with no summary.json.
_IN_PACKETS = {
    "memory": ("MiB", "memory_budget_mib", "peak_memory_mib"),
    "inference_latency": ("ms", "inference_budget_ms", "peak_inference_ms"),
    "line_rate": ("lines of backlog", "buffer_lines", "peak_backlog_lines"),
    "alert_latency": ("s", "alert_budget_s", "peak_alert_latency_s"),
    "processing_window": ("s", "window_s", "processing_s"),
    "energy": ("Wh", "energy_budget_wh", "energy_wh"),
    "watchdog": ("ms", "watchdog_ms", "peak_inference_ms"),
    "spool": ("packets dropped", None, "packets_dropped"),
    "backend": ("calls failed", None, None),
}
_UNSET = ("the profile's", "profile")
_NONE = "\N{EN DASH}"
_PACED = ("line_rate", "alert_latency")
_TIMED = (*_PACED, "inference_latency", "processing_window", "watchdog")


class BudgetRow(NamedTuple):
    name: str
    peak: str
    allowed: str
    overruns: str
    verdict: str


def budget_figures(decoded: DecodedPass, summary: dict[str, Any] | None) -> dict[str, dict[str, Any]]:
    """Returns each budget's unit, peak, limit and overruns."""
    return summary["budgets"] if summary and "budgets" in summary else _budgets_in_packets(decoded)


def budget_rows(decoded: DecodedPass, summary: dict[str, Any] | None) -> list[BudgetRow]:
    """Returns a row for each budget, and for any other cause that the run names as broken."""
    if summary and "budgets" in summary:
        broken, timing = summary["budgets_broken"], summary["timing"]
        paced, real, at_least = timing["paced"], timing["clock"] != "simulated", ""
    elif decoded.description and decoded.summary:
        broken = decoded.budgets_broken
        paced, real, at_least = PassFlag.PACED in decoded.flags, PassFlag.REAL_CLOCK in decoded.flags, "at least "
    else:
        return []
    budgets, rows = budget_figures(decoded, summary), []
    for name in dict.fromkeys([*budgets, *broken]):
        budget = budgets.get(name, {"unit": "", "peak": None, "allowed": None, "overruns": 0})
        overruns = max(budget["overruns"], name in broken)
        if name in broken:
            verdict = "broken"
        elif name in _PACED and not paced:
            verdict = "binds only when paced"
        elif budget["allowed"] is None:
            verdict = "no limit"
        else:
            verdict = NOT_ASSESSED if budget["peak"] is None else "overrun" if overruns else "held"
        basis = "" if real else " planned" if name == "memory" else " simulated" if name in _TIMED else ""
        rows.append(
            BudgetRow(
                ", ".join(filter(None, [name.replace("_", " "), budget["unit"]])),
                _NONE if budget["peak"] is None else figure(budget["peak"]) + basis,
                _NONE if budget["allowed"] is None else figure(budget["allowed"]),
                f"{at_least}{overruns:,}" if overruns else "0" if verdict == "held" else _NONE,
                verdict,
            )
        )
    return rows


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 1 else f"{value:.2g}"


def _budgets_in_packets(decoded: DecodedPass) -> dict[str, dict[str, Any]]:
    records, budgets = [*decoded.housekeeping, decoded.summary or {}], {}
    for name, (unit, allowed_field, peak_field) in _IN_PACKETS.items():
        events = [event for event in decoded.events if (event["event"], event["cause"]) == ("budget_broken", name)]
        overruns = max((event["occurrences"] for event in events), default=0)
        peaks = [record[peak_field] for record in records if peak_field and record.get(peak_field) is not None]
        peak = max(peaks, default=None) if peak_field else overruns
        budgets[name] = {
            "unit": unit,
            "allowed": decoded.described(allowed_field) if allowed_field else 0,
            "peak": None if name in _TIMED and PassFlag.TIMED not in decoded.flags else peak,
            "overruns": overruns,
        }
    return budgets


def gate_rows(tally: dict[str, int]) -> list[tuple[str, int | None, int, float]]:
    """Returns each step's name, its change, the pixels left, and the length of its bar on a log scale."""
    left = tally.get("usable", 0)
    rows: list[tuple[str, int | None, int]] = [("usable pixels", None, left)]
    for name, change in tally.items():
        if name not in ("usable", "candidates"):
            left = max(left + change, 0)
            rows.append((name, change, left))
    rows.append(("candidates", None, tally.get("candidates", 0)))
    return [(*row, min(math.log1p(row[2]) / math.log1p(rows[0][2] or 1), 1)) for row in rows]


def setting_rows(decoded: DecodedPass) -> list[tuple[str, str, str]]:
    """Returns each setting's name, its last value and its origin. One that changed in flight gives its first too."""
    if not decoded.settings_history:
        return []
    first, last = (_flattened(decoded.settings_history[end]) for end in (0, -1))
    return [
        (
            name,
            value if first.get(name) == (value, origin) else f"{value} (at first {first.get(name, _UNSET)[0]})",
            origin,
        )
        for name, (value, origin) in last.items()
    ]


def _flattened(settings: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """Returns the value and the origin of each setting, by name."""
    thresholds, rows = settings.get("thresholds"), {}
    others = {name.replace("_", " "): entry for name, entry in settings.items() if name != "thresholds"}
    for name, entry in (others | (thresholds if isinstance(thresholds, dict) else {})).items():
        if isinstance(entry, dict):
            value = f"{entry['rows']} rows" if "rows" in entry else entry.get("value")
            rows[name] = str(value), str(entry.get("origin", ""))
        else:
            rows[name] = " ".join(map(str, entry)) if isinstance(entry, list) else str(entry), ""
    return rows


def event_rows(decoded: DecodedPass) -> list[dict[str, Any]]:
    """Returns the first events, each with its time into the pass, and with the name of any threshold that it set."""
    names = {zlib.crc32(name.encode(errors="replace")): name for name, _, _ in setting_rows(decoded) if name}
    return [
        event | {"at": event["generated_s"] - decoded.start_s, "parameter": names.get(event["parameter_id"])}
        for event in decoded.events[:MAX_EVENTS]
    ]
