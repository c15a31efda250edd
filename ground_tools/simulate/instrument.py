"""A profile's sensor: how its pixels and blur spread a fire, and how noise, saturation and bit depth make counts."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from flightsw.bands import (
    OPTICAL_ROLES,
    RADIANCE,
    UNITS,
    Band,
    brightness_temperature_k,
    planck_constants,
    planck_radiance,
)
from flightsw.config.sensor import THERMAL_ROLES, Sensor
from ground_tools.science.scene import STANDARD_BANDS
from ground_tools.simulate.optical import physics
from ground_tools.simulate.optical.landscape import Window
from ground_tools.simulate.thermal import master, mwir
from ground_tools.simulate.thermal.microbolometer import Microbolometer
from ground_tools.simulate.tiles import TILE, Painting

WAVELENGTH_UM = {"tir": physics.WAVELENGTH_UM["tir"], "mwir": mwir.WAVELENGTH_UM, **master.WAVELENGTHS_UM}
#: What is assumed where a profile does not say, in the units of its `noise` and `saturation`.
DEFAULT_NOISE = {**dict.fromkeys(OPTICAL_ROLES, 0.0008), "tir": 0.05, "mwir": 1.0, "t4": 0.12, "t11": 0.2, "swir": 0.03}
DEFAULT_SATURATION = {
    **dict.fromkeys(OPTICAL_ROLES, 1.43),
    **{"tir": 360.0, "mwir": 424.0, "t4": 500.0, "t11": 400.0, "swir": 320.0},
}
_NOISE_SCENE_K = 300.0


@dataclass(frozen=True)
class Optics:
    pixel_size_m: float
    blur_pixels: float = Sensor.blur_pixels

    @classmethod
    def of(cls, sensor: Sensor, usual_pixel_size_m: float) -> Optics:
        return cls(sensor.pixel_size_m or usual_pixel_size_m, sensor.blur_pixels)

    def fire_signals(
        self, flames: physics.Flames, roles: Collection[str], shape: tuple[int, ...], sunlight: float
    ) -> dict[str, np.ndarray]:
        """Returns what small fires add to each band that can see them: reflectance if optical, and else radiance.

        `sunlight` is the sine of the sun's elevation, or 1 at night.
        """
        signals = {}
        for role in roles:
            if role in physics.WHITE_RADIANCE:
                wavelength_um, white = physics.WAVELENGTH_UM[role], physics.WHITE_RADIANCE[role] * sunlight
            elif role in WAVELENGTH_UM:
                wavelength_um, white = WAVELENGTH_UM[role], 1.0
            else:
                continue
            coarse = role == "tir" and not set(OPTICAL_ROLES).isdisjoint(roles)  # as Landsat's is
            blur_pixels = max(self.blur_pixels, physics.TIR_BLUR_PIXELS * coarse)
            down, across = (
                np.diff(ndtr((np.arange(size + 1) - 0.5 - places[:, None]) / blur_pixels)).astype(np.float32)
                for size, places in zip(shape, (flames.lines, flames.columns), strict=True)
            )
            radiance = flames.area_m2 / self.pixel_size_m**2 * planck_radiance(flames.temperature_k, wavelength_um)
            signals[role] = (down.T * (radiance / white).astype(np.float32)) @ across
        return signals


@dataclass(frozen=True)
class Channel:
    """One band of a sensor. `noise` is in the signal's own unit: reflectance or radiance."""

    band: Band
    noise: float
    folds: bool
    detectors: Microbolometer | None = None  # for a band that the unit calibrates itself

    @property
    def noise_counts(self) -> float:
        if self.detectors:
            return self.noise * self.detectors.counts_per_radiance
        if self.band.unit == "K" and self.band.linear:
            return self.noise / _radiance_per_kelvin(self.band.role) / self.band.scale
        return self.noise / self.band.scale

    def ideal(self) -> Channel:
        """Returns the channel with no noise, and with even elements."""
        flaws = ("column_stripe_radiance", "line_stripe_radiance", "non_uniformity", "failed_share", "dropout_share")
        return replace(self, noise=0.0, detectors=self.detectors and replace(self.detectors, **dict.fromkeys(flaws, 0)))

    def counts(self, painting: Painting, window: Window) -> np.ndarray:
        role = self.band.role
        signal = painting.signals[role]
        signal = signal + np.float32(self.noise) * painting.rng.standard_normal(signal.shape, np.float32)
        if self.folds and role in painting.folds:
            signal[painting.folds[role]] = np.nan
        if self.detectors:
            # The same seed and shape give each column the same gain and faults in every row of tiles.
            padded = np.pad(signal, ((0, TILE - len(signal)), (0, 0)))
            return self.detectors.counts(padded, np.random.default_rng([window.seed, window.left]))[: len(signal)]
        return self.band.counts(
            brightness_temperature_k(signal, WAVELENGTH_UM[role]) if self.band.unit == "K" else signal
        )


def channels(sensor: Sensor, sunlight: float) -> list[Channel]:
    """Returns the sensor's bands in the usual order of roles. `sunlight` is the sine of the sun's elevation by day.

    A sensor that the unit must calibrate gives no temperatures, so it has an optional t4 or t11 only if its profile
    describes that band.
    """
    described = {*sensor.required_bands, *(sensor.noise or ()), *(sensor.saturation or ())}
    absent = {"t4", "t11"} - described if "mwir" in sensor.self_calibrate else set()
    return [_channel(sensor, role, sunlight) for role in UNITS if role in sensor.roles and role not in absent]


def _channel(sensor: Sensor, role: str, sunlight: float) -> Channel:
    noise = (sensor.noise or {}).get(role, DEFAULT_NOISE[role])
    ceiling = (sensor.saturation or {}).get(role, DEFAULT_SATURATION[role])
    if role in THERMAL_ROLES:
        noise, ceiling = noise * _radiance_per_kelvin(role), float(planck_radiance(ceiling, WAVELENGTH_UM[role]))
    top, folds = (1 << (sensor.bit_depth or 16)) - 1, role in sensor.fold_bands
    if role == "mwir" and role in sensor.self_calibrate:
        dark = top // 4
        detectors = Microbolometer((top - dark) / ceiling, dark, noise_radiance=0, saturation_radiance=ceiling)
        return Channel(detectors.band, noise, folds, detectors)
    if sensor.bit_depth or role in (sensor.saturation or {}) or role == "mwir":
        return Channel(_quantised(role, noise, ceiling, top), noise, folds)
    as_level_1 = Band(role, 2e-5 / sunlight, -0.1 / sunlight) if role in OPTICAL_ROLES else STANDARD_BANDS[role]
    return Channel(as_level_1, noise, folds)


def _radiance_per_kelvin(role: str) -> float:
    cooler, warmer = planck_radiance(_NOISE_SCENE_K + np.array([-0.5, 0.5]), WAVELENGTH_UM[role])
    return float(warmer - cooler)


def _quantised(role: str, noise: float, ceiling: float, top: int) -> Band:
    """Returns a band whose counts are even steps of signal, as a detector's are, from darkness up to `top`."""
    floor = 0.0 if role in THERMAL_ROLES else -4 * noise
    scale = (ceiling - floor) / top
    band = Band(role, scale, floor, saturation=top, wavelength_um=WAVELENGTH_UM.get(role))
    if role == "mwir":
        return replace(band, unit=RADIANCE)
    if role not in THERMAL_ROLES:
        return band
    k1, k2 = planck_constants(WAVELENGTH_UM[role])
    return replace(band, k1=k1, k2=k2)
