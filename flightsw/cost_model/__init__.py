"""Estimates a payload's costs on a board, from its networks' graphs and its gates.

payload_profiles/boards.json holds the price of each kind of work, and benchmarks/cost_fit.py fits those prices.
"""

from flightsw.cost_model.estimate import estimate_costs
from flightsw.cost_model.layers import UnknownGraph

__all__ = ["UnknownGraph", "estimate_costs"]
