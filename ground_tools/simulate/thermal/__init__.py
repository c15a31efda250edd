"""Simulated thermal scenes and sensors."""
