"""Describes groups of runs as the pieces that alerts carry: their extent, place, time and footprint."""

from __future__ import annotations

import numpy as np

from flightsw.geolocation import UNKNOWN, Geolocation, microdegrees
from flightsw.passfile import PassHeader


def describe_pieces(
    line: np.ndarray, column: np.ndarray, length: np.ndarray, heat: np.ndarray, starts: np.ndarray, dtype: np.dtype
) -> np.ndarray:
    """Returns a record for each group of runs from one of `starts` to the next, placed mid-way along its hottest."""
    pieces, count = np.zeros(len(starts), dtype), len(line)
    rank = heat.astype(np.int64) * count + np.arange(count)[::-1]  # of equals, the first wins
    anchor = count - 1 - np.maximum.reduceat(rank, starts) % count
    pieces["line"], pieces["column"] = line[anchor], column[anchor] + length[anchor] // 2
    pieces["pixels"] = np.add.reduceat(length, starts)
    pieces["top"], pieces["left"] = top, left = line[starts], np.minimum.reduceat(column, starts)
    pieces["height"] = np.maximum.reduceat(line, starts) + 1 - top
    pieces["width"] = np.maximum.reduceat(column + length, starts) - left
    return pieces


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
