"""When the ground can hear the spacecraft."""

from __future__ import annotations

from typing import Iterator, Sequence

from flightsw.config.link import NominalContacts


class Schedule:
    """Contacts in microseconds after the start of the pass: a table's, or else the nominal ones, which never end."""

    def __init__(self, nominal: NominalContacts, table: Sequence[Sequence[float]] | None, start_s: float) -> None:
        self._nominal = nominal
        self._table: list[tuple[int, int]] | None = None if table is None else []
        for start, end in sorted([round((time_s - start_s) * 1e6) for time_s in contact] for contact in table or ()):
            assert self._table is not None
            if self._table and start <= self._table[-1][1]:  # two stations at once are one contact
                start, earlier_end = self._table.pop()
                end = max(end, earlier_end)
            self._table.append((start, end))

    def ending_after(self, time_us: int) -> Iterator[tuple[int, int]]:
        if self._table is not None:
            yield from (contact for contact in self._table if contact[1] > time_us)
            return
        first, duration, period = (round(seconds * 1e6) for seconds in vars(self._nominal).values())
        if duration == period:
            yield first, 1 << 62
            return
        start = first + max((time_us - first - duration) // period + 1, 0) * period
        while True:
            yield start, start + duration
            start += period
