"""The health monitor: it learns the sensor's faults from each raw block."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from flightsw.bands import FIRE_ROLES, KELVIN, MAX_COUNT, REFLECTANCE, Band
from flightsw.base.runs import Runs
from flightsw.config.sensor import Sensor
from flightsw.gate.planes import Survey
from flightsw.passfile import PassHeader
from flightsw.pipeline.conditioning.health import stuck_kernel
from flightsw.pipeline.conditioning.health.distrust import Distrust, Report
from flightsw.pipeline.conditioning.health.gaps import Gaps
from flightsw.pipeline.conditioning.health.outliers import Outliers, Witness
from flightsw.pipeline.conditioning.health.register import Register
from flightsw.pipeline.conditioning.health.repeats import Repeats
from flightsw.protocol.packets import Fault
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.sensor import LOOK_BACK_LINES, HealthState, Outage
from flightsw.suspects import Suspect

#: What may be a fire or a fault is left to alert for this many lines, or for two blocks if they are longer.
_AMBIGUOUS_LINES = 128
#: A gap between readings above this may be a fold.
_FOLD_LEVELS = {REFLECTANCE: 0.45, KELVIN: 330.0}


class Monitor:
    def __init__(self, sensor: Sensor, header: PassHeader, ring: Ring, state: HealthState) -> None:
        self._ring, self._own, self._shape = ring, state, ring.counts.shape[1:]
        self._decisive = {*sensor.required_bands, *sensor.fold_bands}
        self._ambiguous_lines = max(_AMBIGUOUS_LINES, 2 * ring.geometry.block_lines)
        self.line_above = np.zeros(self._shape, np.uint16)  # as it came
        bands = {band.role: band for band in header.bands}
        self._stillness = stuck_kernel.Stillness(
            [self._duty(bands[role], role in sensor.fold_bands) for role in ring.roles],
            min(max(16, ring.geometry.block_lines), LOOK_BACK_LINES - 32),
            np.zeros(self._shape, np.uint16),
            np.zeros(self._shape, np.uint8),
        )
        self._gaps = Gaps(header, ring.roles, self._decisive, sensor.unregistered_lines, state)
        self._repeats, self._outliers = Repeats(ring, state), Outliers(ring, state)
        self._witnesses: list[Witness] = []
        self._register = Register(ring, state)
        self.distrust = Distrust(ring, state)

    def review(
        self, block: Block, survey: Survey, still: np.ndarray, above: tuple[Block, Survey] | None, learn: bool
    ) -> Report:
        """Takes a raw block, and the one above it as it has been mended.

        A step that only repeats an earlier one does not `learn`, but it rebuilds the recent history.
        """
        witnesses = self._witnesses = self._outliers.witnesses(*above) if above else []
        if above and witnesses and learn:
            self._own.suspects += tuple(self._outliers.learn(witnesses, above[0], block.first_line))
        if block.lines:
            self._review_raw(block, survey, still, learn)
        report = self.distrust.report(block, survey)
        work = {
            "speck": self._outliers.take_specks(),
            "witness": len(witnesses),
            "finding": len(report.suspects),
            "search": self._register.take_searches(),
        }
        return report._replace(doubted_above=self._outliers.doubted(witnesses) if witnesses else {}, work=work)

    def review_candidates(self, block: Block, candidates: Runs) -> int:
        """Takes the fire candidates of the last block that was `above`, and returns the specks among them.

        What they show is reported with the next block.
        """
        if lone := self._outliers.lone_candidates(block, candidates):
            self._hear(lone, block)
        return self._outliers.take_specks()

    def _hear(self, lone: list[Witness], block: Block) -> None:
        heard = {
            (each.band, each.top, column)
            for each in self._witnesses
            if not each.real
            for column in (each.left, each.right - 1)
        }
        witnesses = [
            each for each in lone if (each.band, each.top, each.left) not in heard and not self._is_suspect(each)
        ]
        found_line = block.first_line + 2 * self._ring.geometry.block_lines
        self._own.suspects += tuple(self._outliers.learn(witnesses, block, found_line))

    def _is_suspect(self, witness: Witness) -> bool:
        role = self._ring.roles[witness.band]
        return any(each.band == role and 0 <= witness.left - each.column < each.columns for each in self._own.suspects)

    def _review_raw(self, block: Block, survey: Survey, still: np.ndarray, learn: bool) -> None:
        own, slot = self._own, block.first_line % len(self._ring.counts)
        known = self.distrust.is_known if learn else self.distrust.is_known.copy()
        stuck = self._stillness.follow(self._ring.counts, block.first_line, block.lines, still, known)
        buffers = self._repeats.find_buffers(block, still)
        if learn:
            own.suspects += tuple(self._suspect(block, *each) for each in stuck if not self.distrust.knows(*each[:3]))
            found = (
                *self._gaps.find(block, survey, self.line_above),
                *self._repeats.find_standstills(block, survey, still),
                *buffers,
                *self._register.find(block),
            )
            if found or own.outages:
                self._remember(found, block)
        self.line_above[:] = self._ring.counts[slot + block.lines - 1]

    def _duty(self, band: Band, folding: bool) -> dict[str, object]:
        folds_over = band.count_at(_FOLD_LEVELS[band.unit]) if folding and band.unit in _FOLD_LEVELS else MAX_COUNT
        return {
            "shows_fire": band.role in FIRE_ROLES,
            "decisive": band.role in self._decisive,
            "fold_count": int(min(max(folds_over, 0), MAX_COUNT)),
            "saturation": band.saturation,
        }

    def _suspect(self, block: Block, band: int, left: int, right: int, first_line: int, kind: int) -> Suspect:
        kept = (first_line, first_line + self._ambiguous_lines) if kind == stuck_kernel.STUCK_OR_FIRE else (0, 0)
        fault = Fault.DEAD if kind == stuck_kernel.DEAD else Fault.STUCK
        return Suspect(self._ring.roles[band], left, right - left, fault, first_line, block.first_line, kept)

    def _remember(self, found: tuple[Outage, ...], block: Block) -> None:
        """Keeps the outages that a restart would need. Each starts where the last report of it ended."""
        own, geometry = self._own, self._ring.geometry
        reported = {(outage.band, outage.kind): outage.end_line for outage in own.outages}
        oldest = block.first_line - (geometry.history + 1) * geometry.block_lines
        own.outages = tuple(outage for outage in own.outages if outage.found_line >= oldest)
        for outage in found:
            first_line = max(outage.first_line, reported.get((outage.band, outage.kind), 0))
            may_be_fire = outage.may_be_fire and first_line < outage.first_line + self._ambiguous_lines
            unseen = outage.band not in own.bands_seen if outage.kind == Fault.DEAD else outage.first_line <= 1
            absent = unseen and outage.band not in self._decisive
            if first_line < outage.end_line:
                own.outages += (replace(outage, first_line=first_line, may_be_fire=may_be_fire, absent=absent),)
