"""Decides whether each fire is likely or only possible, from the whole event."""

from __future__ import annotations

import numpy as np

from flightsw.config.alerts import Alerts
from flightsw.protocol.packets import NO_SCORE, Basis


def likely_runs(
    runs: np.ndarray, event: np.ndarray, glint: np.ndarray, continues: np.ndarray, alerts: Alerts
) -> np.ndarray:
    """Which FIRE_RUN records belong to a likely fire. `event` gives the runs of one event the same number.

    An event is likely if it is large, or if it `continues` a likely one across a line boundary. A smaller one must
    be big, sure and strong enough, and away from cloud, fill and glint. The `certain` gate is as sure as any score.
    """

    def in_any(holds: np.ndarray) -> np.ndarray:
        return np.bincount(event, holds) > 0

    pixels = np.bincount(event, runs["length"])
    scored = (runs["confidence"] >= alerts.likely_percent) & (runs["confidence"] != NO_SCORE)
    sound = (pixels >= alerts.likely_min_pixels) & in_any(scored | (runs["basis"] == Basis.CERTAIN))
    sound &= in_any(runs["strong"]) & ~in_any(runs["obscured"] | glint)
    return (sound | (pixels >= alerts.likely_large_pixels) | in_any(continues))[event]
