"""A real radio's sending: a thread that empties a spool into a port, by priority, in contacts, at the link's rate.

It goes by the machine's clock, whether or not a pass is in flight, and the loop never waits for it.
"""

from __future__ import annotations

import collections
import contextlib
import math
import threading
import time
from pathlib import Path
from typing import Callable

from flightsw.base.files import locked_folder
from flightsw.config.link import ALWAYS, Link
from flightsw.downlink.encoder import NO_PASS, Encoder
from flightsw.downlink.port import TICK_S, Port
from flightsw.downlink.recorder import Recorder
from flightsw.downlink.schedule import Contact, Schedule, Table
from flightsw.downlink.spool import Spool
from flightsw.downlink.spool_state import QUEUED
from flightsw.protocol import packets
from flightsw.protocol.packets import Priority
from flightsw.state.run_state import TelemetryState

#: A port that vanishes takes its buffers with it, so this much of what it last took is sent again.
REPEATED_BYTES = 64 << 10
#: Once told to stop, it sends for this much longer.
LINGER_S = 3.0
#: Fire goes first, then the answers to telecommands, then the rest.
_ORDER = (*QUEUED[: Priority.STATUS], Priority.LINK, *QUEUED[Priority.STATUS :])
_MOST_ANSWERS = 256
_MOST_BACKLOG_BYTES = 256  # in the port's own buffer, where an alert could not overtake it
_PACE_S = 0.01  # it runs no further ahead of the link's rate, and makes up for no longer a delay
_MOST_DRIFT_S = 0.25  # the ground times packets from the last burst packet, so another goes once delays reach this
_RECORDING_S = 60.0  # a pass whose start is further from now is a recording


class Transmitter(contextlib.ExitStack):
    """`link` and `contacts` give those in force. With no table it is always in contact."""

    def __init__(
        self, port: Port, folder: Path, link: Callable[[], Link], contacts: Callable[[], Table | None]
    ) -> None:
        super().__init__()
        self._port, self._link, self._contacts = port, link, contacts
        self.answers: collections.deque[bytes] = collections.deque(maxlen=_MOST_ANSWERS)
        self.schedule: Schedule | None = None  # for one pass, in place of `contacts`
        self.copy: Recorder | None = None  # gets whatever the port takes
        self.until_s = math.inf  # on the monotonic clock
        self._own_schedule: tuple[Table | None, Schedule] = None, Schedule(ALWAYS, None, 0)
        self._recent: collections.deque[tuple[Priority, bytes]] = collections.deque()
        self._recent_bytes, self._losses, self._bursts = 0, port.losses, TelemetryState()
        self._began_s = time.monotonic()
        self._free_s = self._began_s  # when the link will have carried all that the port has taken
        self._progress_s = self._began_s  # when a packet last went, or there was none to send
        self._recorded_s = self._began_s  # when the spool last wrote down what had gone
        self._drift_s, self._clock_offset_s = math.inf, 0.0
        self._wake, self._closing, self._stuck = threading.Event(), False, False
        with contextlib.ExitStack() as stack:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked_folder(folder, f"{folder} is in use by another run"))
            self.spool = stack.enter_context(contextlib.closing(Spool(folder, owner="", shared=True)))
            self.push(stack.pop_all())
        self.spool.on_offer = self._wake.set
        self._thread = threading.Thread(target=self._transmit, name="radio", daemon=True)
        self._thread.start()
        self.callback(self._stop)

    def answer(self, packet: bytes) -> None:
        """Queues a report. It goes even out of contact, since the ground has just been heard."""
        self.answers.append(packet)
        self._wake.set()

    def begin_pass(self, start_s: float | None) -> None:
        """A recording's bursts are dated on its own clock, so that the ground's latencies hold for it too."""
        offset_s = (start_s or self._link().epoch_posix_s) - time.time()
        self._clock_offset_s, self._drift_s = offset_s if abs(offset_s) > _RECORDING_S else 0.0, math.inf

    def wait_until_sent(self, stopping: Callable[[], bool], patience_s: float, for_contacts: bool) -> None:
        """Returns when the spool is empty, or the port has taken nothing for `patience_s`, or no contact will come.

        Without `for_contacts` it waits only through the contact that is open.
        """
        self._progress_s, deadline_s = max(self._progress_s, time.monotonic()), self.until_s
        while self.spool.packets or self.answers or self._port.backlog_bytes():
            now_s, (contact, now_us) = time.monotonic(), self._contact()
            if contact is None or (contact.start_us > now_us and not for_contacts):
                return
            if stopping():
                deadline_s = min(deadline_s, now_s + LINGER_S if contact.start_us <= now_us else now_s)
            if now_s >= min(deadline_s, max(self._progress_s, self._free_s) + patience_s):
                return
            time.sleep(_PACE_S)

    def _stop(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join()
        if self._stuck or self._port.losses != self._losses or self._port.backlog_bytes():
            self._requeue_recent()
        self.spool.finish()

    def _transmit(self) -> None:
        while not self._closing:
            self._wake.clear()
            try:
                self._send_next()
            except OSError:  # the spool's disk has failed, perhaps for a moment
                time.sleep(TICK_S)

    def _send_next(self) -> None:
        """Sends one packet, or waits a little."""
        backlog_bytes = self._port.backlog_bytes()
        if self._port.losses != self._losses:
            self._requeue_recent()
        ahead_s = self._free_s - time.monotonic()
        if backlog_bytes is None or backlog_bytes > _MOST_BACKLOG_BYTES or ahead_s > _PACE_S:
            time.sleep(TICK_S if backlog_bytes is None else min(max(ahead_s, _PACE_S / 5), TICK_S))
            return
        contact, now_us = self._contact()
        rate_bps, room_bytes = self._link().rate_bps, 0.0
        if contact and contact.start_us <= now_us:
            rate_bps = contact.rate_bps
            room_bytes = (contact.end_us - now_us) * rate_bps / 8e6 if time.monotonic() < self.until_s else 0
        found = self._next(room_bytes)
        if found is None:
            self._idle()
            return
        priority, packet = found
        self._absorb_delay()
        if priority == Priority.LINK:
            self._drift_s = math.inf
        elif contact and self._drift_s > _MOST_DRIFT_S:
            self._drift_s = 0.0
            self._send(priority, self._burst(rate_bps, (now_us - contact.opened_us) / 1e6), rate_bps, queued=False)
            return
        self._send(priority, packet, rate_bps, queued=True)

    def _contact(self) -> tuple[Contact | None, int]:
        """Returns the contact that is open or else the next, and the time now on the same scale."""
        table = self._contacts()
        if table is not self._own_schedule[0]:
            self._own_schedule = table, Schedule(ALWAYS, table, 0)
        schedule = self.schedule or self._own_schedule[1]
        now_us = round((time.time() - schedule.start_s) * 1e6)
        return next(schedule.contacts_after(now_us, self._link().rate_bps), None), now_us

    def _next(self, room_bytes: float) -> tuple[Priority, bytes] | None:
        """Returns the most urgent packet, if it fits in what is left of the contact."""
        for priority in _ORDER:
            if priority == Priority.LINK and self.answers:
                return priority, self.answers[0]
            if priority != Priority.LINK and room_bytes > 0 and (packet := self.spool.head(priority)):
                if len(packet) <= room_bytes:
                    return priority, packet
                room_bytes = 0
        return None

    def _absorb_delay(self) -> None:
        """Time in which the link stood idle is not made up by sending faster."""
        late_s = max(time.monotonic() - self._free_s - _PACE_S, 0)
        self._free_s, self._drift_s = self._free_s + late_s, self._drift_s + late_s

    def _burst(self, rate_bps: int, open_s: float) -> bytes:
        link, now_s = self._link(), time.time() + self._clock_offset_s + max(self._free_s - time.monotonic(), 0)
        start_us = round(max(now_s, link.epoch_posix_s) * 1e6)
        encoder = Encoder(link, start_us, NO_PASS, self.spool.sequences, self._bursts)
        open_s = min(open_s, time.monotonic() - self._began_s)
        return encoder.make(packets.BURST, 0, rate_bps=rate_bps, contact_open_s=open_s)

    def _send(self, priority: Priority, packet: bytes, rate_bps: int, queued: bool) -> None:
        """A packet leaves its queue only once the port has taken its whole frame."""
        rest = self._port.frame(packet)
        while rest:
            if self._closing or self._port.losses != self._losses:
                return
            rest = rest[self._port.write(rest) :]
            self._stuck = bool(rest)
        self._absorb_delay()
        self._progress_s, self._free_s = time.monotonic(), self._free_s + 8 * len(packet) / rate_bps
        if priority == Priority.LINK:
            self.answers.popleft()
            return
        with self.spool.lock:
            if self.copy:
                self.copy.write(packet, priority)
            if queued and self.spool.remove_sent(priority, packet):
                self._remember(priority, packet)
        if self._progress_s > self._recorded_s + TICK_S:
            self._recorded_s = self._progress_s
            self.spool.record()

    def _idle(self) -> None:
        if self._progress_s > self._recorded_s:
            self.spool.tidy()
        self._recorded_s = self._progress_s = max(self._progress_s, time.monotonic())
        if self._free_s < time.monotonic():
            self._drift_s = math.inf
        self._wake.wait(TICK_S)

    def _remember(self, priority: Priority, packet: bytes) -> None:
        self._recent.append((priority, packet))
        self._recent_bytes += len(packet)
        while self._recent_bytes - len(self._recent[0][1]) >= REPEATED_BYTES:
            self._recent_bytes -= len(self._recent.popleft()[1])

    def _requeue_recent(self) -> None:
        self._losses, self._stuck = self._port.losses, False
        for priority in QUEUED:
            self.spool.take_back(priority, [packet for its, packet in self._recent if its == priority])
        self._recent.clear()
        self._recent_bytes = 0


class PassRadio:
    """One pass's use of a transmitter. The loop sees it as it does a `Radio`.

    `wait` is called when the pass has made its last packet. With `copied`, the pass's downlink.bin gets what is sent.
    """

    def __init__(self, transmitter: Transmitter, wait: Callable[[], None], copied: bool) -> None:
        self.spool, self._transmitter, self._wait, self._copied = transmitter.spool, transmitter, wait, copied

    def begin(self, downlink: Recorder, start_s: float | None, until_us: int) -> None:
        transmitter = self._transmitter
        transmitter.begin_pass(start_s)
        transmitter.copy, transmitter.until_s = downlink if self._copied else None, time.monotonic() + until_us / 1e6

    def use(self, schedule: Schedule) -> None:
        self._transmitter.schedule = schedule

    def advance(self, until_us: int) -> None:
        """The transmitter keeps its own time."""

    def drain(self, until_us: int) -> None:
        self._wait()

    def end(self) -> None:
        with self.spool.lock:
            self._transmitter.copy = self._transmitter.schedule = None
