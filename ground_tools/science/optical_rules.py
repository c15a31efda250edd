"""The published Landsat fire rules, their vote, and the burn ratio: the peers of the optical detectors.

The thresholds are those of the reference program of de Almeida Pereira et al. 2021
(doi:10.1016/j.isprsjprs.2021.06.002), with blue in place of the coastal band. Each rule takes reflectance by role, NaN
at fill, and returns a boolean image. Ratios are tested as products, and context is gathered only at candidates.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from flightsw.bands import OPTICAL_ROLES

Values = Mapping[str, np.ndarray]
Rule = Callable[[Values], np.ndarray]

CONTEXT_REACH = 30  # a 61 x 61 window
NBR_BURNT = -0.10
#: Lines on either side that can change a rule's answer: the context window, and the neighbours of a fire in it.
MARGIN_LINES = CONTEXT_REACH + 1


def murphy(values: Values) -> np.ndarray:
    """Returns the fire mask of Murphy et al. 2016.

    A band that has folded to fill beside valid ones counts as saturated.
    """
    _, _, _, nir, swir1, swir2 = _bands(values)
    certain = (swir2 >= 0.15) & (swir2 >= 1.4 * nir) & (swir2 >= 1.4 * swir1)
    saturated = (np.isnan(swir1) | np.isnan(swir2)) & ~np.isnan(nir)
    return certain | (grow(certain) & (((swir1 >= 0.5) & (swir1 >= 2 * nir)) | saturated))


def schroeder(values: Values) -> np.ndarray:
    """Returns the daytime fire mask of Schroeder et al. 2016."""
    blue, _, red, nir, swir1, swir2 = _bands(values)
    excess = swir2 - nir
    certain = (swir2 > 0.5) & (excess > 0.3) & (swir2 > 2.5 * nir)
    certain |= (swir1 > 0.8) & (blue < 0.2) & ((nir > 0.4) | (swir2 < 0.1))
    candidate = (excess > 0.17) & (swir2 > 1.8 * nir) & (swir2 > 1.6 * swir1)
    land = ~((red > nir) & (nir > swir1) & (swir1 > swir2) & (blue - swir2 < 0.2))
    background = land & ~certain & (swir2 > 0) & (nir > 0)
    return land & (certain | _stands_out(candidate & ~certain, background, nir, swir2, [CONTEXT_REACH], 0))


def kumar_roy(values: Values) -> np.ndarray:
    """Returns the fire mask of Kumar and Roy 2018."""
    blue, green, red, nir, swir1, swir2 = _bands(values)
    excess = 0.53 * swir2 - red
    certain = excess >= 0.214
    certain |= grow(certain) & (red <= 0.35 * swir1 - 0.044)
    candidate = (excess >= 0.125) | (swir1 <= 1.08 * swir2 - 0.048)
    land = ~((blue > green) & (green > red) & (red > nir))
    background = land & ~certain & ~candidate & (swir2 > 0) & (nir > 0)
    reaches = range(2, CONTEXT_REACH + 1)
    return land & (certain | _stands_out(candidate & ~certain, background, nir, swir2, reaches, 0.25))


FIRE_RULES: dict[str, Rule] = {"Murphy": murphy, "Schroeder": schroeder, "Kumar-Roy": kumar_roy}


def agreement(values: Values) -> np.ndarray:
    """Returns how many of the three rules call each pixel fire."""
    return np.stack([rule(values) for rule in FIRE_RULES.values()]).sum(0, dtype=np.uint8)


def vote(values: Values) -> np.ndarray:
    """Returns the pixels that at least two of the three rules call fire.

    This is agreement among algorithms, not truth.
    """
    return agreement(values) >= 2


def nbr(values: Values) -> np.ndarray:
    """Returns the normalised burn ratio."""
    nir, swir2 = values["nir"], values["swir2"]
    return (nir - swir2) / np.maximum(nir + swir2, 1e-6)


def nbr_scar(values: Values) -> np.ndarray:
    return nbr(values) < NBR_BURNT


def by_strips(rule: Rule, read: Callable[[slice], Values], lines: int, strip_lines: int = 512) -> np.ndarray:
    """Returns the result of `rule` on a whole scene, one strip at a time. `read` gives the values of some lines."""
    strips = []
    for start in range(0, lines, strip_lines):
        first = max(start - MARGIN_LINES, 0)
        found = rule(read(slice(first, min(start + strip_lines + MARGIN_LINES, lines))))
        strips.append(found[start - first :][:strip_lines])
    return np.concatenate(strips)


def grow(mask: np.ndarray, pixels: int = 1) -> np.ndarray:
    """Returns the mask with its 8 neighbours, `pixels` times over."""
    mask = mask.copy()
    for _ in range(pixels if mask.any() else 0):
        for view in (mask, mask.T):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return mask


def _bands(values: Values) -> list[np.ndarray]:
    absent = np.broadcast_to(np.float32(np.nan), values["swir2"].shape)
    return [values.get(role, absent) for role in OPTICAL_ROLES]


def _stands_out(
    candidate: np.ndarray,
    background: np.ndarray,
    nir: np.ndarray,
    swir2: np.ndarray,
    reaches: Iterable[int],
    background_share: float,
) -> np.ndarray:
    """Applies the context test, in the first window of which over `background_share` is background."""
    found = np.zeros_like(candidate)
    for row, column in np.argwhere(candidate & (nir > 0)).tolist():
        for reach in reaches:
            window = np.s_[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1]
            usable = background[window]
            if np.count_nonzero(usable) > background_share * usable.size:
                around, here = swir2[window][usable], swir2[row, column]
                found[row, column] = _exceeds(here, around, 0.08) and _exceeds(
                    here / nir[row, column], around / nir[window][usable], 0.8
                )
                break
    return found


def _exceeds(value: float, around: np.ndarray, least: float) -> bool:
    rise = value - around.mean()
    return bool(rise > least and rise > 3 * around.std())
