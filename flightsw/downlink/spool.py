"""Packets that wait for a contact, in one queue for each priority.

Whether it is the budget, the disk or memory that runs short, a packet is dropped only once nothing of lower priority
is left. Fire alerts go to their file as they are made, so they outlast the process.
"""

from __future__ import annotations

import contextlib
import functools
import math
import threading
from pathlib import Path
from typing import Any, Callable, Sequence, TypeVar, cast

from flightsw.base.errors import InputError
from flightsw.downlink.packet_queue import Queue
from flightsw.downlink.spool_state import QUEUE_FILES, QUEUED, STATE_FILE, SpoolState, read_state, write_state
from flightsw.protocol.packets import FIRES, Priority

FILES = (STATE_FILE, *QUEUE_FILES)
ALERTS = tuple(kind.priority for kind in FIRES)
#: This priority and those below it are bulk: scars, chips and the map.
BULK = Priority.SCAR
#: A queue moves to its file once it holds this much in memory.
SPILL_BYTES = 16 << 10
#: The most that all queues hold in memory when the disk refuses them.
MEMORY_BYTES = 768 << 10
#: Bulk does not grow once the disk is read to have less than this free.
DISK_RESERVE_BYTES = 512 << 10
#: To free the disk, a queue loses at least this share of its file, since finding where to cut reads all of it.
_LEAST_CUT = 1 / 16
_BLOCK_BYTES = 8 << 10  # a cut must pass a block's edge to free anything
#: A spool that outlasts its passes gives back the room of what it has sent, once there is this much.
_TIDY_BYTES = 256 << 10

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _locked(method: _Method) -> _Method:
    @functools.wraps(method)
    def in_turn(spool: Spool, *arguments: Any, **keywords: Any) -> Any:
        with spool.lock:
            return method(spool, *arguments, **keywords)

    return cast(_Method, in_turn)


class Spool:
    """Opens as its last run left it, killed or not; or, to resume a run, exactly as at `checkpoint`.

    A transmitter's thread may use it beside the loop's. Hold `lock` to read figures that must agree.
    """

    def __init__(self, folder: Path, owner: str, shared: bool, checkpoint: SpoolState | None = None) -> None:
        self.folder, self._owner, self._shared = folder, owner, shared
        state = checkpoint or read_state(folder)
        self.sequences = list(state.sequences)
        self.queues = [
            Queue(folder / name, start, end if checkpoint or state.exact else None)
            for name, start, end in zip(QUEUE_FILES, state.starts, state.ends)
        ]
        #: 0 for a new spool, and different for each run that opens it.
        self.earlier = state.generation
        self.generation = state.generation + (checkpoint is None)
        #: By this run, and by earlier ones that were killed before they could say so.
        self.dropped_alerts = state.lost_alerts
        self.peak_bytes = self.size_bytes
        self._uncounted = 0 if checkpoint else state.lost_alerts
        self._limit_bytes = self._bulk_limit_bytes = self._disk_free_bytes = math.inf
        self._slot_bytes, self._disk_full, self._flying = 0, False, True
        self.lock = threading.RLock()
        self.on_offer: Callable[[], None] = lambda: None
        self._sent = self._taken_back = 0  # by a transmitter, and not yet counted
        if not self.record(durably=True):
            self.close()
            unable = "so the spool could not record its losses; free some space, or choose another"
            raise InputError(f"the disk that holds {folder} is full or read-only, {unable}")

    @property
    def packets(self) -> int:
        return sum(queue.packets for queue in self.queues)

    @property
    def unsent_alerts(self) -> int:
        return sum(self.queues[priority].packets for priority in ALERTS)

    @property
    def size_bytes(self) -> int:
        return sum(queue.end - queue.start + queue.memory_bytes for queue in self.queues)

    def set_budget(self, limit_bytes: float, max_packet_bytes: int) -> None:
        """Each packet needs room for one of full size, so that a small one never gets in where an alert did not."""
        self._limit_bytes, self._slot_bytes = limit_bytes, min(max_packet_bytes, int(limit_bytes / 8))

    @_locked
    def set_disk_free(self, free_bytes: int) -> None:
        """Takes a reading of the disk. While it stays at 0, the spool may still use what it has itself freed."""
        if free_bytes or not self._disk_full:
            self._disk_free_bytes = free_bytes
        self._disk_full = not free_bytes
        self._bulk_limit_bytes = self.size_bytes + max(free_bytes - DISK_RESERVE_BYTES, 0)

    @_locked
    def begin_pass(self) -> None:
        """For a spool that stays open from pass to pass."""
        self.peak_bytes, self._flying, self._sent, self._taken_back = self.size_bytes, True, 0, 0

    @_locked
    def head(self, priority: Priority) -> bytes | None:
        return self.queues[priority].peek() if self.queues[priority].packets else None

    @_locked
    def remove_sent(self, priority: Priority, packet: bytes) -> bool:
        """Removes the packet that `head` gave. Returns False if it has meanwhile been dropped, and counted so."""
        still_there = self.head(priority) == packet
        if still_there:
            self.queues[priority].pop(len(packet))
            self._sent += 1
        return still_there

    @_locked
    def take_back(self, priority: Priority, packets: Sequence[bytes]) -> None:
        """Queues again the packets that a port took and may not have sent."""
        self._taken_back += len(packets)
        self.offer(priority, packets)

    @_locked
    def take_moved(self) -> tuple[int, int]:
        """Returns how many packets a transmitter has sent, and taken back, since it was last called."""
        moved, self._sent, self._taken_back = (self._sent, self._taken_back), 0, 0
        return moved

    @_locked
    def tidy(self) -> None:
        """Records what has been sent, and shrinks the files if that is worth a sync."""
        if sum(queue.start for queue in self.queues if queue.can_compact) >= _TIDY_BYTES:
            self._compact()
        else:
            self.record()

    @_locked
    def take_dropped(self) -> int:
        """Returns the number of packets dropped since it was last called."""
        count, self._uncounted = self._uncounted, 0
        return count

    @_locked
    def offer(self, priority: Priority, packets: Sequence[bytes]) -> None:
        """Queues the packets, at the cost of lower ones if need be."""
        queue, size_bytes, dropped_before = self.queues[priority], sum(map(len, packets)), self._uncounted
        if self._has_room(priority, size_bytes + self._slot_bytes):
            queue.extend(packets, size_bytes)
        else:
            for packet in packets:
                self._admit(priority, packet)
        self.peak_bytes = max(self.peak_bytes, self.size_bytes)
        if priority in ALERTS or queue.memory_bytes > SPILL_BYTES:
            self._spill(priority)
        if self._uncounted > dropped_before or self._lost_alerts != self._recorded_lost:
            self.record()
        self.on_offer()

    @_locked
    def spill(self) -> bool:
        """Moves what fits to the disk, and drops nothing. Returns whether memory is now empty."""
        emptied = all(self._write(queue) for queue in self.queues)
        if self._lost_alerts != self._recorded_lost:
            self.record()
        return emptied

    @_locked
    def sync(self) -> None:
        for queue in self.queues:
            queue.sync()

    @_locked
    def free_disk(self, priority: Priority, size_bytes: int) -> bool:
        """Gives back what has been sent, or else packets below that priority. Returns False if there are neither."""
        if any(queue.can_compact for queue in self.queues) and self._compact():
            return True
        lowest = self._lowest(priority + 1, stored=True)
        if lowest is None:
            return False
        queue, end, cut_bytes = self.queues[lowest], self.queues[lowest].end, size_bytes + _BLOCK_BYTES
        if lowest >= BULK:
            self._forget_memory(lowest + 1)
            self._drop(lowest, queue.shorten(max(cut_bytes, int(queue.stored_bytes * _LEAST_CUT))))
        else:  # alerts and status may yet be sent from memory
            queue.recall(min(cut_bytes, SPILL_BYTES))
            while self._memory_bytes > MEMORY_BYTES and self._evict(priority + 1):
                pass
        self._disk_free_bytes += end - queue.end
        self._compact()
        return True

    @_locked
    def settle(self) -> None:
        """Puts on the disk all that still waits, and drops what has no room there."""
        for priority in QUEUED:
            if not self._spill(priority):
                self._forget_memory(priority)

    def state(self, exact: bool = False) -> SpoolState:
        """The spool as it would be found if the process died now."""
        starts, ends = zip(*((queue.start, queue.end) for queue in self.queues))
        sequences, lost = tuple(self.sequences), self._lost_alerts
        return SpoolState(self._owner, starts, ends, exact, sequences, self.generation, self._shared, lost)

    @_locked
    def record(self, durably: bool = False, exact: bool = False) -> bool:
        """Writes down what has been sent and dropped, so that the next run neither repeats nor overlooks it."""
        self._recorded_lost = self._lost_alerts
        return write_state(self.folder, self.state(exact), durably)

    @_locked
    def finish(self) -> None:
        """Call it once the summary is safe. After this the run cannot be resumed."""
        self.settle()
        self.dropped_alerts, self._flying = 0, False
        self._compact()

    def close(self) -> None:
        for queue in self.queues:
            queue.close()

    @property
    def _lost_alerts(self) -> int:
        """How many would be gone if the process died now."""
        return self.dropped_alerts + sum(self.queues[priority].packets_in_memory for priority in ALERTS)

    @property
    def _memory_bytes(self) -> int:
        return sum(queue.memory_bytes for queue in self.queues)

    def _has_room(self, priority: Priority, size_bytes: int) -> bool:
        limit_bytes = min(self._limit_bytes, self._bulk_limit_bytes) if priority >= BULK else self._limit_bytes
        return self.size_bytes + size_bytes <= limit_bytes and self._memory_bytes + size_bytes <= MEMORY_BYTES

    def _admit(self, priority: Priority, packet: bytes) -> None:
        """Evicts lower packets until this one fits. Status also replaces its own oldest, so the summary gets in."""
        if self.queues[priority].memory_bytes > SPILL_BYTES:
            self._spill(priority)
        while not self._has_room(priority, max(len(packet), self._slot_bytes)):
            if not self._evict(priority if priority == Priority.STATUS else priority + 1):
                self._drop(priority, 1)
                return
        self.queues[priority].extend((packet,), len(packet))

    def _evict(self, highest: int) -> bool:
        """Drops the oldest packet of the lowest priority, from `highest` down. Returns False if there is none."""
        lowest = self._lowest(highest, stored=False)
        if lowest is not None:
            self.queues[lowest].pop(len(self.queues[lowest].peek()))
            self._drop(lowest, 1)
        return lowest is not None

    def _forget_memory(self, highest: int) -> None:
        for priority in reversed(QUEUED[highest:]):
            self._drop(priority, self.queues[priority].forget_memory())

    def _lowest(self, highest: int, stored: bool) -> Priority | None:
        """The lowest priority, from `highest` down, that has packets: on the disk, if `stored`."""
        for priority in reversed(QUEUED[highest:]):
            if self.queues[priority].stored_bytes if stored else self.queues[priority].packets:
                return priority
        return None

    def _drop(self, priority: Priority, count: int) -> None:
        self._uncounted += count
        self.dropped_alerts += count if priority in ALERTS else 0

    def _spill(self, priority: Priority) -> bool:
        """Moves one queue to the disk, at the cost of lower ones if need be."""
        queue = self.queues[priority]
        while not self._write(queue):
            if not self.free_disk(priority, queue.memory_bytes):
                return False
        return True

    def _write(self, queue: Queue) -> bool:
        if queue.memory_bytes and self._disk_free_bytes >= queue.memory_bytes:
            end = queue.end
            queue.spill()
            self._disk_free_bytes -= queue.end - end
        return not queue.memory_bytes

    def _compact(self) -> bool:
        """Shrinks the files, in an order that is safe to cut at any point. Returns whether any queue moved."""
        self.generation += 1
        with contextlib.suppress(OSError):
            self.sync()
        self.record(durably=True, exact=True)
        moved = False
        for queue in self.queues:
            if queue.can_compact:
                with contextlib.suppress(OSError):  # a copy-on-write disk that is full
                    freed = queue.start
                    queue.compact()
                    self._disk_free_bytes, moved = self._disk_free_bytes + freed, True
        if moved:
            self.record(durably=True, exact=True)
        for queue in self.queues:
            queue.trim()
        self.record(durably=self._flying)
        return moved
