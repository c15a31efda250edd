"""Takes each block as it arrives, and gives out the block above it, which now has the context that a gate needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping, NamedTuple

import numpy as np

from flightsw.bands import FILL
from flightsw.base.runs import NOWHERE, Runs
from flightsw.config.sensor import Sensor
from flightsw.gate.engine import Gate
from flightsw.gate.planes import Survey, survey_lines
from flightsw.pipeline.conditioning import mend_kernel
from flightsw.pipeline.conditioning.folds import Folds
from flightsw.pipeline.conditioning.health.distrust import Report
from flightsw.pipeline.conditioning.health.monitor import Monitor
from flightsw.pipeline.conditioning.trust import FULL_TRUST, Trust, merged, part_of
from flightsw.protocol.packets import Fault
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.sensor import Outage

_ALL_LINES = 1 << 14  # more than any fault is traced back


class Conditioned(NamedTuple):
    block: Block  # with a self-calibrated band's own scale
    trust: Trust
    valid: Runs  # where every required band has a reading, once mended
    folded: Runs
    rescaled: bool  # a fault took part in its self-calibration


class Surveyed(NamedTuple):
    """The survey is as large as a band of the block, so it is kept only until the gate has run."""

    conditioned: Conditioned
    survey: Survey


@dataclass
class _Unfinished:
    """A block whose readings may still be found faulty when the next arrives."""

    block: Block
    survey: Survey
    trust: Trust
    rescaled: bool = False
    failed: dict[str, Runs] = field(default_factory=dict)  # the readings that self-calibration gave up


class Conditioning:
    def __init__(self, sensor: Sensor, ring: Ring, monitor: Monitor) -> None:
        self._sensor, self._ring, self._monitor, self._folds = sensor, ring, monitor, Folds(sensor, ring.roles)
        self._whole = Runs.box(0, ring.geometry.block_lines, 0, ring.geometry.width)
        self._required = [ring.roles.index(role) for role in sensor.required_bands]
        self._newest: _Unfinished | None = None
        self._known: tuple[object, object, Trust] = None, None, FULL_TRUST

    def step(self, block: Block, evidence: Gate | None, learn: bool) -> tuple[Surveyed | None, Report]:
        """Returns the block above, if it has any lines, and what the monitor made of the new one."""
        counts, standing = self._ring.block(block.first_line), self._known_faults(block)
        self._mend(counts, standing)
        survey, still = survey_lines(counts, self._monitor.line_above)
        above, self._newest = self._newest, _Unfinished(block, survey, standing)
        report = self._monitor.review(block, survey, still, (above.block, above.survey) if above else None, learn)
        lines = len(counts)
        if report.faulty or block.lost:
            self._distrust(self._newest, part_of(report.faulty, 0, lines), report.ambiguous.on_lines(0, lines))
            if above:
                ambiguous = report.ambiguous.on_lines(-lines, 0).moved(lines)
                self._distrust(above, part_of(report.faulty, -lines, 0, lines), ambiguous)
                earlier = report.ambiguous.on_lines(-_ALL_LINES, -lines).moved(lines)
                above.trust |= Trust.lacking(part_of(report.faulty, -_ALL_LINES, -lines, lines), earlier)
        if above and report.doubted_above:
            above.trust |= Trust.lacking(report.doubted_above)
        for outage in report.outages:
            if outage.absent and outage.kind != Fault.DEAD:
                for pending in (self._newest, above) if above else (self._newest,):
                    self._blank(pending, outage)
        if above and block.lost and not block.lines:  # the run has stopped, so this block is never given out
            above.trust |= Trust({}, dict.fromkeys(self._ring.roles, block.lost.moved(lines)))
        if block.lines and self._sensor.self_calibrate:
            self._self_calibrate(self._newest, above)
        return self._finish(above, evidence) if above and above.block.lines else None, report

    def _known_faults(self, block: Block) -> Trust:
        """Joins the elements that a table lists and those found in flight. Neither often changes."""
        found, width = self._monitor.distrust.standing(block), self._ring.geometry.width
        if not block.listed:
            return found
        if self._known[0] is not block.listed or self._known[1] is not found:
            faulty = merged(merged(found.estimated, found.missing), block.listed)
            self._known = block.listed, found, Trust.of(faulty, width)
        return self._known[2]

    def _distrust(self, pending: _Unfinished, faulty: Mapping[str, Runs], ambiguous: Runs) -> None:
        """Estimates the narrow faults and blanks the wide ones. Readings that may be fire are left as they are."""
        block, ring = pending.block, self._ring
        trust = Trust.of({role: runs - ambiguous - block.lost for role, runs in faulty.items()}, ring.geometry.width)
        counts = ring.block(block.first_line)
        self._mend(counts, trust)
        for role, runs in faulty.items():
            band = ring.roles.index(role)
            pending.survey.update(counts, band, runs - (trust.missing.get(role, NOWHERE) & pending.survey.fill([band])))
        left_alone = {role: faulty.get(role, NOWHERE) & ambiguous | block.lost for role in ring.roles}
        pending.trust |= trust | Trust({}, part_of(left_alone, 0, ring.geometry.block_lines), ambiguous, ambiguous)

    def _blank(self, pending: _Unfinished, outage: Outage) -> None:
        top, band = pending.block.first_line, self._ring.roles.index(outage.band)
        counts, lines = self._ring.block(top), self._whole.on_lines(outage.first_line - top, outage.end_line - top)
        mend_kernel.overwrite(counts, band, lines.edges, FILL)
        pending.survey.update(counts, band, lines)

    def _mend(self, counts: np.ndarray, trust: Trust) -> None:
        for role, runs in trust.missing.items():
            mend_kernel.overwrite(counts, self._ring.roles.index(role), runs.edges, FILL)
        for role, runs in trust.estimated.items():
            mend_kernel.estimate(counts, self._ring.roles.index(role), runs.edges)

    def _self_calibrate(self, pending: _Unfinished, above: _Unfinished | None) -> None:
        """The last block may be too short to show a failed element, so it keeps those of the block above."""
        from flightsw.pipeline.conditioning.self_calibration.block import condition_block  # spares others its memory

        block, ring = pending.block, self._ring
        counts, bands = ring.block(block.first_line), dict(block.bands)
        roles = [role for role in self._sensor.self_calibrate if role in ring.roles]
        for role in roles:
            own = counts[: block.lines, ring.roles.index(role)]
            if above and block.lines < len(counts):
                own[:, above.failed.get(role, NOWHERE).mask(len(counts), own.shape[1]).mean(0) > 0.5] = FILL
            earlier = above.block.bands[role] if above else None
            bands[role] = condition_block(own, block.bands[role], self._sensor.fire_deviations, earlier)
        raw, pending.block, pending.survey = pending.survey, block._replace(bands=bands), survey_lines(counts)[0]
        pending.rescaled = any(role in pending.trust.missing for role in roles)
        for role in roles:
            failed = pending.survey.fill([ring.roles.index(role)]) - raw.fill([ring.roles.index(role)])
            pending.failed[role] = failed
            pending.trust |= Trust({}, part_of({role: failed}, 0, block.lines)) if failed else FULL_TRUST

    def _finish(self, pending: _Unfinished, evidence: Gate | None) -> Surveyed:
        """Turns the block's folds into saturated readings, and finds its valid pixels."""
        block, ring, survey, folded = pending.block, self._ring, pending.survey, NOWHERE
        if evidence and self._folds.roles:
            folded = self._folds.find(ring.planes(block), survey, pending.trust, evidence)
        for role in self._folds.roles if folded else ():
            counts, band = ring.block(block.first_line), ring.roles.index(role)
            mend_kernel.replace_fill(counts, band, folded.edges, block.bands[role].saturation)
            survey.update(counts, band, folded)
        valid = self._whole - survey.fill(self._required)
        return Surveyed(Conditioned(block, pending.trust, valid, folded, pending.rescaled), survey)
