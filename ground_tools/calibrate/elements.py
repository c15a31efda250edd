"""Makes one band's tables from its samples, and says how good they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flightsw.bands import FILL, KELVIN, UNCALIBRATED, Band
from flightsw.base.errors import require
from ground_tools.calibrate.bad_elements import excess, spread, time_quantile, unresponsive, unsteady
from ground_tools.calibrate.flat_field import Errors, Pairing, fit_errors
from ground_tools.science.tables import Elements

_NOISY, _FAR = 3, 4
#: An element whose gain is outside these is bad.
_GAINS = (0.5, 2.0)
#: The tables' error is tried on so many of the middle columns, of a line and of a frame.
_TRIAL_COLUMNS = (384, 96)
_COLDEST_SHUTTER_K = 150


@dataclass(frozen=True)
class BandTables:
    """Each array is (rows, width). Stripes are differences between neighbours, as a share of the usual count."""

    elements: Elements
    kinds: np.ndarray  # of bad_elements.KINDS
    unseen: int  # good elements that gave no reading, and so are left as they are
    stripes: float
    stripes_left: float


def band_tables(
    band: Band,
    counts: Sequence[np.ndarray],
    dark: Sequence[np.ndarray],
    flat: Sequence[np.ndarray],
    step: tuple[float, float] | None,
) -> BandTables | None:
    """Takes bursts of counts, each (time, rows, width). Returns None for a band with no reading."""
    bursts = [_readings(burst, band) for burst in counts]
    targets = {
        name: _readings(np.concatenate(parts), band) for name, parts in (("dark", dark), ("flat", flat)) if parts
    }
    if not any(np.isfinite(burst).any() for burst in bursts):
        return None
    _check_targets(band, targets)
    kinds, pairings = unresponsive(np.concatenate(bursts)), _pairings(step)
    for target in targets.values():
        kinds[(kinds == 0) & (len(target) > 2 and unsteady(target))] = _NOISY
    for readings in (*bursts, *targets.values()):
        readings[:, kinds > 0] = np.nan
    errors = fit_errors(bursts, pairings, [*targets.values()])
    gain = 1 - errors.slope
    kinds[(kinds == 0) & unsteady(errors.corrected(np.concatenate(bursts)))] = _NOISY
    kinds[(kinds == 0) & ~((gain > _GAINS[0]) & (gain < _GAINS[1]))] = _FAR

    gain, floor = np.where(kinds > 0, 1, gain), 0.0
    if "dark" in targets:
        level = float(np.nanmedian(errors.corrected(targets["dark"][:8])))
        floor = level - _count_of_darkness(band, level)
    dark_counts = np.where(kinds > 0, 0, (errors.at_level - errors.slope * errors.level + floor) / gain)
    unseen = (kinds == 0) & ~np.any([np.isfinite(each).any(0) for each in (*bursts, *targets.values())], 0)
    left = _error_of_tables(bursts, pairings, [*targets.values()])
    return BandTables(Elements(gain, dark_counts, kinds > 0), kinds, int(unseen.sum()), _stripes(errors), left)


def _readings(counts: np.ndarray, band: Band) -> np.ndarray:
    return np.where((counts == FILL) | (counts >= band.saturation), np.float32("nan"), counts)


def _check_targets(band: Band, targets: dict[str, np.ndarray]) -> None:
    for name, readings in targets.items():
        clipped = f"most of {band.role} is 0 or saturated in the {name} recording"
        require(np.isfinite(readings).mean() > 0.5, f"{clipped}, so it cannot be used; leave out --{name}")
    if len(targets) == 2:
        dark, flat = (float(np.nanmedian(readings[:8])) for readings in targets.values())
        require(flat > dark, f"in {band.role} the flat recording is no brighter than the dark one; are they swapped?")


def _pairings(step: tuple[float, float] | None) -> list[Pairing]:
    """Frames that move by nearly whole pixels also show the same ground to two elements."""
    if step is None:
        return [Pairing(0, 0, 1), Pairing(0, 0, 2)]
    whole = all(abs(pixels - round(pixels)) < 0.25 for pixels in step) and round(step[0])
    return [Pairing(0, 0, 1), Pairing(0, 1, 0), *([Pairing(1, round(step[0]), round(step[1]))] if whole else [])]


def _count_of_darkness(band: Band, level: float) -> float:
    """Returns what a dark recording should read once corrected, if its usual count is `level`.

    A thermal sensor's shutter is warm, so it keeps its level. Otherwise that is the count for no signal, unless the
    recording lies so far below it that the scale cannot have been meant to include the dark level.
    """
    if band.unit == UNCALIBRATED or (band.unit == KELVIN and band.values(np.array(level)) > _COLDEST_SHUTTER_K):
        return level
    nothing = max(-band.offset / band.scale, 0)
    if band.role == "mwir" and level > 2 * nothing:
        return level
    return nothing if level > nothing / 2 else 0


def _stripes(errors: Errors) -> float:
    return spread(excess(errors.at_level[None])) / errors.level


def _error_of_tables(bursts: list[np.ndarray], pairings: list[Pairing], targets: list[np.ndarray]) -> float:
    """Fits each half of the samples alone. Each one's error stands for the whole's, which is a little less."""
    rows, width = bursts[0].shape[1:]
    tried = _TRIAL_COLUMNS[rows > 1]
    columns = slice(max(width - tried, 0) // 2, (width + tried) // 2)
    live = [burst[..., columns] for burst in bursts if np.isfinite(burst[..., columns]).any()]
    if len(live) == 1:
        live = np.array_split(live[0], 2)
    halves = live[: len(live) // 2], live[len(live) // 2 :]
    if not all(half and np.isfinite(half[0]).any() for half in halves):
        return float("nan")
    one, other = (
        fit_errors(half, pairings, [each[min(side, len(each) - 1) :: 2, :, columns] for each in targets])
        for side, half in enumerate(halves)
    )
    counts = np.nan_to_num(time_quantile(np.concatenate(live), 0.5), nan=one.level)
    apart = np.abs(excess((one.corrected(counts) - other.corrected(counts))[None]))
    return float(np.sqrt(np.mean(np.minimum(apart, np.quantile(apart, 0.98)) ** 2) / 2)) / one.level
