"""Checks that a profile and its model can fly here. It is done in a child process, which a bad model may crash."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import select
import signal
import sys
import time
from pathlib import Path
from typing import BinaryIO, Callable, Iterator

from backends import BackendError
from flightsw.base import signals
from flightsw.base.errors import BudgetError, InputError
from flightsw.base.schema import build
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.executive.memory_plan import default_threads, plan_design_load
from flightsw.protocol.reports import Failure, RefusalError
from flightsw.telecommands import Opening

#: Is given each line of progress, and an empty one for every few seconds of silence.
Report = Callable[[str], object]
TIME_LIMIT_S = 3600.0
_SILENCE_S = 5.0
_PROGRESS, _VERDICT = b"progress: ", b"verdict: "
_CHILD = """
import sys
sys.path[:] = [{root!r}, *filter(None, sys.path)]
from flightsw.uplink.preflight import main
main({parent})
"""


def preflight(profile: Profile, report: Report) -> None:
    """Checks hashes, budgets, known answers and the memory plan, and builds any engine. Raises RefusalError if not."""
    code = _CHILD.format(root=str(Path(__file__).parents[2]), parent=os.getpid())
    with _python_child(code, json.dumps(dataclasses.asdict(profile)).encode()) as output:
        verdict = _follow(output, report)
    if verdict != "":
        raise RefusalError(Failure.CHECK_FAILED, verdict or "the model crashed its runtime")


@contextlib.contextmanager
def _python_child(code: str, given: bytes) -> Iterator[BinaryIO]:
    """Runs the code with that input, and yields its output. Importing `subprocess` would cost each pass 0.4 MiB."""
    (its_input, ours_to_write), (ours_to_read, its_output) = os.pipe(), os.pipe()
    with os.fdopen(ours_to_write, "wb") as to_child, os.fdopen(ours_to_read, "rb", buffering=0) as from_child:
        streams = [
            (os.POSIX_SPAWN_DUP2, its_input, 0),
            (os.POSIX_SPAWN_DUP2, its_output, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        ]
        try:
            child = os.posix_spawn(sys.executable, [sys.executable, "-c", code], os.environ, file_actions=streams)
        finally:
            os.close(its_input)
            os.close(its_output)
        try:
            with to_child:
                to_child.write(given)
            yield from_child
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _follow(output: BinaryIO, report: Report) -> str | None:
    """Returns why the child refuses, an empty text if it does not, or None if it ended without saying."""
    deadline = time.monotonic() + TIME_LIMIT_S
    while time.monotonic() < deadline:
        if not select.select([output], [], [], _SILENCE_S)[0]:
            report("")
        elif not (line := output.readline()):
            return None
        elif line.startswith(_VERDICT):
            return json.loads(line[len(_VERDICT) :])
        elif line.startswith(_PROGRESS):
            report(json.loads(line[len(_PROGRESS) :]))
    return f"the checks took over {TIME_LIMIT_S:.0f} s"


def main(parent: int) -> None:
    from flightsw.maintenance.check import check_unit
    from flightsw.maintenance.install import prepare

    signals.end_with_parent(parent)
    os.nice(10)  # a pass may be in flight
    profile = build(Profile, json.load(sys.stdin), "the profile")
    try:
        payload = Payload.load(profile, simulated=False)
        _say(_PROGRESS, f"{payload.bundle.manifest.name} matches its hashes")
        prepare(payload.bundle, payload.backend, False, profile.budgets.engine_mib, lambda line: _say(_PROGRESS, line))
        for finding in check_unit(profile):
            if finding.subject != "board" and finding.exit_status:
                raise InputError(finding.text)
            if finding.subject not in ("board", "model", "timing", "memory"):
                _say(_PROGRESS, f"{finding.subject}: {finding.text}")
        _say(_PROGRESS, check_serving_memory(payload))
    except (InputError, BackendError, BudgetError, OSError) as error:
        _say(_VERDICT, str(error).replace(f"{profile.model}{os.sep}", "") or type(error).__name__)
    else:
        _say(_VERDICT, "")


def check_serving_memory(payload: Payload) -> str:
    """Plans the design load as a serving unit would, and describes the plan. Raises BudgetError if it cannot fit."""
    _, size = plan_design_load(payload, default_threads(payload), Opening())
    return f"memory: {size}"


def _say(kind: bytes, text: str) -> None:
    os.write(sys.stdout.fileno(), b"\n" + kind + json.dumps(text).encode() + b"\n")
