"""What a run has learnt of its sensor's faults."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Any, Counter, Dict, NamedTuple, Optional, Tuple

from flightsw.base.schema import build
from flightsw.protocol.packets import Fault
from flightsw.suspects import Suspect

#: No finding rests on more of the pass than this, apart from what is remembered here.
LOOK_BACK_LINES = 256


@dataclass(frozen=True)
class Outage:
    """Lines on which a whole band cannot be trusted."""

    band: str
    kind: Fault
    first_line: int
    end_line: int
    found_line: int  # the first of the block that showed it
    may_be_fire: bool = False  # so its readings are kept
    absent: bool = False  # the band is optional and has never worked, so the pass is flown as if it lacked it


@dataclass(frozen=True)
class Spell:
    """Lines up to the newest, on which a band has had no readings or has stood still."""

    first_line: int
    sudden: bool  # the line before it was ordinary
    kind: Optional[Fault] = None  # once it has been found to be a fault


class Sighting(NamedTuple):
    """The lines on which some columns of a band have stood out, with nothing to show that they are real."""

    first_line: int
    end_line: int
    raised: int = 0
    lowered: int = 0
    bursts: int = 0  # the separate stretches that those lines make
    real: int = 0  # further lines, on which they stood out and did look real
    prints: Tuple[int, ...] = ()  # fingerprints of the ground beside them, on some of those lines

    @classmethod
    def from_stored(cls, value: Any, key: str) -> Sighting:
        return cls(*build(Tuple[int, int, int, int, int, int, Tuple[int, ...]], value, key))  # type: ignore[arg-type]


@dataclass
class HealthState:
    """Owned by pipeline.conditioning.health."""

    suspects: Tuple[Suspect, ...] = ()
    outages: Tuple[Outage, ...] = ()  # of the blocks that a restart would repeat
    gaps: Dict[str, Spell] = field(default_factory=dict)  # by band, or "" for all at once
    stills: Dict[str, Spell] = field(default_factory=dict)
    sightings: Dict[str, Sighting] = field(default_factory=dict)  # by band, first and end column; the latest last
    bursts: Counter[str] = field(default_factory=collections.Counter)  # by band, of elements that are not suspects
    displaced: Tuple[str, ...] = ()  # the bands that are out of register
    bands_seen: Tuple[str, ...] = ()  # those that have had a reading
    widest_line: int = 0  # the most readings that a line has had


@dataclass
class SensorState:
    """Owned by supervisor.sensor_health."""

    lost_lines: int = 0
    faulty_lines: Dict[str, Counter[Fault]] = field(default_factory=dict)  # by band
