"""What looks like fire because each band sees it elsewhere, or because it shines: cloud, aircraft, glint, roofs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from flightsw.bands import OPTICAL_ROLES
from ground_tools.simulate.optical.physics import Canvas

MAX_PARALLAX_PIXELS = 3.3
#: When each band from blue to SWIR2 sees a place, as a share of the whole delay. The orders are approximate.
_BAND_DELAYS = (
    (0, 0.2, 0.4, 0.6, 0.8, 1),  # a filter strip in order of wavelength
    (0, 0.25, 0.48, 0.98, 0.7, 1),  # Sentinel-2
    (0, 0.65, 0.5, 0.35, 1, 0.85),  # Landsat
    (0, 0, 0, 0, 0.5, 1),  # a SWIR camera of its own
)
_SHADOW_DEPTH = (0.2, 0.3, 0.4, 0.6, 0.7, 0.7)
_DECOY_WINDOW = np.outer(*[np.array([0.3, 1, 1, 1, 0.3], np.float32)] * 2)
_MOST_DECOYS = 2000


def band_shifts(rng: np.random.Generator, pixels: float) -> np.ndarray:
    """Returns each band's shift in lines and columns. They lie along one direction, within `pixels` of each other."""
    delays = rng.random(6) if rng.random() < 0.3 else np.array(_BAND_DELAYS[rng.integers(len(_BAND_DELAYS))])
    angle = math.pi / 2 * rng.integers(4) if rng.random() < 0.4 else rng.uniform(0, 2 * math.pi)
    shifts = pixels * np.outer(delays, (math.sin(angle), math.cos(angle)))
    return shifts.round() if rng.random() < 0.35 else shifts


def shifted(plane: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Returns an image moved by fractions of a pixel. It wraps round at the edges."""
    for axis, distance in enumerate(shift):
        whole, part = divmod(float(distance), 1)
        plane = np.roll(plane, int(whole), axis)
        if part:
            plane = plane + part * (np.roll(plane, 1, axis) - plane)
    return plane


def shift_bands(canvas: Canvas, rng: np.random.Generator) -> None:
    """Moves each band of the whole image, as height moves those of a real cloud."""
    shifts = band_shifts(rng, rng.uniform(0, MAX_PARALLAX_PIXELS))
    for index, plane in canvas.optical:
        plane[:] = shifted(plane, shifts[index])


def add_parallax_cloud(canvas: Canvas, rng: np.random.Generator, opacity: np.ndarray) -> None:
    """Adds cloud of water or ice, and its shadow, in a slightly different place in each band."""
    shifts = band_shifts(rng, rng.uniform(0, MAX_PARALLAX_PIXELS))
    swir1 = rng.uniform(0.2, 1.0)
    spectrum = rng.uniform(0.3, 1.0) * np.array([1, 1, 1, rng.uniform(1, 1.15), swir1, swir1 * rng.uniform(0.6, 1.1)])
    shadow_strength, shadow_offset = rng.uniform(0.5, 1.3) * (rng.random() < 0.6), rng.integers(-14, 15, 2)
    for index, plane in canvas.optical:
        seen = shifted(opacity, shifts[index])
        plane *= 1 - shadow_strength * _SHADOW_DEPTH[index] * np.roll(seen, shadow_offset, (0, 1))
        plane += seen * (spectrum[index] - plane)
    if "tir" in canvas.values:
        canvas.values["tir"] += opacity * (272 - canvas.values["tir"])
    canvas.cloud |= opacity > 0.3
    canvas.scar &= ~canvas.cloud


def add_aircraft(canvas: Canvas, rng: np.random.Generator, count: int, blur_pixels: float, reach: int) -> None:
    """Adds bright points that move between the bands. The two SWIR bands see each within `reach` pixels."""
    places = []
    for _ in range(count):
        track = band_shifts(rng, rng.uniform(3, 22))
        swir_gap = np.abs(track[5] - track[4]).max()
        places.append(rng.integers(0, canvas.shape) + (track - track[5]) * min(1, reach / max(swir_gap, 1)))
    strengths = np.exp(rng.uniform(math.log(0.1), math.log(1.2), (count, 1)) + rng.normal(0, 0.12, (count, 6)))
    lines, columns = np.array(places).T
    for index, plane in canvas.optical:
        plane += canvas.spread(lines[index], columns[index], strengths[:, index], blur_pixels)


def add_specular_glint(canvas: Canvas, rng: np.random.Generator, count: int, blur_pixels: float) -> None:
    """Adds rows of glass or panels that mirror the sun: bright in every band, often most of all in the SWIR."""
    for _ in range(count):
        cover = np.zeros(canvas.shape, np.float32)
        (top, left), (height, width) = rng.integers(0, canvas.shape), np.exp(rng.uniform(0, 3.5, 2)).astype(int)
        cover[top : top + height, left : left + width] = 1
        cover = ndimage.gaussian_filter(cover, blur_pixels)
        spectrum = np.exp(rng.uniform(-0.8, 1.1) + rng.uniform(0, 0.1) * np.arange(-5, 1) + rng.normal(0, 0.06, 6))
        shifts = band_shifts(rng, rng.uniform(0, 1.2) * (rng.random() < 0.4))
        for index, plane in canvas.optical:
            plane += shifted(cover, shifts[index]) * (spectrum[index] - plane)


def cut_decoys(values: Mapping[str, np.ndarray], places: np.ndarray) -> np.ndarray:
    """Returns the 5 x 5 pixels round each place and the median of their rim, shaped (places, 2, band, 5, 5).

    They are mostly roofs, bare patches and small clouds. A scene that lacks a band gives none.
    """
    if not set(OPTICAL_ROLES) <= values.keys():
        return np.empty(0)
    bands = np.pad([values[role] for role in OPTICAL_ROLES], ((0, 0), (2, 2), (2, 2)), constant_values=np.nan)
    lines, columns = places[:: len(places) // _MOST_DECOYS + 1].T
    squares = np.lib.stride_tricks.sliding_window_view(bands, (5, 5), (1, 2))[:, lines, columns].swapaxes(0, 1)
    squares = squares[np.isfinite(squares).all((1, 2, 3))]
    rim = np.median(squares[..., _DECOY_WINDOW < 1], -1)[..., None, None]
    return np.stack([squares, np.broadcast_to(rim, squares.shape)], 1)


def paste_real_decoys(canvas: Canvas, rng: np.random.Generator, decoys: Sequence[np.ndarray], count: int) -> None:
    """Lays real fire-free candidates on other ground, each turned, and with less or more contrast than it had."""
    weights = np.sqrt([len(scene) for scene in decoys])
    for scene in rng.choice(len(decoys), count, p=weights / weights.sum()):
        square, rim = np.rot90(decoys[scene][rng.integers(len(decoys[scene]))], int(rng.integers(4)), (2, 3))
        top, left = rng.integers(0, np.subtract(canvas.shape, 4))
        strength = np.exp(rng.uniform(-0.3, 0.6) + rng.normal(0, 0.05, (6, 1, 1)))
        excess = (square - rim) * _DECOY_WINDOW
        cover = np.abs(excess).max(0) / max(np.abs(excess).max(), 1e-3)
        for index, plane in canvas.optical:
            ground = plane[top : top + 5, left : left + 5]
            ground += strength[index] * excess[index] + cover * (rim[index] - ground)
