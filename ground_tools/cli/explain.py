"""Show why a pixel was or was not detected: its readings, each gate test, the network's score and the verdict.

  flightsw-ground explain scene.tar --at -19.9192,-57.4373
  flightsw-ground explain scene.tar --pixel 486,441 --profile pi3-tinyfirenet-published
  flightsw-ground explain --pixel 187,720                    the simulated pass of `replay`

Give the options that the run had. A margin is in the units of its test, and is positive where the test holds.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flightsw.cli.arguments import add_run_options, run_options
from ground_tools.cli.ingest import add_input_options, input_options

if TYPE_CHECKING:
    from ground_tools.replay.explain import Explanation

_OUTCOMES = {"require": ("FAILED", "passed"), "veto": ("passed", "VETOED"), "admit": ("not admitted", "ADMITTED")}


def _pair(kind: type) -> Callable[[str], tuple[Any, Any]]:
    def pair(text: str) -> tuple[Any, Any]:
        first, second = text.replace(",", " ").split()
        return kind(first), kind(second)

    return pair


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", type=Path, metavar="INPUT", help="as for replay")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--pixel", type=_pair(int), metavar="LINE,COLUMN", help="counted from 0")
    where.add_argument("--at", type=_pair(float), metavar="LAT,LON", help="in degrees")
    add_run_options(parser)
    add_input_options(parser)


def main(args: argparse.Namespace) -> int:
    from ground_tools.replay.explain import explain

    options = {"options": run_options(args), "ingest_options": input_options(args)}
    print("\n".join(_lines(explain(args.input, pixel=args.pixel, position=args.at, say=print, **options))))  # type: ignore[arg-type]
    return 0


def _lines(found: Explanation) -> Iterator[str]:
    from ground_tools.replay.explain import steps

    place = "position unknown" if found.latitude is None else f"{found.latitude}, {found.longitude}"
    yield f"Line {found.line}, column {found.column}: {place}\n\nReadings"
    for reading in found.readings:
        value = "no reading" if math.isnan(reading.value) else f"{reading.value:.5g} {reading.unit}"
        yield f"  {reading.role:<6} {reading.count:>5}  {value}{', saturated' * reading.saturated}"
    if found.folded:
        yield "  A band folded to fill beside fire, so it reads as saturated and the pixel is a fire candidate."
    for name, findings in found.gates.items():
        yield f"\n{name.capitalize()} gate"
        for (step, action), holds in steps(findings).items():
            outcomes = ("no", "yes") if name in ("cloud", "certain") else _OUTCOMES[action]
            yield f"  {action} {step}: {outcomes[holds]}"
            clause = None
            for finding in (finding for finding in findings if (finding.step, finding.action) == (step, action)):
                word, clause = "" if clause is None else "and" if finding.clause == clause else "or", finding.clause
                waived = finding.holds and not finding.test.startswith(("missing", "saturated"))
                margin = f"{finding.margin:+.4g}" if math.isfinite(finding.margin) else "waived" * waived
                yield f"    {'yes' if finding.holds else 'no':<3} {margin:>10}  {word:>3} {finding.test}"
    yield "\nNetwork"
    for label, judgement in found.judgements.items():
        score = "no score" if judgement.score_percent is None else f"{judgement.score_percent}%"
        role = "a candidate" if judgement.candidate else "not a candidate, so the score does not count"
        yield f"  {label}: {score}, of {judgement.threshold_percent:g}% needed; {role}"
    yield f"\nVerdict: {found.reason}."
    if alert := found.nearest_alert:
        which = f"{'' if alert.confirmed else 'unconfirmed '}fire alert at line {alert.line}, column {alert.column}"
        yield f"It is {f'{found.distance_pixels:.1f} pixels from' if found.distance_pixels else 'part of'} the {which}."
