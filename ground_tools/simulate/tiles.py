"""Cuts a simulated pass into tiles, so that its length costs no memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ground_tools.simulate.optical.landscape import Window

TILE = 512
CLEAR, FIRE, SCAR, HIDDEN = 0, 1, 2, 255


class Painting(NamedTuple):
    """A tile as a perfect sensor would see it: reflectance in optical bands, and radiance in all others."""

    signals: dict[str, np.ndarray]
    truth: np.ndarray  # in the codes of detections.tif, with HIDDEN for cloud
    rng: np.random.Generator  # the tile's own, for the sensor's noise
    folds: dict[str, np.ndarray]  # by role, the pixels that read as fill in a band that folds


def tile_count(size: int) -> int:
    return math.ceil(size / TILE)


def tile_rows(seed: int, lines: int, width: int) -> Iterator[list[Window]]:
    """Yields each row of tiles in turn. Tiles are as near equal as they can be."""
    rows, columns = (np.linspace(0, size, tile_count(size) + 1).astype(int).tolist() for size in (lines, width))
    for top, bottom in itertools.pairwise(rows):
        yield [Window(seed, bottom - top, right - left, top, left) for left, right in itertools.pairwise(columns)]
