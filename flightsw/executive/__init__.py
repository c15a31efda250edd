"""Runs one pass, from set-up to summary."""
