"""Decides whether each fire is likely or only possible, from the whole event."""

from __future__ import annotations

import numpy as np

from flightsw.config.alerts import Alerts
from flightsw.protocol.packets import NO_SCORE, AlertFlag, Basis


def likely_runs(
    runs: np.ndarray, event: np.ndarray, flags: np.ndarray, continues: np.ndarray, alerts: Alerts
) -> np.ndarray:
    """Which FIRE_RUN records belong to a likely fire. `event` gives the runs of one event the same number.

    A large event is likely, unless it may be glint and is nowhere saturated. So is one that `continues` a likely
    event across a line boundary. Any other must be big, sure and strong enough, and away from cloud, fill and glint.
    The `certain` gate is as sure as any score. `flags` are those of each run's piece.
    """

    def in_any(holds: np.ndarray) -> np.ndarray:
        return np.bincount(event, holds) > 0

    pixels = np.bincount(event, runs["length"])
    glint, saturated = (in_any(flags & int(flag)) for flag in (AlertFlag.GLINT, AlertFlag.SATURATED))
    large = (pixels >= alerts.likely_large_pixels) & (saturated | ~glint)
    scored = (runs["confidence"] >= alerts.likely_percent) & (runs["confidence"] != NO_SCORE)
    sound = (pixels >= alerts.likely_min_pixels) & in_any(scored | (runs["basis"] == Basis.CERTAIN))
    sound &= in_any(runs["strong"]) & ~in_any(runs["obscured"]) & ~glint
    return (sound | large | in_any(continues))[event]
