"""What to do, and what to run, after a qualification that did not pass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flightsw.config.profile import Profile
from ground_tools.qualify.checks import Check
from ground_tools.qualify.options import MAX_DURATION_S, Invocation

#: Samples do not come evenly, so a longer soak is given this much more than the least that it needs.
DURATION_MARGIN = 1.2
_UNIT_PORT, _UNIT_KEY = 7700, Path("key")
#: A load that is tried again is this share of the highest that was held.
RATE_MARGIN = 0.9
_FALLING_BEHIND = {"shedding", "line_rate", "processing_window", "alert_latency", "pixel_to_packet"}
_LESS_MEMORY = "Narrow the swath, or use fewer --threads, a smaller sensor.block_lines or a smaller model."
_REMEDIES = {
    "completion": f"The unit could not finish the load. See the reason above. {_LESS_MEMORY}",
    "memory": f"The unit needs more than budgets.memory_mib. {_LESS_MEMORY}",
    "memory_growth": "Memory kept growing. Find where it starts in samples.csv, and try another --backend.",
    "inference_latency": "A call of the network is too slow. Use a smaller model or batch, or another --backend.",
    "model_size": "The model is over budgets.model_mib. Use a smaller or a quantised one.",
    "engine_size": "An engine is over budgets.engine_mib. Use a smaller model.",
    "power": "The board draws more than budgets.power_w. Use a lower power mode, or fewer --threads.",
    "energy": "A pass takes more than budgets.energy_wh. Shorten it, or use a smaller model.",
    "packets_missing": "Packets were lost. Give the spool more room in budgets.spool_mib, and check the bench's link.",
}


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
    return [*steps, *_qualify_again(asked, again)]


def steps_after_failure(
    found: Sequence[Check], held_hz: float | None, profile: Profile, asked: Invocation
) -> list[Step]:
    """Returns a remedy for each check that failed. The last step qualifies again, with those that are settings."""
    failed, run = {check.name: check for check in found if check.verdict == "FAIL"}, asked.options.run
    if run.faults:
        again = _with(asked, run=replace(run, faults=()))
        return [Step("A fault was injected, which may be the only cause. Qualify again without it.", again.command())]
    steps, again = [Step(_REMEDIES[name]) for name in failed if name in _REMEDIES], asked
    if failed.keys() & _FALLING_BEHIND and held_hz and held_hz < profile.design_load.line_rate_hz:
        rate_hz = f"{RATE_MARGIN * held_hz:.3g}"
        text = f"The unit held only {held_hz:,.0f} lines a second. Slow the sensor to {float(rate_hz):,g}, as below"
        steps.append(Step(f"{text}, or else narrow the swath or use a smaller model."))
        again = _with_settings(again, f"design_load.line_rate_hz={float(rate_hz):g}")
    elif failed.keys() & _FALLING_BEHIND:
        text = "The unit shed work or was late. See the budgets that each pass broke, and the stage that takes longest."
        steps.append(Step(f"{text} Narrow the swath, slow the sensor or use a smaller model."))
    if (contact := failed.get("contact_time")) and contact.measured and contact.allowed:
        rate_bps = math.ceil(profile.link.rate_bps * contact.measured / contact.allowed / RATE_MARGIN)
        text = f"A pass's packets do not fit in a contact. Raise the link to {rate_bps:,} bit/s, as below"
        steps.append(Step(f"{text}, or else send less with alerts.chip_kib=0."))
        again = _with_settings(again, f"link.rate_bps={rate_bps}")
    if profile.board.name != "host":  # of which there is no estimate
        steps.append(Step("Estimate the effect of a change, by adding its --set to this.", again.sizing()))
    return [*steps, *_qualify_again(asked, again)]


def _qualify_again(asked: Invocation, again: Invocation) -> list[Step]:
    restart = again.options.unit and again.options.run.sets != asked.options.run.sets
    serve = Step("Restart the unit with the same settings, adding its own options.", again.on_unit("serve"))
    return [*[serve] * bool(restart), Step("Qualify again.", again.command())]


def _wrong_machine(board: dict[str, Any], asked: Invocation) -> list[Step]:
    listen = f"--listen=BOARD:{_UNIT_PORT} --key-file={_UNIT_KEY}"
    on_board = _with(asked, unit=f"BOARD:{_UNIT_PORT}", key_file=_UNIT_KEY)
    as_host = _with_settings(
        _with(asked, unit=None, key_file=None, radio=None), "board.name=host", "budgets.power_w=null"
    )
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
