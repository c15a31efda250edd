"""Puts SLSTR's hot orphan pixels back into the image.

Where two readings fall in one cell of the 1 km grid, the product keeps one and lists the other, by line, as an
orphan. A small fire may be in the orphan alone.
"""

from __future__ import annotations

import contextlib
from pathlib import Path

import numpy as np

from ground_tools.ingest.netcdf import open_netcdf, read_values, reading

#: An orphan takes its cell if it is this much hotter than the ground round it. Plain ground keeps the product's choice.
_RISE_K = 8.0
_REACH = 2
_DUPLICATE = 1 << 9  # a confidence flag
_MATCHED_WITHIN_K = 5.0


def merge_orphans(kelvin: np.ndarray, orphans_k: np.ndarray, folder: Path, grid: str) -> int:
    """Writes hot orphans into `kelvin`, and returns how many that may be hot could not be placed.

    `grid` ends the names of the product's files, as `fn` does.
    """
    columns = _stated_columns(folder / f"cartesian_{grid}.nc", grid, kelvin.shape, orphans_k.shape)
    if columns is None:
        columns = _matched_columns(folder / f"flags_{grid}.nc", grid, kelvin, orphans_k)
    lines, places = np.nonzero((columns >= 0) & np.isfinite(orphans_k))
    at, values = columns[lines, places], orphans_k[lines, places]
    hotter = ~(values <= kelvin[lines, at])
    lines, at, values = lines[hotter], at[hotter], values[hotter]
    padded = np.pad(kelvin, _REACH, constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(padded, (2 * _REACH + 1,) * 2)[lines, at]
    around = np.ma.masked_invalid(around.reshape(len(lines), (2 * _REACH + 1) ** 2))
    hot = values > np.ma.filled(np.ma.median(around, 1), np.inf) + _RISE_K
    hottest_ground_k = np.nanpercentile(kelvin, 99.9) if np.isfinite(kelvin).any() else np.inf
    np.fmax.at(kelvin, (lines[hot], at[hot]), values[hot])
    return int(np.count_nonzero((columns < 0) & (orphans_k > hottest_ground_k + _RISE_K)))


def _read(path: Path, *names: str) -> list[np.ndarray] | None:
    if not path.exists():
        return None
    with contextlib.ExitStack() as stack, reading(path):
        variables = open_netcdf(path, stack).variables
        return [read_values(variables[name]) for name in names] if all(name in variables for name in names) else None


def _stated_columns(path: Path, grid: str, shape: tuple[int, ...], orphans: tuple[int, ...]) -> np.ndarray | None:
    """Returns each orphan's column, or -1, from the distances across track that the product gives."""
    read = _read(path, f"x_{grid}", f"x_orphan_{grid}")
    if read is None or (read[0].shape, read[1].shape) != (shape, orphans):
        return None
    columns = np.full(orphans, -1)
    for line, (cells, orphan) in enumerate(zip(*read, strict=True)):
        known = np.isfinite(orphan)
        if np.isfinite(cells).any():
            columns[line, known] = np.abs(np.nan_to_num(cells, nan=np.inf) - orphan[known, None]).argmin(1)
    return columns


def _matched_columns(path: Path, grid: str, kelvin: np.ndarray, orphans_k: np.ndarray) -> np.ndarray:
    """Returns each orphan's column, or -1, from the cells that are flagged as having one.

    A line lists its orphans in the order of their cells, but starts part of the way along and wraps round. The start
    is the one at which the two sets of readings agree best.
    """
    columns = np.full(orphans_k.shape, -1)
    read = _read(path, f"confidence_{grid}")
    if read is None or read[0].shape != kelvin.shape:
        return columns
    for line, flags in enumerate(np.nan_to_num(read[0]).astype(int)):
        cells = np.flatnonzero(flags & _DUPLICATE)
        count = len(cells)
        if 0 < count <= orphans_k.shape[1] and np.isnan(orphans_k[line, count:]).all():
            rotations = cells[(np.arange(count)[:, None] + np.arange(count)) % count]
            misfit = np.fmin(np.abs(kelvin[line, rotations] - orphans_k[line, :count]), _MATCHED_WITHIN_K).sum(1)
            columns[line, :count] = rotations[misfit.argmin()]
    return columns
