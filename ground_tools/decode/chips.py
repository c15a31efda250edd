"""The small pictures that the unit cuts round its fires, put together from their parts."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from ground_tools.decode.alerts import Alert
from ground_tools.decode.records import Table, whole_files

CHIPS = "chips"
MAX_CHIP_SIDE = 256


class Chip(NamedTuple):
    """A picture with one pixel for each of the pass's. Its corner may lie outside the pass."""

    path: str  # within a folder of products
    top: int
    left: int
    height: int
    width: int
    png: bytes


def join_chips(parts: Table, spacecraft_id: int, pass_number: int) -> list[Chip]:
    """Returns the chips that came whole and are sound pictures, in raster order."""
    chips = {}
    for (line, column, top, left), copies in sorted(whole_files(parts, "line", "column", "top", "left").items()):
        if picture := _redrawn(copies[0]):
            path = f"{CHIPS}/chip-{spacecraft_id}-{pass_number}-{line}-{column}.png"
            chips[path] = Chip(path, top, left, *picture)
    return list(chips.values())


def _redrawn(data: bytes) -> tuple[int, int, bytes] | None:
    """Returns a PNG's height and width, and its pixels in a new PNG, so that none of the sender's bytes reach a viewer.

    Anything else gives None.
    """
    width, height = (int.from_bytes(data[start : start + 4]) for start in (16, 20))
    if max(width, height) > MAX_CHIP_SIDE:
        return None
    copy = io.BytesIO()
    try:
        with Image.open(io.BytesIO(data), formats=["PNG"]) as picture:
            if picture.size != (width, height):
                return None
            picture.load()
            picture.info = {name: value for name, value in picture.info.items() if name == "transparency"}
            picture.save(copy, "png")
    except Exception:  # Pillow raises errors of many kinds for a damaged file, and none may cost the pass its alerts
        return None
    return height, width, copy.getvalue()


def with_chips(fires: Sequence[Alert], chips: Sequence[Chip]) -> list[Alert]:
    """Gives each fire the chip that shows most of it, among those that show its hottest pixel if there are any."""
    if not (fires and chips):
        return list(fires)
    runs = np.concatenate([fire.runs for fire in fires])
    owners = np.repeat(np.arange(len(fires)), [len(fire.runs) for fire in fires])
    order = np.argsort(runs[:, 0], kind="stable")
    (lines, columns, lengths), owners = runs[order].T.copy(), owners[order]
    best: dict[int, tuple[bool, float, str]] = {}
    for chip in chips:
        bottom, right = chip.top + chip.height, chip.left + chip.width
        near = slice(*np.searchsorted(lines, [chip.top, bottom]))
        shown = np.minimum(columns[near] + lengths[near], right) - np.maximum(columns[near], chip.left)
        numbers, index = np.unique(owners[near][shown > 0], return_inverse=True)
        for number, pixels in zip(numbers.tolist(), np.bincount(index, shown[shown > 0]).tolist(), strict=True):
            fire = fires[number]
            rank = (chip.top <= fire.line < bottom and chip.left <= fire.column < right, pixels, chip.path)
            best[number] = max(best.get(number, rank), rank)
    return [fire._replace(chip=best[number][2]) if number in best else fire for number, fire in enumerate(fires)]
