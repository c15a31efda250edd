"""Worker threads that run the networks. Each owns its own copies, and a hung one can be left behind."""

from __future__ import annotations

import math
import queue
import threading
import time
from dataclasses import dataclass, field
from typing import Mapping

import numpy as np

from flightsw.bands import Band
from flightsw.bundle import Bundle, Head
from flightsw.network import NO_VERDICT, Network
from flightsw.ring import Ring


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
    error: Exception | None = None
    latency_us: int = 0  # of the backend alone
    work_us: int = 0  # with gathering and scoring
    done: threading.Event = field(default_factory=threading.Event)


class Workers:
    """With one thread the caller waits for each call, so the loop and the network share one core."""

    def __init__(self, bundle: Bundle, backend: str, ring: Ring, count: int, watchdog_s: float, sleep: bool) -> None:
        self.count = count
        self.runtimes: dict[str, dict[str, object]] = {}
        self._bundle, self._backend, self._ring = bundle, backend, ring
        self._in_turn, self._watchdog_s, self._sleep = count == 1, watchdog_s, sleep
        self._calls: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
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

    def submit(self, call: Call) -> None:
        if call.delay_us == math.inf and not self._sleep:
            return
        self._calls.put(call)
        if self._in_turn and not self._stuck:
            self._stuck = not call.done.wait(self._watchdog_s)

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

    def _work(self) -> None:
        networks: dict[str, Network] = {}
        try:
            for head in self._bundle.heads:
                networks[head.name] = Network(self._bundle, head, self._backend, head.batch)
                if head.name not in self.runtimes:
                    self.runtimes[head.name] = networks[head.name].backend.describe()
        except Exception as error:
            self._opened.put(error)
        else:
            self._opened.put(None)
            for call in iter(self._calls.get, None):
                try:
                    self._run(call, networks)
                except Exception as error:  # whatever a backend throws costs this batch, not the pass
                    call.error = error
                call.done.set()
        finally:
            for network in networks.values():
                network.backend.close()

    def _run(self, call: Call, networks: dict[str, Network]) -> None:
        head = call.head
        if networks[head.name].batch != call.batch:
            networks[head.name].backend.close()
            networks[head.name] = Network(self._bundle, head, self._backend, call.batch)
        network = networks[head.name]
        began = time.perf_counter_ns()
        batch = network.encode(self._ring.tiles(head, call.rows, call.columns), call.bands, len(call.rows))
        started = time.perf_counter_ns()
        if call.delay_us and self._sleep:
            threading.Event().wait(min(call.delay_us / 1e6, threading.TIMEOUT_MAX))
        if call.fault == "raise":
            raise RuntimeError("injected backend fault")
        stored = network.backend.run(batch)
        call.latency_us = (time.perf_counter_ns() - started) // 1000
        call.scores = network.scores(stored)
        if call.fault == "nan":
            call.scores = [np.full_like(score, NO_VERDICT) for score in call.scores]
        call.work_us = (time.perf_counter_ns() - began) // 1000
