"""Stage 3: runs the profile's Physics Gates on a block, leaving cloud on its map and candidates by label."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from flightsw.packets import Ground, Level
from flightsw.ring import Block, Ring


def screen(block: Block, valid: np.ndarray, ring: Ring, labels: Sequence[str], night: bool) -> None:
    if block.level >= Level.SKIP:
        block.ground |= valid.view(np.uint8) * np.uint8(Ground.SHED)
        return
    planes = ring.planes(block, max((gate.margin for gate in block.gates.values()), default=0))
    cloud_free = valid
    if "cloud" in block.gates and not night:
        cloud = block.gates["cloud"].apply(planes, valid)
        if cloud.any():
            block.ground |= cloud.view(np.uint8) * np.uint8(Ground.CLOUD)
            cloud_free = valid ^ cloud
    for label in labels:
        usable = valid if label == "fire" else cloud_free  # cloud never vetoes fire
        tally = block.tallies[label] = {"usable": int(np.count_nonzero(usable))}
        candidates = block.gates[label].apply(planes, usable, tally) if label in block.gates else usable
        if label == "fire" and block.folded is not None:
            candidates = candidates | block.folded
        tally["candidates"] = int(np.count_nonzero(candidates))
        if tally["candidates"]:
            block.candidates[label] = candidates
