"""Finds the sensor's faults from its own readings."""
