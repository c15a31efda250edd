"""Removes the stripes of an uncalibrated band, and gives it a scale, from the scene itself."""
