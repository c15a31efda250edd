"""Flies a day or a week of orbits through the flight loop, as one unit with one spool. docs/mission.md describes it."""

from ground_tools.mission.runner import mission

__all__ = ["mission"]
