"""Sets up a run in this process: checks all that can be checked, plans memory, picks the environment, and flies."""

from __future__ import annotations

import contextlib
import threading
from pathlib import Path
from typing import Any, Callable, Iterator

from flightsw.base import memory, signals
from flightsw.base.errors import require
from flightsw.config.loading import default_profile, load_profile
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.environment.interface import Environment, RunInputs
from flightsw.environment.real import RealEnvironment
from flightsw.environment.simulated import SimulatedEnvironment
from flightsw.environment.trace import RecordingEnvironment, TraceEnvironment, is_trace
from flightsw.executive.context import RunContext
from flightsw.executive.journal import Checkpoint
from flightsw.executive.loop import Executive
from flightsw.executive.memory_plan import Plan, default_threads, plan_memory
from flightsw.executive.run_folder import JOURNAL, TRACE, RunFolder
from flightsw.executive.summary import summarise
from flightsw.inference.workers import Workers
from flightsw.passfile import PassReader, Strip
from flightsw.protocol.packets import Cause
from flightsw.state.ring import Ring
from flightsw.state.run_state import RunState
from flightsw.telecommands import Command


def run_file(pass_path: Path, out: Path, options: RunOptions) -> dict[str, Any]:
    with PassReader.open(pass_path) as reader:
        profile = load_profile(
            options.profile or default_profile(reader.header.roles), options.settings, options.backend
        )
        return run_pass(reader, Payload.load(profile, simulated=options.clock != "real"), out, options)


def run_pass(
    reader: PassReader,
    payload: Payload,
    out: Path,
    options: RunOptions,
    commands: Callable[[], list[Command]] = list,
    starved: Callable[[], bool] = bool,
    abort: threading.Event | None = None,
) -> dict[str, Any]:
    """Flies a pass from a file or a live stream, and returns its summary. See RunInputs for the two callables.

    Setting `abort` stops the pass. A caller that gives none leaves that to SIGTERM and SIGINT.
    """
    context = RunContext.of(reader, payload, options)
    plan = _plan(reader, payload, options.threads or default_threads(payload))
    stopping = contextlib.nullcontext(abort) if abort else signals.stop_signal()
    with RunFolder(out, options.spool) as folder, stopping as stop:
        inputs = RunInputs(payload, context.faults, folder.spool_folder, stop, commands, starved)
        return _Run(context, reader, plan, folder, inputs).fly()


class _Run:
    """Whatever can refuse the run is opened first, and only then is the folder touched."""

    def __init__(
        self, context: RunContext, reader: PassReader, plan: Plan, folder: RunFolder, inputs: RunInputs
    ) -> None:
        self._context, self._reader, self._plan, self._folder, self._inputs = context, reader, plan, folder, inputs
        self._trace = context.trace or folder.path / TRACE
        self._state = RunState.at_start(context.header.lines)

    def fly(self) -> dict[str, Any]:
        environment = self._open_environment()
        memory.tune_allocator()
        ring = Ring(self._plan.geometry, self._context.payload.roles(self._context.header))
        workers = self._start_workers(ring)
        checkpoint = self._begin_or_resume()
        environment = self._recorded(environment, resumed=checkpoint is not None)

        first_line = (self._state.loop.step - len(self._state.ladder.orders) + 1) * ring.geometry.block_lines
        executive = Executive(self._context, self._strips(first_line), ring, workers, self._folder, self._state)
        memory.release_start_up_pages()
        if checkpoint:
            executive.warm_up(self._simulated_environment())
            environment.restore(checkpoint.environment)
        ending = executive.fly(environment, resumed=checkpoint is not None)

        summary = summarise(self._context, self._state, ending, self._plan, workers.runtimes)
        summary["resumed_at_line"] = first_line if checkpoint else None
        self._folder.finish(summary)
        return summary

    def _open_environment(self) -> Environment:
        trace = self._trace
        if self._context.clock == "trace":
            return TraceEnvironment(self._folder.enter_context(trace.open("rb")), self._context.trace_identity)
        if self._context.clock == "real":
            require(not trace.exists() or is_trace(trace), f"{trace} exists and is not a trace; choose another --trace")
            return RealEnvironment(self._inputs)
        return self._simulated_environment()

    def _simulated_environment(self) -> SimulatedEnvironment:
        """It plans for the board's cores, whatever the host has."""
        payload = self._context.payload
        plan = _plan(self._reader, payload, payload.profile.board.cores)
        return SimulatedEnvironment(self._inputs, plan.total_mib, plan.workers)

    def _recorded(self, environment: Environment, resumed: bool) -> Environment:
        """A real environment's readings go into the trace."""
        if self._context.clock != "real":
            return environment
        file = self._folder.enter_context(self._trace.open("ab" if resumed else "wb"))
        return RecordingEnvironment(environment, file, self._context.trace_identity)

    def _start_workers(self, ring: Ring) -> Workers:
        payload, watchdog_s, real = self._context.payload, self._inputs.watchdog_us / 1e6, self._context.clock == "real"
        workers = Workers(payload.bundle, payload.backend, ring, self._plan.workers, watchdog_s, sleep=real)
        self._folder.callback(lambda: workers.close(wait=not self._state.budgets.breaches[Cause.WATCHDOG]))
        return workers

    def _begin_or_resume(self) -> Checkpoint | None:
        """Opens the folder. If it holds this run unfinished, the state becomes that of its last checkpoint."""
        context = self._context
        checkpoint = self._folder.begin(context.identity, keep=self._trace if context.clock == "trace" else None)
        if checkpoint:
            journal = self._folder.path / JOURNAL
            checkpoint.check_against(context.header.lines, self._plan.geometry, context.payload.event_lines, journal)
            self._state = checkpoint.state
        return checkpoint

    def _strips(self, first_line: int) -> Iterator[Strip]:
        context = self._context
        default_band = context.payload.profile.sensor.required_bands[-1]
        return context.faults.strips(self._reader.strips(first_line), context.header, default_band)


def _plan(reader: PassReader, payload: Payload, threads: int) -> Plan:
    header = reader.header
    tie_bytes = sum(plane.nbytes for plane in reader.ties.planes.values()) if reader.ties else 0
    return plan_memory(
        payload, header.width, len(payload.roles(header)), threads, header.strip_lines * header.line_bytes, tie_bytes
    )
