"""Reads as much of some raw inputs as calibration needs, so that their length costs no memory."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flightsw.bands import FILL, Band
from flightsw.base.errors import require
from flightsw.passfile import PassHeader
from flightsw.pipeline.acquisition.frame_track import track_of
from ground_tools.ingest import IngestOptions, Product, open_product
from ground_tools.ingest.frames import refusing_wrong_steps
from ground_tools.progress import track

#: Of each band, about this many readings are kept, in bursts of consecutive lines or frames.
_READINGS, _MOST_LINES = 12 << 20, 4096
_BURST_LINES, _BURST_FRAMES = 64, 4
#: Bands are compared in windows of this size, so offsets of up to about 400 lines can be found.
_WINDOW_LINES, _WINDOW_COLUMNS, _WINDOWS = 1024, 1024, 4


@dataclass(frozen=True)
class Samples:
    """Each burst and window is (lines or frames, bands, rows, width), where a line has one row."""

    header: PassHeader  # of the first input, with only the bands that are wanted
    bursts: list[np.ndarray]
    windows: list[np.ndarray]  # of `window_columns`
    window_columns: slice
    step: tuple[float, float] | None  # of frames

    def band(self, index: int) -> list[np.ndarray]:
        return [burst[:, index] for burst in self.bursts]


def read_samples(sources: Sequence[Path], options: IngestOptions, like: PassHeader | None = None) -> Samples:
    """Dark and flat recordings must be `like` the scenes. No check of units applies, since all are raw."""
    with contextlib.ExitStack() as stack:
        products = [stack.enter_context(open_product(path, replace(options, unchecked=True))) for path in sources]
        first = products[0].header
        header = like or replace(first, bands=tuple(band for band in first.bands if band.role in options.wanted))
        rows, step = header.strip_lines if header.frames else 1, None
        for source, product in zip(sources, products, strict=True):
            _check_alike(source, product.header, header, still=like is not None)
        if header.frames and not like:
            places = track_of(first, products[0].ties).places(first.lines // rows // 2 + np.arange(2.0))
            step = float(np.diff(places[0])[0]), float(np.diff(places[1])[0])
            products = products if options.unchecked else list(map(refusing_wrong_steps, products))
        left = max(header.width - _WINDOW_COLUMNS, 0) // 2
        samples = Samples(header, [], [], slice(left, left + _WINDOW_COLUMNS), step)
        lengths = [product.header.lines // rows for product in products]
        share = min(min(_READINGS // (rows * header.width), _MOST_LINES) / sum(lengths), 1)
        longest = np.argsort(lengths)[::-1][:_WINDOWS].tolist()
        for number, (product, length) in enumerate(zip(products, lengths, strict=True)):
            windows = _WINDOWS // len(longest) if number in longest and not like else 0
            burst, window = (_BURST_FRAMES, 1) if header.frames else (_BURST_LINES, _WINDOW_LINES)
            _take(
                product,
                samples,
                _spans(length, burst, round(share * length / burst)),
                _spans(length, window, windows)[:windows],
            )
    return samples


def _check_alike(source: Path, found: PassHeader, header: PassHeader, still: bool) -> None:
    """A recording of a `still` target need not say that it is frames."""
    lacking = ", ".join(role for role in header.roles if role not in found.roles)
    require(not lacking, f"{source} lacks {lacking}, which the first input has")
    require(
        found.width == header.width, f"{source} is {found.width:,} pixels wide, and the first input {header.width:,}"
    )
    own, rows = (each.strip_lines if each.frames else 1 for each in (found, header))
    alike = own == rows or (still and own == 1 and found.lines % rows == 0)
    require(alike, f"{source} has {own:,} rows of elements, and the first input {rows:,}")


def _spans(length: int, size: int, count: int) -> list[range]:
    """Returns up to that many spans, and at least one, evenly spread. If they would leave nothing out, they do not."""
    count = max(min(count, round(length / size)), 1)
    edges = np.linspace(0, length, count + 1).astype(int).tolist()
    spare = length / count - size if length / count > 1.5 * size else 0
    return [range(top + int(spare / 2), bottom - int(spare / 2)) for top, bottom in itertools.pairwise(edges)]


def _take(product: Product, samples: Samples, bursts: list[range], windows: list[range]) -> None:
    header, found = samples.header, product.header
    rows, order = header.strip_lines if header.frames else 1, [found.roles.index(role) for role in header.roles]
    spans = [(span, slice(None)) for span in bursts] + [(span, samples.window_columns) for span in windows]
    kept = [np.zeros((len(span) * rows, len(order), len(range(header.width)[part])), np.uint16) for span, part in spans]
    for first_line, counts, _ in track(product.blocks(), f"Reading {found.name}"):
        for (span, columns), lines in zip(spans, kept, strict=True):
            top, bottom = max(span.start * rows, first_line), min(span.stop * rows, first_line + len(counts))
            if top < bottom:
                lines[top - span.start * rows :][: bottom - top] = counts[
                    top - first_line : bottom - first_line, order, columns
                ]
    for lines in kept:
        for index, band in enumerate(header.bands):
            _match_counts(lines[:, index], found.bands[order[index]], band)
    shaped = [lines.reshape(-1, rows, *lines.shape[1:]).swapaxes(1, 2) for lines in kept]
    samples.bursts.extend(shaped[: len(bursts)])
    samples.windows.extend(shaped[len(bursts) :])


def _match_counts(counts: np.ndarray, own: Band, first: Band) -> None:
    """Tables belong to the counts, whatever their scale. But `ingest` shifts an `mwir` that holds a 0."""
    if own.role == "mwir" and own.scale == first.scale and own.offset != first.offset:
        shifted = np.clip(counts + np.rint((own.offset - first.offset) / own.scale), FILL + 1, first.saturation)
        counts[...] = np.where(counts == FILL, FILL, shifted)
