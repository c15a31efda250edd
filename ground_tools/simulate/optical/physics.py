"""The physics painted onto an optical background, real or procedural: fire, scars, air, decoys and the sensor."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from flightsw.bands import OPTICAL_ROLES, brightness_temperature_k, planck_radiance

PIXEL_AREA_M2 = 900.0
WAVELENGTH_UM = dict(zip((*OPTICAL_ROLES, "tir"), (0.482, 0.561, 0.655, 0.865, 1.609, 2.201, 10.9), strict=True))
#: The radiance of a white surface under an overhead sun, in W/m2/sr/um: RADIANCE_MULT / REFLECTANCE_MULT of a
#: Landsat 8 MTL file, at 1 AU. Fire adds nothing measurable to the visible bands.
WHITE_RADIANCE = {"nir": 305.7, "swir1": 76.0, "swir2": 25.6}
TIR_BLUR_PIXELS = 1.6  # B10 is a 100 m band
CHAR = (0.085, 0.068, 0.062, 0.085, 0.125, 0.125)


class Flames(NamedTuple):
    """Sub-pixel fires. Positions are in pixels, whole at a pixel's centre."""

    lines: np.ndarray
    columns: np.ndarray
    area_m2: np.ndarray
    temperature_k: np.ndarray


@dataclass(eq=False)
class Canvas:
    """An image being painted, and its truth. Bands that it lacks are skipped, and NaN stays NaN."""

    values: dict[str, np.ndarray]
    sun_elevation_deg: float
    glow: np.ndarray  # what fire has added to swir2, as reflectance
    scar: np.ndarray
    cloud: np.ndarray

    @classmethod
    def over(cls, background: Mapping[str, np.ndarray], sun_elevation_deg: float = 55.0) -> Canvas:
        values = {role: np.array(plane, np.float32) for role, plane in background.items()}
        shape = values["swir2"].shape
        return cls(values, sun_elevation_deg, np.zeros(shape, np.float32), np.zeros(shape, bool), np.zeros(shape, bool))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.glow.shape

    @property
    def optical(self) -> list[tuple[int, np.ndarray]]:
        """The optical planes that are present, each with its place from blue to SWIR2."""
        return [(index, self.values[role]) for index, role in enumerate(OPTICAL_ROLES) if role in self.values]

    def blend(self, share: np.ndarray, spectrum: Sequence[float] | np.ndarray) -> None:
        """Covers that share of each pixel with another surface."""
        for index, plane in self.optical:
            plane += share * (spectrum[index] - plane)

    def spread(self, lines: np.ndarray, columns: np.ndarray, amounts: np.ndarray, blur_pixels: float) -> np.ndarray:
        """Returns an image of point sources, shared among their four nearest pixels and blurred by a Gaussian."""
        height, width = self.shape
        (i, down), (j, across) = (np.divmod(np.clip(x, 0, n - 1), 1) for x, n in ((lines, height), (columns, width)))
        image = np.zeros((height + 1, width + 1), np.float32)
        for a, b in np.ndindex(2, 2):
            share = (down if a else 1 - down) * (across if b else 1 - across)
            np.add.at(image, (i.astype(int) + a, j.astype(int) + b), (amounts * share).astype(np.float32))
        return ndimage.gaussian_filter(image[:-1, :-1], blur_pixels, mode="constant")


def add_fire(canvas: Canvas, flames: Flames, blur_pixels: float = 0.5, shift_pixels: Sequence[float] = (0, 0)) -> None:
    """Adds Planck emission. `shift_pixels` misregisters swir1 against swir2."""
    sunlight = math.sin(math.radians(canvas.sun_elevation_deg))
    for role in (role for role in (*WHITE_RADIANCE, "tir") if role in canvas.values):
        wavelength_um, plane = WAVELENGTH_UM[role], canvas.values[role]
        radiance = flames.area_m2 / PIXEL_AREA_M2 * planck_radiance(flames.temperature_k, wavelength_um)
        if role == "tir":
            added = canvas.spread(flames.lines, flames.columns, radiance, TIR_BLUR_PIXELS)
            warm = (added > 0) & ~np.isnan(plane)
            total = planck_radiance(plane[warm], wavelength_um) + added[warm]
            plane[warm] = brightness_temperature_k(total, wavelength_um)
            continue
        down, across = shift_pixels if role == "swir1" else (0, 0)
        reflectance = radiance / WHITE_RADIANCE[role] / sunlight
        added = canvas.spread(flames.lines + down, flames.columns + across, reflectance, blur_pixels)
        plane += added
        if role == "swir2":
            canvas.glow += added


def add_scar(canvas: Canvas, severity: np.ndarray, char: Sequence[float] | np.ndarray = CHAR) -> None:
    """Chars the ground, from 0 (unburnt) to 1. The truth is scar from one half up."""
    canvas.blend(severity, char)
    canvas.scar |= severity >= 0.5
    if "tir" in canvas.values:
        canvas.values["tir"] += 9 * ndimage.gaussian_filter(severity, TIR_BLUR_PIXELS)


def add_aerosol(canvas: Canvas, depth: np.ndarray | float, angstrom: float = 1.6, brightness: float = 0.3) -> None:
    """Adds haze or smoke of that optical depth in green light. Small particles let the SWIR bands through."""
    for index, plane in canvas.optical:
        wavelength_ratio = WAVELENGTH_UM[OPTICAL_ROLES[index]] / WAVELENGTH_UM["green"]
        plane -= np.expm1(-np.float32(wavelength_ratio**-angstrom) * depth) * (brightness - plane)


def add_cloud(canvas: Canvas, opacity: np.ndarray, shadow: np.ndarray, brightness: np.ndarray | float = 0.7) -> None:
    """Adds water cloud and its shadow, each from 0 to 1. Cloud hides any fire that was added before it."""
    for index, plane in canvas.optical:
        plane *= 1 - shadow * (0.2, 0.3, 0.4, 0.6, 0.7, 0.7)[index]
        plane += opacity * (brightness * (1.0, 0.97, 0.99, 1.04, 0.78, 0.58)[index] - plane)
    if "tir" in canvas.values:
        canvas.values["tir"] += opacity * (272 - canvas.values["tir"])
    canvas.glow *= 1 - opacity
    canvas.cloud |= opacity > 0.5


def add_decoys(canvas: Canvas, rng: np.random.Generator, count: int, blur_pixels: float = 0.5) -> None:
    """Adds glints, and roofs of 1 to 9 pixels: white, painted, glazed, or of a metal that brightens into the SWIR."""
    visible = rng.uniform(0.07, 0.35, (count, 1)) * np.exp(rng.normal(0, rng.uniform(0, 0.3, (count, 1)), (count, 3)))
    nir = visible.mean(1) * np.exp(rng.normal(0.15, 0.25, count))
    swir1 = nir * np.exp(rng.normal(0.25, 0.28, count))
    spectra = np.column_stack([visible, nir, swir1, swir1 * np.exp(rng.normal(0.0, 0.13, count))]).clip(0, 0.9)
    panel = rng.random(count) < 0.35  # dark in swir1, like solar panels and some paints
    spectra[panel, 4] = rng.uniform(0.08, 0.26, count)[panel]
    spectra[panel, 5] = (spectra[:, 4] * rng.uniform(1.0, 1.45, count))[panel]
    glint = rng.random(count) < 0.2
    mirror = np.exp(rng.normal(0, 0.18, (count, 6)) + rng.uniform(0, 0.22, (count, 1)) * np.arange(-5, 1))
    spectra[glint] = (np.exp(rng.uniform(-1.2, 1.2, (count, 1))) * mirror)[glint]
    sides = np.where(glint[:, None], 1, rng.integers(1, 4, (count, 2)))
    owner, down, across = np.nonzero((np.arange(3)[:, None] < sides[:, :1, None]) & (np.arange(3) < sides[:, 1:, None]))
    corners = rng.uniform(0, canvas.shape, (count, 2))
    corners = np.where(rng.random((count, 1)) < 0.5, corners.round(), corners)[owner]
    lines, columns, cover = corners[:, 0] + down, corners[:, 1] + across, rng.uniform(0.3, 1, count)[owner]
    share = canvas.spread(lines, columns, cover, blur_pixels)
    for index, plane in canvas.optical:
        surface = canvas.spread(lines, columns, cover * spectra[owner, index], blur_pixels)
        plane += (surface - share * plane) / np.maximum(share, 1)


def make_night(canvas: Canvas) -> None:
    """Removes the sunlight. Optical bands then hold radiance over that of a white surface under an overhead sun."""
    for _, plane in canvas.optical:
        plane *= 0
    if "tir" in canvas.values:
        canvas.values["tir"] = 0.3 * canvas.values["tir"] + 195
    canvas.sun_elevation_deg = 90.0


def sense(canvas: Canvas, rng: np.random.Generator, noise: float = 0.001, saturation: float = 1.45) -> None:
    """Adds noise to the optical bands, and clips them."""
    for _, plane in canvas.optical:
        plane += np.float32(noise) * rng.standard_normal(plane.shape, np.float32)
        np.minimum(plane, saturation, out=plane)


def fold(canvas: Canvas, rng: np.random.Generator, share: float, reading: float = math.nan, above: float = 2.0) -> None:
    """Folds a share of the hottest pixels to `reading`, in swir2 and sometimes swir1. OLI folds them to fill."""
    folded = (canvas.glow > above) & (rng.random(canvas.shape) < share) & ~np.isnan(canvas.values["swir2"])
    canvas.values["swir2"][folded] = reading
    if "swir1" in canvas.values:
        canvas.values["swir1"][folded & (canvas.glow > 4 * above)] = reading


def cut_edge(canvas: Canvas, distance: np.ndarray, rng: np.random.Generator, ragged_pixels: float = 2.0) -> None:
    """Fills where `distance` from the swath's edge is negative. Each band ends at a slightly different place."""
    for plane in canvas.values.values():
        plane[distance < rng.uniform(0, ragged_pixels)] = np.nan
