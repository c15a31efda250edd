"""Describes groups of runs as the pieces that alerts carry: their extent, place, time and footprint."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from flightsw.base.runs import connect
from flightsw.geolocation import UNKNOWN, Geolocation, microdegrees
from flightsw.passfile import PassHeader
from flightsw.pipeline.packetiser import piece_kernel
from flightsw.pipeline.packetiser.piece_kernel import PIECE_ROWS, RUN_ROWS

_EXTENT = ("line", "column", "pixels", "top", "left", "height", "width")


class Pieces(NamedTuple):
    """Each mapping holds an array with a number for each piece."""

    order: np.ndarray  # of the runs, piece by piece
    own: dict[str, np.ndarray]  # PIECE_ROWS, and the greatest of each fact among its runs
    event: dict[str, np.ndarray]  # the greatest of each fact in its whole event

    @classmethod
    def of(cls, runs: np.ndarray, facts: Sequence[str], capacity: int = 1 << 30) -> Pieces:
        """Takes a table with the rows of `run_table`. An event is all the runs that touch."""
        order, table = piece_kernel.gather_pieces(runs, connect(runs[0], runs[1], runs[2]), capacity)
        rows, own = list(table), (*PIECE_ROWS, *facts)
        return cls(order, dict(zip(own, rows)), dict(zip(facts, rows[len(own) :])))

    def records(self, dtype: np.dtype) -> np.ndarray:
        """Returns a packet's record for each piece, with its extent filled in."""
        records = np.zeros(len(self.own["line"]), dtype)
        for name in _EXTENT:
            records[name] = self.own[name]
        return records

    def sums(self, by_run: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_run[self.order], self.own["first"])


def run_table(runs: np.ndarray, first_line: int, facts: Sequence[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Returns a table for the runs that `Runs.table` gives, and its rows by name. The later rows are all 0."""
    table = np.zeros((len(RUN_ROWS) + len(facts), runs.shape[1]), np.intc)
    table[:3] = runs
    table[0] += first_line
    return table, dict(zip((*RUN_ROWS, *facts), table))


class Placer:
    def __init__(self, header: PassHeader, ties: Geolocation | None) -> None:
        self._ties = ties
        self._nominal_m2 = header.pixel_size_m**2 if header.pixel_size_m else np.nan

    def pixel_m2(self, line: np.ndarray, column: np.ndarray) -> np.ndarray:
        """Returns the footprint of each pixel. A pass with no position has one pixel size."""
        if self._ties is None:
            return np.full(len(line), self._nominal_m2)
        return self._ties.footprint_m2(line, column)

    def place(self, pieces: np.ndarray) -> None:
        """Fills in each piece's position and its uncertainty."""
        if self._ties is None:
            pieces["latitude"] = pieces["longitude"] = UNKNOWN
            pieces["uncertainty_m"] = np.nan
            return
        line, column = pieces["line"].astype(int), pieces["column"].astype(int)
        pieces["latitude"], pieces["longitude"] = map(microdegrees, self._ties.locate(line, column))
        pieces["uncertainty_m"] = plain_nan(self._ties.uncertainty_m(line, column))

    def glint_angle_deg(self, pieces: np.ndarray) -> np.ndarray:
        """NaN where it is not known."""
        if self._ties is None or not self._ties.has_angles:
            return np.full(len(pieces), np.nan)
        return self._ties.glint_angle_deg(pieces["line"].astype(int), pieces["column"].astype(int))


def plain_nan(values: np.ndarray) -> np.ndarray:
    """Gives every NaN one bit pattern, so that the downlink is the same on every processor."""
    return np.where(np.isnan(values), np.nan, values)
