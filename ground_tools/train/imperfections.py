"""What is left of a sensor's faults once the flight loop has corrected them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np


def misregister(planes: Iterable[np.ndarray], rng: np.random.Generator, most_pixels: float = 0.5) -> None:
    """Moves each plane by its own fraction of a pixel, by linear interpolation, as band registration does."""
    for plane in planes:
        for view, distance in zip((plane, plane.T), rng.uniform(-most_pixels, most_pixels, 2).tolist(), strict=True):
            moving = view[:: 1 if distance > 0 else -1]
            moving[1:] += abs(distance) * np.nan_to_num(moving[:-1] - moving[1:])


def interpolate_columns(planes: Iterable[np.ndarray], rng: np.random.Generator, share: float) -> list[int]:
    """Replaces that share of each plane's columns with the mean of their two neighbours, and returns those columns."""
    columns = []
    for plane in planes:
        bad = 1 + np.flatnonzero(rng.random(plane.shape[1] - 2) < share)
        plane[:, bad] = (plane[:, bad - 1] + plane[:, bad + 1]) / 2
        columns += bad.tolist()
    return columns
