"""Holds a gated block until its scores are in, in little memory however its candidates lie."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from flightsw.base.runs import Runs
from flightsw.pipeline.gating import Screened

_MOST_RUNS = 4000


class Waiting:
    """Ground that is speckled with candidates waits as bits, and is then judged a few lines at a time."""

    def __init__(self, screened: Screened, width: int) -> None:
        lines, runs = screened.conditioned.block.lines, sum(map(len, screened.candidates.values()))
        self.screened, self._bits, self._step = screened, {}, lines
        if runs > _MOST_RUNS:
            self._bits = {label: np.packbits(own.mask(lines, width), 1) for label, own in screened.candidates.items()}
            self.screened, self._step = screened._replace(candidates={}), max(lines * _MOST_RUNS // runs, 1)

    def parts(self) -> Iterator[tuple[range, Screened]]:
        """Yields groups of rows, each with the block as if it had no candidates on other rows."""
        lines = self.screened.conditioned.block.lines
        if not self._bits:
            yield range(lines), self.screened
            return
        for top in range(0, lines, self._step):
            rows = range(top, min(top + self._step, lines))
            masks = {label: np.unpackbits(bits[top : rows.stop], 1).view(bool) for label, bits in self._bits.items()}
            candidates = {label: Runs.from_mask(mask).moved(top) for label, mask in masks.items()}
            yield rows, self.screened._replace(candidates=candidates)
