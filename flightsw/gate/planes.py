"""The bands of some pixels as the gate reads them: whole lines, a sample of those, or a gathered few."""

from __future__ import annotations

from typing import Callable, Mapping

import numpy as np

from flightsw.bands import FILL, Band


class Planes:
    """The counts of a run of lines, with `margin` further lines above and below for the contextual tests.

    The last `margin` columns must be fill. Float copies are made once, and only on demand.
    """

    def __init__(self, bands: Mapping[str, Band], read: Callable[[str], np.ndarray], margin: int = 0) -> None:
        self.bands = bands
        self.margin = margin
        self._read = read
        self._counts: dict[str, np.ndarray] = {}
        self._floats: dict[str, np.ndarray] = {}

    def counts(self, role: str) -> np.ndarray:
        if role not in self._counts:
            self._counts[role] = self._read(role)
        return self._counts[role]

    def floats(self, role: str) -> np.ndarray:
        """Counts for a linear band and values for any other, NaN at fill."""
        if role not in self._floats:
            counts, band = self.counts(role), self.bands[role]
            floats = self._floats[role] = counts.astype(np.float32) if band.linear else band.values(counts)
            np.copyto(floats, np.nan, where=counts == FILL)
        return self._floats[role]

    def core(self, plane: np.ndarray) -> np.ndarray:
        return plane[self.margin : -self.margin] if self.margin else plane

    def gathered(self, pixels: np.ndarray) -> Planes:
        return Planes(self.bands, lambda role: self.core(self.counts(role)).take(pixels))

    def sampled(self, step: int) -> Planes:
        return Planes(self.bands, lambda role: np.ascontiguousarray(self.core(self.counts(role))[::step, ::step]))


def image_planes(bands: Mapping[str, Band], counts: Mapping[str, np.ndarray], margin: int) -> Planes:
    """Planes for a whole image, as the ground holds one. Results have `margin` further columns on the right."""
    return Planes(bands, lambda role: np.pad(counts[role], ((margin, margin), (0, margin))), margin)
