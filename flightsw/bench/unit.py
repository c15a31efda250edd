"""The unit's state, and the thread that flies one pass after another."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import os
import queue
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Callable

import numpy as np

from backends import BackendError
from backends.boards import probe
from flightsw import __version__
from flightsw.base import memory
from flightsw.base.errors import EXIT_BAD_INPUT, EXIT_BUDGET, BudgetError, InputError, WrongTablesError, require
from flightsw.base.memory import MIB
from flightsw.bench.link import TICK_S, Channel, Frame
from flightsw.bench.outbox import Outbox
from flightsw.bench.pacing import always_in_contact, check_hashes, on_bench
from flightsw.bench.sources import LinkFeed, LoopedPass, receive_held
from flightsw.bench.systemd import Watchdog
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.environment.faults import Faults
from flightsw.environment.feed import Feed
from flightsw.executive.headline import describe
from flightsw.executive.startup import run_pass
from flightsw.passfile import PassReader
from flightsw.protocol.reports import Failure, RefusalError, refuse_unless
from flightsw.telecommands import Command, Opening, Start
from flightsw.uplink.activation import Activation
from flightsw.uplink.preflight import preflight
from flightsw.uplink.receiver import Receiver
from flightsw.uplink.settings import Settings
from flightsw.uplink.staging import Staging
from flightsw.uplink.store import Store

if TYPE_CHECKING:
    from flightsw.downlink.transmitter import PassRadio, Transmitter

#: The loop reports progress once a block, and the service's watchdog allows 30 s.
MAX_BLOCK_S = 20.0
#: The link's threads leave holes in the loop's heap, which are given back this often.
_TRIM_STEPS = 8
#: The folder, within the state folder, of the camera's latest pass.
CAMERA = "camera-pass"
#: When a pass's packets are all made, it waits this long for a port that takes none: on a bench, and in a single run.
_BENCH_PATIENCE_S, _RUN_PATIENCE_S = 5.0, 30.0
_PASS_ERRORS = (InputError, BackendError, BudgetError, OSError, MemoryError)


def log(line: str) -> None:
    print(f"flightsw: {line}", file=sys.stderr, flush=True)


@dataclass
class PassRequest:
    run: str  # the bench's name for it, or CAMERA
    open: Callable[[], PassReader]
    folder: Path
    payload: Payload
    options: RunOptions
    opening: Opening
    feed: Feed | None
    abort: threading.Event = field(default_factory=threading.Event)
    done: threading.Event = field(default_factory=threading.Event)
    summary: dict[str, Any] | None = None


class Unit:
    """`fly_until_stopped` runs on the main thread. The link's threads call the rest."""

    def __init__(self, profile: Profile, threads: int | None, outbox: Outbox) -> None:
        self.outbox, self.store = outbox, Store(outbox.folder)
        self.staging = Staging(outbox.folder / "staging")
        self.receiver, self.settings = Receiver(self.staging), Settings(self.store)
        self.activation = Activation(profile, self.store, self.staging)
        self.request: PassRequest | None = None
        self.stopping = False
        self.transmitter: Transmitter | None = None  # for the camera's passes, and with a radio for all
        self.has_radio = False
        self._threads, self._watchdog = threads, Watchdog()
        self._requests: queue.SimpleQueue[PassRequest] = queue.SimpleQueue()
        self._held: BinaryIO | None = None
        self._held_mib = 0.0
        self._steps = itertools.count()
        self._busy = threading.Lock()  # flying, or taking a pass to hold

    @property
    def payload(self) -> Payload:
        """What the next pass will fly."""
        return self.activation.payload

    def status(self) -> dict[str, Any]:
        self.activation.follow_install()
        payload, selection, request = self.payload, self.activation.selection, self.request
        profile, board = payload.profile, probe(payload.profile.board.name)
        model = {"name": payload.bundle.manifest.name, "sha256": payload.bundle.digest}
        return {
            "profile": {"name": profile.name, "sha256": payload.profile_digest},
            "model": {**model, "origin": selection.origin, "proven": selection.proven},
            "notice": self.store.kept.notice or None,
            "backend": payload.backend,
            "versions": {"flightsw": __version__, "python": sys.version.split()[0], "numpy": np.__version__},
            "board": dataclasses.asdict(board.identity()),
            "problems": [dataclasses.asdict(problem) for problem in board.problems()],
            "memory_mib": memory.memory_mib()[0],
            "held_mib": self._held_mib,
            "flying": request and request.run,
            "runs": self.outbox.runs(),
            "spool": self.transmitter
            and {"packets": self.transmitter.spool.packets, "alerts": self.transmitter.spool.unsent_alerts},
            "radio": self.has_radio,
            "staged": [path.name for path in self.staging.files()],
            "uploading": self.receiver.progress(),
            "command_apid": profile.link.apids["link"],
            "max_packet_bytes": profile.link.max_packet_bytes,
        }

    def hold(self, channel: Channel) -> None:
        self._claim()
        try:
            if self._held:
                self._held.close()
            self._held, self._held_mib = None, 0.0
            channel.send_json(Frame.REPLY, {})
            self._held = receive_held(channel)
            self._held_mib = self._held.tell() / MIB
        finally:
            self._busy.release()

    def admit(self, start: Start, channel: Channel | None) -> PassRequest:
        """Reserves the unit for a pass, which `launch` must follow."""
        Faults(start.faults)  # refuses any that is unknown
        refuse_unless(channel or start.held, Failure.WRONG_STATE, "a pass cannot be fed over the radio")
        options = RunOptions(threads=start.threads or self._threads, clock="real", faults=start.faults)
        self.activation.follow_install()
        self._claim()
        try:
            payload = self.activation.begin_pass()
            check_hashes(start, payload, self.activation.original)
            paced = on_bench(payload, start.line_rate_hz)
            refuse_unless(self._held or not start.held, Failure.WRONG_STATE, "the unit holds no pass")
            self.outbox.create(start.run)
        except BaseException:
            self.activation.end_pass(None, networks_ran=False)
            self._busy.release()
            raise
        feed = LinkFeed(channel) if channel and not start.held else None
        opener, opening = functools.partial(self._open, start, feed), self.settings.begin_pass(payload)
        self.request = PassRequest(start.run, opener, self.outbox.path(start.run), paced, options, opening, feed)
        return self.request

    def fly_from_camera(self, reader: PassReader, feed: Feed) -> dict[str, Any] | None:
        """Waits for the unit to be free and for the pass to end. Returns its summary, if it was flown."""
        self.activation.follow_install()
        if not self._busy.acquire(timeout=1):
            log("the camera waits, because the unit is busy with another pass")
            self._busy.acquire()
        options = RunOptions(threads=self._threads, clock="real", trace=Path(os.devnull))
        request = self._local_request(reader, feed, self.outbox.folder / CAMERA, options)
        self.launch(request)
        request.done.wait()
        return request.summary

    def fly_once(
        self, reader: PassReader, feed: Feed | None, out: Path, options: RunOptions, stop: threading.Event
    ) -> dict[str, Any]:
        """Flies a pass in this thread, and sends until its packets have gone or no contact is left."""
        self._busy.acquire()
        request, failure = self._local_request(reader, feed, out, options), None
        request.abort = stop
        try:
            request.summary = self._fly(request, self._radio(request, _RUN_PATIENCE_S, for_contacts=True))
            return request.summary
        except _PASS_ERRORS as error:
            failure = self._model_failure(request, error)
            raise
        finally:
            self._end_pass(request, failure)

    def launch(self, request: PassRequest) -> None:
        self._requests.put(request)

    def abort(self) -> bool:
        request = self.request
        if request:
            request.abort.set()
        return request is not None

    def stop(self) -> None:
        self.stopping = True
        self.abort()

    def fly_until_stopped(self) -> None:
        self._watchdog.notify("READY=1")
        while self.request or not self.stopping:
            self._watchdog.feed()
            with contextlib.suppress(queue.Empty):
                self._complete(self._requests.get(timeout=TICK_S))
        self._watchdog.notify("STOPPING=1")

    def _claim(self) -> None:
        refuse_unless(not self.stopping, Failure.BUSY, "the unit is stopping")
        refuse_unless(
            self._busy.acquire(timeout=1), Failure.BUSY, "the unit is busy with another pass; wait for it, or abort it"
        )

    def _local_request(self, reader: PassReader, feed: Feed | None, out: Path, options: RunOptions) -> PassRequest:
        """The transmitter has the contacts, so the pass itself knows of none."""
        payload = self.activation.begin_pass()
        opening = self.settings.begin_pass(payload)
        self.request = PassRequest(CAMERA, lambda: reader, out, always_in_contact(payload), options, opening, feed)
        return self.request

    def _open(self, start: Start, feed: Feed | None) -> PassReader:
        if feed:
            reader = feed.open("the feed")
        else:
            assert self._held
            reader = LoopedPass(self._held, start.lines)
        if start.checksums:
            reader.header_checksum, reader.content_checksum = start.checksums
        return reader

    def _complete(self, request: PassRequest) -> None:
        outcome: dict[str, Any] = {"error": None, "held_mib": 0.0 if request.feed else self._held_mib}
        failure, from_camera = None, request.run == CAMERA
        memory.reset_peak()
        try:
            patience_s = None if from_camera else _BENCH_PATIENCE_S
            radio = self._radio(request, patience_s) if from_camera or self.has_radio else None
            request.summary = self._fly(request, radio)
        except _PASS_ERRORS as error:
            status = EXIT_BUDGET if isinstance(error, (BudgetError, MemoryError)) else EXIT_BAD_INPUT
            outcome.update(error=str(error) or "out of memory", exit_status=status)
            failure = self._model_failure(request, error)
        outcome["notice"] = self._end_pass(request, failure) or None
        outcome["feed_failure"] = request.feed and request.feed.failure
        memory.reset_peak()
        if not from_camera:
            self.outbox.seal(request.run, outcome)
        elif request.summary:
            log(" ".join([f"pass {request.summary['pass']['number']} was", *describe(request.summary).splitlines()]))
        else:
            log(f"the camera's pass was not flown: {outcome['error']}")
        self.request = None
        self._busy.release()
        request.done.set()

    def _end_pass(self, request: PassRequest, failure: str | None) -> str:
        """Returns the notice, if an unproven model failed in this pass and was rolled back."""
        summary = request.summary
        if summary and {"backend", "watchdog"} & set(summary["budgets_broken"]):
            failure = "its first pass failed in its backend"
        self.settings.end_pass(request.opening, summary)
        return self.activation.end_pass(failure, networks_ran=bool(summary and summary["timing"]["calls"]))

    def _radio(self, request: PassRequest, patience_s: float | None, for_contacts: bool = False) -> PassRadio:
        """With no `patience_s` the pass ends as soon as its packets are made, and keeps no copy of them."""
        from flightsw.downlink.transmitter import PassRadio

        transmitter = self.transmitter
        assert transmitter

        def stopping() -> bool:
            self._watchdog.feed()
            return request.abort.is_set()

        def wait() -> None:
            if patience_s is not None:
                transmitter.wait_until_sent(stopping, patience_s, for_contacts)

        return PassRadio(transmitter, wait, copied=patience_s is not None)

    def _model_failure(self, request: PassRequest, error: Exception) -> str | None:
        """Returns the reason, if it was an unproven model and not the pass that kept a flight from starting."""
        if isinstance(error, WrongTablesError):
            return str(error)
        if isinstance(error, BackendError):
            return f"its first pass failed in its backend: {error}"
        flown = self.activation.in_flight
        try:
            if flown and not flown.proven:
                preflight(request.payload.profile, lambda _: self._watchdog.feed())
        except RefusalError as refusal:
            return f"it no longer passes its checks: {refusal}"
        return None

    def _fly(self, request: PassRequest, radio: PassRadio | None) -> dict[str, Any]:
        if request.feed:
            request.feed.on_wait, request.feed.stopping = self._watchdog.feed, request.abort.is_set
        reader, payload = request.open(), request.payload
        block_s = payload.line_period_us(reader.header) / 1e6 * payload.profile.sensor.block_lines
        slow = f"a block of lines would take over {MAX_BLOCK_S:g} s; choose a higher line rate"
        require(request.run == CAMERA or block_s <= MAX_BLOCK_S, slow)  # waiting for a camera feeds the watchdog
        commands = functools.partial(self._each_step, request)
        return run_pass(
            reader,
            payload,
            request.folder,
            request.options,
            commands,
            request.feed,
            request.abort,
            request.opening,
            radio=radio,
        )

    def _each_step(self, request: PassRequest) -> list[Command]:
        self._watchdog.feed()
        if next(self._steps) % _TRIM_STEPS == 0:
            memory.trim_heap()
        if self.stopping:
            request.abort.set()
        return self.settings.take()
