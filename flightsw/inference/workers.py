"""Worker threads that run the networks. Each owns its own copies, and a hung one can be left behind."""

from __future__ import annotations

import itertools
import math
import queue
import threading
import time
from dataclasses import dataclass, field
from typing import Mapping, Sequence

import numpy as np

from flightsw.bands import Band
from flightsw.bundle import Bundle, Head
from flightsw.inference.model import NO_VERDICT, HeadModel
from flightsw.state.ring import Ring

#: The most input values that a worker prepares at once, unless one batch has more.
GROUP_ELEMENTS = 1 << 16


class Latch:
    """As `threading.Event` for one waiter, but far lighter, since every call has one."""

    __slots__ = ("_lock",)

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        self._lock.release()

    def wait(self, timeout_s: float) -> bool:
        opened = self._lock.acquire(timeout=timeout_s)
        if opened:
            self._lock.release()
        return opened


@dataclass(eq=False)
class Call:
    """One batch of tiles, named by their lattice rows and columns."""

    head: Head
    batch: int
    rows: np.ndarray
    columns: np.ndarray
    bands: Mapping[str, Band]
    fault: str | None = None  # injected: "nan" or "raise"
    delay_us: float = 0  # injected: infinite for a hang
    scores: list[np.ndarray] | None = None
    nan: bool = False
    error: Exception | None = None
    latency_us: int = 0  # of the backend alone
    work_us: int = 0  # with gathering and scoring
    done: Latch = field(default_factory=Latch)


class Workers:
    """With one thread the caller waits for each call, so the loop and the network share one core."""

    def __init__(self, bundle: Bundle, backend: str, ring: Ring, count: int, watchdog_s: float, sleep: bool) -> None:
        self.count = count
        self.runtimes: dict[str, dict[str, object]] = {}
        self._bundle, self._backend, self._ring = bundle, backend, ring
        self._in_turn, self._watchdog_s, self._sleep = count == 1, watchdog_s, sleep
        self._calls: queue.SimpleQueue[list[Call] | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._opened: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
        self._stuck = False
        for _ in range(count):  # one at a time, so that their start-up peaks do not add
            self._threads.append(threading.Thread(target=self._work, daemon=True))
            self._threads[-1].start()
            error = self._opened.get()
            if error:
                self.close()
                raise error

    def submit(self, calls: Sequence[Call]) -> None:
        """Neighbouring calls go to a worker together, so that their tiles are gathered and normalised in one go."""
        due = [call for call in calls if self._sleep or call.delay_us < math.inf]
        for _, same in itertools.groupby(due, lambda call: (call.head.name, id(call.bands))):
            group = list(same)
            size = max(GROUP_ELEMENTS // (group[0].batch * math.prod(group[0].head.input_shape)), 1)
            for start in range(0, len(group), size):
                self._calls.put(group[start : start + size])
        if due and self._in_turn and not self._stuck:
            self._stuck = not due[-1].done.wait(min(self._watchdog_s, threading.TIMEOUT_MAX))

    def keep_one(self) -> None:
        """Frees the memory of all workers but one."""
        for _ in range(self.count - 1):
            self._calls.put(None)
        self.count = 1

    def close(self, wait: bool = True) -> None:
        for _ in self._threads:
            self._calls.put(None)
        for thread in self._threads if wait else ():
            thread.join(self._watchdog_s)
        del self._ring  # a hung thread keeps this object alive, and a bench unit flies on

    def _work(self) -> None:
        networks: dict[str, HeadModel] = {}
        try:
            for head in self._bundle.heads:
                networks[head.name] = HeadModel(self._bundle, head, self._backend, head.batch)
                if head.name not in self.runtimes:
                    self.runtimes[head.name] = networks[head.name].backend.describe()
        except Exception as error:
            self._opened.put(error)
        else:
            self._opened.put(None)
            for group in iter(self._calls.get, None):
                self._run_group(group, networks)
        finally:
            for network in networks.values():
                network.backend.close()

    def _run_group(self, calls: list[Call], networks: dict[str, HeadModel]) -> None:
        head, batch, inputs, first = calls[0].head, calls[0].batch, None, 0
        for call in calls:
            began = time.perf_counter_ns()
            try:
                if networks[head.name].batch != batch:
                    networks[head.name].backend.close()
                    networks[head.name] = HeadModel(self._bundle, head, self._backend, batch)
                if inputs is None:
                    rows = np.concatenate([call.rows for call in calls])
                    columns = np.concatenate([call.columns for call in calls])
                    inputs = networks[head.name].encode(self._ring, rows, columns, call.bands)
                self._run(call, networks[head.name], inputs[first : first + len(call.rows)])
            except Exception as error:  # whatever a backend throws costs this batch, not the pass
                call.error = error.with_traceback(None)  # which would keep every input alive
            first += len(call.rows)
            call.work_us = (time.perf_counter_ns() - began) // 1000
            call.done.set()

    def _run(self, call: Call, network: HeadModel, inputs: np.ndarray) -> None:
        started = time.perf_counter_ns()
        if call.delay_us and self._sleep:
            threading.Event().wait(min(call.delay_us / 1e6, threading.TIMEOUT_MAX))
        if call.fault == "raise":
            raise RuntimeError("injected backend fault")
        stored = network.backend.run(inputs)
        call.latency_us = (time.perf_counter_ns() - started) // 1000
        scores = network.scores(stored)
        call.scores = [np.full_like(score, NO_VERDICT) for score in scores] if call.fault == "nan" else scores
        call.nan = call.fault == "nan" or (network.may_give_nan and any(NO_VERDICT in score for score in scores))
