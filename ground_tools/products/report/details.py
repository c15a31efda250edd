"""Keeps the input at full size round possible fires, where the overview is shrunk or blurs their colour."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

CELL = 16  # a multiple of JPEG's block, so that no cell bleeds into the next on a sheet
MAX_CELLS = 60_000


class DetailCells:
    """Takes planes from top to bottom, and keeps each square cell that holds or touches a wanted pixel's cell."""

    def __init__(self, planes: int, width: int) -> None:
        across = -(-width // CELL)
        self._held, self._filling = np.zeros((2, planes, CELL, across * CELL), np.uint16)
        self._wanted = np.zeros((3, across), bool)  # in the row above the held one, in it, and in the one being filled
        self._lines = self._count = 0
        self._places: list[np.ndarray] = [np.zeros((0, 2), int)]
        self._cells: list[np.ndarray] = [np.zeros((planes, 0, CELL, CELL), np.uint16)]

    def add(self, planes: Sequence[np.ndarray], wanted: np.ndarray) -> None:
        done, (height, width) = 0, wanted.shape
        while done < height:
            start = self._lines % CELL
            part = slice(done, min(done + CELL - start, height))
            for target, plane in zip(self._filling, planes, strict=True):
                target[start : start + part.stop - done, :width] = plane[part, :width]
            self._wanted[2, np.flatnonzero(wanted[part].any(0)) // CELL] = True
            self._lines, done = self._lines + part.stop - done, part.stop
            if self._lines % CELL == 0:
                self._next_row()

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each cell's row and column, and the cells of each plane."""
        for _ in range(2 if self._lines % CELL else 1):
            self._filling[:, self._lines % CELL :] = 0
            self._lines += CELL - self._lines % CELL
            self._next_row()
        return np.concatenate(self._places), np.concatenate(self._cells, 1)

    def _next_row(self) -> None:
        row = self._lines // CELL - 2
        columns = np.flatnonzero(np.convolve(self._wanted.any(0), [True] * 3)[1:-1])[: MAX_CELLS - self._count]
        if row >= 0 and len(columns):
            self._count += len(columns)
            self._places.append(np.column_stack([np.full(len(columns), row), columns]))
            self._cells.append(self._held.reshape(len(self._held), CELL, -1, CELL)[:, :, columns].swapaxes(1, 2))
        self._held, self._filling = self._filling, self._held
        self._wanted[:2], self._wanted[2] = self._wanted[1:], False
