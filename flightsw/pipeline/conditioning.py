"""Stage 2: tells valid, missing, stuck and folded pixels apart, and calibrates what must calibrate itself."""

from __future__ import annotations

import numpy as np

from flightsw.bands import FILL
from flightsw.config.sensor import Sensor
from flightsw.gate.planes import Planes
from flightsw.pipeline.conditioning_kernel import keep_present
from flightsw.pipeline.self_calibration import condition_block
from flightsw.protocol.packets import Ground
from flightsw.state.block import Block
from flightsw.state.ring import Ring

FOLD_REACH = 2
_STUCK_MIN_LINES = 16


class Conditioning:
    def __init__(self, sensor: Sensor, ring: Ring) -> None:
        self._ring = ring
        self._required = sensor.required_bands
        self._folding = [role for role in sensor.fold_bands if role in ring.roles]
        self._steady = [role for role in sensor.required_bands if role not in self._folding]
        self._decisive = np.array([role in (*self._steady, *self._folding) for role in ring.roles])
        self._self_calibrating = [role for role in sensor.self_calibrate if role in ring.roles]

    def calibrate(self, block: Block) -> None:
        """Self-calibrates a new block and blanks its stuck columns, before the block above reads it as context."""
        if not block.lines:
            return
        counts = self._ring.block(block.first_line)[:, : block.lines, : self._ring.geometry.width]
        for role in self._self_calibrating:
            band = condition_block(counts[self._ring.roles.index(role)], block.bands[role])
            block.bands = {**block.bands, role: band}
        if block.lines >= _STUCK_MIN_LINES and len(counts) > 1:
            block.stuck_columns = _blank_stuck_columns(counts, self._decisive)

    def validate(self, block: Block, above: Block | None) -> np.ndarray:
        """Mends folds, starts the block's map, and returns its valid pixels. The next block must have arrived."""
        present = {role: self._ring.plane(role, block) != FILL for role in self._folding}
        steady = np.ones(self._ring.block(block.first_line).shape[1:], bool)
        for role in self._steady:
            keep_present(self._ring.plane(role, block), steady)
        if self._folding and self._steady and "evidence" in block.gates:
            suspects = steady & ~_all([present[role] for role in self._folding], steady.shape)
            block.folded = self._mend_folds(block, above, suspects)
        valid = _all([steady, *(present[role] for role in self._folding if role in self._required)], steady.shape)
        if block.folded is not None:
            valid |= block.folded
        block.ground = (~valid).view(np.uint8) * np.uint8(Ground.FILL)
        block.ground[block.lost] = Ground.LOST
        block.dead_bands = self._dead_bands(block)
        return valid

    def _mend_folds(self, block: Block, above: Block | None, suspects: np.ndarray) -> np.ndarray | None:
        """A fold reads as fill, like the swath's edge, but lies near whole fire evidence. It becomes saturated."""
        if not suspects.any():
            return None
        columns = np.flatnonzero(_spread(np.atleast_2d(suspects.any(0)), 1))
        planes = Planes(block.bands, lambda role: self._ring.plane(role, block, FOLD_REACH).take(columns, 1))
        whole = _all([planes.counts(role) != FILL for role in (*self._steady, *self._folding)], ())
        if above is not None and above.folded is not None:
            whole[:FOLD_REACH] &= ~above.folded[-FOLD_REACH:, columns]
        anchors = block.gates["evidence"].apply(planes, whole)
        if not anchors.any():
            return None
        folded = np.zeros_like(suspects)
        folded[:, columns] = _spread(_spread(anchors, 0), 1)[FOLD_REACH:-FOLD_REACH] & suspects[:, columns]
        for role in self._folding:
            counts = self._ring.plane(role, block)
            counts[folded & (counts == FILL)] = block.bands[role].saturation
        return folded

    def _dead_bands(self, block: Block) -> list[str]:
        """Bands with no reading at all in a block of which another band fills over half."""
        counts = self._ring.block(block.first_line)
        middle = counts[:, block.lines // 2].max(1)
        empty = [role for role, plane, seen in zip(self._ring.roles, counts, middle) if not seen and not plane.any()]
        if empty and 2 * max(map(np.count_nonzero, counts)) > block.lines * self._ring.geometry.width:
            return empty
        return []


def _all(masks: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    result = masks[0].copy() if masks else np.ones(shape, bool)
    for mask in masks[1:]:
        result &= mask
    return result


def _spread(mask: np.ndarray, axis: int) -> np.ndarray:
    source = mask.swapaxes(0, axis)
    result = source.copy("K")
    for shift in range(1, FOLD_REACH + 1):
        result[shift:] |= source[:-shift]
        result[:-shift] |= source[shift:]
    return result.swapaxes(0, axis)


def _blank_stuck_columns(counts: np.ndarray, decisive: np.ndarray) -> int:
    """Turns to fill a column that never changes in one decisive band, while its other bands and its neighbours do."""
    first, lines = counts[:, 0], counts.shape[1]
    still = first != FILL
    for line in (lines // 4, lines // 2, lines - 1):
        still &= first == counts[:, line]
    still[~decisive] = False
    bands, columns = np.divmod(np.flatnonzero(still), counts.shape[2])
    if not 0 < len(bands) <= counts.shape[2]:  # any more is a flat scene
        return 0
    own = counts[bands, :, columns]
    stuck = (own == own[:, :1]).all(1) & (still.sum(0, dtype=np.uint8)[columns] == 1)
    if not stuck.any():
        return 0
    for side in (-1, 1):
        beside = counts[bands, :, (columns + side) % counts.shape[2]]
        stuck &= (beside[:, 1:] != beside[:, :-1]).mean(1) > 0.75
    counts[bands[stuck], :, columns[stuck]] = FILL
    return int(stuck.sum())
