"""Reads the arrays that a sidecar lists or names."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.base.errors import InputError, require
from ground_tools.ingest.encoding import Image
from ground_tools.ingest.readers.sidecar import Layout

_BAND_AXES = {"band": 0, "line": 1, "pixel": 2}


def load_npy(path: Path) -> np.ndarray:
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{path.name} is truncated or is not an NPY file of numbers: {error}") from None
    require(isinstance(array, np.ndarray) and array.dtype.kind in "uif", f"{path.name} does not hold real numbers")
    return array


def read_numbers(value: Any, folder: Path, key: str, axes: int) -> np.ndarray:
    try:
        numbers = np.array(load_npy(folder / value) if isinstance(value, str) else value, float)
    except (ValueError, TypeError, OverflowError):
        numbers = np.empty(())
    wanted = "numbers" if axes == 1 else "equal rows of numbers"
    require(numbers.ndim == axes, f"{key} must be a list of {wanted}, or an NPY file of them")
    return numbers


def _raw_mapper(path: Path, layout: Layout, count: int, frame_lines: int | None) -> Callable[[], np.ndarray]:
    if layout.width is None:
        raise InputError(f"layout.width is needed to read {path.name}")
    dtype = np.dtype(layout.dtype).newbyteorder("<" if layout.byte_order == "little" else ">")
    lines, spare = divmod(path.stat().st_size - layout.header_bytes, layout.width * count * dtype.itemsize)
    line = f"{layout.width} x {count} {layout.dtype}"
    require(
        lines > 0 and not spare, f"{path.name} is truncated, or the layout is wrong: it is not whole lines of {line}"
    )
    require(lines % (frame_lines or 1) == 0, f"{path.name} is truncated: it is not whole frames of {frame_lines} lines")
    shape = [frame_lines or lines, layout.width]
    if count > 1:
        shape.insert(_BAND_AXES[layout.interleave or "line"], count)
    if frame_lines:
        shape.insert(0, lines // frame_lines)
    return functools.partial(np.memmap, path, dtype, "r", layout.header_bytes, tuple(shape))


def array_images(path: Path, layout: Layout, listed: int, frame_lines: int | None) -> list[Image]:
    """Returns the images of a raw or NPY file. An axis of frames comes first, and they are joined end to end.

    The file is mapped afresh for each block, so that its pages do not stay in memory.
    """
    npy, count = path.suffix.lower() == ".npy", layout.band_count or listed
    mapped = functools.partial(load_npy, path) if npy else _raw_mapper(path, layout, count, frame_lines)
    array = mapped()
    stacked = bool(frame_lines) and (
        not npy or array.ndim == 4 or (array.ndim == 3 and count == 1 and array.shape[1] == frame_lines)
    )
    axes = array.ndim - stacked
    require(axes in (2, 3) and array.size, f"{path.name} must have 2 or 3 axes, not the shape {array.shape}")
    require(axes == 2 or layout.interleave, f"give layout.interleave (line, band or pixel) for {path.name}")

    def planes() -> np.ndarray:
        return (
            mapped()[None] if axes == 2 else np.moveaxis(mapped(), _BAND_AXES[layout.interleave or "line"] + stacked, 0)
        )

    def read(index: int, rows: slice) -> np.ndarray:
        if stacked:
            return planes()[index][np.divmod(np.arange(*rows.indices(lines)), shape[-2])].astype(dtype)
        return np.array(planes()[index, rows], dtype)

    dtype, (count, *shape) = array.dtype.newbyteorder("="), planes().shape
    require(count <= 256, f"{path.name} would have {count:,} bands; check layout.interleave")
    require(
        not stacked or shape[1] == frame_lines, f"the frames of {path.name} have {shape[-2]} lines, not {frame_lines}"
    )
    lines = math.prod(shape[:-1])
    return [Image(path.name, (lines, shape[-1]), dtype, functools.partial(read, index)) for index in range(count)]
