"""Turns a chip's counts into a PNG of at most MAX_BYTES."""

from __future__ import annotations

import struct
import zlib
from typing import Sequence

import numpy as np

from flightsw.bands import REFLECTANCE, Band
from flightsw.pipeline.packetiser import chip_kernel

MAX_BYTES = 1024
_LEVELS = (16, 11, 8, 6, 4, 2)  # of each colour, tried in turn until the picture fits
_WHITE_OVER_GROUND = 2.0  # full brightness, in multiples of typical ground, so that a fire does not darken the rest


def picture_of(counts: np.ndarray, bands: Sequence[Band]) -> bytes:
    """`counts` is (3, lines, columns), for red, green and blue. Fill is black.

    The three share one stretch, which starts at zero for reflectance, and at the chip's coldest for any other unit.
    """
    values = np.empty(counts.shape, np.float32)
    for index, band in enumerate(bands):
        values[index] = values[index - 1] if index and band is bands[index - 1] else band.values(counts[index])
    least, typical, greatest = chip_kernel.value_range(values)
    black = 0.0 if bands[0].unit == REFLECTANCE else least
    ground, peak = typical - black, greatest - black
    span = max(min(_WHITE_OVER_GROUND * ground, peak), peak / 4, 1e-6)
    rows = np.zeros((counts.shape[1], counts.shape[2] + 1), np.uint8)  # each starts with its filter, which is none
    palette = np.empty((256, 3), np.uint8)
    for levels in _LEVELS:
        colours = chip_kernel.index_colours(values, black, span, levels, rows[:, 1:], palette)
        if colours and len(picture := _png(rows, palette[:colours])) <= MAX_BYTES:
            break
    return picture


def _png(rows: np.ndarray, palette: np.ndarray) -> bytes:
    """Deflate's run-length mode has no search in it, so every build of zlib gives the same bytes."""
    lines, columns = rows.shape[0], rows.shape[1] - 1
    deflate = zlib.compressobj(6, zlib.DEFLATED, 11, 6, zlib.Z_RLE)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", columns, lines, 8, 3, 0, 0, 0),
        b"PLTE": palette.tobytes(),
        b"IDAT": deflate.compress(rows.tobytes()) + deflate.flush(),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )
