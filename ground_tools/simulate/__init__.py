"""Simulated passes with known truth."""

from ground_tools.simulate.passes import simulate, true_profile_path, truth_path
from ground_tools.simulate.scenes import demo_scene

__all__ = ["demo_scene", "simulate", "true_profile_path", "truth_path"]
