"""Measures where each band sees the ground, by scikit-image's registration of every pair of bands."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage
from skimage.registration import phase_cross_correlation

#: Each attempt is for the bands that the last left over: the scale of the detail, and whether only its size counts in
#: aligning whole windows. A thermal band may be too blurred for the first.
_ATTEMPTS = ((1, True), (1, False), (3, False))
_CLEAREST_SHARE = 0.15
_TILE, _MOST_TILES = 64, 24  # in a lone window, and half as many in each of several
#: A pair's offset is believed if this many tiles, and this share of them, lie within so many pixels of their median.
_LEAST_TILES, _LEAST_SHARE, _AGREEMENT = 3, 0.4, 0.5
#: An offset this near a whole number is taken for it, since interpolation would blur more than it mends.
_WHOLE = 0.18


class Offset(NamedTuple):
    lines: float
    columns: float
    error: float  # one standard deviation, in pixels


def measure_offsets(
    windows: Sequence[np.ndarray], reference: int, cloud_is_bright: bool
) -> tuple[dict[int, Offset], bool]:
    """Each window is (bands, lines, columns), corrected, with NaN for no reading.

    Returns the offsets of the bands that could be tied to the reference, and whether cloud had to be left out. Its
    height gives cloud offsets of its own, so if the clearest ground disagrees with the whole, that ground stands.
    """
    whole = _offsets(windows, reference)
    if len(whole) < 2:
        return whole, False
    clear = _offsets([_clearest(window, reference, whole, cloud_is_bright) for window in windows], reference)
    apart = [np.abs(np.subtract(clear[band][:2], whole[band][:2])).max() > _AGREEMENT for band in clear.keys() & whole]
    return (clear, True) if 2 * sum(apart) >= len(whole) - 1 else (whole, False)


def _clearest(window: np.ndarray, reference: int, offsets: dict[int, Offset], cloud_is_bright: bool) -> np.ndarray:
    """Returns the window with only the part that is least like cloud."""
    seen = np.isfinite(window[reference])
    total, share = (ndimage.uniform_filter(plane, _TILE) for plane in (np.nan_to_num(window[reference]), seen * 1.0))
    cloudiness = np.where(share > 0.9, total / np.maximum(share, 0.9) * (1 if cloud_is_bright else -1), np.inf)
    kept = ndimage.maximum_filter(cloudiness <= np.quantile(cloudiness, _CLEAREST_SHARE, method="lower"), _TILE)
    moves = (np.rint(offsets.get(band, (0, 0))[:2]).astype(int) for band in range(len(window)))
    return np.where([np.roll(kept, move, (0, 1)) for move in moves], window, np.float32("nan"))


def _offsets(windows: Sequence[np.ndarray], reference: int) -> dict[int, Offset]:
    bands, measured = len(windows[0]), dict[tuple[int, int], Offset]()
    most_tiles = _MOST_TILES // min(len(windows), 2)
    for scale, by_size in _ATTEMPTS:
        untied = set(range(bands)) - _tied(reference, measured, bands)
        shifts: dict[tuple[int, int], list[np.ndarray]] = {
            pair: [] for pair in itertools.combinations(range(bands), 2) if untied & set(pair)
        }
        for window in windows if untied else ():
            details = [_detail(plane, scale) for plane in window]
            spectra = [_spectrum(detail, by_size) for detail in details]
            for (one, other), its_shifts in shifts.items():
                its_shifts += _tile_shifts(details[one], details[other], spectra[one], spectra[other], most_tiles)
        for pair, its_shifts in shifts.items():
            if found := _consensus(np.array(its_shifts).reshape(-1, 2), scale):
                measured[pair] = found
    tied = _tied(reference, measured, bands)
    others, pairs = sorted(tied - {reference}), [pair for pair in measured if pair[0] in tied]
    if not others:
        return {reference: Offset(0, 0, 0)}
    weights = np.array([[1 / measured[pair].error] for pair in pairs])
    design = weights * [[(band == later) - (band == first) for band in others] for first, later in pairs]
    shifts_px = np.linalg.lstsq(design, weights * [measured[pair][:2] for pair in pairs], rcond=None)[0]
    shifts_px = np.where(abs(shifts_px - np.rint(shifts_px)) <= _WHOLE, np.rint(shifts_px), np.rint(8 * shifts_px) / 8)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    rows = zip(others, shifts_px.tolist(), errors.tolist(), strict=True)
    return {reference: Offset(0, 0, 0)} | {band: Offset(down, across, error) for band, (down, across), error in rows}


def _tied(reference: int, pairs: Collection[tuple[int, int]], bands: int) -> set[int]:
    tied = {reference}
    for _ in range(bands):
        tied |= {band for pair in pairs if tied & set(pair) for band in pair}
    return tied


def _detail(plane: np.ndarray, scale: int) -> np.ndarray:
    """Returns the ground's fine detail with its peaks subdued, so that no fire or cloud decides alone. Fill is 0."""
    seen = np.isfinite(plane)
    filled, weight = np.where(seen, plane, np.float32(0)), seen.astype(np.float32)
    fine, coarse = (
        ndimage.gaussian_filter(filled, sigma) / np.maximum(ndimage.gaussian_filter(weight, sigma), 1e-3)
        for sigma in (0.8 * scale, 2.5 * scale)
    )
    detail = np.where(ndimage.binary_closing(seen, np.ones((3, 3))), fine - coarse, 0)
    detail -= detail.mean(0) * (detail != 0)  # what is left of the stripes
    return np.arcsinh(detail / np.float32(3 * np.abs(detail).sum() / max(seen.sum(), 1) + 1e-6))


def _spectrum(detail: np.ndarray, by_size: bool) -> np.ndarray:
    """Two bands share the size of their detail even where one is the other's negative."""
    size = np.abs(detail)
    return fft.fft2(np.where(size > 0, size - ndimage.uniform_filter(size, 9), 0) if by_size else detail)


def _tile_shifts(
    one: np.ndarray, other: np.ndarray, one_spectrum: np.ndarray, other_spectrum: np.ndarray, most_tiles: int
) -> list[np.ndarray]:
    """Aligns two whole windows to a pixel, and then returns how far on the second's ground lies in each tile."""
    side = min(_TILE, *(size // 2 for size in one.shape))
    if side < 8 or not (one.any() and other.any()):
        return []
    coarse = phase_cross_correlation(other_spectrum, one_spectrum, space="fourier", normalization=None)[0].astype(int)
    starts = (
        range(max(-by, 0), size - max(by, 0) - side + 1, side * 3 // 4)
        for size, by in zip(one.shape, coarse, strict=True)
    )
    corners = np.array(list(itertools.product(*starts)))
    taper, shifts = np.outer(*[np.hanning(side)] * 2), []
    for corner in np.random.default_rng(0).permutation(corners):
        first, second = (
            plane[top : top + side, left : left + side]
            for plane, (top, left) in ((one, corner), (other, corner + coarse))
        )
        if min(np.count_nonzero(first), np.count_nonzero(second)) > 0.9 * side**2:
            shifts.append(
                coarse
                + phase_cross_correlation(second * taper, first * taper, upsample_factor=32, normalization=None)[0]
            )
        if len(shifts) == most_tiles:
            break
    return shifts


def _consensus(shifts: np.ndarray, scale: int) -> Offset | None:
    if len(shifts) < _LEAST_TILES:
        return None
    agreeing = shifts[np.abs(shifts - np.median(shifts, 0)).max(1) <= _AGREEMENT * scale]
    if len(agreeing) < max(_LEAST_TILES, _LEAST_SHARE * len(shifts)):
        return None
    lines, columns = np.median(agreeing, 0).tolist()
    return Offset(lines, columns, float(np.hypot(agreeing.std(0).max() / np.sqrt(len(agreeing) - 1), 0.01)))
