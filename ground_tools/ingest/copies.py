"""Refuses a product in which one band is given twice. It compares the counts as they stream past."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from flightsw.bands import FILL, Band
from ground_tools.ingest.plausibility import refuse_if
from ground_tools.ingest.product import Block, Product

#: Bands that are stuck or saturated are equal too, so equal bands must also change from line to line this often.
_CHANGES = 32


def refusing_copies(product: Product) -> Product:
    """Returns the product, with blocks that end in a refusal if two bands were equal wherever both had a reading."""
    bands = product.header.bands

    def named(index: int) -> str:
        role = bands[index].role
        return f"{product.sources[role]} ({role})" if role in product.sources else role

    def blocks() -> Iterator[Block]:
        calibrated = [index for index, band in enumerate(bands) if band.role != "mwir"]  # `mwir` may well be `t4`
        changes = dict.fromkeys(itertools.combinations(calibrated, 2), 0)
        for block in product.blocks():
            for one, other in list(changes):
                found = _equal_changes(block.counts[:, one], block.counts[:, other], bands[one], bands[other])
                if found is None:
                    del changes[one, other]
                else:
                    changes[one, other] += found
            yield block
        for (one, other), count in changes.items():
            cause = f"{product.header.name} has the same numbers in {named(one)} and {named(other)}"
            refuse_if(count >= _CHANGES, f"{cause}, so one band is given twice", "Give each band its own image.")

    return dataclasses.replace(product, blocks=blocks)


def _equal_changes(one: np.ndarray, other: np.ndarray, one_band: Band, other_band: Band) -> int | None:
    """Returns how often two equal planes change from line to line, or None if they differ."""
    for rows in (slice(len(one) // 2, len(one) // 2 + 1), slice(None)):  # one line nearly always settles it
        a, b = one[rows], other[rows]
        read = (a != FILL) & (b != FILL) & (a < one_band.saturation) & (b < other_band.saturation)
        if (read & (a != b)).any():
            return None
    return int(np.count_nonzero(read[1:] & read[:-1] & (a[1:] != a[:-1])))
