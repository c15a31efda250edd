"""Everything that can be checked on a unit without a pass. One failure does not hide the others."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Iterator

from backends import BackendError
from backends.boards import probe
from backends.boards.linux import Board
from flightsw.base.errors import EXIT_BAD_INPUT, EXIT_BUDGET, EXIT_NO_VERDICT, EXIT_OK, BudgetError, InputError
from flightsw.bundle import Head
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.executive.memory_plan import plan_design_load
from flightsw.inference.model import HeadModel
from flightsw.maintenance.engine_budget import check_engine_size

_READINGS = {"cpu_mhz": "{:.0f} MHz", "temperature_c": "{:.1f} C", "power_w": "{:.2f} W"}


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    warning: bool = False
    exit_status: int = EXIT_OK

    @property
    def level(self) -> str:
        return "FAILED" if self.exit_status else "warning" if self.warning else "ok"


def check_unit(profile: Profile, board: Board | None = None) -> list[Finding]:
    """Checks what a real run needs if this machine is the profile's board, and otherwise what a simulation needs."""
    board = board or probe(profile.board.name)
    on_board = board.matches and board.name != "host"
    found: list[Finding] = []
    with _errors_as_findings(found, "model"):
        payload = Payload.load(profile, simulated=not on_board)
        found.extend(_model(payload))
        for head in payload.bundle.heads:
            with _errors_as_findings(found, f"{head.name} head"):
                found.extend(_head(payload, head))
        with _errors_as_findings(found, "memory"):
            found.append(_memory(payload))
    return [*found, *_board(board, on_board)]


@contextlib.contextmanager
def _errors_as_findings(found: list[Finding], subject: str) -> Iterator[None]:
    try:
        yield
    except (InputError, BackendError, OSError) as error:
        found.append(Finding(subject, str(error), exit_status=EXIT_BAD_INPUT))
    except BudgetError as error:
        found.append(Finding(subject, str(error), exit_status=EXIT_BUDGET))


def _model(payload: Payload) -> Iterator[Finding]:
    bundle, profile = payload.bundle, payload.profile
    files = f"{len(bundle.manifest.sha256)} files match their hashes"
    yield Finding("model", f"{bundle.manifest.name} ({bundle.digest[:12]}) in {bundle.folder}: {files}")
    if payload.backend != profile.backend:
        text = f"{profile.backend} is not installed; {payload.backend} is its stand-in, in simulation only"
        yield Finding("runtime", text, warning=True)
    if payload.costs is None:
        yield Finding("timing", f"simulated runs cannot be timed: {payload.why_untimed}", warning=True)
    else:
        costs = payload.costs
        error = "" if costs.error_percent is None else f", within {costs.error_percent:.0f}%"
        calls = ", ".join(f"{name} {cost_us / 1000:.3g} ms" for name, cost_us in costs.call_us.items())
        yield Finding("timing", f"a call on the {costs.board} is {costs.source} at: {calls}{error} ({costs.method})")


def _head(payload: Payload, head: Head) -> Iterator[Finding]:
    with contextlib.closing(HeadModel(payload.bundle, head, payload.backend, head.batch).backend) as backend:
        about = backend.describe()
    subject, text = f"{head.name} head", f"passes its known answers on {about['runtime']} {about['version']}"
    yield Finding(subject, f"{text}; {about['detail']}" if "detail" in about else text)
    for warning in about["warnings"]:
        yield Finding(subject, warning, warning=True)
    check_engine_size(head.name, about, payload.profile.budgets.engine_mib)


def _memory(payload: Payload) -> Finding:
    plan, size = plan_design_load(payload, payload.profile.board.cores)
    return Finding("memory", f"{size}, with workers: {plan.workers}")


def _board(board: Board, on_board: bool) -> Iterator[Finding]:
    identity, state = board.identity(), board.state()
    if identity.matches:
        readings = [form.format(vars(state)[name]) for name, form in _READINGS.items() if vars(state)[name] is not None]
        facts = [identity.model or identity.machine, f"{identity.cores} cores", identity.power_mode, *readings]
        facts.append(f"swap is {identity.swap or 'unknown'}")
        yield Finding("board", ", ".join(filter(None, facts)))
    for problem in board.problems():
        unfit = on_board and problem.invalidates and not identity.emulated
        yield Finding("board", str(problem), warning=True, exit_status=EXIT_NO_VERDICT if unfit else EXIT_OK)
