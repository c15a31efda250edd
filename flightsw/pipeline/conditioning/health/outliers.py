"""Finds the elements that go on standing out from their neighbours: the warm, cold, noisy and flickering ones."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Iterator, Mapping, NamedTuple

from flightsw.bands import FIRE_ROLES, KELVIN, REFLECTANCE, Band
from flightsw.gate.planes import Survey
from flightsw.pipeline.conditioning.health.outlier_kernel import find_outliers
from flightsw.pipeline.conditioning.trust import MOST_ESTIMATED_COLUMNS
from flightsw.protocol.packets import Fault
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.sensor import HealthState, Sighting
from flightsw.suspects import Suspect

#: An element that is out by less than this, from this level, is left alone. Other bands have no such floor.
_FLOORS = {REFLECTANCE: (0.1, 0.02), KELVIN: (300.0, 3.0)}
#: The lines that show a fault. One that looks like a fire or a scar needs more, and a wide one more again.
_FEW_LINES, _FRONT_LINES, _AREA_LINES = 12, 32, 256
_LEAST_SPAN = 28  # lines, which is more than a real patch of specks has been seen to cover
#: Separate bursts show a fault when chance would so seldom bring them together in any column.
_LEAST_BURSTS, _CHANCE, _CLUSTERING = 3, 1e-4, 10
_MOST_SIGHTINGS, _MOST_PRINTS = 512, 12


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
    prints: tuple[int, int]  # of the ground beside it


class Outliers:
    def __init__(self, ring: Ring, state: HealthState) -> None:
        self._ring, self._own = ring, state
        self._shows_fire = [role in FIRE_ROLES for role in ring.roles]
        self._floors_for: Mapping[str, Band] = {}

    def find(self, block: Block, survey: Survey, found_line: int) -> Iterator[Suspect]:
        """Takes a block that has been mended and self-calibrated."""
        if block.bands is not self._floors_for:
            self._floors_for, self._floors = block.bands, [_floor(block.bands[role]) for role in self._ring.roles]
        found = find_outliers(
            self._ring.block(block.first_line), block.lines, survey.table, self._floors, self._shows_fire
        )
        sightings, bursts, condemned = self._own.sightings, self._own.bursts, set()
        for witness in map(Witness._make, found):
            role = self._ring.roles[witness.band]
            key = f"{role} {witness.left} {witness.right}"
            if key in condemned:
                continue
            if witness.real and key not in sightings and 3 * _bits(witness.raised | witness.lowered) < _FEW_LINES:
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
        lines, walled = seen.raised + seen.lowered, columns.start > 0 and columns.stop < self._ring.geometry.width
        narrow, both_ways = len(columns) <= MOST_ESTIMATED_COLUMNS, 8 * min(seen.raised, seen.lowered) >= lines
        like_fire = role in FIRE_ROLES and seen.raised > seen.lowered
        like_ground = not walled or (not both_ways and (like_fire or (role == "nir" and seen.lowered > seen.raised)))
        from_the_start = seen.first_line < _FEW_LINES
        needed = (
            _FEW_LINES if not like_ground else _FRONT_LINES if (narrow and walled) or from_the_start else _AREA_LINES
        )
        urgent = narrow and role in FIRE_ROLES and seen.raised > 1  # each burst may be an alert
        if seen.end_line - seen.first_line < _LEAST_SPAN or 3 * seen.real > lines:
            return None
        if lines < needed and not self._is_beyond_chance(seen.bursts, role, urgent):
            return None
        if both_ways:
            return Fault.NOISY
        if 3 * lines < 2 * (seen.end_line - seen.first_line):
            return Fault.FLICKERING
        return Fault.WARM if seen.raised > seen.lowered else Fault.COLD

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
    marked, top = witness.raised | witness.lowered, block_line + witness.top
    first_line, end_line = top + (marked & -marked).bit_length() - 1, top + marked.bit_length()
    seen = seen or Sighting(first_line, -2)
    if witness.real:
        return replace(seen, real=seen.real + _bits(marked))
    bursts = _bits(marked & ~(marked << 1 | marked << 2)) - (first_line <= seen.end_line + 1)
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


def _bits(mask: int) -> int:
    return bin(mask).count("1")


def _suspect(role: str, witness: Witness, kind: Fault, seen: Sighting, found_line: int) -> Suspect:
    """What may be a fire keeps its last line, so that one alert says so."""
    may_be_fire = role in FIRE_ROLES and kind in (Fault.WARM, Fault.FLICKERING) and seen.raised > seen.lowered
    kept = (seen.end_line - 1, seen.end_line) if may_be_fire else (0, 0)
    return Suspect(role, witness.left, witness.right - witness.left, kind, seen.first_line, found_line, kept)
