"""Paints ground, cloud, glint and small fires for a sensor that has no optical band."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from flightsw.bands import brightness_temperature_k, planck_radiance
from ground_tools.simulate.instrument import WAVELENGTH_UM
from ground_tools.simulate.optical.landscape import Window
from ground_tools.simulate.thermal import master, mwir
from ground_tools.simulate.tiles import Painting

SUN_ELEVATION_DEG = 50.0
_FIRES, _PREVALENCE = mwir.FireMix((1.0, 45.0), front_share=0.5), 2e-4
_DECOY_COVER = 0.01
_PIXELS_PER_LAKE = 200_000
#: The band of the three-band scene that each role sees.
_SEES = {"mwir": "t4", "t4": "t4", "tir": "t11", "t11": "t11", "swir": "swir"}


def paint(window: Window, roles: Sequence[str], night: bool) -> Painting:
    rng = np.random.default_rng([window.seed, window.top, window.left])
    t4, t11 = mwir.procedural_ground(window, night)
    if list(roles) == ["mwir"]:
        excess = mwir.fires_at_prevalence(np.ones(t4.shape, bool), _PREVALENCE, _FIRES, rng)
        shine = mwir.glint(t4.shape, 0 if night else t4.size // _PIXELS_PER_LAKE, rng)
        signals = {"mwir": planck_radiance(t4, WAVELENGTH_UM["mwir"]) + shine + excess}
    else:
        bands = master.radiances(t4, t11, night, window)
        master.add_cirrus(bands, window, night, _DECOY_COVER)
        if not night:
            master.add_sunlit_decoys(bands, window, _DECOY_COVER)
        t4, t11 = (brightness_temperature_k(bands[role], master.WAVELENGTHS_UM[role]) for role in ("t4", "t11"))
        cloudless = (t11 > 262) & (t4 - t11 < 20)
        excess = mwir.fires_at_prevalence(cloudless, _PREVALENCE, _FIRES, rng)
        master.add_fires(bands, excess, window)
        signals = {role: _seen(bands, role) for role in roles}
    return Painting(signals, mwir.fire_truth(excess)[0], rng, {})


def _seen(bands: dict[str, np.ndarray], role: str) -> np.ndarray:
    """Returns a band's radiance at the role's own wavelength."""
    band = _SEES[role]
    if role == band:
        return bands[band]
    return planck_radiance(brightness_temperature_k(bands[band], master.WAVELENGTHS_UM[band]), WAVELENGTH_UM[role])
