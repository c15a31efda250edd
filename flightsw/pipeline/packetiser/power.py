"""Fire radiative power, by Wooster's mid-wave radiance method."""

from __future__ import annotations

import numpy as np

from flightsw.bands import KELVIN, MAX_COUNT, RADIANCE, Band, planck_radiance
from flightsw.base.runs import Runs
from flightsw.gate.planes import Planes
from flightsw.pipeline.packetiser import fire_kernel

_STEFAN_BOLTZMANN = 5.670374e-8
_BACKGROUND_REACH = 3


def measures_power(band: Band) -> bool:
    return band.wavelength_um is not None and band.unit in (KELVIN, RADIANCE)


class PowerMeter:
    def __init__(self, band: Band) -> None:
        assert band.wavelength_um
        self._role = band.role
        self._radiance = np.empty(MAX_COUNT + 1, np.float32)
        for start in range(0, MAX_COUNT + 1, 8192):  # in parts, to keep the temporaries small
            values = band.values(np.arange(start, start + 8192))
            in_kelvin = band.unit == KELVIN
            radiance = planck_radiance(np.maximum(values, 1), band.wavelength_um) if in_kelvin else values
            self._radiance[start : start + 8192] = np.nan_to_num(radiance)
        self._megawatts = _STEFAN_BOLTZMANN / _power_law(band.wavelength_um) / 1e6

    def density_mw_per_m2(self, runs: Runs, planes: Planes) -> np.ndarray:
        """Returns each run's power, divided by the footprint of one of its pixels."""
        excess, band = np.empty(len(runs)), planes.roles.index(self._role)
        fire_kernel.excess_radiance(
            planes.counts, planes.first_line, band, runs.edges, _BACKGROUND_REACH, self._radiance, excess
        )
        return excess * self._megawatts


def _power_law(wavelength_um: float) -> float:
    """Returns the a of radiance = a T^4 over the temperatures of fire: 3.2e-9 near 3.9 um."""
    temperature_k = np.arange(650.0, 1301.0, 10)
    return float(f"{np.mean(planck_radiance(temperature_k, wavelength_um) / temperature_k**4):.4g}")
