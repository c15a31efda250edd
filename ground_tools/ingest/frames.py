"""Checks that a pass's frames move as it says. With a wrong step their looks disagree, and small fires are outvoted."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from flightsw.pipeline.acquisition.frame_track import track_of
from ground_tools.ingest.plausibility import refuse_if
from ground_tools.ingest.product import Block, Product

_FRAMES, _COLUMNS, _CHECKS = 5, 256, 3
_LEAST_OVERLAP, _CHANCE_SIGMAS = 0.2, 8
#: A correlation that shows a step, where the stated one leaves too little overlap to compare it with.
_SURE_MATCH = 0.3


def refusing_wrong_steps(product: Product) -> Product:
    """Returns the product, with blocks that end in a refusal if the ground clearly moves by another step."""
    header, rows = product.header, product.header.strip_lines
    track, count = track_of(header, product.ties), header.lines // rows
    starts = set(np.linspace(0, count - min(_FRAMES, count), _CHECKS).astype(int).tolist())
    middle = slice(max(header.width - _COLUMNS, 0) // 2, (header.width + _COLUMNS) // 2)

    def blocks() -> Iterator[Block]:
        recent: list[np.ndarray] = []
        for block in product.blocks():
            for number, top in enumerate(range(0, len(block.counts), rows), block.first_line // rows):
                if any(0 <= number - start < _FRAMES for start in starts):
                    recent = [*recent[1 - _FRAMES :], block.counts[top : top + rows, -1, middle].astype(np.float32)]
                if number + 1 - len(recent) in starts and len(recent) == min(_FRAMES, count) >= 3:
                    stated = np.diff(track.places(np.array([number - 1.0, number]))).ravel()
                    _check(header.name, np.array(recent), stated)
            yield block

    return dataclasses.replace(product, blocks=blocks)


def _check(name: str, frames: np.ndarray, stated: np.ndarray) -> None:
    changes = np.diff(np.diff(frames, axis=0), axis=2)  # which hold no fixed pattern, and only the ground's detail
    changes = np.clip(changes, *np.percentile(changes, (2, 98)) + np.array([-1, 1]))
    (rows, width), energy = changes.shape[1:], float((changes**2).mean())
    steps = np.array(np.mgrid[1 - rows : rows, 1 - width : width])
    overlap = (rows - abs(steps[0])) * (width - abs(steps[1]))
    if not energy or rows * width < 1024:
        return
    padded = 2 * rows + 2, 2 * width + 2
    spectra = np.fft.rfft2(changes, padded)
    match = np.fft.irfft2((spectra[:-1] * spectra[1:].conj()).sum(0), padded)[steps[0], steps[1]]
    judged = (overlap > _LEAST_OVERLAP * rows * width) & (steps[0] != 0)  # each frame's noise matches itself
    match = np.where(judged, match / overlap / energy / (len(changes) - 1), 0)
    near = (abs(steps - stated[:, None, None]) < 1.5).all(0) & judged
    rival = 2 * match[near].max() if near.any() else _SURE_MATCH
    if match.max() > max(rival, _CHANCE_SIGMAS / np.sqrt(overlap.flat[match.argmax()])):
        lines, columns = steps.reshape(2, -1)[:, match.argmax()]
        moves = f"about {lines} lines and {columns} columns a frame, not {stated[0]:.4g} and {stated[1]:.4g}"
        advice = "Correct frames.step_lines and step_columns, or the navigation." if lines > 0 else _REVERSED
        refuse_if(True, f"the ground of {name} moves {moves}", advice)


_REVERSED = "Turn each frame over, so that its last row sees the newest ground."
