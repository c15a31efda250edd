"""MLPerf Inference's early-stopping rule: when a percentile has been shown to hold."""

from __future__ import annotations

import bisect

from scipy.special import bdtr, bdtrc

#: The chance that a system which only just meets a percentile is mistaken for a better or a worse one.
RISK = 0.01


def samples_needed(percentile: float, overruns: int) -> int:
    """Returns the fewest samples among which a system just at the percentile would seldom overrun so little."""
    share = 1 - percentile / 100
    return bisect.bisect_left(range(1 << 30), True, lo=overruns + 1, key=lambda n: bdtr(overruns, n, share) <= RISK)


def percentile_verdict(percentile: float, overruns: int, samples: int) -> str:
    """Returns the verdict on a percentile.

    FAIL mirrors PASS: a system that only just met the percentile would seldom show so many overruns.
    """
    if samples >= samples_needed(percentile, overruns):
        return "PASS"
    return "FAIL" if overruns and bdtrc(overruns - 1, samples, 1 - percentile / 100) <= RISK else "INCONCLUSIVE"
