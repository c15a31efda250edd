"""Draws calibration tiles from passes: what the gate would send to the network, ordinary ground, and the extremes."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from flightsw.bands import FILL, Band
from flightsw.base.errors import require
from flightsw.bundle import Head
from flightsw.config.loading import DEFAULTS, load_profile
from flightsw.config.profile import Profile
from flightsw.gate.engine import Gate, gate_image
from flightsw.pipeline.conditioning.self_calibration.block import condition_block
from ground_tools.ingest import IngestOptions, Product, open_product, split_products
from ground_tools.progress import track

CHUNK_LINES = 256
_VALUES_PER_GROUP = 4 << 20
_GROUPS = ("extremes", "candidates", "ground")


def draw_tiles(
    head: Head, inputs: Sequence[Path], profile: Profile | None, options: IngestOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Returns normalised tiles to calibrate on, and others to check on. The same inputs always give the same tiles."""
    roles = {role for channel in head.channels for role in channel.roles}
    profile = profile or load_profile(max(DEFAULTS, key=lambda name: len(roles & set(DEFAULTS[name]))))
    optional = set(profile.sensor.optional_bands)
    options = dataclasses.replace(
        options, roles=tuple(sorted(roles - optional)), optional_roles=tuple(sorted(optional))
    )
    gates = [gate for label, gate in profile.compile_gates().items() if label in {t.label for t in head.targets}]
    limit = int(np.clip(_VALUES_PER_GROUP // math.prod(head.input_shape), 4, 8192 if head.tile == 1 else 256))
    rng = np.random.default_rng(0)
    kept = {group: (np.empty(0), np.empty((0, *head.input_shape), np.float32)) for group in _GROUPS}
    seen: set[str] = set()
    for path in track([line for source in inputs for line in split_products(source)], "Drawing tiles"):
        with open_product(path, options) as product:
            seen |= set(product.header.roles)
            for counts, bands in _chunks(product, profile, head.span):
                for group, places in _places(counts, bands, gates, roles - optional).items():
                    keys = rng.random(len(places))  # the lowest keys stay, so the draw is even over all the inputs
                    best = np.argpartition(keys, limit)[:limit] if len(keys) > limit else np.arange(len(keys))
                    old_keys, old_tiles = kept[group]
                    best = best[keys[best] < (old_keys.max() if len(old_keys) == limit else 1)]
                    keys = np.concatenate([old_keys, keys[best]])
                    tiles = np.concatenate([old_tiles, _cut(head, counts, bands, places[best])])
                    order = np.argsort(keys)[:limit]
                    kept[group] = (keys[order], tiles[order])
    require(roles <= seen, f"the model reads {', '.join(sorted(roles - seen))}, which no calibration pass has")
    extremes, candidates, ground = (kept[group][1] for group in _GROUPS)
    require(len(ground) > 1, "the calibration passes have no valid pixels")
    return np.concatenate([extremes, candidates[::2], ground[::2]]), np.concatenate([candidates[1::2], ground[1::2]])


def _chunks(product: Product, profile: Profile, span: int) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Band]]]:
    """Yields counts and bands by role, for runs of lines conditioned as in flight."""
    header, sensor = product.header, profile.sensor
    for chunk in _regrouped(product, sensor.block_lines if sensor.self_calibrate else max(CHUNK_LINES, span)):
        counts = dict(zip(header.roles, np.ascontiguousarray(chunk.swapaxes(0, 1)), strict=True))
        bands = {band.role: band for band in header.bands}
        for role in bands.keys() & sensor.self_calibrate:
            bands[role] = condition_block(counts[role], bands[role])
        yield counts, bands


def _regrouped(product: Product, lines: int) -> Iterator[np.ndarray]:
    pending: list[np.ndarray] = []
    for block in product.blocks():
        pending.append(block.counts.copy())
        if sum(map(len, pending)) >= lines:
            joined = np.concatenate(pending)
            *whole, rest = np.split(joined, range(lines, len(joined) + 1, lines))
            yield from whole
            pending = [rest]
    if sum(map(len, pending)):
        yield np.concatenate(pending)


def _places(
    counts: Mapping[str, np.ndarray], bands: Mapping[str, Band], gates: Sequence[Gate], required: set[str]
) -> dict[str, np.ndarray]:
    """Returns flat indexes of pixels, by group."""
    present = [counts[role] != FILL for role in required] or [plane != FILL for plane in counts.values()]
    valid = np.logical_and.reduce(present)
    candidates = np.zeros_like(valid)
    for gate in gates:
        candidates |= gate_image(gate, bands, counts, valid)
    extremes = [np.argmax(plane * among) for among in (valid, candidates) if among.any() for plane in counts.values()]
    places = (np.unique(np.array(extremes, int)), np.flatnonzero(candidates), np.flatnonzero(valid))
    return dict(zip(_GROUPS, places, strict=True))


def _cut(head: Head, counts: Mapping[str, np.ndarray], bands: Mapping[str, Band], places: np.ndarray) -> np.ndarray:
    """Returns a tile round each place, moved inside the chunk where it fits; what still lies outside is fill."""
    shape = next(iter(counts.values())).shape
    indexes, inside = [], []
    for centres, size in zip(np.unravel_index(places, shape), shape, strict=True):
        first = np.clip(centres - head.tile // 2 * head.scale, 0, max(size - head.span, 0))
        index = first[:, None] + head.scale * np.arange(head.tile)
        indexes.append(np.minimum(index, size - 1))
        inside.append(index < size)
    rows, columns = indexes[0][:, :, None], indexes[1][:, None, :]
    within = inside[0][:, :, None] & inside[1][:, None, :]
    values = {role: bands[role].values(plane[rows, columns] * within) for role, plane in counts.items()}
    return head.normalise(values).reshape(-1, *head.input_shape)
