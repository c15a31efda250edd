"""Images for the report's map: a small overview of each layer, and full-size tiles where a mask has content."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

TILE = 1024
OVERVIEW_PIXELS = 7_000_000
OVERVIEW_SIDE = 16_000  # browsers refuse much longer images
MAX_TILE_BYTES = 12 << 20  # for one layer; past it, the rest has only the overview


@dataclass(frozen=True)
class Layer:
    overview: str  # a data: address
    step: int  # pixels of the pass to one of the overview
    tiles: dict[str, str] = field(default_factory=dict)  # by "row,column"; one that is left out is empty
    tiled_lines: int = 0


def overview_step(lines: int, width: int) -> int:
    return math.ceil(max(math.sqrt(lines * width / OVERVIEW_PIXELS), max(lines, width) / OVERVIEW_SIDE))


def jpeg(colours: Sequence[np.ndarray]) -> str:
    """Returns the address of a picture made of red, green and blue planes."""
    return _address(
        Image.merge("RGB", [Image.fromarray(plane) for plane in colours]), "jpeg", quality=85, subsampling=0
    )


def png(colours: Sequence[np.ndarray]) -> str:
    """Returns the address of such a picture with no loss."""
    return _address(Image.merge("RGB", [Image.fromarray(plane) for plane in colours]), "png", compress_level=2)


def _address(image: Image.Image, kind: str, **settings: Any) -> str:
    data = io.BytesIO()
    image.save(data, kind, **settings)
    return data_address(data.getvalue(), kind)


def data_address(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


class MaskLayer:
    """Takes a plane of small numbers from top to bottom. Zero is transparent; in the overview the highest wins."""

    def __init__(self, lines: int, width: int, colours: Mapping[int, tuple[int, int, int, int]]) -> None:
        self._step = overview_step(lines, width)
        self._palette = bytes(part for value in range(max(colours) + 1) for part in colours.get(value, (0, 0, 0, 0)))
        self._overview = np.zeros((-(-lines // self._step), -(-width // self._step)), np.uint8)
        self._band = np.zeros((min(TILE, lines), width), np.uint8)
        self._tiles: dict[str, str] = {}
        self._lines = self._tiled_lines = 0

    def add(self, plane: np.ndarray) -> None:
        while len(plane):
            start = self._lines % TILE
            part, plane = plane[: TILE - start], plane[TILE - start :]
            self._band[start : start + len(part)] = part
            self._lines += len(part)
            if self._lines % TILE == 0:
                self._flush(self._band)

    def finish(self) -> Layer:
        if self._lines % TILE:
            self._flush(self._band[: self._lines % TILE])
        return Layer(self._png(self._overview), self._step, self._tiles, self._tiled_lines)

    def _flush(self, band: np.ndarray) -> None:
        top, step = self._lines - len(band), self._step
        rows = np.zeros((-(-self._lines // step) - top // step, band.shape[1]), np.uint8)
        for offset in range(step):
            part = band[offset::step]
            target = rows[(top % step + offset) // step :][: len(part)]
            np.maximum(target, part, out=target)
        for offset in range(step):
            part = rows[:, offset::step]
            target = self._overview[top // step :][: len(part), : part.shape[1]]
            np.maximum(target, part, out=target)
        if step > 1 and sum(map(len, self._tiles.values())) < MAX_TILE_BYTES:
            self._tiled_lines = self._lines
            for left in range(0, band.shape[1], TILE):
                if band[:, left : left + TILE].any():
                    self._tiles[f"{top // TILE},{left // TILE}"] = self._png(band[:, left : left + TILE])

    def _png(self, plane: np.ndarray) -> str:
        image = Image.fromarray(np.ascontiguousarray(plane))
        image.putpalette(self._palette, "RGBA")
        return _address(image, "png", compress_level=2)
