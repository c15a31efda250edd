"""Navigation whose samples arrive among a pass's strips, as a live camera sends them."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from flightsw.navigation import COLUMNS, POLAR_RADIUS_M, SAMPLED, Errors, Navigation

#: A flight keeps this many rows of each table. When one is full, its older half loses every second row.
KEPT_ROWS = 1024
#: Lines come before the samples that follow them, so the last two are carried forward, for at most this long.
MAX_AHEAD_S = 5.0
_EVEN_S = 2e-6  # strips' times are in whole microseconds


def fault_in(table: str, row: Sequence[float], after_s: float) -> str | None:
    """Says why a sample cannot follow the one at `after_s`, if it cannot."""
    if len(row) != COLUMNS[table] or not all(abs(number) < 1e10 for number in row):
        return f"it needs {COLUMNS[table] - 1} finite numbers and a time"
    if not row[0] - after_s >= 1e-6:
        return "its time must be after that of the one before"
    if table == "states" and math.hypot(*row[1:4]) <= POLAR_RADIUS_M - 500:
        return "it is inside the Earth; positions are in metres from its centre"
    if table == "attitudes" and abs(math.hypot(*row[1:]) - 1) >= 1e-2:
        return "a quaternion must have a length of 1"
    return None


class _Rows:
    """A table of bounded size. It keeps its newest rows whole, and ever fewer of the older ones."""

    def __init__(self, columns: int) -> None:
        self.store, self._count, self.most_bytes = np.full((KEPT_ROWS, columns), np.nan), 0, 0

    def add(self, row: Sequence[float]) -> np.ndarray:
        """Returns a view of the rows."""
        if self._count == len(self.store) and 2 * self.store.nbytes <= self.most_bytes:
            self.store = np.concatenate([self.store, self.store])
        elif self._count == len(self.store):
            half = self._count // 2
            kept = np.concatenate([self.store[:half:2], self.store[half:]])
            self.store[: len(kept)], self._count = kept, len(kept)
        self.store[self._count] = row
        self._count += 1
        return self.store[: self._count]


class StreamedNavigation(Navigation):
    """It answers from the samples that have come, in the same memory however long the pass is.

    Each line's time is that of its strip. Until two samples of each kind have come, nothing has a position.
    """

    def __init__(
        self,
        start_time_s: float,
        line_period_s: float,
        sight: np.ndarray,
        ground_height_m: float = 0.0,
        errors: Errors | None = None,
    ) -> None:
        states, attitudes = (np.zeros((0, COLUMNS[table])) for table in SAMPLED)
        no_times = np.zeros((0, 1))
        super().__init__(
            start_time_s, line_period_s, states, attitudes, sight, no_times, ground_height_m, errors or Errors()
        )
        self.refused_samples = 0
        self._slips = np.zeros((0, 2))  # a line, and how much later it is than an even period would make it
        self._rows = {**{table: _Rows(COLUMNS[table]) for table in SAMPLED}, "slips": _Rows(2)}

    @property
    def streamed(self) -> bool:
        return True

    @property
    def nbytes(self) -> int:
        return self.sight.nbytes + sum(rows.store.nbytes for rows in self._rows.values())

    def keep_all(self, limit_bytes: int) -> None:
        """Lets the tables grow, as far as that size together."""
        for rows in self._rows.values():
            rows.most_bytes = limit_bytes // 4

    def add(self, table: str, row: Sequence[float]) -> None:
        """Takes a sample. One that is impossible or out of order is counted, and left out."""
        known = getattr(self, table)
        if fault_in(table, row, known[-1, 0] if len(known) else -math.inf):
            self.refused_samples += 1
        else:
            setattr(self, table, self._rows[table].add(row))

    def add_strip(self, first_line: int, time_s: float) -> None:
        last_line, last_s = self._slips[-1] if len(self._slips) else (-1, 0.0)
        slip_s = time_s - first_line * self.line_period_s
        if abs(slip_s - last_s) > _EVEN_S and first_line > last_line:
            if first_line - 1 > last_line:
                self._rows["slips"].add((first_line - 1, last_s))
            self._slips = self._rows["slips"].add((first_line, slip_s))

    def whole(self, lines: int) -> Navigation | None:
        """Returns what has come as the navigation of a pass of that length; None if it is too little."""
        if min(len(self.states), len(self.attitudes)) < 2:
            return None
        times_s = self.line_time_s(np.arange(max(lines, 2) if len(self._slips) else 0))[:, None]
        states, attitudes = self._carried_forward(self.line_time_s(np.array(lines, float)).item())
        return Navigation(
            self.start_time_s,
            self.line_period_s,
            states,
            attitudes,
            self.sight,
            times_s,
            self.ground_height_m,
            self.errors,
        )

    def _carried_forward(self, until_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns both tables, each with a last row at that time if it ended shortly before."""
        tables = []
        for table, at in ((self.states, self.state_at), (self.attitudes, self.attitude_at)):
            time_s = min(until_s, table[-1, 0] + MAX_AHEAD_S)
            row = np.append(time_s, at(np.array([time_s])))
            tables.append(
                np.vstack([table, row]) if time_s > table[-1, 0] + 1e-3 and np.isfinite(row).all() else table.copy()
            )
        return tables[0], tables[1]

    def line_time_s(self, lines: np.ndarray) -> np.ndarray:
        return lines * self.line_period_s + (np.interp(lines, *self._slips.T) if len(self._slips) else 0)

    def state_at(self, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Past the last sample the acceleration is taken as steady, since a cubic would magnify the samples' noise."""
        position, velocity = super().state_at(time_s)
        if len(self.states) < 2:
            return position, velocity
        before, last = self.states[-2:]
        ahead_s, acceleration = time_s[..., None] - last[0], (last[4:] - before[4:]) / (last[0] - before[0])
        onward = last[1:4] + ahead_s * (last[4:] + ahead_s * acceleration / 2)
        return np.where((ahead_s > 0) & np.isfinite(position), onward, position), velocity

    def _between(self, table: np.ndarray, time_s: np.ndarray, ahead_s: float = MAX_AHEAD_S) -> tuple[np.ndarray, ...]:
        return super()._between(table if len(table) >= 2 else np.full((2, table.shape[1]), np.nan), time_s, ahead_s)
