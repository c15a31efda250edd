"""Simulated passes with known truth."""

from ground_tools.simulate.optical.landsat import demo_scene
from ground_tools.simulate.passes import simulate, truth_path

__all__ = ["demo_scene", "simulate", "truth_path"]
