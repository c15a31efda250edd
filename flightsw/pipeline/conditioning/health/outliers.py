"""Finds the elements that go on standing out from their neighbours: the warm, cold, noisy and flickering ones."""

from __future__ import annotations

import functools
import math
import operator
from typing import Collection, Iterator, Mapping, NamedTuple

from flightsw.bands import FIRE_ROLES, KELVIN, REFLECTANCE, Band
from flightsw.base.runs import NOWHERE, Runs
from flightsw.gate.mask_kernel import SLAB_LINES
from flightsw.gate.planes import Survey
from flightsw.pipeline.conditioning.health.lone_kernel import find_lone
from flightsw.pipeline.conditioning.health.outlier_kernel import find_outliers
from flightsw.pipeline.conditioning.health.spike_kernel import find_spikes
from flightsw.pipeline.conditioning.trust import MOST_ESTIMATED_COLUMNS
from flightsw.protocol.packets import Fault
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.sensor import HealthState, Sighting
from flightsw.suspects import Suspect

#: An element that is out by less than this, from this level, is left alone. Other bands have no such floor.
_FLOORS = {REFLECTANCE: (0.1, 0.02), KELVIN: (300.0, 3.0)}
#: Fire raises a band that shows it, and a scar lowers the near infrared.
_TARGET_SIGNS = {**dict.fromkeys(FIRE_ROLES, 1), "nir": -1}
#: The lines that show a fault. One that looks like a fire or a scar needs more, and a wide one more again.
_FEW_LINES, _FRONT_LINES, _AREA_LINES = 12, 32, 256
_PAIR, _LONE_BAND_LINES = 2, 192
_DOUBTED_LINES, _DOUBTED_COLUMNS = 4, 64  # the fewest of a slab, and the most
_LEAST_SPAN = 28  # lines, which is more than a real patch of specks has been seen to cover
#: Separate bursts show a fault when chance would so seldom bring them together in any column.
_LEAST_BURSTS, _CHANCE, _CLUSTERING = 3, 1e-4, 10
_MOST_SIGHTINGS, _MOST_PRINTS = 512, 12
#: A band that shows fire, and one that shares its ground. In coarse thermal bands real fires are lone pixels too, so
#: their candidates bear no witness.
_LONE_ROLES = ("swir2", "swir1")


class Witness(NamedTuple):
    """Columns that stood out in one slab. Each mask has a bit for each line from `top`."""

    band: int
    left: int
    right: int
    top: int
    raised: int
    lowered: int
    strong: bool
    real: bool  # it spreads, or shows in another band
    prints: tuple[int, ...]  # of the ground beside it

    @property
    def marked(self) -> int:
        return self.raised | self.lowered

    def may_be_a_target(self, role: str) -> bool:
        return bool({1: self.raised, -1: self.lowered}.get(_TARGET_SIGNS.get(role, 0)))


class Outliers:
    def __init__(self, ring: Ring, state: HealthState) -> None:
        self._ring, self._own = ring, state
        self._target_signs = [_TARGET_SIGNS.get(role, 0) for role in ring.roles]
        self._has_second_band = len({"t4" if role == "mwir" else role for role in ring.roles} & {*FIRE_ROLES}) > 1
        self._lone_bands = tuple(map(ring.roles.index, _LONE_ROLES)) if {*_LONE_ROLES} <= {*ring.roles} else ()
        self._floors_for: Mapping[str, Band] = {}
        self._edges_of: tuple[Suspect, ...] | None = None
        self._specks = 0

    def witnesses(self, block: Block, survey: Survey) -> list[Witness]:
        """Takes a block that has been mended and self-calibrated."""
        if block.bands is not self._floors_for:
            self._floors_for, self._floors = block.bands, [_floor(block.bands[role]) for role in self._ring.roles]
        given = self._ring.block(block.first_line), block.lines, survey.table, self._floors, self._target_signs
        found = {(*fields[:4],): fields for fields in (*find_outliers(*given), *find_spikes(*given))}
        return self._worth_hearing(found.values())

    def lone_candidates(self, block: Block, candidates: Runs) -> list[Witness]:
        """Takes the fire candidates of a block."""
        if not self._lone_bands:
            return []
        counts, scales = self._ring.block(block.first_line), tuple([block.bands[role].scale for role in _LONE_ROLES])
        return self._worth_hearing(find_lone(counts, candidates.edges, self._lone_bands, scales))

    def take_specks(self) -> int:
        """Returns how many groups of columns have stood out since the last call, witnesses or not."""
        specks, self._specks = self._specks, 0
        return specks

    def _worth_hearing(self, found: Collection[tuple]) -> list[Witness]:
        """Most of what stands out is a real speck, which matters only in columns that have been in doubt."""
        roles, sightings, witnesses = self._ring.roles, self._own.sightings, []
        self._specks += len(found)
        for fields in found:
            band, left, right, _, raised, lowered, _, real, _ = fields
            if not real or 3 * _bits(raised | lowered) >= _FEW_LINES or f"{roles[band]} {left} {right}" in sightings:
                witnesses.append(Witness(*fields))
        return witnesses

    def doubted(self, witnesses: list[Witness]) -> dict[str, Runs]:
        """Returns the readings of a fault that may be too brief to name: far out, and like neither fire nor scar.

        Real ground has lone specks of that kind, so they must recur in one element, or apart in those near it.
        """
        roles = self._ring.roles
        doubted: dict[str, Runs] = {}
        odd = [each for each in witnesses if each.strong and not (each.real or each.may_be_a_target(roles[each.band]))]
        for witness in odd:
            if not (0 < witness.left >= witness.right - _DOUBTED_COLUMNS and witness.right < self._ring.geometry.width):
                continue
            near = (each for each in odd if (each.band, each.top) == (witness.band, witness.top))
            masks = [each.marked for each in near if abs(each.left - witness.left) <= MOST_ESTIMATED_COLUMNS]
            if _bits(functools.reduce(operator.or_, masks)) >= _DOUBTED_LINES:
                role, (top, bottom) = roles[witness.band], (witness.top + row for row in _span(witness.marked))
                doubted[role] = doubted.get(role, NOWHERE) | Runs.box(top, bottom, witness.left, witness.right)
        return doubted

    def learn(self, witnesses: list[Witness], block: Block, found_line: int) -> Iterator[Suspect]:
        sightings, bursts, condemned = self._own.sightings, self._own.bursts, set()
        for witness in witnesses:
            role = self._ring.roles[witness.band]
            key = f"{role} {witness.left} {witness.right}"
            if key in condemned:
                continue
            before = sightings.pop(key, None)
            seen = _with_witness(before, witness, block.first_line)
            bursts[role] += seen.bursts - (before.bursts if before else 0)
            if not witness.real and (kind := self._judge(seen, role, range(witness.left, witness.right))):
                bursts[role] -= seen.bursts
                condemned.add(key)
                yield _suspect(role, witness, kind, seen, found_line)
            else:
                sightings[key] = seen
        while len(sightings) > _MOST_SIGHTINGS:
            del sightings[next(iter(sightings))]

    def _judge(self, seen: Sighting, role: str, columns: range) -> Fault | None:
        """An element is faulty once it has stood out steadily for long enough, or in too many bursts for chance."""
        lines, span = seen.raised + seen.lowered, seen.end_line - seen.first_line
        narrow, steady = len(columns) <= MOST_ESTIMATED_COLUMNS, 3 * lines >= 2 * span
        real = (1 if narrow else 3) * seen.real > lines  # on rough ground, chance often makes a narrow fault look real
        if real or (span < _LEAST_SPAN and not self._adjoins_a_suspect(role, columns)):
            return None
        walled = columns.start > 0 and columns.stop < self._ring.geometry.width
        if walled and not _is_like_a_target(role, seen):
            long_enough = lines >= _FEW_LINES
        elif steady and not self._has_second_band:  # only its shape can tell it from a front
            return Fault.WARM if len(columns) <= _PAIR and lines >= _LONE_BAND_LINES else None
        else:
            is_area = not (narrow and walled) and seen.first_line >= _FEW_LINES
            long_enough = lines >= (_AREA_LINES if is_area else _FRONT_LINES) and (steady or lines >= _AREA_LINES)
        urgent = narrow and role in FIRE_ROLES and seen.raised > 1  # each burst may be an alert
        if not (long_enough or self._is_beyond_chance(seen.bursts, role, urgent)):
            return None
        if 5 * min(seen.raised, seen.lowered) >= lines:
            return Fault.NOISY
        return Fault.FLICKERING if not steady else Fault.WARM if seen.raised > seen.lowered else Fault.COLD

    def _adjoins_a_suspect(self, role: str, columns: range) -> bool:
        suspects = self._own.suspects
        if self._edges_of is not suspects:
            self._edges_of, self._lefts = suspects, {(each.band, each.column) for each in suspects}
            self._rights = {(each.band, each.column + each.columns) for each in suspects}
        return (role, columns.stop) in self._lefts or (role, columns.start) in self._rights

    def _is_beyond_chance(self, bursts: int, role: str, urgent: bool) -> bool:
        """The bursts in the band's other columns give the chance of so many in one. Common ones come in clusters."""
        width = self._ring.geometry.width
        rate = (self._own.bursts[role] - bursts + 1) / width
        expected = rate * (1 + _CLUSTERING * rate)
        enough = _LEAST_BURSTS if urgent else 2 * _LEAST_BURSTS
        return bursts >= enough and math.log(width / _CHANCE) + bursts * math.log(expected) < math.lgamma(bursts + 1)


def _floor(band: Band) -> int:
    level, rise = _FLOORS.get(band.unit, (0, 0))
    return int(min(max(band.count_at(level + rise) - band.count_at(level), 2), 65535))


def _with_witness(seen: Sighting | None, witness: Witness, block_line: int) -> Sighting:
    """Adds a slab's lines. Ground that a looped recording repeats is no news.

    A scanner with two elements leaves marks on every other line, so those are one burst. Faint bursts cluster in real
    ground, so those of a slab count as one.
    """
    marked, top = witness.marked, block_line + witness.top
    first_line, end_line = (top + row for row in _span(marked))
    seen = seen or Sighting(first_line, 0)
    if witness.real:
        real = seen.real + _bits(marked)
        return Sighting(seen.first_line, seen.end_line, seen.raised, seen.lowered, seen.bursts, real, seen.prints)
    bursts = _bits(marked & ~(marked << 1 | marked << 2)) - (0 < seen.end_line >= first_line - 1)
    if bursts and not set(witness.prints).isdisjoint(seen.prints):
        return seen
    return Sighting(
        seen.first_line,
        end_line,
        seen.raised + _bits(witness.raised),
        seen.lowered + _bits(witness.lowered),
        seen.bursts + (bursts if witness.strong else min(bursts, 1)),
        seen.real,
        (*seen.prints, *witness.prints)[:_MOST_PRINTS],
    )


def _is_like_a_target(role: str, seen: Sighting) -> bool:
    return 9 * _TARGET_SIGNS.get(role, 0) * (seen.raised - seen.lowered) > 7 * (seen.raised + seen.lowered)


def _span(mask: int) -> tuple[int, int]:
    return (mask & -mask).bit_length() - 1, mask.bit_length()


def _bits(mask: int) -> int:
    return bin(mask).count("1")


def _suspect(role: str, witness: Witness, kind: Fault, seen: Sighting, found_line: int) -> Suspect:
    """What may be a fire keeps its last line, so that one alert says so."""
    may_be_fire = role in FIRE_ROLES and kind in (Fault.WARM, Fault.FLICKERING) and seen.raised > seen.lowered
    kept = (seen.end_line - 1, seen.end_line) if may_be_fire else (0, 0)
    first_line = max(seen.first_line - SLAB_LINES, 0)  # its first lines may have passed for ground
    return Suspect(role, witness.left, witness.right - witness.left, kind, first_line, found_line, kept)
