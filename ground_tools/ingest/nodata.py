"""Masks the numbers that stand for no data in a file that does not declare them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ground_tools.ingest.encoding import Image

#: No sensor reads these. Scaled integers can hold -999, so that one counts only in a band with no scale.
_NEGATIVE = (-9999, -32767, -32768, -99999, -999999, -(2**31))
#: These may as well be readings: a full scale, or a plain number.
_HIGH = (255, 9999, 32767, 65535, 99999, 2**31 - 1, 2**32 - 1)
_LOW = (0, -1, -99)
_VISIBLE_ROLES = ("blue", "green", "red")
_BORDER_LINES = 16
_FRAME_SHARE = 0.1
Finder = Callable[[np.ndarray, slice], np.ndarray | None]  # from a block's stored numbers and lines to its mask


def without_undeclared_nodata(images: Mapping[str, Image]) -> dict[str, Image]:
    """Returns the images of one scene, by role, with their undeclared nodata masked."""
    calibrated = {role: image for role, image in images.items() if role != "mwir"}
    visible = [image for role, image in calibrated.items() if role in _VISIBLE_ROLES]
    return {
        role: _masked(image, _in_mwir(image) if role == "mwir" else _in_band(image, visible, [*calibrated.values()]))
        for role, image in images.items()
    }


def _masked(image: Image, find: Finder) -> Image:
    def read(rows: slice) -> np.ndarray:
        raw = image.read(rows)
        mask = find(np.asarray(raw), rows)
        return raw if mask is None or not mask.any() else np.ma.masked_where(mask, raw)

    return dataclasses.replace(image, read=read)


def _in_band(image: Image, visible: Sequence[Image], calibrated: Sequence[Image]) -> Finder:
    """Returns the finder for a calibrated band.

    A high number is nodata, and not saturation, where it fills a side of the image or is in every visible band, which
    no fire saturates. Each band's swath ends in a slightly different place, so whatever joins such pixels is too.
    """
    negative = _NEGATIVE if image.scaled else (-999, *_NEGATIVE)

    def find(raw: np.ndarray, rows: slice) -> np.ndarray | None:
        mask = np.isin(raw, negative) if raw.dtype.kind != "u" and np.fmin.reduce(raw, None) <= -999 else None
        top = np.fmax.reduce(raw, None)
        if top not in _HIGH or top == image.nodata:
            return mask
        from scipy import ndimage

        high = raw == top
        seeds = high.copy() if visible else high & _frame(raw.shape, rows, image.shape[0])
        for other in visible or calibrated:
            if seeds.any():
                seeds &= np.asarray(other.read(rows)) == top
        seeds |= _whole_sides(high, rows, image.shape[0])
        if not seeds.any():
            return mask
        joined = ndimage.binary_propagation(seeds, mask=high)
        return joined if mask is None else joined | mask

    return find


def _frame(shape: tuple[int, ...], rows: slice, lines: int) -> np.ndarray:
    """Returns the pixels of a block that lie on the image's edge."""
    frame = np.zeros(shape, bool)
    frame[:, [0, -1]] = True
    frame[0] |= rows.start == 0
    frame[-1] |= rows.stop == lines
    return frame


def _whole_sides(mask: np.ndarray, rows: slice, lines: int) -> np.ndarray:
    """Returns those edges of the image that the mask fills, as far as this block reaches."""
    sides = np.zeros_like(mask)
    for column in (0, -1):
        sides[:, column] = len(mask) >= _BORDER_LINES and mask[:, column].all()
    sides[0] |= rows.start == 0 and mask[0].all()
    sides[-1] |= rows.stop == lines and mask[-1].all()
    return sides


def _in_mwir(image: Image) -> Finder:
    """Returns the finder for a band in an unknown unit, where only its distance from the readings marks nodata."""
    ground = image.sample[~np.isin(image.sample, (-999, *_NEGATIVE, *_LOW, *_HIGH))]
    if not ground.size:
        return lambda raw, rows: np.isin(raw, (-999, *_NEGATIVE))
    low, high = np.percentile(ground, (0.1, 90))
    spread, whole = high - low, not (ground % 1).any()
    bordering = _bordering(image)
    anywhere = [number for number in (-999, *_NEGATIVE) if number < low - spread]
    anywhere += [number for number in _LOW if number in bordering and number < ground.min() - max(spread / 10, whole)]
    far_above = [number for number in _HIGH if number > high + spread]
    if not whole:  # so nothing clips at a whole number
        anywhere += [number for number in far_above if number > 255]
    full_scale = [number for number in far_above if number in bordering and number not in anywhere]

    def find(raw: np.ndarray, _: slice) -> np.ndarray:
        mask = np.isin(raw, anywhere)
        for number in full_scale:
            mask |= _without_hot_rim(raw == number, raw > high + spread)
        return mask

    return find


def _bordering(image: Image) -> set[float]:
    """Returns the numbers that hold a corner of the image, or a tenth of its edge."""
    lines = image.shape[0]
    first, last = image.stored(slice(0, 1))[0], image.stored(slice(lines - 1, lines))[0]
    edge = np.concatenate([first, last, image.sample_lines[:, 0], image.sample_lines[:, -1]])
    numbers, counts = np.unique(edge, return_counts=True)
    corners = np.concatenate([first[[0, -1]], last[[0, -1]]])
    return set(numbers[(counts >= _FRAME_SHARE * len(edge)) | (np.isin(numbers, corners) & (counts > 2))].tolist())


def _without_hot_rim(mask: np.ndarray, hot: np.ndarray) -> np.ndarray:
    """Returns the patches of a mask that are not ringed by hot pixels, as a saturated fire is."""
    from scipy import ndimage

    labels, count = ndimage.label(mask)
    rims = np.where(mask, 0, ndimage.maximum_filter(labels, 3))
    rim_pixels, hot_pixels = (np.bincount(pixels, minlength=count + 1) for pixels in (rims.ravel(), rims[hot]))
    return mask & (4 * hot_pixels <= rim_pixels)[labels]
