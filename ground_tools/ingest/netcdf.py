"""Opens NetCDF files, so that a damaged or foreign one is refused by name."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.base.errors import InputError


@contextlib.contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} is truncated, corrupt or not NetCDF: {cause}") from None
    except (IndexError, AttributeError) as error:
        raise InputError(f"{path} lacks part of its product's layout: {error}") from None


def open_netcdf(path: Path, stack: contextlib.ExitStack) -> Any:
    import netCDF4

    with reading(path):
        return stack.enter_context(netCDF4.Dataset(path.absolute()))


def read_values(variable: Any, rows: slice = slice(None)) -> np.ndarray:
    """Returns the scaled values as float64, with NaN at fill."""
    with reading(variable.group().filepath()):
        return np.ma.filled(variable[rows].astype(np.float64), np.nan)
