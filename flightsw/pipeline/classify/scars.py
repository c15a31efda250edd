"""Decides which pieces of scar are large and sure enough to map."""

from __future__ import annotations

import numpy as np

from flightsw.base.runs import NOWHERE, Runs, connect, overlaps
from flightsw.config.alerts import Alerts


def select_scars(
    scars: Runs, peaks: np.ndarray, lines: int, continued: Runs, unsure: Runs, alerts: Alerts
) -> tuple[Runs, Runs]:
    """Returns the scars that are kept, and those that are dropped without proof. `peaks` has each run's best score.

    A piece is dropped if it nowhere scores highly, or is under the minimum mapping unit. One on the first or last
    line may go on, so it is never too small, and one that touches `continued` is part of a scar already mapped. A
    piece that touches `unsure` might have been kept if all of it had been seen.
    """
    if not scars:
        return NOWHERE, NOWHERE
    line, column, length = scars.table()
    root, may_go_on = connect(line, column, length), (line == 0) | (line == lines - 1)
    large = np.bincount(root, length + may_go_on * alerts.scar_min_pixels) >= alerts.scar_min_pixels
    sure = np.bincount(root, (peaks >= alerts.scar_peak_percent) | (overlaps(scars, continued) > 0)) > 0
    kept = (large & sure)[root]
    if not unsure:
        return scars.take(kept), NOWHERE
    return scars.take(kept), scars.take(~kept & (np.bincount(root, overlaps(scars, unsure)) > 0)[root])
