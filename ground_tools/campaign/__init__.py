"""Replays many inputs against many profiles on Dask, and compares them in one table."""

from ground_tools.campaign.jobs import read_input_list
from ground_tools.campaign.results import Row
from ground_tools.campaign.runner import Campaign, campaign

__all__ = ["Campaign", "Row", "campaign", "read_input_list"]
