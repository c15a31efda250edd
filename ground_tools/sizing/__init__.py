"""Sizing: how fast a sensor each board can keep up with, and what a pass then costs."""

from ground_tools.sizing.sizing import size

__all__ = ["size"]
