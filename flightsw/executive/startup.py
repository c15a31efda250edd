"""Sets up a run in this process: checks all that can be checked, plans memory, picks the environment, and flies."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator

from flightsw.base import memory, signals
from flightsw.base.errors import require
from flightsw.config.loading import default_profile, load_profile
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.environment.interface import Environment, RunInputs
from flightsw.environment.real import RealEnvironment
from flightsw.environment.simulated import SimulatedEnvironment
from flightsw.environment.trace import RecordingEnvironment, TraceEnvironment, is_trace
from flightsw.executive.context import RunContext, Turn
from flightsw.executive.journal import Checkpoint
from flightsw.executive.loop import Executive
from flightsw.executive.memory_plan import Plan, default_threads, plan_pass
from flightsw.executive.run_folder import JOURNAL, TRACE, RunFolder
from flightsw.executive.summary import summarise
from flightsw.inference.workers import Workers
from flightsw.passfile import Landing, PassHeader, PassReader, Strip
from flightsw.pipeline.acquisition.ground_lines import ground_lines
from flightsw.protocol.packets import Cause
from flightsw.state.ring import Geometry, Ring
from flightsw.state.run_state import LadderState, Orders, RunState, UploadState
from flightsw.state.sensor import HealthState
from flightsw.suspects import of_sensor
from flightsw.telecommands import Command, Opening

if TYPE_CHECKING:
    from flightsw.downlink.transmitter import PassRadio
    from flightsw.environment.feed import Feed

#: A shorter wait than this at a full pipe is not worth a note.
_FULL_NOTE_S = 0.1


def profile_for(header: PassHeader, options: RunOptions) -> Profile:
    name = options.profile or default_profile(header.roles, header.labels)
    return load_profile(name, options.settings, options.backend)


def run_file(pass_path: Path, out: Path, options: RunOptions) -> dict[str, Any]:
    with PassReader.open(pass_path) as reader:
        payload = Payload.load(profile_for(reader.header, options), simulated=options.clock != "real")
        return run_pass(reader, payload, out, options)


def run_pass(
    reader: PassReader,
    payload: Payload,
    out: Path,
    options: RunOptions,
    commands: Callable[[], list[Command]] = list,
    feed: Feed | None = None,
    abort: threading.Event | None = None,
    opening: Opening | None = None,
    turn: Turn | None = None,
    radio: PassRadio | None = None,
) -> dict[str, Any]:
    """Flies a pass and returns its summary. If it comes from a `feed`, the reader is the one that the feed opened.

    Setting `abort` stops the pass. A caller that gives none leaves that to SIGTERM and SIGINT.
    """
    raw, reader = reader, ground_lines(reader, payload.profile, payload.calibration)
    context = replace(RunContext.of(reader, payload, options, opening), turn=turn)
    if feed or radio:
        context = replace(context, resumable=False, identity=os.urandom(32).hex())
    if feed:
        context = _fed(context, feed, raw)
    plan = _plan(reader, context, options.threads or default_threads(payload), opening)
    stopping = contextlib.nullcontext(abort) if abort else signals.stop_signal()
    with RunFolder(out, options.spool, radio) as folder, stopping as stop:
        inputs = RunInputs(payload, context.faults, folder.spool_folder, stop, commands, feed)
        if feed:
            feed.stopping = stop.is_set
        return _Run(context, reader, plan, folder, inputs).fly()


class _Run:
    """Whatever can refuse the run is opened first, and only then is the folder touched."""

    def __init__(
        self, context: RunContext, reader: PassReader, plan: Plan, folder: RunFolder, inputs: RunInputs
    ) -> None:
        self._context, self._reader, self._plan, self._folder, self._inputs = context, reader, plan, folder, inputs
        self._trace = context.trace or folder.path / TRACE
        self._state = RunState.at_start(context.header.lines)
        self._recording: RecordingEnvironment | None = None
        self._notes: list[str] = []

    def fly(self) -> dict[str, Any]:
        environment = self._open_environment()
        if not self._context.turn:
            memory.tune_allocator()
        ring = Ring(self._plan.geometry, self._context.payload.roles(self._context.header))
        workers = self._start_workers(ring)
        checkpoint = self._begin_or_resume()
        environment = self._recorded(environment, resumed=checkpoint is not None)

        first_line = (self._state.loop.step - len(self._state.ladder.orders) + 1) * ring.geometry.block_lines
        self._folder.enter_context(memory.settled_heap())
        executive = Executive(
            self._context,
            functools.partial(self._strips, first_line),
            ring,
            workers,
            self._folder,
            self._state,
            self._inputs.feed,
        )
        resumed_at_line = self._state.packetiser.lines_mapped if checkpoint else None
        if checkpoint:
            executive.warm_up(self._simulated_environment())
            environment.restore(checkpoint.environment)
        if self._folder.radio:
            self._folder.radio.begin(self._folder.downlink, self._context.header.start_time_s, self._context.until_us)
        ending = executive.fly(environment, resumed=checkpoint is not None)

        summary = summarise(self._context, self._state, ending, self._plan, workers.runtimes)
        summary["resumed_at_line"] = resumed_at_line
        summary["timing"]["ended_s"] = self._state.loop.time_us / 1e6
        self._add_spool(summary)
        _add_feed(summary, self._inputs.feed)
        self._folder.finish(summary)
        return summary

    def _open_environment(self) -> Environment:
        trace = self._trace
        if self._context.clock == "trace":
            played = TraceEnvironment(self._folder.enter_context(trace.open("rb")), self._context.trace_identity)
            self._context = replace(self._context, opening=played.opening)
            if played.format_version < 3:  # its release may have had a shorter lag, and so fewer steps
                planned, heads = self._plan.geometry, self._context.payload.bundle.heads
                geometry = Geometry.of(planned.width, planned.block_lines, heads, await_monitor=False)
                self._plan = replace(self._plan, geometry=geometry)
            if played.from_another_release:
                self._notes.append(
                    "The trace is from another release, so this downlink's bytes may differ from its own."
                )
            return played
        if self._context.clock == "real":
            require(not trace.exists() or is_trace(trace), f"{trace} exists and is not a trace; choose another --trace")
            return RealEnvironment(self._inputs)
        return self._simulated_environment()

    def _simulated_environment(self) -> SimulatedEnvironment:
        """It plans for the board's cores, whatever the host has."""
        plan = _plan(self._reader, self._context, self._context.payload.profile.board.cores)
        depth, own_process = plan.geometry.call_depth, not self._context.turn
        return SimulatedEnvironment(self._inputs, plan.total_mib, plan.workers, depth, own_process)

    def _recorded(self, environment: Environment, resumed: bool) -> Environment:
        """A real environment's readings go into the trace, unless that is the null device."""
        if self._context.clock != "real" or self._trace == Path(os.devnull):
            return environment
        file = self._folder.enter_context(self._trace.open("ab" if resumed else "wb", buffering=0))
        self._recording = RecordingEnvironment(environment, file, self._context.trace_identity, self._context.opening)
        self._folder.callback(self._recording.flush)
        return self._recording

    def _start_workers(self, ring: Ring) -> Workers:
        payload, watchdog_s, real = self._context.payload, self._inputs.watchdog_us / 1e6, self._context.clock == "real"
        workers = Workers(payload.bundle, payload.backend, ring, self._plan.workers, watchdog_s, sleep=real)
        self._folder.callback(lambda: workers.close(wait=not self._state.budgets.breaches[Cause.WATCHDOG]))
        return workers

    def _begin_or_resume(self) -> Checkpoint | None:
        """Opens the folder. If it holds this run unfinished, the state becomes that of its last checkpoint."""
        context, folder, journal = self._context, self._folder, self._folder.path / JOURNAL
        keep = self._trace if context.clock == "trace" else None
        checkpoint = folder.begin(context.identity, context.clock == "simulated", keep)
        if checkpoint:
            header, payload = context.header, context.payload
            checkpoint.check_against(
                header.lines, self._plan.geometry, payload.roles(header), payload.event_lines, journal
            )
            self._state = checkpoint.state
            self._context = replace(context, pass_number=checkpoint.pass_number)
        else:
            self._state = _opening_state(context)
            self._context = context.as_flight(0 if folder.radio else folder.spool.earlier)
        folder.pass_number = self._context.pass_number
        return checkpoint

    def _add_spool(self, summary: dict[str, Any]) -> None:
        """Says what became of the fire alerts, and of whatever else the disk could not keep."""
        spool, set_aside, notes = self._folder.spool, self._folder.set_aside, summary["notes"]
        summary["alerts"].update(unsent=spool.unsent_alerts, dropped=spool.dropped_alerts)
        summary["packets"].update(spool_bytes=spool.size_bytes, spool_peak_bytes=spool.peak_bytes)
        notes += [*self._context.opening.notes, *self._notes]
        if remembered := sum(each.columns for each in self._context.opening.suspects):
            until = "until `flightsw-ground command reset suspect-elements`"
            notes.append(f"Earlier passes found {remembered:,} of the suspect elements, which the unit keeps {until}.")
        if self._folder.took_over:
            notes.append(
                "An earlier release left this run unfinished. It was flown again, with its unsent packets kept."
            )
        if self._folder.downlink.filled:
            effect = (
                "so downlink.bin lacks some of what was sent" if self._folder.radio else "which stopped the downlink"
            )
            notes.append(f"The disk that holds {self._folder.path} filled, {effect}.")
        if self._recording and not self._recording.flush():
            notes.append("The disk filled, so the trace is cut short and will not play.")
        if set_aside:
            notes.append(f"An earlier run's unsent packets were moved to {set_aside}.")

    def _strips(self, first_line: int, landing: Landing) -> Iterator[Strip]:
        context = self._context
        default_band = context.payload.profile.sensor.required_bands[-1]
        strips = context.faults.strips(self._reader.strips(first_line, landing), context.header, default_band)
        return itertools.chain(strips, self._inputs.feed.end(self._reader)) if self._inputs.feed else strips


def _fed(context: RunContext, feed: Feed, raw: PassReader) -> RunContext:
    """Tells the feed what pace to expect, and returns the context of a pass that comes through it."""
    payload, header = context.payload, context.header
    strip_s = min(payload.line_period_us(raw.header) * raw.header.strip_lines / 1e6, 3600)
    feed.expect_strips(payload.line_period_us(header) * payload.profile.sensor.block_lines / 1e6, strip_s)
    opening = replace(context.opening, live=feed.live and context.clock == "real")
    return replace(context, opening=opening, growing=header.open_ended or getattr(raw.ties, "streamed", False))


def _add_feed(summary: dict[str, Any], feed: Feed | None) -> None:
    summary["feed"] = report = feed.report() if feed else None
    if report and report["failure"]:
        summary["notes"].append(f"The feed ended early: {report['failure']}.")
    if report and (report["full_s"] or 0) >= _FULL_NOTE_S:
        waited = "in which the camera had to wait or keep its own lines"
        summary["notes"].append(f"The pipe was full for up to {report['full_s']:.1f} s, {waited}.")
    if report and report["refused_samples"]:
        faulty = "were damaged, impossible or out of order, and were left out"
        summary["notes"].append(f"{report['refused_samples']:,} navigation samples {faulty}.")


def _opening_state(context: RunContext) -> RunState:
    """The state before the first line, with the settings that the unit keeps."""
    opening, known = context.opening, context.payload.thresholds
    for name, value in opening.thresholds.items():
        require(name in known and known[name].allows(value), f"the profile does not allow {name[:80]} to be {value:g}")
    orders = Orders(context.header.lines, thresholds=dict(opening.thresholds))
    remembered = of_sensor(opening.suspects, context.header.width, context.payload.roles(context.header))
    offsets = context.payload.profile.sensor.band_offsets
    health = HealthState(suspects=tuple(each.on_ground(offsets) for each in remembered))
    return RunState(LadderState((orders,)), uploads=UploadState(opening.contacts, opening.hot_spots), health=health)


def _plan(reader: PassReader, context: RunContext, threads: int, opening: Opening | None = None) -> Plan:
    """A trace holds its own memory readings, so it plays whether or not the plan fits."""
    return plan_pass(context.payload, reader, threads, opening, must_fit=context.clock != "trace")
