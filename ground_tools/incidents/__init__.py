"""Joins the alerts of any number of passes into incidents: fires and scars that keep their identity over time."""

from ground_tools.incidents.archive import incidents
from ground_tools.incidents.incident import Incident
from ground_tools.incidents.tracker import Tracker

__all__ = ["Incident", "Tracker", "incidents"]
