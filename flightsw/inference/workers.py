"""Worker threads that run the networks. Each owns its own copies, and a hung one can be left behind."""

from __future__ import annotations

import itertools
import math
import operator
import queue
import threading
import time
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


class Tiles:
    """Tiles of one head and one calibration. `places` has the row and the column of each on the head's lattice."""

    def __init__(self, head: Head, places: np.ndarray, bands: Mapping[str, Band]) -> None:
        self.head, self.places, self.bands = head, places, bands
        side = head.stride // head.scale if head.combiner == "segment" else 1
        self.scores = np.full((len(head.targets), len(places), side, side), NO_VERDICT, np.uint8)

    def calls(self, batch: int) -> list[Call]:
        size = len(self.places)
        return [Call(self, batch, start, min(start + batch, size)) for start in range(0, size, batch)]


class Call:
    """One batch: the tiles from `start` to `stop`. Thousands may be in flight, so it is kept small."""

    __slots__ = "batch delay_us done error fault head latency_us nan start stop tiles work_us".split()  # noqa: SIM905

    def __init__(self, tiles: Tiles, batch: int, start: int, stop: int) -> None:
        self.tiles, self.head, self.batch, self.start, self.stop = tiles, tiles.head, batch, start, stop
        self.done, self.nan = Latch(), False
        self.error: Exception | None = None
        self.fault: str | None = None  # injected: "nan" or "raise"
        self.delay_us: float = 0  # injected: infinite for a hang
        self.latency_us = self.work_us = 0  # of the backend alone, and with gathering and scoring

    @property
    def places(self) -> np.ndarray:
        return self.tiles.places[self.start : self.stop]

    @property
    def scores(self) -> np.ndarray:
        return self.tiles.scores[:, self.start : self.stop]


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
        for _, same in itertools.groupby(due, operator.attrgetter("tiles")):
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
        tiles, head, batch, first, inputs = calls[0].tiles, calls[0].head, calls[0].batch, calls[0].start, None
        for call in calls:
            began = time.perf_counter_ns()
            try:
                if networks[head.name].batch != batch:
                    networks[head.name].backend.close()
                    networks[head.name] = HeadModel(self._bundle, head, self._backend, batch)
                if inputs is None:
                    inputs = networks[head.name].encode(self._ring, tiles.places[first : calls[-1].stop], tiles.bands)
                self._run(call, networks[head.name], inputs[call.start - first : call.stop - first])
            except Exception as error:  # whatever a backend throws costs this batch, not the pass
                call.error = error.with_traceback(None)  # which would keep every input alive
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
        if call.fault != "nan":
            network.score(stored, call.scores)
        call.nan = call.fault == "nan" or (network.may_give_nan and NO_VERDICT in call.scores)
