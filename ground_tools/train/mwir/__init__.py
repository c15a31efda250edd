"""The recipes for one uncalibrated MWIR band, and their training blocks."""
