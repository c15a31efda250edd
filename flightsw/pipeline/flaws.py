"""Finds the sensor's faults in a new block: lines that are lost or in which a band is dead, and stuck detectors."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, NamedTuple

import numpy as np

from flightsw.bands import FILL
from flightsw.config.sensor import Sensor
from flightsw.pipeline import conditioning_kernel as kernel
from flightsw.state.block import Block, Flaw
from flightsw.state.ring import Ring

_LOOK_BACK_LINES = 16  # at least, so that a stuck run is seen whole however short the blocks are
_PROBES = 32  # the fewest columns of a line that are looked at for a dead band
#: Blank lines at a one-band pass's start or end are its border, within this share of the pass.
_BORDER_SHARE = 0.25
#: With more stuck detectors than this in a block, all of it is in doubt.
MAX_STUCK = 256


def spans(mask: np.ndarray, offset: int = 0) -> list[range]:
    """Returns the runs of true values in a mask of one axis."""
    found: list[range] = []
    for index in (np.flatnonzero(mask) + offset).tolist():
        found.append(range(found.pop().start if found and found[-1].stop == index else index, index + 1))
    return found


def within(block: Block, lines: range, columns: range) -> tuple[slice, slice]:
    """Returns the part of a block's planes that lies in a rectangle of the pass."""
    first = block.first_line
    return np.s_[max(lines.start - first, 0) : max(lines.stop - first, 0), max(columns.start, 0) : max(columns.stop, 0)]


def merged(flaws: Iterable[Flaw], reach: int) -> list[Flaw]:
    """Returns the flaws widened by `reach`, with those that go on from block to block joined into one."""
    joined: list[Flaw] = []
    for flaw in sorted(flaws, key=lambda flaw: (flaw[2:], flaw.columns.start, flaw.columns.stop, flaw.lines.start)):
        if joined and joined[-1][1:] == flaw[1:] and flaw.lines.start <= joined[-1].lines.stop:
            last = joined.pop().lines
            flaw = flaw._replace(lines=range(last.start, max(last.stop, flaw.lines.stop)))
        joined.append(flaw)
    return [Flaw(_widened(flaw.lines, reach), _widened(flaw.columns, reach), *flaw[2:]) for flaw in joined]


def _widened(span: range, reach: int) -> range:
    return range(span.start - reach, span.stop + reach)


class LineFlaws:
    def __init__(self, sensor: Sensor, ring: Ring, pass_lines: int) -> None:
        self._ring, self._required, self._pass_lines = ring, sensor.required_bands, pass_lines
        self._decisive = np.array([role in (*sensor.required_bands, *sensor.fold_bands) for role in ring.roles])
        self._columns = range(ring.geometry.width)
        self._step = max(len(self._columns) // _PROBES, 1)

    def find(self, block: Block) -> bool:
        """Notes the block's unread and dead lines as flaws, and returns whether it has either."""
        ring, first_line = self._ring, block.first_line
        lost = block.lost[: max(self._pass_lines - first_line, 0)]  # past a stop too, but not past the pass's end
        readings = np.empty((len(ring.roles), len(lost)), np.intc)
        if kernel.count_readings(
            ring.counts, first_line % ring.geometry.lines, len(self._columns), self._step, readings
        ):
            return False
        if lost.any():
            block.flaws += [Flaw(lines, self._columns) for lines in spans(lost, first_line)]
        if len(ring.roles) == 1:
            self._find_blank(block, (readings[0] == 0) & ~lost)
        else:
            self._find_dead(block, readings)
        return any(flaw.dead or not flaw.role for flaw in block.flaws)

    def _find_dead(self, block: Block, readings: np.ndarray) -> None:
        """A band is dead on a line if it has under half the readings of another; one that is not decisive, if none."""
        most, probes = readings.max(0), len(self._columns[:: self._step])
        dead = np.where(self._decisive[:, None], 2 * readings < most, readings == 0) & (8 * most >= probes)
        counts = self._ring.block(block.first_line)[:, : len(most), : len(self._columns)]
        for band in np.flatnonzero(dead.any(1)).tolist():
            role, rows = self._ring.roles[band], dead[band]
            if not self._decisive[band]:
                rows &= counts[band].max(1) == FILL
            for lines in spans(rows):
                columns = self._columns
                if readings[band, lines].any():  # only part of the swath is dead
                    part = counts[:, lines.start : lines.stop]
                    lacking = np.flatnonzero(((part[band] == FILL) & (part.max(0) != FILL)).any(0))
                    columns = range(int(lacking[0]), int(lacking[-1]) + 1)
                lines = range(lines.start + block.first_line, lines.stop + block.first_line)
                block.flaws.append(Flaw(lines, columns, role, dead=True, blinding=role in self._required))
            if (2 * most[rows] > probes).any():  # a narrow line may be only the swath's ragged corner
                block.dead_bands.append(role)

    def _find_blank(self, block: Block, rows: np.ndarray) -> None:
        """With one band, dead lines look like a border, so only their place in the pass tells them apart."""
        (role,), first, total = self._ring.roles, block.first_line, self._pass_lines
        rows &= self._ring.plane(role, block)[: len(rows)].max(1) == FILL
        for lines in spans(rows, first):
            opens = lines.start == first and lines.stop <= _BORDER_SHARE * total
            closes = lines.stop == first + len(rows) and total - lines.start <= _BORDER_SHARE * total
            block.flaws.append(Flaw(lines, self._columns, role, dead=not (opens or closes)))
            if not (opens or closes):
                block.dead_bands = [role]


def _interpolate(counts: np.ndarray, column: int) -> None:
    """Gives a column its neighbours' mean, as context for other pixels. A network would take a gap for an edge."""
    left, right = counts[:, column - 1].astype(np.int32), counts[:, column + 1].astype(np.int32)  # -1 is fill
    counts[:, column] = np.where((left != FILL) & (right != FILL), (left + right) // 2, left + right)


class StillRun(NamedTuple):
    """Lines over which one column of one band holds one count."""

    role: str
    column: int
    lines: range
    reading: int
    stuck: bool  # if not, it may be real, so its readings are kept


class StuckDetectors:
    """A run that holds one count while its neighbours vary is a flaw. It is stuck, unless it may be a front."""

    def __init__(self, sensor: Sensor, ring: Ring) -> None:
        self._ring, self._self_calibrating = ring, sensor.self_calibrate
        self._runs = np.empty((MAX_STUCK, 4), np.intc)
        self._unfinished: list[StillRun] = []

    def find(self, block: Block, above: Block | None) -> list[StillRun]:
        """Returns the still runs that reach into a raw block, from the lines above or from its own lines."""
        ring = self._ring
        kept_lines = ring.geometry.lines - ring.geometry.block_lines
        old_lines = min(max(above.lines, _LOOK_BACK_LINES), block.first_line, kept_lines) if above else 0
        first_line, width = block.first_line - old_lines, ring.geometry.width
        top, lines = first_line % ring.geometry.lines, old_lines + block.lines
        count = kernel.find_still_runs(ring.counts, top, lines, old_lines, width, self._runs)
        if count > MAX_STUCK:
            block.flaws.append(Flaw(range(first_line, first_line + lines), range(width)))
            block.stuck_columns = count
        runs = [run for run in (self._continued(run, block) for run in self._unfinished) if run.lines]
        known = {(run.role, run.column): run.lines.stop for run in runs if run.stuck}
        found = self._runs[:count].tolist()
        bands_still = Counter(column for column, _ in {(column, band) for band, column, _, _ in found})
        for band, column, first, end in found:
            if known.get((ring.roles[band], column)) != first_line + end:
                runs.append(
                    self._judged(band, column, range(first_line + first, first_line + end), bands_still[column])
                )
        return runs

    def settle(self, runs: list[StillRun], block: Block, above: Block | None) -> None:
        """Notes the runs as flaws of the blocks that they cross, and replaces the stuck ones' readings."""
        for run in runs:
            columns = range(run.column, run.column + 1)
            crossed = [block, *([above] if above and run.lines.start < block.first_line else [])]
            for each in crossed:
                each.flaws.append(Flaw(run.lines, columns, run.role, dead=run.stuck))
                if run.stuck:
                    _interpolate(self._ring.plane(run.role, each)[within(each, run.lines, columns)[0]], run.column)
        block.stuck_columns = max(block.stuck_columns, len({run.column for run in runs if run.stuck}))
        reaching = sorted(
            (run for run in runs if run.lines.stop == block.first_line + block.lines), key=lambda r: r.stuck
        )
        self._unfinished = list({(run.role, run.column): run for run in reaching}.values())[:MAX_STUCK]

    def _continued(self, run: StillRun, block: Block) -> StillRun:
        same = self._ring.plane(run.role, block)[: block.lines, run.column] == run.reading
        return run._replace(lines=range(block.first_line, block.first_line + int(np.append(same, False).argmin())))

    def _judged(self, band: int, column: int, lines: range, bands_still: int) -> StillRun:
        """A front shows in a second band too. Failing that, a bright run must last a block's length to be a fault."""
        ring, role = self._ring, self._ring.roles[band]
        counts = ring.counts[:, np.array(lines)[:, None] % ring.geometry.lines, [column - 1, column, column + 1]]
        raised = (counts[:, :, 1] > counts[:, :, ::2].max(2)).mean(1)
        shown_elsewhere = bands_still > 1 or (np.delete(raised, band) > 0.9).any()
        short_and_bright = raised[band] > 0.5 and len(lines) < ring.geometry.block_lines
        own, beside = counts[band, :, 1:2], counts[band, :, ::2]
        # Where a band is clipped at a floor, the columns on both sides touch that floor too.
        at_floor = own[0, 0] != FILL and (beside >= own).all() and ((beside == own).sum(0) >= 3).all()
        stuck = not (shown_elsewhere or short_and_bright or at_floor or role in self._self_calibrating)
        return StillRun(role, column, lines, int(counts[band, -1, 1]), stuck)
