"""Stage 3: runs the profile's Physics Gates on a block, leaving cloud on its map and candidates by label."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from flightsw.bands import REFLECTANCE
from flightsw.gate.engine import Screening
from flightsw.gate.planes import Planes
from flightsw.pipeline.verdict_kernel import paint
from flightsw.protocol.packets import Ground, Level
from flightsw.state.block import Block


def screen(block: Block, planes: Planes, valid: np.ndarray, labels: Sequence[str], required: tuple[str, ...]) -> None:
    """Every `valid` pixel has a reading in the `required` roles."""
    if block.level >= Level.SKIP:
        paint(block.ground, valid, Ground.SHED)
        return
    cloud_free = _screen_cloud(block, cloud_planes(planes), valid, required)
    for label in labels:
        usable = valid if label == "fire" else cloud_free  # cloud never vetoes fire
        candidates, count, changes = Screening(usable, int(np.count_nonzero(usable)), {})
        tally = block.tallies[label] = {"usable": count}
        if label in block.gates:
            candidates, count, changes = block.gates[label].screen(planes, usable)
            told = block.gates[label].can_tell(planes, usable, required)
            if told is not True:
                block.untested[label] = usable & ~np.asarray(told)
        if label == "fire" and block.folded is not None:
            candidates = candidates | block.folded
            count = int(np.count_nonzero(candidates))
        tally.update(changes, candidates=count)
        if count:
            block.candidates[label] = candidates


def cloud_planes(planes: Planes) -> Planes:
    """At night a flame still shows in a reflectance band, but cloud does not."""
    if not planes.night:
        return planes
    return planes._replace(bands={role: band for role, band in planes.bands.items() if band.unit != REFLECTANCE})


def _screen_cloud(block: Block, planes: Planes, valid: np.ndarray, required: tuple[str, ...]) -> np.ndarray:
    """Marks cloud, and the ground at which no test for it could run. Returns the valid pixels that are not cloud."""
    gate = block.gates.get("cloud")
    told = gate.can_tell(planes, valid, required) if gate and gate.requires_anything(planes.night) else False
    if told is not True:
        untold = valid if told is False else valid & ~told
        block.cloud_assessed = not untold.any()
        paint(block.ground, untold, Ground.NO_FIRE_SEEN)
    if gate is None or told is False:
        return valid
    cloud = gate.screen(planes, valid)
    if not cloud.pixels:
        return valid
    paint(block.ground, cloud.passed, Ground.CLOUD)
    return valid ^ cloud.passed
