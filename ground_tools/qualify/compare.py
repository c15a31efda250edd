"""Compares two qualifications for regressions, or two runs alert by alert."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.base.errors import InputError, require
from flightsw.base.schema import check_version, parse_json
from flightsw.executive.run_folder import DOWNLINK
from ground_tools.decode import Alert, DecodedPass, read_bytes, read_downlink
from ground_tools.qualify.checks import VERDICTS
from ground_tools.qualify.qualification import FORMAT_VERSION, RESULT

#: The checks whose measure must not grow, each with the growth that is too small to mean anything.
_NOISE = {"memory": 1.0, "inference_latency": 0.2, "pixel_to_packet": 0.05, "contact_time": 0.1, "shedding": 0.0}
_NOISE |= {"engine_size": 0.05, "power": 0.2}
_STAGE_NOISE_MS = 0.05


@dataclass(frozen=True)
class Comparison:
    lines: list[str]  # for people
    differences: list[str]  # the regressions, or the alerts on which the runs disagree


def compare(before: Path | str, after: Path | str, tolerance_percent: float = 10.0) -> Comparison:
    """Compares two results, each a folder, a qualification.json or a downlink. The tolerance is for qualifications."""
    require(0 <= tolerance_percent <= 1e6, "the tolerance must be 0 to 1e6 percent")
    paths = [_file(Path(path)) for path in (before, after)]
    qualifications = [path.suffix == ".json" for path in paths]
    require(all(qualifications) or not any(qualifications), "give two qualifications or two runs, not one of each")
    if not any(qualifications):
        return _compare_runs(*map(_only_pass, paths))
    try:
        return _compare_qualifications(_read(paths[0]), _read(paths[1]), tolerance_percent / 100)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise InputError(f"{paths[0]} or {paths[1]} is not a whole qualification") from None


def _file(path: Path) -> Path:
    found = [file for file in (path / RESULT, path / DOWNLINK, path) if file.is_file()]
    require(found, f"there is no {RESULT} or {DOWNLINK} at {path}")
    return found[0]


def _read(path: Path) -> dict[str, Any]:
    result = parse_json(read_bytes(path), str(path))
    check_version(result["format_version"], FORMAT_VERSION, str(path))
    return result


def _figures(result: dict[str, Any]) -> Iterator[tuple[str, tuple[float | None, float, int]]]:
    """Yields each figure by name: its value, its noise, and the sign of a change for the worse."""
    for check in (*result["checks"]["compute"], *result["checks"]["link"]):
        if check["name"] in _NOISE:
            yield f"{check['name']} ({check['unit']})", (check["measured"], _NOISE[check["name"]], 1)
    for stage, timing in result["timings_ms"].items():
        yield f"{stage}, warm p50 (ms)", (timing["warm"]["p50"], _STAGE_NOISE_MS, 1)
    yield "energy per scene (J)", (result["energy_per_scene_j"], 0.0, 1)
    yield "highest line rate (Hz)", (result["highest_line_rate_hz"] or 0.0, 0.0, -1)


def _compare_qualifications(before: dict[str, Any], after: dict[str, Any], tolerance: float) -> Comparison:
    lines, regressions = [f"{'':36}{'before':>13}{'after':>13}"], []
    verdicts = [(name, before["verdicts"][name], after["verdicts"][name]) for name in before["verdicts"]]
    for name, old_verdict, new_verdict in verdicts:
        worse = VERDICTS.index(new_verdict) > VERDICTS.index(old_verdict)
        lines.append(f"{name:36}{old_verdict:>13}{new_verdict:>13}" + "          REGRESSION" * worse)
        regressions += [name] * worse
    later = dict(_figures(after))
    for name, (old, noise, sign) in _figures(before):
        if old is not None and name in later and (new := later[name][0]) is not None:
            worse = sign * (new - old) > max(tolerance * old, noise)
            change = f"{new / old - 1:+.0%}" if old else ""
            lines.append(f"{name:36}{old:13,.2f}{new:13,.2f}{change:>8}".rstrip() + "  REGRESSION" * worse)
            regressions += [name] * worse
    changed = [key for key in ("profile", "model", "backend", "board", "versions", "load") if before[key] != after[key]]
    lines += [f"These also differ: {', '.join(changed)}."] * bool(changed)
    return Comparison([*lines, f"Regressions: {len(regressions)}"], regressions)


def _only_pass(path: Path) -> DecodedPass:
    passes = read_downlink(path)
    require(len(passes) == 1, f"{path} holds {len(passes)} passes; compare needs one in each run")
    return passes[0]


def _compare_runs(one: DecodedPass, other: DecodedPass) -> Comparison:
    """Compares two runs alert by alert.

    Alerts are the same event if they share a pixel, and agree if they share all of them.
    """
    grids = [(run.map.lines, run.map.width) for run in (one, other)]
    require(grids[0] == grids[1], f"the runs are of different passes: {grids[0]} and {grids[1]} lines and columns")
    lines, differences = [], []
    for label in ("fire", "scar"):
        alerts = [[alert for alert in run.alerts if alert.label == label] for run in (one, other)]
        pixels = [[_pixels(alert, grids[0][1]) for alert in each] for each in alerts]
        exact = [
            {(a.confirmed, p.tobytes()): a for a, p in zip(*each, strict=True)}
            for each in zip(alerts, pixels, strict=True)
        ]
        agreed = exact[0].keys() & exact[1].keys()
        for side, name in enumerate(("first", "second")):
            covered = np.sort(np.concatenate([[-1], *pixels[1 - side]]))
            for alert, own in zip(alerts[side], pixels[side], strict=True):
                if (alert.confirmed, own.tobytes()) not in agreed:
                    shared = int((covered[np.searchsorted(covered, own, "right") - 1] == own).sum())
                    differences.append(
                        f"{name} run: {'' if alert.confirmed else 'unconfirmed '}{label} at line {alert.line}, column "
                        f"{alert.column}, {_score(alert)}: {shared:,} of its {len(own):,} pixels are in the other"
                    )
        scores = [(exact[0][key].confidence, exact[1][key].confidence) for key in agreed]
        gap = max((abs(old - new) for old, new in scores if old is not None and new is not None), default=0)
        lines.append(
            f"{label}: {len(alerts[0]):,} and {len(alerts[1]):,} alerts, of which {len(agreed):,} have the same "
            f"pixels, with confidences within {gap} points"
        )
    return Comparison([*differences, *lines], differences)


def _score(alert: Alert) -> str:
    return "no score" if alert.confidence is None else f"{alert.confidence}%"


def _pixels(alert: Alert, width: int) -> np.ndarray:
    """Returns an alert's pixels as sorted indices into the flattened grid.

    A scar whose map did not come is its one known pixel.
    """
    line, column, length = (alert.runs if len(alert.runs) else np.array([[alert.line, alert.column, 1]])).T
    firsts = line.astype(np.int64) * width + column - (np.cumsum(length) - length)
    return np.sort(np.repeat(firsts, length) + np.arange(length.sum()))
