"""Puts an injected fault into a sensor's readings."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from flightsw.bands import FILL, MAX_COUNT
from flightsw.base.errors import require, unknown
from flightsw.passfile import PassHeader, Strip

if TYPE_CHECKING:
    from flightsw.environment.faults import Fault


class FaultySensor:
    def __init__(self, fault: Fault, header: PassHeader, default_band: str) -> None:
        role, of_elements = fault.band or default_band, fault.name.endswith("-pixel")
        if role not in header.roles:
            raise unknown("band", role, header.roles)
        require(fault.column < header.width, f"column {fault.column} is outside a swath of {header.width}")
        band = header.roles.index(role)
        bands = slice(None) if fault.name.endswith("-lines") and not fault.band else slice(band, band + 1)
        self._place = bands, slice(fault.column, fault.column + fault.columns) if of_elements else slice(None)
        self._fault = fault
        self._earlier: deque[np.ndarray] = deque(maxlen=fault.by if fault.name == "late-band" else fault.every)

    def spoil(self, strip: Strip) -> Strip:
        """Changes a strip's counts in place."""
        fault = self._fault
        for line, counts in enumerate(strip.counts, strip.first_line):
            own, struck = counts[self._place], fault.strikes(line)
            if fault.name in ("late-band", "repeated-lines"):
                self._give_earlier(own, struck)
            elif struck and fault.name in ("stuck-pixel", "constant-band"):
                own[:] = fault.count
            elif struck and fault.name.endswith("-pixel"):
                own[:] = np.where(own == FILL, FILL, np.clip(own + self._error(line, own.shape[1]), 1, MAX_COUNT))
            elif struck:
                own[:] = FILL
        return strip

    def _give_earlier(self, own: np.ndarray, struck: bool) -> None:
        seen = own.copy()
        if struck and len(self._earlier) == self._earlier.maxlen:
            own[:] = self._earlier[0]
        self._earlier.append(seen if self._fault.name == "late-band" else own.copy())

    def _error(self, line: int, columns: int) -> np.ndarray:
        """It depends on nothing but the line and the fault, so a restart meets the same."""
        fault = self._fault
        draws = np.random.RandomState([line, fault.column]).random_sample(columns)
        if fault.name == "noisy-pixel":
            return np.rint(fault.by * (2 * draws - 1))
        return fault.by * (draws < (1 / fault.every if fault.name == "flickering-pixel" else 1))
