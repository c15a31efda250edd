"""Band roles, and the one conversion between sensor counts and physical values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Optional

import numpy as np

from flightsw.base.errors import require, unknown

FILL = 0
MAX_COUNT = 65535

REFLECTANCE = "reflectance"
KELVIN = "K"
RADIANCE = "W/m2/sr/um"
UNCALIBRATED = "counts"

OPTICAL_ROLES = ("blue", "green", "red", "nir", "swir1", "swir2")
#: The bands in which fire adds to the signal.
FIRE_ROLES = ("swir1", "swir2", "tir", "mwir", "t4", "t11", "swir")
#: Those in which it is strongest, so that a fire is measured in one of them.
HOTTEST_ROLES = ("swir2", "mwir", "t4")
#: The units that each role may have; the first is its default.
UNITS = {
    **dict.fromkeys(OPTICAL_ROLES, (REFLECTANCE,)),
    "tir": (KELVIN,),
    "mwir": (UNCALIBRATED, RADIANCE),
    "t4": (KELVIN,),
    "t11": (KELVIN,),
    "swir": (RADIANCE,),
}

_PLANCK_C1 = 1.191042972e8  # W um4 / m2 / sr (CODATA 2018)
_PLANCK_C2 = 14387.76877  # um K


class Assumed(float):
    """A number that a pass does not state. It is used like any other, but is not stored, and the results say so."""


@dataclass(frozen=True)
class Band:
    """value = scale * count + offset. With `k1` and `k2` that is a radiance L, and value = k2 / ln(k1 / L + 1).

    Count 0 is fill in every band. Counts from `saturation` up are saturated. A `t4` band with no wavelength takes the
    one that its `k2` implies, or else 3.9 um, since radiative power needs one.
    """

    role: str
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""
    saturation: int = MAX_COUNT
    k1: Optional[float] = None
    k2: Optional[float] = None
    wavelength_um: Optional[float] = None

    def __post_init__(self) -> None:
        if self.role not in UNITS:
            raise unknown("band role", self.role, UNITS)
        object.__setattr__(self, "unit", self.unit or UNITS[self.role][0])
        require(self.unit in UNITS[self.role], f"the unit of {self.role} must be {' or '.join(UNITS[self.role])}")
        require(1e-12 <= self.scale <= 1e12, f"the scale of {self.role} must be between 1e-12 and 1e12")
        require(abs(self.offset) <= 1e15, f"the offset of {self.role} must be within 1e15 of zero")
        require(FILL < self.saturation <= MAX_COUNT, f"saturation must be a count from 1 to {MAX_COUNT}")
        require((self.k1 is None) == (self.k2 is None), "k1 and k2 go together")
        for name in ("k1", "k2", "wavelength_um"):
            require(getattr(self, name) is None or 0.1 <= getattr(self, name) <= 1e9, f"{name} must be 0.1 to 1e9")
        if self.role == "t4" and self.wavelength_um is None:
            implied_um = _PLANCK_C2 / self.k2 if self.k2 else 0
            object.__setattr__(self, "wavelength_um", Assumed(implied_um if 3 <= implied_um <= 5 else 3.9))

    @property
    def linear(self) -> bool:
        return self.k1 is None

    def values(self, counts: np.ndarray) -> np.ndarray:
        """Returns physical values as float32, with NaN at fill."""
        values = np.array(counts, np.float64)  # the only such copy: on the unit this may be a whole block
        values *= self.scale
        values += self.offset
        if self.k1 and self.k2:
            np.divide(self.k1, np.maximum(values, 1e-9, out=values), out=values)
            np.divide(self.k2, np.log1p(values, out=values), out=values)
        values[counts == FILL] = np.nan
        return values.astype(np.float32)

    def count_at(self, value: float) -> float:
        """Returns the count, unrounded and unclipped, that reads as `value`."""
        if self.k1 and self.k2:
            value = self.k1 / math.expm1(min(self.k2 / max(value, 1e-9), 700))
        return (value - self.offset) / self.scale

    def counts(self, values: np.ndarray) -> np.ndarray:
        """Returns the counts of physical values. NaN becomes fill, and anything else clips to the band's range."""
        if self.k1 and self.k2:
            values = self.k1 / np.expm1(self.k2 / np.maximum(values, self.k2 / 80))
        counts = np.clip(np.rint((values - self.offset) / self.scale), FILL + 1, self.saturation)
        return np.where(np.isnan(values), FILL, counts).astype(np.uint16)


def planck_constants(wavelength_um: float) -> tuple[float, float]:
    """Returns a band's `k1` and `k2`, for radiance in W/m2/sr/um at one wavelength."""
    return _PLANCK_C1 / wavelength_um**5, _PLANCK_C2 / wavelength_um


def planck_radiance(temperature_k: np.ndarray | float, wavelength_um: float) -> np.ndarray:
    """Returns black-body spectral radiance in W/m2/sr/um."""
    exponent = np.minimum(_PLANCK_C2 / (wavelength_um * np.asarray(temperature_k, np.float64)), 700)
    return _PLANCK_C1 / wavelength_um**5 / np.expm1(exponent)


def brightness_temperature_k(radiance: np.ndarray | float, wavelength_um: float) -> np.ndarray:
    """Returns the temperature of a black body with this radiance."""
    radiance = np.maximum(np.asarray(radiance, np.float64), 1e-12)
    return _PLANCK_C2 / wavelength_um / np.log1p(_PLANCK_C1 / wavelength_um**5 / radiance)
