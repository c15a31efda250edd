"""What a report lacks, and why: a run that stopped, alerts that did not come down, and ground that was not examined."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ground_tools.decode import DecodedPass
from ground_tools.products.report.tables import budget_figures, figure
from ground_tools.products.report.terms import SHADES
from ground_tools.text import counted

Summary = dict[str, Any]  # summary.json
#: Ground that should have been examined. Cloud, fill and the edge of a pass are no fault of the run.
_FAULTY_GROUND = ("unread", "failed", "shed", "lost", "not_received")
_FATES = {
    "unsent": "still on board, unsent",
    "dropped": "dropped on board",
    "lost": "lost on the way down",
    "missing": "not received",  # a downlink alone does not say why
}


class Shortfalls(NamedTuple):
    sentences: list[str]  # the gravest first
    fires: bool  # there may be fire alerts that the report does not have
    scars: bool  # there may be scars that were not judged, or did not come down


def shortfalls(passes: Sequence[DecodedPass], pixels: Counter[str], summary: Summary | None) -> Shortfalls:
    """`pixels` counts the ground of all the passes."""
    runs = {run["pass"]["number"]: run for run in (summary.get("lines", [summary]) if summary else ())}
    received = {decoded.pass_number: decoded for decoded in passes}
    pairs = [(decoded, runs.get(decoded.pass_number)) for decoded in passes]
    fires, scars = Counter[str](), Counter[str]()
    for decoded, run in [*pairs, *((None, run) for number, run in runs.items() if number not in received)]:
        fires.update(_fates("fire", decoded, run))
        scars.update(_fates("scar", decoded, run))
    unknown = sum(not (run or decoded.summary) for decoded, run in pairs)
    packets = sum(_missing_packets(decoded, run) for decoded, run in pairs)
    broken = summary["budgets_broken"] if summary else [name for decoded in passes for name in decoded.budgets_broken]
    whose = "The pass's summary" if len(passes) == 1 else f"The summary of {counted(unknown, 'pass')}"

    sentences = [stop for decoded, run in pairs if (stop := _stop(decoded, run, named=len(passes) > 1))][:3]
    for fate, words in _FATES.items():
        if count := fires[fate]:
            made = f"{count:,} of the unit's {counted(fires['made'], 'fire alert')}"
            sentences.append(f"{made} {'were' if count > 1 else 'was'} {words}.")
    conditions = {
        f"{whose} did not come down, so how it ended and how many alerts it made are not known.": unknown,
        f"{scars['missing']:,} of the unit's {counted(scars['made'], 'scar alert')} did not come down.": scars[
            "missing"
        ],
        f"Budgets broken: {', '.join(dict.fromkeys(broken)).replace('_', ' ')}.": broken,
        **{
            f"{counted(pixels[name], 'pixel')} not examined: {SHADES[name].meaning}.": pixels[name]
            for name in _FAULTY_GROUND
        },
        f"{counted(packets, 'packet')} did not come down.": packets,
    }
    sentences += [sentence for sentence, holds in conditions.items() if holds]
    # Fire goes down first, so with no summary only a gap, or a lack of anything that follows fire, leaves a doubt.
    doubt = any(
        not (run or decoded.summary) and (decoded.missing_packets or decoded.map.pixel_counts()["not_received"])
        for decoded, run in pairs
    )
    unjudged = pixels["failed"] or pixels["shed"]
    return Shortfalls(sentences, fires.total() > fires["made"] or doubt, bool(scars["missing"] or unjudged or doubt))


def _fates(label: str, decoded: DecodedPass | None, run: Summary | None) -> dict[str, int]:
    """Returns how many pieces of alerts the unit made, and what became of those that did not come."""
    counts = run["alerts"] if run else (decoded and decoded.summary) or {}
    made = counts.get(f"{label}_pieces") or 0
    missing = max(made - sum(alert.pieces for alert in (decoded.alerts if decoded else ()) if alert.label == label), 0)
    if not run or label == "scar":
        return {"made": made, "missing": missing}
    unsent = min(counts.get("unsent") or 0, missing)
    dropped = min(counts.get("dropped") or 0, missing - unsent)
    return {"made": made, "unsent": unsent, "dropped": dropped, "lost": missing - unsent - dropped}


def _missing_packets(decoded: DecodedPass, run: Summary | None) -> int:
    """The gaps among the packets that came do not show those that are missing from the end."""
    return max(decoded.missing_packets, (run["packets"]["queued"] + run["packets"]["dropped"]) if run else 0)


def _stop(decoded: DecodedPass, run: Summary | None, named: bool) -> str | None:
    """Says what stopped a run, where, and against what limit."""
    event = next((event for event in decoded.events if event["event"] == "stopped"), None)
    stopped = decoded.summary and decoded.summary["status"] == "stopped"
    cause = run["stopped_by"] if run else event["cause"] if event else "unknown" if stopped else None
    if cause is None:
        return None
    lines, unread = decoded.map.lines, (run["pixels"] if run else decoded.map.pixel_counts())["unread"] or 0
    line = event["line"] if event else lines - unread // decoded.map.width
    where = f"{decoded.name if named else 'The run'} stopped at line {line:,} of {lines:,}"
    if cause in ("operator", "unknown"):
        return f"{where}, {'by command' if cause == 'operator' else 'and the reason did not come down'}."
    budget = budget_figures(decoded, run).get(cause, {})
    own = [*(each for each in decoded.events if each["cause"] == cause), {**budget, "measured": budget.get("peak")}]
    peaks, limits = ([each[name] for each in own if each.get(name) is not None] for name in ("measured", "allowed"))
    why, unit = f"{where}, on its {cause.replace('_', ' ')} budget", budget.get("unit", "")
    if not (peaks and limits):
        return f"{why}."
    peak, limit = (f"{figure(value)} {unit}".strip() for value in (max(peaks), limits[-1]))
    return f"{why}: it reached {peak}, against a limit of {limit}."
