"""Refuses a scene whose bands show a wrong unit, scale, offset or order.

Cloud, snow and water can have almost any brightness and colour, so only land is evidence. A rule refuses a scene only
if it holds for nearly all of many pixels. Striping and bands out of register scatter those votes, and so refuse less.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple, NoReturn

import numpy as np

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import InputError
from ground_tools.ingest.evidence import Evidence, Pixels

SENTINEL_2_OFFSET = -0.1
MANY_PIXELS = 1000
_LONGER = ("red", "nir", "swir1", "swir2")
_NEARLY_ALL = 0.85
#: A band with nothing darker than this may still hold Sentinel-2's offset.
_OFFSET_FLOOR = 0.096
_DARKEST_DAYLIGHT, _DARKEST_LAND, _BRIGHTEST_LAND = 0.004, 0.065, 1.3  # in a pixel's brightest band
_DARK_WATER = 0.015  # below this, light from its shores can give a lake the colours of land
_HOTTEST_GROUND_K, _HOT_SPOT_K = 400.0, 15.0
_HOT_SQUARES = 9  # of 2 x 2 pixels, as in a fire of 4 x 4
_THERMAL_SWAP = "is hotter at 11 um (t11) than at 4 um (t4), so they seem swapped"


class Ratio(NamedTuple):
    """On land, `band` is not over `limit` times `other`."""

    band: str
    other: str
    limit: float
    cause: str


_RATIOS = (
    Ratio("swir1", "swir2", 6, "the scale of one of them is wrong"),
    Ratio("swir2", "swir1", 4, "the scale of one of them is wrong"),
    Ratio("nir", "swir1", 12, "the scale of one of them is wrong"),
    Ratio("nir", "swir2", 30, "the scale of one of them is wrong"),
    Ratio("red", "nir", 1.3, "they seem swapped, or the scale of one is wrong"),
)
_CHECK_BANDS = "Check each band's role and scale."


def refuse_if(condition: object, cause: str, cure: str) -> None:
    if condition:
        raise InputError(f"{cause}.\n{cure} If the input is right as it is, give --unchecked.")


def _nearly_all(votes: np.ndarray, among: np.ndarray, share: float = _NEARLY_ALL) -> bool:
    """Returns whether many pixels vote, and whether they are over `share` of those that may."""
    count = np.count_nonzero(votes & among)
    return bool(count >= MANY_PIXELS and count > share * np.count_nonzero(among))


def _brightest(pixels: Pixels, *roles: str) -> np.ndarray:
    """Returns each pixel's highest value in those of the roles that the scene has."""
    unknown = np.full_like(next(iter(pixels.values())), np.nan)
    return reduce(np.fmax, (pixels[role] for role in roles if role in pixels), unknown)


def _land(evidence: Evidence) -> np.ndarray:
    """Land is far brighter in some longer band than in blue and green. Cloud, snow and water are not, at any scale."""
    longer, readings = _brightest(evidence.ground, *_LONGER), evidence.readings
    visible = np.maximum(readings.get("blue", np.nan), readings.get("green", np.nan))
    land = longer > np.maximum(1.5 * visible, _DARK_WATER)
    return land & (np.count_nonzero(land) > 0.1 * np.count_nonzero(np.isfinite(longer + visible)))


def check_brightness(name: str, evidence: Evidence) -> None:
    """Checks the scale of daytime reflectance."""
    if len(evidence.readings) < 3:
        return
    brightest = _brightest(evidence.readings, *OPTICAL_ROLES)
    farthest_from_0 = reduce(np.fmax, map(np.abs, evidence.readings.values()))
    dark = _nearly_all(farthest_from_0 < _DARKEST_DAYLIGHT, np.isfinite(brightest), 0.95)
    cure = "Check its scale. For a night scene give --sun-elevation, such as -20."
    refuse_if(dark, f"{name} is too dark for daylight", cure)
    if "nir" in evidence.ground:
        land, cause = _land(evidence), f"{name} has the colours of land, but its reflectance is"
        dark = _nearly_all(brightest < _DARKEST_LAND, land, 0.95)
        refuse_if(dark, f"{cause} under {_DARKEST_LAND} in every band", "Its scale is probably too small.")
        bright = _nearly_all(evidence.ground["nir"] > _BRIGHTEST_LAND, land)
        refuse_if(bright, f"{cause} over {_BRIGHTEST_LAND} in nir", "Its scale is probably too large.")


def check_colours(name: str, evidence: Evidence) -> None:
    """Checks each band of daytime reflectance against the others, which shows a wrong order or one wrong scale."""
    pixels = evidence.ground
    if len(pixels) < 2:
        return
    land = _land(evidence) & (_brightest(pixels, *_LONGER) > 0.1)
    for band, other, limit, cause in _RATIOS:
        if band in pixels and other in pixels:
            wrong = _nearly_all(pixels[band] > limit * pixels[other], land & (pixels[band] > 0) & (pixels[other] > 0))
            refuse_if(wrong, f"{name} is far brighter in {band} than in {other} over land, so {cause}", _CHECK_BANDS)
    if {"red", "nir", "swir2"} <= pixels.keys():
        # Bands in reverse leave nothing that looks like land, but neither water nor cloud is like this.
        backwards = _nearly_all(pixels["red"] > 2.5 * pixels["nir"], (pixels["swir2"] > 0.04) & (pixels["nir"] > 0.02))
        refuse_if(backwards, f"{name} is far brighter in red than in nir, so its bands seem swapped", _CHECK_BANDS)
    if {"nir", "swir1", "swir2"} <= pixels.keys():
        # Fire is far brighter at 2.2 um than at 1.6 um. A fresh scar, which is dark in NIR, is a little brighter.
        nir, swir1, swir2 = pixels["nir"], pixels["swir1"], pixels["swir2"]
        swapped = _nearly_all(swir2 > np.where(nir > 0.15, 1.1, 1.5) * swir1, land & (np.maximum(swir1, swir2) < 0.65))
        refuse_if(swapped, f"{name} is brighter in swir2 than in swir1 over land, so they seem swapped", _CHECK_BANDS)


def negative_share(pixels: Pixels) -> float:
    """Returns the share of pixels that are well below zero in two bands, or 0 unless there are many.

    Correction for the atmosphere takes water and shadow a little below zero, and takes blue further.
    """
    if len(pixels) < 3:
        return 0.0
    far_below = sum(plane < -0.025 for role, plane in pixels.items() if role != "blue")
    negative = np.logical_and(far_below, sum(plane < -0.01 for plane in pixels.values()) >= 2)
    read = np.isfinite(_brightest(pixels, *pixels))
    return float(negative[read].mean()) if _nearly_all(negative, read, 0.1) else 0.0


def check_negatives(name: str, pixels: Pixels, offset: float) -> None:
    """Checks daytime reflectance to which `offset` has been added."""
    share = negative_share(pixels)
    cause = f"{name} has negative reflectance in {share:.0%} of its pixels, so its offset was probably taken off twice"
    refuse_if(
        share,
        cause,
        "Give --offset 0, or that offset in a sidecar." if offset else "Give --offset 0.1 to put Sentinel-2's back.",
    )


def nothing_is_dark(pixels: Pixels) -> bool:
    """Returns whether reflectance could be 0.1 too high. Correction can take the visible bands of shadows below 0."""
    floors = (np.nanpercentile(plane, 0.5 if role.startswith("swir") else 5) for role, plane in pixels.items())
    return bool(pixels) and all(floor >= _OFFSET_FLOOR for floor in floors)


def lacks_offset(pixels: Pixels) -> bool:
    """Returns whether some reflectance is too dark to hold the offset, even if correction took it below zero."""
    return any((np.nanpercentile(plane, (3, 50)) < (0.065, 0.085)).any() for plane in pixels.values())


def shows_offset(pixels: Pixels) -> bool:
    """Returns whether nothing is dark even among many green plants, which are dark in red and at 2.2 um."""
    if not ({"red", "nir", "swir2"} <= pixels.keys() and nothing_is_dark(pixels)):
        return False
    red, nir, swir2 = pixels["red"], pixels["nir"], pixels["swir2"]
    return _nearly_all((nir - np.maximum(red, swir2) > 0.15) & (red < 0.2), np.isfinite(nir), 0.1)


def ask_for_offset(name: str, pixels: Pixels, *, counts: bool) -> None:
    """Asks for an offset that nothing states.

    Of `counts`, which often hold one, it is enough that nothing is dark. Converted numbers must show it.
    """
    if nothing_is_dark(pixels) if counts else shows_offset(pixels):
        refuse_offset(f"{name} has almost nothing darker than a reflectance of 0.1, so it may hold an offset")


def refuse_offset(cause: str) -> NoReturn:
    raise InputError(
        f"{cause}.\nGive --offset -0.1 if 1000 was added, as in Sentinel-2 since 2022; "
        "--offset -0.2 for Landsat Level-2 counts; or --offset 0 if the ground is that bright."
    )


def check_temperatures(name: str, pixels: Pixels, night: bool) -> None:
    """Checks the level of 11 um, and that it is not swapped with 4 um.

    Sunlight raises 4 um above 11 um. Only fog and bare sand at night take it below, by a few kelvin.
    """
    for kelvin in (pixels[role] for role in ("t11", "tir") if role in pixels):
        hot = _nearly_all(kelvin > _HOTTEST_GROUND_K, np.isfinite(kelvin))
        cause = f"{name} is hotter at 11 um than any ground: its median reads {np.nanmedian(kelvin):.0f} K"
        refuse_if(hot, cause, "Check its scale and offset; temperatures are in kelvin.")
    if "t4" in pixels and "t11" in pixels and not night:
        t4, t11 = pixels["t4"], pixels["t11"]
        swapped = _nearly_all(t11 - t4 > np.where(t4 > 280, 6, 12), np.isfinite(t4 + t11), 0.6)
        refuse_if(swapped, f"{name} {_THERMAL_SWAP}", "Check which band is which.")


def check_hot_spots(name: str, blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    """Checks blocks of `t4` and `t11`, in kelvin. At night only a fire shows that they are swapped.

    It shows as patches that are far hotter at 11 um than anything is at 4 um, unless 4 um is saturated.
    """
    hottest_t4, patches = np.zeros(0), np.zeros(0)
    for t4, t11 in blocks:
        seen = sum(np.abs(t4 - np.roll(t4, lines, 0)) > 0 for lines in (1, 2, 3)) > 0  # so not by a stuck detector
        columns = np.sort(t11, axis=0)[len(t11) // 4]  # so that a warm detector is no fire
        hot = np.where(seen & (t11 > np.maximum(columns + _HOT_SPOT_K, 310)), t11, 0)
        squares = reduce(np.minimum, (hot[1:, 1:], hot[1:, :-1], hot[:-1, 1:], hot[:-1, :-1]))
        patches = np.sort(np.append(patches, squares[squares > 0]))[-_HOT_SQUARES:]
        hottest_t4 = np.sort(np.append(hottest_t4, t4[t4 >= np.fmax.reduce(t4, None)]))[-_HOT_SQUARES:]
    if len(patches) == _HOT_SQUARES:
        saturated = len(hottest_t4) == _HOT_SQUARES and hottest_t4[0] == hottest_t4[-1]
        swapped = not saturated and patches[0] > hottest_t4[-1] + _HOT_SPOT_K
        refuse_if(swapped, f"{name} {_THERMAL_SWAP}", "Check which band is which.")
