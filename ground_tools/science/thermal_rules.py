"""The peers of the thermal detectors. Temperatures are in kelvin, NaN at fill."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

DAY_THRESHOLD_K, NIGHT_THRESHOLD_K, DIFFERENCE_THRESHOLD_K = 325.0, 310.0, 10.0
_REACHES = (5, 10, 15)  # windows of 11 x 11 to 31 x 31


def threshold_rule(t4: np.ndarray, t11: np.ndarray, night: bool) -> np.ndarray:
    """Returns the fire mask of the fixed thresholds that give the MLP its pseudo-labels."""
    return (t4 > (NIGHT_THRESHOLD_K if night else DAY_THRESHOLD_K)) & (t4 - t11 > DIFFERENCE_THRESHOLD_K)


def viirs_contextual(t4: np.ndarray, t11: np.ndarray, night: bool) -> np.ndarray:
    """Applies the candidate and context tests of Schroeder et al. 2014, without its cloud, water and glint masks."""
    difference = t4 - t11
    candidate = (t4 > 295) & (difference > 10) if night else (t4 > 325) & (difference > 25)
    burning = (t4 > 300) & (difference > 10) if night else (t4 > 335) & (difference > 30)
    planes, background = np.stack([difference, t4, t11]), ~burning & ~np.isnan(difference)
    found = np.zeros_like(candidate)
    for row, column in np.argwhere(candidate).tolist():
        for reach in _REACHES:
            rows, columns = (slice(max(centre - reach, 0), centre + reach + 1) for centre in (row, column))
            usable = background[rows, columns]
            if np.count_nonzero(usable) >= usable.size / 4:
                around = planes[:, rows, columns][:, usable]
                mean = around.mean(1)
                rise, spread = planes[:, row, column] - mean, np.abs(around - mean[:, None]).mean(1)
                if night:
                    least = (max(3 * spread[0], 9), 3 * spread[1], -np.inf)
                else:
                    least = (max(2 * spread[0], 10), 3.5 * spread[1], spread[2] - 4)
                found[row, column] = (rise > least).all()
                break
    return found


def median_excess(image: np.ndarray) -> np.ndarray:
    """Returns each pixel less the median of the 7 x 7 round it, in which fill takes its nearest reading."""
    fill = np.isnan(image)
    nearest = ndimage.distance_transform_edt(fill, return_distances=False, return_indices=True)
    return image - ndimage.median_filter(image[tuple(nearest)], 7)


def robust_deviation(values: np.ndarray) -> float:
    """Returns the median absolute deviation, scaled to a normal variable's sigma."""
    known = values[~np.isnan(values)]
    return max(1.4826 * float(np.median(np.abs(known - np.median(known)))), 1e-6) if known.size else 1.0
