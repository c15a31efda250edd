"""What the flight's gate passes in a whole image, for training and evaluation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from flightsw.gate.engine import Gate, gate_image
from flightsw.passfile import NIGHT_SUN_ELEVATION_DEG
from ground_tools.science.scene import Scene


def candidates(gate: Gate | None, scene: Scene, required: Sequence[str]) -> np.ndarray:
    """Returns the mask of pixels that pass `gate`, among those with a reading in every `required` role.

    With no gate, they all pass. Unlike the flight loop, this neither mends folded pixels nor masks cloud.
    """
    usable = np.all([np.isfinite(scene.values[role]) for role in required], 0)
    if gate is None:
        return usable
    bands = {role: scene.band(role) for role in scene.values}
    counts = {role: band.counts(scene.values[role]) for role, band in bands.items()}
    sun_deg = scene.header.get("sun_elevation_deg")
    return gate_image(gate, bands, counts, usable, night=sun_deg is not None and sun_deg < NIGHT_SUN_ELEVATION_DEG)
