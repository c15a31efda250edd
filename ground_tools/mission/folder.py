"""A mission's output folder. A mission is flown aside, and replaces the earlier one's files only once it is whole."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from flightsw.base.errors import InputError, require
from flightsw.base.files import locked_folder
from flightsw.executive.run_folder import DOWNLINK
from ground_tools.incidents.files import check_hot_spots
from ground_tools.products.series import SERIES_PRODUCTS

RESULTS, REPORT, FIRES, TRADE, DESIGNS = "mission.json", "report.html", "fires.csv", "trade.csv", "designs"
_MARKER, _SCRATCH = ".flightsw-mission", ".flightsw-mission-partial"
_OF_DESIGNS = tuple(f"{DESIGNS}/*/{name}" for name in (FIRES, REPORT, RESULTS))
_OF_DOWNLINK = (DOWNLINK, *SERIES_PRODUCTS, "chips/chip-*.png", "cap/flightsw-*.xml")
_PRODUCTS = (*_OF_DESIGNS, *_OF_DOWNLINK, FIRES, REPORT, TRADE, RESULTS)


@contextlib.contextmanager
def mission_folder(out: Path) -> Iterator[Path]:
    """Yields an empty folder. If the block succeeds, the products in it move to `out`; all else in it is removed."""
    require(not out.is_file(), f"{out} is a file; --out needs a folder")
    out.mkdir(parents=True, exist_ok=True)
    if not (out / _MARKER).exists():
        for path in _products(out):
            raise InputError(f"{path} is not from an earlier mission; move it or choose another --out")
    check_hot_spots(out)
    scratch = out / _SCRATCH
    with locked_folder(out, f"{out} is in use by another run"):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
            (out / _MARKER).touch()
            for path in reversed(_products(out)):
                path.unlink()
                with contextlib.suppress(OSError):  # it stops at the first folder that holds anything else
                    os.removedirs(path.parent)
            for path in _products(scratch):
                (out / path.relative_to(scratch)).parent.mkdir(parents=True, exist_ok=True)
                path.rename(out / path.relative_to(scratch))
        finally:
            shutil.rmtree(scratch)


def _products(folder: Path) -> list[Path]:
    return [path for pattern in _PRODUCTS for path in folder.glob(pattern)]
