"""Three-band scenes (t4, t11, swir) with fire and its look-alikes. Radiances are in W/m2/sr/um; figures are assumed."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from flightsw.bands import brightness_temperature_k, planck_radiance
from ground_tools.simulate.optical.landscape import Window, ramp
from ground_tools.simulate.thermal.mwir import FireMix, fires_at_prevalence, glint

WAVELENGTHS_UM = {"t4": 3.9, "t11": 11.33, "swir": 2.16}
#: The radiance of a white surface under an overhead sun.
WHITE_RADIANCE = {"t4": 3.05, "swir": 27.0}
FIRE_K = (600.0, 1200.0)
#: Reflected sunlight at 2.16 um over that at 3.9 um, for clouds and ground. Fire's emission gives 0.1 to 1.6.
SWIR_RATIO = (9.0, 30.0)
Radiances = dict[str, np.ndarray]
Field = np.ndarray | float


def radiances(t4: np.ndarray, t11: np.ndarray, night: bool, window: Window) -> Radiances:
    """Returns the three bands of some ground.

    No real background has daytime SWIR, so it follows from the reflected 3.9 um.
    """
    mwir = planck_radiance(t4, WAVELENGTHS_UM["t4"])
    emitted = planck_radiance(t11 + _field(window, "haze", 1, 6), WAVELENGTHS_UM["t4"])
    sunlight = np.maximum(mwir - emitted, 0) * _field(window, "swir ratio", *SWIR_RATIO) + _field(
        window, "dark", 0.1, 1
    )
    swir = 0 * sunlight if night else sunlight
    return {"t4": mwir, "t11": planck_radiance(t11, WAVELENGTHS_UM["t11"]), "swir": swir}


def add_cirrus(bands: Radiances, window: Window, night: bool, cover: float) -> None:
    """Adds thin ice cloud over warm ground. It cools 11 um far more than 3.9 um, which is what a fire seems to do."""
    share, clear = _patches(window, "cirrus", cover), _field(window, "transmittance", 0.3, 0.95)
    ground_k = _field(window, "warm ground", 288, 303 if night else 316)
    for role, band in bands.items():
        ground, cloud = (planck_radiance(kelvin, WAVELENGTHS_UM[role]) for kelvin in (ground_k, 220))
        sunlight = 0 if night else {"t4": 0.07, "t11": 0, "swir": _field(window, "ice", 1.2, 5)}[role]
        band += share * (clear * ground + (1 - clear) * cloud + sunlight - band)


def add_sunlit_decoys(bands: Radiances, window: Window, cover: float) -> None:
    """Adds sun-heated rock and sunlit cloud, each over about `cover` of a daytime scene, and glint."""
    sun, open_ground = _field(window, "sun", 0.5, 1.0), bands["t11"] > planck_radiance(283, WAVELENGTHS_UM["t11"])
    rock_k, rock_albedo = _field(window, "rock heat", 305, 338), _field(window, "rock albedo", 0.05, 0.28)
    cloud_k, cloud_albedo = _field(window, "cloud heat", 245, 292), _field(window, "cloud albedo", 0.08, 0.4)
    vapour_k = _field(window, "vapour", 1, 7)  # water vapour hides more of hot ground at 11 um than at 3.9 um
    surfaces = {"rock": (rock_k, rock_k - vapour_k, rock_albedo), "cumulus": (cloud_k, cloud_k, cloud_albedo)}
    for name, (t4_k, t11_k, albedo) in surfaces.items():
        share = _patches(window, name, cover) * (open_ground | (name != "rock"))
        cover_with(bands, share, t4_k, t11_k, albedo, sun, _field(window, f"{name} colour", 1.1, 2.4))
    lakes = round(cover * window.lines * window.width / 3000)
    shine = glint((window.lines, window.width), lakes, np.random.default_rng(window.seed))
    bands["t4"] += shine
    bands["swir"] += shine * WHITE_RADIANCE["swir"] / WHITE_RADIANCE["t4"]


def cover_with(
    bands: Radiances, share: np.ndarray, t4_k: Field, t11_k: Field, albedo: Field, sun: Field, swir_gain: Field
) -> None:
    """Covers that share of each pixel with a sunlit surface. Its albedo at 2.16 um is `swir_gain` times that at 3.9."""
    surface = {
        "t4": (1 - albedo) * planck_radiance(t4_k, WAVELENGTHS_UM["t4"]) + sun * albedo * WHITE_RADIANCE["t4"],
        "t11": planck_radiance(t11_k, WAVELENGTHS_UM["t11"]),
        "swir": sun * albedo * swir_gain * WHITE_RADIANCE["swir"],
    }
    for role, band in bands.items():
        band += share * (surface[role] - band)


def cloud_free(bands: Radiances) -> np.ndarray:
    """Returns where a fire could show: whatever is over 262 K at 11 um, and less than 20 K warmer at 3.9 um."""
    t4, t11 = (brightness_temperature_k(bands[role], WAVELENGTHS_UM[role]) for role in ("t4", "t11"))
    return (t11 > 262) & (t4 - t11 < 20)


def add_fires(bands: Radiances, excess: np.ndarray, window: Window) -> None:
    """Adds Planck emission in every band, from as much of each pixel as gives `excess` at 3.9 um."""
    lit = excess > 1e-3
    fire_k = _field(window, "flame", *FIRE_K)[lit]
    share = np.minimum(excess[lit] / planck_radiance(fire_k, WAVELENGTHS_UM["t4"]), 1)
    for role, band in bands.items():
        band[lit] += share * (planck_radiance(fire_k, WAVELENGTHS_UM[role]) - band[lit])


def measured(bands: Radiances, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Returns the bands as the sensor reads them: with noise, and the two thermal ones in kelvin."""
    values = {}
    for role, noise in (("t4", 0.003), ("t11", 0.03), ("swir", 0.03)):
        radiance = bands[role] + noise * rng.standard_normal(bands[role].shape, np.float32)
        value = (
            radiance if role == "swir" else brightness_temperature_k(np.maximum(radiance, 1e-3), WAVELENGTHS_UM[role])
        )
        values[role] = value.astype(np.float32)
    return values


def burning_scene(
    t4: np.ndarray,
    t11: np.ndarray,
    night: bool,
    seed: int,
    prevalence: float,
    mix: FireMix,
    decoy_cover: float = 0.03,
    more_decoys: Callable[[Radiances, Window, np.random.Generator], None] | None = None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Returns values by role, and the fires' excess radiance at 3.9 um. No fire shows through cloud."""
    rng, window = np.random.default_rng(seed), Window(seed, *t4.shape)
    bands = radiances(t4, t11, night, window)
    if decoy_cover:
        add_cirrus(bands, window, night, decoy_cover)
    if decoy_cover and not night:
        add_sunlit_decoys(bands, window, decoy_cover)
    if more_decoys and not night:
        more_decoys(bands, window, rng)
    excess = fires_at_prevalence(cloud_free(bands), prevalence, mix, rng)
    add_fires(bands, excess, window)
    return measured(bands, rng), excess


def _patches(window: Window, layer: str, cover: float) -> np.ndarray:
    edge = -special.ndtri(cover)
    return ramp(window.noise(layer, 24, 4, 0.6), edge - 0.15, edge + 0.15)


def _field(window: Window, layer: str, low: float, high: float) -> np.ndarray:
    """Returns a patchy property that covers its range, log-uniformly."""
    return low * (high / low) ** (0.5 + 0.5 * np.tanh(0.85 * window.noise(layer, 30, 2)))
