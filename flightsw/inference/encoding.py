"""From the ring's counts to a batch of a model's input, through a table of the input for every count."""

from __future__ import annotations

import dataclasses
import functools
import threading
from typing import Any, Mapping, NamedTuple

import numpy as np

from backends.runtimes import Tensor
from flightsw.bands import MAX_COUNT, Band
from flightsw.bundle import Channel, Head
from flightsw.inference.tile_kernel import gather
from flightsw.state.ring import Ring

_TABLE_PART = 4096  # counts at a time, to keep the temporaries small
_MAKING_TABLES = threading.Lock()  # so that workers share one copy


class _Tables(NamedTuple):
    sources: np.ndarray  # as the kernel takes them, for each channel that reads one band that the pass has
    inputs: np.ndarray  # by table and count, as unsigned integers of the input's size


class Encoder:
    def __init__(self, head: Head, tensor: Tensor) -> None:
        self._head, self._tensor = head, tensor
        self._bands: Mapping[str, Band] | None = None

    def encode(self, ring: Ring, places: np.ndarray, bands: Mapping[str, Band]) -> np.ndarray:
        """Returns the input for the tiles at those lattice points."""
        head, tensor = self._head, self._tensor
        if bands is not self._bands:
            with _MAKING_TABLES:
                self._tables = _tables(head.channels, tuple(bands[role] for role in ring.roles), tensor)
            self._bands = bands
        batch = np.empty((len(places), head.tile, head.tile, len(head.channels)), tensor.dtype)
        self._gather(ring, places, self._tables, batch.view(self._tables.inputs.dtype))
        for index, channel in enumerate(head.channels if len(self._tables.sources) < len(head.channels) else ()):
            if not all(role in ring.roles for role in channel.roles):
                batch[..., index] = tensor.quantise(np.array(channel.missing))
            elif channel.minus:
                values = {role: self._values(ring, places, bands[role]) for role in channel.roles}
                batch[..., index] = tensor.quantise(channel.normalise(values))
        return batch.reshape(len(places), *tensor.shape)

    def _values(self, ring: Ring, places: np.ndarray, band: Band) -> np.ndarray:
        values = np.empty((len(places), self._head.tile, self._head.tile, 1), np.uint32)
        sources = np.array([[0, ring.roles.index(band.role), 0]], np.intc)
        self._gather(ring, places, _Tables(sources, _value_table(band)), values)
        return values.view(np.float32)[..., 0]

    def _gather(self, ring: Ring, places: np.ndarray, tables: _Tables, tiles: np.ndarray) -> None:
        head = self._head
        _GATHER[tiles.itemsize](ring.counts, places, head.stride, head.halo, head.scale, *tables, tiles)


_BY_TYPE: Any = gather  # a compiled function with one version for each C type
_GATHER = {1: _BY_TYPE["unsigned char"], 2: _BY_TYPE["unsigned short"], 4: _BY_TYPE["unsigned int"]}


@functools.lru_cache(maxsize=6)
def _tables(channels: tuple[Channel, ...], bands: tuple[Band, ...], tensor: Tensor) -> _Tables:
    """Channels that differ only in their band's name share a table, which then stays in the processor's cache."""
    roles = [band.role for band in bands]
    numbers: dict[object, int] = {}
    sources = []
    recipes: list[tuple[Channel, Band]] = []
    for index, channel in enumerate(channels):
        if channel.minus is None and channel.band in roles:
            band = bands[roles.index(channel.band)]
            key = dataclasses.astuple(channel)[1:], band.scale, band.offset, band.k1, band.k2
            if key not in numbers:
                numbers[key] = len(recipes)
                recipes.append((channel, band))
            sources.append((index, roles.index(channel.band), numbers[key]))
    inputs = np.empty((len(recipes), MAX_COUNT + 1), tensor.dtype)
    for table, (channel, band) in zip(inputs, recipes):
        for first in range(0, MAX_COUNT + 1, _TABLE_PART):
            values = band.values(np.arange(first, first + _TABLE_PART))
            table[first : first + _TABLE_PART] = tensor.quantise(channel.normalise({band.role: values}))
    return _Tables(np.array(sources, np.intc).reshape(-1, 3), inputs.view(f"u{inputs.itemsize}"))


@functools.lru_cache(maxsize=4)
def _value_table(band: Band) -> np.ndarray:
    return band.values(np.arange(MAX_COUNT + 1)).view(np.uint32)[None]
