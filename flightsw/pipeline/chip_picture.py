"""Turns a chip's counts into a PNG of at most MAX_BYTES."""

from __future__ import annotations

import struct
import zlib
from typing import Sequence

import numpy as np

from flightsw.bands import FILL, REFLECTANCE, Band

MAX_BYTES = 1024
_LEVELS = (16, 11, 8, 6, 4, 2)  # of each colour, tried in turn until the picture fits
_WHITE_OVER_GROUND = 2.0  # full brightness, in multiples of typical ground, so that a fire does not darken the rest


def picture_of(counts: np.ndarray, bands: Sequence[Band]) -> bytes:
    """`counts` is (3, lines, columns), for red, green and blue. The three share one stretch, and fill is black."""
    brightness = _stretched(np.stack([band.values(plane) for band, plane in zip(bands, counts)]), counts != FILL, bands)
    for levels in _LEVELS:
        red, green, blue = np.rint(brightness * (levels - 1)).astype(np.intp)
        codes = (red * levels + green) * levels + blue
        used = np.flatnonzero(np.bincount(codes.ravel()))
        if len(used) <= 256:
            palette = np.column_stack(np.unravel_index(used, (levels,) * 3)) * 255 // (levels - 1)
            picture = _png(np.searchsorted(used, codes), palette)
            if len(picture) <= MAX_BYTES:
                break
    return picture


def _stretched(values: np.ndarray, present: np.ndarray, bands: Sequence[Band]) -> np.ndarray:
    """Returns brightness from 0 to 1. Reflectance starts at zero, and any other unit at the chip's coldest."""
    readings = [np.sort(plane[mask]) for plane, mask in zip(values, present) if mask.any()]
    if not readings:
        return np.zeros(values.shape)
    black = 0.0 if bands[0].unit == REFLECTANCE else min(float(plane[0]) for plane in readings)
    ground = max(float(plane[len(plane) // 2]) for plane in readings) - black
    peak = max(float(plane[-1]) for plane in readings) - black
    span = max(min(_WHITE_OVER_GROUND * ground, peak), peak / 4, 1e-6)
    return np.where(present, np.clip((values.astype(np.float64) - black) / span, 0, 1), 0)


def _png(indices: np.ndarray, palette: np.ndarray) -> bytes:
    """Deflate's run-length mode has no search in it, so every build of zlib gives the same bytes."""
    lines, columns = indices.shape
    rows = np.zeros((lines, columns + 1), np.uint8)  # each starts with its filter, which is none
    rows[:, 1:] = indices
    deflate = zlib.compressobj(6, zlib.DEFLATED, 11, 6, zlib.Z_RLE)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", columns, lines, 8, 3, 0, 0, 0),
        b"PLTE": palette.astype(np.uint8).tobytes(),
        b"IDAT": deflate.compress(rows.tobytes()) + deflate.flush(),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )
