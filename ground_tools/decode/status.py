"""The status of several passes together."""

from __future__ import annotations

from collections.abc import Iterable

from flightsw.base.errors import EXIT_BUDGET

#: From the best to the worst. "unknown" is that of a pass whose summary did not come down.
_STATUSES = ("nominal", "not_assessed", "unknown", "degraded", "stopped")


def worst_status(statuses: Iterable[str]) -> str:
    return max(statuses, key=_STATUSES.index)


def worst_exit_status(statuses: Iterable[int]) -> int:
    """Returns the worst exit status, where a broken budget is worse than one that could not be judged."""
    return max(statuses, key=lambda status: (status == EXIT_BUDGET, status))
