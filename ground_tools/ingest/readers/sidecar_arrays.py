"""Reads the arrays that a sidecar lists or names."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from flightsw.base.errors import InputError, require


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
