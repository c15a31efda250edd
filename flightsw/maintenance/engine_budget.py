"""Judges the size of an engine that a runtime has built on the unit."""

from __future__ import annotations

from typing import Any, Mapping

from flightsw.base.errors import BudgetError
from flightsw.base.memory import MIB


def engine_mib(description: Mapping[str, Any]) -> float | None:
    """Returns the size of the engine in a backend's description, or None if its runtime builds none."""
    size_bytes = description.get("engine_bytes")
    return None if size_bytes is None else size_bytes / MIB


def check_engine_size(head: str, description: Mapping[str, Any], budget_mib: float | None) -> None:
    size_mib = engine_mib(description)
    if size_mib is not None and budget_mib is not None and size_mib > budget_mib:
        raise BudgetError(
            f"the {head} head's engine is {size_mib:.3g} MiB, over budgets.engine_mib of {budget_mib:g}; "
            "choose a model with fewer layers, or raise that budget"
        )
