"""When the ground can hear the spacecraft."""

from __future__ import annotations

import bisect
import functools
import heapq
from typing import Iterator, NamedTuple, Optional, Sequence

from flightsw.config.link import NominalContacts

#: Each row is a start and an end in POSIX seconds, and may go on to a rate in bits a second.
Table = Sequence[Sequence[Optional[float]]]


class Contact(NamedTuple):
    """A time of one rate. Where the rate changes as stations hand over, a contact has several of these."""

    start_us: int
    end_us: int
    rate_bps: int
    opened_us: int  # since when some station has been in view


class Schedule:
    """Contacts in microseconds after the start of the pass: a table's, or else the nominal ones, which never end."""

    def __init__(self, nominal: NominalContacts, table: Table | None, start_s: float) -> None:
        self.endless, self.start_s = table is None, start_s
        self._nominal = nominal
        self._rows = sorted(_row(start_s, *row) for row in table or ())
        self._joined = functools.lru_cache(maxsize=None)(self._join)

    def ending_after(self, time_us: int) -> Iterator[tuple[int, int]]:
        """The start and end of each contact. Two stations at once are one contact."""
        opened_us = end_us = None
        for contact in self.contacts_after(time_us, 1):
            if opened_us is not None and end_us is not None and contact.opened_us != opened_us:
                yield opened_us, end_us
            opened_us, end_us = contact.opened_us, contact.end_us
        if opened_us is not None and end_us is not None:
            yield opened_us, end_us

    def contacts_after(self, time_us: int, usual_rate_bps: int) -> Iterator[Contact]:
        """The contacts that end after that time, each at the rate of the fastest station in view."""
        if not self.endless:
            contacts, ends_us = self._joined(usual_rate_bps)
            yield from (contacts[index] for index in range(bisect.bisect(ends_us, time_us), len(contacts)))
            return
        first, duration, period = (round(seconds * 1e6) for seconds in vars(self._nominal).values())
        if duration == period:
            yield Contact(first, 1 << 62, usual_rate_bps, first)
            return
        start = first + max((time_us - first - duration) // period + 1, 0) * period
        while True:
            yield Contact(start, start + duration, usual_rate_bps, start)
            start += period

    def _join(self, usual_rate_bps: int) -> tuple[list[Contact], list[int]]:
        """Returns the table with no overlaps, and the end of each of its contacts."""
        edges = sorted({edge for row in self._rows for edge in row[:2]})
        waiting = self._rows[::-1]
        in_view: list[tuple[int, int]] = []  # a heap of each station's negated rate and its end
        contacts: list[Contact] = []
        for start_us, end_us in zip(edges, edges[1:]):
            while waiting and waiting[-1][0] <= start_us:
                _, sets_us, rate_bps = waiting.pop()
                heapq.heappush(in_view, (-(rate_bps or usual_rate_bps), sets_us))
            while in_view and in_view[0][1] <= start_us:
                heapq.heappop(in_view)
            if not in_view:
                continue
            rate_bps, last = -in_view[0][0], contacts[-1] if contacts and contacts[-1].end_us == start_us else None
            if last and last.rate_bps == rate_bps:
                contacts[-1] = last._replace(end_us=end_us)
            else:
                contacts.append(Contact(start_us, end_us, rate_bps, last.opened_us if last else start_us))
        return contacts, [contact.end_us for contact in contacts]


def _row(origin_s: float, start_s: float | None, end_s: float | None, rate_bps: float | None = None) -> tuple[int, ...]:
    assert start_s is not None and end_s is not None
    return round((start_s - origin_s) * 1e6), round((end_s - origin_s) * 1e6), int(rate_bps or 0)
