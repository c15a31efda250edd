"""Flies a satellite or a constellation, and says how soon its fires are alerted. docs/mission.md describes it."""

from ground_tools.mission.runner import mission
from ground_tools.mission.trade import trade

__all__ = ["mission", "trade"]
