"""Qualification: fly a unit through its design load, a soak and an overload, and judge what it did."""

from ground_tools.qualify.compare import Comparison, compare
from ground_tools.qualify.options import QualifyOptions
from ground_tools.qualify.qualification import qualify

__all__ = ["Comparison", "QualifyOptions", "compare", "qualify"]
