"""Known answers: proof, before the first line, that this runtime computes what the model's makers saw."""

from __future__ import annotations

import numpy as np

from backends.runtimes import Backend
from flightsw.base.errors import require
from flightsw.bundle import Bundle, Head

FLOAT32_ROUNDING = 1e-6  # answers are stored in float32; outputs are dequantised in float64


def check_known_answers(bundle: Bundle, head: Head, backend: Backend, model_format: str) -> float:
    """Runs the head's known tiles and returns the largest difference from their answers, if it is tolerable."""
    model = bundle.model(head, model_format)
    tiles, answers = bundle.array(head.known_tiles), bundle.array(model.answers)
    subject = bundle.folder / model.path
    require(
        backend.input.shape == head.input_shape,
        f"{subject} takes inputs of {backend.input.shape}, but its head declares {head.input_shape}",
    )
    require(
        tiles.shape[1:] == head.input_shape and tiles.size,
        f"{bundle.folder / head.known_tiles} must hold tiles of {head.input_shape}, not an array of {tiles.shape}",
    )
    expected = (len(tiles), *backend.output.shape)
    require(answers.shape == expected, f"{subject} gives outputs of {expected}, but its answers are {answers.shape}")
    require(np.isfinite(answers).all(), f"{bundle.folder / model.answers} holds answers that are not finite")

    differences = []
    for first in range(0, len(tiles), head.batch):
        batch = slice(first, first + head.batch)
        outputs = backend.output.dequantise(backend.run(backend.input.quantise(tiles[batch])))
        differences.append(np.abs(outputs - answers[batch]).max())
    worst, largest = float(np.max(differences)), max(1.0, float(answers.max()), -float(answers.min()))
    tolerance = model.tolerance + FLOAT32_ROUNDING * largest
    require(
        worst <= tolerance,  # false for NaN too
        f"{subject} fails its known answers: an output is off by {worst:.3g}, and {tolerance:.3g} is allowed. "
        "Install the pinned runtime, or export the bundle again with this one",
    )
    return worst
