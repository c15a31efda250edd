"""How a fire grows from a point: the ellipse of the Canadian Forest Fire Behavior Prediction System.

The equations are 71 and 72 of Forestry Canada's report ST-X-3 (1992), and 81 of its update GLC-X-10 (2009), as the
cffdrs package gives them. That only the ground which has just caught is in flames is our own addition.
"""

from __future__ import annotations

import numpy as np

from ground_tools.mission.scenario import Fires

_ACCELERATION_PER_MIN = 0.115  # of surface fire


def length_m(fires: Fires, age_s: np.ndarray) -> np.ndarray:
    minutes = np.maximum(age_s, 0) / 60
    return fires.spread_m_min * (minutes + np.expm1(-_ACCELERATION_PER_MIN * minutes) / _ACCELERATION_PER_MIN)


def burnt_m2(fires: Fires, age_s: np.ndarray) -> np.ndarray:
    gathered = -np.expm1(-_ACCELERATION_PER_MIN * np.maximum(age_s, 0) / 60)
    return np.pi / 4 * length_m(fires, age_s) ** 2 / (1 + (fires.length_to_breadth - 1) * gathered)


def flaming_m2(fires: Fires, age_s: np.ndarray) -> np.ndarray:
    return burnt_m2(fires, age_s) - burnt_m2(fires, age_s - fires.flaming_s)


def apparent_m2(fires: Fires, age_s: np.ndarray, pixel_size_m: float, stretch: np.ndarray) -> np.ndarray:
    """Returns the point of flame that would fill as much of a pixel at nadir. A long fire is shared among pixels."""
    side_m = pixel_size_m * np.sqrt(stretch)
    return flaming_m2(fires, age_s) * side_m / np.maximum(length_m(fires, age_s), side_m) / stretch


def age_when_found_s(
    fires: Fires, least_m2: np.ndarray, pixel_size_m: float, stretch: np.ndarray, at_most_s: np.ndarray
) -> np.ndarray:
    """Returns the age at which each fire first appears as large as `least_m2`."""
    young_s, old_s = np.zeros_like(at_most_s), at_most_s
    for _ in range(30):
        middle_s = (young_s + old_s) / 2
        large = apparent_m2(fires, middle_s, pixel_size_m, stretch) >= least_m2
        young_s, old_s = np.where(large, young_s, middle_s), np.where(large, middle_s, old_s)
    return old_s
