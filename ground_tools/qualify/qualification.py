"""Runs a qualification and writes its folder."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flightsw import __version__
from flightsw.base.errors import EXIT_BUDGET, EXIT_NO_VERDICT, EXIT_OK, BudgetError, require
from flightsw.base.files import write_durably
from flightsw.bench.link import read_key
from flightsw.bench.sources import MAX_HELD_BYTES
from flightsw.config.payload import Payload
from flightsw.costs import CostTable
from flightsw.passfile import PassReader
from ground_tools.bench import Client, local_unit
from ground_tools.bench.far_end import FarEnd
from ground_tools.ingest import IngestOptions
from ground_tools.qualify import checks, measures
from ground_tools.qualify.checks import Check
from ground_tools.qualify.load import design_ground, write_load
from ground_tools.qualify.next_steps import next_steps, steps_after_failure
from ground_tools.qualify.options import FULL_DURATION_S, Invocation, QualifyOptions
from ground_tools.qualify.report import figure, junit, page
from ground_tools.qualify.samples import write_samples
from ground_tools.qualify.trials import Trials
from ground_tools.text import counted

FORMAT_VERSION = 1
RESULT, JUNIT, SAMPLES, COSTS, REPORT = "qualification.json", "junit.xml", "samples.csv", "costs.json", "report.html"
FILES = (RESULT, JUNIT, SAMPLES, COSTS, REPORT)
EXIT_STATUS = {"PASS": EXIT_OK, "FAIL": EXIT_BUDGET, "INCONCLUSIVE": EXIT_NO_VERDICT, "INVALID": EXIT_NO_VERDICT}
_MARKER = ".flightsw-qualification"


def qualify(
    source: Path | str | None,
    out: Path | str,
    options: QualifyOptions | None = None,
    ingest_options: IngestOptions | None = None,
    say: Callable[[str], object] = lambda _: None,
) -> dict[str, Any]:
    """Writes FILES to `out` and returns the content of qualification.json. With no `source` the load is simulated."""
    source, out, options = Path(source) if source else None, Path(out), options or QualifyOptions()
    _check_folder(out)
    key = read_key(options.key_file)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flightsw-")))
        payload, held, live = _prepare(source, scratch, options, ingest_options, say)
        run = dataclasses.replace(options.run, profile=options.run.profile or payload.profile.name)
        address = options.unit or stack.enter_context(local_unit(run))
        with Client(address, key) as client:
            require(options.radio is None or client.greeting.get("radio"), "--radio needs a unit that serves with one")
            client.hold(held)
        far_end = None if options.radio is None else stack.enter_context(FarEnd.listening(options.radio))
        out.mkdir(parents=True, exist_ok=True)
        (out / _MARKER).touch()
        trials = Trials(address, key, payload, run, held, live, scratch / "run", say, far_end=far_end)
        trials.soak(options.duration_s)
        problems = client.greeting["problems"]
        if not trials.failure:
            with Client(address, key) as after:
                problems = problems + after.greeting["problems"]
        trials.overload(options.duration_s)
    result = _result(
        trials, Invocation(source, out, options, ingest_options or IngestOptions()), client.greeting, problems
    )
    _write(out, result, trials)
    return result


def _check_folder(out: Path) -> None:
    require(not out.is_file(), f"{out} is a file; --out needs a folder")
    for name in () if (out / _MARKER).exists() else FILES:
        foreign = f"{out / name} is not from an earlier qualification; move it or choose another --out"
        require(not (out / name).exists(), foreign)


def _prepare(
    source: Path | None,
    scratch: Path,
    options: QualifyOptions,
    ingest_options: IngestOptions | None,
    say: Callable[[str], object],
) -> tuple[Payload, Path, Path | None]:
    """Returns the payload, the pass for the unit to hold, and the one to feed live, if any."""
    with design_ground(source, scratch, options.run, ingest_options, say) as (path, profile, span):
        payload, width = Payload.load(profile, simulated=False), profile.design_load.width
        with PassReader.open(path) as reader:
            payload.roles(reader.header)
        held = write_load(path, scratch / "held.pass", width, MAX_HELD_BYTES, span)
        live = write_load(path, scratch / "live.pass", width, span=span) if options.feed == "live" else None
        return payload, held, live


def _result(trials: Trials, asked: Invocation, unit: dict[str, Any], problems: list[Any]) -> dict[str, Any]:
    payload, flights, options = trials.payload, trials.flights, asked.options
    judged = [flight for flight in flights if flight.phase != "overload"]
    sections = {
        "validity": list(checks.validity(judged, problems, _origin(unit["board"]) == "board")),
        "compute": list(checks.compute(judged, payload)) if judged else [],
        "link": list(checks.link(judged, payload, options.radio)) if judged else [],
    }
    if isinstance(trials.failure, BudgetError):
        sections["compute"].insert(0, Check("completion", "FAIL", str(trials.failure)))
    elif trials.failure:
        sections["validity"].append(Check("completion", "INVALID", str(trials.failure)))
    verdicts = {name: checks.worst(check.verdict for check in found) for name, found in sections.items()}
    verdict, first = checks.worst(verdicts.values()), judged[0].summary if judged else {}
    soak_s = sum(flight.sensor_s for flight in judged)
    notes = [note for note in first.get("notes", ()) if not note.startswith(("On the unit", "Pixel-in"))]
    notes += [f"On the unit: {each['what']}; {each['remedy']}." for each in unit["problems"] if not each["invalidates"]]
    tables = [name for name in ("contacts", "hot_spots") if name in first.get("settings", ())]
    notes += [f"The unit flew with its own table of {name.replace('_', ' ')}, not the profile's." for name in tables]
    notes += [f"Injected fault: {fault}." for fault in options.run.faults]
    notes += [f"The overload ended early: {trials.overload_failure}."] * bool(trials.overload_failure)
    if soak_s < FULL_DURATION_S:
        notes.append(f"The soak lasted {soak_s:.0f} s. A board needs {FULL_DURATION_S:.0f} s or more to heat up.")
    every_check = [check for found in sections.values() for check in found]
    steps = next_steps(every_check, unit["board"], problems, asked) if EXIT_STATUS[verdict] == EXIT_NO_VERDICT else []
    if verdict == "FAIL":
        steps = steps_after_failure(every_check, trials.highest_line_rate_hz, payload.profile, asked)
    return {
        "format_version": FORMAT_VERSION,
        "verdict": verdict,
        "subject": _subject(unit, len(asked.overrides())),
        "overrides": asked.overrides(),
        "exit_status": EXIT_STATUS[verdict],
        "verdicts": verdicts,
        "reasons": [_reason(check) for check in every_check if check.verdict == verdict != "PASS"],
        "next_steps": list(map(dataclasses.asdict, steps)),
        "finished_utc": datetime.now(UTC).isoformat(timespec="seconds"),
        "measured_on": _origin(unit["board"]),
        "board": unit["board"],
        "profile": unit["profile"],
        "model": unit["model"],
        "backend": first.get("backend", {"name": unit["backend"]}),
        "versions": {**unit["versions"], "ground tools": __version__},
        "load": {
            **dataclasses.asdict(payload.profile.design_load),
            "input": first.get("pass", {}).get("name"),
            "flown_width": first.get("pass", {}).get("width"),
            "feed": options.feed,
            "radio": options.radio,
            "held_mib": trials.held_mib,
            "soak_s": soak_s,
        },
        "checks": {name: list(map(dataclasses.asdict, found)) for name, found in sections.items()},
        "timings_ms": measures.timings_ms(judged),
        "energy_per_scene_j": measures.energy_per_scene_j(judged, payload),
        "highest_line_rate_hz": trials.highest_line_rate_hz,
        "passes": list(map(measures.describe_flight, flights)),
        "notes": notes,
    }


def _origin(board: dict[str, Any]) -> str:
    return "emulator" if board["emulated"] else "board" if board["matches"] and board["board"] != "host" else "host"


def _subject(unit: dict[str, Any], overrides: int) -> str:
    """Says what the verdict is of, so that a PC's or an altered profile's is never taken for the board's own."""
    machines = {"host": "A PC, not a flight board,", "emulator": "An emulator, not a flight board,"}
    machine = machines.get(_origin(unit["board"]), f"A {unit['board']['board']}")
    return f"{machine} running {unit['profile']['name']}" + f" with {counted(overrides, 'override')}" * bool(overrides)


def _reason(check: Check) -> str:
    figures = "" if check.measured is None else f"{figure(check.measured)} {check.unit} against {figure(check.allowed)}"
    return f"{check.name}: {'; '.join(filter(None, (figures, check.detail)))}"


def _write(out: Path, result: dict[str, Any], trials: Trials) -> None:
    """Writes the qualification's files. The result goes last, so a folder that has one is complete."""
    for name in FILES:
        (out / name).unlink(missing_ok=True)
    costs = None if trials.options.faults else measures.measured_costs(trials.flights, trials.payload, result["board"])
    if costs:
        write_durably(out / COSTS, json.dumps(dataclasses.asdict(CostTable((costs,))), indent=2).encode() + b"\n")
    else:
        result["notes"].append(
            "There is no cost table: it needs no emulator or fault, and a held pass that ran every head."
        )
    write_samples(out / SAMPLES, trials.flights)
    write_durably(out / JUNIT, junit(result))
    write_durably(out / REPORT, page(result, trials.flights).encode())
    write_durably(out / RESULT, json.dumps(result, indent=2).encode() + b"\n")
