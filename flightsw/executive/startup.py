"""Sets up a run in this process: checks all that can be checked, plans memory, picks the environment, and flies."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from pathlib import Path
from typing import Any, Callable

from flightsw import __version__
from flightsw.base import memory, signals
from flightsw.base.errors import require
from flightsw.config.loading import default_profile, load_profile
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload, digest
from flightsw.downlink.radio import FOREVER_US
from flightsw.environment.faults import Faults
from flightsw.environment.interface import Command, Environment, RunInputs
from flightsw.environment.real import RealEnvironment
from flightsw.environment.simulated import SimulatedEnvironment
from flightsw.environment.trace import RecordingEnvironment, TraceEnvironment, is_trace
from flightsw.executive.loop import Flight, RunContext
from flightsw.executive.memory_plan import Plan, default_threads, plan_memory
from flightsw.executive.run_folder import JOURNAL, TRACE, RunFolder
from flightsw.executive.summary import summarise
from flightsw.inference.workers import Workers
from flightsw.passfile import PassReader
from flightsw.state.ring import Ring
from flightsw.state.run_state import Ledger, Orders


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
    header, profile, faults = reader.header, payload.profile, Faults(options.faults)
    roles = payload.roles(header)
    known_start = payload.contacts is None or header.start_time_s is not None
    require(known_start, "the pass has no start time, so a contact table cannot be placed against it")
    faults.check_model(payload)
    plan = _plan(reader, payload, options.threads or default_threads(payload))
    clock = "trace" if options.trace and options.clock != "real" else options.clock

    content = digest(reader.header_checksum, reader.content_checksum, payload.profile_digest, payload.bundle.digest)
    until_us = FOREVER_US if options.until_s is None else round(options.until_s * 1e6)
    context = RunContext(payload, header, reader.ties, int(content[:8], 16), faults, clock != "simulated", until_us)
    traced = digest(content, list(options.faults), until_us)
    identity = digest(traced, clock, payload.backend, payload.costs and dataclasses.asdict(payload.costs), __version__)

    stopping = contextlib.nullcontext(abort) if abort else signals.stop_signal()
    with RunFolder(out, options.spool) as folder, stopping as stop:
        inputs = RunInputs(payload, faults, folder.spool_folder, stop, commands, starved)
        simulation_plan = _plan(reader, payload, profile.board.cores)
        environment: Environment = SimulatedEnvironment(inputs, simulation_plan)
        trace = options.trace or out / TRACE
        if clock == "trace":
            environment = TraceEnvironment(folder.enter_context(trace.open("rb")), traced)
        elif clock == "real":
            require(not trace.exists() or is_trace(trace), f"{trace} exists and is not a trace; choose another --trace")
            environment = RealEnvironment(inputs)

        memory.tune_allocator()
        ring = Ring(plan.geometry, roles)
        workers = Workers(
            payload.bundle, payload.backend, ring, plan.workers, inputs.watchdog_us / 1e6, clock == "real"
        )
        ledger = Ledger((Orders(header.lines),))
        folder.callback(lambda: workers.close(wait=not ledger.counted("broken", "watchdog")))
        checkpoint = folder.begin(identity, keep=trace if clock == "trace" else None)
        if checkpoint:
            checkpoint.check_against(header.lines, plan.geometry, payload.event_lines, out / JOURNAL)
            ledger = checkpoint.ledger
        if clock == "real":
            file = folder.enter_context(trace.open("ab" if checkpoint else "wb"))
            environment = RecordingEnvironment(environment, file, traced)

        first_line = (ledger.step - len(ledger.orders) + 1) * plan.geometry.block_lines
        strips = faults.strips(reader.strips(first_line), header, profile.sensor.required_bands[-1])
        flight = Flight(context, strips, ring, workers, folder, ledger)
        memory.release_start_up_pages()
        if checkpoint:
            flight.warm_up(SimulatedEnvironment(inputs, simulation_plan))
            environment.restore(checkpoint.environment)
        flight.fly(environment, resumed=checkpoint is not None)
        summary = summarise(context, flight, plan, workers.runtimes, clock)
        summary["resumed_at_line"] = first_line if checkpoint else None
        folder.finish(summary)
        return summary


def _plan(reader: PassReader, payload: Payload, threads: int) -> Plan:
    header = reader.header
    tie_bytes = sum(plane.nbytes for plane in reader.ties.planes.values()) if reader.ties else 0
    return plan_memory(
        payload, header.width, len(payload.roles(header)), threads, header.strip_lines * header.line_bytes, tie_bytes
    )
