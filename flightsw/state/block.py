"""One block of lines, and what each stage has found in it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping, NamedTuple

import numpy as np

from flightsw.bands import Band
from flightsw.gate.engine import Gate, Tally
from flightsw.protocol.packets import Level


class Flaw(NamedTuple):
    """A rectangle of the pass whose readings a fault has taken or spoilt. A scene's own edge and fill are not flaws."""

    lines: range
    columns: range
    role: str = ""  # the band at fault, or "" for all
    dead: bool = False  # the band has no true reading here, and its fill is no fold
    blinding: bool = True  # if not, the gates can do without it, and only a network that reads the band is in doubt


@dataclass(eq=False)
class Block:
    """Planes are (block_lines, pitch). Lines past `lines` lie beyond the pass."""

    # From acquisition. Self-calibration replaces `bands`.
    first_line: int
    lines: int
    bands: Mapping[str, Band]
    times_us: np.ndarray
    lost: np.ndarray  # by line
    night: bool = False

    # From the wiring: the orders in force when the block was gated.
    level: Level = Level.NOMINAL
    gates: Mapping[str, Gate] = field(default_factory=dict)
    thresholds: Mapping[str, float] = field(default_factory=dict)

    # From conditioning. Gating and then the verdicts add to `ground`.
    flaws: list[Flaw] = field(default_factory=list)
    folded: np.ndarray | None = None
    last_folded: np.ndarray | None = None  # of its last lines, for the next block
    dead_bands: list[str] = field(default_factory=list)
    stuck_columns: int = 0
    ground: np.ndarray = field(init=False)  # of packets.Ground

    # From gating.
    candidates: dict[str, np.ndarray] = field(default_factory=dict)  # by label, where there are any
    tallies: dict[str, Tally] = field(default_factory=dict)
    untested: dict[str, np.ndarray] = field(default_factory=dict)  # by label, where its gate lacked a band
    cloud_assessed: bool = True  # at every valid pixel

    # From the verdicts.
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    certain: np.ndarray | None = None  # fire that the network scored under its threshold
    unconfirmed: np.ndarray | None = None

    def pack(self) -> None:
        """Squeezes the masks that must wait for the networks into one bit a pixel."""
        self.candidates = {label: np.packbits(mask) for label, mask in self.candidates.items()}
        self.folded = None if self.folded is None else np.packbits(self.folded)

    def unpack(self) -> None:
        self.candidates = {label: self._unpacked(bits) for label, bits in self.candidates.items()}
        self.folded = None if self.folded is None else self._unpacked(self.folded)

    def _unpacked(self, bits: np.ndarray) -> np.ndarray:
        return np.unpackbits(bits).view(bool).reshape(self.ground.shape)

    def release(self) -> None:
        """Frees all but the map, once the block has been packetised."""
        self.scores, self.certain, self.unconfirmed, self.folded = {}, None, None, None
