"""Refuses a scene whose bands, taken together, show a wrong scale, offset or order.

Each test rests on something that holds for any real ground. The thresholds leave room for the real scenes of
docs/data.md, whose surface reflectance can be a little negative in water and shadow.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from flightsw.base.errors import InputError

Pixels = Mapping[str, np.ndarray]  # by role, the values of the same pixels

SENTINEL_2_OFFSET = -0.1
#: A scene with nothing darker than this, in any band, may still hold that offset.
_OFFSET_FLOOR = 0.096
_NEGATIVE = -0.01
_MIN_PIXELS = 64
_HOTTEST_GROUND_K = 400.0
_AS_IT_IS = "If the input is right as it is, give --unchecked."


def _refuse_if(condition: object, cause: str, cure: str) -> None:
    if condition:
        raise InputError(f"{cause}.\n{cure} {_AS_IT_IS}")


def _enough(pixels: Pixels) -> bool:
    return len(pixels) >= 3 and min(map(len, pixels.values())) >= _MIN_PIXELS


def check_reflectance(name: str, pixels: Pixels, *, scale: float | None, offset: float | None) -> None:
    """Checks daytime reflectance. `scale` and `offset` are those chosen for it, or None for the file's own."""
    if not _enough(pixels):
        return
    _check_brightness(name, pixels, scale)
    if offset is None and may_hold_offset(pixels, counts=scale not in (None, 1)):
        raise InputError(
            f"{name} has almost nothing darker than a reflectance of 0.1, so it may hold an offset.\n"
            "Give --offset -0.1 if 1000 was added, as in Sentinel-2 since 2022; --offset -0.2 for Landsat Level-2 "
            "counts; or --offset 0 if the ground is that bright."
        )
    check_band_order(name, pixels)


def may_hold_offset(pixels: Pixels, counts: bool) -> bool:
    """Returns whether reflectance could be 0.1 too high.

    Of `counts`, which often hold that offset, it is enough that nothing is dark. Numbers that someone has already
    converted are doubted only on a further sign: green plants, which are dark in red and at 2.2 um, or varied ground
    whose shadows and water stop short at 0.1.
    """
    floors = {role: float(np.percentile(values, 0.5)) for role, values in pixels.items()}
    bright = {role: floor >= _OFFSET_FLOOR for role, floor in floors.items()}
    if all(bright.values()) and (counts or _stops_short(pixels, floors)):
        return True
    if not {"red", "nir", "swir2"} <= pixels.keys() or np.mean(pixels["nir"] - pixels["red"] > 0.17) < 0.25:
        return False
    # Correction for the atmosphere can take the visible bands of shadows below zero.
    mostly_bright = all(np.percentile(values, 5) >= _OFFSET_FLOOR for values in pixels.values())
    return all(bright.values()) or (counts and mostly_bright and bright["swir2"] and bright["nir"])


def _stops_short(pixels: Pixels, floors: Mapping[str, float]) -> bool:
    walled = [
        pixels[role] for role, floor in floors.items() if floor < 0.14 and np.median(pixels[role]) > floor + 0.035
    ]
    return len(walled) >= 2 and bool(np.corrcoef(walled[0], walled[1])[0, 1] > 0.5)


def never_held_offset(pixels: Pixels) -> bool:
    """Returns whether taking Sentinel-2's offset off has left reflectance far below that of any water or shadow."""
    return _enough(pixels) and any(np.mean(values < 3 * _NEGATIVE) > 0.03 for values in pixels.values())


def check_negatives(name: str, pixels: Pixels, offset: float | None) -> None:
    """Checks that daytime reflectance, to which `offset` has been added, is not negative beyond its noise."""
    if not _enough(pixels):
        return
    shares = sorted((float(np.mean(values < _NEGATIVE)) for values in pixels.values()), reverse=True)
    _refuse_if(
        shares[0] > 0.03 if np.isclose(offset or 0, SENTINEL_2_OFFSET) else shares[1] > 0.1,
        f"{name} has negative reflectance in {shares[0]:.0%} of a band, so its offset was probably taken off twice",
        "Give --offset 0." if offset else "Give --offset 0.1 to put Sentinel-2's back.",
    )


def _check_brightness(name: str, pixels: Pixels, scale: float | None) -> None:
    sunlit = [values for role, values in pixels.items() if not role.startswith("swir")] or list(pixels.values())
    brightest = max(float(np.percentile(values, 90)) for values in sunlit)
    cure = "Leave out --scale if the file already holds reflectance." if scale else "Check its scale."
    night = "For a night scene give --sun-elevation, such as -20."
    _refuse_if(
        brightest < 0.004, f"{name} is too dark for daylight: its reflectance is {brightest:.2g}", f"{cure} {night}"
    )
    if {"red", "nir"} <= pixels.keys():
        nir, red = np.percentile(pixels["nir"], (50, 99)), np.median(pixels["red"])
        cause = f"{name} has the colour of land, but a near-infrared reflectance of only {nir[0]:.2g}"
        _refuse_if(
            nir[0] > 0.015 and nir[1] < 0.06 and 0 < red < nir[0] / 1.3, cause, "Its scale is probably too small."
        )
    median = max(float(np.median(values)) for values in sunlit)
    cause = f"{name} is brighter than snow: its reflectance is {median:.2g}"
    _refuse_if(median > 1.5, cause, "Its scale is probably too large.")


def check_band_order(name: str, pixels: Pixels) -> None:
    """Checks that the bands of daytime reflectance are not swapped."""
    cure = "Check the order of the bands in --bands or in the sidecar."
    if {"red", "nir", "swir2"} <= pixels.keys():
        land = pixels["swir2"] > 0.04
        inverted = (pixels["red"] > 0.15) & (pixels["red"] > 1.3 * pixels["nir"])
        _refuse_if(_share(inverted, land) > 0.6, f"{name} is brighter in red than in nir, so they seem swapped", cure)
    if {"nir", "swir1", "swir2"} <= pixels.keys():
        # Only fire, fresh scars, ice and water are brighter at 2.2 um than at 1.6 um.
        nir, swir1, swir2 = pixels["nir"], pixels["swir1"], pixels["swir2"]
        land = (swir1 > 0.03) & (swir2 > 0.08) & (swir2 < 0.65) & (nir < 2.5 * swir2 + 0.1)
        swapped = _share(swir2 > 1.03 * swir1, land & (nir > 0.15)) > 0.8 or _share(swir2 > 1.25 * swir1, land) > 0.7
        _refuse_if(swapped, f"{name} is brighter in swir2 than in swir1 over land, so they seem swapped", cure)


def _share(chosen: np.ndarray, among: np.ndarray) -> float:
    """Returns the share of `among` that is `chosen`, or 0 if there is too little of it to tell."""
    return float(chosen[among].mean()) if among.sum() >= max(_MIN_PIXELS, among.size / 20) else 0.0


def check_thermal_order(name: str, blocks: Iterable[tuple[np.ndarray, np.ndarray]], *, folds: bool = False) -> None:
    """Checks that blocks of `t4` and `t11`, in kelvin, are not swapped.

    Sunlight, fire and thin cloud all raise 4 um far above 11 um. Only fog and bare sand at night take it below, by a
    few kelvin, and the hottest fires in a sensor that `folds`.
    """
    pixels = warm = 0
    # For t4 and then t11, the pixels in which it leads by far, on warm ground, and as a hot spot.
    ahead = np.zeros((2, 3), int)
    for t4, t11 in blocks:
        pixels += int(np.count_nonzero(np.isfinite(t4 - t11)))
        warm += int(np.count_nonzero(np.minimum(t4, t11) > 285))
        for counts, (first, second) in zip(ahead, ((t4, t11), (t11, t4)), strict=True):
            lead = first - second
            far = (lead > 10) & (second > 215) & (first < 300 if folds and first is t11 else True)
            tests = far, (lead > 4.5) & (second > 285), (lead > 15) & (first > 310) & (second > 250)
            counts += [np.count_nonzero(test) for test in tests]
    by_far, on_warm_ground, hot_spots = ahead[1]
    swapped = by_far > max(0.005 * pixels, 3 * ahead[0, 0], _MIN_PIXELS)
    swapped |= on_warm_ground > max(warm / 2, _MIN_PIXELS)
    swapped |= not folds and hot_spots > 2 * ahead[0, 2]
    cure = "Check which band is which."
    _refuse_if(swapped, f"{name} is hotter at 11 um (t11) than at 4 um (t4), so they seem swapped", cure)


def check_thermal_level(name: str, kelvin: np.ndarray) -> None:
    """Checks a sample of an 11 um band. Fire fills too little of a scene to raise its median far above the ground's."""
    median_k = float(np.median(kelvin)) if kelvin.size >= _MIN_PIXELS else 0.0
    cause = f"{name} is hotter at 11 um than any ground: its median reads {median_k:.0f} K"
    _refuse_if(median_k > _HOTTEST_GROUND_K, cause, "Check its scale and offset; temperatures are in kelvin.")
