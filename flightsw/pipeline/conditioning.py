"""Stage 2: tells valid, missing, faulty and folded pixels apart, and calibrates what must calibrate itself."""

from __future__ import annotations

import numpy as np

from flightsw.bands import FILL
from flightsw.config.sensor import Sensor
from flightsw.pipeline import conditioning_kernel as kernel
from flightsw.pipeline.flaws import LineFlaws, StuckDetectors, spans, within
from flightsw.pipeline.verdict_kernel import paint
from flightsw.protocol.packets import Ground
from flightsw.state.block import Block, Flaw
from flightsw.state.ring import Ring

FOLD_REACH = 2


class Conditioning:
    def __init__(self, sensor: Sensor, ring: Ring, pass_lines: int) -> None:
        self._sensor, self._ring = sensor, ring
        self._folding = [role for role in sensor.fold_bands if role in ring.roles]
        self._self_calibrating = [role for role in sensor.self_calibrate if role in ring.roles]
        self._duties = np.array([self._duty(role) for role in ring.roles], np.uint8)
        self._may_fold = bool(self._folding and (self._duties & kernel.STEADY).any())
        self._lines, self._stuck = LineFlaws(sensor, ring, pass_lines), StuckDetectors(sensor, ring)
        self._suspects = np.zeros((ring.geometry.block_lines, ring.geometry.pitch), bool)

    @property
    def flaw_reach(self) -> int:
        """How far a flaw's harm can spread here: a fold beside it may lose its anchor."""
        return FOLD_REACH * self._may_fold

    def _duty(self, role: str) -> int:
        required = role in self._sensor.required_bands
        return kernel.REQUIRED * required | (kernel.FOLDING if role in self._folding else kernel.STEADY * required)

    def calibrate(self, block: Block, above: Block | None) -> None:
        """Finds a new block's flaws and self-calibrates it, before the block above is gated with it as context."""
        disturbed = self._lines.find(block)
        if not block.lines:
            return
        still = self._stuck.find(block, above)
        for role in self._self_calibrating:
            failed = self._self_calibrate(block, role)
            if disturbed or any(run.role == role and run.reading and run.column not in failed for run in still):
                whole = range(block.first_line, block.first_line + block.lines), range(self._ring.geometry.width)
                block.flaws.append(Flaw(*whole, role, blinding=False))  # its scale is not what it would have been
        self._stuck.settle(still, block, above)

    def _self_calibrate(self, block: Block, role: str) -> set[int]:
        """Returns the columns that it found to have failed. They and the failed lines become flaws."""
        from flightsw.pipeline.self_calibration import condition_block  # other sensors are spared its memory

        counts = self._ring.plane(role, block)[: block.lines, : self._ring.geometry.width]
        had_columns, had_lines = self._with_readings(counts)
        band = condition_block(counts, block.bands[role], self._sensor.fire_deviations)
        block.bands = {**block.bands, role: band}
        has_columns, has_lines = self._with_readings(counts)
        columns, lines = had_columns & ~has_columns, had_lines & ~has_lines
        every_line, every_column = range(block.first_line, block.first_line + block.lines), range(counts.shape[1])
        block.flaws += [Flaw(every_line, span, role, dead=True) for span in spans(columns)]
        block.flaws += [Flaw(span, every_column, role, dead=True) for span in spans(lines, block.first_line)]
        return set(np.flatnonzero(columns).tolist())

    @staticmethod
    def _with_readings(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns which columns and which lines have a reading. Most show one at a glance."""
        columns, lines = counts[len(counts) // 2] != FILL, counts[:, counts.shape[1] // 2] != FILL
        columns[~columns], lines[~lines] = counts[:, ~columns].any(0), counts[~lines].any(1)
        return columns, lines

    def validate(self, block: Block, above: Block | None) -> np.ndarray:
        """Mends folds, starts the block's map, and returns its valid pixels. The next block must have arrived."""
        ring, suspects = self._ring, self._suspects
        valid, block.ground = np.empty(suspects.shape, bool), np.zeros(suspects.shape, np.uint8)
        top = block.first_line % ring.geometry.lines
        suspected = kernel.mark_valid(ring.counts, top, self._duties, Ground.FILL, valid, block.ground, suspects)
        for flaw in block.flaws:
            if flaw.dead:
                self._mark_dead(block, flaw, valid)
        if suspected and self._may_fold and "evidence" in block.gates:
            block.folded = self._mend_folds(block, above)
        if suspected:
            suspects.fill(False)
        if block.folded is not None:
            valid |= block.folded
            block.last_folded = block.folded[-FOLD_REACH:].copy()
            paint(block.ground, block.folded, Ground.CLEAR)
        if block.flaws or block.lines < len(valid):
            block.ground[block.lost] = Ground.LOST
        return valid

    def _mark_dead(self, block: Block, flaw: Flaw, valid: np.ndarray) -> None:
        """A dead band's fill is neither a fold nor the swath's edge, unless the other bands have none there too."""
        part = within(block, flaw.lines, flaw.columns)
        if flaw.role in self._folding:
            self._suspects[part] = False
        if flaw.role in self._sensor.required_bands:
            ground, counts = block.ground[part], self._ring.block(block.first_line)
            if len(flaw.columns) == 1:  # a stuck detector, whose readings are now only estimates
                valid[part], ground[:] = False, Ground.FILL
            in_swath = len(counts) == 1 or counts[:, part[0], part[1]].max(0) > 0
            ground[(ground == np.uint8(Ground.FILL)) & in_swath] = Ground.NO_CONTEXT

    def _mend_folds(self, block: Block, above: Block | None) -> np.ndarray | None:
        """A fold reads as fill, like the swath's edge, but lies near whole fire evidence. It becomes saturated."""
        ring, suspects = self._ring, self._suspects
        planes = ring.planes(block)._replace(first_line=(block.first_line - FOLD_REACH) % ring.geometry.lines)
        whole = np.zeros((len(suspects) + 2 * FOLD_REACH, suspects.shape[1]), bool)
        kernel.mark_whole_near(ring.counts, planes.first_line, self._duties, suspects, FOLD_REACH, whole)
        if above is not None and above.last_folded is not None:
            whole[:FOLD_REACH] &= ~above.last_folded
        anchors = block.gates["evidence"].screen(planes, whole)
        if not anchors.pixels:
            return None
        saturations = np.array([block.bands[role].saturation * (role in self._folding) for role in ring.roles], "u2")
        folded, top = np.zeros(suspects.shape, bool), block.first_line % ring.geometry.lines
        places = np.flatnonzero(anchors.passed)
        return (
            folded if kernel.mend_folds(ring.counts, top, saturations, places, FOLD_REACH, suspects, folded) else None
        )
