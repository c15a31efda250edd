"""Runs a network."""
