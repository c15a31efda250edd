"""Runs the flight's first three stages again on the ground, to show what the gate saw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from flightsw.config.profile import Profile
from flightsw.passfile import PassReader
from flightsw.pipeline.acquisition import Acquisition
from flightsw.pipeline.conditioning import Conditioning
from flightsw.pipeline.gating import screen
from flightsw.state.block import Block
from flightsw.state.ring import Ring


def screened_blocks(
    reader: PassReader, profile: Profile, ring: Ring, labels: Sequence[str], first_line: int = 0
) -> Iterator[Block]:
    """Blocks from `first_line` on, with their ground and candidates. The ring holds each one and the next.

    They go on past the end of the pass, empty, as they do in flight.
    """
    header, step = reader.header, ring.geometry.block_lines
    acquisition = Acquisition(header, reader.strips(first_line), ring)
    conditioning, gates = Conditioning(profile.sensor, ring), profile.compile_gates()
    above, block = None, None
    while True:
        arrived = acquisition.read(first_line, header.lines)
        conditioning.calibrate(arrived)
        if block:
            if block.lines:
                block.gates, block.thresholds = gates, profile.threshold_values()
                valid = conditioning.validate(block, above)
                if labels:
                    screen(block, valid, ring, labels, header.night)
            yield block
        above, block, first_line = block, arrived, first_line + step
