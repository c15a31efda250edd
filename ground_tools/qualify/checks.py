"""Allowed against measured. Only the design load and the soak are judged."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flightsw.base.memory import MIB
from flightsw.config.payload import Payload
from flightsw.maintenance.engine_budget import engine_mib
from ground_tools.qualify.early_stopping import percentile_verdict, samples_needed
from ground_tools.qualify.samples import TIME, VALUE, Flight, pooled

#: From best to worst. Figures from the wrong conditions prove neither a pass nor a failure, so INVALID prevails.
VERDICTS = ("PASS", "INCONCLUSIVE", "FAIL", "INVALID")
INFERENCE_PERCENTILE, ALERT_PERCENTILE = 99, 90
MEMORY_GROWTH_MIB = 2.0
#: A feed may fall behind by this share of a pass, or by this long, whichever is more.
FEED_SLACK, FEED_SLACK_S = 0.02, 0.25
#: A power mode holds a mean, and lets single readings exceed it.
POWER_WINDOW_S = 10.0
#: Memory rises early in every pass, so growth shows only over this many.
GROWTH_PASSES = 3


@dataclass(frozen=True)
class Check:
    name: str
    verdict: str
    detail: str = ""
    allowed: float | None = None
    measured: float | None = None
    unit: str = ""
    sampled: bool = False  # whether it rests on samples that only ground with fire gives
    needs_s: float | None = None  # the soak that would settle it, if it is inconclusive for want of time
    margin_percent: float | None = None  # of a budget, that is left; negative if it is broken


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index, default="INCONCLUSIVE")


def validity(flights: Sequence[Flight], problems: Sequence[dict[str, Any]], on_board: bool) -> Iterator[Check]:
    """Checks that the measurements can be trusted.

    `problems` are the board's own, from before the design load and after the soak.
    """
    found = dict.fromkeys(f"{each['what']}; {each['remedy']}" for each in problems if each["invalidates"])
    yield Check("board", "INVALID" if found else "PASS", ". ".join(found) or "the profile's own, with nothing wrong")
    throttled = pooled(flights, "throttled")
    if throttled.any() or (len(throttled) and _always_read(flights, "throttled")):
        yield _at_most("throttling", throttled.sum(), 0, "readings", otherwise="INVALID")
    elif on_board:
        yield Check("throttling", "INCONCLUSIVE", "the board did not always say whether it throttled")
    yield _feed(flights)
    yield _settings(flights)
    commands = sum(flight.commands for flight in flights)
    yield _at_most("interference", commands, 0, "commands", "telecommands and aborts in flight", otherwise="INVALID")


def compute(flights: Sequence[Flight], payload: Payload) -> Iterator[Check]:
    profile, budgets = payload.profile, payload.profile.budgets

    def peak(budget: str) -> float | None:
        peaks = (flight.summary["budgets"][budget]["peak"] for flight in flights)
        return max((peak for peak in peaks if peak is not None), default=None)

    def behind_s(flight: Flight) -> float:
        return flight.summary["timing"]["processing_s"] - flight.sensor_s

    yield _shedding(flights)
    yield _at_most("memory", peak("memory"), budgets.memory_mib, "MiB", "the whole process's peak")
    yield _memory_growth(flights, payload)
    latencies_ms = pooled(flights, "inference_ms.")
    yield _percentile(
        "inference_latency", latencies_ms, INFERENCE_PERCENTILE, budgets.inference_latency_ms, "ms", flights
    )
    yield _at_most("line_rate", peak("line_rate"), profile.source.buffer_lines, "lines", "the longest backlog")
    alerts = _at_most("alert_latency", peak("alert_latency"), budgets.alert_latency_s, "s", "the longest, on the unit")
    yield replace(alerts, sampled=True)
    pass_s = profile.design_load.lines / profile.design_load.line_rate_hz + max(map(behind_s, flights))
    yield _at_most("processing_window", pass_s, budgets.processing_window_s, "s", "for a whole design pass")
    yield _at_most("model_size", flights[0].summary["model"]["bytes"] / MIB, budgets.model_mib, "MiB")
    yield from _engine_size(flights[0], budgets.engine_mib)
    yield from _power(flights, budgets.power_w)
    yield from _energy(flights[0], payload)
    yield from _load(flights[0], payload)


def link(flights: Sequence[Flight], payload: Payload, radio: str | None = None) -> Iterator[Check]:
    profile = payload.profile
    latencies_s = pooled(flights, "pixel_to_packet_s")
    check = _percentile("pixel_to_packet", latencies_s, ALERT_PERCENTILE, profile.budgets.alert_latency_s, "s", flights)
    yield replace(check, detail=f"at the radio's far end, {check.detail}") if radio else check
    missing = sum(flight.packets_made - flight.packets_received for flight in flights)
    yield _at_most("packets_missing", missing, 0, "packets", "made on the unit, but dropped or never received")
    per_line = sum(flight.downlink_bytes for flight in flights) / sum(f.summary["pass"]["lines"] for f in flights)
    contacts_s = [end - start for start, end in payload.contacts or ()] or [profile.link.nominal_contacts.duration_s]
    needed_s = per_line * profile.design_load.lines * 8 / profile.link.rate_bps
    detail = f"to send a design pass at {profile.link.rate_bps:,} bit/s, against a mean contact"
    yield _at_most("contact_time", needed_s, float(np.mean(contacts_s)), "s", detail)


def _at_most(
    name: str, measured: float | None, allowed: float, unit: str, detail: str = "", otherwise: str = "FAIL"
) -> Check:
    if measured is None:
        return Check(name, "INCONCLUSIVE", "; ".join(filter(None, ("not measured", detail))), allowed, None, unit)
    verdict, margin = "PASS" if measured <= allowed else otherwise, _margin_percent(measured, allowed)
    return Check(name, verdict, detail, allowed, float(measured), unit, margin_percent=margin)


def _margin_percent(measured: float, allowed: float) -> float | None:
    """It is rounded down, so it never reads 100 while anything is used."""
    return math.floor(1000 * min(1 - measured / allowed, 1)) / 10 if allowed else None


def _settings(flights: Sequence[Flight]) -> Check:
    """A threshold that an operator left on the unit changes its load, so the profile would not be what was flown."""
    thresholds = (item for flight in flights for item in flight.summary["settings"]["thresholds"].items())
    if kept := sorted({name for name, setting in thresholds if setting["origin"] == "kept"}):
        return Check("settings", "INVALID", f"the unit keeps its own value of {', '.join(kept)}")
    if flights and "suspect_elements" in flights[0].summary["settings"]:
        return Check("settings", "INVALID", "the unit remembers suspect elements from before the qualification")
    return Check("settings", "PASS", "the thresholds were the profile's")


def _always_read(flights: Sequence[Flight], name: str) -> bool:
    return len(pooled(flights, name)) == len(pooled(flights, "memory_mib"))


def _percentile(
    name: str, values: np.ndarray, percentile: int, allowed: float, unit: str, flights: Sequence[Flight]
) -> Check:
    overruns = int((values > allowed).sum())
    needed = samples_needed(percentile, overruns)
    detail = f"p{percentile} of {len(values):,} samples, {overruns:,} over; that many over needs {needed:,} to pass"
    if not len(values):
        return Check(name, "INCONCLUSIVE", detail, allowed, None, unit, sampled=True)
    verdict, detail = percentile_verdict(percentile, overruns, len(values)), f"{detail}; maximum {values.max():.4g}"
    needs_s = sum(flight.sensor_s for flight in flights) * needed / len(values) if verdict == "INCONCLUSIVE" else None
    measured = float(np.percentile(values, percentile, method="higher"))
    return Check(name, verdict, detail, allowed, measured, unit, True, needs_s, _margin_percent(measured, allowed))


def _engine_size(flight: Flight, budget_mib: float | None) -> Iterator[Check]:
    sizes_mib = [size for size in map(engine_mib, flight.summary["backend"]["heads"].values()) if size is not None]
    if budget_mib and sizes_mib:
        yield _at_most("engine_size", max(sizes_mib), budget_mib, "MiB", "the largest engine that the unit built")


def _power(flights: Sequence[Flight], budget_w: float | None) -> Iterator[Check]:
    """A breach counts wherever it was read. A pass needs the meter to have been read throughout."""
    if budget_w:
        means_w = [
            rows[rows[:, TIME] // POWER_WINDOW_S == window, VALUE].mean()
            for rows in (flight.samples("power_w") for flight in flights)
            for window in np.unique(rows[:, TIME] // POWER_WINDOW_S)
        ]
        highest_w = max(means_w, default=0)
        known = highest_w > budget_w or _always_read(flights, "power_w")
        detail = f"the highest mean of the board's meter over {POWER_WINDOW_S:g} s"
        yield _at_most("power", highest_w if known else None, budget_w, "W", detail)


def _energy(design: Flight, payload: Payload) -> Iterator[Check]:
    energy, budget_wh = design.summary["energy"], payload.profile.budgets.energy_wh
    if budget_wh:
        passes = design.summary["pass"]["lines"] / payload.profile.design_load.lines
        detail = "for a whole design pass" + ", from assumed watts" * (energy["source"] == "assumed")
        yield _at_most("energy", energy["used_wh"] and energy["used_wh"] / passes, budget_wh, "Wh", detail)


def _feed(flights: Sequence[Flight]) -> Check:
    if failure := next(filter(None, (flight.summary["bench"]["feed_failure"] for flight in flights)), None):
        return Check("feed", "INVALID", f"it ended early: {failure}")
    if not any(flight.summary["bench"]["feed"] == "live" for flight in flights):
        return Check("feed", "PASS", "the unit held the pass, so no link set its pace")
    slack_s = {id(flight): max(FEED_SLACK * flight.sensor_s, FEED_SLACK_S) for flight in flights}
    flight = max(flights, key=lambda each: each.feed_delay_s / slack_s[id(each)])
    detail = f"how far it fell behind while the unit waited, at {flight.summary['bench']['feed_mib_s'] or 0:.1f} MiB/s"
    if flight.feed_delay_s > slack_s[id(flight)]:
        detail = f"the feed was the limit, not the unit; use --feed held. This is {detail}"
    return _at_most("feed", flight.feed_delay_s, slack_s[id(flight)], "s", detail, otherwise="INVALID")


def _shedding(flights: Sequence[Flight]) -> Check:
    failed = [flight for flight in flights if not flight.nominal]
    broken = sorted({name for flight in failed for name in flight.summary["budgets_broken"]})
    detail = f"{len(failed)} of {len(flights)} passes shed work or lost lines"
    detail += f"; budgets broken: {', '.join(broken)}" * bool(broken)
    unexamined = sum(flight.unexamined_pixels for flight in flights)
    return Check("shedding", "FAIL" if failed else "PASS", detail, 0, unexamined, "pixels")


def _memory_growth(flights: Sequence[Flight], payload: Payload) -> Check:
    """Checks for growth in memory.

    The first third is left out, since buffers and libraries are still being touched for the first time.
    """
    _, middle, last = np.array_split(pooled(flights, "memory_mib"), 3)
    growth_mib = np.median(last) - np.median(middle) if len(last) else 0
    detail = "the median of the soak's last third, less that of its middle third"
    check, load = _at_most("memory_growth", growth_mib, MEMORY_GROWTH_MIB, "MiB", detail), payload.profile.design_load
    if check.verdict == "FAIL" and len(flights) < GROWTH_PASSES:
        return replace(check, verdict="INCONCLUSIVE", needs_s=GROWTH_PASSES * load.lines / load.line_rate_hz)
    return check


def _load(design: Flight, payload: Payload) -> Iterator[Check]:
    """Checks that the load was as heavy as the design's.

    A lighter load than the design's can show a failure, but not a pass.
    """
    load, flown = payload.profile.design_load, design.summary["pass"]
    needs_s = None if flown["lines"] >= load.lines else load.lines / load.line_rate_hz
    verdict, detail = "INCONCLUSIVE" if needs_s else "PASS", "at least this many, which is a whole design pass"
    yield Check("design_lines", verdict, detail, load.lines, flown["lines"], "lines", needs_s=needs_s)
    candidates = design.summary["gates"].get("fire", {}).get("candidates", 0)
    share = candidates / (flown["lines"] * flown["width"])
    verdict = "PASS" if share >= load.candidate_share else "INCONCLUSIVE"
    detail = "at least this share of pixels must pass the fire gate"
    yield Check("design_candidates", verdict, detail, 100 * load.candidate_share, 100 * share, "%")
