"""Stage 3: runs the profile's Physics Gates on a block, leaving cloud on its map and candidates by label."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from flightsw.gate.engine import Tally
from flightsw.protocol.packets import Ground, Level
from flightsw.state.block import Block
from flightsw.state.ring import Ring


def screen(block: Block, valid: np.ndarray, ring: Ring, labels: Sequence[str], night: bool) -> None:
    if block.level >= Level.SKIP:
        block.ground |= valid.view(np.uint8) * np.uint8(Ground.SHED)
        return

    def apply(name: str, usable: np.ndarray, tally: Tally | None = None) -> np.ndarray:
        gate = block.gates[name]  # each has planes of its own, so that their float copies never add up
        return gate.apply(ring.planes(block, gate.margin), usable, tally)

    cloud_free = valid
    if "cloud" in block.gates and not night:
        cloud = apply("cloud", valid)
        if cloud.any():
            block.ground |= cloud.view(np.uint8) * np.uint8(Ground.CLOUD)
            cloud_free = valid ^ cloud
    for label in labels:
        usable = valid if label == "fire" else cloud_free  # cloud never vetoes fire
        tally = block.tallies[label] = {"usable": int(np.count_nonzero(usable))}
        candidates = apply(label, usable, tally) if label in block.gates else usable
        if label == "fire" and block.folded is not None:
            candidates = candidates | block.folded
        tally["candidates"] = int(np.count_nonzero(candidates))
        if tally["candidates"]:
            block.candidates[label] = candidates
