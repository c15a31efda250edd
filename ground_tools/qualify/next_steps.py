"""What to do, and what to run, after a qualification that gave no verdict."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ground_tools.qualify.checks import Check
from ground_tools.qualify.options import MAX_DURATION_S, Invocation

#: Samples do not come evenly, so a longer soak is given this much more than the least that it needs.
DURATION_MARGIN = 1.2
_UNIT_PORT, _UNIT_KEY = 7700, Path("key")


@dataclass(frozen=True)
class Step:
    text: str
    command: str | None = None


def next_steps(
    found: Sequence[Check], board: dict[str, Any], problems: Sequence[dict[str, Any]], asked: Invocation
) -> list[Step]:
    """Returns the steps that remove every cause of INVALID or INCONCLUSIVE. The last one qualifies again."""
    unsettled = {check.name: check for check in found if check.verdict in ("INVALID", "INCONCLUSIVE")}
    if not board["matches"] or board["emulated"]:
        return _wrong_machine(board, asked)
    steps, again = _mend_board(unsettled, board, problems, asked), asked
    if "completion" in unsettled and asked.options.unit:
        steps.append(Step("Mend the link, or restart the unit, until it answers.", asked.telecommand("status")))
    if "settings" in unsettled:
        text = "Put the unit back to the profile's settings. To qualify those values, write them into the profile."
        steps.append(Step(text, asked.telecommand("reset")))
    if "interference" in unsettled:
        steps.append(Step("Stop whatever sent the unit a telecommand or a signal during the passes."))
    if "feed" in unsettled:
        steps.append(Step("Let the unit hold the pass, so that the link does not set the pace."))
        again = _with(again, feed="held")
    for name, lacking in (("power", "power meter"), ("energy", "power meter and no assumed watts")):
        if name in unsettled and board["board"] != "xavier_nx":
            key = "budgets.power_w" if name == "power" else "budgets.energy_wh"
            steps.append(Step(f"This board has no {lacking}. Measure {key} with a meter of your own, and lift it."))
            again = _with_settings(again, f"{key}=null")
    if "design_candidates" in unsettled or any(
        check.measured is None and check.sampled for check in unsettled.values()
    ):
        step, again = _heavier_load(unsettled.get("design_candidates"), again)
        steps.append(step)
    if needs_s := max((check.needs_s or 0 for check in unsettled.values()), default=0):
        duration_s = min(max(math.ceil(DURATION_MARGIN * needs_s), asked.options.duration_s), MAX_DURATION_S)
        names = ", ".join(name.replace("_", " ") for name, check in unsettled.items() if check.needs_s)
        steps.append(Step(f"Soak for {duration_s:,g} s, which is enough to judge: {names}."))
        again = _with(again, duration_s=duration_s)
    if again.options.unit and again.options.run.sets != asked.options.run.sets:
        steps.append(Step("Restart the unit with the same settings, adding its own options.", again.on_unit("serve")))
    return [*steps, Step("Qualify again.", again.command())]


def _wrong_machine(board: dict[str, Any], asked: Invocation) -> list[Step]:
    listen = f"--listen=BOARD:{_UNIT_PORT} --key-file={_UNIT_KEY}"
    on_board = _with(asked, unit=f"BOARD:{_UNIT_PORT}", key_file=_UNIT_KEY)
    as_host = _with_settings(_with(asked, unit=None, key_file=None), "board.name=host", "budgets.power_w=null")
    return [
        Step("Make a key, and copy it to the board.", f"(umask 077 && openssl rand -hex 32 > {_UNIT_KEY})"),
        Step(
            f"On a real {board['board']}, whose address is BOARD, start a unit.", f"{asked.on_unit('serve')} {listen}"
        ),
        Step("Qualify that unit.", on_board.command()),
        Step("Or, with no board, qualify this machine as a PC.", as_host.command()),
    ]


def _mend_board(
    unsettled: dict[str, Check], board: dict[str, Any], problems: Sequence[dict[str, Any]], asked: Invocation
) -> list[Step]:
    unread_meter = "power" in unsettled and board["board"] == "xavier_nx"
    if not (unsettled.keys() & {"board", "throttling"} or unread_meter):
        return []
    remedies = dict.fromkeys(f"On the unit, {each['what']}: {each['remedy']}." for each in problems)
    if "throttling" in unsettled and unsettled["throttling"].verdict == "INVALID":
        remedies["The board throttled under load. Improve its cooling or its supply, and let it cool down."] = None
    return [*map(Step, remedies), Step("On the unit, check that it is ready.", asked.on_unit("check"))]


def _heavier_load(candidates: Check | None, asked: Invocation) -> tuple[Step, Invocation]:
    if asked.source:
        text = "The input has too little fire to judge by. Leave it out, so that a simulated load is flown."
        return Step(text), replace(asked, source=None)
    if candidates and candidates.measured:
        share = 0.9 * candidates.measured / 100
        text = "No simulated ground has the design's share of fire candidates. Give an INPUT that has, or lower it."
        return Step(text), _with_settings(asked, f"design_load.candidate_share={share:.2g}")
    text = "The simulated ground gave this profile no fire to time. Put a pass with fire in place of INPUT."
    return Step(text), replace(asked, source=Path("INPUT"))


def _with(asked: Invocation, **changes: Any) -> Invocation:
    return replace(asked, options=replace(asked.options, **changes))


def _with_settings(asked: Invocation, *sets: str) -> Invocation:
    run = asked.options.run
    return _with(asked, run=replace(run, sets=(*run.sets, *sets)))
