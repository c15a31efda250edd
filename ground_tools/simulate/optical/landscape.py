"""Procedural land at 30 m. Everything is a function of the seed and the absolute position, so windows join exactly."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from flightsw.bands import OPTICAL_ROLES

ROLES = (*OPTICAL_ROLES, "tir")
#: Typical top-of-atmosphere reflectance from blue to SWIR2, and daytime temperature in kelvin. Assumed values.
SURFACES = {
    "forest": (0.080, 0.066, 0.042, 0.27, 0.115, 0.048, 296),
    "scrub": (0.092, 0.083, 0.072, 0.24, 0.195, 0.105, 302),
    "grass": (0.108, 0.106, 0.120, 0.25, 0.290, 0.170, 308),
    "crop": (0.088, 0.088, 0.055, 0.43, 0.190, 0.085, 297),
    "soil": (0.125, 0.130, 0.160, 0.26, 0.340, 0.245, 312),
    "town": (0.135, 0.128, 0.130, 0.21, 0.215, 0.170, 309),
    "water": (0.088, 0.066, 0.042, 0.022, 0.008, 0.005, 292),
}


@dataclass(frozen=True)
class Window:
    """A rectangle of the endless world that `seed` makes."""

    seed: int
    lines: int
    width: int
    top: int = 0
    left: int = 0

    def random(self, layer: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns a number from 0 to 1 for each pair of whole coordinates (a SplitMix64 hash)."""
        salt = np.uint64(zlib.crc32(f"{self.seed} {layer}".encode()))
        x = (rows.astype(np.int64) * 0x9E3779B1_7F4B + columns.astype(np.int64) * 0x2545F491).view(np.uint64) + salt
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
        return (x >> np.uint64(40)).astype(np.float32) / (1 << 24)

    def noise(self, layer: str, size: float, octaves: int = 4, roughness: float = 0.55) -> np.ndarray:
        """Returns a fractal field with mean near 0 and deviation near 1, whose largest features span `size` pixels."""
        total = np.zeros((self.lines, self.width), np.float32)
        weights = roughness ** np.arange(octaves)
        for octave, weight in enumerate(4.9 * weights / np.linalg.norm(weights)):
            spacing = size / 2.03**octave
            (rows, i, down), (columns, j, across) = (
                _knots(start, count, spacing) for start, count in ((self.top, self.lines), (self.left, self.width))
            )
            lattice = (self.random(f"{layer} {octave}", rows[:, None], columns) - 0.5) * np.float32(weight)
            lattice = lattice[:, j] + np.diff(lattice, axis=1)[:, j] * across
            total += lattice[i] + np.diff(lattice, axis=0)[i] * down[:, None]
        return total


def _knots(start: int, count: int, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the lattice points that cover some pixels, each pixel's knot among them, and its weight on the next."""
    whole, part = np.divmod(np.arange(start, start + count) / spacing + spacing % 1, 1)
    eased = (part + part * part * (3 - 2 * part)) / 2
    return np.arange(whole[0], whole[-1] + 2), (whole - whole[0]).astype(np.intp), eased.astype(np.float32)


def ramp(x: np.ndarray, start: float, stop: float) -> np.ndarray:
    """Returns 0 at `start`, 1 at `stop`, and level beyond them."""
    return np.clip((x - start) / (stop - start), 0, 1)


def landscape(window: Window) -> dict[str, np.ndarray]:
    """Returns wooded hills, dry grass, farms, towns, lakes and rivers, in all seven bands."""
    tall = Window(window.seed, window.lines + 1, window.width + 1, window.top, window.left)
    relief = tall.noise("relief", 150, 6, 0.5)
    height = relief[1:, 1:]
    moisture = window.noise("moisture", 110, 6, 0.68) + 0.5 * height
    image = np.empty((len(ROLES), window.lines, window.width), np.float32)
    image[:] = _spectrum("grass")

    def cover(surface: str, share: np.ndarray) -> None:
        for plane, value in zip(image, SURFACES[surface], strict=True):
            plane += share * (value - plane)

    cover("soil", ramp(moisture, -1.2, -2.6))
    cover("scrub", ramp(moisture, -0.9, 0.0))
    cover("forest", ramp(moisture, -0.1, 0.7))
    rows, columns = np.ogrid[window.top : window.top + window.lines, window.left : window.left + window.width]
    along = (0.97 * rows + 0.24 * columns) // 11
    across = (0.97 * columns - 0.24 * rows + 40 * window.random("offset", along, along)) // 17
    parcel = window.random("parcel", along, across)
    farmed = (height < -0.25 - 0.9 * window.random("farmed", along, across)).astype(np.float32)
    cover("soil", farmed * ramp(parcel, 0.5, 0.0))
    cover("crop", farmed * ramp(parcel, 0.4, 1.0))
    grain = window.noise("grain", 2.6, 2, 0.8)
    town = ramp(window.noise("town", 70, 4) - height + 0.3 * grain, 2.7, 3.3)
    cover("town", town)
    slope = height - relief[:-1, :-1]
    image[:6] *= np.clip(1 + 2.2 * slope * ramp(height, -0.6, 0.6) + (0.02 + 0.1 * town) * grain, 0.55, 1.45)
    image[6] += 12 * slope - 1.5 * height
    river = np.abs(window.noise("river", 420, 6, 0.45))
    cover("crop", 0.6 * ramp(river, 0.05, 0.01))
    cover("water", np.maximum(ramp(river, 0.016, 0.008), ramp(height, -1.55, -1.6)))
    return dict(zip(ROLES, image, strict=True))


def _spectrum(surface: str) -> np.ndarray:
    return np.array(SURFACES[surface], np.float32)[:, None, None]
